"""Counting the singular values that stand above the noise."""

import math
from dataclasses import dataclass

import numpy as np

from calibration.rank.matrix import Matrices
from calibration.spectrum import GUARD, largest_singular_value, singular_values
from optics.rows import Array


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Singular values, largest first, and the noise against which they are counted."""

    values: Array
    noise: float = 0.0
    """The largest singular value of the noise."""
    rounding: float = 0.0
    """That of the rounding errors."""

    @classmethod
    def of(cls, matrices: Matrices, *, rounded: bool) -> Spectrum:
        """``rounded`` says that the frames hold errors of rounding to counts, which two exposures may share."""
        if not matrices.signal.size:
            return cls(np.zeros(0))
        values = singular_values(matrices.signal)
        rows, columns = matrices.signal.shape
        to_counts = (math.sqrt(rows) + math.sqrt(columns)) / math.sqrt(12) if rounded else 0.0
        to_float32 = float(np.finfo(np.float32).eps * values[0])
        return cls(values, largest_singular_value(matrices.noise), max(to_counts, to_float32))

    @property
    def floor(self) -> float:
        return GUARD * max(self.noise, self.rounding)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values > self.floor))

    def value(self, number: int) -> float:
        """Counting from 1. Zero beyond the last."""
        return float(self.values[number - 1]) if 0 < number <= len(self.values) else 0.0

    def condition_number(self, directions: int) -> float | None:
        """Over the first so many directions, or over those above the floor if they are fewer."""
        last = self.value(min(directions, self.rank))
        return self.value(1) / last if last else None
