"""Linear: counts are proportional to the light.

Intensity is quadratic in the fields. So for three tiles a, b and c, the frames obey
abc - ab - ac - bc + a + b + c - none = 0 at every pixel, whatever the coherence, leakage or black level (Sorkin's
three-slit test). Any patterns with such sums will do: they are the null vectors of the quadratic kernel.
"""

import math
from typing import NamedTuple

import numpy as np

from calibration.causes import NOT_LINEAR, cause
from calibration.diagnosis.mismatch import TINY, slope_and_error
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.sums import null_vectors
from calibration.diagnosis.verdict import SIGNIFICANT, UNTESTED, Verdict
from optics.rows import Array

_FATAL = 0.04  # of the brightest frame's spread. A gamma of 0.9 gives 0.08
_NOTABLE = 0.015
_FRAMES_IN_A_SUM = 8
_FEWEST_CURVE_SUMS = 20
_CUT_NOISE = 0.1  # of the noise power: what a camera repeats if it cuts its noise off at zero counts
_BLINDING_FLICKER = 0.01  # rms: from here on it can hide a bend that matters
_MOST_DIRECTIONS = 0.5  # of the pixels: with more, too little is left beyond the true frames
_GAIN_FOLLOWS = -0.05  # the change of gain for a change of the frame before, both relative
_PINNED = 0.1  # of the variance that speckle alone gives to the frames' means
_COMPRESSED = -0.05
SWITCH_OFF = "switch off the camera's gamma, automatic exposure and automatic gain"
ALL_AS_BRIGHT = cause(NOT_LINEAR, "every frame is made as bright as the others", SWITCH_OFF)


class Curve(NamedTuple):
    """Tukey's test for non-additivity: what the segments' own frames leave unexplained, against their sum squared."""

    bend: float
    """The slope, times the mean level. It is zero unless it stands out from chance."""
    explained: float
    """The share that a curve of each pixel's own explains. Of true interference it explains up to about 0.55."""


def model_error(sample: Sample) -> float | None:
    """The variance in a pixel that is repeatable and yet not quadratic. None if the patterns have no such sums.

    Multiplying the sums of two exposures takes out the noise.
    """
    weights = sample.sorkin_weights
    if weights is None:
        return None
    sums = weights @ sample.model_frames
    by_luck = _flicker_power(sample) / math.sqrt(len(weights))  # so few sums may agree by that much
    power = _repeatable_power(sums, least_error=by_luck)
    if power or sample.flicker < _BLINDING_FLICKER:
        return power
    kept = beyond_flicker(sums, weights, sample.model_frames.mean(axis=0))
    return 0.0 if kept is None else _repeatable_power(kept, least_error=0)


def _flicker_power(sample: Sample) -> float:
    """The variance that flicker adds to a pixel."""
    return sample.flicker**2 * float(np.mean(sample.model_frames**2))


def _repeatable_power(sums: Array, least_error: float) -> float:
    """Of the sums of two exposures, (2, sums, pixels). It is zero unless it stands out from chance."""
    first, second = sums
    power = float(np.mean(first * second))

    # Flicker and drift leave products by chance. Those between different sums of the difference show how large.
    unrepeated = (first - second) / math.sqrt(2)
    products = unrepeated @ unrepeated.T / unrepeated.shape[1]
    error = math.sqrt(float(np.mean(products[np.triu_indices(len(first), 1)] ** 2)) / len(first))
    return power if power > SIGNIFICANT * max(error, least_error) else 0.0


def beyond_flicker(sums: Array, weights: Array, frames: Array) -> Array | None:
    """Flicker adds only multiples of the true frames to a sum. A bend also adds what no mixture of them holds.

    ``sums`` is (..., pixels), and ``frames`` (patterns, pixels). None if too few pixels leave room for that.
    """
    count = len(frames) - len(weights)
    if count > _MOST_DIRECTIONS * frames.shape[1]:
        return None
    quadratic = frames - weights.T @ (weights @ frames)
    mixtures = np.linalg.eigh(quadratic @ quadratic.T)[1][:, -count:]
    directions = np.linalg.qr(quadratic.T @ mixtures)[0]
    return np.asarray(sums - (sums @ directions) @ directions.T)


def linear(sample: Sample, error: float | None, curve: Curve | None) -> Verdict:
    """The rms of Sorkin's sum, over the spread of the brightest frame. ``error`` is the `model_error`."""
    if error is None:
        return UNTESTED if sample.repeatable_rounding else _compression(curve)  # coarse counts bend, too
    error = max(0.0, error - sample.repeatable_rounding - _CUT_NOISE * sample.noise)
    frames = sample.model_frames[0]
    spread = max(float(frames.std(axis=1).max()), 0.5 * float(frames.mean(axis=1).max())) + TINY
    figure = math.sqrt(_FRAMES_IN_A_SUM * error) / spread
    # An automatic exposure has little to do behind a phase SLM. A lossless fibre pins the means too, but adds no sums.
    if figure > _NOTABLE / 2 and means_are_pinned(sample):
        return Verdict(figure, ALL_AS_BRIGHT, True)
    if figure < _NOTABLE:
        return Verdict(figure)
    evidence = f"sums of frames that vanish on a linear camera reach {figure:.0%} of the speckle's spread"
    return Verdict(figure, cause(NOT_LINEAR, evidence, SWITCH_OFF), figure > _FATAL)


def means_are_pinned(sample: Sample) -> bool:
    """Whether the frames' means vary less than the means of so many grains must."""
    frames = sample.model_frames[0]
    by_speckle = float(frames.var(axis=0).mean()) / len(sample.pixels)
    return bool(frames.mean(axis=1).var() < _PINNED * by_speckle)


def automatic_gain(sample: Sample) -> Verdict:
    """A camera that sets its exposure by earlier frames makes a frame darker after a bright one."""
    shots = sample.shots
    pairs = shots.repeats(shots.in_probe & ~shots.lead_in)
    pairs = pairs[np.diff(pairs, axis=1)[:, 0] > 1]
    totals = sample.light.mean(axis=1, dtype=float)
    if len(pairs) < 16 or totals[pairs].mean() <= math.sqrt(sample.noise):
        return UNTESTED
    light_passed = shots.patterns_of(pairs.ravel() - 1).mean(axis=1).reshape(-1, 2)
    before = np.diff(light_passed, axis=1) / (light_passed.mean() + TINY)
    change = np.diff(totals[pairs], axis=1) / (np.abs(totals[pairs]).mean(axis=1, keepdims=True) + totals.mean() / 10)
    slope, error = slope_and_error(change, before)
    if slope > min(_GAIN_FOLLOWS, -SIGNIFICANT * error):
        return Verdict(slope)
    return Verdict(
        slope, cause(NOT_LINEAR, "a frame is darker after a bright one than after a dim one", SWITCH_OFF), True
    )


def fit_curve(sample: Sample) -> Curve | None:
    """None unless the SLM is switched on and off, in enough patterns."""
    lit = sample.model_patterns.astype(np.float32)
    if sample.shots.about.modulation == "phase" or not np.isin(lit, (0, 1)).all():
        return None
    weights = null_vectors(1 + (lit @ lit.T).astype(float))
    if len(weights) < _FEWEST_CURVE_SUMS:
        return None
    first, second = weights @ sample.model_frames
    unexplained = (first + second) / 2
    frames = sample.model_frames.mean(axis=0)
    additive = frames - weights.T @ unexplained - frames.mean(axis=0)
    squared = weights @ additive**2

    slope, error = slope_and_error(unexplained.T, squared.T)
    bend = slope * sample.level if abs(slope) > SIGNIFICANT * error else 0.0
    direction = squared / (np.linalg.norm(squared, axis=0) + TINY)
    along = np.sum(first * direction, axis=0) @ np.sum(second * direction, axis=0)
    by_chance = _flicker_power(sample) * math.sqrt(len(weights)) * len(sample.pixels)  # it may cancel the rest
    return Curve(bend, float(along / (abs(np.sum(first * second)) + 3 * by_chance + TINY)))


def _compression(curve: Curve | None) -> Verdict:
    """A weaker test, which measures no figure, for patterns without Sorkin's sums.

    Interference is never on average negative where the segments are bright together. Compression makes it so.
    """
    if curve is None or curve.bend > _COMPRESSED:
        return UNTESTED
    evidence = "segments that are bright at one pixel give it less together than apart"
    return Verdict(None, cause(NOT_LINEAR, evidence, SWITCH_OFF), True)
