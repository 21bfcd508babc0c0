"""Users' arrays in, results out."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from specklekit.io.address import reading
from specklekit.io.outputs import empty_folder, to_json, to_toml, write_csv, write_new
from specklekit.io.stored import stored_result

__all__ = ["empty_folder", "reading", "stored_result", "to_json", "to_toml", "write_csv", "write_new"]

ARRAY_FILES = ".npy", ".npz", ".mat"
MAX_NPZ_BYTES = 2**32
MAX_LOADED_VALUES = 2**30

Arrays = dict[str, tuple[tuple[int, ...], Callable[[], Any]]]
"""Each array's shape, and a function that loads it."""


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
