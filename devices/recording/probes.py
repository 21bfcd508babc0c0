"""Probe frames among a recording's own, by which a medium that moves is caught."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optics.backend import Backend
from optics.bench import Bench
from optics.rows import Array, LazyRows, Rows, spread

USUAL_INTERVAL = 500


def usual_interval(backend: Backend, frames: int) -> int:
    """Long runs are probed on a rig and on a simulator that drifts. 0 is no probes."""
    bench = Bench.of(backend)
    can_move = (bench.adjustable or bench.keeps_time) and not bench.describe().still
    return USUAL_INTERVAL if can_move and frames > USUAL_INTERVAL else 0


def probe_pattern(patterns: Rows) -> Array:
    """One of the user's own patterns, so that the exposure suits it: the brightest of a sample."""
    sample = spread(patterns, 16)
    return np.asarray(sample[np.count_nonzero(sample, axis=(1, 2)).argmax()])


@dataclass(frozen=True)
class Schedule:
    """The order of showing: the probe twice before every ``interval``-th frame and before the last."""

    frames: int
    interval: int

    @cached_property
    def probed(self) -> Array:
        """The frames that have a pair of probes before them."""
        if not self.interval:
            return np.empty(0, np.intp)
        return np.union1d(np.arange(0, self.frames, self.interval), [self.frames - 1])

    def turn(self, frame: int) -> int:
        """The place in the order of a frame, or of the probes before it."""
        return frame + 2 * int(np.searchsorted(self.probed, frame))

    def sort(self, start: int, stop: int) -> tuple[Array, int, int]:
        """Which of these turns are probes, the first frame among them, and the first probe."""
        if not self.interval:
            return np.zeros(stop - start, bool), start, 0
        probed = self.probed
        turns = np.add.outer(probed + 2 * np.arange(len(probed)), np.arange(2)).ravel().astype(np.intp)
        first, last = np.searchsorted(turns, [start, stop])
        is_probe = np.zeros(stop - start, bool)
        is_probe[turns[first:last] - start] = True
        return is_probe, start - int(first), int(first)

    def interleave(self, patterns: Rows, probe: Array, stop: int) -> Rows:
        """Everything that is shown before frame ``stop``."""

        def read(first: int, last: int) -> Array:
            is_probe, frame, _ = self.sort(first, last)
            own = patterns[frame : frame + int((~is_probe).sum())]
            if not is_probe.any():
                return own
            shown = np.empty((last - first, *probe.shape), np.result_type(own, probe))
            shown[is_probe], shown[~is_probe] = probe, own
            return shown

        return LazyRows((self.turn(stop), *patterns.shape[1:]), read)
