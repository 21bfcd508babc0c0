"""A table that has been read, and its columns as numbers or as words."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from optics.rows import Array
from specklekit.io.address import fold, numbered_column
from specklekit.io.tables.cells import FLAGS, MISSING, to_number

_INDEX_NAMES = "", "Unnamed: 0"
_LISTED_NAMES = 12
MOST_CLASSES = 32
_LEAST_REPEATS = 3  # a word among numbers that comes less often is a slip, or a header that was repeated
_QUANTITY = re.compile(r"[^\w\s]?\s?[+-]?[.,]?\d[\d.,\s]*(\s?[^\d\s]{1,4})?")  # such as $1.50, 12 % or 3 mm
_LAYOUT_ADVICE = "; if the layout was misjudged, give --separator, --decimal, --skip-rows or --header"


class Column(NamedTuple):
    """Each field has a value for each row."""

    text: Array
    numbers: Array
    """NaN where the cell is missing or a word."""
    missing: Array

    @property
    def words(self) -> Array:
        return np.isnan(self.numbers) & ~self.missing

    def holds_words(self) -> bool:
        """As opposed to numbers with slips or units among them."""
        words, repeats = np.unique(self.text[self.words], return_counts=True)
        if not words.size:
            return False
        is_few = len(set(self.text)) <= MOST_CLASSES and repeats.min() >= _LEAST_REPEATS
        is_mostly_words = 2 * repeats.sum() > np.count_nonzero(~self.missing)
        are_quantities = 2 * sum(bool(_QUANTITY.fullmatch(word)) for word in words) > len(words)
        return bool(is_few or (is_mostly_words and not are_quantities))


class Table:
    """Columns are known by their place, from 0. ``columns`` are those that hold data."""

    def __init__(
        self,
        source: str,
        names: list[str] | None,
        cells: pd.DataFrame,
        decimal: str | None,
        spelling: Callable[[int], pd.Series[str]],
    ) -> None:
        self.source = source
        self.names = names
        self.count, self.width = cells.shape
        self._cells = cells
        self._decimal = decimal
        self._spelling = spelling
        self._is_numeric = [dtype.kind in "uif" for dtype in cells.dtypes]
        # A first column with no name is the index that pandas and R write. In sorted data it gives the labels away.
        has_index = names is not None and self.width > 1 and names[0] in _INDEX_NAMES
        self.columns = list(range(1 if has_index else 0, self.width))

    def find(self, name: str) -> int | None:
        """The column of this name, in any letter case."""
        names = self.names or []
        found = [place for place, own in enumerate(names) if own == name]
        found = found or [place for place, own in enumerate(names) if fold(own) == fold(name)]
        if len(found) > 1:
            raise ValueError(f"{self.source} has {len(found)} columns named {name!r}")
        return found[0] if found else None

    def place_of(self, name: str, asker: str, by_number: bool) -> int:
        found = self.find(name)
        if found is None and by_number:
            found = numbered_column(name, self.width)
        if found is not None:
            return found
        known = f"numbered 0 to {self.width - 1}, or -1"
        if self.names:
            known = ", ".join(self.names[:_LISTED_NAMES]) + (", ..." if self.width > _LISTED_NAMES else "")
        raise ValueError(f"{asker} needs {name!r}, but {self.source} has no such column; its columns are {known}")

    def plain_numbers(self, place: int) -> Array | None:
        """The quick way: None unless pandas found only numbers, or missing values, in the column."""
        if not self._is_numeric[place]:
            return None
        numbers = self._cells[place].to_numpy(float)
        return None if np.isinf(numbers).any() else numbers

    def column(self, place: int) -> Column:
        """With each cell as it was written."""
        cells = self._cells[place]
        if cells.isna().any() or pd.api.types.infer_dtype(cells) != "string":
            cells = self._spelling(place).loc[cells.index].fillna("")
        codes, spellings = pd.factorize(cells)
        text = np.array([unicodedata.normalize("NFC", cell.strip()) for cell in spellings], object)
        numbers = np.array([to_number(cell, self._decimal) for cell in text])
        missing = np.array([cell in MISSING for cell in text])
        return Column(text[codes], numbers[codes], missing[codes])

    def numbers(self, places: Sequence[int]) -> Array:
        """(rows, places), with a number in every cell."""
        numbers = self._only_numbers(places)
        if numbers is not None:
            return np.ascontiguousarray(numbers)
        columns = []
        for place in places:
            column = _with_flags_as_numbers(self.column(place))
            self.refuse_any(np.isnan(column.numbers), column, place)
            columns.append(column.numbers)
        return np.column_stack(columns)

    def inputs(self, places: Sequence[int], words: Collection[int] | None = None) -> pd.DataFrame:
        """Numbers as floats with NaN, and words as objects with None. ``words`` says which of ``places`` hold them."""
        numbers = None if words else self._only_numbers(places)
        if numbers is None:
            as_words = [None if words is None else position in words for position in range(len(places))]
            frame = pd.DataFrame(dict(enumerate(map(self._input, places, as_words, strict=True))))
        else:
            frame = pd.DataFrame(numbers, copy=False)
        return frame.set_axis([self.names[place] for place in places], axis=1) if self.names else frame

    def _only_numbers(self, places: Sequence[int]) -> Array | None:
        """All at once, which a table of thousands of columns needs. None if any cell is not a finite number."""
        if not all(self._is_numeric[place] for place in places):
            return None
        numbers = self._cells.iloc[:, list(places)].to_numpy(float)
        return numbers if np.isfinite(numbers).all() else None

    def _input(self, place: int, as_words: bool | None) -> Array | pd.Series[str]:
        numbers = None if as_words else self.plain_numbers(place)
        if numbers is not None:
            return numbers
        column = _with_flags_as_numbers(self.column(place))
        if as_words or (as_words is None and column.holds_words()):
            words = column.text.copy()
            words[column.missing] = None
            return pd.Series(words, dtype=object)
        self.refuse_any(column.words, column, place)
        return column.numbers

    def refuse_any(self, wrong: Array, column: Column, place: int) -> None:
        """Name the first of the ``wrong`` cells, which should have been numbers."""
        if not wrong.any():
            return
        row = int(np.argmax(wrong))
        if not column.text[row]:
            raise ValueError(f"{self.where(row, place)}: the cell is empty")
        advice = "; remove the units, or leave the column out with --drop" if wrong.all() else _LAYOUT_ADVICE
        raise ValueError(f"{self.where(row, place)}: {column.text[row]!r:.40} is not a number{advice}")

    def where(self, row: int, place: int) -> str:
        name = repr(self.names[place]) if self.names else place
        return f"{self.source}, row {self._cells.index[row]}, column {name}"


def _with_flags_as_numbers(column: Column) -> Column:
    """True and False, as in the columns that ``pandas.get_dummies`` makes."""
    flags = [FLAGS.get(word.lower()) for word in column.text[column.words]]
    if None in flags:
        return column
    numbers = column.numbers.copy()
    numbers[column.words] = flags
    return column._replace(numbers=numbers)
