"""The arrays in a .npy, .npz, .mat or HDF5 file, each read as it is sliced where the format allows.

No file stays open between two slices, so nothing has to be closed.
"""

import functools
import math
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from optics.rows import Array, LazyRows, blocks
from specklekit.io.address import Address, fold, reading
from specklekit.io.matlab import hdf5_values, variables

MAX_LOADED_VALUES = 2**30
_HELD_BYTES = 2**26  # a larger member of a .npz is unpacked to a scratch file, and not into memory
_MAPPED_BYTES = 2**26  # the pages of a mapped file count as memory until the map is closed
_KIND = "a file of arrays"

Index = tuple[slice, ...]


@dataclass(frozen=True)
class StoredArray:
    """One array of a file. ``read`` takes a slice for each axis."""

    file: Path
    name: str
    shape: tuple[int, ...]
    read: Callable[[Index], Array]

    @property
    def from_matlab(self) -> bool:
        return self.file.suffix.lower() == ".mat"

    def whole(self) -> Array:
        return self._checked_read((slice(None),) * len(self.shape), math.prod(self.shape))

    def rows(self, axis: int = 0) -> LazyRows:
        """With ``axis`` first."""
        if not -len(self.shape) <= axis < len(self.shape):
            raise ValueError(f"{self.file}: {self.name} has the shape {self.shape}, and so no axis {axis}")
        axis %= len(self.shape)
        row_shape = self.shape[:axis] + self.shape[axis + 1 :]

        def read(start: int, stop: int) -> Array:
            index = [slice(None)] * len(self.shape)
            index[axis] = slice(start, stop)
            values = self._checked_read(tuple(index), (stop - start) * math.prod(row_shape))
            return np.ascontiguousarray(np.moveaxis(values, axis, 0))

        return LazyRows((self.shape[axis], *row_shape), read)

    def _checked_read(self, index: Index, size: int) -> Array:
        with reading(self.file, _KIND):
            # The other formats are compressed, so a small file can claim any size.
            if size > MAX_LOADED_VALUES and self.file.suffix.lower() != ".npy":
                raise ValueError(f"{self.shape} is over the limit of {MAX_LOADED_VALUES:,} values; .npy has no limit")
            values = self.read(index)
            return values.astype(values.dtype.newbyteorder("="), copy=False)


def list_arrays(file: Path) -> dict[str, StoredArray]:
    """By name. Only headers are read."""
    with reading(file, _KIND):
        if h5py.is_hdf5(file):
            arrays = _hdf5_arrays(file)
        elif file.suffix.lower() == ".mat":
            arrays = [_held(file, *variable) for variable in variables(file)]
        elif _is_npy(file):
            arrays = [_npy_array(file)]
        else:
            arrays = _npz_arrays(file)
    return {array.name: array for array in arrays}


def find_array(arrays: dict[str, StoredArray], name: str) -> StoredArray | None:
    """In any letter case, and in any group if only one has it."""
    name = name.strip("/")
    if name in arrays:
        return arrays[name]
    found = [own for own in arrays if fold(own) == fold(name)]
    found = found or [own for own in arrays if fold(own).endswith(f"/{fold(name)}")]
    return arrays[found[0]] if len(found) == 1 else None


def choose_array(
    address: Address, usual_names: Sequence[str], least_axes: int = 1, but: str | None = None
) -> StoredArray:
    """The array that the address names, or else one with a usual name, or else the only one with ``least_axes``."""
    arrays = list_arrays(address.file)
    listing = ", ".join(arrays) or "nothing"
    if address.name is not None:
        named = find_array(arrays, address.name)
        if named is None:
            raise ValueError(f"{address.file} has no array {address.name!r}; it holds {listing}")
        return named
    others = {name: array for name, array in arrays.items() if name != but}
    for name in usual_names:
        if usual := find_array(others, name):
            return usual
    candidates = list(others.values())
    # MATLAB gives even a single number two axes, so only axes longer than 1 count.
    fitting = [array for array in candidates if sum(length > 1 for length in array.shape) >= least_axes]
    candidates = fitting or candidates
    if not candidates:
        raise ValueError(f"{address.file} holds no array to read")
    if len(candidates) > 1:
        raise ValueError(f"{address.file} holds {listing}; name one, as in {address.file}:{candidates[0].name}")
    return candidates[0]


def _held(file: Path, name: str, shape: tuple[int, ...], load: Callable[[], Array]) -> StoredArray:
    """An array that can only be loaded whole, which happens at the first slice."""
    loaded = functools.cache(load)

    def read(index: Index) -> Array:
        if math.prod(shape) > MAX_LOADED_VALUES:
            raise ValueError(f"{shape} is over the limit of {MAX_LOADED_VALUES:,} values; .npy has no limit")
        return np.asarray(loaded()[index])

    return StoredArray(file, name, shape, read)


def _hdf5_arrays(file: Path) -> list[StoredArray]:
    arrays = []

    def note(name: str, item: Any) -> None:
        is_internal = name.startswith("#")  # where MATLAB keeps the contents of its cells
        if isinstance(item, h5py.Dataset) and item.shape and not is_internal:
            arrays.append(_hdf5_array(file, name, item))

    # Through a file object HDF5 takes no lock, and does not clash with a viewer's open handle.
    with file.open("rb") as handle, h5py.File(handle, "r") as content:
        content.visititems(note)
    return arrays


def _hdf5_array(file: Path, name: str, dataset: Any) -> StoredArray:
    reversed_axes = "MATLAB_class" in dataset.attrs
    # A dataset whose values lie in other files can be read only if HDF5 knows where this one is.
    is_spread_out = dataset.is_virtual or dataset.external is not None

    def read(index: Index) -> Array:
        with file.open("rb") as handle, h5py.File(file if is_spread_out else handle, "r") as content:
            if reversed_axes:
                return hdf5_values(content[name], index[::-1]).T
            return hdf5_values(content[name], index)

    return StoredArray(file, name, dataset.shape[::-1] if reversed_axes else dataset.shape, read)


def _is_npy(file: Path) -> bool:
    with file.open("rb") as handle:
        return handle.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


@dataclass(frozen=True)
class _NpyHeader:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    offset: int

    @classmethod
    def read(cls, handle: IO[bytes]) -> _NpyHeader:
        if np.lib.format.read_magic(handle) == (1, 0):
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(handle)
        else:
            shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(handle)
        return cls(shape, fortran_order, dtype, handle.tell())

    def refuse_objects(self) -> None:
        if self.dtype.hasobject:
            raise ValueError("it holds Python objects, which are never loaded; save numbers, or text with astype(str)")

    def slice_of(self, source: Path | IO[bytes], index: Index) -> Array:
        self.refuse_objects()
        if self.fortran_order:
            return read_mapped(source, self.dtype, self.offset, self.shape[::-1], index[::-1]).T
        return read_mapped(source, self.dtype, self.offset, self.shape, index)


def read_mapped(
    source: Path | IO[bytes], dtype: np.dtype[Any], offset: int, shape: tuple[int, ...], index: Index
) -> Array:
    """A slice of C-ordered values in a file. It is mapped afresh for each strip, which frees the pages done."""
    wanted = [range(length)[part] for length, part in zip(shape, index, strict=True)]
    values = np.empty([len(part) for part in wanted], dtype)
    if not values.size:
        return values
    if not shape:
        return np.array(np.memmap(source, dtype, "r", offset, shape))
    first = wanted[0].start
    rows_in_strip = max(1, _MAPPED_BYTES // (math.prod(shape[1:]) * dtype.itemsize))
    for strip in blocks(wanted[0].stop, rows_in_strip, first):
        mapped = np.memmap(source, dtype, "r", offset, shape)
        values[strip.start - first : strip.stop - first] = mapped[(strip, *index[1:])]
    return values


def _npy_array(file: Path) -> StoredArray:
    with file.open("rb") as handle:
        header = _NpyHeader.read(handle)
    header.refuse_objects()
    promised = header.offset + math.prod(header.shape) * header.dtype.itemsize
    if file.stat().st_size < promised:
        raise ValueError(f"it is cut short, at {file.stat().st_size:,} of {promised:,} bytes")
    return StoredArray(file, file.stem, header.shape, functools.partial(header.slice_of, file))


def _npz_arrays(file: Path) -> list[StoredArray]:
    arrays = []
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as handle:
                header = _NpyHeader.read(handle)
            name = member.filename.removesuffix(".npy")
            arrays.append(StoredArray(file, name, header.shape, _NpzMember(file, member, header).read))
    return arrays


class _NpzMember:
    """Compressed data can only be read from its start, so it is unpacked once, at the first slice."""

    def __init__(self, file: Path, member: zipfile.ZipInfo, header: _NpyHeader) -> None:
        self._file = file
        self._member = member
        self._header = header

    def read(self, index: Index) -> Array:
        if self._member.file_size > _HELD_BYTES or self._header.dtype.hasobject:
            return self._header.slice_of(self._scratch, index)
        return np.asarray(self._values[index])

    @functools.cached_property
    def _values(self) -> Array:
        with zipfile.ZipFile(self._file) as archive, archive.open(self._member) as handle:
            return np.lib.format.read_array(handle, allow_pickle=False)

    @functools.cached_property
    def _scratch(self) -> IO[bytes]:
        needed = self._member.file_size
        if needed > shutil.disk_usage(tempfile.gettempdir()).free:
            raise ValueError(f"it unpacks to {needed / 1e6:,.0f} MB, more than {tempfile.gettempdir()} has room for")
        scratch = tempfile.TemporaryFile()  # noqa: SIM115, as it lives as long as this object
        weakref.finalize(self, scratch.close)
        with zipfile.ZipFile(self._file) as archive, archive.open(self._member) as handle:
            shutil.copyfileobj(handle, scratch)
        scratch.flush()
        return scratch
