"""Weighted rows of features and targets, read a block at a time, and their second moments."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_FEATURES = 32768  # the Gram matrix of that many takes 8.6 GB


def feature_blocks(features: Any) -> Iterator[tuple[slice, Array]]:
    """Dense, flat row blocks of anything with a shape and row slices: float64 if it is, else float32."""
    n, width = features.shape[0], math.prod(features.shape[1:])
    size = min(8192, max(2**24 // max(width, 1), width // 4))  # wide blocks repay adding to their Gram matrix
    for start in range(0, n, size):
        rows = slice(start, min(start + size, n))
        block = features[rows]
        block = np.asarray(block.toarray() if hasattr(block, "toarray") else block).reshape(-1, width)
        yield rows, block.astype(np.promote_types(block.dtype, np.float32), copy=False)


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows of features, each with a weight and its targets times that weight.

    For classes the targets are counts, (rows, classes), and a row's weight is their sum. So a row can stand for
    every occurrence of one context.
    """

    features: Any
    targets: Array
    weights: Array

    @classmethod
    def of_counts(cls, features: Any, counts: Array) -> Self:
        return cls(features, counts, counts.sum(axis=1, dtype=float))

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum(dtype=float))

    @cached_property
    def width(self) -> int:
        return math.prod(self.features.shape[1:])

    def only(self, rows: Array) -> "Samples":
        """The same features, uncopied, with every other row at weight zero."""
        times = np.bincount(rows, minlength=len(self.weights)).astype(self.targets.dtype)
        return Samples(self.features, self.targets * times[:, None], self.weights * times)

    def blocks(self, compact: bool = False) -> Iterator[tuple[Array, Array, Array]]:
        """(features, targets, weights), less the rows of weight zero where they are the majority, or if ``compact``."""
        for rows, block in feature_blocks(self.features):
            targets, weights = self.targets[rows], self.weights[rows]
            used = weights > 0
            if used.mean() >= (1 if compact else 0.5):
                yield block, targets, weights
            elif used.any():
                yield block[used], targets[used], weights[used]


@dataclass(frozen=True, eq=False)
class Moments:
    """What one pass over the samples tells. Readouts work on standardised features, so units cannot matter."""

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
    def of(cls, samples: Samples, between_rows: bool = False, precise: bool = False) -> Self:
        """``between_rows`` gives the dual form, for rows that are fewer than the features. ``precise`` is float64."""
        if samples.width > MAX_FEATURES:
            raise ValueError(f"a readout takes at most {MAX_FEATURES:,} features, not {samples.width:,}")
        if not samples.total > 0:
            raise ValueError("there is nothing to fit: every sample has zero weight")
        target_mean, width = samples.targets.sum(axis=0, dtype=float) / samples.total, samples.width
        gram, kept = np.zeros((0, 0) if between_rows else (width, width)), []
        sums, power, shift = np.zeros((width, 1 + len(target_mean))), np.zeros(width), None
        with np.errstate(invalid="ignore", over="ignore"):
            for block, targets, weights in samples.blocks(compact=True):
                if shift is None:  # subtracting a rough mean first keeps float32 products accurate
                    shift = (weights / weights.sum()).astype(block.dtype) @ block
                root = np.sqrt(weights / samples.total)[:, None]
                shifted = block - shift
                shifted *= root.astype(block.dtype)
                sides = np.hstack([root, (targets - weights[:, None] * target_mean) / (samples.total * root)])
                sums += shifted.T @ sides.astype(block.dtype)
                if between_rows:
                    power += np.einsum("ij,ij->j", shifted, shifted)
                    kept.append((shifted, sides))
                else:
                    gram += shifted.T @ shifted
        power = power if between_rows else gram.diagonal().copy()
        if shift is None or not np.isfinite(power).all():
            raise ValueError("the features hold NaN, infinity, or values too large to square")
        rest, epsilon = sums[:, 0], np.finfo(shift.dtype).eps
        variance = power - rest**2
        varies = variance > np.maximum((4 * epsilon * shift.astype(float)) ** 2, 100 * epsilon * power)
        inverse_scale = varies / np.sqrt(np.where(varies, variance, 1))
        if between_rows:
            basis, sides = map(np.concatenate, zip(*kept, strict=True))
            basis -= np.outer(sides[:, 0].astype(basis.dtype), rest.astype(basis.dtype))
            basis *= inverse_scale.astype(basis.dtype)
            basis = basis.astype(float, copy=False) if precise else basis
            return cls(shift + rest, inverse_scale, basis @ basis.T, sides[:, 1:], target_mean, basis)
        for row, value, scale in zip(gram, rest, inverse_scale, strict=True):
            row -= value * rest
            row *= scale * inverse_scale
        cross = sums[:, 1:] * inverse_scale[:, None]
        return cls(shift + rest, inverse_scale, gram.astype(shift.dtype, copy=False), cross, target_mean)

    def unscaled(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        """A linear map on standardised features, or on the ``basis``, as one on raw features."""
        raw = (weights if self.basis is None else self.basis.T @ weights) * self.inverse_scale[:, None]
        return raw, bias - self.mean @ raw
