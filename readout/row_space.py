"""Fewer rows than features. Penalised weights then lie in the span of the rows, so a fit can work there."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from readout.samples import Array, Moments, Samples
from readout.threads import blas_threads

Unscaled = Callable[[Array, Array], tuple[Array, Array]]


def in_row_space(samples: Samples) -> tuple[Samples, Moments, Unscaled]:
    """The standardised rows in an orthonormal basis of their span, their moments, and the way back to raw features.

    Lengths are kept, and so is the penalty. The basis comes from a pivoted Cholesky factor, so rows may repeat.
    """
    outer, used = Moments.of(samples, between_rows=True, precise=True), samples.weights > 0
    with blas_threads(outer.correlation):
        factor, pivots, rank, _ = linalg.lapack.dpstrf(outer.correlation.T, lower=True, overwrite_a=True)
    factor, order, size = np.tril(factor[:, :rank]), pivots - 1, max(rank, 1)
    rows = np.zeros((len(order), size), next(samples.blocks())[0].dtype)
    rows[order, :rank] = factor
    moments = Moments(np.zeros(size), np.ones(size), rows.T @ rows, rows.T @ outer.cross, outer.target_mean)
    rows /= np.sqrt(samples.weights[used] / samples.total)[:, None]

    def unscaled(weights: Array, bias: Array) -> tuple[Array, Array]:
        shares = np.zeros((len(order), len(bias)))
        with blas_threads(factor):
            shares[order[:rank]] = linalg.solve_triangular(factor[:rank], weights[:rank], trans="T", lower=True)
        return outer.unscaled(shares, bias)

    return Samples(rows, samples.targets[used], samples.weights[used]), moments, unscaled
