"""Weighted sums of frames that vanish at every pixel, if the bench obeys an assumption."""

import numpy as np

from optics.rows import Array

FEWEST_SUMS = 4
"""With fewer, their scatter does not tell chance from a flaw."""

_NULL = 1e-10  # of the largest eigenvalue


def null_vectors(kernel: Array) -> Array:
    """(sums, patterns): the weights whose sums vanish for all that this kernel can represent."""
    eigenvalues, vectors = np.linalg.eigh(kernel)
    return np.asarray(vectors[:, eigenvalues < _NULL * eigenvalues[-1]].T)


def sorkin_weights(patterns: Array) -> Array | None:
    """The sums that vanish for anything quadratic in these (patterns, segments). None if they are too few."""
    switched = patterns != patterns.min()
    if (patterns[switched] != patterns.max()).any():  # with more than two levels, the SLM's own curve would count
        return None
    ones = switched.astype(np.float32)
    weights = null_vectors((1 + (ones @ ones.T).astype(float)) ** 2)
    return weights if len(weights) >= FEWEST_SUMS else None
