"""The one way to name what is wanted from a file: ``FILE``, ``FILE:NAME``, ``FILE@AXIS`` or ``FILE:NAME@AXIS``.

It is part of the path and not an option, so that it serves a command with two files, a sweep and Python alike.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Location = str | os.PathLike[str]
"""A path, which may end in ``:NAME`` and ``@AXIS``."""


@dataclass(frozen=True)
class Address:
    """A file or folder, the array, sheet or column that is wanted from it, and the axis that counts the frames."""

    file: Path
    name: str | None = None
    axis: int | None = None

    def __str__(self) -> str:
        name = "" if self.name is None else f":{self.name}"
        axis = "" if self.axis is None else f"@{self.axis}"
        return f"{self.file}{name}{axis}"

    def __fspath__(self) -> str:
        return str(self)


def find(location: Location) -> Address | None:
    """None if there is no such file. A file whose own name holds ``:`` or ``@`` comes first."""
    if isinstance(location, Address):
        return location
    text = os.fspath(location)
    if _exists(text):
        return Address(Path(text))
    axis = None
    if ending := re.search(r"@(-?\d+)$", text):
        axis = int(ending[1])
        text = text[: ending.start()]
    if _exists(text):
        return Address(Path(text), axis=axis)
    file, _, name = text.rpartition(":")
    if not _exists(file):
        return None
    name = name.replace(os.sep, "/").strip("/")  # on Windows, a Path turns the slashes of an HDF5 name round
    return Address(Path(file), name or None, axis)


def locate(location: Location) -> Address:
    address = find(location)
    if address is None:
        raise ValueError(f"{os.fspath(location)}: no such file")
    return address


def _exists(path: str) -> bool:
    return os.path.exists(path)  # noqa: PTH110, since Path.exists raises on a long name and is true of an empty one


def fold(name: str) -> str:
    """A name without its letter case and its spacing, by which arrays, sheets and columns are matched."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def numbered_column(name: str, width: int) -> int | None:
    """The place that a number from 0, or from -1 backwards, stands for."""
    if name.removeprefix("-").isdecimal() and -width <= int(name) < width:
        return int(name) % width
    return None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a library makes of a bad file into one message."""
    if not path.is_file():
        raise ValueError(f"{path}: no such file")
    try:
        yield
    except Exception as error:  # the readers raise a dozen kinds between them
        reason = " ".join(str(error).split()) or type(error).__name__
        if "pickle" in reason:  # NumPy's advice to allow it is bad advice
            reason = "it holds something else"
        raise ValueError(f"cannot read {path} as {kind}: {reason}") from error
