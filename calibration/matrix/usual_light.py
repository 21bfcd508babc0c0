"""What a pixel gets from all the segments at random phases, which is the measure of a focus's enhancement.

A pixel's own row is bright or dim by chance. So the light is read off the rows around it, under the frame's halo.
"""

import math
from typing import NamedTuple

import numpy as np

from calibration.envelope import Halo, find_halo
from calibration.estimate import power
from calibration.grains import autocorrelation, grains_of
from optics.description import Pair
from optics.rows import Array, spread

_LEAST_REACH = 4  # pixels each way
_DRAWS = 1000  # grains times segments, which give the mean light to 3 %
_COLUMNS = 32  # whose pictures tell the size of the grains
_DARK = 0.1  # of the nearest pixels' light: dimmer rows are mostly noise
_HALO_TERMS = 5
_FEWEST_FOR_HALO = 15  # pixels
_BEYOND_CHANCE = 4  # times the variance that a fit of as many terms takes out of even light
_HALO_COSTS = 3  # times the variance of a plain mean, at the middle of such a fit


class UsualLight(NamedTuple):
    counts: float
    error: float
    """Relative."""


class _Chance(NamedTuple):
    """How much the rows' powers scatter."""

    variance: float
    """Relative, of one row."""
    grain_area_px: float

    def of_mean(self, pixels: int) -> float:
        return self.variance * min(1.0, self.grain_area_px / pixels)


def usual_light(matrix: Array, background: Array | float, frame_shape: Pair, numbers: Array) -> list[UsualLight]:
    """For the pixels with these numbers, with the ``background`` that is to count as the segments' light."""
    entries = power(matrix)
    row_powers = ((entries.sum(axis=1) + background) * matrix.any(axis=1)).reshape(frame_shape)
    halo = find_halo(row_powers[None], row_powers > 0)
    if halo.lit.flat[numbers].all():  # rows in the dark are mostly noise, and would bend the halo's law
        halo = find_halo(row_powers[None], halo.lit)
    if halo.lit.flat[numbers].all():
        row_powers *= halo.lit

    beam = entries.sum(axis=0, dtype=float)
    pictures = spread(entries.T, _COLUMNS).reshape(-1, *frame_shape)
    chance = _Chance(float(np.square(beam / beam.sum()).sum()), _grain_area_px(pictures, halo))
    levelled = row_powers / halo.profile
    found = [_light_around(levelled, number, chance) for number in numbers]
    return [each._replace(counts=each.counts * halo.profile.flat[n]) for each, n in zip(found, numbers, strict=True)]


def _grain_area_px(pictures: Array, halo: Halo) -> float:
    """Each segment makes a speckle of its own. What they all share is the halo."""
    speckles = pictures / halo.profile * halo.lit
    speckles /= speckles.mean(axis=(1, 2), keepdims=True) + 1e-30
    speckles -= speckles.mean(axis=0)
    return grains_of(autocorrelation(speckles, speckles, halo.lit)).area_px


def _light_around(row_powers: Array, number: int, chance: _Chance) -> UsualLight:
    """``row_powers`` lacks the whole frame's halo. Any clear one that is left is fitted, and read off at the place."""
    reach = max(_LEAST_REACH, math.ceil(math.sqrt(_DRAWS * chance.variance * chance.grain_area_px) / 2))
    place = np.array(np.unravel_index(number, row_powers.shape))[:, None]
    offsets = np.indices((2 * reach + 1,) * 2).reshape(2, -1) - reach
    inside = ((place + offsets >= 0) & (place + offsets < np.array(row_powers.shape)[:, None])).all(axis=0)
    offsets = offsets[:, inside]
    powers = row_powers[tuple(place + offsets)]

    nearest = np.abs(offsets).max(axis=0) <= 1
    lit = powers > _DARK * np.median(powers[nearest & (powers > 0)])
    down, across = offsets[:, lit]
    logs = np.log(powers[lit])
    terms = np.stack([down, across, down**2, down * across, across**2], axis=1)
    centred = terms - terms.mean(axis=0)
    halo = terms @ np.linalg.lstsq(centred, logs - logs.mean())[0]

    variance = chance.of_mean(len(logs))
    if len(logs) >= _FEWEST_FOR_HALO:
        if halo.var() > _BEYOND_CHANCE * _HALO_TERMS * variance:
            logs -= halo
        variance *= _HALO_COSTS  # a halo too weak to stand out costs as much as fitting one
    mean_over_median = math.exp(chance.variance / 3)  # of the gamma law. The median is safe from bad rows
    return UsualLight(float(np.exp(np.median(logs))) * mean_over_median, math.sqrt(variance))
