"""A matrix that stands still, ready for the product kernels."""

import functools
import hashlib
from typing import Self

from optics.kernels.product import Product, snap
from optics.media.medium import as_fields
from optics.rows import Array, Floats


def fingerprint(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()[:16]


class StillMatrix(Product):
    """A `Product` that can be made from planes, and known again."""

    @classmethod
    def snapped(
        cls, planes: Floats, offset: Floats, complex_inputs: bool = False, in_order: bool = False, on_grid: bool = False
    ) -> Self:
        """Take over the planes, and round them so that their sums are exact."""
        snap(planes, offset)
        if complex_inputs:
            return cls(as_fields(planes), as_fields(offset), on_grid=on_grid)
        return cls(planes, offset, in_order, on_grid)

    @functools.cached_property
    def identity(self) -> str:
        return fingerprint(self.weights, self.offset)
