"""How good a set of class scores is."""

import math

import numpy as np

from readout.samples import Array


def softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def total_bits(logits: Array, counts: Array) -> float:
    """The cost in bits of coding ``counts`` (rows, classes) with softmax(logits). Over their sum, that is bpc."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    nats = counts.sum(axis=1, dtype=float) @ np.log(np.exp(shifted).sum(axis=1)) - np.sum(counts * shifted)
    return float(nats) / math.log(2)


def fit_temperature(scores: Array, counts: Array) -> float:
    """The T at which softmax(scores / T) costs fewest bits, by Newton's method on 1 / T within a bracket."""
    weights, observed = counts.sum(axis=1, dtype=float), np.sum(counts * scores)
    sharpness, low, high = 10.0, 1e-3, 1e3
    for _ in range(60):
        weighted = softmax(sharpness * scores) * scores
        mean = weighted.sum(axis=1)
        slope, curvature = weights @ mean - observed, weights @ ((weighted * scores).sum(axis=1) - mean**2)
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        step = slope / curvature if curvature > 1e-12 * weights.sum() else math.inf
        if min(abs(step), high - low) < 1e-9 * sharpness:
            break
        sharpness = sharpness - step if low < sharpness - step < high else math.sqrt(low * high)
    return float(1 / sharpness)
