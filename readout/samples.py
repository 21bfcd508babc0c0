"""Weighted rows of features and targets, read a block at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]

MAX_FEATURES = 32768  # the Gram matrix of that many takes 8.6 GB

_BLOCK_VALUES = 2**24  # 64 MB of float32
_MOST_BLOCK_ROWS = 8192  # float32 sums over more rows than this lose accuracy


def dense(values: Any) -> Array:
    """A sparse matrix, or anything that NumPy takes, as an array."""
    is_sparse = bool(sparse.issparse(values))
    return np.asarray(values.toarray() if is_sparse else values)


def feature_blocks(features: Any) -> Iterator[tuple[slice, Array]]:
    """Dense, flat row blocks of anything with a shape and row slices: float64 if it is, else float32."""
    count = features.shape[0]
    width = math.prod(features.shape[1:])
    # Adding a block's product to a wide Gram matrix takes time, which only a block of many rows repays.
    size = max(_BLOCK_VALUES // max(width, 1), width // 4)
    size = min(size, _MOST_BLOCK_ROWS)
    for start in range(0, count, size):
        rows = slice(start, min(start + size, count))
        block = dense(features[rows]).reshape(-1, width)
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

    @cached_property
    def used(self) -> Array:
        """The numbers of the rows that have any weight."""
        return np.flatnonzero(self.weights)

    def only(self, rows: Array) -> Samples:
        """The same features, uncopied, with every other row at weight zero."""
        times = np.bincount(rows, minlength=len(self.weights)).astype(self.targets.dtype)
        return Samples(self.features, self.targets * times[:, None], self.weights * times)

    def blocks(self, compact: bool = False) -> Iterator[tuple[Array, Array, Array]]:
        """(features, targets, weights), less the rows of weight zero where they are the majority, or if ``compact``."""
        least_used_share = 1 if compact else 0.5
        for rows, block in feature_blocks(self.features):
            targets = self.targets[rows]
            weights = self.weights[rows]
            used = weights > 0
            if used.mean() >= least_used_share:
                yield block, targets, weights
            elif used.any():
                yield block[used], targets[used], weights[used]


Folds = list[tuple[Samples, Samples]]
"""Pairs of the rows that are fitted and the rows that are held out."""
