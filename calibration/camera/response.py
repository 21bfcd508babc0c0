"""How the counts follow the light: over the doses, and from pixel to pixel."""

import math
import statistics
from typing import NamedTuple

import numpy as np

from calibration.camera.darkness import fixed_variance
from calibration.camera.lines import UNKNOWN, Estimate, fit_line
from calibration.camera.pixels import FLAT_CONTRAST
from calibration.camera.scenes import Scene
from calibration.envelope import typical_level
from optics.rows import Array

_LOWEST, _HIGHEST = 0.05, 0.95  # of saturation: the range over which EMVA 1288 judges linearity
_FOLLOWED = 0.1  # of the lit pixels
_LEAST_DOSES = 4
_ABOVE_SHORTEST = 1.15  # a scene no brighter than this times the dimmest may have had the same exposure
_LEAST_COUNTS = 4  # under which an error of the black level would pass for a gamma
_DOSE_ERROR = 0.001  # no dose is known better
_COUNT_ERROR = 0.2  # nor is a mean level, for the rounding and the black level


class Linearity(NamedTuple):
    distance: Estimate
    """The largest relative distance from a straight line."""
    power: Estimate
    """The power of the dose that the counts follow: 1 if they are linear, and otherwise the gamma."""


def linearity(brights: list[Scene], black: float, saturation: float) -> Linearity | None:
    """Follows the pixels of typical brightness through the doses. None without enough doses."""
    if any(scene.dose is None for scene in brights):
        return None
    # The deep stacks of an EMVA data set are for uniformity, and were often taken under another lamp setting.
    usual_depth = statistics.median(scene.depth for scene in brights)
    scenes = [scene for scene in brights if scene.depth <= 2 * usual_depth]
    followed = _typical_pixels(scenes, black, saturation)
    doses = np.array([scene.dose for scene in scenes], float)
    levels = np.array([scene.evened[followed].mean(dtype=float) for scene in scenes]) - black
    peaks = np.array([scene.mean[followed].max() for scene in scenes]) - black
    errors = np.array([scene.power_error for scene in scenes]) + _DOSE_ERROR + _COUNT_ERROR / levels.clip(1)
    lowest = max(_LEAST_COUNTS, _LOWEST * saturation, _ABOVE_SHORTEST * levels.min())
    judged = (doses > 0) & (levels > lowest) & (peaks < _HIGHEST * saturation)
    if len(set(doses[judged])) < _LEAST_DOSES:
        return None
    doses, levels, errors = doses[judged], levels[judged], errors[judged]
    offset, slope = fit_line(doses, levels, levels)
    distances = np.abs((offset.value + slope.value * doses) / levels - 1)
    power = fit_line(np.log(doses), np.log(levels), np.full(len(doses), errors.mean())).slope
    return Linearity(Estimate(float(distances.max()), float(errors.mean())), power)


def linearity_of_means(brights: list[Scene], black: float, saturation: float, dose_error: float) -> Linearity | None:
    """Where the speckle changes, no pixel can be followed. The means of unclipped scenes still tell a gamma."""
    levels = np.array([scene.mean[scene.steady].mean(dtype=float) for scene in brights]) - black
    doses = np.array([scene.dose for scene in brights], float)
    errors = np.hypot([scene.power_error for scene in brights], dose_error)
    is_unclipped = np.array([np.mean(scene.mean - black > _HIGHEST * saturation) < 0.005 for scene in brights])
    judged = is_unclipped & (levels > max(_LEAST_COUNTS, _ABOVE_SHORTEST * levels.min()))
    if judged.sum() < _LEAST_DOSES:
        return None
    return Linearity(UNKNOWN, fit_line(np.log(doses[judged]), np.log(levels[judged]), errors[judged]).slope)


def _typical_pixels(scenes: list[Scene], black: float, saturation: float) -> Array:
    """Their numbers, chosen in the scene that is nearest to a quarter of saturation."""
    scene = min(scenes, key=lambda scene: abs(typical_level(scene.mean - black) - saturation / 4))
    light = scene.evened - black
    typical = typical_level(light)
    steady = np.all([scene.steady for scene in scenes], axis=0)
    count = max(1, round(_FOLLOWED * np.count_nonzero(light >= typical / 2)))
    return np.argsort(np.where(steady, np.abs(light - typical), np.inf))[:count]


def gain_spread(brights: list[Scene], black: float, offset_variance: float, saturation: float) -> float | None:
    """PRNU, from the deepest stack near half of saturation. None unless that is a flat field."""
    well_lit = [scene for scene in brights if _LOWEST < (scene.mean.mean() - black) / saturation < _HIGHEST]
    if not well_lit:
        return None
    flat = max(well_lit, key=lambda scene: (scene.depth, -abs(scene.mean.mean() - black - saturation / 2)))
    light = float(flat.mean.mean()) - black
    spread = math.sqrt(max(fixed_variance(flat) - offset_variance, 0)) / light
    return spread if spread < FLAT_CONTRAST else None
