"""Opening one of our own HDF5 results."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from specklekit.io.address import reading
from specklekit.io.kinds import MARKS, kind_of

MAX_STORED_VALUES = 2**30


@contextmanager
def stored_result(path: Path, kind: str, newest: int) -> Iterator[Any]:
    """The open file, which has a root attribute named after its ``kind`` and a format version up to ``newest``."""
    found = kind_of(path)
    if found is not MARKS[kind]:
        raise ValueError(f"{path} is {found.value}, and this needs {MARKS[kind].value}")
    with reading(path, f"a specklekit {kind}"), h5py.File(path, "r") as file:
        _check(file, newest)
        yield file


def _check(file: Any, newest: int) -> None:
    version = file.attrs["format_version"]
    if version > newest:
        raise ValueError(f"it has format version {version}; upgrade specklekit")
    sizes = []

    def note_size(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            sizes.append(math.prod(item.shape))

    file.visititems(note_size)
    if sum(sizes) > MAX_STORED_VALUES:
        raise ValueError("it is too large")
