"""The photon-transfer curve, its slope and its end.

Shot noise gives a pixel the variance gain x level. Speckle that drifts or trembles adds a variance that is also
proportional to the pixel's level, and so passes for gain. It is told apart in three ways: it grows with the time
between two frames, it grows with the light of the whole scene, and similar patterns share it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from calibration.camera.darkness import RESOLVED, ROUNDING, Darkness, fixed_variance
from calibration.camera.lines import UNKNOWN, Estimate, fit_line
from calibration.camera.pixels import FLAT_CONTRAST
from calibration.camera.scenes import Scene
from optics.rows import Array

FIT_RANGE = 0.7
"""The share of saturation up to which EMVA 1288 fits the gain."""
MOST_MOTION = 0.02
"""The share of a scene's variance that may come from speckle that moves."""

_BINS = 100
_LEAST_IN_BIN = 20  # pixels
_UNDITHERED_ERROR = 0.03  # counts²: how far noise that is lost in the rounding typically lies from what it reads
_LOWEST_KNEE = 0.75  # of the highest level. A variance that peaks below this has been bent by a gamma
_PEAK_BINS = 5  # a soft peak is so flat that one bin's noise would move it by 10 %
_EXACT = 0.01  # the share to which a gain or a variance is known at best
_COLLAPSED = 0.3  # of the highest variance
_KNEE_WIDTH = 0.05  # of the highest level
_SOFT = 0.15  # the share of the variance that a sensor with a soft knee lacks there
_LEAST_SCENES = 3
_LEAST_RANGE = 4  # from the dimmest scene to the brightest, for a trend between them to count
_LEAST_PAIRS = 16
_MOST_PAIRS = 256


@dataclass(frozen=True, eq=False)
class Curve:
    """Pixels sorted into bins by their mean. Each array is (bins,)."""

    level: Array
    """Counts above black."""
    variance: Array
    pixels: Array
    relative_error: Array
    """Of the variance."""

    def between(self, lowest: float, highest: float) -> Curve:
        return self.only((lowest <= self.level) & (self.level <= highest))

    def only(self, bins: Array) -> Curve:
        return Curve(self.level[bins], self.variance[bins], self.pixels[bins], self.relative_error[bins])

    @property
    def errors(self) -> Array:
        """From a smooth curve. A bin's own variance would give the most weight to those that came out low."""
        per_count = (self.pixels @ self.variance) / max(self.pixels @ np.abs(self.level), 1)
        expected = np.maximum(per_count * self.level, max(self.variance[0], ROUNDING))
        return np.asarray(expected * self.relative_error)

    @property
    def peak(self) -> float:
        """The last level at which the variance is at its highest, where EMVA 1288 puts saturation."""
        upper = self.between(_LOWEST_KNEE * self.level[-1], math.inf) if self.level[-1] > 0 else self
        totals = ndimage.uniform_filter1d(upper.pixels * upper.variance, _PEAK_BINS)
        smoothed = totals / ndimage.uniform_filter1d(upper.pixels, _PEAK_BINS)
        return float(upper.level[smoothed >= (1 - _EXACT) * smoothed.max()][-1])


class Trend(NamedTuple):
    """How a scene's own variance per count changes with its light."""

    gain: Estimate
    """At vanishing light."""
    growth: Estimate
    """From there to the brightest scene, in the same unit."""


def transfer_curve(scenes: list[Scene], black: float) -> Curve:
    highest = max(float(scene.mean[scene.steady].max()) for scene in scenes) - black
    width = max(1, math.ceil(highest / _BINS))  # whole counts, or the rounding would ripple the curve
    sums = np.zeros((4, _BINS + 2))
    for scene in scenes:
        mean = scene.evened[scene.steady]
        bins = ((mean - math.floor(black)) / width).clip(0, _BINS + 1).astype(int)
        pixels = np.bincount(bins, minlength=_BINS + 2)
        sums[0] += np.bincount(bins, mean - black, _BINS + 2)
        sums[1] += np.bincount(bins, scene.variance[scene.steady], _BINS + 2)
        sums[2] += pixels * scene.variance_error**2
        sums[3] += pixels
    least = np.clip(sums[3].sum() / _BINS / 5, 1, _LEAST_IN_BIN)  # a small frame cannot fill every bin
    level, variance, square_error, pixels = sums[:, sums[3] >= least]
    return Curve(level / pixels, variance / pixels, pixels, np.sqrt(square_error) / pixels)


def fitted_part(curve: Curve, saturation: float) -> Curve:
    """Below the knee, and without the levels whose noise is lost in the rounding."""
    below_knee = curve.between(0, FIT_RANGE * saturation)
    return below_knee.only(below_knee.variance > RESOLVED)


def bend(part: Curve) -> Estimate:
    """By what share the slope of the curve's upper half differs from that of its lower half. A fall counts as 1."""
    if len(part.level) < 3:
        return UNKNOWN
    slope = fit_line(part.level, part.variance, part.errors).slope
    if Estimate(-slope.value, slope.error).clearly_above(0):
        return Estimate(1.0, 0.0)
    middle = float(part.level[0] + part.level[-1]) / 2
    halves = part.between(0, middle), part.between(middle, math.inf)
    if min(len(half.level) for half in halves) < 3:
        return UNKNOWN
    lower, upper = (fit_line(half.level, half.variance, half.errors).slope for half in halves)
    typical = (abs(lower.value) + abs(upper.value)) / 2 or math.inf
    return Estimate(abs(upper.value - lower.value) / typical, math.hypot(lower.error, upper.error) / typical)


def fit_gain(part: Curve, darkness: Darkness, dark_is_true: bool) -> Estimate:
    """The slope of a curve's fitted part. Unless ``dark_is_true``, the line need not pass through the dark point."""
    if len(part.level) < 3:
        return UNKNOWN
    unlit = _unlit_variance(darkness)
    free = fit_line(part.level, part.variance, part.errors).slope
    if not dark_is_true:
        return free
    # The standard counts each pixel alike. Where there are few, the dim ones, whose variance is surer, count more.
    through_dark = _through(part, part.pixels, unlit, darkness.black.error)
    if through_dark.error > _EXACT * through_dark.value:
        weighted = _through(part, part.errors**-2, unlit, darkness.black.error)
        through_dark = min(through_dark, weighted, key=lambda gain: gain.error)
    # Noise that is lost in the rounding makes the dark point unsure. A straight curve does not need it.
    is_straight = not bend(part).clearly_above(0)
    if darkness.variance.value < RESOLVED and is_straight and free.error < through_dark.error:
        return free
    return through_dark


def miss_of_dark_point(part: Curve, gain: float) -> Estimate:
    """By what share the slope of the curve's bright end differs from a gain that was fitted through the dark point."""
    bright = part.between(part.level[-1] / 4, math.inf) if len(part.level) else part
    if len(bright.level) < 3 or not gain > 0:
        return UNKNOWN
    slope = fit_line(bright.level, bright.variance, bright.errors).slope
    return Estimate(abs(slope.value / gain - 1), slope.error / gain)


def saturation_level(curve: Curve, gain: float) -> float | None:
    """Counts above black at which the sensor stops following the light. None if it was not driven that far."""
    peak = curve.peak
    above_peak = curve.between(peak, math.inf)
    if above_peak.variance.min() > _COLLAPSED * gain * peak:
        return None
    # Within three sigma of a hard limit, clipping lowers the variance though the sensor is still linear.
    highest = float(curve.level[-1])
    below_limit = highest - 3 * math.sqrt(gain * highest)
    last = curve.between(below_limit - _KNEE_WIDTH * highest, below_limit)
    if not len(last.level):
        return highest
    expected = gain * float(last.pixels @ last.level)
    error = float(np.linalg.norm(last.pixels * last.errors))
    shortfall = Estimate(1 - float(last.pixels @ last.variance) / expected, error / expected)
    return peak if shortfall.clearly_above(_SOFT) else highest


def shared_motion(pairs: list[Scene]) -> Estimate:
    """The share of the variance that comes from a medium that moved between two passes over the same patterns.

    Noise is drawn afresh for each pattern. Motion changes the frames of similar patterns in similar ways.
    """
    pairs = pairs[:_MOST_PAIRS]
    if len(pairs) < _LEAST_PAIRS:
        return UNKNOWN
    steady = np.all([pair.steady for pair in pairs], axis=0)
    changes = np.stack([pair.change[steady] for pair in pairs])
    pictures = np.stack([pair.mean[steady] for pair in pairs])
    pictures -= pictures.mean(axis=1, keepdims=True)
    likeness = pictures @ pictures.T
    shared = changes @ changes.T
    if not shared.trace() > 0:
        return UNKNOWN
    others = np.triu_indices(len(pairs), 1)
    scatter = np.full(len(others[0]), shared[others].std() + 1e-30)
    slope = fit_line(likeness[others], shared[others], scatter).slope
    scale = float(likeness.trace() / shared.trace())
    return Estimate(slope.value * scale, slope.error * scale)


def _unlit_variance(darkness: Darkness) -> Estimate:
    """Where the line starts. Light dithers the rounding, even if darkness does not."""
    value, error = darkness.variance
    if value >= RESOLVED:
        return darkness.variance
    return Estimate(max(value, ROUNDING), math.hypot(error, _UNDITHERED_ERROR))


def _through(part: Curve, weights: Array, unlit: Estimate, black_error: float) -> Estimate:
    """Least squares through the dark point."""
    leverage = weights * part.level / np.sum(weights * part.level**2)
    slope = float(leverage @ (part.variance - unlit.value))
    from_start = leverage.sum() * math.hypot(unlit.error, slope * black_error)
    return Estimate(slope, math.hypot(np.linalg.norm(leverage * part.errors), from_start))


def gain_trend(scenes: list[Scene], darkness: Darkness, saturation: float) -> Trend | None:
    """None unless the scenes span a range of light."""
    black = darkness.black
    unlit = _unlit_variance(darkness)
    unclipped = [scene for scene in scenes if np.mean(scene.mean - black.value < FIT_RANGE * saturation) > 0.9]
    points = [point for scene in unclipped if (point := _own_gain(scene, black, unlit, saturation))]
    if len(points) < _LEAST_SCENES:
        return None
    light, gains, errors = np.array(points).T
    if light.max() < _LEAST_RANGE * light.min():
        return None
    gain, slope = fit_line(light, gains, errors)
    return Trend(gain, Estimate(slope.value * light.max(), slope.error * light.max()))


def bend_within_scene(scenes: list[Scene], black: float, saturation: float) -> Estimate:
    """That of one well-lit scene alone. Trembling steepens such a curve, but only the camera bends it."""
    scene = min(scenes, key=lambda scene: abs(scene.mean.mean() - black - saturation / 4))
    return bend(fitted_part(transfer_curve([scene], black), saturation))


def still_scenes(scenes: list[Scene]) -> list[Scene]:
    """Motion weighs the more the brighter a scene is. So if it shows in several, it spoils all brighter ones too."""
    moving = sorted(float(scene.mean.mean()) for scene in scenes if scene.motion.clearly_above(MOST_MOTION))
    brightest = moving[1] if len(moving) > 2 else math.inf
    return [each for each in scenes if each.mean.mean() < brightest and not each.motion.clearly_above(MOST_MOTION)]


def _own_gain(scene: Scene, black: Estimate, unlit: Estimate, saturation: float) -> tuple[float, float, float] | None:
    """A scene's mean light, its variance per count, and the error of that. None if it is dim, or no speckle."""
    scene = scene.only(scene.steady & (scene.mean - black.value < FIT_RANGE * saturation))
    level = scene.mean - black.value
    light = float(level.mean())
    if light < 2 or np.median(scene.variance) < RESOLVED or fixed_variance(scene) < (FLAT_CONTRAST * light) ** 2:
        return None
    gain = (float(scene.variance.mean()) - unlit.value) / light
    by_chance = float(np.std(scene.variance - gain * level)) / math.sqrt(len(level))
    return light, gain, math.hypot(max(by_chance, scene.shared_error), unlit.error, gain * black.error) / light
