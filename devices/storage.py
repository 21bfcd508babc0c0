"""What all our HDF5 files have in common."""

import functools
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np


@functools.cache
def versions() -> dict[str, str]:
    """The software that a result depends on."""
    names = "specklekit", "numpy", "scipy", "numba", "h5py"
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in names}


def create_hdf5(path: Path) -> Any:
    """In the layout of HDF5 1.8, which has checksums on its headers. A damaged older one can crash its reader."""
    return h5py.File(path, "w", libver=("v108", "v108"))


def as_attribute(value: Any) -> np.bytes_:
    """JSON of fixed length, which those checksums cover. HDF5 keeps ordinary strings apart, and unchecked."""
    return np.bytes_(json.dumps(value))


def require_new(path: Path | None) -> None:
    """Refuse an output that could not be written, before the work that fills it."""
    if path and os.path.lexists(path):
        raise ValueError(f"{path} exists and is never overwritten: choose another name")
    if path and not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")


@contextmanager
def new_file(path: Path, writer: str = "") -> Iterator[Path]:
    """A draft to write, which takes the name ``path`` once it is whole. A sole ``writer`` reuses its dead drafts."""
    require_new(path)
    draft = path.with_name(f".{path.name}.{writer or os.getpid()}.draft")
    try:
        draft.unlink(missing_ok=True)
        yield draft
        try:
            path.hardlink_to(draft)  # unlike a rename, this never replaces a file
        except OSError:  # the name has just been taken, or the file system has no links, as on FAT
            require_new(path)
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
