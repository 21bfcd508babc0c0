"""A recording as a backend."""

import hashlib
import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from devices.recording.layout import row_blocks
from devices.recording.probes import Numbers, take
from devices.recording.reader import Recording
from optics.backend import Block, Closing
from optics.description import Description
from optics.rows import Array, Rows, as_rows, block_rows, blocks
from optics.sharing import turn_at
from optics.validation import checked_patterns

_MISSING = -1


class MissingFrameError(ValueError, LookupError):
    """A replay was asked for an exposure that it does not hold."""


def _keys(patterns: Array) -> list[bytes]:
    unsigned = patterns + patterns.dtype.type(0)  # -0.0 shows the same light as 0.0
    return [hashlib.blake2b(pattern, digest_size=16).digest() for pattern in unsigned]


class Replay(Closing):
    """Answers the k-th request for a pattern with its k-th stored exposure.

    No frame is given twice, since a reused frame would hide the noise from a calibration and leak from training
    into scoring. That holds between threads too. To start again, open the file again.

    Parameters
    ----------
    path
        A recording. `open_backend` takes it too.

    Attributes
    ----------
    recording : Recording
        The file behind it.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.recording = Recording(path)
        about = self.recording.description
        self.input_shape = about.input_shape
        self.frame_shape = about.frame_shape
        self.modulation = about.modulation
        self.bit_depth = about.bit_depth
        self.black_level = about.black_level
        self._used = Counter[bytes]()

    def __getstate__(self) -> None:
        raise TypeError("a replay cannot be copied or sent to another process, which would reuse frames: use n_jobs=1")

    def describe(self) -> Description:
        return self.recording.description

    def stored_run(self) -> Recording:
        return self.recording

    def close(self) -> None:
        self.recording.close()

    def acquire(self, patterns: ArrayLike) -> Array:
        """A stored frame for each pattern: (n, *input_shape) gives (n, *frame_shape)."""
        return take(self.recording.frames, self._use_up(np.asarray(patterns)))

    def stream(self, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
        """Frames for ``patterns[start:]``, with their stored times. The patterns skipped count as requests."""
        numbers = self._use_up(as_rows(patterns))[start:]
        timestamps = self.recording.timestamps
        for rows in blocks(len(numbers), block_rows(self.describe().pixels)):
            yield Block(take(self.recording.frames, numbers[rows]), timestamps[numbers[rows]])

    @cached_property
    def _stored(self) -> dict[bytes, list[int]]:
        """The numbers of the frames that answer each pattern."""
        recording = self.recording
        stored = defaultdict(list)
        crc32 = 0
        for rows in row_blocks(recording.patterns):
            patterns = recording.patterns[rows]
            crc32 = zlib.crc32(patterns.data, crc32)
            for number, key in zip(range(rows.start, recording.count), _keys(patterns), strict=False):
                stored[key].append(number)
        if crc32 != recording.patterns_crc32:
            raise ValueError(f"{recording.path}: the stored patterns fail their checksum")
        return dict(stored)

    def _use_up(self, patterns: Rows) -> Numbers:
        """The stored frames that answer these requests. It uses up all of them, or none."""
        keys = []
        for rows in row_blocks(patterns):
            keys += _keys(checked_patterns(patterns[rows], self.input_shape, self.modulation))
        asked = Counter[bytes]()
        numbers = []
        with turn_at(self):
            for key in keys:
                exposures = self._stored.get(key, ())
                earlier = self._used[key] + asked[key]
                numbers.append(exposures[earlier] if earlier < len(exposures) else _MISSING)
                asked[key] += 1
            if _MISSING in numbers:
                raise self._refusal(keys, numbers)
            self._used.update(asked)
        return np.array(numbers, np.intp)

    def _refusal(self, keys: list[bytes], numbers: list[int]) -> MissingFrameError:
        first = numbers.index(_MISSING)
        key = keys[first]
        needed = self._used[key] + keys.count(key)
        finished = self.recording.count == self.recording.planned
        remedy = "Record each pattern as often as it is requested" if finished else "Resume this unfinished run"
        return MissingFrameError(
            f"{self.recording.path} lacks {numbers.count(_MISSING):,} of the {len(keys):,} frames needed: pattern "
            f"{first} of the request needs {needed} stored exposure(s), and has {len(self._stored.get(key, ()))}. "
            f"{remedy}"
        )
