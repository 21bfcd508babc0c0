"""The slow change of brightness across a frame, which must go before the speckle is judged.

It is taken out in two steps. The halo is common to all frames: the region that is lit at all, and a smooth law
within it. What remains of each frame's envelope is its own blur.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy import ndimage

from calibration.grains import GAUSSIAN_AREA, rough_grain_px
from optics.rows import Array, spread

BLUR_PX = 16.0
"""The sigma of the blur, unless the grains need a wider one."""

_DARK = 0.1  # of the typical level, or of the halo's peak: dimmer regions are mostly noise
_DEGREES = 2, 4  # of the halo's logarithm. The first is a Gaussian beam
_BEYOND_CHANCE = 4  # times the variance that a fit of as many terms takes out of even speckle
_FITTED_PIXELS = 2**13
_SAMPLED_VALUES = 2**16
_FIT_STEPS = 12


@dataclass(frozen=True, eq=False)
class Halo:
    """The arrays have the shape of a frame."""

    profile: Array
    """The brightness of each pixel, up to a factor."""
    lit: Array
    """The good pixels that have enough light to be judged."""
    grain_area_px: float
    """A rough one."""
    absorbed: float
    """The relative variance that the fit took out of the speckle by chance."""


def typical_level(light: Array) -> float:
    """The median of the pixels that are lit at all, so that the dark corners around a halo do not count."""
    brightest = np.quantile(light, 0.99)
    return float(np.median(light[light >= min(brightest, _DARK * brightest)]))


def find_halo(light: Array, good: Array | None = None) -> Halo:
    """``light`` is (n, rows, columns) above black, and ``good`` masks the pixels that may be used."""
    picture = light.mean(axis=0, dtype=np.float32)
    good = np.ones(picture.shape, bool) if good is None or not good.any() else good
    picture = np.where(good, picture, np.median(picture[good]))
    some_frames = spread(light, max(1, _SAMPLED_VALUES // picture.size))
    grain_px = rough_grain_px(np.where(good, some_frames, picture))
    area_px = max(1.0, GAUSSIAN_AREA * grain_px**2)
    lit = _lit_region(picture, grain_px) & good
    if not (lit.any() and picture[lit].mean() > 0):
        return Halo(np.ones_like(picture), good, area_px, 0.0)
    profile, absorbed = _smooth_law(picture, lit, area_px)
    return Halo(profile, lit & (profile > _DARK * profile[lit].max()), area_px, absorbed)


def flatten(light: Array, halo: Halo, blur_px: float = BLUR_PX) -> tuple[Array, Array]:
    """Each frame of (..., rows, columns) over its envelope, and that envelope. The former is 1 where it is not lit."""
    lit = halo.lit.astype(np.float32)
    even = np.asarray(light * (lit / halo.profile), np.float32)
    blurred = _blur(even, blur_px) / np.maximum(_blur(lit, blur_px), 1e-9)
    blurred = np.maximum(blurred, 1e-3 * np.abs(even).mean() + 1e-20)
    return np.where(halo.lit, even / blurred, np.float32(1)), blurred * halo.profile


def _lit_region(picture: Array, grain_px: float) -> Array:
    """All but the dark surround, as of a fibre's end. The dark gaps between grains are far too narrow to count."""
    gap_px = 2 * math.ceil(1.5 * grain_px) + 3
    rim_px = 2 * math.ceil(grain_px / 2)  # the outermost pixels are those that happened to be bright
    is_bright = picture > _DARK * typical_level(picture[:: max(1, picture.size // _SAMPLED_VALUES)])
    near_bright = ndimage.maximum_filter(is_bright, gap_px)
    return np.asarray(ndimage.minimum_filter(near_bright, gap_px + rim_px))


def _smooth_law(picture: Array, lit: Array, grain_area_px: float) -> tuple[Array, float]:
    """The simplest polynomial law that the picture clearly asks for, and the variance that it takes by chance."""
    stride = math.ceil(lit.sum() / _FITTED_PIXELS)
    rows, columns = (places[::stride] for places in np.nonzero(lit))
    values = picture[rows, columns] / picture[lit].mean()
    grains = min(len(values), lit.sum() / grain_area_px)
    best = np.ones_like(picture)
    best_terms = 1
    absorbed = 0.0
    for degree in _DEGREES:
        terms = math.comb(degree + 2, 2)
        if grains < 3 * terms:
            break
        law = _fit_law(picture.shape, rows, columns, values, degree)
        by_chance = float(np.var(values / law[rows, columns])) / grains
        if np.var(np.log(law / best)[rows, columns]) > _BEYOND_CHANCE * (terms - best_terms) * by_chance:
            best = law
            best_terms = terms
            absorbed = (terms - 1) * by_chance / stride
    return best, absorbed


def _fit_law(shape: tuple[int, ...], rows: Array, columns: Array, values: Array, degree: int) -> Array:
    """exp(polynomial), by maximum likelihood for values that scatter in proportion to their mean, as speckle does."""
    down = _polynomials(shape[0], rows, degree)
    across = _polynomials(shape[1], columns, degree)
    powers = np.nonzero(np.add.outer(np.arange(degree + 1), np.arange(degree + 1)) <= degree)
    design = down[rows][:, powers[0]] * across[columns][:, powers[1]]
    solve = np.linalg.pinv(design, rcond=1e-6)
    weights = solve @ np.log(np.maximum(values, 0.01))
    for _ in range(_FIT_STEPS):
        misfit = values * np.exp(-design @ weights) - 1
        weights += solve @ misfit.clip(-3, 10)  # no hot pixel may throw the fit off
    table = np.zeros((degree + 1, degree + 1))
    table[powers] = weights
    return np.asarray(np.exp((down @ table @ across.T).clip(-20, 20)), np.float32)


def _polynomials(size: int, places: Array, degree: int) -> Array:
    """(size, degree + 1), scaled to the span of ``places``."""
    middle = (places.max() + places.min()) / 2
    return np.asarray(legendre.legvander((np.arange(size) - middle) / max(np.ptp(places) / 2, 1), degree))


def _blur(pictures: Array, sigma_px: float) -> Array:
    """A Gaussian blur, taken at a few nodes and interpolated between them, which is far faster."""
    to_rows, from_rows = _nodes(pictures.shape[-2], sigma_px)
    to_columns, from_columns = _nodes(pictures.shape[-1], sigma_px)
    return np.asarray(from_rows @ (to_rows @ pictures @ to_columns.T) @ from_columns.T)


def _nodes(size: int, sigma_px: float) -> tuple[Array, Array]:
    """The matrices from a line of pixels to its blur at nodes half a sigma apart, and back."""
    nodes, spacing = np.linspace(0, max(size - 1, 1), math.ceil(2 * size / sigma_px) + 1, retstep=True)
    distances = np.abs(nodes[:, None] - np.arange(size))
    gaussian = np.exp(-0.5 * (distances / sigma_px) ** 2) * (distances < 5 * sigma_px)
    return gaussian.astype(np.float32), (1 - distances.T / spacing).clip(0).astype(np.float32)
