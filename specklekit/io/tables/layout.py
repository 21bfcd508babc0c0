"""How a table is laid out, and finding its separator and its decimal mark."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from pydantic import Field

from optics.settings import Settings
from specklekit.io.tables.cells import decimal_marks, is_number

# A comma comes last, since it is also found inside cells, and the first wins a tie.
_SEPARATORS = "\t", ";", "|", ","
_JUDGED_LINES = 40
_JUDGED_COLUMNS = 100
_COMMA_NUMBER = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
_NOT_TWO_INTEGERS = re.compile(r"^[^,]+$|,0\d|^-0,")
NO_SEPARATOR = "\t"
"""For a table of one column."""


class Layout(Settings):
    """What is None is found from the file, or asked for."""

    separator: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    skip_rows: int | None = Field(default=None, ge=0)
    header: bool | None = None
    unlabelled: Literal["drop", "keep"] | None = None
    """What becomes of a row whose target is missing."""


class Row(NamedTuple):
    number: int
    """In the file, from 1."""
    cells: list[str]
    """Stripped, and without the empty ones at the end."""
    length: int
    """With those."""
    first_line: int
    """Among the lines that were given, from 0. A quoted cell can span several."""


def split_rows(lines: Iterable[str], separator: str, first_number: int) -> Iterator[Row]:
    """Every row, empty ones too."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = first_number
    first_line = 0
    try:
        for written in reader:
            cells = [cell.strip() for cell in written]
            while cells and not cells[-1]:
                cells.pop()
            yield Row(number, cells, len(written), first_line)
            number += 1
            first_line = reader.line_num
    except csv.Error as error:
        raise ValueError(f"row {number} has a stray quote ({error})") from None


def find_separator(lines: Sequence[str], layout: Layout, one_column_likely: bool) -> str:
    """Of those that split most lines, the one that leaves the most numbers whole."""
    if layout.separator:
        return layout.separator
    lines = [line.strip("\n") for line in lines if line.strip()]
    if (one_column_likely or layout.decimal == ",") and _is_a_column_with_decimal_commas(lines, layout):
        return NO_SEPARATOR
    judged = lines[-_JUDGED_LINES:]  # titles are at the top
    scores = {separator: _score(judged, separator) for separator in _SEPARATORS}
    best = max(_SEPARATORS, key=scores.__getitem__)
    if scores[best].columns:
        return best
    # A space is a separator only among numbers, as NumPy and MATLAB write them. "red fox" is one label.
    return " " if _score(judged, " ").share_of_numbers > 1 / 2 else NO_SEPARATOR


class _Score(NamedTuple):
    share_of_numbers: float
    columns: int


def _score(lines: Sequence[str], separator: str) -> _Score:
    if not any(separator in line for line in lines):
        return _Score(0, 0)
    rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
    split = [row for row in rows if len(row) > 1]
    if 2 * len(split) <= len(rows):
        return _Score(0, 0)
    cells = [cell.strip() for row in split for cell in row[:_JUDGED_COLUMNS] if cell.strip()]
    return _Score(sum(map(is_number, cells)) / max(1, len(cells)), len(split[-1]))


def _is_a_column_with_decimal_commas(lines: list[str], layout: Layout) -> bool:
    """As opposed to two columns of whole numbers, which can look the same."""
    lines = [line.strip() for line in lines]
    has_heading = bool(lines) and not _COMMA_NUMBER.fullmatch(lines[0])
    numbers = lines[1:] if has_heading else lines
    with_commas = [line for line in numbers if "," in line]
    if not with_commas or not all(map(_COMMA_NUMBER.fullmatch, numbers)):
        return False
    if has_heading:
        return "," not in lines[0]
    if layout.decimal:
        return layout.decimal == ","
    if any(map(_NOT_TWO_INTEGERS.search, numbers)):
        return True
    raise ValueError(f"{with_commas[0]} could be one number or two; give --decimal , for one, or --separator , for two")


def find_decimal(rows: Sequence[Row], separator: str) -> str | None:
    """None if no number has one. 1,234 and 1.234 can be thousands, unless another number or the separator tells."""
    doubtful = None
    for row in rows:
        for cell in row.cells:
            if "," not in cell and "." not in cell:
                continue
            marks = decimal_marks(cell)
            if len(marks) == 1:
                return marks[0]
            if marks and not doubtful and ("," in cell or separator == ";"):
                doubtful = f"in row {row.number}, {cell} could be a decimal or thousands; give --decimal"
    if doubtful:
        raise ValueError(doubtful)
    return None
