"""Tables as people save them. CleverCSV finds the dialect for `csv`, and this finds the header and the numbers."""

import csv
import gzip
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TextIO

import numpy as np
from pydantic import Field

from optics.rows import Array
from optics.settings import Settings
from specklekit.io.files import reading

MAX_CHARACTERS = 2**30
_MAX_LINE = 2**22
_SAMPLE_ROWS, _SAMPLE_CHARACTERS, _BLOCK_CELLS = 1000, 2**16, 2**18
_NUMBER = re.compile(r"[+-]?(?=[.,]?\d)\d*([.,]\d*)?([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[int, list[str]]
"""Its number in the file, from 1, and its cells without the empty ones at the end."""


class Layout(Settings):
    """What is None is found from the file."""

    separator: str | None = Field(default=None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    skip_rows: int | None = Field(default=None, ge=0)
    header: bool | None = None
    unlabelled: Literal["drop", "keep"] | None = None


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True, eq=False)
class Sheet:
    """A cell that is not a finite number is NaN in ``values``, and has its text in ``words[column][row]``."""

    source: str
    values: Array
    names: list[str] | None = None
    words: dict[int, dict[int, str]] = field(default_factory=dict)
    row_numbers: Array | None = None

    def find(self, name: str) -> int | None:
        """The column of this name, in any letter case."""
        names = self.names or []
        found = [i for i, own in enumerate(names) if own == name] or [
            i for i, own in enumerate(names) if fold(own) == fold(name)
        ]
        if len(found) > 1:
            raise ValueError(f"{self.source} has {len(found)} columns named {name!r}")
        return found[0] if found else None

    def numbers(self, columns: Sequence[int], advice: str = "") -> Array:
        bad = [(min(self.words[column]), column) for column in columns if column in self.words]
        if bad:
            row, column = min(bad)
            layout = "; if the layout was misjudged, give --separator, --decimal, --skip-rows or --header"
            layout = "" if self.row_numbers is None else layout  # an array has none
            raise self._refuse(row, column, advice if len(self.words[column]) == len(self.values) else layout)
        return (
            self.values
            if len(columns) == self.values.shape[1] and list(columns) == sorted(columns)
            else self.values[:, columns]
        )

    def labels(self, column: int) -> Array:
        words = self.words.get(column, {})
        if empty := [row for row, word in words.items() if not word]:
            raise self._refuse(empty[0], column, "")
        return np.array(
            [words.get(row) or f"{value:.15g}" for row, value in enumerate(self.values[:, column].tolist())]
        )

    def _refuse(self, row: int, column: int, advice: str) -> ValueError:
        word, name = self.words[column][row], repr(self.names[column]) if self.names else str(column)
        where = f"{self.source}, row {row + 1 if self.row_numbers is None else self.row_numbers[row]}, column {name}"
        return ValueError(f"{where}: {word!r:.40} is not a number{advice}" if word else f"{where}: the cell is empty")


def read_table(path: Path, layout: Layout, expected_names: Collection[str] = ()) -> Sheet:
    """A UTF-8 table, gzipped or not. A row that holds one of ``expected_names`` may be the header, numbers or no."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, "a table in UTF-8"), opener(path, "rt", encoding="utf-8-sig") as file:
        if path.stat().st_size > MAX_CHARACTERS:
            raise ValueError("it is over 1 GiB; save it as .npy, which has no limit")
        rows, separator = _rows(file, layout)
        sample = list(itertools.islice(rows, _SAMPLE_ROWS))
        names, start, width = _find_header(sample, layout, {fold(name) for name in expected_names})
        comma = (layout.decimal or _find_decimal(sample[start:], separator)) == ","
        body, parts, numbers = itertools.chain(sample[start:], rows), list[Array](), list[int]()
        words = dict[int, dict[int, str]]()
        while block := list(itertools.islice(body, max(1, _BLOCK_CELLS // width))):
            parts.append(_convert(block, width, comma, words, len(numbers)))
            numbers += [number for number, _ in block]
        if not parts:
            raise ValueError("it has a header and no rows")
    return Sheet(str(path), np.concatenate(parts), names, words, np.array(numbers))


def _rows(file: TextIO, layout: Layout) -> tuple[Iterator[Row], str]:
    import clevercsv

    def bounded() -> Iterator[str]:
        total = 0
        while line := file.readline(_MAX_LINE):
            if len(line) == _MAX_LINE or (total := total + len(line)) > MAX_CHARACTERS or "\0" in line:
                raise ValueError("it is not text, or is over the limits of 4 MiB a line and 1 GiB in all")
            yield line

    lines, first = itertools.islice(bounded(), layout.skip_rows or 0, None), list[str]()
    while len(first) < 200 and sum(map(len, first)) < _SAMPLE_CHARACTERS and (line := next(lines, None)):
        first.append(line)
    separator = layout.separator
    if separator is None:
        dialect = clevercsv.Detector().detect("".join(first)[: 2 * _SAMPLE_CHARACTERS], delimiters=list(",;\t|"))
        if dialect is None and first:
            raise ValueError("its separator is not clear; give --separator")
        separator = dialect.delimiter if dialect else None
    reader = csv.reader(itertools.chain(first, lines), delimiter=separator or "\t", skipinitialspace=True, strict=True)

    def numbered() -> Iterator[Row]:
        number = layout.skip_rows or 0
        try:
            for number, cells in enumerate(reader, number + 1):  # noqa: B020
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield number, cells
        except csv.Error as error:
            raise ValueError(f"row {number + 1} has a stray quote ({error})") from None

    return numbered(), separator or ""


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _find_header(sample: list[Row], layout: Layout, expected: set[str]) -> tuple[list[str] | None, int, int]:
    """(names, index of the first row of data, columns). Above the header may stand anything; else, only words."""
    if not sample:
        raise ValueError("it is empty")
    rows = [cells for _, cells in sample]
    width = max(Counter(map(len, rows)).items(), key=lambda item: (item[1], item[0]))[0]
    full = [i for i, cells in enumerate(rows) if len(cells) >= width]
    probe = full[-min(50, max(1, len(full) - 1)) :]
    numeric = [c for c in range(width) if 2 * sum(_is_number(rows[i][c]) for i in probe) > len(probe)]

    def is_header(i: int) -> bool:
        named = any(fold(cell) in expected and not _is_number(cell) for cell in rows[i])
        return named or (bool(numeric) and not any(_is_number(rows[i][c]) for c in numeric))

    top = 0 if layout.skip_rows is not None else full[0]
    if layout.header is None and layout.skip_rows is None and len(rows[top]) == width:
        above = list(itertools.takewhile(is_header, full))  # a title can be as wide as the table
        top = next((i for i in above if any(fold(cell) in expected for cell in rows[i])), top)
    if len(rows[top]) >= width and is_header(top) if layout.header is None else layout.header:
        return [unicodedata.normalize("NFC", cell.strip()) for cell in rows[top]], top + 1, len(rows[top])
    for number, cells in sample[:top]:
        if any(map(_is_number, cells)) or 1 < len(cells) == width - 1:
            raise ValueError(
                f"row {number} has {len(cells)} cells, and the others {width}; if it is a title, give --skip-rows"
            )
    counting = [[str(c + base) for c in range(len(numeric))] for base in (0, 1)]
    if layout.header is None and len(numeric) > 3 and [rows[top][c].strip() for c in numeric] in counting:
        raise ValueError(f"row {sample[top][0]} counts upwards, as a header might; give --header or --no-header")
    return None, top, width


def _find_decimal(sample: list[Row], separator: str) -> str:
    """1,234 and 1.234 can be thousands, unless another number settles it or the separator leaves no doubt."""
    cells = itertools.islice(((number, cell.strip()) for number, cells in sample for cell in cells), _BLOCK_CELLS)
    marked = [(number, cell) for number, cell in cells if ("," in cell or "." in cell) and _is_number(cell)]
    for _, cell in marked:
        if not _GROUPED.fullmatch(cell):
            return "," if "," in cell else "."
    for number, cell in marked:
        if "," in cell or separator == ";":
            raise ValueError(f"in row {number}, {cell} could be a decimal or thousands; give --decimal")
    return "."


def _convert(block: list[Row], width: int, comma: bool, words: dict[int, dict[int, str]], done: int) -> Array:
    for number, cells in block:
        if len(cells) > width:
            raise ValueError(f"row {number} has {len(cells)} cells, and the table {width} columns")
        cells += [""] * (width - len(cells))
    values, swap = np.empty((len(block), width)), str.maketrans(",._", ".,,")
    for column, cells in enumerate(map(list, zip(*(cells for _, cells in block), strict=True))):
        # Python reads 1_000 as a number, and a point would pass among decimal commas.
        texts = [cell.translate(swap) for cell in cells] if comma else cells
        try:
            if "_" in "".join(texts):
                raise ValueError
            values[:, column] = np.array(texts, float)
        except ValueError:
            values[:, column] = [float(text) if _is_number(text) and "," not in text else math.nan for text in texts]
        for row in np.flatnonzero(~np.isfinite(values[:, column])).tolist():
            words.setdefault(column, {})[done + row] = unicodedata.normalize("NFC", cells[row].strip())
    return values
