"""Taking the scenes for photon transfer: over a ladder of exposures, at a fixed one, or from a recording."""

import dataclasses
import logging
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from calibration import causes
from calibration.camera.analysis import CameraReport, black_tolerance, judge
from calibration.camera.darkness import fixed_variance
from calibration.camera.pixels import never_dark
from calibration.camera.scenes import Exposures, Scenes, reduce_scenes
from calibration.causes import cause
from calibration.diagnosis import Diagnosis, diagnose
from calibration.envelope import typical_level
from calibration.frames import pick, repeats
from calibration.report import LEAST_PIXELS, NotApplicable
from optics.backend import Backend, StoredRun
from optics.bench import Bench
from optics.exposure import LEAD_IN, black_level_remedy
from optics.patterns import random_patterns
from optics.rows import Array

logger = logging.getLogger(__name__)

_VALUES = 2**22  # pixels times the patterns that are read from a recording, or searched for hot pixels
_MOST_SCENES = 256
_LEAST_PATTERNS = 128  # with fewer, speckle does not bring each pixel near to darkness
_SPARSE = 0.1  # of the segments are lit, so that the shortest exposure is dim
_DEPTH = 16  # frames in a scene, unless they are large
_DEEP = 64  # in the dark and the dimmest scenes
_SMALL_FRAME = 2**12  # pixels. Larger frames need fewer repeats for the same number of values
_LARGE_FRAME = 2**16
_DIM_SHARES = 0.0006, 0.02  # of the exposure that fills a typical pixel
_BRIGHT_SHARES = 0.04, 1.1
_DIM_RUNGS = 5
_BRIGHT_RUNGS = 15
_SPARSE_FILLS = 70  # times the exposure for half-lit patterns, at which such a pattern fills a typical pixel
_ROUNDS = 1, 8  # times as many rungs: the second try is for small frames, coarse counts and slight trembling
_LEAST_DOSE_ERROR = 0.02  # as from the new total of 2,000 new grains
_STEP = 3  # times the exposure, to see whether the counts follow
_FOLLOWS = 1.25  # times the light: less of a rise could be flicker
_WATCHED = 2 * LEAD_IN + 2  # frames after such a step
_DARK = 0.01  # of the range
_SAME_SPECKLE = 0.98  # correlation
_UNREST = causes.DRIFT, causes.UNSTEADY, causes.LAG, causes.BAD_FRAMES


def measure_camera(backend: Backend, *, diagnosis: Diagnosis | None = None) -> CameraReport:
    """Measure a camera's gain, noise, saturation, linearity and bad pixels.

    The exposure is stepped from darkness to saturation. Where it cannot be set, the speckle's own range serves.

    Parameters
    ----------
    backend
        A live bench, or a recording that shows some patterns twice or more.
    diagnosis
        That of this backend, if you have it. Otherwise one is made.

    Returns
    -------
    CameraReport

    Examples
    --------
    >>> import specklekit as sk
    >>> backend = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [32, 32], "full_well_e": 8190}})
    >>> round(sk.measure_camera(backend).gain_counts_per_e, 1)
    0.5
    """
    bench = Bench.of(backend)
    about = bench.describe()
    if about.bit_depth is None:
        raise NotApplicable("an ideal camera has no noise to calibrate")
    if about.average > 1:
        raise NotApplicable("photon transfer needs single exposures: set camera.average = 1")
    stored = _recorded_scenes(bench.recording) if bench.recording else None
    diagnosis = diagnosis or diagnose(bench)
    if bent := diagnosis.among(causes.NOT_LINEAR):
        return CameraReport(causes=bent, notes=("a camera that is not linear has no one gain, so none was measured",))

    if stored:
        report = _at_one_exposure(bench, stored, diagnosis)
    elif bench.adjustable:
        report = _over_exposures(bench, diagnosis)
    else:
        for rounds in _ROUNDS:
            report = _at_one_exposure(bench, _graded_scenes(bench, rounds), diagnosis)
            if not _needs_more_frames(report, diagnosis):
                break
    return _explained(report, diagnosis)


def _explained(report: CameraReport, diagnosis: Diagnosis) -> CameraReport:
    """Frames that lack a range of light do not say why. The diagnosis has looked at more."""
    erratic = diagnosis.bad_pixels.copy()
    erratic[tuple(np.concatenate([report.hot, report.dead]).T)] = False
    if erratic.any():
        report = report.with_note(f"left out {erratic.sum()} pixel(s) that the diagnosis found to be erratic")
    if causes.named(report.causes[:1], causes.NOT_LINEAR) and diagnosis.gamma is not None:
        return dataclasses.replace(report, causes=diagnosis.among(*_UNREST) + report.causes)  # they fake a bend
    vague = causes.TOO_DIM, causes.SATURATED, causes.EXPOSURE
    if not causes.named(report.causes[:1], *vague):
        return report
    found = diagnosis.among(*vague, causes.REPEATED_FRAMES, causes.BAD_FRAMES, causes.INCOHERENT)
    return dataclasses.replace(report, causes=found + report.causes[1:]) if found else report


def _reduced(bench: Bench, exposures: Iterable[Exposures], black: float, diagnosis: Diagnosis) -> Scenes:
    """With the hot pixels of a phase SLM, which take many patterns to find."""
    count = min(_MOST_SCENES, _VALUES // math.prod(bench.frame_shape))
    if bench.modulation != "phase" or bench.recording or count < _LEAST_PATTERNS or not diagnosis.passed:
        return reduce_scenes(exposures, black, diagnosis.bad_pixels)
    frames = bench.acquire(random_patterns(bench, LEAD_IN + count), diagnosis.exposure_s)[LEAD_IN:]
    hot = never_dark(np.subtract(frames, black, dtype=np.float32))
    scenes = reduce_scenes(exposures, black, diagnosis.bad_pixels | hot)
    return dataclasses.replace(scenes, hot=scenes.hot | hot, dead=scenes.dead & ~hot)


def _depth(bench: Bench, most: int = _DEPTH) -> int:
    """Frames in a scene. Three are the fewest in which motion shows."""
    return max(3, min(most, most * _SMALL_FRAME // min(math.prod(bench.frame_shape), _LARGE_FRAME)))


def _hold(bench: Bench, pattern: Array, count: int, exposure_s: float | None, lead_in: int) -> Array:
    """Frames of one pattern, after ``lead_in`` others in which the panel and the exposure settle."""
    return bench.acquire(pattern[None].repeat(lead_in + count, axis=0), exposure_s)[lead_in:]


def _recorded_scenes(recording: StoredRun) -> list[Exposures]:
    groups = [group[:_DEPTH] for group in repeats(recording) if len(group) > 1]
    if not groups:
        raise NotApplicable(f"photon transfer needs patterns that are shown twice, and {recording.path} has none")
    has_darkness = recording.description.modulation != "phase"
    lit = [not has_darkness or bool(recording.patterns[group[0] : group[0] + 1].any()) for group in groups]
    if not any(lit):
        raise NotApplicable(f"photon transfer needs light, and {recording.path} repeats only the dark pattern")
    count = max(2, min(_MOST_SCENES, _VALUES // recording.description.pixels))
    chosen = np.argsort(lit, kind="stable")[:count]
    return [Exposures(pick(recording, groups[number]), lit[number]) for number in chosen]


def _graded_scenes(bench: Bench, rounds: int) -> Iterator[Exposures]:
    """Ever more segments lit, which stands in for ever longer exposures."""
    depth = _depth(bench)
    if bench.modulation != "phase":
        yield Exposures(_hold(bench, np.zeros(bench.input_shape, np.uint8), depth, None, LEAD_IN), bright=False)
    shares = np.geomspace(1 / math.prod(bench.input_shape), 0.5, _BRIGHT_RUNGS)
    shares = np.concatenate([shares, np.linspace(0.5, 1, _BRIGHT_RUNGS * (rounds - 1))])
    for seed, share in enumerate(shares):
        pattern = random_patterns(bench, 1, seed, lit=share)[0]
        yield Exposures(_hold(bench, pattern, depth, None, LEAD_IN), bright=True)


def _at_one_exposure(bench: Bench, exposures: Iterable[Exposures], diagnosis: Diagnosis) -> CameraReport:
    scenes = _reduced(bench, exposures, bench.black_level, diagnosis)
    # Light that leaks through the dark SLM cannot be followed to zero here. It shows as a fixed speckle.
    if scenes.pixels > 1 and any(fixed_variance(dark) > 0.25 * max(dark.variance.mean(), 1) for dark in scenes.darks):
        scenes = scenes.without_darkness()
    return _judged(scenes, bench.black_level, diagnosis, diagnosis.explain(*_UNREST))


def _judged(scenes: Scenes, black: float, diagnosis: Diagnosis, unrest: tuple[str, ...]) -> CameraReport:
    """Light that is even, or moves, cannot be told from black by its speckle, and dark scenes may hold some.

    So on a flawed bench, a black level counts only if it is the ``black`` that was known before.
    """
    report = judge(scenes, black, unrest)
    if report.black_level is None or (diagnosis.passed and not unrest):
        return report
    if abs(report.black_level - black) < black_tolerance(diagnosis.ceiling or 0):
        return report
    return judge(dataclasses.replace(scenes, darks=[]), black, unrest)


def _needs_more_frames(report: CameraReport, diagnosis: Diagnosis) -> bool:
    is_unsure = causes.named(report.causes, causes.TOO_DIM, causes.TOO_FEW_PIXELS, causes.UNSTEADY)
    is_hopeless = diagnosis.among(*_UNREST, causes.TOO_DIM, causes.SATURATED, causes.EXPOSURE, causes.REPEATED_FRAMES)
    return bool(is_unsure and not is_hopeless and np.count_nonzero(~diagnosis.bad_pixels) >= LEAST_PIXELS)


class _Control(NamedTuple):
    """What a step of the exposure showed."""

    exposure_s: float
    """One that the camera truly takes. It may take a longer one than it says when it is asked for less."""
    delay: int
    """Frames before a new exposure is in force."""


def _try_control(bench: Bench, pattern: Array, usual_s: float) -> _Control | None:
    """Lengthen the exposure until the counts follow. None if they never do."""
    shortest_s, longest_s = bench.exposure_range_s

    def levels(exposure_s: float) -> Array:
        frames = _hold(bench, pattern, _WATCHED, exposure_s, 0)
        return np.asarray(frames.mean(axis=(1, 2)) - bench.black_level)

    exposure_s = max(shortest_s, min(usual_s, longest_s / _STEP))
    before = np.median(levels(exposure_s)[-3:])
    while exposure_s < longest_s:
        exposure_s = min(_STEP * exposure_s, longest_s)
        rising = levels(exposure_s)
        after = np.median(rising[-3:])
        if after > max(_FOLLOWS * before, before + 0.5):
            return _Control(exposure_s, int(np.argmax(rising > (before + after) / 2)))
        before = after
    return None


def _over_exposures(bench: Bench, diagnosis: Diagnosis) -> CameraReport:
    shortest_s, longest_s = bench.exposure_range_s
    usual_s = diagnosis.exposure_s or shortest_s
    has_light_to_spare = _SPARSE_FILLS * usual_s < longest_s
    pattern = random_patterns(bench, 1, lit=_SPARSE if has_light_to_spare else 0.5)[0]
    control = _try_control(bench, pattern, usual_s)
    if control is None:
        remedy = "check that the laser is on, and that the camera takes the exposure that it is given"
        return CameraReport(causes=(cause(causes.EXPOSURE, "the counts do not rise with it", remedy),))
    black = bench.black_level if diagnosis.black_level is None else diagnosis.black_level
    for rounds in _ROUNDS:
        ladder = _Ladder(bench, pattern, control, diagnosis, black)
        scenes = ladder.with_dose_error(_reduced(bench, ladder.scenes(rounds), black, diagnosis))
        unrest = diagnosis.explain(*_UNREST) + (diagnosis.among(causes.TOO_DIM) if ladder.stayed_dark(scenes) else ())
        report = _judged(scenes, black, diagnosis, unrest)
        if not _needs_more_frames(report, diagnosis):
            break
    if report.black_level is not None and (remedy := black_level_remedy(bench.describe(), report.black_level)):
        return report.with_cause(cause(causes.BLACK_LEVEL, "it would pass for stray light in every check", remedy))
    return report


class _Ladder:
    """One pattern at ever longer exposures, between two looks at it that show what changed meanwhile."""

    def __init__(self, bench: Bench, pattern: Array, control: _Control, diagnosis: Diagnosis, black: float) -> None:
        self._bench = bench
        self._pattern = pattern
        self._control = control
        self._good = ~diagnosis.bad_pixels
        self._black = black
        self._range = (diagnosis.ceiling or math.inf) - black
        self._looks: list[Array] = []

    def scenes(self, rounds: int) -> Iterator[Exposures]:
        shortest_s, longest_s = self._bench.exposure_range_s
        darkest = self._pattern if self._bench.modulation == "phase" else np.zeros_like(self._pattern)
        yield self._scene(darkest, shortest_s, bright=False, settling=LEAD_IN, most=_DEEP)
        yield self._scene(darkest, self._control.exposure_s, bright=False)

        self._look(settling=LEAD_IN)
        filling_s = self._control.exposure_s * self._range / max(typical_level(self._looks[0].mean(axis=0)), 1)
        dim = np.geomspace(*_DIM_SHARES, _DIM_RUNGS * math.ceil(rounds / 2))
        bright = np.linspace(*_BRIGHT_SHARES, _BRIGHT_RUNGS * rounds)
        for shares, most in ((dim, _DEEP), (bright, _DEPTH)):  # on a restless bench, the gain rests on the dim ones
            for exposure_s in np.unique(np.clip(shares * min(filling_s, longest_s), shortest_s, longest_s)):
                logger.debug("Photon transfer at %g s", exposure_s)
                yield self._scene(self._pattern, float(exposure_s), bright=True, most=most)
        self._look()

    def stayed_dark(self, scenes: Scenes) -> bool:
        """Whether the light never grew bright enough for speckle that boils to be told from shot noise."""
        if not scenes.pixels:
            return False
        return max(float(scene.mean.mean()) for scene in scenes.brights) - self._black < _DARK * self._range

    def with_dose_error(self, scenes: Scenes) -> Scenes:
        """The dose is the exposure only while the speckle and the laser's power stay as they were."""
        first, last = (look.mean(axis=0) for look in self._looks)
        totals = np.array([look.mean(axis=1) for look in self._looks])
        power_error = totals.std(axis=1, ddof=1).sum() / math.sqrt(totals.shape[1])
        has_faded = abs(last.mean() - first.mean()) > 0.02 * abs(first.mean()) + 3 * power_error
        noise = sum(look.var(axis=0, ddof=1).mean() / len(look) for look in self._looks)
        has_moved = np.var(last - first) - noise > 2 * (1 - _SAME_SPECKLE) * first.var() + 0.1 * noise
        if not (has_faded or has_moved):
            return scenes
        change_of_power = abs(last.mean() / (first.mean() or 1) - 1)
        return dataclasses.replace(scenes, dose_error=math.hypot(change_of_power / 2, _LEAST_DOSE_ERROR))

    def _look(self, settling: int = 0) -> None:
        frames = np.asarray(self._scene(self._pattern, self._control.exposure_s, True, settling).frames)
        self._looks.append(np.subtract(frames[:, self._good], self._black, dtype=np.float32))

    def _scene(
        self, pattern: Array, exposure_s: float, bright: bool, settling: int = 0, most: int = _DEPTH
    ) -> Exposures:
        lead_in = 1 + self._control.delay + settling  # the one is for charge that a sensor keeps from the last frame
        frames = _hold(self._bench, pattern, _depth(self._bench, most), exposure_s, lead_in)
        return Exposures(frames, bright, self._bench.describe(exposure_s).exposure_s)
