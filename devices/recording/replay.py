"""A recording as a backend."""

import hashlib
import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from devices.recording.reader import Recording, row_blocks, runs
from optics.backend import Block, Closing
from optics.description import Description
from optics.rows import Array, Rows, as_rows, block_rows, blocks
from optics.validation import checked_patterns


class MissingFrameError(ValueError, LookupError):
    """A replay was asked for an exposure that it does not hold."""


def _keys(patterns: Array) -> list[bytes]:
    unsigned = patterns + patterns.dtype.type(0)  # -0.0 shows the same light as 0.0
    return [hashlib.blake2b(pattern, digest_size=16).digest() for pattern in unsigned]


class Replay(Closing):
    """Answers the k-th request for a pattern with its k-th stored exposure.

    No frame is given twice, since a reused frame would hide the noise from a calibration and leak from training
    into scoring. To start again, open the file again.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.recording = Recording(path)
        about = self.recording.description
        self.input_shape, self.frame_shape, self.modulation = (about.input_shape, about.frame_shape, about.modulation)
        self.bit_depth, self.black_level = about.bit_depth, about.black_level
        self._used = Counter[bytes]()

    def describe(self) -> Description:
        return self.recording.description

    def stored_run(self) -> Recording:
        return self.recording

    def close(self) -> None:
        self.recording.close()

    def acquire(self, patterns: ArrayLike) -> Array:
        return self._read(self._take(np.asarray(patterns), 0))

    def stream(self, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
        """Frames for ``patterns[start:]``, with their stored times. The patterns skipped count as requests."""
        numbers, timestamps = self._take(as_rows(patterns), start), self.recording.timestamps
        for rows in blocks(len(numbers), block_rows(self.describe().pixels)):
            yield Block(self._read(numbers[rows]), timestamps[numbers[rows]])

    @cached_property
    def _stored(self) -> dict[bytes, list[int]]:
        recording, stored, crc32 = self.recording, defaultdict(list), 0
        for rows in row_blocks(recording.patterns):
            patterns = recording.patterns[rows]
            crc32 = zlib.crc32(patterns.data, crc32)
            for number, key in zip(range(rows.start, recording.count), _keys(patterns), strict=False):
                stored[key].append(number)
        if crc32 != recording.patterns_crc32:
            raise ValueError(f"{recording.path}: the stored patterns fail their checksum")
        return dict(stored)

    def _take(self, patterns: Rows, start: int) -> NDArray[np.intp]:
        """Use up the stored frames that answer these requests: all of them, or none."""
        shown = (checked_patterns(patterns[rows], self.input_shape, self.modulation) for rows in row_blocks(patterns))
        keys = [key for block in shown for key in _keys(block)]
        asked, numbers = Counter[bytes](), []
        for key in keys:
            stored, turn = self._stored.get(key, ()), self._used[key] + asked[key]
            numbers.append(stored[turn] if turn < len(stored) else -1)
            asked[key] += 1
        if -1 in numbers:
            first, recording = numbers.index(-1), self.recording
            key, finished = keys[first], recording.count == recording.planned
            raise MissingFrameError(
                f"{recording.path} lacks {numbers.count(-1):,} of the {len(keys):,} frames needed: pattern {first} of "
                f"the request needs {self._used[key] + asked[key]} stored exposure(s), and has "
                f"{len(self._stored.get(key, ()))}. "
                + ("Record each pattern as often as it is requested" if finished else "Resume this unfinished run")
            )
        self._used.update(asked)
        return np.array(numbers[start:], np.intp)

    def _read(self, numbers: NDArray[np.intp]) -> Array:
        frames = self.recording.frames
        return np.concatenate([frames[run.start : run.stop] for run in runs(numbers) or [range(0)]])
