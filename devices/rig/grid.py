"""Rectangles of pixels on a panel or a sensor. Every pair is (rows, columns)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from optics.description import Pair


def _pair(values: np.ndarray) -> Pair:
    return int(values[0]), int(values[1])


@dataclass(frozen=True)
class Grid:
    """``shape`` cells of ``cell`` pixels each, from the pixel ``origin`` of a device."""

    shape: Pair
    cell: Pair
    origin: Pair

    @classmethod
    def within(cls, device: Pair, name: str, shape: Pair, cell: Pair | None, origin: Pair | None) -> Self:
        """By default the largest square cells that fit, centred. ``name`` is the section of the set-up."""
        corner = origin or (0, 0)
        room = np.subtract(device, corner)
        if cell is None:
            side = max(1, int(min(room // shape)))
            cell = (side, side)
        needed = np.multiply(shape, cell)
        if (needed > room).any():
            raise ValueError(
                f"{name}: shape {list(shape)} needs {needed.tolist()} pixels from {list(corner)}, "
                f"but the device has {list(device)}"
            )
        return cls(shape, cell, origin or _pair((room - needed) // 2))

    @property
    def area(self) -> tuple[slice, slice]:
        """The pixels that the grid covers, as an index into the device's picture."""
        top, left = self.origin
        height, width = _pair(np.multiply(self.shape, self.cell))
        return slice(top, top + height), slice(left, left + width)

    def widened(self, device: Pair, step: Pair, least: Pair = (1, 1)) -> Grid:
        """The window around this region that a sensor can read: at least ``least``, with edges on multiples of
        ``step``, and inside the ``device``."""
        start = np.array(self.origin) // step * step
        wanted = np.maximum(np.add(self.origin, self.shape) - start, least)
        size = np.minimum(np.ceil(wanted / step).astype(int) * step, device)
        start = np.minimum(start, device - size)
        return Grid(_pair(size), (1, 1), _pair(start))

    def seen_from(self, window: Grid) -> Grid:
        """This grid, with its origin counted from the corner of a window around it."""
        return Grid(self.shape, self.cell, _pair(np.subtract(self.origin, window.origin)))

    def holds(self, region: Grid) -> bool:
        """Whether this window covers all of the region."""
        sides = zip(self.area, region.area, strict=True)
        return all(outer.start <= inner.start and inner.stop <= outer.stop for outer, inner in sides)
