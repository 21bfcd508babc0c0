"""Photon transfer after EMVA 1288.

The standard takes a flat field at many levels. Speckle holds many levels in each frame, so here pixels are sorted
by their mean into bins, and each bin is one point of the curve. Flat fields go through the same steps.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from calibration.frames import bad_pixels, dead_pixels, hot_pixels, pick, repeats
from calibration.report import Report
from optics.backend import Backend, Series
from optics.bench import describe
from optics.exposure import black_level_remedy, exposure_for
from optics.patterns import random_patterns
from optics.rows import Array
from optics.transitional import adjustable, expose, exposed, recording_of

_BINS = 100
_ROUNDING = 1 / 12
_RESOLVED = 0.24  # the dark variance, in counts squared, below which EMVA 1288 gives only an upper limit
_FLAT = 0.1  # the contrast below which light counts as a flat field
_VALUES = 2**25


class Exposures(NamedTuple):
    """Two or more frames of one scene. ``dose`` is anything proportional to the light, such as the exposure time."""

    frames: Array
    bright: bool
    dose: float | None = None


@dataclass(frozen=True, eq=False)
class CameraReport(Report):
    gain_counts_per_e: float
    read_noise_e: float
    read_noise_is_limit: bool
    """The noise is lost in the rounding, and at most this."""
    black_level: float
    full_well_e: float | None
    """None if no pixel was driven to saturation."""
    dynamic_range_db: float | None
    linearity_error: float | None
    """The largest relative distance from a straight line, between 5 and 95 % of saturation."""
    dsnu_e: float | None
    prnu: float | None
    """None without a flat field."""
    hot: Array = field(repr=False)
    """(n, 2): the row and column of each."""
    dead: Array = field(repr=False)
    curve: Array = field(repr=False)
    """(points, 2): mean above black, and temporal variance."""


class _Scene(NamedTuple):
    mean: Array
    variance: Array
    depth: int
    dose: float | None


def measure_camera(backend: Backend) -> CameraReport:
    """Step the exposure from darkness to saturation. Without exposure control, use the speckle's own range."""
    about = describe(backend)
    if about.bit_depth is None:
        raise ValueError("an ideal camera has no noise to calibrate")
    average = about.setup.get("camera", {}).get("average", 1)
    if average > 1:
        raise ValueError("photon transfer needs single exposures: set camera.average = 1")
    count = max(2, min(256, _VALUES // 8 // about.pixels))
    if recording := recording_of(backend):
        groups = [group[:16] for group in repeats(recording) if len(group) > 1]
        lit = [backend.modulation == "phase" or bool(recording.patterns[group[0]].any()) for group in groups]
        order = np.argsort(lit, kind="stable")[:count]
        return analyse_camera((Exposures(pick(recording, groups[i]), lit[i]) for i in order), about.black_level)
    patterns = random_patterns(backend, count, lit=0.1)
    if backend.modulation != "phase":
        patterns[0] = 0
    with exposed(backend, usual_s := exposure_for(backend, patterns, afresh=True)):
        pairs = expose(backend, patterns.repeat(2, axis=0), Series.CALIBRATION).reshape(count, 2, *about.frame_shape)
    scenes: Iterable[Exposures] = [
        Exposures(pair, backend.modulation == "phase" or i > 0) for i, pair in enumerate(pairs)
    ]
    if usual_s:
        scenes = _ladder(backend, patterns, usual_s)
    bad = bad_pixels(pairs - np.float64(about.black_level)) if count >= 16 else None
    report = analyse_camera(scenes, about.black_level, bad)
    if usual_s and (remedy := black_level_remedy(about, report.black_level)):
        return replace(report, causes=(*report.causes, remedy))
    return report


def _ladder(backend: Backend, patterns: Array, usual_s: float) -> Iterator[Exposures]:
    control, about = backend, describe(backend)
    assert adjustable(control)
    count = max(2, min(16, 2**20 // about.pixels))

    def scene(pattern: Array, seconds: float, bright: bool) -> Exposures:
        with exposed(backend, float(np.clip(seconds, *control.exposure_range_s))):
            return Exposures(backend.acquire(pattern[None].repeat(count, axis=0)), bright, describe(backend).exposure_s)

    for multiple in (1, 2, 3):  # light that leaks into the shortest exposure is extrapolated away
        yield scene(patterns[0], multiple * control.exposure_range_s[0], bright=False)
    typical = float(np.median(scene(patterns[1], usual_s, True).frames)) - about.black_level
    filling_s = usual_s * ((about.saturation or 0) - about.black_level) / max(typical, 1)  # fills a typical pixel
    for share in (*np.geomspace(0.001, 0.04, 6), *np.linspace(0.08, 1.1, 14)):
        yield scene(patterns[1], share * filling_s, bright=True)


def analyse_camera(
    scenes: Iterable[Exposures], black_level: float | None = None, bad: tuple[Array, Array] | None = None
) -> CameraReport:
    """``black_level`` is used if there is no dark scene, and the (hot, dead) masks ``bad`` if they are known."""
    darks, brights = list[_Scene](), list[_Scene]()
    for scene in scenes:
        (brights if scene.bright else darks).append(_moments(scene, black_level or 0.0))
    if not brights or (not darks and black_level is None):
        raise ValueError("photon transfer needs two or more exposures of each of some lit scenes, and of a dark one")
    hot, dead = bad or _bad_in_flats(darks, brights)
    good = ~(hot | dead)
    black = _at_zero(darks, [scene.mean[good].mean() for scene in darks]) if darks else float(black_level or 0)
    level, variance, weight = _curve(brights, good, black)
    usable = level <= 0.7 * (top := level[variance >= 0.1 * variance.max()].max(initial=0))
    saturates = bool(top > 0 and variance[-1] < 0.1 * variance.max())
    if usable.sum() < 3 or not variance[usable].any():
        return _failure(black, hot, dead, level, variance, "no range of light: every pixel is dark or saturated")
    dark_variance = _at_zero(darks, [scene.variance[good].mean() for scene in darks]) if darks else 0.0
    gain, dark_variance = _line(level[usable], variance[usable], weight[usable], dark_variance)
    if darks and (steady := _without_jitter(brights, good, black, top, max(dark_variance, _ROUNDING))):
        gain = steady
    if not gain * top > 2 * max(dark_variance, _ROUNDING):
        cause = "too dim, or too few bits: the noise hardly grows with the light, so the gain cannot be told"
        return _failure(black, hot, dead, level, variance, cause)
    read_noise = math.sqrt(max(dark_variance, _RESOLVED) - _ROUNDING) / gain
    linearity, (dsnu, prnu) = _linearity(brights, good, black, top), _non_uniformity(darks, brights, good, top)
    causes = [
        (darks and black < 2 * math.sqrt(dark_variance) and dark_variance > _RESOLVED, _CLIPPED),
        ((linearity or 0) > 0.05, "not linear within 5 %: switch off gamma and automatic gain, and check the laser"),
        (good.mean() < 0.95, f"{1 - good.mean():.0%} of the pixels are hot or dead: choose another region"),
    ]
    return CameraReport(
        gain_counts_per_e=gain,
        read_noise_e=read_noise,
        read_noise_is_limit=bool(dark_variance < _RESOLVED),
        black_level=black,
        full_well_e=float(top / gain) if saturates else None,
        dynamic_range_db=20 * math.log10(top / (math.sqrt(max(dark_variance, _RESOLVED)) + gain / 2))
        if saturates
        else None,
        linearity_error=linearity,
        dsnu_e=None if dsnu is None else dsnu / gain,
        prnu=prnu,
        hot=np.argwhere(hot),
        dead=np.argwhere(dead),
        curve=np.stack([level, variance], axis=1),
        causes=tuple(text for applies, text in causes if applies),
    )


def _line(level: Array, variance: Array, weight: Array, dark_variance: float) -> tuple[float, float]:
    """The slope of variance against level, through the dark variance; and that variance."""
    dithered = variance > _RESOLVED if (variance > _RESOLVED).sum() > 2 else np.ones(len(level), bool)
    x, y, weight = level[dithered], variance[dithered], weight[dithered]
    if dark_variance < _RESOLVED:  # without noise to dither it, the rounding adds no steady 1/12 in the dark
        dark_variance = float(np.polyfit(x, y, 1, w=np.sqrt(weight) / np.maximum(y, _ROUNDING))[1])
    return float(np.sum(weight * x * (y - dark_variance)) / np.sum(weight * x * x)), dark_variance


def _without_jitter(brights: list[_Scene], good: Array, black: float, top: float, dark_variance: float) -> float | None:
    """The gain at vanishing light, if the speckle itself trembles; otherwise None.

    Phase jitter and vibration add a variance that is proportional to a pixel's level, just as shot noise is. But
    theirs also grows with the light of the whole scene.
    """
    points = []
    for scene in brights:
        level, variance = scene.mean[good] - black, scene.variance[good]
        if (used := level < 0.7 * top).mean() > 0.9 and level.mean() > 2:
            error = variance[used].mean() / level[used].mean() / math.sqrt(used.sum() * (scene.depth - 1))
            points.append((level.mean(), (variance[used].mean() - dark_variance) / level[used].mean(), error))
    if len(points) < 4 or max(points)[0] < 10 * min(points)[0]:
        return None
    light, slopes, errors = np.array(points).T
    growth, gain = np.polyfit(light, slopes, 1, w=1 / np.maximum(errors, 1e-12))
    least = 0.05 if dark_variance > _RESOLVED else 0.5  # undithered rounding bends the dim end too
    return float(gain) if growth * light.max() > least * gain else None


_CLIPPED = "the dark noise is clipped at zero, so it reads too low: raise the camera's black level"


def _failure(black: float, hot: Array, dead: Array, level: Array, variance: Array, cause: str) -> CameraReport:
    curve, unknown = np.stack([level, variance], axis=1), (None,) * 5
    return CameraReport(
        math.nan, math.nan, False, black, *unknown, np.argwhere(hot), np.argwhere(dead), curve, causes=(cause,)
    )


def _moments(scene: Exposures, black: float) -> _Scene:
    """Each pixel's mean and temporal variance, less what the flicker of whole frames adds."""
    if len(scene.frames) < 2:
        raise ValueError("photon transfer needs two or more exposures of each scene")
    mean = scene.frames.mean(axis=0, dtype=float)
    deviations = scene.frames - mean
    follows = (mean - black) * (scene.frames < scene.frames.max()).all(axis=0)
    if scene.bright and np.count_nonzero(follows) > 100:
        deviations -= np.tensordot(deviations, follows)[:, None, None] / np.sum(follows**2) * follows
    variance = np.square(deviations).sum(axis=0) / (len(deviations) - 1)
    return _Scene(mean.astype(np.float32), variance.astype(np.float32), len(deviations), scene.dose)


def _at_zero(darks: list[_Scene], values: list[float]) -> float:
    """A dark figure at zero exposure: from a straight line, if there are enough exposures for one."""
    doses = [scene.dose or 0.0 for scene in darks]
    return float(np.polyfit(doses, values, 1)[1] if len(set(doses)) > 2 else np.mean(values))


def _curve(brights: list[_Scene], good: Array, black: float) -> tuple[Array, Array, Array]:
    """Mean level, mean variance and the number of pixels, of each bin that has enough."""
    sums, top = np.zeros((3, _BINS + 1)), max(float(scene.mean.max()) for scene in brights) - black
    for scene in brights:
        level = scene.mean[good] - black
        bins = (level / max(top, 1e-9) * _BINS).clip(0, _BINS).astype(int)
        for row, values in zip(sums, (level, scene.variance[good], None), strict=True):
            row += np.bincount(bins, values, _BINS + 1)
    level, variance, weight = sums[:, sums[2] >= min(20, sums[2].max())]
    return level / weight, variance / weight, weight


def _bad_in_flats(darks: list[_Scene], brights: list[_Scene]) -> tuple[Array, Array]:
    hot = dead = np.zeros(brights[0].mean.shape, bool)
    if darks:
        longest = max(darks, key=lambda scene: scene.dose or 0)
        hot = hot_pixels(longest.mean, math.sqrt(np.median(longest.variance)) + 0.3)
    light = np.mean([scene.mean for scene in brights], axis=0) - (darks[0].mean if darks else 0)
    if light.std() < 3 * _FLAT * light.mean():
        dead = dead_pixels(light) & ~hot
    return hot, dead


def _linearity(brights: list[_Scene], good: Array, black: float, top: float) -> float | None:
    """Follows the pixels of middling brightness through the doses."""
    if any(scene.dose is None for scene in brights):
        return None
    light = np.mean([scene.mean for scene in brights], axis=0)
    low, high = np.quantile(light[good], [0.45, 0.55])
    chosen = good & (low <= light) & (light <= high)
    points = [(scene.dose, scene.mean[chosen].mean() - black, scene.mean[chosen].max() - black) for scene in brights]
    points = [point for point in points if point[1] > 0.05 * top and point[2] < 0.95 * top]
    if len({point[0] for point in points}) < 4:
        return None
    dose, level, _ = np.array(points, float).T
    return float(np.abs(level / np.polyval(np.polyfit(dose, level, 1, w=1 / level), dose) - 1).max())


def _non_uniformity(
    darks: list[_Scene], brights: list[_Scene], good: Array, top: float
) -> tuple[float | None, float | None]:
    """DSNU in counts and PRNU, from the deepest dark stack and the deepest flat near half saturation."""
    if not darks:
        return None, None

    def spatial_variance(scene: _Scene) -> float:
        return float(scene.mean[good].var(ddof=1, dtype=float) - scene.variance[good].mean() / scene.depth)

    dark = max(darks, key=lambda scene: scene.depth)
    black = float(dark.mean[good].mean())
    flat = max(brights, key=lambda scene: (scene.depth, -abs(scene.mean[good].mean() - black - top / 2)))
    prnu = math.sqrt(max(spatial_variance(flat) - spatial_variance(dark), 0)) / float(flat.mean[good].mean() - black)
    return math.sqrt(max(spatial_variance(dark), 0)), prnu if prnu < _FLAT else None
