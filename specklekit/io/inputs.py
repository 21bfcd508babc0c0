"""Data to learn from and to predict for, from whichever kind of file holds them."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from optics.rows import Array, LazyRows, Rows
from specklekit.io.address import Address, Location, find, locate, numbered_column
from specklekit.io.arrays import StoredArray, choose_array, find_array, list_arrays
from specklekit.io.frames import frame_axis
from specklekit.io.kinds import ARRAYS_AND_IMAGES, TABLES, Kind, kind_of, require_kind
from specklekit.io.measured import why_measured
from specklekit.io.pictures import has_class_folders, open_pictures
from specklekit.io.tables import Layout
from specklekit.io.targets import (
    USUAL_NAMES,
    Targets,
    possible_counts,
    targets_of_array,
    targets_of_column,
    targets_of_file,
    targets_of_values,
)

if TYPE_CHECKING:
    import pandas as pd

_FOUND = Layout()
_DATA_NAMES = "X", "data", "frames"
_HELD_VALUES = 2**24  # fewer are loaded at once, and more stay on disk until they are sliced


class Data(NamedTuple):
    values: pd.DataFrame | Rows
    """A table's columns, with words and missing values as they are. Arrays and images keep their shape."""
    targets: Array
    names: list[str] | None = None
    target_column: int | None = None
    """Where the targets stood among the inputs."""
    measured: str | None = None
    """What suggests that the values are camera frames, which have been through optics already."""


def is_recording(location: Location) -> bool:
    return kind_of(location) is Kind.RECORDING


def _data_kind(address: Address) -> Kind:
    return require_kind(address, *TABLES, *ARRAYS_AND_IMAGES, needed="data, as a table, arrays or images")


def read_array(location: Location, names: Sequence[str] = (), layout: Layout = _FOUND) -> Rows:
    """A table of numbers, images, or the array with one of ``names``, or else the only one."""
    address = locate(location)
    kind = _data_kind(address)
    if kind in TABLES:
        from specklekit.io.tables.reader import read_numbers

        return read_numbers(address, layout, one_column_likely=True)
    if kind is Kind.ARRAY:
        return choose_array(address, [*names, "data"]).rows(address.axis or 0)
    return open_pictures(address).rows()


def read_targets(location: Location, rows: int, layout: Layout = _FOUND, task: str | None = None) -> Array:
    """One for each of ``rows``, such as the frames of a recording."""
    address = locate(location)
    targets = targets_of_file(address, rows, layout, task)
    if not targets.labelled.all():
        raise ValueError(f"{address} lacks targets, and the frames of a recording cannot be left out")
    return targets.values


def read_training(
    location: Location,
    target: str | None,
    layout: Layout = _FOUND,
    drop: Collection[str] = (),
    task: str | None = None,
) -> Data:
    """``target`` names a column, an array or a file, or numbers a column from 0. Folders of classes need none."""
    address = locate(location)
    kind = _data_kind(address)
    if kind in TABLES:
        return _training_table(address, _given(target), layout, drop, task)
    if kind is Kind.ARRAY:
        values, targets, name = _arrays_with_targets(address, target, layout)
    else:
        values, targets, name = _pictures_with_targets(address, target)
    values = _real_numbers(values, address)
    if targets is None and (target_file := _target_file(_given(target))):
        targets = targets_of_file(target_file, len(values), layout, task)
    if targets is None or drop:
        return _training_columns(address, _flat(values), targets or _given(target), layout, drop)
    return Data(_held(_labelled(values, targets.labelled)), targets.values, measured=why_measured(values, name))


class _Opened(NamedTuple):
    values: LazyRows
    targets: Targets | None
    """If the same file or folder has them."""
    name: str = ""
    """Of the array."""


def _arrays_with_targets(address: Address, target: str | None, layout: Layout) -> _Opened:
    beside = _targets_beside(address, target)
    array = choose_array(address, _DATA_NAMES, least_axes=2, but=beside.name if beside else None)
    counts: Sequence[int] = beside.shape if beside else ()
    if not beside and array.from_matlab and (target_file := _target_file(_given(target))):
        counts = possible_counts(target_file, layout)
    values = array.rows(frame_axis(address, array, counts))
    return _Opened(values, targets_of_array(beside, len(values), layout) if beside else None, array.name)


def _pictures_with_targets(address: Address, target: str | None) -> _Opened:
    pictures = open_pictures(address)
    values = pictures.rows(pictures.in_colour())
    if target is None and has_class_folders(address.file):
        return _Opened(values, Targets(pictures.folder_names(), np.ones(len(values), bool)))
    return _Opened(values, None)


def _target_file(target: str) -> Address | None:
    address = find(target)
    return address if address and not address.file.is_dir() else None


def _given(target: str | None) -> str:
    if target is None:
        raise ValueError("give --target: a column, an array or a file. Only a folder for each class needs none")
    return target


def _training_table(address: Address, target: str, layout: Layout, drop: Collection[str], task: str | None) -> Data:
    from specklekit.io.tables.reader import read_table

    table = read_table(address, layout, [target, *drop])
    left_out = [table.place_of(name, "--drop", by_number=True) for name in drop]
    target_file = _target_file(target) if table.find(target) is None else None
    target_place = None
    if target_file:
        targets = targets_of_file(target_file, table.count, layout, task)
    else:
        target_place = table.place_of(target, "--target", by_number=True)
        left_out.append(target_place)
        targets = targets_of_column(table, target_place, layout, task)
    places = [place for place in table.columns if place not in left_out]
    if not places:
        raise ValueError(f"{address} has no column but the target; if that is wrong, give --separator")
    names = [table.names[place] for place in places] if table.names else None
    for name in _repeated(names or []):
        table.find(name)  # which refuses it, since the two could not be told apart later
    values = table.inputs(places)
    if not targets.labelled.all():
        values = values[targets.labelled].reset_index(drop=True)
    among_inputs = None if target_place is None or drop else sum(place < target_place for place in places)
    return Data(values, targets.values, names, among_inputs)


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _training_columns(
    address: Address, values: Array, target: Targets | str, layout: Layout, drop: Collection[str]
) -> Data:
    """An array as a table whose columns have numbers."""
    left_out = [_array_column(address, values, name, "--drop") for name in drop]
    target_place = None
    if isinstance(target, str):
        target_place = _array_column(address, values, target, "--target")
        left_out.append(target_place)
        target = targets_of_values(values[:, target_place], str(address), layout)
    inputs = np.delete(values, left_out, axis=1)
    if not inputs.size:
        raise ValueError(f"{address} has no column but the target")
    return Data(inputs[target.labelled], target.values, None, None if drop else target_place)


def _array_column(address: Address, values: Array, name: str, asker: str) -> int:
    width = values.shape[1]
    place = numbered_column(name, width)
    if place is None:
        raise ValueError(
            f"{asker} needs {name!r}, but there is no such file, and {address} has no such array or column; "
            f"its columns are numbered 0 to {width - 1}, or -1"
        )
    return place


def _targets_beside(address: Address, target: str | None) -> StoredArray | None:
    arrays = list_arrays(address.file)
    if len(arrays) < 2:
        return None
    found = (find_array(arrays, name) for name in (USUAL_NAMES if target is None else [target]))
    return next(filter(None, found), None)


def read_inputs(
    location: Location,
    names: list[str] | None,
    width: int,
    target: int | None,
    layout: Layout = _FOUND,
    words: Collection[int] = (),
) -> pd.DataFrame | Rows:
    """Columns for a model: by name if both sides have names, else in order, less the ``target`` if it is there.

    ``words`` are the places, among the model's columns, of those that hold words.
    """
    address = locate(location)
    kind = _data_kind(address)
    if kind in TABLES:
        from specklekit.io.tables.reader import read_table

        table = read_table(address, layout, names or [], one_column_likely=width == 1 and target is None)
        if names and table.names:
            return table.inputs([table.place_of(name, "the model", by_number=False) for name in names], words)
        return table.inputs(_in_order(address, table.columns, width, target), words)
    if kind is Kind.ARRAY:
        array = choose_array(address, _DATA_NAMES, least_axes=2)
        values = array.rows(_axis_leaving(width, address, array))
    else:
        pictures = open_pictures(address)
        values = pictures.rows(colour=3 * math.prod(pictures.size) == width)
    values = _real_numbers(values, address)
    own_width = math.prod(values.shape[1:])
    if own_width == width:
        return _held(values)
    places = _in_order(address, list(range(own_width)), width, target)
    return _flat(values)[:, places]


def _axis_leaving(width: int, address: Address, array: StoredArray) -> int:
    if len(array.shape) < 3:
        return address.axis or 0
    return frame_axis(address, array, [math.prod(array.shape) // width])


def _in_order(address: Address, places: list[int], width: int, target: int | None) -> list[int]:
    if target is not None and len(places) == width + 1:
        return places[:target] + places[target + 1 :]
    if len(places) != width:
        raise ValueError(f"{address} has {len(places)} columns, and the model takes {width}")
    return places


def _real_numbers(values: LazyRows, address: Address) -> LazyRows:
    """NaN is a missing value, and stays."""
    dtype = values[:1].dtype
    if dtype.kind not in "buif" or not math.prod(values.shape):
        raise ValueError(f"{address} holds {dtype} of shape {values.shape}, and rows of real numbers are needed")
    row_shape = values.shape[1:] or (1,)

    def read(start: int, stop: int) -> Array:
        block = values[start:stop].reshape(-1, *row_shape)
        if dtype.kind == "f" and np.isinf(block).any():
            row = start + np.argwhere(np.isinf(block))[0, 0]
            raise ValueError(f"{address}, row {row + 1}: 'inf' is not a number")
        return block

    return LazyRows((len(values), *row_shape), read)


def _labelled(values: LazyRows, labelled: Array) -> LazyRows:
    if labelled.all():
        return values
    kept = np.flatnonzero(labelled)

    def read(start: int, stop: int) -> Array:
        if start == stop:
            return values[:0]
        rows = kept[start:stop]
        span = values[int(rows[0]) : int(rows[-1]) + 1]
        return np.asarray(span[rows - rows[0]])

    return LazyRows((len(kept), *values.shape[1:]), read)


def _held(values: LazyRows) -> Rows:
    return values[:] if math.prod(values.shape) <= _HELD_VALUES else values


def _flat(values: LazyRows) -> Array:
    return values[:].reshape(len(values), -1)
