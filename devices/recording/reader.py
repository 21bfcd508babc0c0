"""Reading a recording, also while it is being written. The format is in docs/recordings.md."""

import json
import math
import os
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from devices.recording.probes import Schedule
from optics.backend import Closing
from optics.description import read_description
from optics.rows import Array, LazyRows, Rows, block_rows, blocks

FORMAT_VERSION = 1
MAX_ROW_VALUES = 2**28


def checksums(frames: Array) -> NDArray[np.uint32]:
    """The CRC-32 of each frame's bytes."""
    return np.fromiter(map(zlib.crc32, np.ascontiguousarray(frames)), np.uint32, len(frames))


def row_blocks(rows: Rows, stop: int | None = None) -> list[slice]:
    """Slices that cover ``rows[:stop]`` in bounded memory."""
    return list(blocks(rows.shape[0] if stop is None else stop, block_rows(math.prod(rows.shape[1:]))))


class Recording(Closing):
    """The frames that were complete when the file was opened. Open it again to see newer ones.

    ``frames`` and ``patterns`` are read from disk as they are sliced, and every frame read is checked against
    its checksum. ``planned`` is the number of patterns, of which the first ``count`` have a frame. ``probes`` holds
    the pair of probe frames that was taken before each of the frames numbered in ``probed``.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        # Through a file object HDF5 takes no lock, and does not clash with a viewer's open handle.
        self._handle = self.path.open("rb", buffering=0)
        try:
            self._open()
        except BaseException:
            self._handle.close()
            raise

    def _open(self) -> None:
        try:
            self._file = file = h5py.File(self._handle, "r")
            if "patterns" not in file:
                raise ValueError("it holds something else")
            version = int(file.attrs["format_version"])
            if version <= FORMAT_VERSION:
                self._read_header(file)
        except (OSError, KeyError, TypeError, ValueError, AttributeError, RuntimeError, OverflowError) as error:
            reason = str(error).strip("'\"").splitlines()[0]
            raise ValueError(f"{self.path} is not a whole specklekit recording: {reason}") from error
        if version > FORMAT_VERSION:
            raise ValueError(f"{self.path} has format version {version}: upgrade specklekit to read it")

    def _read_header(self, file: Any) -> None:
        self.description = about = read_description(json.loads(file.attrs["backend"]))
        self.versions: dict[str, str] = json.loads(file.attrs["versions"])
        self.series, self.patterns_crc32 = int(file.attrs["series"]), int(file.attrs["patterns_crc32"])
        self.count, self.planned = int(file["count"][()]), len(file["patterns"])
        rows = {"patterns": about.input_shape, "frames": about.frame_shape, "timestamps": (), "crc32": ()}
        for name, shape in rows.items():
            if file[name].shape != (self.planned, *shape) or not 0 < math.prod(shape) <= MAX_ROW_VALUES:
                raise ValueError(f"/{name} has the shape {file[name].shape}")
        if not int(file.attrs["probe_every"]) >= 0 or self.planned > self.path.stat().st_size * 1000:
            raise ValueError("its sizes are impossible")
        if not 0 <= self.count <= self.planned:
            raise ValueError(f"/count is {self.count}, with room for {self.planned} frames")
        self.schedule = Schedule(self.planned, int(file.attrs["probe_every"]))
        if file["probes"].shape != (2 * len(self.schedule.probed), *about.frame_shape):
            raise ValueError(f"/probes has the shape {file['probes'].shape}")
        self.probed = self.schedule.probed[self.schedule.probed < self.count]
        pair = 2, *about.frame_shape
        self.probes = LazyRows((len(self.probed), *pair), lambda a, b: file["probes"][2 * a : 2 * b].reshape(-1, *pair))
        self._frames, self._crc32 = file["frames"], file["crc32"]
        self.patterns: Rows = file["patterns"]
        self.frames = LazyRows((self.count, *about.frame_shape), self._checked_frames)

    @property
    def timestamps(self) -> NDArray[np.float64]:
        return np.asarray(self._file["timestamps"][: self.count])

    def _checked_frames(self, start: int, stop: int) -> Array:
        frames: Array = self._frames[start:stop]
        bad = np.flatnonzero(checksums(frames) != self._crc32[start:stop])
        if bad.size:
            raise ValueError(
                f"{self.path}: frame {start + bad[0]} fails its checksum; resume the recording to expose it again"
            )
        return frames

    def damaged(self) -> NDArray[np.intp]:
        """The numbers of the frames that fail their checksum."""
        good = [checksums(self._frames[rows]) == self._crc32[rows] for rows in row_blocks(self.frames)]
        return np.flatnonzero(~np.concatenate([np.empty(0, bool), *good]))

    def offsets(self) -> dict[str, int]:
        """Where in the file the datasets that a writer fills begin."""
        names = "frames", "timestamps", "crc32", "count", *["probes"][: self.schedule.interval]
        found = {name: self._file[name].id.get_offset() for name in names}
        if None in found.values():
            raise ValueError(f"{self.path} has been repacked or compressed, so frames cannot be added to it")
        return found

    def close(self) -> None:
        self._file.close()
        self._handle.close()


def runs(numbers: NDArray[np.intp]) -> list[range]:
    """Split row numbers wherever they stop counting up by one."""
    pieces = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return [range(piece[0], piece[-1] + 1) for piece in pieces if piece.size]
