"""Patterns, data and targets, from whichever kind of file holds them."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from optics.backend import Backend
from optics.rows import Array, LazyRows, Rows
from specklekit.io.files import ARRAY_FILES, open_arrays, reading
from specklekit.io.images import IMAGES, read_frames
from specklekit.io.matrices import holds_matrix
from specklekit.io.tables import Layout, Sheet, fold, read_table

_GUESS = Layout()
_KIND = "an array of numbers"


def _is_image(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in IMAGES


def _is_table(path: Path) -> bool:
    return not (_is_image(path) or path.suffix.lower() in ARRAY_FILES or h5py.is_hdf5(path))


def is_recording(path: Path) -> bool:
    return bool(h5py.is_hdf5(path)) and not holds_matrix(path)


def read_array(path: Path, names: Sequence[str] = (), but: str = "", layout: Layout = _GUESS) -> Rows:
    """A table, images, or the array with one of ``names``, or else the only one. A .npy is read as it is sliced."""
    if _is_image(path):
        return read_frames(path)
    if _is_table(path):
        sheet = read_table(path, layout)
        return sheet.numbers(_named_columns(sheet))
    with reading(path, _KIND), open_arrays(path) as arrays:
        others = [name for name in arrays if name != but]
        found = [name for wanted in names for name in others if fold(name) == fold(wanted)][:1] or others
        if len(found) != 1:
            raise ValueError(f"it holds {', '.join(others) or 'nothing'}; name one array {[*names, 'data'][0]!r}")
        shape, load = arrays[found[0]]
        if not shape:
            raise ValueError("it holds a single value")
        if path.suffix.lower() != ".npy":
            values = load()
            return np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    return LazyRows(shape, lambda start, stop: np.array(load()[start:stop]))  # mapping afresh frees the pages done


def read_patterns(path: Path, backend: Backend, layout: Layout = _GUESS) -> Rows:
    """Also one pattern alone, flat rows, MATLAB's (rows, columns, n), and images whose grey range is the SLM's."""
    values, shape = read_array(path, ["patterns"], layout=layout), tuple(backend.input_shape)
    if _is_image(path) and backend.modulation != "binary" and (grey := np.asarray(values)).dtype.kind == "u":
        top = np.iinfo(grey.dtype).max
        values = grey / np.float32(top if backend.modulation == "amplitude" else (top + 1) / math.tau)
    if values.shape[1:] == (math.prod(shape),):
        return LazyRows((values.shape[0], *shape), lambda start, stop: values[start:stop].reshape(-1, *shape))
    if values.shape == shape:
        return np.asarray(values[:])[None]
    if path.suffix.lower() == ".mat" and values.shape[:-1] == shape:
        if values.shape[1:] == shape:
            raise ValueError(f"{path} is a cube, so it is not clear which axis counts the patterns: save it as .npy")
        return np.moveaxis(values[:], -1, 0)
    return values


class Data(NamedTuple):
    values: Any
    targets: Array
    names: list[str] | None = None
    target_column: int | None = None
    """Where the targets stood among the inputs."""


def read_training(
    path: Path, target: str, layout: Layout = _GUESS, drop: Collection[str] = (), labels: bool = False
) -> Data:
    """``target`` names an array, a column or a file, or numbers a column from 0. ``labels`` allows any words."""
    if not _is_table(path) and not _is_image(path):
        with reading(path, _KIND), open_arrays(path) as arrays:
            inside = next((name for name in arrays if fold(name) == fold(target)), None)
        if inside and len(arrays) > 1:
            data = read_array(path, ["X", "data"], but=inside)
            return Data(data, _as_targets(read_array(path, [inside])[:], data.shape[0], f"{path}: {inside}"))
    sheet = _sheet(path, layout, [target, *drop])
    left_out = [_column(sheet, name, "--drop") for name in drop]
    if sheet.find(target) is None and Path(target).is_file():
        targets, place = read_targets(Path(target), len(sheet.values), layout, labels), None
    else:
        left_out.append(place := _column(sheet, target, "--target"))
        targets = _target_column(sheet, place, labels)
    columns = [column for column in _named_columns(sheet) if column not in left_out]
    if not columns:
        raise ValueError(f"{path} has no column but the target; if that is wrong, give --separator")
    names = sheet.names and [sheet.names[column] for column in columns]
    for name in names or []:
        sheet.find(name)  # two of one name could not be told apart later
    place = None if place is None or drop else sum(column < place for column in columns)
    return Data(sheet.numbers(columns, "; leave the column out with --drop"), targets, names, place)


def read_targets(path: Path, rows: int, layout: Layout = _GUESS, labels: bool = False) -> Array:
    if not _is_table(path):
        return _as_targets(read_array(path, ["y", "targets", "labels"])[:], rows, str(path))
    sheet = read_table(path, Layout(decimal=layout.decimal, separator=layout.separator))
    columns = _named_columns(sheet)
    targets = _target_column(sheet, columns[0], labels) if len(columns) == 1 else sheet.numbers(columns)
    has_heading = targets.dtype.kind == "U" and not sheet.names and (targets == targets[0]).sum() == 1
    return _as_targets(targets[1:] if has_heading and len(targets) == rows + 1 else targets, rows, str(path))


def read_inputs(path: Path, names: list[str] | None, width: int, target: int | None, layout: Layout = _GUESS) -> Rows:
    """Columns for a model: by name if both sides have names, else in order, less the ``target`` if it is there."""
    sheet = _sheet(path, layout, names or [])
    columns = _named_columns(sheet)
    if names and sheet.names:
        return sheet.numbers([_column(sheet, name, "the model") for name in names])
    if target is not None and len(columns) == width + 1:
        del columns[target]
    if len(columns) != width:
        raise ValueError(f"{path} has {len(columns)} columns, and the model takes {width}")
    return sheet.numbers(columns)


def _sheet(path: Path, layout: Layout, expected_names: Collection[str]) -> Sheet:
    if _is_table(path):
        return read_table(path, layout, expected_names)
    values = read_array(path, ["X", "data"])[:]
    if values.dtype.kind not in "buif" or not values.size:
        raise ValueError(f"{path} holds {values.dtype} of shape {values.shape}, and rows of real numbers are needed")
    values = values.reshape(len(values), -1)
    bad = np.flatnonzero(~np.isfinite(values).all(axis=0)).tolist()
    rows = {column: int(np.argmin(np.isfinite(values[:, column]))) for column in bad}
    return Sheet(str(path), values, words={column: {row: str(values[row, column])} for column, row in rows.items()})


def _named_columns(sheet: Sheet) -> list[int]:
    """A first column with no name is the index that pandas and R write. In sorted data it gives the labels away."""
    return list(range(bool(sheet.names and not sheet.names[0]), sheet.values.shape[1]))


def _column(sheet: Sheet, name: str, asker: str) -> int:
    width, found = sheet.values.shape[1], sheet.find(name)
    if found is not None:
        return found
    if asker.startswith("--") and name.removeprefix("-").isdecimal() and -width <= int(name) < width:
        return int(int(name) % width)
    known = ", ".join(sheet.names[:12]) + ", ..." * (width > 12) if sheet.names else f"numbered 0 to {width - 1}, or -1"
    raise ValueError(f"{asker} needs {name!r}, but {sheet.source} has no such column; its columns are {known}")


def _target_column(sheet: Sheet, column: int, labels: bool) -> Array:
    """A few words among numbers are taken for mistakes, unless they are said to be labels."""
    words = len(sheet.words.get(column, ()))
    return (
        sheet.labels(column) if words and (labels or 2 * words > len(sheet.values)) else sheet.numbers([column])[:, 0]
    )


def _as_targets(values: Array, rows: int, source: str) -> Array:
    values = np.squeeze(values)
    if values.ndim not in (1, 2) or len(values) != rows or values.dtype.kind not in "buifUS":
        raise ValueError(f"{source} holds {values.dtype} of shape {values.shape}, but the data have {rows:,} rows")
    return np.char.strip(values.astype(str)) if values.dtype.kind in "US" else values
