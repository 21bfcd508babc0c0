"""Reading a recording, also while it is being written. The format is in docs/recordings.md."""

import json
import math
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from devices.recording.layout import FORMAT_VERSION, checksums, row_blocks
from devices.recording.probes import PAIR, Numbers, Schedule
from devices.recording.shared_file import SharedFile
from optics.backend import Closing
from optics.description import read_description
from optics.rows import Array, LazyRows, Rows

MAX_ROW_VALUES = 2**28

_MOST_COMPRESSION = 1000  # deflate's limit, so a file that claims more rows than this a byte is false
_FILLED_LATER = "frames", "timestamps", "crc32", "probes", "probe_crc32", "exposed", "count"
_HDF5_ERRORS = OSError, KeyError, TypeError, ValueError, AttributeError, RuntimeError, OverflowError


class Recording(Closing):
    """The frames that were complete when the file was opened. Open it again to see newer ones.

    Threads and forked processes may share it, and it can be pickled.

    Parameters
    ----------
    path
        A file that `record`, ``specklekit acquire`` or ``specklekit import`` wrote.

    Attributes
    ----------
    description : Description
        The bench, at the recorded exposure.
    frames
        (count, rows, columns) camera counts. They are read from disk, and checked against their checksums, as they
        are sliced or indexed. ``frames[i]`` answers ``patterns[i]``.
    patterns
        (planned, rows, columns), also read as they are sliced.
    timestamps
        (count,) seconds. NaN in an imported recording.
    planned : int
        The number of patterns.
    count : int
        How many patterns, from the first on, have their frame.
    exposed : int
        How many have one at all. It is more than ``count`` only while a shuffled recording is unfinished.
    order
        (count,) the numbers of the frames, from the first that was exposed to the last.
    shuffled, imported : bool
        Whether that order is random, and whether other software took the frames.
    on_purpose : bool
        Whether darkness or drift was asked for.
    probes, probed
        (m, 2, rows, columns) pairs of drift probes, and (m,) the frames that were exposed right after them.
    series : int
        The series of simulated noise, and of the random order.
    versions : dict
        The software that wrote it.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> backend = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [8, 16]}})
    >>> _ = sk.record(backend, np.random.default_rng(0).random((20, 6, 9)) < 0.5, "twenty.h5")
    >>> with sk.Recording("twenty.h5") as run:
    ...     run.count, run.frames[:5].shape
    (20, (5, 8, 16))
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.path.open("rb").close()  # a file that is missing or forbidden is not one that is damaged
        try:
            self._file = SharedFile(self.path)
        except _HDF5_ERRORS as error:
            raise self._not_whole(error) from error
        try:
            self._read_header()
        except BaseException:
            self.close()
            raise

    def _not_whole(self, error: Exception) -> ValueError:
        reason = str(error).strip("'\"").splitlines()[0]
        return ValueError(f"{self.path} is not a whole specklekit recording: {reason}")

    def _read_header(self) -> None:
        try:
            if "patterns" not in self._file.root:
                raise ValueError("it holds something else")
            self.format_version = int(self._file.root.attrs["format_version"])
            if self.format_version <= FORMAT_VERSION:
                self._read_attributes()
                self._read_schedule()
        except _HDF5_ERRORS as error:
            raise self._not_whole(error) from error
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"{self.path} has format version {self.format_version}: upgrade specklekit to read it")
        frame_shape = self.description.frame_shape
        self.frames = LazyRows((self.count, *frame_shape), self._checked_frames)
        self.probes = LazyRows((len(self.probed), PAIR, *frame_shape), self._checked_probes)

    def _read_attributes(self) -> None:
        attributes = self._file.root.attrs
        self.description = read_description(json.loads(attributes["backend"]))
        self.versions: dict[str, str] = json.loads(attributes["versions"])
        self.series = int(attributes["series"])
        self.patterns_crc32 = int(attributes["patterns_crc32"])
        self.on_purpose = bool(attributes.get("on_purpose"))
        self.imported = bool(attributes.get("imported"))
        self.planned = len(self._file["patterns"])
        self._require_shape("patterns", self.planned, self.description.input_shape)
        self._require_shape("frames", self.planned, self.description.frame_shape)
        self._require_shape("timestamps", self.planned)
        self._require_shape("crc32", self.planned)

    def _read_schedule(self) -> None:
        interval = int(self._file.root.attrs["probe_every"])
        if interval < 0 or self.planned > self.path.stat().st_size * _MOST_COMPRESSION:
            raise ValueError("its sizes are impossible")
        self.shuffled = "order" in self._file.root
        self.schedule = Schedule(self.planned, interval, self._read_order() if self.shuffled else None)
        counter = "exposed" if self.shuffled else "count"
        self.exposed = int(self._file[counter][()])
        if not 0 <= self.exposed <= self.planned:
            raise ValueError(f"/{counter} is {self.exposed}, with room for {self.planned} frames")
        self.count = self.schedule.complete_rows(self.exposed)

        probe_frames = PAIR * len(self.schedule.probed)
        self._require_shape("probes", probe_frames, self.description.frame_shape)
        if self.format_version > 1:
            self._require_shape("probe_crc32", probe_frames)
        rows = self.schedule.rows_at(self.schedule.probed)
        self._probe_numbers = np.flatnonzero(rows < self.count)
        self.probed: Array = rows[self._probe_numbers]

    def _read_order(self) -> Numbers:
        self._require_shape("order", self.planned)
        order = np.asarray(self._file["order"][:], np.intp)
        if not np.array_equal(np.sort(order), np.arange(self.planned)):
            raise ValueError("/order does not name each row once")
        return order

    def _require_shape(self, name: str, rows: int, row_shape: tuple[int, ...] = ()) -> None:
        shape = self._file[name].shape
        if shape != (rows, *row_shape) or not 0 < math.prod(row_shape) <= MAX_ROW_VALUES:
            raise ValueError(f"/{name} has the shape {shape}")

    @property
    def patterns(self) -> Rows:
        return self.stored("patterns")

    @property
    def timestamps(self) -> NDArray[np.float64]:
        return np.asarray(self._file["timestamps"][: self.count])

    @property
    def order(self) -> Numbers:
        rows = self.schedule.rows(0, self.exposed)
        return rows[rows < self.count]

    def stored(self, name: str) -> Rows:
        """A dataset as it lies in the file: unchecked, and with its unfinished rows."""
        dataset: Rows = self._file[name]
        return dataset

    def _checked_frames(self, start: int, stop: int) -> Array:
        frames: Array = self._file["frames"][start:stop]
        bad = np.flatnonzero(checksums(frames) != self._file["crc32"][start:stop])
        if bad.size:
            raise ValueError(f"{self.path}: frame {start + bad[0]} fails its checksum; {self._remedy}")
        return frames

    def _checked_probes(self, start: int, stop: int) -> Array:
        pairs = np.empty((stop - start, PAIR, *self.description.frame_shape), self.description.dtype)
        for pair, number, frame in zip(pairs, self._probe_numbers[start:stop], self.probed[start:stop], strict=True):
            pair[:] = self._probe_pair(number)
            if not self._is_whole(pair, number):
                raise ValueError(f"{self.path}: the probe before frame {frame} is damaged; {self._remedy}")
        return pairs

    @property
    def _remedy(self) -> str:
        return "import the frames again" if self.imported else "resume the recording to expose it again"

    def _probe_pair(self, number: int) -> Array:
        return np.asarray(self._file["probes"][PAIR * number : PAIR * (number + 1)])

    def _is_whole(self, pair: Array, number: int) -> bool:
        if self.format_version > 1:
            return np.array_equal(checksums(pair), self._file["probe_crc32"][PAIR * number : PAIR * (number + 1)])
        # Format 1 has no checksums on its probes. But no probe is all zeros where the frame after it is not.
        return bool(pair.any(axis=(1, 2)).all() or not self._file["frames"][self.schedule.probed[number]].any())

    def damaged(self) -> Numbers:
        """The numbers of the frames that fail their checksum."""
        frames = self.stored("frames")
        fails = np.zeros(self.planned, bool)
        for rows in row_blocks(frames, self.planned if self.shuffled else self.count):
            fails[rows] = checksums(frames[rows]) != self._file["crc32"][rows]
        fails[self.schedule.rows(self.exposed, self.planned)] = False
        return np.flatnonzero(fails)

    def damaged_probes(self) -> Numbers:
        """The numbers of the frames that have a damaged probe before them."""
        taken = range(int(self.schedule.probed.searchsorted(self.exposed)))
        fails = [number for number in taken if not self._is_whole(self._probe_pair(number), number)]
        return self.schedule.rows_at(self.schedule.probed[fails])

    def offsets(self) -> dict[str, int]:
        """Where in the file the datasets that a writer fills begin. An empty one has no place."""
        names = [name for name in _FILLED_LATER if name in self._file.root and self._file[name].size]
        found = {name: self._file[name].id.get_offset() for name in names}
        if None in found.values():
            raise ValueError(f"{self.path} has been repacked or compressed, so frames cannot be added to it")
        return found

    def close(self) -> None:
        """Close the file. ``frames`` and ``patterns`` cannot be read after that."""
        self._file.close()
