"""Arrays that are only ever sliced by rows, so that they need not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]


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

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any, /) -> Array:
        """Any index that NumPy takes. Only the rows that it names are read."""
        rows, *within = key if isinstance(key, tuple) else (key,)
        if rows is Ellipsis or rows is None:
            return np.asarray(self[:][key])
        if isinstance(rows, int | np.integer):
            number = range(len(self))[rows]
            return np.asarray(self.read(number, number + 1)[(0, *within)])
        if isinstance(rows, slice) and rows.step in (None, 1):
            start, stop, _ = rows.indices(len(self))
            return self.read(start, max(start, stop))[(slice(None), *within)]
        numbers = np.arange(len(self))[rows]
        distinct, places = np.unique(numbers, return_inverse=True)
        values = np.concatenate([self.read(run.start, run.stop) for run in runs(distinct) or [range(0)]])
        return np.asarray(values[(places.reshape(numbers.shape), *within)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def as_rows(values: Any) -> Rows:
    """Leave arrays and lazy rows as they are, and make an array of lists."""
    return values if hasattr(values, "shape") else np.asarray(values)


def block_rows(*row_sizes: int) -> int:
    """Rows in a block: enough to keep the kernels busy, and at most 16 million values."""
    return max(1, min(4096, 2**24 // max(1, *row_sizes)))


def blocks(stop: int, size: int, start: int = 0) -> Iterator[slice]:
    """Consecutive slices of at most ``size`` rows."""
    return (slice(row, min(row + size, stop)) for row in range(start, stop, size))


def runs(numbers: NDArray[np.intp]) -> list[range]:
    """Split row numbers wherever they stop counting up by one."""
    pieces = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return [range(piece[0], piece[-1] + 1) for piece in pieces if piece.size]


def spread(rows: Rows, most: int) -> Array:
    """At most ``most`` rows, taken evenly from first to last."""
    if rows.shape[0] <= most:
        return np.asarray(rows[:])
    numbers = np.linspace(0, rows.shape[0] - 1, most).astype(int)
    if isinstance(rows, np.ndarray):
        return np.asarray(rows[numbers])
    return np.concatenate([rows[number : number + 1] for number in numbers])
