"""The one place where a matrix meets the product kernels."""

import functools
import hashlib
from typing import Self

from optics.kernels.product import Floats, snap, squared_product
from optics.media.medium import as_fields
from optics.rows import Array


def fingerprint(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()[:16]


class StillMatrix:
    """|offset + x W|², with W as planes for real inputs x, and as a complex (inputs, pixels) array for complex ones.

    ``in_order`` makes fractional real inputs give the same bits in any batch, as 0 and 1 always do.
    """

    def __init__(self, weights: Array, offset: Array, in_order: bool = False) -> None:
        self.weights = weights
        self.offset = offset
        self._in_order = in_order

    @classmethod
    def snapped(cls, planes: Floats, offset: Floats, complex_inputs: bool = False, in_order: bool = False) -> Self:
        """Take over the planes, and round them so that their sums are exact."""
        cls.make_sums_exact(planes, offset)
        if complex_inputs:
            return cls(as_fields(planes), as_fields(offset))
        return cls(planes, offset, in_order)

    @staticmethod
    def make_sums_exact(weights: Floats, offset: Floats) -> None:
        snap(weights, offset)

    @functools.cached_property
    def identity(self) -> str:
        return fingerprint(self.weights, self.offset)

    def intensity(self, x: Array, out: Floats) -> None:
        """Fill ``out`` (n, pixels) from ``x`` (n, inputs)."""
        squared_product(x, self.weights, self.offset, out, in_order=self._in_order)
