"""What the text of one cell means."""

import math
import re

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "NULL", "null"})
FLAGS = {"true": 1.0, "false": 0.0}

_MINUS = "\N{MINUS SIGN}"
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)"
    return re.compile(rf"[+{_MINUS}-]?(?=[{decimal}]?\d){whole}(?:[{decimal}]\d*)?(?:[eE][+{_MINUS}-]?\d+)?")


# Until the decimal mark is known, a comma is not taken to part thousands.
_NUMBERS = {
    ".": _number_pattern(".", "," + _SPACERS),
    ",": _number_pattern(",", "." + _SPACERS),
    None: _number_pattern(".", _SPACERS),
}
_TO_PYTHON = {
    ".": str.maketrans(_MINUS, "-", "," + _SPACERS),
    ",": str.maketrans(_MINUS + ",", "-.", "." + _SPACERS),
}


def to_number(cell: str, decimal: str | None) -> float:
    """NaN unless it is a finite number with this decimal mark."""
    if not _NUMBERS[decimal].fullmatch(cell):
        return math.nan
    value = float(cell.translate(_TO_PYTHON[decimal or "."]))
    return value if math.isfinite(value) else math.nan


def decimal_marks(cell: str) -> list[str]:
    """The marks with which this is a number: both for 12 and for 1,234, and none for a word."""
    return [mark for mark in ".," if _NUMBERS[mark].fullmatch(cell)]


def is_number(cell: str) -> bool:
    return bool(_NUMBERS["."].fullmatch(cell) or _NUMBERS[","].fullmatch(cell))


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in FLAGS


def is_word(cell: str) -> bool:
    return cell not in MISSING and not is_value(cell)
