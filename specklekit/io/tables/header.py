"""Finding a table's header, below any title. A header may consist of numbers, such as wavelengths."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from optics.rows import Array
from specklekit.io.address import fold
from specklekit.io.tables.cells import MISSING, is_number, is_value, is_word, to_number
from specklekit.io.tables.layout import Layout, Row

_PROBED_ROWS = 50
_PROBED_CELLS = 2**15
_RUN = 3  # fewer numbers than this are in order by chance
_LONG_RUN = 10  # so many are in order by chance once in two million rows
_MOSTLY_FRACTIONS = 0.95  # measurements with two decimals are whole once in a hundred
_RARE = 0.1  # where more labels come only once, one more such label is no surprise
_ROWS_FOR_A_RANGE = 4  # fewer rows do not show what a column's values are like


class Header(NamedTuple):
    names: list[str] | None
    first_row: int
    """Of the data, as a place in the sample."""
    width: int


def find_header(sample: list[Row], layout: Layout, expected_names: Collection[str]) -> Header:
    """Above a header may stand anything, and above a table without one only words."""
    if not sample:
        raise ValueError("it is empty")
    lengths = Counter(len(row.cells) for row in sample)
    width = max(lengths, key=lambda length: (lengths[length], length))
    full = [place for place, row in enumerate(sample) if len(row.cells) >= width]
    columns = _Columns([sample[place].cells for place in full], width, expected_names)
    top = 0 if layout.skip_rows is not None else full[0]
    if layout.header is None and layout.skip_rows is None and len(sample[top].cells) == width:
        # A title can be as wide as the table.
        above = itertools.takewhile(lambda place: columns.named_in_words(sample[place].cells), full)
        top = next((place for place in above if columns.has_expected_name(sample[place].cells)), top)
    cells = sample[top].cells
    has_header = layout.header
    if has_header is None:
        below = [sample[place].cells for place in full if place > top]
        has_header = len(cells) >= width and columns.are_named_by(sample[top], below)
    if has_header:
        if cells[0] == "#" and len(cells) > width:  # as numpy.savetxt writes it
            cells = cells[1:]
        names = [unicodedata.normalize("NFC", cell) for cell in cells]
        has_units = top + 2 < len(sample) and columns.are_units(sample[top + 1].cells)
        return Header(names, top + 2 if has_units else top + 1, len(names))
    _refuse_data_above(sample[:top], width)
    usual_length = Counter(row.length for row in sample[top:]).most_common(1)[0][0]
    filled = max(len(row.cells) for row in sample[top:] if row.length == usual_length)
    return Header(None, top, max(width, filled))


def _refuse_data_above(titles: list[Row], width: int) -> None:
    for row in titles:
        if any(map(is_number, row.cells)) or 1 < len(row.cells) == width - 1:
            raise ValueError(
                f"row {row.number} has {len(row.cells)} cells, and the others {width}; "
                "if it is a title, give --skip-rows"
            )


class _Columns:
    """What the columns hold, judged by the last rows of the sample, and whether a row could name them."""

    def __init__(self, rows: list[list[str]], width: int, expected_names: Collection[str]) -> None:
        self._expected = {fold(name) for name in expected_names}
        count = min(_PROBED_ROWS, max(_ROWS_FOR_A_RANGE, _PROBED_CELLS // width))
        probed = rows[1:][-count:] or rows
        self._numeric: list[int] = []
        self._worded: list[int] = []
        for column in range(width):
            filled = [row[column] for row in probed if row[column] not in MISSING]
            is_numeric = 2 * sum(map(is_value, filled)) > len(filled)
            (self._numeric if is_numeric else self._worded).append(column)

    def has_expected_name(self, cells: list[str]) -> bool:
        return any(fold(cell) in self._expected and not is_number(cell) for cell in cells)

    def named_in_words(self, cells: list[str]) -> bool:
        over_numbers = [cells[column] for column in self._numeric]
        all_words = any(map(is_word, over_numbers)) and not any(map(is_value, over_numbers))
        return all_words or self.has_expected_name(cells)

    def are_named_by(self, row: Row, below: list[list[str]]) -> bool:
        cells = row.cells
        if self.named_in_words(cells):
            return True
        if len(self._expected) >= _RUN and self._expected <= set(map(fold, cells)):
            return True
        if not below:
            return False
        odd_words = [column for column in self._worded if _is_odd_word(cells[column], column, below)]
        if not self._numeric:
            return len(cells) > 1 and 2 * len(odd_words) >= len(cells)
        odd_words += [column for column in self._numeric if is_word(cells[column])]
        return self._are_named_by_numbers(row, below[:_PROBED_ROWS], bool(odd_words))

    def are_units(self, cells: list[str]) -> bool:
        """Instruments write a row of units below the names."""
        over_numbers = [cells[column] for column in self._numeric if column < len(cells)]
        has_figures = any(cell[:1].isdigit() or is_value(cell) for cell in over_numbers)
        return sum(map(is_word, over_numbers)) > 1 and not has_figures

    def _are_named_by_numbers(self, row: Row, below: list[list[str]], has_odd_word: bool) -> bool:
        """Numbers that name columns form a scale, unlike the values below them. With less evidence, ask."""
        numbered = [column for column in self._numeric if is_number(row.cells[column])]
        names = _numbers([row.cells], numbered)[0]
        if _counts_upwards(names) and not row.cells[0] and _has_index(below):
            return True
        if not has_odd_word and not _in_order(names):
            return False
        values = _numbers(below, numbered)
        is_unlike = _is_unlike(names, values)
        is_scale = _is_scale(names)
        if has_odd_word and (is_scale or is_unlike or (_counts_upwards(names) and len(names) > 1)):
            return True
        only_this_row_in_order = len(names) >= _LONG_RUN and not any(map(_in_order, values))
        if is_scale and (is_unlike or only_this_row_in_order):
            return True
        only_this_row_even = len(names) > _RUN and _evenly_spaced(names) and not _evenly_spaced(values[0])
        if (has_odd_word and len(below) >= _ROWS_FOR_A_RANGE) or is_unlike or only_this_row_even:
            shown = ", ".join(row.cells[:4]) + (", ..." if len(row.cells) > 4 else "")
            raise ValueError(f"row {row.number} ({shown}) could be a header or data; give --header or --no-header")
        return False


def _in_order(numbers: Array) -> bool:
    steps = np.diff(numbers)
    return bool(steps.size and ((steps > 0).all() or (steps < 0).all()))


def _evenly_spaced(numbers: Array) -> bool:
    steps = np.diff(numbers)
    return _in_order(numbers) and bool(np.allclose(steps, steps[0]))


def _counts_upwards(numbers: Array) -> bool:
    """As the names that pandas and R give to the columns of an array do."""
    return any(np.array_equal(numbers, first + np.arange(len(numbers))) for first in (0, 1))


def _is_scale(numbers: Array) -> bool:
    """In order, and in a way that a row of measurements seldom is."""
    if len(numbers) < _RUN or not _in_order(numbers):
        return False
    are_whole = bool((numbers == np.round(numbers)).all())
    return are_whole or _evenly_spaced(numbers) or len(numbers) >= _LONG_RUN


def _is_odd_word(cell: str, column: int, below: list[list[str]]) -> bool:
    """A word that is not among a column's classes, nearly all of which come again."""
    counts = Counter(row[column] for row in below)
    alone = sum(count == 1 for count in counts.values())
    return is_word(cell) and cell not in counts and alone <= _RARE * len(below)


def _has_index(rows: list[list[str]]) -> bool:
    """pandas leaves the name above its index empty, and no two rows share an index."""
    return len({row[0] for row in rows}) == len(rows)


def _numbers(rows: list[list[str]], columns: list[int]) -> Array:
    def value(cell: str) -> float:
        return to_number(cell, "," if "," in cell else ".")

    return np.array([[value(row[column]) for column in columns] for row in rows])


def _is_unlike(names: Array, values: Array) -> bool:
    """Whole numbers above fractions, or numbers that lie further from their columns than those are wide."""
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < _ROWS_FOR_A_RANGE or not names.size:
        return False
    if (names == np.round(names)).all() and (values != np.round(values)).mean() > _MOSTLY_FRACTIONS:
        return True
    low = values.min(axis=0)
    high = values.max(axis=0)
    distance = np.maximum(low - names, names - high)
    return bool((distance > high - low).mean() > 1 / 2)
