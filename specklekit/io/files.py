"""Users' arrays in, results out."""

import csv
import functools
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import h5py
import numpy as np
import tomli_w

from devices.storage import new_file

ARRAY_FILES = ".npy", ".npz", ".mat"
MAX_NPZ_BYTES = 2**32
MAX_LOADED_VALUES = 2**30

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
def open_arrays(path: Path) -> Iterator[Arrays]:
    """What a .npy, .npz, .mat or HDF5 file holds."""

    def bounded(shape: tuple[int, ...], load: Callable[[], Any]) -> tuple[tuple[int, ...], Callable[[], Any]]:
        def checked() -> Any:
            if math.prod(shape) > MAX_LOADED_VALUES:
                raise ValueError(f"{shape} is over the limit of {MAX_LOADED_VALUES:,} values; .npy has no limit")
            return load()

        return shape, checked

    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            found: Arrays = {}

            def note(name: str, item: Any) -> None:
                if isinstance(item, h5py.Dataset) and item.shape and not name.startswith("#"):
                    step = -1 if "MATLAB_class" in item.attrs else 1  # MATLAB stores its axes in reverse
                    found[name] = bounded(item.shape[::step], lambda: item[()].transpose(range(item.ndim)[::step]))

            file.visititems(note)
            yield found
    elif path.suffix.lower() == ".mat":
        from scipy import io

        def load(name: str) -> Any:
            return io.loadmat(path, variable_names=[name])[name]

        yield {name: bounded(shape, functools.partial(load, name)) for name, shape, _ in io.whosmat(path)}
    elif isinstance(archive := np.load(path, mmap_mode="r", allow_pickle=False), np.ndarray):
        yield {path.stem: (archive.shape, lambda: np.load(path, mmap_mode="r", allow_pickle=False))}
    else:
        with archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_NPZ_BYTES:
                raise ValueError("it unpacks to more than 4.3 GB; save it as .npy, which has no limit")
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
        yield {name: (array.shape, array.view) for name, array in arrays.items()}


@contextmanager
def stored_result(path: Path, kind: str, newest: int) -> Iterator[Any]:
    """One of our own HDF5 results, which has a root attribute named after its ``kind``."""
    with reading(path, f"a specklekit {kind}"), h5py.File(path, "r") as file:
        if kind not in file.attrs:
            raise ValueError("it holds something else")
        if file.attrs["format_version"] > newest:
            raise ValueError(f"it has format version {file.attrs['format_version']}; upgrade specklekit")
        sizes: list[int] = []
        file.visititems(lambda name, item: sizes.append(math.prod(getattr(item, "shape", ()))))
        if sum(sizes) > MAX_LOADED_VALUES:
            raise ValueError("it is too large")
        yield file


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
    with new_file(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")
