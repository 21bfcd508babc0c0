"""Users' arrays in, results out."""

import csv
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import tomli_w

from optics.rows import LazyRows, Rows

MAX_NPZ_BYTES = 2**32

Arrays = dict[str, tuple[tuple[int, ...], Callable[[], Any]]]
"""Each array's shape, and a function that loads it."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library makes of a bad file into one message."""
    if not path.is_file():
        raise ValueError(f"{path}: no such file")
    try:
        yield
    except Exception as error:  # the readers raise a dozen kinds between them
        reason = "it holds something else" if "pickle" in str(error) else " ".join(str(error).split())
        raise ValueError(f"cannot read {path} as {kind}: {reason}") from error


@contextmanager
def numpy_arrays(path: Path) -> Iterator[Arrays]:
    """What a .npy or .npz file holds."""
    found = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(found, np.ndarray):
        yield {path.stem: (found.shape, lambda: np.load(path, mmap_mode="r", allow_pickle=False))}
        return
    with found:
        if sum(member.file_size for member in found.zip.infolist()) > MAX_NPZ_BYTES:
            raise ValueError("it unpacks to more than 4.3 GB; save it as .npy, which has no limit")
        arrays = {name: np.asarray(found[name]) for name in found.files}
    yield {name: (array.shape, array.view) for name, array in arrays.items()}


def read_array(path: Path) -> Rows:
    """The array in a .npy file, read as it is sliced, or the one array (or that named "patterns") in a .npz."""
    with reading(path, "a .npy or .npz file of numbers"), numpy_arrays(path) as arrays:
        names = [name for name in arrays if name.lower() == "patterns"] or list(arrays)
        if len(names) != 1:
            raise ValueError(f"it holds {', '.join(arrays) or 'nothing'}; name one array 'patterns'")
        shape, load = arrays[names[0]]
    return LazyRows(shape, lambda start, stop: np.array(load()[start:stop]))  # mapping afresh frees the pages done


def require_new(path: Path | None) -> None:
    """Refuse an output that could not be written, before the work that fills it."""
    if path and os.path.lexists(path):
        raise ValueError(f"{path} exists and is never overwritten: choose another name")
    if path and not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")


def empty_folder(out: Path) -> Path:
    """``out`` if it is new or empty, and otherwise a new folder inside it."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file, and a folder is needed")
    candidates = itertools.chain([out], (out / f"run-{number}" for number in itertools.count(2)))
    folder = next(path for path in candidates if not path.exists() or (path == out and not any(out.iterdir())))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def to_json(result: Any) -> str:
    """Strict JSON, in which a number that is not finite becomes null."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(result), indent=2, allow_nan=False, default=str)


def to_toml(setup: dict[str, Any]) -> str:
    """With each list of numbers on one line, as a person would write it."""
    return re.sub(r"\[\n((?: +\d+,\n)+)\]", lambda found: f"[{' '.join(found[1].split())[:-1]}]", tomli_w.dumps(setup))


def write_csv(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers do not."""

    def cell(value: Any) -> Any:
        formula = isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value)
        return f"'{value}" if formula and not re.fullmatch(r"[+-][\d.]*", value) else value

    csv.writer(file, lineterminator="\n").writerows(map(cell, row) for row in itertools.chain([names], rows))


def write_new(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(text + "\n")
