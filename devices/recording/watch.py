"""Following one run with a guard: its frames, its probes, and what a stop would put in doubt."""

import numpy as np

from devices.recording.defects import Figures
from devices.recording.guard import Guard, Since, Stop, change_of
from devices.recording.probes import PAIR, probe_pattern, take
from devices.recording.reader import Recording
from optics.backend import Block
from optics.bench import Bench
from optics.rows import Array, Rows, block_rows
from optics.validation import checked_patterns
from optics.witness import Witness

_FADED_BELOW = 0.85  # of the usual light: between a sound laser's wandering and what stops a run
_RELEARNT_FRAMES = 256  # from the start of a run that is resumed


class Watch:
    """``wanted`` are the places that the run will expose. Its other frames are taken to be sound."""

    def __init__(self, bench: Bench, recording: Recording, wanted: list[range]) -> None:
        self._bench = bench
        self._about = recording.description
        self._schedule = recording.schedule
        self._series = recording.series
        self.guard = Guard(bench, self._about)
        self._is_off = False
        self._first_probe: Witness | None = None
        self._probe_frames: list[Array] = []
        self._last_good_probe = 0
        self._shortfall = 0.0
        self._fading_since = 0
        self._relearn(recording, wanted)

    def _relearn(self, recording: Recording, wanted: list[range]) -> None:
        """A resumed run is held to the frames that it began with."""
        is_sound = np.ones(recording.exposed, bool)
        for places in wanted:
            is_sound[places.start : places.stop] = False
        most = min(_RELEARNT_FRAMES, block_rows(self._about.pixels, self._about.segments))
        rows = self._schedule.rows_at(np.flatnonzero(is_sound)[:most])
        if rows.size:
            patterns = take(recording.patterns, rows)
            frames = take(recording.stored("frames"), rows)
            figures = self.guard.screen.look(patterns, frames)
            self.guard.screen.ignored_rows |= figures.bad_rows[-1] & figures.bad_rows[len(rows) // 2]
            self.guard.trust(patterns, frames, figures)
        if recording.exposed and is_sound[0] and self._schedule.interval:
            probe = probe_pattern(recording.patterns)[None]
            self._first_probe = Witness(probe, recording.stored("probes")[:1], self._about.modulation)

    def vet(self, shown: Rows, turn: int, block: Block) -> tuple[Block, Stop | None]:
        """The block with its spoiled frames replaced. On a stop, only the part before the first spoiled one."""
        if self._is_off:
            return block, None
        count = len(block.frames)
        patterns = checked_patterns(shown[turn : turn + count], self._about.input_shape, self._about.modulation)
        done = 0
        stop = None
        while done < count and not stop:
            part = slice(done, done + self.guard.can_judge)
            figures = self.guard.doubts(patterns[part], block.frames[part])
            if figures.faults.any():
                if self._is_simulated_so(shown, turn, block, done + figures.first_fault):
                    self._is_off = True
                    return block, None
                block = Block(block.frames.copy(), block.timestamps.copy())  # the backend's own may be read-only
                stop = self.guard.mend(patterns[part], Block(block.frames[part], block.timestamps[part]), figures)
            if stop:
                part = slice(done, done + figures.first_fault)
            else:
                self.guard.trust(patterns[part], block.frames[part], figures)
            sound = block.frames[part]
            self._follow_fading(turn + done, figures, len(sound))
            stop = self._compare_probes(turn + done, patterns[part], sound) or stop
            done += len(sound)
        return Block(block.frames[:done], block.timestamps[:done]), stop

    def _is_simulated_so(self, shown: Rows, turn: int, block: Block, doubted: int) -> bool:
        """A simulator that gives the very same frame again does what its set-up asks for, be that darkness."""
        if self._about.medium is None:
            return False
        again = next(self._bench.stream(shown, turn, self._series)).frames
        return doubted < len(again) and np.array_equal(again[doubted], block.frames[doubted])

    def _follow_fading(self, turn: int, figures: Figures, count: int) -> None:
        """Page's cumulative sum: fading began where the running shortfall of light was last at its lowest."""
        if not count:
            return
        shortfalls = _FADED_BELOW - self.guard.brightness.share_of_usual(figures)[:count]
        running = self._shortfall + np.cumsum(np.where(np.isnan(shortfalls), 0, shortfalls))
        lowest = count - 1 - int(running[::-1].argmin())
        if running[lowest] <= 0:
            self._fading_since = self._schedule.place(turn + lowest + 1)
        self._shortfall = float(running[-1] - min(running[lowest], 0))

    def _compare_probes(self, turn: int, patterns: Array, frames: Array) -> Stop | None:
        schedule = self._schedule
        if schedule.probes_before(turn) == schedule.probes_before(turn + len(frames)):
            return None
        for number in np.flatnonzero(schedule.is_probe(turn, turn + len(frames))).tolist():
            self._probe_frames.append(frames[number].copy())
            if len(self._probe_frames) < PAIR:
                continue
            pair = Witness(patterns[[number] * PAIR], np.stack(self._probe_frames), self._about.modulation)
            self._probe_frames.clear()
            if stop := self._judge_probe(pair):
                return stop
            self._last_good_probe = schedule.place(turn + number)
        return None

    def _judge_probe(self, pair: Witness) -> Stop | None:
        if self._first_probe is None:
            self._first_probe = Witness(pair.patterns[:1], pair.frames[:1], pair.modulation)
            return None
        likeness = self._first_probe.compare(pair, self._about.black_level)
        if change_of(likeness) is None:
            return None
        stop = self.guard.check_bench()
        if stop is None and likeness.medium_below():  # the probe may be a whole block old
            return Stop("the medium has moved, and then moved back", Since.LAST_GOOD_PROBE)
        return stop

    def first_place_in_doubt(self, stop: Stop) -> int:
        if stop.since is Since.NOW:
            return self._schedule.frames
        return self._fading_since if stop.since is Since.FADING else self._last_good_probe
