"""A fitted linear readout, and the search for its regularisation."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from readout.samples import Array, Moments, feature_blocks
from readout.threads import blas_threads

_FIRST_STEP, _STEPS = -6, range(-20, 13)  # alpha = 10 ** (step / 2)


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
        with np.errstate(invalid="ignore"):
            parts = [block @ self.weights.astype(block.dtype) for _, block in feature_blocks(features)]
        scores = np.concatenate([np.empty((0, len(self.bias))), *parts]) + self.bias
        if not np.isfinite(scores).all():
            raise ValueError("the features hold NaN or infinity")
        return np.asarray(scores)

    def logits(self, features: object) -> Array:
        return self.scores(features) / self.temperature


def choose_alpha(held_out_loss: Callable[[float], float], gain: float) -> float:
    """Walk from 0.001 in half decades, down or else up, while each step lowers the loss by the share ``gain``."""
    loss = functools.cache(lambda step: held_out_loss(10 ** (step / 2)) if step in _STEPS else math.inf)
    step = _FIRST_STEP
    while loss(step) == math.inf and step in _STEPS:
        step += 1
    for direction in (-1, 1):
        # Upwards any gain counts: for pure noise the curve starts flat, and only falls at far larger values.
        while loss(step + direction) < loss(step) * (1 - gain if direction < 0 else 1):
            step += direction
    return float(10 ** (step / 2))


def cholesky(moments: Moments, ridge: float) -> tuple[Array, bool]:
    """The factor of correlation + ridge · I. Raises LinAlgError if ``ridge`` is lost in the rounding."""
    matrix = moments.correlation.copy()
    matrix[np.diag_indices_from(matrix)] += ridge
    with blas_threads(matrix):
        return linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
