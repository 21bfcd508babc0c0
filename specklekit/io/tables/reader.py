"""Reading a table: its layout from its first rows, and then all its cells through pandas."""

import io
import itertools
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from optics.rows import Array
from specklekit.io.address import Address, reading
from specklekit.io.kinds import WORKBOOK_SUFFIXES
from specklekit.io.tables.cells import MISSING
from specklekit.io.tables.header import find_header
from specklekit.io.tables.layout import Layout, Row, find_decimal, find_separator, split_rows
from specklekit.io.tables.table import Table
from specklekit.io.tables.text import read_sheet, read_text

_SAMPLE_LINES = 1000
_SAMPLE_BYTES = 2**20
_LEAST_SAMPLE_LINES = 10
_MAX_CELLS = 2**29


def read_numbers(address: Address, layout: Layout, one_column_likely: bool = False) -> Array:
    """(rows, columns) of a table that must hold a number in every cell."""
    table = read_table(address, layout, one_column_likely=one_column_likely)
    numbers = table.numbers(table.columns)
    return numbers.T if address.axis in (1, -1) else numbers


def read_table(
    address: Address, layout: Layout, expected_names: Collection[str] = (), one_column_likely: bool = False
) -> Table:
    """A row that holds one of ``expected_names`` is the header. A column that the address names is the only one."""
    with reading(address.file, "a table"):
        if address.file.suffix.lower() in WORKBOOK_SUFFIXES:
            text, column = read_sheet(address)
            layout = layout.model_copy(update={"separator": "\t"})
        else:
            text = read_text(address.file)
            column = address.name
        names = [*expected_names, column] if column else expected_names
        table = _parse(str(address.file), text.rstrip("\n").encode(), layout, names, one_column_likely and not column)
    if column:
        table.columns = [table.place_of(column, "FILE:NAME", by_number=True)]
    return table


def _parse(source: str, content: bytes, layout: Layout, names: Collection[str], one_column_likely: bool) -> Table:
    skipped = layout.skip_rows or 0
    lines = _sample_lines(_from_line(content, skipped))
    separator = find_separator(lines, layout, one_column_likely)
    all_lines = map(bytes.decode, io.BytesIO(_from_line(content, skipped)))
    rows = split_rows(all_lines, separator, skipped + 1)
    filled_rows = (row for row in rows if row.cells)
    sample = list(itertools.islice(filled_rows, max(len(lines), 1)))
    header = find_header(sample, layout, names)
    data_rows = sample[header.first_row :]
    if not data_rows:
        raise ValueError("it has a header and no rows")
    decimal = layout.decimal or find_decimal(data_rows, separator)
    body = _Body(
        content=_from_line(content, skipped + data_rows[0].first_line),
        first_number=data_rows[0].number,
        separator=separator,
        decimal=decimal,
        width=header.width,
    )
    return Table(source, header.names, body.cells(data_rows), decimal, body.spelling)


def _from_line(content: bytes, line: int) -> bytes:
    pieces = content.split(b"\n", line)
    return pieces[line] if line < len(pieces) else b""


def _sample_lines(content: bytes) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in itertools.islice(io.BytesIO(content), _SAMPLE_LINES):
        if size > _SAMPLE_BYTES and len(lines) >= _LEAST_SAMPLE_LINES:
            break
        lines.append(line.decode())
        size += len(line)
    return lines


@dataclass
class _Body:
    """The lines below the header."""

    content: bytes
    first_number: int
    separator: str
    decimal: str | None
    width: int
    length: int = 0
    """The most cells in a row, with the empty ones at its end."""

    def cells(self, sample: list[Row]) -> pd.DataFrame:
        """Indexed by their row in the file, and without the empty rows."""
        self.length = max(self.width, *(row.length for row in sample))
        lines = self.content.count(b"\n") + 1
        if lines * self.length > _MAX_CELLS:
            raise ValueError(f"it is over the limit of {_MAX_CELLS:,} cells; save it as .npy, which has no limit")
        try:
            cells = self._read_csv()
        except pd.errors.ParserError:
            self._check_rows()  # which names the row, unless it only ends in more empty cells than the sample did
            cells = self._read_csv()
        # pandas fills up a short row, and lets a stray quote swallow lines. Only then is the slower check needed.
        last_cells = cells[self.width - 1]
        may_be_ragged = last_cells.isna().any() or cells.iloc[:, self.width :].notna().any(axis=None)
        if may_be_ragged or len(cells) != lines or self.width == 1:
            cells = cells.loc[self._check_rows()]
        return cells.iloc[:, : self.width]

    def spelling(self, column: int) -> pd.Series[str]:
        """A column as it was written, empty rows too."""
        return self._read_csv(as_text=column)[column]

    def _read_csv(self, as_text: int | None = None) -> pd.DataFrame:
        cells = pd.read_csv(
            io.BytesIO(self.content),
            sep=self.separator,
            header=None,
            names=range(self.length),
            decimal=self.decimal or ".",
            usecols=None if as_text is None else lambda column: column == as_text,
            dtype=None if as_text is None else object,
            na_filter=as_text is None,
            na_values=list(MISSING),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
        return cells.set_axis(np.arange(len(cells)) + self.first_number)

    def _check_rows(self) -> list[int]:
        """The numbers of the rows that are not empty."""
        filled = []
        for row in split_rows(map(bytes.decode, io.BytesIO(self.content)), self.separator, self.first_number):
            self.length = max(self.length, row.length)
            if len(row.cells) > self.width or (row.cells and row.length < self.width):
                raise ValueError(f"row {row.number} has {len(row.cells)} cells, and the table {self.width} columns")
            if row.cells:
                filled.append(row.number)
        return filled
