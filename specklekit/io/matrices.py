"""Transmission matrices in users' files: .npy, .npz, .mat of any version, and HDF5."""

import math
from pathlib import Path

import h5py
import numpy as np

from optics.media.medium import MAX_MATRIX_ENTRIES, Measured
from optics.rows import Array
from optics.simulator.modulator import Modulator
from specklekit.io.files import ARRAY_FILES, open_arrays, reading


def holds_matrix(path: Path) -> bool:
    """As opposed to a set-up, a recording or a model."""
    if not h5py.is_hdf5(path):
        return path.suffix.lower() in ARRAY_FILES
    with reading(path, "HDF5"), path.open("rb") as handle, h5py.File(handle, "r") as file:
        return "patterns" not in file and "readout" not in file


def read_matrix(path: Path, dataset: str | None = None, index: int | None = None) -> Array:
    """The complex matrix named ``dataset``, or else the file's only one. ``index`` picks from a stack of them."""
    with reading(path, "a .npy, .npz, .mat or HDF5 file with a matrix"), open_arrays(path) as arrays:
        names = [name for name, (shape, _) in arrays.items() if len(shape) in (2, 3) and sorted(shape)[-2] > 1]
        chosen = [name for name in arrays if name.lower() == (dataset or "matrix").lower().lstrip("/")]
        names = chosen if chosen or dataset else names
        if len(names) != 1:
            raise ValueError(f"it holds {', '.join(arrays) or 'nothing'}; name one of them as the dataset")
        shape, load = arrays[names[0]]
        if math.prod(shape) > MAX_MATRIX_ENTRIES:
            raise ValueError(f"{shape} is over the limit of {MAX_MATRIX_ENTRIES:,} entries")
        if len(shape) != 2 + (index is not None) or (index is not None and not 0 <= index < shape[0]):
            raise ValueError(
                f"{names[0]} has the shape {shape}; a stack, and only a stack, needs an index into its first axis"
            )
        values = np.asarray(load())
        values = values if index is None else values[index]
        if values.dtype.names:  # how MATLAB and others store complex numbers in HDF5
            values = values[values.dtype.names[0]] + 1j * values[values.dtype.names[-1]]
        if values.dtype.kind not in "buifc" or not (np.abs(values) < 1e15).all():
            raise ValueError(f"{names[0]} must hold finite numbers")
        return np.asarray(values, np.result_type(values.dtype, np.complex64))


def read_medium(path: Path, dataset: str | None, index: int | None, slm: Modulator) -> Measured:
    """A matrix, and with it the static light if the file is one of our own calibrations."""
    matrix = read_matrix(path, dataset, index)
    if not h5py.is_hdf5(path):
        return Measured(matrix)
    with reading(path, "a calibration"), h5py.File(path, "r") as file:
        if file.attrs.get("calibration") != b"MatrixReport":
            return Measured(matrix)
    from specklekit.io.calibrations import load_calibration  # it brings in SciPy, which other set-ups can do without

    report = load_calibration(path)
    if slm.modulation == "phase" and "conjugated" in report.undetermined and slm.levels != 2:
        raise ValueError(f"{path} was measured with real-valued patterns, so it cannot answer for phases")
    return Measured(matrix, report.reference, report.background)
