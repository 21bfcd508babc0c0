"""Rows of real values as smooth patterns, in which every segment shows its own mixture of all the values."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from optics.description import Modulation
from optics.layers.encoding import Panel
from optics.rows import Array

_BIAS = 0.3  # keeps a segment's resting level on the straight part of tanh


@dataclass(frozen=True, eq=False)
class ProjectionCode:
    """Segment j shows the level (1 + tanh(bias_j + weights_j · row)) / 2.

    The level is an amplitude, a share of a full turn of phase, or lit above one half. The tanh keeps every value on
    the SLM without a corner, which a phase that wraps round would have on any panel whose stroke is not exact. And
    since no two segments change grey at the same value, their mixture is far finer than the SLM's grey levels.
    """

    shape: tuple[int, int]
    modulation: Modulation
    weights: Array
    """(values, segments)"""
    bias: Array

    @classmethod
    def draw(cls, slm: Panel, emphasis: Array, seed: int) -> Self:
        """Gaussian weights, whose standard deviation for each value is its ``emphasis``."""
        segments = math.prod(slm.input_shape)
        generator = np.random.default_rng(seed)
        bias = generator.uniform(-_BIAS, _BIAS, segments)
        weights = generator.standard_normal((len(emphasis), segments)) * emphasis[:, None]
        return cls(slm.input_shape, slm.modulation, weights, bias)

    def __call__(self, rows: Array) -> Array:
        """(n, *shape) patterns. Values beyond those that have weights are not shown."""
        drive = rows[:, : len(self.weights)] @ self.weights + self.bias
        drive = drive.reshape(len(rows), *self.shape)
        if self.modulation == "binary":
            return np.asarray(drive > 0)
        levels = (1 + np.tanh(drive)) / 2
        full_scale = 2 * np.pi if self.modulation == "phase" else 1.0
        return np.asarray(full_scale * levels, np.float32)
