"""A fitted linear readout, and the search for its regularisation."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from readout.samples import Array, feature_blocks

_STEPS = range(-20, 13)  # alpha = 10 ** (step / 2) runs from 1e-10 to 1e6


@dataclass(frozen=True, eq=False)
class LinearModel:
    """scores = features @ weights + bias. For classes, softmax(scores / temperature) gives probabilities."""

    weights: Array
    bias: Array
    alpha: float
    temperature: float = 1.0
    converged: bool = True
    iterations: int = 1

    @property
    def parameters(self) -> int:
        return self.weights.size + self.bias.size

    def scores(self, features: object) -> Array:
        """(rows, targets), in float64."""
        parts = [np.empty((0, len(self.bias)))]
        with np.errstate(invalid="ignore"):
            for _, block in feature_blocks(features):
                parts.append(block @ self.weights.astype(block.dtype))
        scores = np.concatenate(parts) + self.bias
        if not np.isfinite(scores).all():
            raise ValueError("the features hold NaN or infinity")
        return np.asarray(scores)

    def logits(self, features: object) -> Array:
        return self.scores(features) / self.temperature


def choose_alpha(held_out_loss: Callable[[float], float], gain: float, first: float = 1e-3, stride: int = 1) -> float:
    """Walk from ``first``, down or else up, while each step lowers the loss by the share ``gain``.

    A step is ``stride`` half decades. After longer steps, a parabola through the last three picks the half decade.
    The loss is infinite where alpha is too small to be solved for.
    """

    @functools.cache
    def loss(step: int) -> float:
        return held_out_loss(10 ** (step / 2)) if step in _STEPS else math.inf

    step = round(2 * math.log10(first))
    while loss(step) == math.inf and step in _STEPS:
        step += stride
    while loss(step - stride) < loss(step) * (1 - gain):
        step -= stride
    # Upwards any gain counts: for pure noise the curve starts flat, and only falls at far larger values.
    while loss(step + stride) < loss(step):
        step += stride

    below = loss(step - stride)
    above = loss(step + stride)
    curvature = below - 2 * loss(step) + above
    if stride > 1 and below > loss(step) and curvature < math.inf:
        step += round(stride * (below - above) / (2 * curvature))
    return float(10 ** (step / 2))
