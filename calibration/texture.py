"""What is left of frames once their envelope is taken out, and whether that is speckle at all."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from calibration.envelope import BLUR_PX, Halo, find_halo, flatten
from calibration.grains import Grains, autocorrelation, grains_of
from optics.rows import Array

_PROBABILITIES = (np.arange(1000) + 0.5) / 1000
_MOST_SORTED = 2**20  # values, for the quantiles
_GRAINS_IN_BLUR = 6  # widths of a grain in the blur's sigma, so that it follows the envelope and not the grains
_STRAY = 20  # times the envelope, which speckle reaches once in 500 million values
_MOST_STRAYS = 0.005  # of the pixels
_LEAST_SIGNAL = 0.2  # of the variance
_EVEN = 0.2  # light whose noise is under this share of it is bright, even if it has no grains
_MOST_NEGATIVE = 0.3  # of the values. With no light, half of them lie under the black level

# Limits on what speckle can be. One fully polarised mode has contrast 1, and nothing that interferes has more.
_MOST_CONTRAST = 1.15
_MOST_GAMMA_DISTANCE = 0.15  # one mode on an even background reaches 0.1
_MOST_ECHO = 0.25  # the correlation beyond a grain. A round iris gives 0.02
_MOST_EDGE = 4.4  # the steepest hundredth of the steps over the mean step. Gaussian steps give 3.2


@dataclass(frozen=True, eq=False)
class Texture:
    lit: Array
    """The pixels that were used, in the shape of a frame."""
    raw_contrast: float | None
    variance: float
    """Of intensity over envelope, without the noise as far as that is known."""
    total_variance: float
    negative_share: float
    """Of the values, under the black level."""
    grains: Grains
    quantiles: Array
    edge_ratio: float
    notes: tuple[str, ...]

    @property
    def noise_share(self) -> float:
        return max(0.0, 1 - self.variance / self.total_variance) if self.total_variance > 0 else 0.0

    @property
    def has_grains(self) -> bool:
        return self.variance > _LEAST_SIGNAL * self.total_variance + 1e-9

    @property
    def is_above_noise(self) -> bool:
        if self.raw_contrast is None or self.negative_share > _MOST_NEGATIVE:
            return False
        is_noise = self.variance > _MOST_CONTRAST**2 and self.negative_share > 0.01 and self.edge_ratio < _MOST_EDGE
        return (self.has_grains and not is_noise) or self.total_variance < _EVEN**2

    @property
    def lit_grains(self) -> float:
        return float(self.lit.sum()) / self.grains.area_px

    @property
    def gamma_distance(self) -> float:
        modes = 1 / max(self.total_variance, 1e-12)
        return float(np.abs(special.gammainc(modes, modes * self.quantiles.clip(0)) - _PROBABILITIES).max())


def texture_of(light: Array, good: Array | None, gain_counts_per_e: float | None) -> Texture:
    """``light`` is (n, 1 or 2 exposures, rows, columns) above black. ``good`` masks the pixels that may be used."""
    light, notes = _without_spoilt_pairs(light)
    halo = find_halo(light.reshape(-1, *light.shape[2:]), good)
    blur_px = max(BLUR_PX, _GRAINS_IN_BLUR * math.sqrt(halo.grain_area_px) / 1.5)
    flat, envelope = flatten(light, halo, blur_px)
    strays = (flat > _STRAY).any(axis=(0, 1))
    if 0 < strays.sum() <= max(1, _MOST_STRAYS * halo.lit.sum()):
        notes += (f"{strays.sum()} pixels were left out, as they are far too bright for speckle",)
        halo = dataclasses.replace(halo, lit=halo.lit & ~strays)
        flat, envelope = flatten(light, halo, blur_px)

    flat /= np.maximum(flat.mean(axis=(2, 3), keepdims=True, where=halo.lit), 0.5)
    # Two exposures have the same speckle and different noise, so their product holds no noise.
    covariance = autocorrelation(flat[:, 0] - 1, flat[:, -1] - 1, halo.lit)
    if gain_counts_per_e and light.shape[1] == 1:
        covariance[0, 0] -= gain_counts_per_e * np.mean(flat / envelope, where=halo.lit)
    grains = grains_of(covariance)
    values = flat[:, 0][:, halo.lit]
    variance = max(float(covariance[0, 0]), 0.0)
    restored = 1 + (1 + variance) * _absorbed(halo, blur_px, grains)
    return Texture(
        lit=halo.lit,
        raw_contrast=_raw_contrast(light),
        variance=variance * restored,
        total_variance=float(np.mean(np.square(flat - 1), where=halo.lit, dtype=float)) * restored,
        negative_share=float(np.mean(values < 0)),
        grains=grains,
        quantiles=_quantiles(values),
        edge_ratio=_edge_ratio(flat[:, 0], halo.lit),
        notes=notes,
    )


def unlike_speckle(texture: Texture) -> str | None:
    """What speaks against speckle, in words. Each limit allows for the chance of few grains."""
    chance = 1 / math.sqrt(texture.lit_grains)
    contrast = math.sqrt(texture.variance)
    if chance > 0.2 and texture.lit.mean() < 0.25:
        return "the light lies in a few spots"
    if contrast > _MOST_CONTRAST + 2 * chance:
        return f"the contrast is {contrast:.1f}, and that of speckle is at most 1"
    if not texture.has_grains or texture.noise_share > _LEAST_SIGNAL:  # the rest would judge the noise
        return None
    if texture.edge_ratio > _MOST_EDGE + 4 * chance:
        return "the frames have sharp edges among smooth areas, as a picture has"
    grains = texture.grains
    tails = [profile[stride : 4 * stride] for profile, stride in zip(grains.profiles, grains.stride, strict=True)]
    if np.abs(np.concatenate(tails)).max(initial=0) > _MOST_ECHO + 3 * chance:
        return "the frames repeat themselves, as fringes do"
    if texture.gamma_distance > _MOST_GAMMA_DISTANCE + chance and texture.variance > 0.1:
        return "the intensities do not follow the gamma law"
    return None


def _without_spoilt_pairs(light: Array) -> tuple[Array, tuple[str, ...]]:
    """Leave out each pair whose two frames differ far more than is usual, as when one is black or torn."""
    if light.shape[1] < 2 or len(light) < 4:
        return light, ()
    gaps = np.abs(light[:, 0] - light[:, 1]).mean(axis=(1, 2))
    levels = np.abs(light).mean(axis=(1, 2, 3))
    spoilt = (gaps > 4 * np.median(gaps)) & (gaps > 0.2 * levels)
    if not spoilt.any():
        return light, ()
    return light[~spoilt], (f"{spoilt.sum()} of {len(light)} pairs of frames were left out, as they do not match",)


def _absorbed(halo: Halo, blur_px: float, grains: Grains) -> float:
    """The envelope is made of the same grains, and so takes this share of their variance with it."""
    by_blur = 3 / (4 * math.pi * blur_px**2)
    by_mean = 1 / halo.lit.sum()
    return float(grains.area_px * max(by_blur, by_mean) + halo.absorbed)


def _raw_contrast(light: Array) -> float | None:
    levels = light.mean(axis=(2, 3), dtype=float)
    spreads = light.std(axis=(2, 3), dtype=float)
    is_lit = levels > 4 * spreads / math.sqrt(light[0, 0].size)
    return float(np.mean(spreads[is_lit] / levels[is_lit])) if is_lit.mean() > 0.5 else None


def _quantiles(values: Array) -> Array:
    ordered = np.sort(values.ravel()[:: math.ceil(values.size / _MOST_SORTED)])
    return np.asarray(ordered[(_PROBABILITIES * len(ordered)).astype(int)], float)


def _edge_ratio(flat: Array, lit: Array) -> float:
    """The amplitude of speckle takes nearly Gaussian steps from pixel to pixel. A picture is smooth between edges."""
    amplitude = np.sqrt(flat[: max(1, _MOST_SORTED // lit.size)].clip(0))
    both_lit = lit[:, 1:] & lit[:, :-1]
    steps = np.abs(np.diff(amplitude, axis=2))[:, both_lit]
    return float(np.quantile(steps, 0.99) / steps.mean()) if steps.any() else 0.0
