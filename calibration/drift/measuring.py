"""Taking the looks: from a live bench, from a recording, or from a series of frames."""

import dataclasses
import logging
import math
import time

import numpy as np

from calibration import causes
from calibration.diagnosis import Diagnosis, diagnose
from calibration.drift.analysis import LEAST_STEADY_S, MOST_POWER_CHANGE, DriftReport, judge, without_figures
from calibration.drift.looks import Look, Looks, State, window_on_light
from calibration.frames import pair_noise, pick, repeats
from calibration.report import NotApplicable
from calibration.speckle import suitable_patterns
from optics.backend import Backend, StoredRun
from optics.bench import Bench
from optics.ceiling import find_ceiling
from optics.exposure import LEAD_IN
from optics.rows import Array, Rows, spread

logger = logging.getLogger(__name__)

_WATCH_S = 10.0
_SIMULATED_WATCH_S = 86400.0
_GROWTH = 1.3  # from one look's delay to the next
_GONE = 0.1  # the correlation at which there is nothing left to watch
_VALUES_IN_A_LOOK = 2**15  # pixels times patterns, which give a correlation to 0.5 %
_MOST_PATTERNS = 8
_STORED_VALUES = 2**24  # pixels times looks that are read
_MOST_LOOKS = 400
_FLICKER_FRAMES = 4096  # give the flicker to 2 %
_FLICKER_VALUES = 2**25
_FLICKER_S = 5.0


def measure_drift(
    backend: Backend, duration_s: float | None = None, *, diagnosis: Diagnosis | None = None
) -> DriftReport:
    """Show the same patterns at growing intervals, until their speckle is gone or the time is over.

    Parameters
    ----------
    backend
        A live bench; or a recording, which is judged by its probes, or else by a pattern that it shows four times.
    duration_s
        How long to watch, in seconds. By default 10, or a day of a simulator's own time.
    diagnosis
        That of this backend, if you have it. Otherwise one is made of a live bench.

    Returns
    -------
    DriftReport

    Examples
    --------
    >>> import specklekit as sk
    >>> setup = {"slm": {"shape": [6, 9]}, "medium": {"decorrelation_s": 3000}, "camera": {"shape": [32, 64]}}
    >>> round(sk.measure_drift(sk.open_backend(setup)).decorrelation_s, -3)
    3000.0
    """
    bench = Bench.of(backend)
    if duration_s is not None and not 0 < duration_s < math.inf:
        raise ValueError(f"the duration must be a positive number of seconds, not {duration_s}")
    if bench.recording:
        return recorded_drift(bench.recording, diagnosis)
    diagnosis = diagnosis or diagnose(bench)
    duration_s = duration_s or (_SIMULATED_WATCH_S if bench.keeps_time else _WATCH_S)
    count = max(1, min(_MOST_PATTERNS, _VALUES_IN_A_LOOK // math.prod(bench.frame_shape)))
    patterns = suitable_patterns(bench, count, diagnosis)
    watch = _Watch(bench, diagnosis)
    report = watch.run(patterns, duration_s)
    has_light = not causes.named(report.causes, causes.TOO_DIM, causes.UNSTEADY)
    if has_light and count > 1 and causes.named(report.causes, causes.DRIFT) and report.steady_s is None:
        report = watch.run(patterns[:1], duration_s)  # one pattern can be looked at more often
    if has_light and report.flicker is not None:  # the looks alone give it only roughly
        report = dataclasses.replace(report, flicker=watch.flicker(patterns[0]))
    if report.passed and report.steady_s is None and duration_s < LEAST_STEADY_S:
        report = report.with_note(f"watched for only {duration_s:g} s; slower drift needs a longer duration")
    return _explained(report, diagnosis)


def recorded_drift(recording: StoredRun, diagnosis: Diagnosis | None = None) -> DriftReport:
    """From the probes of a recording, or else from the lit pattern that it repeats most."""
    about = recording.description
    times_s = recording.timestamps
    has_times = bool(np.isfinite(times_s).all() and times_s.size and np.ptp(times_s) > 0)
    times_s = times_s if has_times else np.argsort(recording.order).astype(float)
    most = _most_looks(about.pixels)
    looks = Looks(
        about.black_level,
        diagnosis.ceiling if diagnosis else about.saturation,
        diagnosis.bad_pixels if diagnosis else None,
    )
    if len(recording.probed) > 1:
        for number in spread(np.arange(len(recording.probed)), most).tolist():
            frame = int(recording.probed[number])
            looks.add(_probe(recording, number), float(times_s[frame]), frame)
        gap_s = float(np.median(np.diff(np.sort(times_s))))
    else:
        pairs = spread(_repeats_in_pairs(recording, times_s), most)
        for pair in pairs:
            looks.add(pick(recording, pair)[None], float(times_s[pair[0]]), int(pair[0]))
        gap_s = float(np.median(np.diff(times_s[pairs])))
    report = judge(looks, gap_s if has_times else None)
    return _explained(report, diagnosis) if diagnosis else report


def series_drift(frames: Rows, interval_s: float, black_level: float = 0.0) -> DriftReport:
    """From (n, rows, columns) evenly spaced frames of one pattern. The speckle must hardly change between two."""
    if not (0 < interval_s < math.inf and math.isfinite(black_level)):
        raise ValueError("the interval must be a positive number of seconds, and the black level a number of counts")
    if frames.shape[0] < 4:
        raise ValueError(f"drift needs at least four frames, and there are {frames.shape[0]}")
    looks = Looks(black_level, find_ceiling(frames[:2], None), None)
    starts = spread(np.arange(0, frames.shape[0] - 1, 2), _most_looks(math.prod(frames.shape[1:])))
    for start in starts.tolist():
        looks.add(frames[start : start + 2][None], start * interval_s, start)
    return judge(looks, interval_s)


def _most_looks(pixels: int) -> int:
    return max(16, min(_MOST_LOOKS, _STORED_VALUES // pixels))


def _probe(recording: StoredRun, number: int) -> Array | None:
    try:
        return recording.probes[number][None]
    except ValueError:  # it fails its checksum
        return None


def _repeats_in_pairs(recording: StoredRun, times_s: Array) -> Array:
    """(n, 2) numbers of frames, in the order of their exposure."""
    has_darkness = recording.description.modulation != "phase"
    for group in sorted(repeats(recording), key=len, reverse=True):
        if len(group) < 4:
            break
        if not has_darkness or recording.patterns[group[0] : group[0] + 1].any():
            in_order = np.array(group)[np.argsort(times_s[group], kind="stable")]
            return np.asarray(in_order[: len(group) // 2 * 2].reshape(-1, 2))
    raise NotApplicable(f"{recording.path} has no probes, and no lit pattern that it shows four times")


def _explained(report: DriftReport, diagnosis: Diagnosis) -> DriftReport:
    if bent := diagnosis.among(causes.NOT_LINEAR):
        return without_figures(report, *bent)
    if report.final_correlation is None:  # frames without speckle do not say why. The diagnosis has looked at more
        found = tuple(text for text in diagnosis.causes if not causes.named(report.causes, causes.name_of(text)))
        return dataclasses.replace(report, causes=found + report.causes)
    if causes.named(report.causes, causes.SATURATED):
        return dataclasses.replace(report, causes=diagnosis.among(causes.EXPOSURE) + report.causes)
    if report.passed:
        return report.with_cause(*diagnosis.among(causes.DRIFT, causes.REPEATED_FRAMES))
    return report


class _Watch:
    """A live bench, at the exposure that the diagnosis found."""

    def __init__(self, bench: Bench, diagnosis: Diagnosis) -> None:
        self._bench = bench
        self._diagnosis = diagnosis
        self._black_level = bench.black_level if diagnosis.black_level is None else diagnosis.black_level
        self._exposure_s = diagnosis.exposure_s if bench.adjustable else None
        self._lead_in = diagnosis.exposure_delay or 0
        self._showings = 2 + (LEAD_IN if diagnosis.explain(causes.LAG) else 0)

    def flicker(self, pattern: Array) -> float:
        """The spread of the total light between consecutive frames, less what the pixels' own noise gives."""
        pixels = math.prod(self._bench.frame_shape)
        pairs = max(1, min(16, 2**20 // pixels))
        most_calls = min(_FLICKER_FRAMES, _FLICKER_VALUES // pixels) // (2 * pairs)
        window = window_on_light(self._acquire(pattern[None].repeat(LEAD_IN, axis=0))[-1])
        good = ~self._diagnosis.bad_pixels[window]
        began_s = time.monotonic()
        variances: list[float] = []
        while not variances or (len(variances) < most_calls and time.monotonic() - began_s < _FLICKER_S):
            frames = self._acquire(pattern[None].repeat(2 * pairs, axis=0))[:, window[0], window[1]]
            counts = frames[:, good & (frames.max(axis=0) < (self._diagnosis.ceiling or math.inf))]
            light = np.subtract(counts, self._black_level, dtype=np.float32)
            variances.append(pair_noise(light[0::2], light[1::2])[1] ** 2)
        return math.sqrt(np.mean(variances))

    def run(self, patterns: Array, duration_s: float) -> DriftReport:
        looks = Looks(self._black_level, self._diagnosis.ceiling, self._diagnosis.bad_pixels)
        began_s = self._bench.now_s()
        taken = [self._look(patterns, looks, began_s)]
        gap_s = (self._bench.now_s() - began_s) / (self._lead_in + self._showings * len(patterns))
        while len(taken) < 3 or (taken[-1].time_s < duration_s and _is_worth_watching(taken)):
            self._bench.wait_until(began_s + min(_GROWTH * taken[-1].time_s, 1.001 * duration_s))
            taken.append(self._look(patterns, looks, began_s))
        return judge(looks, gap_s)

    def _look(self, patterns: Array, looks: Looks, began_s: float) -> Look:
        time_s = self._bench.now_s() - began_s
        logger.debug("Looking at the speckle after %.3g s", time_s)
        frames = self._acquire(patterns.repeat(self._showings, axis=0))
        return looks.add(frames.reshape(len(patterns), self._showings, *frames.shape[1:])[:, -2:], time_s)

    def _acquire(self, patterns: Array) -> Array:
        shown = np.concatenate([patterns[:1].repeat(self._lead_in, axis=0), patterns])
        return self._bench.acquire(shown, self._exposure_s)[self._lead_in :]


def _is_worth_watching(taken: list[Look]) -> bool:
    """Whether speckle is left, and the laser has not failed yet. One spoilt look does not end the watch."""
    first = next((look for look in taken if look.state is State.SOUND), None)
    if first is None or not any(look.state is State.SOUND for look in taken[-2:]):
        return False
    last = taken[-1]
    if first.detail is None or last.detail is None:
        return True
    flicker = max(look.flicker for look in taken)
    has_faded = last.power < (1 - 3 * MOST_POWER_CHANGE - 2 * flicker) * first.power
    return float(first.detail @ last.detail) > _GONE and not has_faded
