"""An HDF5 file, open for reading, that threads, forked children and pickled copies can all use."""

import io
import os
from pathlib import Path
from typing import Any

import h5py


class _OwnPosition:
    """A file that a forked child opens anew. The one that it inherits shares its position with the parent.

    Threads need nothing here, since h5py lets one in at a time.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._process = os.getpid()
        self._file = io.FileIO(path)
        self.status = os.fstat(self._file.fileno())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if self._process != os.getpid():  # HDF5 seeks before every read
            self._file.close()
            self._file = io.FileIO(self._path)
            if not os.path.samestat(self.status, os.fstat(self._file.fileno())):
                raise ValueError(f"{self._path} has been replaced since it was opened")
            self._process = os.getpid()
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size)

    def readinto(self, buffer: Any) -> int:
        """All that is asked for: one read of the system gives at most 2 GB."""
        space = memoryview(buffer).cast("B")
        filled = 0
        while filled < len(space) and (more := self._file.readinto(space[filled:])):
            filled += more
        return filled

    def close(self) -> None:
        self._file.close()


class SharedFile:
    """Through a file object HDF5 takes no lock, and so does not clash with a writer or a viewer."""

    def __init__(self, path: Path, inode: int | None = None) -> None:
        self._path = path.absolute()
        self._handle = _OwnPosition(self._path)
        self._datasets: dict[str, Any] = {}
        self._closed = False
        try:
            if inode not in (None, self._handle.status.st_ino):
                raise ValueError(f"{path} has been replaced since it was opened")
            self.root: Any = h5py.File(self._handle, "r")
        except BaseException:
            self._handle.close()
            raise

    def __getitem__(self, name: str) -> Any:
        """A dataset. Finding one takes longer than reading a frame, so each is kept."""
        if self._closed:
            raise ValueError(f"{self._path} is closed: read it inside the `with` block")
        if name not in self._datasets:
            self._datasets[name] = self.root[name]
        return self._datasets[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (self._path, self._handle.status.st_ino)

    def close(self) -> None:
        self._closed = True
        self.root.close()
        self._handle.close()
