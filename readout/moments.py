"""The means and correlations of features, from one pass over the rows.

Readouts work on standardised features, so that units cannot matter.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from readout.samples import MAX_FEATURES, Array, Samples
from readout.threads import blas_threads

# A feature is constant if its spread is within this many roundings of its mean,
_ROUNDINGS_OF_THE_MEAN = 4
# or if its variance is within this many roundings of the two sums whose difference it is.
_ROUNDINGS_OF_THE_SUMS = 100


@dataclass(frozen=True, eq=False)
class Moments:
    """What a linear fit needs to know of the samples."""

    mean: Array
    inverse_scale: Array
    """1 / standard deviation, and 0 for a constant feature."""
    correlation: Array
    """(features, features)"""
    cross: Array
    """(features, targets): covariance of the standardised features with the targets."""
    target_mean: Array
    basis: Array | None = None
    """The weighted, standardised rows, if ``correlation`` and ``cross`` are taken between those instead."""

    @classmethod
    def of(cls, samples: Samples, precise: bool = False) -> Self:
        """Between the features. With ``precise``, float32 features are multiplied in float64."""
        target_mean = _target_mean(samples)
        gram = np.zeros((samples.width, samples.width))
        sums = np.zeros((samples.width, 1 + len(target_mean)))
        with np.errstate(invalid="ignore", over="ignore"):
            for block in _weighted_blocks(samples, target_mean, precise):
                sides = np.column_stack([block.roots, block.targets])
                sums += block.rows.T @ sides.astype(block.rows.dtype)
                gram += block.rows.T @ block.rows
        mean_left = sums[:, 0]
        inverse_scale = _inverse_scale(gram.diagonal(), mean_left, block.shift)
        for row, row_mean, row_scale in zip(gram, mean_left, inverse_scale, strict=True):  # no second matrix is made
            row -= row_mean * mean_left
            row *= row_scale * inverse_scale
        correlation = gram.astype(block.rows.dtype, copy=False)
        cross = sums[:, 1:] * inverse_scale[:, None]
        return cls(block.shift + mean_left, inverse_scale, correlation, cross, target_mean)

    @classmethod
    def between_rows(cls, samples: Samples, precise: bool = False) -> Self:
        """The dual form, which is the smaller where the rows are fewer than the features."""
        target_mean = _target_mean(samples)
        with np.errstate(invalid="ignore", over="ignore"):
            blocks = list(_weighted_blocks(samples, target_mean, precise))
            basis = blocks[0].rows if len(blocks) == 1 else np.concatenate([block.rows for block in blocks])
            roots = np.concatenate([block.roots for block in blocks]).astype(basis.dtype)
            mean_left = roots @ basis
            power = np.einsum("ij,ij->j", basis, basis)
        targets = np.concatenate([block.targets for block in blocks])
        shift = blocks[0].shift
        inverse_scale = _inverse_scale(power.astype(float), mean_left.astype(float), shift)
        with blas_threads(basis):
            subtract_outer: Any = linalg.get_blas_funcs("ger", [basis])
            basis = subtract_outer(-1.0, mean_left, roots, a=basis.T, overwrite_a=True).T
        basis *= inverse_scale.astype(basis.dtype)
        return cls(shift.astype(float) + mean_left, inverse_scale, basis @ basis.T, targets, target_mean, basis)

    def with_rows(self, own: Samples, more: Samples, precise: bool = False) -> Moments:
        """These moments are of the rows ``own``. Returns those of ``own`` and ``more``, reading only ``more``.

        The covariance of all is the mean of the two parts' own, plus that of the parts' means.
        """
        other = Moments.of(more, precise)
        share = own.total / (own.total + more.total)
        other_share = 1 - share
        gap = math.sqrt(share * other_share) * (self.mean - other.mean)
        target_gap = math.sqrt(share * other_share) * (self.target_mean - other.target_mean)
        mean = share * self.mean + other_share * other.mean
        variance = share * self._scale**2 + other_share * other._scale**2 + gap**2
        dtype = np.float32 if precise else self.correlation.dtype  # that of the features
        inverse_scale = _inverse_scale(variance, np.zeros_like(mean), mean.astype(dtype))

        # From each part's standardised features to those of all the rows.
        own_factor = self._scale * inverse_scale
        other_factor = other._scale * inverse_scale
        gap *= inverse_scale
        correlation = other.correlation  # which is used up, so that no third matrix is made
        for number, row in enumerate(correlation):
            own_part = share * own_factor[number] * own_factor * self.correlation[number]
            row[:] = own_part + other_share * other_factor[number] * other_factor * row + gap[number] * gap
        cross = share * own_factor[:, None] * self.cross + other_share * other_factor[:, None] * other.cross
        cross += np.outer(gap, target_gap)
        target_mean = share * self.target_mean + other_share * other.target_mean
        return Moments(mean, inverse_scale, correlation, cross, target_mean)

    @property
    def _scale(self) -> Array:
        """The standard deviations."""
        varies = self.inverse_scale > 0
        return np.asarray(varies / np.where(varies, self.inverse_scale, 1))

    def unscaled(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        """A linear map on standardised features, or on the ``basis``, as one on raw features."""
        if self.basis is not None:
            weights = self.basis.T @ weights.astype(self.basis.dtype, copy=False)
        raw = weights * self.inverse_scale[:, None]
        return raw, bias - self.mean @ raw

    def cholesky(self, ridge: float) -> Array:
        """The lower factor of correlation + ridge · I. Raises LinAlgError if ``ridge`` is lost in the rounding."""
        matrix = self.correlation.copy()
        matrix[np.diag_indices_from(matrix)] += ridge
        with blas_threads(matrix):
            # The transpose of a symmetric matrix is itself, in the order in which LAPACK needs no copy.
            return np.asarray(linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))


class _Block(NamedTuple):
    """Rows and targets less their means, each times the root of its share of the weight."""

    rows: Array
    targets: Array
    roots: Array
    shift: Array
    """The rough mean that was taken from the rows: that of the first block. It keeps float32 products accurate."""


def _weighted_blocks(samples: Samples, target_mean: Array, precise: bool) -> Iterator[_Block]:
    shift = None
    for features, targets, weights in samples.blocks(compact=True):
        if shift is None:
            shift = (weights / weights.sum()).astype(features.dtype) @ features
        roots = np.sqrt(weights / samples.total)
        rows = np.subtract(features, shift, dtype=float if precise else features.dtype, order="C")
        rows *= roots.astype(rows.dtype)[:, None]
        deviations = targets / weights[:, None] - target_mean
        yield _Block(rows, deviations * roots[:, None], roots, shift)


def _target_mean(samples: Samples) -> Array:
    if samples.width > MAX_FEATURES:
        raise ValueError(f"a readout takes at most {MAX_FEATURES:,} features, not {samples.width:,}")
    if not samples.total > 0:
        raise ValueError("there is nothing to fit: every sample has zero weight")
    return np.asarray(samples.targets.sum(axis=0, dtype=float) / samples.total)


def _inverse_scale(mean_square: Array, mean_left: Array, shift: Array) -> Array:
    """From the mean square and the mean of each feature, after ``shift`` was taken from it."""
    if not np.isfinite(mean_square).all():
        raise ValueError("the features hold NaN, infinity, or values too large to square")
    epsilon = np.finfo(shift.dtype).eps
    variance = mean_square - mean_left**2
    rounding_of_mean = (_ROUNDINGS_OF_THE_MEAN * epsilon * shift.astype(float)) ** 2
    rounding_of_sums = _ROUNDINGS_OF_THE_SUMS * epsilon * mean_square
    varies = variance > np.maximum(rounding_of_mean, rounding_of_sums)
    return np.asarray(varies / np.sqrt(np.where(varies, variance, 1)))
