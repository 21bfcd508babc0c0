"""Progress and cancelling for any measurement, by watching the frames that it takes."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import Block
from optics.bench import Bench
from optics.rows import Array, Rows, as_rows

_REPORT_EVERY_S = 0.1


class Cancelled(Exception):
    """The user has stopped the job."""


class Taken(NamedTuple):
    """The latest frame of a batch."""

    pattern: Array
    frame: Array
    done: int
    total: int
    exposure_s: float | None


class WatchedBench(Bench):
    """A bench that tells its ``watcher`` of frames as they come. The watcher may raise `Cancelled`."""

    watcher: Callable[[Taken], None] | None = None

    def acquire(self, patterns: ArrayLike, exposure_s: float | None = None) -> Array:
        shown = np.asarray(patterns)
        if self.watcher is None or self.recording or not len(shown):
            return super().acquire(shown, exposure_s)
        frames: Array | None = None
        done = 0
        size = 1
        while done < len(shown):
            began_s = time.monotonic()
            part = super().acquire(shown[done : done + size], exposure_s)
            if frames is None:
                frames = np.empty((len(shown), *part.shape[1:]), part.dtype)
            frames[done : done + len(part)] = part
            done += len(part)
            if time.monotonic() - began_s < _REPORT_EVERY_S:
                size *= 2
            self.watcher(Taken(shown[done - 1], part[-1], done, len(shown), exposure_s or self.exposure_s))
        assert frames is not None
        return frames

    def stream(
        self, patterns: Rows, start: int = 0, series: int = 0, *, exposure_s: float | None = None
    ) -> Iterator[Block]:
        shown = as_rows(patterns)
        done = start
        for block in super().stream(shown, start, series, exposure_s=exposure_s):
            done += len(block.frames)
            if self.watcher:
                pattern = shown[done - 1 : done][0]
                self.watcher(Taken(pattern, block.frames[-1], done, shown.shape[0], exposure_s or self.exposure_s))
            yield block
