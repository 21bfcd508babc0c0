"""The camera's gamma, from Sorkin's sums (see `linear`).

The size of those sums says little where the patterns change the frames only slightly. But a gamma leaves a known
picture in them: if z ** (1 / gamma) is quadratic, the sums of z are a multiple of the sums of z log z. Looking for that
picture alone is far keener, and the other flaws of a bench do not make it.
"""

import math
from typing import NamedTuple

import numpy as np

from calibration.causes import NOT_LINEAR, cause
from calibration.diagnosis.linear import SWITCH_OFF, beyond_flicker
from calibration.diagnosis.mismatch import TINY
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.still import bands
from calibration.diagnosis.verdict import UNTESTED, Verdict
from optics.rows import Array

_FATAL = 0.05  # from 1. It moves the contrast and the gain by about as much
_NOTABLE = 0.025
_KNOWN_TO = 0.025  # the largest standard error with which a gamma is given
_FATAL_ERRORS = 4.5  # fewer than `SIGNIFICANT`: this error is measured on the frames, and has light tails
_NOTABLE_ERRORS = 3
_SLIGHT = 0.2  # from 1: one fit is enough
_REFITS = 2
_BY_BANDS = 4  # times their mean square. They roll in step with the frames, so no scatter shows it
_BY_ROUNDING = 0.5  # of its variance passes for the picture, at most
_CUT_OFF = 0.02  # share of the values at zero counts, from which the noise that is cut off there bends dim frames


class Gamma(NamedTuple):
    value: float
    error: float


def fit_gamma(sample: Sample) -> Gamma | None:
    """None if the patterns have no such sums, or the pixels are too few. The error is infinite if noise is all."""
    weights = sample.sorkin_weights
    if weights is None:
        return None
    noise_rms = math.sqrt(sample.noise) + TINY
    first = _fit(sample.model_frames, weights, noise_rms, _repeated_rounding(sample))
    if first is None:
        return None
    gamma = first.value
    # The picture is that of a slight bend. So a strong one is taken out, and what is left is fitted again.
    is_strong = sample.level > noise_rms and abs(gamma - 1) > max(_SLIGHT, _FATAL_ERRORS * first.error)
    for _ in range(_REFITS if is_strong else 0):
        straightened = sample.level * (sample.model_frames.clip(0) / sample.level) ** (1 / gamma)
        gamma *= (_fit(straightened, weights, noise_rms, 0.0) or Gamma(1, 0)).value
    return Gamma(gamma, math.hypot(first.error, _false_bend(sample)))


def _fit(frames: Array, weights: Array, noise_rms: float, rounding: Array | float) -> Gamma | None:
    """``frames`` is (2, patterns, pixels), and ``rounding`` the variance that each pixel's two exposures share."""
    light = frames.clip(0) + noise_rms
    usual = light.mean(axis=(0, 1))
    evened = 1 / np.sqrt(usual + usual.mean() / 4)  # so that every pixel has about as much shot noise
    frames = frames * evened
    sums = weights @ frames
    shapes = weights @ (light * (np.log(light / usual) - 1) * evened)

    # Each exposure is searched for the picture that the other one gives, whose noise is independent.
    found = np.zeros_like(sums[0])
    expected = np.zeros_like(sums[0])
    for one, other in ((0, 1), (1, 0)):
        kept = beyond_flicker(np.stack([sums[one], shapes[one], shapes[other]]), weights, frames[other])
        if kept is None:
            return None
        found += kept[0] * kept[2]
        expected += kept[1] * kept[2]
    return _from_slope(found, expected, _BY_ROUNDING * 2 * len(weights) * float(np.sum(rounding * evened**2)))


def _repeated_rounding(sample: Sample) -> Array | float:
    """Noise makes the rounding differ between exposures. The dim pixels of a coarse camera have too little."""
    about = sample.shots.about
    if about.bit_depth is None:
        return 0.0
    noise = np.mean(sample.compare(sample.model_pairs).rest ** 2, axis=0) / 2 * about.average
    return np.asarray(np.exp(-4 * math.pi**2 * (noise - 1 / 12).clip(0)) / 12)


def _from_slope(found: Array, expected: Array, false_find: float) -> Gamma:
    """Both are (sums, pixels). Noise differs between the pixels, and a restless bench between the sums."""
    total = float(expected.sum())
    if total <= 0 or found.sum() >= total:
        return Gamma(1.0, math.inf)
    slope = float(found.sum()) / total
    rest = found - slope * expected
    scatter = max(float(np.linalg.norm(rest.sum(axis=axis))) for axis in (0, 1)) / total
    return Gamma(1 / (1 - slope), math.hypot(scatter, false_find / total))


def _false_bend(sample: Sample) -> float:
    """How far linear counts can seem to bend: by noise that is cut off at zero, or by bands."""
    is_cut_off = sample.span is not None and np.mean(sample.shots.counts[sample.model_pairs[:, 0]] == 0) > _CUT_OFF
    return (
        is_cut_off * math.sqrt(sample.noise / (sample.swing + TINY)) / 4 + _BY_BANDS * (bands(sample).figure or 0) ** 2
    )


def power_law(gamma: Gamma | None) -> Verdict:
    """The gamma, if it is known well."""
    if gamma is None:
        return UNTESTED
    figure = gamma.value if gamma.error < _KNOWN_TO else None
    bend = abs(1 - 1 / gamma.value)
    if bend < max(_NOTABLE, _NOTABLE_ERRORS * gamma.error):
        return Verdict(figure)
    evidence = f"the counts grow as the light to a power of about {gamma.value:.2f}"
    return Verdict(figure, cause(NOT_LINEAR, evidence, SWITCH_OFF), bend > max(_FATAL, _FATAL_ERRORS * gamma.error))
