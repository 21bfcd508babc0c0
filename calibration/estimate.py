"""What either method of measuring a matrix delivers."""

from typing import NamedTuple

import numpy as np

from optics.description import Modulation
from optics.rows import Array


class Estimate(NamedTuple):
    """Counts above black = |matrix f + reference|² + background, for the field f on the SLM."""

    matrix: Array
    reference: Array
    error: Array
    """A random matrix with the statistics of the error in ``matrix``."""
    method: str
    background: Array | None = None


def fields(patterns: Array, modulation: Modulation) -> Array:
    """The field on each segment of a perfect SLM, (n, segments). It is real wherever it can be."""
    flat = np.asarray(patterns, np.float32).reshape(len(patterns), -1)
    if modulation != "phase":
        return flat
    cosine, sine = np.cos(flat), np.sin(flat)
    return np.asarray(cosine + 1j * sine if np.abs(sine).max(initial=0) > 1e-5 else cosine)
