"""A user's table as rows of numbers: words are encoded, gaps are filled, and values out of range are noticed.

All of it is learnt from the training rows. Each step also says what it did, in notes.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from optics.rows import Array, Rows, block_rows, blocks, spread
from readout.samples import dense

_SAMPLE_ROWS = 10_000  # enough for a median or a quantile to 1 % of the range
_SAMPLE_VALUES = 2**24
_LEAST_SAMPLE_ROWS = 256
_MOST_WORDS = 32  # of a column get an input each. Rarer ones could teach little
_NAMED = 5  # columns that a note lists
_FAR_BEYOND = 0.1  # of a column's range. New rows of the same kind overstep it by less


@runtime_checkable
class Named(Protocol):
    """A data frame."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, names: Any, /) -> Any: ...


def column_names(data: object) -> list[str] | None:
    if isinstance(data, Named) and all(isinstance(name, str) for name in data.columns):
        return list(data.columns)
    return None


def cells_of(data: Any, names: list[str] | None = None) -> Array:
    """(rows, columns) of numbers, or of objects if there are words. A data frame gives the columns ``names``."""
    if names and (present := column_names(data)):
        if missing := [name for name in names if name not in present]:
            raise ValueError(f"the data lack the column {missing[0]!r}, which the model takes")
        data = data[names]
    cells = dense(data)
    if cells.ndim < 2 or not cells.size or cells.dtype.kind not in "buifOU":
        raise ValueError(f"the data must be rows of real numbers or words, not {cells.dtype} of shape {cells.shape}")
    return cells.reshape(len(cells), -1)


def sample_of(rows: Rows) -> Array:
    """Evenly spaced rows, enough to learn each column's statistics from."""
    fitting = _SAMPLE_VALUES // math.prod(rows.shape[1:])
    return spread(rows, min(_SAMPLE_ROWS, max(fitting, _LEAST_SAMPLE_ROWS)))


@dataclass(frozen=True, eq=False)
class Columns:
    """Turns cells into inputs: first the columns of numbers, then a 0 or 1 for each known word of the others."""

    medians: Array
    """What fills a gap, for each column of numbers."""
    word_columns: list[int]
    words: list[list[str]]
    """For each of those columns, the words that recur in the training rows."""

    @classmethod
    def fit(cls, cells: Array, train: Array) -> Self:
        """``train`` numbers the rows to learn from. Any row may show that a column holds words."""
        word_columns = []
        if cells.dtype.kind in "OU":
            word_columns = [column for column in range(cells.shape[1]) if _numbers(cells[:, column]) is None]
        training = cells[train]
        words = [_recurring(_words(training[:, column])) for column in word_columns]
        numbers = _number_columns(sample_of(training), word_columns)
        if not numbers.shape[1] and not any(words):
            raise ValueError("no column holds numbers, or words that recur, so there is nothing to learn from")
        return cls(_medians(numbers), word_columns, words)

    def __call__(self, cells: Array, names: Sequence[str] | None = None) -> tuple[Array, list[str]]:
        """The inputs, and notes on what was filled in or not known."""
        numbers = _number_columns(cells, self.word_columns)
        notes = []
        if not np.isfinite(numbers).all():
            missing = np.isnan(numbers)
            numbers = np.where(missing, self.medians, numbers)
            require_finite(numbers)
            columns = np.delete(np.arange(cells.shape[1]), self.word_columns)[missing.any(axis=0)]
            where = _listed(columns, names)
            notes.append(f"missing values in {where} ({missing.sum():,}) were filled with the training rows' medians")

        parts = [numbers]
        for column, known in zip(self.word_columns, self.words, strict=True):
            is_word = _words(cells[:, column])[:, None] == np.array(known, object)
            parts.append(is_word)
            if known and (others := np.count_nonzero(~is_word.any(axis=1))):
                where = _listed([column], names)
                notes.append(
                    f"in {where}, words that are missing or were rare in the training rows ({others:,}) are ignored"
                )
        return (np.hstack(parts) if self.word_columns else numbers), notes

    def notes(self, names: Sequence[str] | None) -> list[str]:
        """How the columns of words are read."""
        notes = []
        for column, known in zip(self.word_columns, self.words, strict=True):
            use = f"{len(known)} of them are encoded as an input each" if known else "none recurs, so it is left out"
            notes.append(f"{_listed([column], names)} holds words: {use}")
        return notes


def require_finite(numbers: Array) -> None:
    if numbers.dtype.kind not in "buif":
        raise ValueError("the data must be rows of real numbers")
    finite = np.isfinite(numbers).all(axis=1)
    if not finite.all():
        raise ValueError(f"row {finite.argmin() + 1} of the data holds a value that is not finite")


def _numbers(column: Array) -> Array | None:
    """With NaN for what is missing. None if the column holds a word."""
    import pandas as pd  # slow to import, and only tables with words need it

    try:
        return np.where(pd.isna(column), np.nan, column.astype(object)).astype(float)
    except TypeError, ValueError:
        return None


def _words(column: Array) -> Array:
    """With "" for what is missing."""
    import pandas as pd

    return np.where(pd.isna(column), "", column.astype(str)).astype(object)


def _number_columns(cells: Array, word_columns: list[int]) -> Array:
    if cells.dtype.kind not in "OU":
        return np.delete(cells, word_columns, axis=1) if word_columns else cells
    parts = [np.empty((len(cells), 0))]
    for column in np.delete(np.arange(cells.shape[1]), word_columns):
        numbers = _numbers(cells[:, column])
        if numbers is None:
            raise ValueError(f"column {column} holds words, and in the training rows it held numbers")
        parts.append(numbers[:, None])
    return np.hstack(parts)


def _recurring(words: Array) -> list[str]:
    counts = Counter(word for word in words if word)
    return sorted(word for word, count in counts.most_common(_MOST_WORDS) if count > 1)


def _medians(numbers: Array) -> Array:
    """Of the values that are there, and 0 for a column that has none."""
    ordered = np.sort(numbers, axis=0)  # NaN goes last
    present = np.count_nonzero(~np.isnan(ordered), axis=0)
    columns = np.arange(ordered.shape[1])
    lower = ordered[(present - 1) // 2, columns]
    upper = ordered[present // 2, columns]
    with np.errstate(invalid="ignore"):  # an infinity is refused later, with its row
        return np.asarray(np.nan_to_num(lower / 2 + upper / 2), float)


def _listed(columns: Sequence[int] | Array, names: Sequence[str] | None) -> str:
    shown = ", ".join(repr(names[column]) if names else str(column) for column in columns[:_NAMED])
    more = f" and {len(columns) - _NAMED:,} more" if len(columns) > _NAMED else ""
    return f"column{'s' if len(columns) > 1 else ''} {shown}{more}"


@dataclass(frozen=True, eq=False)
class InputRange:
    """The range of each input in the training rows, which is all that an SLM can show of it."""

    low: Array
    high: Array
    slopes: Array | None = None
    """(inputs, targets) of the linear model, along which a regression goes on beyond the range."""

    @classmethod
    def of(cls, rows: Rows) -> Self:
        parts = (rows[part] for part in blocks(rows.shape[0], block_rows(rows.shape[1])))
        ends = np.array([(part.min(axis=0), part.max(axis=0)) for part in parts], float)
        return cls(ends[:, 0].min(axis=0), ends[:, 1].max(axis=0))

    def widest(self) -> InputRange:
        """With the range of all the inputs for each."""
        return InputRange(np.full_like(self.low, self.low.min()), np.full_like(self.high, self.high.max()))

    def continuation(self, rows: Array) -> Array | float:
        """What the clipped parts of these rows add to their predictions."""
        if self.slopes is None:
            return 0.0
        parts = blocks(len(rows), block_rows(rows.shape[1]))
        return np.concatenate([self._excess(rows[part]) @ self.slopes for part in parts])

    def notes(self, rows: Rows) -> list[str]:
        """Says how many of these rows lie far beyond the range. An input that never varied does not count."""
        margin = np.where(self.high > self.low, _FAR_BEYOND * (self.high - self.low), np.inf)
        beyond = 0
        for part in blocks(rows.shape[0], block_rows(rows.shape[1])):
            is_far = np.abs(self._excess(rows[part])) > margin
            beyond += int(is_far.any(axis=1).sum())
        if not beyond:
            return []
        note = f"{beyond:,} of {rows.shape[0]:,} rows lie beyond the training range, and the encoding clipped them"
        return [note if self.slopes is None else f"{note}; the prediction goes on along the linear model's slope"]

    def _excess(self, rows: Array) -> Array:
        return np.asarray(rows - np.clip(rows, self.low, self.high))
