"""What MATLAB and HDF5 store in their own ways, as plain NumPy arrays: cells, structs, text and complex numbers."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from optics.rows import Array

_REAL = re.compile(r"r|re|real.*", re.IGNORECASE)
_IMAGINARY = re.compile(r"i|im|imag.*", re.IGNORECASE)


class Variable(NamedTuple):
    name: str
    shape: tuple[int, ...]
    load: Callable[[], Array]


def variables(file: Path) -> Iterator[Variable]:
    """Those of a .mat file before version 7.3. The field ``frames`` of a struct ``run`` is named ``run/frames``."""
    from scipy import io

    def load(name: str) -> Array:
        return _as_plain(io.loadmat(file, variable_names=[name], spmatrix=False)[name])

    for name, shape, matlab_class in io.whosmat(file):
        if matlab_class == "struct" and shape == (1, 1):
            yield from _fields(name, load(name))
        else:
            yield Variable(name, shape, functools.partial(load, name))


def _fields(name: str, struct: Array) -> Iterator[Variable]:
    for field in struct.dtype.names or ():
        values = struct[field].item()
        yield Variable(f"{name}/{field}", values.shape, functools.partial(_as_plain, values))


def _as_plain(values: Any) -> Array:
    if not isinstance(values, np.ndarray):  # loadmat gives nothing else but sparse arrays
        return np.asarray(values.toarray())
    if values.dtype == object:
        return _from_cells([np.asarray(cell) for cell in values.flat], values.shape)
    return np.asarray(values)


def _from_cells(cells: list[Array], shape: tuple[int, ...]) -> Array:
    """A cell array with one word or number in each cell, such as labels."""
    if any(cell.size > 1 for cell in cells):
        raise ValueError("it is a cell array of arrays; join them in MATLAB, as with cat(3, cells{:})")
    return np.array([cell.item() if cell.size else "" for cell in cells]).reshape(shape)


def hdf5_values(dataset: Any, index: tuple[slice, ...]) -> Array:
    """A slice of an HDF5 dataset, which may be a variable of a .mat file of version 7.3."""
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8")[index], str)
    values: Array = dataset[index]
    if h5py.check_ref_dtype(dataset.dtype):
        return _from_cells([_cell(dataset.file[reference]) for reference in values.flat], values.shape)
    if values.dtype.names:
        return _complex_by_name(values, values.dtype.names)
    return values


def _cell(dataset: Any) -> Array:
    if dataset.attrs.get("MATLAB_empty"):
        return np.empty(0)
    values: Array = dataset[()]
    if dataset.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array(values.astype("<u2").tobytes().decode("utf-16-le"))
    return values


def _complex_by_name(values: Array, fields: tuple[str, ...]) -> Array:
    """HDF5 stores a complex number as a record of two fields, in either order."""
    real = [field for field in fields if _REAL.fullmatch(field)]
    imaginary = [field for field in fields if _IMAGINARY.fullmatch(field)]
    if len(fields) != 2 or not real or not imaginary:
        raise ValueError(f"its records have the fields {', '.join(fields)}, and not real and imag")
    return np.asarray(values[real[0]] + 1j * values[imaginary[0]])
