"""How two exposures of one pattern differ."""

import math
from typing import NamedTuple

import numpy as np

from optics.rows import Array

TINY = 1e-30  # keeps a division defined where there is no light at all
FLOAT_NOISE = 1e-10  # the square of the relative error of float32 frames, with room to spare


class Mismatch(NamedTuple):
    """For m pairs of frames. A change of the laser's power is taken apart from all the rest."""

    gain: Array
    """(m,) how much brighter the second is, relative to their mean."""
    rest: Array
    """(m, pixels) the second less the first, at equal power."""
    mean: Array
    """(m, pixels)"""

    @property
    def noise(self) -> Array:
        """(m,) the variance of one frame that would account for the rest."""
        return mean_product(self.rest, self.rest) / 2


def mismatch(first: Array, second: Array, ignored: Array | None = None) -> Mismatch:
    """Compare (m, pixels) frames above black, row by row. The pixels ``ignored`` have no say in the gain."""
    mean = (first + second) / 2
    rest = second - first
    voting = mean
    if ignored is not None and len(ignored):
        voting = mean.copy()
        voting[:, ignored] = 0
    gain = mean_product(rest, voting) / (mean_product(mean, voting) + TINY)
    rest -= gain[:, None].astype(mean.dtype) * mean
    return Mismatch(gain, rest, mean)


def flicker_depth(differences: Mismatch) -> float:
    """The rms change of the light from frame to frame, less what the pixels' noise adds to it."""
    if not differences.mean.size:
        return 0.0
    weights = mean_product(differences.mean, differences.mean) + TINY
    gains = differences.gain - np.average(differences.gain, weights=weights)
    from_noise = 2 * differences.noise / weights / differences.mean.shape[1]
    variance = float(np.average(gains**2 - from_noise, weights=weights)) / 2  # both frames of a pair flicker
    return math.sqrt(max(variance, 0.0))


def mean_product(first: Array, second: Array) -> Array:
    """Over the pixels, row by row."""
    return np.asarray(np.einsum("...i,...i->...", first, second).astype(float) / max(first.shape[-1], 1))


def slope_and_error(responses: Array, regressors: Array) -> tuple[float, float]:
    """The least-squares slope through zero of rows on rows, and its error as the scatter between rows gives it."""
    products = mean_product(responses, regressors)
    powers = mean_product(regressors, regressors)
    total = powers.sum() + TINY
    slope = products.sum() / total
    return float(slope), float(np.linalg.norm(products - slope * powers) / total)
