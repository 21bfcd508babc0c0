"""Results as JSON, TOML and CSV, and the folders that they go in."""

import csv
import itertools
import json
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import tomli_w

from devices.storage import new_file, require_writable

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-][\d.]*")
_LIST_OF_NUMBERS = re.compile(r"\[\n((?: +\d+,\n)+)\]")


def empty_folder(out: Path) -> Path:
    """``out`` if it is new or empty, and otherwise a new folder inside it."""
    require_writable(out)
    folder = out
    if out.exists() and any(out.iterdir()):
        numbered = (out / f"run-{number}" for number in itertools.count(2))
        folder = next(path for path in numbered if not path.exists())
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def to_json(result: Any) -> str:
    """Strict JSON, in which a number that is not finite becomes null."""
    return json.dumps(_finite(result), indent=2, allow_nan=False, default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def to_toml(setup: dict[str, Any]) -> str:
    """With each list of numbers on one line, as a person would write it."""

    def on_one_line(found: re.Match[str]) -> str:
        numbers = " ".join(found[1].split()).removesuffix(",")
        return f"[{numbers}]"

    return _LIST_OF_NUMBERS.sub(on_one_line, tomli_w.dumps(setup))


def write_csv(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers do not."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_inert, names))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def write_new(path: Path, text: str) -> None:
    with new_file(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")
