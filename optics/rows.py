"""Arrays that are only ever sliced by rows, so that they need not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Rows(Protocol):
    """A NumPy array, an HDF5 dataset, or anything else with a shape and row slices."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class LazyRows:
    """Rows that ``read(start, stop)`` produces on demand."""

    shape: tuple[int, ...]
    read: Callable[[int, int], Array]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | int, /) -> Array:
        chosen = range(len(self))[rows]
        if isinstance(chosen, int):
            return np.asarray(self.read(chosen, chosen + 1)[0])
        if chosen.step == 1:
            return self.read(chosen.start, max(chosen.start, chosen.stop))
        return np.stack([self[row] for row in chosen]) if chosen else self.read(0, 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def as_rows(values: Any) -> Rows:
    """Leave arrays and lazy rows as they are, and make an array of lists."""
    return values if hasattr(values, "shape") else np.asarray(values)


def block_rows(*row_sizes: int) -> int:
    """Rows in a block: enough to repay the kernels' tables, and at most 16 million values."""
    return max(1, min(4096, 2**24 // max(1, *row_sizes)))


def blocks(stop: int, size: int, start: int = 0) -> Iterator[slice]:
    """Consecutive slices of at most ``size`` rows."""
    return (slice(row, min(row + size, stop)) for row in range(start, stop, size))


def spread(rows: Rows, most: int) -> Array:
    """At most ``most`` rows, taken evenly from first to last."""
    if rows.shape[0] <= most:
        return np.asarray(rows[:])
    return np.concatenate([rows[i : i + 1] for i in np.linspace(0, rows.shape[0] - 1, most).astype(int)])
