"""The one way to write a file: as a hidden draft, which takes its name only once it is whole.

So a full disk, an error or Ctrl-C leaves nothing behind. Only a kill leaves the draft, and whoever next writes into
that folder clears it away. A live draft is told from a dead one by a lock, which dies with its process.
"""

import contextlib
import functools
import importlib.metadata
import io
import json
import os
import platform
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import h5py
import numpy as np

_DRAFT_NAME = ".specklekit-{}.draft"


@functools.cache
def versions() -> dict[str, str]:
    """The software that a result depends on."""
    names = "specklekit", "numpy", "scipy", "numba", "h5py"
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in names}


def require_writable(folder: Path) -> None:
    """Refuse a folder that could not be made or written into, before the work that fills it."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, and a folder is needed")
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as trial:
            trial.write(b"\0")
    except OSError as error:
        raise ValueError(f"cannot write into the folder {nearest}: {error.strerror}") from error


def require_new(path: Path | None) -> None:
    """Refuse an output that could not be written, before the work that fills it."""
    if path is None:
        return
    _require_free_name(path)
    require_folder_of(path)


def require_folder_of(path: Path) -> None:
    """Refuse a file whose folder is missing or read-only."""
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
    require_writable(path.parent)


def _require_free_name(path: Path) -> None:
    if os.path.lexists(path):
        raise ValueError(f"{path} exists and is never overwritten: choose another name")


@contextmanager
def new_file(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """An empty draft to write, which takes the name ``path`` when the block ends without an error.

    An existing file is refused, unless ``replace`` says that it is our own. It then stays whole until the new one is.
    """
    if not replace:
        _require_free_name(path)
    clear_dead_drafts(path.parent)  # first, since they may be what fills the disk
    require_folder_of(path)
    draft = path.with_name(_DRAFT_NAME.format(secrets.token_hex(8)))
    try:
        with _lock_of(draft):
            draft.touch()
            yield draft
            _confirm_written(draft)
            _publish(draft, path, replace)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror or f"cannot write it: {error}", str(path)) from error
    finally:
        _remove(draft)


def write_text(path: Path, text: str, *, replace: bool = False) -> None:
    """As UTF-8, through `new_file`."""
    with new_file(path, replace=replace) as draft:
        draft.write_bytes(text.encode())


def clear_dead_drafts(folder: Path) -> None:
    """Remove the drafts whose writers were killed."""
    for draft in folder.glob(_DRAFT_NAME.format("*")):
        with contextlib.suppress(OSError):  # its writer lives, or it is another user's
            with _lock_of(draft):
                pass
            _remove(draft)


def _confirm_written(draft: Path) -> None:
    """NumPy does not notice if the last kilobytes of an array find no room. But then nor does one more byte."""
    with draft.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.write(b"\0")
        file.truncate(size)
        os.fsync(file.fileno())  # a network disk may say only now that it is full


def _publish(draft: Path, path: Path, replace: bool) -> None:
    if replace:
        draft.replace(path)
        return
    try:
        path.hardlink_to(draft)  # unlike a rename, this never replaces a file
    except OSError:  # the name has just been taken, or the file system has no links, as on FAT
        _require_free_name(path)
        draft.rename(path)


def _lock_of(draft: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(draft.with_suffix(".lock"), blocking=False)


def _remove(draft: Path) -> None:
    draft.unlink(missing_ok=True)
    draft.with_suffix(".lock").unlink(missing_ok=True)


class _UnfailingFile(io.FileIO):
    """A file for HDF5, which crashes the process if it sees a write fail.

    From the first failure on, writes are kept in memory, so that HDF5 can go on and close in good order.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: BaseException | None = None
        self._kept: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        start = self.tell()
        data = memoryview(data).cast("B")
        try:
            written = 0
            while written < len(data) and self.failure is None:
                written += super().write(data[written:])
        except BaseException as failure:  # Ctrl-C must not reach HDF5 either
            self.failure = failure
        if self.failure:
            self._kept.append((start, bytes(data)))
            self.seek(start + len(data))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        buffer = memoryview(buffer).cast("B")
        buffer[:] = self.read(len(buffer)).ljust(len(buffer), b"\0")
        for offset, data in self._kept:
            first = max(start, offset)
            last = min(start + len(buffer), offset + len(data))
            if first < last:
                buffer[first - start : last - start] = data[first - offset : last - offset]
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as failure:
            self.failure = self.failure or failure
            return size or 0


class NewHdf5(h5py.File):  # type: ignore[misc]
    """In the layout of HDF5 1.8, which has checksums on its headers. A damaged older one can crash its reader."""

    def __init__(self, target: _UnfailingFile) -> None:
        super().__init__(target, "w", libver=("v108", "v108"))
        self._target = target

    def stop_if_full(self) -> None:
        """Raise the error of a write that failed. Call it between the blocks of what does not fit in memory."""
        if self._target.failure:
            raise self._target.failure


@contextmanager
def create_hdf5(draft: Path) -> Iterator[NewHdf5]:
    """An `h5py.File` to fill. A full disk is an `OSError` at the end of the block."""
    with _UnfailingFile(draft) as target:
        with NewHdf5(target) as file:
            yield file
        file.stop_if_full()


def as_attribute(value: Any) -> np.bytes_:
    """JSON of fixed length, which the headers' checksums cover. HDF5 keeps ordinary strings apart, and unchecked."""
    return np.bytes_(json.dumps(value))
