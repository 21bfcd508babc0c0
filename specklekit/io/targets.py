"""What is to be learnt, from a column of a table or from a file of its own."""

import logging
import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from optics.rows import Array
from specklekit.io.address import Address, fold
from specklekit.io.arrays import StoredArray, choose_array
from specklekit.io.kinds import TABLES, Kind, kind_of, require_kind
from specklekit.io.tables import Layout
from specklekit.io.tables.cells import MISSING

if TYPE_CHECKING:
    from specklekit.io.tables.table import Column, Table

USUAL_NAMES = "y", "targets", "labels", "target", "label"
_IDENTIFIER = re.compile(r"(.*[ _])?(id|index|idx|no\.?|#)|row|sample|frame|image|file|filename")
_WHOLE_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]0*)?")

logger = logging.getLogger(__name__)


class Targets(NamedTuple):
    values: Array
    """Only those that are there."""
    labelled: Array
    """For each row, whether it has a target."""


def targets_of_file(address: Address, rows: int, layout: Layout, task: str | None) -> Targets:
    if require_kind(address, Kind.ARRAY, *TABLES, needed="targets, as a table or an array") is Kind.ARRAY:
        return targets_of_array(choose_array(address, USUAL_NAMES), rows, layout)
    table = _read_table(address, layout)
    if _has_heading_among_its_rows(table, rows):
        table = _read_table(address, layout, header=True)
    if table.count != rows:
        raise ValueError(f"{address} holds {table.count:,} targets, but the data have {rows:,} rows")
    columns = _without_identifiers(table, address)
    if len(columns) == 1:
        return targets_of_column(table, columns[0], layout, task)
    return Targets(table.numbers(columns), np.ones(rows, bool))


def possible_counts(address: Address, layout: Layout) -> tuple[int, ...]:
    """How many targets a file may hold, before the data's own count is known."""
    if kind_of(address) is Kind.ARRAY:
        return choose_array(address, USUAL_NAMES).shape
    count = _read_table(address, layout).count
    return count, count - 1  # the first row may be a heading


def _read_table(address: Address, layout: Layout, header: bool | None = None) -> Table:
    """A title or header that was given belongs to the data's table, and not to this one."""
    from specklekit.io.tables.reader import read_table

    own_layout = Layout(decimal=layout.decimal, separator=layout.separator, header=header)
    return read_table(address, own_layout, one_column_likely=True)


def _has_heading_among_its_rows(table: Table, rows: int) -> bool:
    """Above words, a heading looks like a label, and only the count gives it away. pandas heads a series with 0."""
    if table.names or table.count != rows + 1:
        return False
    column = table.column(table.columns[-1])
    heading = column.text[0]
    return bool((column.words[0] or heading == "0") and heading not in column.text[1:])


def _without_identifiers(table: Table, address: Address) -> list[int]:
    """A column that only counts the rows is left out. Any other that could tell rows apart gets a question."""
    columns = table.columns
    if len(columns) > 1 and table.count > 2:
        first = table.plain_numbers(columns[0])
        if first is not None and (np.diff(first) == 1).all():
            columns = columns[1:]
    if len(columns) == 1:
        return columns
    names = [table.names[place] if table.names else str(place) for place in columns]
    has_identifier = any(_IDENTIFIER.fullmatch(fold(name)) for name in names)
    worded = [table.column(place) for place in columns if table.plain_numbers(place) is None]
    has_words = any(column.holds_words() and column.text[0].lower() not in ("true", "false") for column in worded)
    if has_identifier or has_words:
        raise ValueError(
            f"{address} has the columns {', '.join(names)}; if its rows are in the order of the data, "
            f"name the target, as in --target {address}:{names[-1]}"
        )
    return columns


def targets_of_column(table: Table, place: int, layout: Layout, task: str | None) -> Targets:
    """A few words among numbers are taken for mistakes, unless the task says that they are labels."""
    from specklekit.io.tables.table import MOST_CLASSES

    numbers = table.plain_numbers(place)
    may_be_classes = numbers is None or task == "classification" or len(np.unique(numbers)) <= MOST_CLASSES
    if numbers is not None and not np.isnan(numbers).any() and (task == "regression" or not may_be_classes):
        return Targets(numbers, np.ones(table.count, bool))
    column = table.column(place)
    if layout.unlabelled == "keep":
        column = column._replace(missing=column.text == "")
    if column.missing.any():
        row = int(np.argmax(column.missing))
        _allow_missing(table.where(row, place), column.text[row], column.missing, layout)
    labelled = ~column.missing
    has_words = column.words.any() and (task == "classification" or column.holds_words())
    if has_words or (may_be_classes and task != "regression" and _spells_one_number_in_two_ways(column)):
        labels = _labels(column)[labelled]
        _warn_of_near_twins(labels)
        return Targets(labels, labelled)
    table.refuse_any(column.words, column, place)
    return Targets(column.numbers[labelled], labelled)


def _labels(column: Column) -> Array:
    """As they were written, so that 1.1 and 1.10 stay apart. But 1.0 is the class 1."""
    spellings, first_rows, codes = np.unique(column.text.astype(str), return_index=True, return_inverse=True)
    labels = []
    for spelling, number in zip(spellings, column.numbers[first_rows], strict=True):
        is_whole = _WHOLE_NUMBER.fullmatch(spelling) and float(number).is_integer()
        labels.append(f"{number:.0f}" if is_whole else str(spelling))
    return np.array(labels)[codes]


def _warn_of_near_twins(labels: Array) -> None:
    """They stay apart, since A and a are two classes of letters."""
    seen: dict[str, str] = {}
    for label in np.unique(labels).tolist():
        twin = seen.setdefault(fold(label).removesuffix("."), label)
        if twin != label:
            logger.warning("the labels %r and %r are taken for two classes", twin, label)
            return


def _spells_one_number_in_two_ways(column: Column) -> bool:
    is_number = ~np.isnan(column.numbers)
    return len(np.unique(_labels(column)[is_number])) > len(np.unique(column.numbers[is_number]))


def targets_of_array(array: StoredArray, rows: int, layout: Layout) -> Targets:
    source = f"{array.file}: {array.name}"
    values = np.squeeze(array.whole())
    if values.ndim not in (1, 2) or len(values) != rows or values.dtype.kind not in "buifUS":
        raise ValueError(f"{source} holds {values.dtype} of shape {values.shape}, but the data have {rows:,} rows")
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8")
    if values.dtype.kind == "U":
        values = np.char.strip(values)
    return targets_of_values(values, source, layout)


def targets_of_values(values: Array, source: str, layout: Layout) -> Targets:
    if values.dtype.kind == "U":
        missing = np.isin(values, [""] if layout.unlabelled == "keep" else list(MISSING))
    else:
        missing = ~np.isfinite(values)
    missing = np.asarray(missing.reshape(len(values), -1).any(axis=1))
    if missing.any():
        row = int(np.argmax(missing))
        _allow_missing(f"{source}, row {row + 1}", str(values[row]), missing, layout)
    return Targets(values[~missing], ~missing)


def _allow_missing(where: str, written: str, missing: Array, layout: Layout) -> None:
    """NA can also be a class, such as North America, so its rows are not dropped unasked."""
    if missing.all():
        raise ValueError(f"{where}: the target is missing, here and in every row")
    if layout.unlabelled == "drop":
        logger.warning("left out %s of %s rows, whose target is missing", f"{missing.sum():,}", f"{len(missing):,}")
        return
    found = f"{written!r} is a missing target" if written else "the cell is empty"
    keep = ", or --unlabelled keep if it is a class" if written and layout.unlabelled is None else ""
    raise ValueError(f"{where}: {found}; give --unlabelled drop to leave out such rows ({missing.sum():,}){keep}")
