"""From a series to the rows that the optics and the readout take, and from the readout back to the series."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from optics.rows import Array

_TREND_BLOCKS = 8
_TREND_CORRELATION = 0.85  # of the ranks of the blocks' means with time. Chance reaches it about once in 100
_LARGEST_VALUE = 1e100  # squares of it, and of a forecast that runs away from it, are still finite


def as_table(series: ArrayLike, name: str = "series") -> Array:
    """(rows, variables) of finite float64."""
    values = np.asarray(series)
    if values.dtype.kind not in "buif" or values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"the {name} must be real numbers of shape (rows,) or (rows, variables), "
            f"not {values.dtype} of shape {values.shape}"
        )
    table = values.reshape(len(values), -1).astype(float)
    is_usable = (np.abs(table) < _LARGEST_VALUE).all(axis=1)
    if not is_usable.all():
        raise ValueError(f"row {is_usable.argmin() + 1} of the {name} is missing, infinite or beyond 1e100")
    return table


def deviations(table: Array) -> Array:
    """The standard deviation of each variable, and 1 for a constant one."""
    return np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1.0)


def has_trend(table: Array) -> Array:
    """For each variable, whether its mean rises or falls all through the series."""
    means = np.array([block.mean(axis=0) for block in np.array_split(table, _TREND_BLOCKS)])
    ranks = means.argsort(axis=0).argsort(axis=0)
    times = np.arange(_TREND_BLOCKS) - (_TREND_BLOCKS - 1) / 2
    correlation = times @ ranks / (times @ times)
    varies = np.ptp(table, axis=0) > 0
    return np.asarray(varies & (np.abs(correlation) > _TREND_CORRELATION))


@dataclass(frozen=True, eq=False)
class Windows:
    """Turns the recent rows of a series into one standardised row, newest values first."""

    length: int
    root: bool
    """Work on the square root of the series, which evens out one that is mostly small with tall peaks."""
    differenced: Array
    """For each variable, whether its steps stand in for its values. A trend never leaves the range of its steps."""
    mean: Array
    unit: Array

    @classmethod
    def fit(cls, table: Array, length: int, root: bool, differenced: Array) -> Self:
        warped = _warped(table, root)
        values = warped[1:] - differenced * warped[:-1]
        return cls(length, root, differenced, values.mean(axis=0), deviations(values))

    @property
    def span(self) -> int:
        """The rows of the series that one window needs. The oldest serves only to take a step from."""
        return self.length + 1

    def recent(self, table: Array, times: Array) -> Array:
        """(times, span, variables): the rows up to and including each of ``times``."""
        stretches = sliding_window_view(table, self.span, axis=0)
        return np.asarray(stretches[times - self.length]).transpose(0, 2, 1)

    def __call__(self, recent: Array) -> Array:
        """(n, length * variables) for (n, span, variables)."""
        newest_first = self.standardised(recent)[:, ::-1]
        return np.array(newest_first).reshape(len(recent), -1)

    def standardised(self, rows: Array) -> Array:
        """(..., times, variables), less the first time."""
        warped = _warped(rows, self.root)
        values = warped[..., 1:, :] - self.differenced * warped[..., :-1, :]
        return np.asarray((values - self.mean) / self.unit)

    def to_goal(self, later: Array, now: Array) -> Array:
        """What the readout must give at the rows ``now``, so that `from_goal` gives the rows ``later``."""
        return np.asarray(_warped(later, self.root) - self.differenced * _warped(now, self.root))

    def from_goal(self, goal: Array, now: Array) -> Array:
        warped = goal + self.differenced * _warped(now, self.root)
        return np.asarray(warped * np.abs(warped) if self.root else warped)


def _warped(values: Array, root: bool) -> Array:
    """The root keeps the sign, so that a later value below zero is no fault."""
    return np.asarray(np.sign(values) * np.sqrt(np.abs(values))) if root else values
