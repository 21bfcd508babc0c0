"""Filling a recording that is laid out already: pixels, their checksums and last the count, as plain writes."""

import os
import time

import numpy as np

from devices.recording.layout import checksums, frame_dtype
from devices.recording.reader import Recording
from optics.backend import Block, Closing
from optics.rows import Array
from optics.validation import as_stored

_SYNC_EVERY_S = 1.0


class Writer(Closing):
    """Stores frames by their turn in the recording's `Schedule`. Only `acknowledge` makes them count."""

    def __init__(self, recording: Recording) -> None:
        self.exposed = recording.exposed
        self._schedule = recording.schedule
        self._offsets = recording.offsets()
        self._dtype = frame_dtype(recording.description)
        self._file = recording.path.open("r+b")
        self._synced_s = time.monotonic()

    def write(self, turn: int, block: Block) -> None:
        """Store the frames and probes of consecutive turns."""
        frames = as_stored(block.frames, self._dtype)
        timestamps = np.ascontiguousarray(block.timestamps, "<f8")
        first_probe = self._schedule.probes_before(turn)
        if self._schedule.probes_before(turn + len(frames)) > first_probe:
            is_probe = self._schedule.is_probe(turn, turn + len(frames))
            self._write_probes(first_probe, frames[is_probe])
            frames = frames[~is_probe]
            timestamps = timestamps[~is_probe]
        self._write_frames(turn - first_probe, frames, timestamps)

    def acknowledge(self, exposed: int) -> None:
        """Say in the file that so many places are done. A lower number than before takes frames back."""
        self._put("count", 0, np.array([self._schedule.complete_rows(exposed)], "<i8"))
        if "exposed" in self._offsets:
            self._put("exposed", 0, np.array([exposed], "<i8"))
        self._file.flush()
        self.exposed = exposed
        if time.monotonic() - self._synced_s > _SYNC_EVERY_S:
            self._sync()

    def close(self) -> None:
        with self._file:
            self._sync()

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        self._synced_s = time.monotonic()

    def _write_probes(self, first: int, probes: Array) -> None:
        self._put("probes", first, probes)
        if "probe_crc32" in self._offsets:  # format 1 has none
            self._put("probe_crc32", first, checksums(probes))

    def _write_frames(self, place: int, frames: Array, timestamps: Array) -> None:
        if not len(frames):
            return
        columns = {"frames": frames, "timestamps": timestamps, "crc32": checksums(frames)}
        if self._schedule.order is None:
            for name, values in columns.items():
                self._put(name, place, values)
            return
        for number, row in enumerate(self._schedule.rows(place, place + len(frames)).tolist()):
            for name, values in columns.items():
                self._put(name, row, values[number : number + 1])

    def _put(self, name: str, row: int, values: Array) -> None:
        """Writes reach the system in the order of these calls, since a seek empties the buffer."""
        row_bytes = values.nbytes // len(values)
        self._file.seek(self._offsets[name] + row * row_bytes)
        self._file.write(values.data)
