"""What the camera reads with no light at all: its black level, and the variance about it.

A dark scene is seldom dark. An SLM leaks, a phase SLM passes all the light, and a camera may take a longer exposure
than it was asked for. But such light is speckle, and speckle has pixels that get none. So both figures are followed
from pixel to pixel, down to one that a longer exposure does not brighten. That needs no exposure to be known.
"""

import math
from typing import NamedTuple

import numpy as np

from calibration.camera.lines import UNKNOWN, Estimate, fit_line
from calibration.camera.pixels import FLAT_CONTRAST
from calibration.camera.scenes import Scene
from optics.rows import Array

ROUNDING = 1 / 12
"""The variance that rounding to whole counts adds, in counts squared."""
RESOLVED = 0.24
"""The dark variance below which EMVA 1288 gives only an upper limit, since the noise no longer dithers the rounding."""

_UNCLIPPED = 0.7  # of the highest count
_UNEVEN = 4  # times the variance that noise alone gives to the rise from one dark scene to another
_DIM_SCENE = 0.1  # of the brightest
_MOST_SCENES = 64  # more would not improve the intercept


class Darkness(NamedTuple):
    black: Estimate
    variance: Estimate
    offset_variance: float | None
    """Of the black level from pixel to pixel. None if light hides it."""
    is_measured: bool
    """Otherwise the black level is the stated one."""


def from_dark_scenes(darks: list[Scene], highest_count: float) -> Darkness:
    shortest = min(darks, key=lambda scene: scene.dose or 0)
    longest = max(darks, key=lambda scene: scene.dose or 0)
    usable = shortest.steady & longest.steady & (longest.mean < _UNCLIPPED * highest_count)
    if longest is not shortest and usable.sum() > 2:
        rise = (longest.mean - shortest.mean)[usable]
        noise = _noise_of_mean(shortest.only(usable)) + _noise_of_mean(longest.only(usable))
        if rise.var() > _UNEVEN * noise + ROUNDING + (FLAT_CONTRAST * rise.mean()) ** 2:
            return _under_speckle(shortest.only(usable), rise, noise)
    return _under_even_light(darks)


def from_lit_scenes(brights: list[Scene], black_level: float, highest_count: float) -> Darkness:
    """With no dark scene, the black level must be taken as stated. The darkest light then tells the variance."""
    scenes = [scene.only(scene.steady & (scene.mean < _UNCLIPPED * highest_count)) for scene in brights[:_MOST_SCENES]]
    scenes = [scene for scene in scenes if len(scene.mean)] or scenes
    light = np.concatenate([scene.mean for scene in scenes]) - black_level
    variance = np.concatenate([scene.variance for scene in scenes])
    error = scenes[0].variance_error
    means = np.array([(scene.mean.mean() - black_level, scene.variance.mean()) for scene in scenes if len(light)])
    if len(means) > 2 and means[:, 0].min() < _DIM_SCENE * means[:, 0].max():
        # Whole scenes are better if one is dim, since a pixel may look dark only for its own black level.
        light, variance = means.T
        error /= math.sqrt(len(scenes[0].mean))
    unlit_variance = _variance_without_light(light, variance, error)
    return Darkness(Estimate(black_level, 0.0), unlit_variance, None, is_measured=False)


def fixed_variance(scene: Scene) -> float:
    """The variance from pixel to pixel that does not change from frame to frame."""
    return max(float(scene.mean[scene.steady].var(ddof=1, dtype=float)) - _noise_of_mean(scene), 0.0)


def _noise_of_mean(scene: Scene) -> float:
    return float(scene.variance[scene.steady].mean()) / scene.depth


def _under_speckle(scene: Scene, rise: Array, rise_noise: float) -> Darkness:
    """``rise`` is what each pixel gains at a longer exposure, and so is proportional to its light."""
    # The scene's own noise is in the rise too, with the opposite sign.
    covariance = np.cov(scene.mean, rise)
    slope = (covariance[0, 1] + _noise_of_mean(scene)) / (covariance[1, 1] - rise_noise)
    light = float(slope * rise.mean())
    unlit = scene.mean - slope * rise
    by_chance = unlit.std() * math.sqrt((1 + rise.mean() ** 2 / rise.var()) / len(rise))
    # Speckle that moved between the scenes passes in part for black. It then scatters the pixels too.
    scatter = max(float(unlit.var()) - _noise_of_mean(scene) - slope**2 * rise_noise, 0.0)
    by_motion = min(abs(light), scatter / max(light, 1e-9))
    black = Estimate(float(unlit.mean()), float(math.hypot(by_chance, by_motion)))
    variance = _variance_without_light(rise, scene.variance, scene.variance_error)
    offsets_show = light**2 < ROUNDING or scatter > 0.01 * light**2  # motion of 0.5 % would scatter them as much
    return Darkness(black, variance, scatter if offsets_show else None, is_measured=True)


def _under_even_light(darks: list[Scene]) -> Darkness:
    """Dark current and room light grow in step with the exposure, so a straight line leads back to none."""
    doses = np.array([scene.dose or 0.0 for scene in darks])
    means = np.array([scene.mean[scene.steady].mean(dtype=float) for scene in darks])
    variances = np.array([scene.variance[scene.steady].mean(dtype=float) for scene in darks])
    pixels = len(darks[0].mean)
    noise = np.maximum(variances, ROUNDING)
    mean_errors = np.sqrt(noise / (pixels * np.array([scene.depth for scene in darks])))
    variance_errors = noise * np.array([scene.variance_error for scene in darks]) / math.sqrt(pixels)
    deepest = max(darks, key=lambda scene: (scene.depth, -(scene.dose or 0)))
    black = _at_zero(doses, means, mean_errors)
    return Darkness(black, _at_zero(doses, variances, variance_errors), fixed_variance(deepest), is_measured=True)


def _at_zero(doses: Array, values: Array, errors: Array) -> Estimate:
    if np.ptp(doses) > 0:
        return fit_line(doses, values, errors).intercept
    return Estimate(float(values.mean()), float(np.linalg.norm(errors)) / len(errors))


def _variance_without_light(light: Array, variance: Array, relative_error: float) -> Estimate:
    """A pixel's variance is known the better the smaller it is, so each fit gives the weights of the next."""
    if len(light) < 3:
        return UNKNOWN
    expected = np.full(len(light), max(float(variance.mean()), ROUNDING))
    for _ in range(4):
        intercept, slope = fit_line(light, variance, relative_error * expected)
        expected = max(intercept.value, RESOLVED) + max(slope.value, 0) * light.clip(0)
    return intercept
