"""The size of the speckle's grains, from the autocorrelation of its intensity."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from optics.rows import Array

GAUSSIAN_AREA = math.pi / (4 * math.log(2))
"""A Gaussian grain's area over the square of its full width at half maximum."""
LEAST_GRAINS = 32
"""With fewer in a frame, its statistics are mostly chance."""
UNRELATED = 0.1
"""The correlation below which two pixels count as independent."""

_LEVELLED_OFF = 1.3  # growth of the mean square difference from one distance to twice that
_NEARLY_LEVEL = 4  # well inside a grain it is 16
_WIDTHS_PER_DISTANCE = 1.3  # a Gaussian grain's width, over the distance at which that happens
_ROUGH_PIXELS = 2**18


class Grains(NamedTuple):
    """Pairs are (down, across)."""

    profiles: tuple[Array, Array]
    """The correlation at each distance in pixels."""
    widths_px: tuple[float, float]
    """Full widths at half maximum, and at least 1."""
    stride: tuple[int, int]
    """The distances at which pixels are nearly independent."""
    area_px: float
    """Pixels for each independent one."""


def autocorrelation(first: Array, second: Array, used: Array | None = None) -> Array:
    """The mean product of two stacks of pictures at each lag, up to half their size, over the ``used`` pixels."""
    rows, columns = first.shape[-2:]
    if used is None or used.all():
        products = np.outer(rows - np.arange(rows // 2 + 1), columns - np.arange(columns // 2 + 1))
        return np.asarray(_sums_of_products(first, second) / products)
    mask = used[None].astype(first.dtype)
    products = _sums_of_products(mask, mask)
    sums = _sums_of_products(first * mask, second * mask)
    return np.asarray(np.where(products > 0.5, sums / np.maximum(products, 1), 0))


def _sums_of_products(first: Array, second: Array) -> Array:
    rows, columns = first.shape[-2:]
    padded = [fft.next_fast_len(size + size // 2, real=True) for size in (rows, columns)]  # so that no lag wraps round
    spectrum = (fft.rfft2(first, padded) * fft.rfft2(second, padded).conj()).real.mean(axis=0, dtype=float)
    return np.asarray(fft.irfft2(spectrum, padded)[: rows // 2 + 1, : columns // 2 + 1])


def grains_of(covariance: Array) -> Grains:
    """From what `autocorrelation` gives."""
    if not covariance[0, 0] > 0:
        return Grains((np.ones(1), np.ones(1)), (1.0, 1.0), (1, 1), 1.0)
    down = covariance[:, 0] / covariance[0, 0]
    across = covariance[0] / covariance[0, 0]
    area_px = _extent(down) * _extent(across)
    return Grains((down, across), (_width(down), _width(across)), (_stride(down), _stride(across)), area_px)


def independent_stride(first: Array, second: Array) -> tuple[int, int]:
    """The stride that picks independent pixels, from two exposures of many patterns."""
    return grains_of(autocorrelation(first - first.mean(axis=0), second - second.mean(axis=0))).stride


def rough_grain_px(frames: Array) -> float:
    """A first guess, from second differences between nearby pixels. The beam's envelope hardly touches those."""
    return max(_rough_width(frames), _rough_width(frames.swapaxes(1, 2)))


def _rough_width(frames: Array) -> float:
    rows = frames[:, :: max(1, frames.size // _ROUGH_PIXELS)].reshape(-1, frames.shape[2])

    def mean_square_difference(distance: int) -> float:
        steps = rows[:, distance:] - rows[:, :-distance]
        return float(np.square(steps[:, distance:] - steps[:, :-distance]).mean())

    def growth(distance: int) -> float:
        return mean_square_difference(2 * distance) / (mean_square_difference(distance) or math.inf)

    distance = 1
    while 8 * distance <= rows.shape[1] and (here := growth(distance)) > _LEVELLED_OFF:
        farther = math.ceil(1.25 * distance)
        if (
            4 * farther < rows.shape[1] and here < _NEARLY_LEVEL and growth(farther) > here
        ):  # what grows from here on is the halo
            break
        distance = farther
    return _WIDTHS_PER_DISTANCE * distance if distance > 1 else 1.0


def _stride(profile: Array) -> int:
    return int(np.argmax(np.append(profile, 0) < UNRELATED))


def _extent(profile: Array) -> float:
    """The sum of the correlation over both sides of the peak."""
    one_side = profile[: 2 * _stride(profile) - 1].clip(0)
    return float(2 * one_side.sum() - 1)


def _width(profile: Array) -> float:
    """Between lags the profile is taken as Gaussian, which linear interpolation would widen."""
    profile = np.append(profile, 0)
    after = int(np.argmax(profile < 0.5))
    least = 1 / 16 if after == 1 else 1e-3  # a grain of one pixel has 1/16 at the next pixel
    halvings = -np.log2(profile[after - 1 : after + 1].clip(least, 1))
    return 2 * math.sqrt(np.interp(1, halvings, [(after - 1) ** 2, after**2]))
