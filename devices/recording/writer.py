"""Filling a recording that is laid out already: pixels, their checksums and last the count, as plain writes."""

import os
import time
from collections.abc import Callable

import numpy as np

from devices.errors import DeviceError
from devices.recording.probes import probe_pattern
from devices.recording.reader import Recording, checksums
from optics.backend import Backend, Block
from optics.rows import Array, Rows
from optics.transitional import stream
from optics.validation import as_stored

_SYNC_EVERY_S = 1.0


class Writer:
    def __init__(self, recording: Recording) -> None:
        self.count, self._path, self._series = recording.count, recording.path, recording.series
        self._offsets, self._schedule = recording.offsets(), recording.schedule
        self._dtype = np.dtype(recording.description.dtype).newbyteorder("<")

    def fill(self, backend: Backend, patterns: Rows, wanted: list[range], progress: Callable[[int], None]) -> None:
        probe = probe_pattern(patterns)
        with self._path.open("r+b") as self._file:
            synced = time.monotonic()
            progress(self.count)
            for rows in filter(None, wanted):
                turn, shown = self._schedule.turn(rows.start), self._schedule.interleave(patterns, probe, rows.stop)
                for block in stream(backend, shown, turn, self._series):
                    if turn + len(block.frames) > shown.shape[0] or block.frames.shape[1:] != tuple(
                        backend.frame_shape
                    ):
                        raise DeviceError(f"the backend gave frames of shape {block.frames.shape} at frame {turn}")
                    self._write(turn, block)
                    turn += len(block.frames)
                    progress(self.count)
                    if time.monotonic() - synced > _SYNC_EVERY_S:
                        os.fsync(self._file.fileno())
                        synced = time.monotonic()
                if turn < shown.shape[0]:
                    raise DeviceError(f"the backend stopped after {turn} of {shown.shape[0]} frames")
            os.fsync(self._file.fileno())

    def _write(self, turn: int, block: Block) -> None:
        frames, times = as_stored(block.frames, self._dtype), np.ascontiguousarray(block.timestamps, "<f8")
        is_probe, row, probe_row = self._schedule.sort(turn, turn + len(frames))
        if is_probe.any():
            self._put("probes", probe_row, frames[is_probe])
            frames, times = frames[~is_probe], times[~is_probe]
        if len(frames):
            self._put("frames", row, frames)
            self._put("timestamps", row, times)
            self._put("crc32", row, checksums(frames).astype("<u4", copy=False))
            self.count = max(self.count, row + len(frames))
            self._put("count", 0, np.array([self.count], "<i8"))

    def _put(self, name: str, row: int, values: Array) -> None:
        self._file.seek(self._offsets[name] + row * (values.nbytes // len(values)))
        self._file.write(values.data)
        self._file.flush()
