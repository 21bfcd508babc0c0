"""Transmission matrices in users' files: .npy, .npz, .mat of any version, and HDF5."""

import dataclasses
import math
from pathlib import Path

import h5py
import numpy as np

from optics.media.medium import MAX_MATRIX_ENTRIES, Measured
from optics.rows import Array
from optics.simulator.modulator import Modulator
from specklekit.io.address import Address, Location, locate, reading
from specklekit.io.arrays import choose_array
from specklekit.io.kinds import Kind, kind_of, require_kind

_MATRIX_FILES = Kind.ARRAY, Kind.CALIBRATION
_LARGEST_ENTRY = 1e15  # its square, summed over the segments, still fits float32


def holds_matrix(location: Location) -> bool:
    """As opposed to a set-up, a recording or a model."""
    return kind_of(location) in _MATRIX_FILES


def read_matrix(location: Location, dataset: str | None = None, index: int | None = None) -> Array:
    """The complex matrix named ``dataset``, or else the file's only one. ``index`` picks from a stack of them."""
    address = locate(location)
    require_kind(address, *_MATRIX_FILES, needed="a .npy, .npz, .mat or HDF5 file with a matrix")
    if dataset is not None:
        address = dataclasses.replace(address, name=dataset)
    values = _one_matrix(address, index)
    if values.dtype.kind not in "buifc" or not (np.abs(values) < _LARGEST_ENTRY).all():
        raise ValueError(f"{address} must hold finite numbers")
    return np.asarray(values, np.result_type(values.dtype, np.complex64))


def _one_matrix(address: Address, index: int | None) -> Array:
    array = choose_array(address, ["matrix"], least_axes=2)
    rows = array.rows(address.axis or 0)
    is_stack = len(rows.shape) == 3 and index is not None and 0 <= index < len(rows)
    is_matrix = len(rows.shape) == 2 and index is None
    if not is_stack and not is_matrix:
        raise ValueError(
            f"{address.file}: {array.name} has the shape {array.shape}; a stack, and only a stack, needs an index "
            "into its first axis, or into the axis that FILE@AXIS names"
        )
    if math.prod(rows.shape[-2:]) > MAX_MATRIX_ENTRIES:
        raise ValueError(f"{address.file}: {array.shape} is over the limit of {MAX_MATRIX_ENTRIES:,} entries")
    return rows[:] if index is None else rows[index]


def read_medium(location: Location, dataset: str | None, index: int | None, slm: Modulator) -> Measured:
    """A matrix, and with it the static light if the file is one of our own calibrations."""
    matrix = read_matrix(location, dataset, index)
    file = locate(location).file
    if not _is_measured_matrix(file):
        return Measured(matrix)
    from specklekit.io.calibrations import load_calibration  # it brings in SciPy, which other set-ups can do without

    report = load_calibration(file)
    if slm.modulation == "phase" and "conjugated" in report.undetermined and slm.levels != 2:
        raise ValueError(f"{file} was measured with real-valued patterns, so it cannot answer for phases")
    return Measured(matrix, report.reference, report.background)


def _is_measured_matrix(file: Path) -> bool:
    if kind_of(file) is not Kind.CALIBRATION:
        return False
    with reading(file, "a calibration"), h5py.File(file, "r") as content:
        return bool(content.attrs["calibration"] == b"MatrixReport")
