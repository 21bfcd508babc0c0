"""What all other code talks to, in place of a bare backend."""

import dataclasses
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import (
    Adjustable,
    Adopting,
    Backend,
    Block,
    Clocked,
    Described,
    Replaying,
    Series,
    StoredRun,
    Streaming,
)
from optics.capability import offered
from optics.description import Description
from optics.rows import Array, Rows, as_rows, block_rows
from optics.sharing import turn_at
from optics.validation import check_pattern_shape, checked_frames, checked_patterns

_BLOCK_S = 0.1  # blocks stop growing once they take this long, so that an interrupted run loses little


class Bench:
    """A backend, with what it can do found out once.

    Threads take turns at the backend, and every frame is checked before anyone sees it. The exposure is an argument:
    it holds for that call alone, and None is the backend's own. A bench is itself a backend.

    Parameters
    ----------
    backend
        Any `Backend`.

    Attributes
    ----------
    input_shape, frame_shape, modulation, bit_depth, black_level
        As in `Backend`.
    recording
        The recording behind a replay, whose patterns and exposure must be taken as they are. None if it is live.
    adjustable
        Whether the frames depend on an exposure that can be set.
    keeps_time
        Whether the backend has a clock of its own, so that `wait_until` returns at once.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> bench = sk.Bench(sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [8, 16]}}))
    >>> bench.acquire(np.ones((3, 6, 9)), exposure_s=2e-5).shape
    (3, 8, 16)
    """

    def __init__(self, backend: Backend) -> None:
        self.backend: Backend = backend.backend if isinstance(backend, Bench) else backend
        self.input_shape = backend.input_shape
        self.frame_shape = backend.frame_shape
        self.modulation = backend.modulation
        self.bit_depth = backend.bit_depth
        self.black_level = backend.black_level

        self._streaming = offered(self.backend, Streaming)
        self._described = offered(self.backend, Described)
        self._clock = offered(self.backend, Clocked)
        self._control = None if self.bit_depth is None else offered(self.backend, Adjustable)
        replay = offered(self.backend, Replaying)
        self.recording: StoredRun | None = replay.stored_run() if replay else None
        self.adjustable = self._control is not None
        self.keeps_time = self._clock is not None

    @classmethod
    def of(cls, backend: Backend) -> Bench:
        """The backend itself if it is a bench already."""
        return backend if isinstance(backend, Bench) else cls(backend)

    @property
    def exposure_s(self) -> float | None:
        """The backend's own exposure in seconds. None if nobody has chosen one, or if it cannot be set."""
        with turn_at(self.backend):
            return None if self._control is None else self._control.exposure_s

    @property
    def exposure_range_s(self) -> tuple[float, float]:
        """The shortest and the longest exposure, in seconds."""
        return self._adjustable().exposure_range_s

    def keep_exposure(self, exposure_s: float | None) -> None:
        """Make this the backend's own exposure from now on."""
        with turn_at(self.backend):
            self._adjustable().exposure_s = exposure_s

    def adopt(self, stored: Description) -> None:
        """Take from a stored file those choices of the simulator that the set-up leaves open."""
        if simulator := offered(self.backend, Adopting):
            simulator.adopt(stored)

    def describe(self, exposure_s: float | None = None) -> Description:
        """What the bench is at this exposure. A camera may round it, and the description has what it took."""
        with self._holding(exposure_s):
            own = self._described.describe() if self._described else None
            if isinstance(own, Description):  # another class's ``describe`` may give a line of text
                return own
            return dataclasses.replace(Description.of(self), exposure_s=self.exposure_s)

    def acquire(self, patterns: ArrayLike, exposure_s: float | None = None) -> Array:
        """One frame for each pattern, (n, *frame_shape), with noise that no earlier call had."""
        shown = checked_patterns(patterns, self.input_shape, self.modulation)
        with self._holding(exposure_s):
            frames = self.backend.acquire(shown)
        return checked_frames(frames, len(shown), self)

    def stream(
        self, patterns: Rows, start: int = 0, series: int = 0, *, exposure_s: float | None = None
    ) -> Iterator[Block]:
        """Blocks of frames and their times for ``patterns[start:]``, in order and in bounded memory.

        A simulator gives the same noise whenever it is asked for the same ``series``.
        """
        patterns = as_rows(patterns)
        check_pattern_shape(patterns.shape, self.input_shape)
        if self._streaming is None:
            yield from self._in_growing_blocks(patterns, start, exposure_s)
            return
        blocks = iter(self._streaming.stream(patterns, start=start, series=series))
        while True:
            with self._holding(exposure_s):
                block = next(blocks, None)
            if block is None:
                return
            frames, timestamps = block
            yield Block(checked_frames(frames, len(timestamps), self), np.asarray(timestamps, float))

    def expose(self, patterns: Rows, exposure_s: float | None = None, *, series: int = Series.CALIBRATION) -> Array:
        """All of `stream` as one array."""
        blocks = [block.frames for block in self.stream(patterns, series=series, exposure_s=exposure_s)]
        frames = blocks[0] if len(blocks) == 1 else np.concatenate(blocks or [np.empty((0, *self.frame_shape))])
        asked = as_rows(patterns).shape[0]
        if len(frames) != asked:
            raise ValueError(f"the backend returned {len(frames):,} frames for {asked:,} patterns")
        return frames

    def now_s(self) -> float:
        """The backend's own time in seconds, or else the computer's."""
        return self._clock.clock_s if self._clock else time.monotonic()

    def wait_until(self, moment_s: float) -> None:
        """Let time pass until `now_s` has reached this moment."""
        if self._clock is None:
            time.sleep(max(0.0, moment_s - time.monotonic()))
            return
        with turn_at(self.backend):
            self._clock.clock_s = max(self._clock.clock_s, moment_s)

    def _adjustable(self) -> Adjustable:
        if self._control is None:
            raise ValueError("this backend has no exposure that can be set")
        return self._control

    @contextmanager
    def _holding(self, exposure_s: float | None) -> Iterator[None]:
        """This thread's turn at the backend, at this exposure."""
        with turn_at(self.backend):
            if exposure_s is None:
                yield
                return
            control = self._adjustable()
            own_exposure_s = control.exposure_s
            control.exposure_s = exposure_s
            try:
                yield
            finally:
                control.exposure_s = own_exposure_s

    def _in_growing_blocks(self, patterns: Rows, start: int, exposure_s: float | None) -> Iterator[Block]:
        """A stream made of calls to `acquire`."""
        size = 1
        largest = block_rows(math.prod(self.input_shape), math.prod(self.frame_shape))
        stamp = self.now_s if self.keeps_time else time.time
        while start < patterns.shape[0]:
            began = time.monotonic()
            first_stamp = stamp()
            frames = self.acquire(patterns[start : start + size], exposure_s)
            took_s = time.monotonic() - began
            yield Block(frames, np.linspace(first_stamp, stamp(), len(frames) + 1)[1:])
            start += len(frames)
            if took_s < _BLOCK_S:
                size = min(2 * size, largest)


def describe(backend: Backend) -> Description:
    """What a backend is: its shapes, its camera, its exposure and the identity of its medium.

    Parameters
    ----------
    backend
        Any `Backend`.

    Returns
    -------
    Description
        The backend's own, or else what its attributes tell.

    Examples
    --------
    >>> import specklekit as sk
    >>> sk.describe(sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [8, 16]}})).saturation
    4095
    """
    return Bench.of(backend).describe()
