"""Fewer rows than features. Penalised weights then lie in the span of the rows, so a fit can work there."""

from typing import Any

import numpy as np
from scipy import linalg

from readout.moments import Moments
from readout.samples import Array, Samples
from readout.threads import blas_threads

# The last pivot's share of the first, above which float32 gives the basis to 1e-4. Rows that repeat fall below it.
_FLOAT32_PIVOT = 1e-3


class RowSpace:
    """The standardised rows in an orthonormal basis of their span. Lengths are kept, and so is the penalty.

    The basis comes from a pivoted Cholesky factor of the matrix between the rows, so rows may repeat.

    Attributes
    ----------
    samples, moments
        Of the rows in that basis.
    """

    _factor: Array

    def __init__(self, samples: Samples) -> None:
        self._factorise(Moments.between_rows(samples))
        dtype = self._factor.dtype
        if dtype == np.float32 and not self._well_conditioned():
            self._factorise(Moments.between_rows(samples, precise=True))
        self._factor = self._factor[:, : len(self._factor) - 1]  # centring leaves a last pivot of mere rounding

        count, rank = self._factor.shape
        width = max(rank, 1)  # rows that are all alike span nothing, and get one feature of zeros
        rows = np.zeros((count, width), dtype)
        rows[self._order, :rank] = self._factor
        cross = rows.T @ self._outer.cross
        self.moments = Moments(np.zeros(width), np.ones(width), rows.T @ rows, cross, self._outer.target_mean)
        weights = samples.weights[samples.used]
        rows /= np.sqrt(weights / samples.total).astype(dtype)[:, None]
        self.samples = Samples(rows, samples.targets[samples.used], weights)

    def unscaled(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        """A linear map in this basis, as one on the raw features."""
        count, rank = self._factor.shape
        shares = np.zeros((count, len(bias)))
        if rank:  # SciPy 1.13 cannot solve an empty system
            with blas_threads(self._factor):
                solved = linalg.solve_triangular(self._factor[:rank], weights[:rank], trans="T", lower=True)
            shares[self._order[:rank]] = solved
        return self._outer.unscaled(shares, bias)

    def _factorise(self, outer: Moments) -> None:
        pivoted_cholesky: Any = linalg.get_lapack_funcs("pstrf", [outer.correlation])
        with blas_threads(outer.correlation):
            factor, pivots, rank, _ = pivoted_cholesky(outer.correlation.T, lower=True, overwrite_a=True)
        self._outer = outer
        self._factor = np.tril(factor[:, :rank])
        self._order: Array = pivots - 1  # LAPACK counts from 1

    def _well_conditioned(self) -> bool:
        """Whether the rows are clearly independent, but for the one direction that centring takes from them."""
        pivots = self._factor.diagonal() ** 2
        independent = len(self._factor) - 1
        return 0 < independent <= len(pivots) and bool(pivots[independent - 1] > _FLOAT32_PIVOT * pivots[0])
