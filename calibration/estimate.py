"""What each method of measuring a matrix delivers."""

from typing import NamedTuple

import numpy as np

from optics.description import Modulation
from optics.patterns import phasors
from optics.rows import Array

_REAL = 1e-5  # the float32 sine of a multiple of π is under this


class Estimate(NamedTuple):
    """Counts above black = |matrix f + reference|² + background, for the field f on the SLM."""

    matrix: Array
    reference: Array
    background: Array
    error: Array
    """A random matrix with the statistics of the error in ``matrix``."""
    method: str
    conjugation_open: bool = False
    """Only real fields were shown, which cannot tell a row from its conjugate."""

    def of_pixels(self, pixels: slice) -> Estimate:
        return self._replace(
            matrix=self.matrix[pixels],
            reference=self.reference[pixels],
            background=self.background[pixels],
            error=self.error[pixels],
        )

    def predict(self, shown: Array) -> Array:
        """The counts above black for these fields on the SLM, (n, pixels)."""
        field = shown @ self.matrix.T + self.reference
        return np.asarray(power(field) + self.background)


def power(field: Array) -> Array:
    return np.asarray(np.square(field.real) + np.square(field.imag))


def fields(patterns: Array, modulation: Modulation) -> Array:
    """The field on each segment of a perfect SLM, (n, segments). It is real wherever it can be."""
    flat = np.asarray(patterns, np.float32).reshape(len(patterns), -1)
    if modulation != "phase":
        return flat
    field = phasors(flat)
    return field if np.abs(field.imag).max(initial=0) > _REAL else field.real
