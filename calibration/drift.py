"""How long the medium keeps its speckle, and how steady the laser is."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from calibration.frames import pair_noise, pick, repeats
from calibration.report import Report
from calibration.speckle import flatten
from optics.backend import Backend
from optics.bench import describe
from optics.exposure import exposure_for
from optics.patterns import random_patterns
from optics.rows import Array, spread
from optics.transitional import exposed, recording_of

MOVED_BELOW = 0.95
"""The correlation with the first frames below which a medium has moved."""

_VALUES = 2**24
_FLICKER_FRAMES, _FLICKER_S = 4096, 5.0


@dataclass(frozen=True, eq=False)
class DriftReport(Report):
    decorrelation_s: float | None
    """When the intensity correlation falls to 1/e. None if it did not within ``duration_s``."""
    steady_s: float | None
    """When it falls to `MOVED_BELOW`."""
    duration_s: float
    final_correlation: float
    flicker: float
    moved_from_frame: int | None
    """In a recording: the last probe that still matched came before this frame. Earlier frames are sound."""
    curve: Array = field(repr=False)
    """(points, 2): delay in seconds, and correlation."""


def measure_drift(backend: Backend, duration_s: float | None = None) -> DriftReport:
    """Show the same patterns at growing intervals, until their speckle is gone or ``duration_s`` is over.

    The default is 10 s, or a day of the simulator's own time. A recording is judged by its probes.
    """
    if recording := recording_of(backend):
        return recorded_drift(recording)
    clock: Any = backend if hasattr(backend, "clock_s") else _WallClock()
    duration_s = (86400.0 if clock is backend else 10.0) if duration_s is None else duration_s
    if not 0 < duration_s < math.inf:
        raise ValueError(f"the duration must be a positive number of seconds, not {duration_s}")
    about = describe(backend)
    patterns = random_patterns(backend, max(1, min(8, 2**15 // about.pixels)))
    window = tuple(slice(max(0, size // 2 - 128), size // 2 + 128) for size in about.frame_shape)
    with exposed(backend, exposure_for(backend, patterns, afresh=True)):
        flicker = _live_flicker(backend, patterns[:1])
        rounds, times_s, began = list[Array](), list[float](), clock.clock_s
        while len(rounds) < 3 or (
            times_s[-1] < duration_s and _correlations(np.stack([rounds[0], rounds[-1]]))[0, 1] > 0.1
        ):
            if len(rounds) > 1:
                clock.clock_s = max(clock.clock_s, began + min(1.3 * times_s[-1], 1.001 * duration_s))
            times_s.append(clock.clock_s - began)
            frames = backend.acquire(patterns.repeat(2, axis=0))[:, window[0], window[1]]
            rounds.append(_detail(frames.reshape(len(patterns), 2, *frames.shape[1:]), about.black_level))
    return _analyse(np.stack(rounds), np.array(times_s), flicker)


def recorded_drift(recording: Any) -> DriftReport:
    """From the probes of a recording, or else from the pattern that it repeats most."""
    most = max(2, min(400, _VALUES // recording.description.pixels))
    if len(recording.probed) > 1:
        chosen = spread(np.arange(len(recording.probed)), most)
        numbers, pairs = recording.probed[chosen], np.stack([recording.probes[int(i)] for i in chosen])
    else:
        group = np.array(max(repeats(recording), key=len))
        if len(group) < 4:
            raise ValueError(f"{recording.path} has no probes, and no pattern that it shows four times")
        both = spread(group[: len(group) // 2 * 2].reshape(-1, 2), most)
        numbers, pairs = both[:, 0], pick(recording, both)
    return analyse_drift(pairs, recording.timestamps[numbers], recording.description.black_level, numbers)


def series_drift(frames: Array, interval_s: float, black_level: float = 0.0) -> DriftReport:
    """From evenly spaced frames of one pattern. The speckle must hardly change between two of them."""
    numbers = spread(np.arange(0, len(frames) - 1, 2), max(2, min(400, _VALUES // frames[0].size)))
    return analyse_drift(frames[numbers[:, None] + [0, 1]], numbers * interval_s, black_level, numbers)


def analyse_drift(pairs: Array, times_s: Array, black_level: float = 0.0, numbers: Array | None = None) -> DriftReport:
    """``pairs`` is (n, 2, rows, columns): two exposures of one pattern at each time, which tell the noise."""
    if len(pairs) < 2:
        raise ValueError("drift needs at least four frames")
    rounds = np.stack([_detail(pair[None], black_level) for pair in pairs])
    return _analyse(rounds, times_s, _flicker(np.subtract(pairs, black_level, dtype=np.float32)), numbers)


class _WallClock:
    """Real time, with the interface of the simulator's: setting it waits."""

    @property
    def clock_s(self) -> float:
        return time.monotonic()

    @clock_s.setter
    def clock_s(self, moment: float) -> None:
        time.sleep(max(0.0, moment - time.monotonic()))


def _detail(pairs: Array, black_level: float) -> Array:
    """(patterns, 2, rows, columns) as (2, values), without the beam's envelope, which never decorrelates."""
    flat = flatten(np.subtract(pairs, black_level, dtype=np.float32))[0]
    flat = np.minimum(flat, 6)  # nor do hot pixels
    return np.asarray((flat - flat.mean(axis=(2, 3), keepdims=True)).swapaxes(0, 1).reshape(2, -1))


def _correlations(rounds: Array) -> Array:
    """Between all rounds. Products of different exposures hold no noise."""
    power = np.einsum("rv,rv->r", rounds[:, 0], rounds[:, 1], dtype=float)
    seen = power > 0.1 * np.square(rounds).sum(axis=(1, 2), dtype=float) / 2
    scaled = rounds.mean(axis=1, dtype=float) * (seen / np.sqrt(np.where(seen, power, 1)))[:, None]
    return np.asarray(scaled @ scaled.T)


def _live_flicker(backend: Backend, pattern: Array) -> float:
    began, estimates = time.monotonic(), list[float]()
    size = max(2, min(32, 2**20 // math.prod(backend.frame_shape) * 2))
    while len(estimates) * size < _FLICKER_FRAMES and time.monotonic() - began < _FLICKER_S:
        light = np.subtract(backend.acquire(pattern.repeat(size, axis=0)), backend.black_level, dtype=np.float32)
        estimates.append(_flicker(light.reshape(size // 2, 2, -1)) ** 2)
    return math.sqrt(np.mean(estimates))


def _flicker(pairs: Array) -> float:
    """The spread of total light between consecutive frames, less what the pixels' own noise gives."""
    first, second = (pairs[:, k].reshape(len(pairs), -1).astype(float) for k in (0, 1))
    return pair_noise(first, second)[1]


def _analyse(rounds: Array, times_s: Array, flicker: float, numbers: Array | None = None) -> DriftReport:
    correlations, (early, late) = _correlations(rounds), np.triu_indices(len(rounds), 1)
    delays = np.maximum(times_s[late] - times_s[early], 1e-12)
    bins = np.unique(np.log(delays) // 0.1, return_inverse=True)[1]
    curve = np.stack([np.bincount(bins, v) / np.bincount(bins) for v in (delays, correlations[early, late])], axis=1)
    chance = 2 * np.sqrt(np.mean((rounds[:, 0] - rounds[:, 1]) ** 2) / max(np.mean(rounds**2), 1e-30) / rounds.shape[2])
    moved = np.flatnonzero(correlations[0, 1:] < MOVED_BELOW - 3 * chance)
    steady_s, causes = _crossing(curve, MOVED_BELOW) if moved.size else None, list[str]()
    moved_from = int(numbers[moved[0]]) if numbers is not None and moved.size else None
    if not correlations[0, 0]:
        steady_s, moved_from, causes = None, None, ["no speckle above the noise, or it changes between two frames"]
    elif moved_from is not None:
        causes = [f"the medium moved from frame {moved_from:,} on; enclose the bench, or record in shorter runs"]
    elif steady_s is not None and steady_s < 60:
        causes = [f"the speckle holds for only {steady_s:.2g} s; enclose the bench, and let the laser warm up"]
    return DriftReport(
        decorrelation_s=_crossing(curve, 1 / math.e) if correlations[0, 0] else None,
        steady_s=steady_s,
        duration_s=float(times_s[-1] - times_s[0]),
        final_correlation=float(correlations[0, -1]),
        flicker=flicker,
        moved_from_frame=moved_from,
        curve=curve,
        causes=tuple(causes),
    )


def _crossing(curve: Array, level: float) -> float | None:
    """Where the curve first falls to ``level``, taking it between points as exp(-t ** any power)."""
    below = np.flatnonzero(curve[:, 1] < level)
    if not below.size:
        return None
    delays, values = curve[max(below[0] - 1, 0) : below[0] + 1].T
    depths = np.log(-np.log(values.clip(1e-3, 1 - 1e-6)))
    return math.exp(np.interp(math.log(-math.log(level)), depths, np.log(delays)))
