"""How good a set of class scores is."""

import math

import numpy as np

from readout.samples import Array

_SHARPNESS_RANGE = 1e-3, 1e3  # of 1 / temperature
_USUAL_SHARPNESS = 10.0  # ridge scores lie between 0 and 1, and logits differ by about ten
_MOST_STEPS = 60  # enough for bisection alone to reach the precision
_PRECISION = 1e-9
_LEAST_CURVATURE = 1e-12  # for each label; below it Newton's step is rounding


def softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def total_bits(logits: Array, counts: Array) -> float:
    """The cost in bits of coding ``counts`` (rows, classes) with softmax(logits). Over their sum, that is bpc."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_norms = np.log(np.exp(shifted).sum(axis=1))
    nats = counts.sum(axis=1, dtype=float) @ log_norms - np.sum(counts * shifted)
    return float(nats) / math.log(2)


def fit_temperature(scores: Array, counts: Array) -> float:
    """The T at which softmax(scores / T) costs fewest bits, by Newton's method on 1 / T within a bracket."""
    weights = counts.sum(axis=1, dtype=float)
    observed = np.sum(counts * scores)
    sharpness = _USUAL_SHARPNESS
    low, high = _SHARPNESS_RANGE
    for _ in range(_MOST_STEPS):
        # The cost's slope is the expected less the observed score, and its curvature the score's variance.
        weighted = softmax(sharpness * scores) * scores
        expected = weighted.sum(axis=1)
        variance = (weighted * scores).sum(axis=1) - expected**2
        slope = weights @ expected - observed
        curvature = weights @ variance
        if slope > 0:
            high = sharpness
        else:
            low = sharpness
        step = slope / curvature if curvature > _LEAST_CURVATURE * weights.sum() else math.inf
        if min(abs(step), high - low) < _PRECISION * sharpness:
            break
        sharpness -= step
        if not low < sharpness < high:
            sharpness = math.sqrt(low * high)
    return float(1 / sharpness)
