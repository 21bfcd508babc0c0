"""The order of showing, and the probe frames among a recording's own, by which a moving medium is caught.

Three numbers tell where a frame is. Its *row* is where it is stored. Its *place* is its rank in the order of
exposure, which is its row unless the recording is shuffled. Its *turn* counts the probes too.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from optics.bench import Bench
from optics.rows import Array, LazyRows, Rows, runs, spread

USUAL_INTERVAL = 500
PAIR = 2
"""A probe is exposed twice, since the two frames together tell its noise."""

_PROBE_CANDIDATES = 16
_SHUFFLE_KEY = 0x5348  # keeps our order unrelated to whatever a user draws from the same small seed

Numbers = NDArray[np.intp]


def usual_interval(bench: Bench, frames: int) -> int:
    """Long runs are probed wherever the exposure or the time is ours, and the medium can move. 0 is no probes."""
    can_move = (bench.adjustable or bench.keeps_time) and not bench.describe().still
    return USUAL_INTERVAL if can_move and frames > USUAL_INTERVAL else 0


def probe_pattern(patterns: Rows) -> Array:
    """One of the user's own patterns, so that the exposure suits it: the brightest of a sample."""
    sample = spread(patterns, _PROBE_CANDIDATES)
    lit_segments = np.count_nonzero(sample, axis=(1, 2))
    return np.asarray(sample[lit_segments.argmax()])


def shuffled_order(frames: int, series: int) -> Numbers:
    """A random order of the rows, the same for the same series."""
    seed = np.random.SeedSequence(series, spawn_key=(_SHUFFLE_KEY,))
    return np.random.default_rng(seed).permutation(frames)


def take(rows: Rows, numbers: Numbers) -> Array:
    """``rows[numbers]``, also for rows that can only be sliced."""
    if isinstance(rows, np.ndarray):
        return np.asarray(rows[numbers])
    return np.concatenate([rows[run.start : run.stop] for run in runs(numbers) or [range(0)]])


@dataclass(frozen=True, eq=False)
class Schedule:
    """Frames in their ``order``, with a pair of probes before every ``interval``-th and before the last."""

    frames: int
    interval: int
    order: Numbers | None = None
    """The row at each place. None if the recording is not shuffled."""

    @cached_property
    def probed(self) -> Numbers:
        """The places that have a pair of probes before them."""
        if not self.interval:
            return np.empty(0, np.intp)
        return np.union1d(np.arange(0, self.frames, self.interval), [self.frames - 1])

    @cached_property
    def _probe_turns(self) -> Numbers:
        first_of_pair = self.probed + PAIR * np.arange(len(self.probed))
        return np.asarray(np.add.outer(first_of_pair, np.arange(PAIR)).ravel())

    @cached_property
    def _lowest_row_to_come(self) -> Numbers:
        backwards = self.rows(0, self.frames)[::-1]
        return np.minimum.accumulate(backwards)[::-1]

    def rows(self, start: int, stop: int) -> Numbers:
        """The rows at these places."""
        return np.arange(start, stop) if self.order is None else self.order[start:stop]

    def rows_at(self, places: Numbers) -> Numbers:
        return places if self.order is None else self.order[places]

    def places_of(self, rows: Numbers) -> Numbers:
        return rows if self.order is None else np.argsort(self.order)[rows]

    def complete_rows(self, exposed: int) -> int:
        """How many rows from the first on have their frame, once so many places are done."""
        if self.order is None or exposed == self.frames:
            return exposed
        return int(self._lowest_row_to_come[exposed])

    def turn(self, place: int) -> int:
        """The turn of the frame at a place, or of the probes before it."""
        return place + PAIR * int(self.probed.searchsorted(place))

    def probes_before(self, turn: int) -> int:
        """The number of probe frames before a turn."""
        return int(self._probe_turns.searchsorted(turn))

    def place(self, turn: int) -> int:
        """The place of the frame that is shown at this turn, or next after it."""
        return turn - self.probes_before(turn)

    def is_probe(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Which of these turns show the probe."""
        chosen = np.zeros(stop - start, bool)
        turns = self._probe_turns[self.probes_before(start) : self.probes_before(stop)]
        chosen[turns - start] = True
        return chosen

    def interleave(self, patterns: Rows, probe: Array, stop: int) -> Rows:
        """Everything that is shown before the place ``stop``, by turn."""

        def read(first_turn: int, last_turn: int) -> Array:
            first = self.place(first_turn)
            last = self.place(last_turn)
            own = patterns[first:last] if self.order is None else take(patterns, self.order[first:last])
            if last - first == last_turn - first_turn:
                return own
            is_probe = self.is_probe(first_turn, last_turn)
            shown = np.empty((len(is_probe), *probe.shape), np.result_type(own, probe))
            shown[is_probe] = probe
            shown[~is_probe] = own
            return shown

        return LazyRows((self.turn(stop), *patterns.shape[1:]), read)
