"""Judging each frame as it comes, so that a recording never holds a spoiled one.

A doubt never stops a run. A doubtful frame is taken again, and if the new one is sound it takes its place. If it is
as doubtful, it is taken between showings of the run's first patterns. Where those still give their old frames, the
bench is well and the pattern is rightly dark. Only where they do not, time after time, does the run stop.
"""

import math
import time
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from devices.recording.brightness import CLEARLY, Brightness
from devices.recording.defects import Fault, Figures, Screen
from optics.backend import Block
from optics.bench import Bench
from optics.description import Description
from optics.patterns import random_patterns
from optics.rows import Array
from optics.validation import as_stored, checked_patterns
from optics.witness import Likeness, Witness

LEAST_MEDIUM = 0.9
"""A run does not go on where its speckle correlates less than this with what it was."""
MOST_POWER_CHANGE = 0.2
"""Nor where the light has changed by more than this share. A warm laser wanders by a few per cent."""

PAUSES_S = (0.0, 0.0, 0.1, 0.4, 1.0)
"""Before each further try. Together they outlast a hand that passes through the beam."""

_WITNESSES = 4
_OPENING_FRAMES = 16  # what is wrong with a row in all of these is the sensor's nature
_CLEAN_TRIES = 2  # that a doubtful frame needs, so that a chance run of glitches is not taken for its nature
_GONE_OUT_BELOW = 0.5  # of one witness's own light. A slow SLM alone can take a third of it
_LIGHT_TEST_REPEATS = 4


class Since(Enum):
    """From when on the frames of a run that stops are in doubt."""

    NOW = auto()
    FADING = auto()
    LAST_GOOD_PROBE = auto()


@dataclass(frozen=True)
class Stop:
    """Why a run cannot go on."""

    cause: str
    since: Since


def change_of(likeness: Likeness) -> Stop | None:
    """What has become of the bench, if anything."""
    if likeness.power_off_by(MOST_POWER_CHANGE):
        cause = f"the light is at {max(likeness.power, 0):.0%} of what it was: see to the laser and the beam's path"
        return Stop(cause, Since.FADING if likeness.power < 1 else Since.LAST_GOOD_PROBE)
    if likeness.medium_below(LEAST_MEDIUM):
        cause = f"the medium has moved: its speckle correlates at {max(likeness.medium, 0):.2f} with what it was"
        return Stop(cause, Since.LAST_GOOD_PROBE)
    return None


class Guard:
    """Takes doubtful frames again, and tells when the bench is no longer what it was.

    Attributes
    ----------
    retaken
        How many frames each kind of fault has spoiled.
    """

    def __init__(self, bench: Bench, about: Description) -> None:
        self._bench = bench
        self._about = about
        self.screen = Screen(about)
        self.brightness = Brightness()
        self.retaken = Counter[Fault]()
        self._sound_frames = 0
        self._has_seen_light = False
        self._witness: Witness | None = None
        self._witness_energy = np.empty(0)

    def doubts(self, patterns: Array, frames: Array, aside: bool = False) -> Figures:
        """The frames' figures, with darkness among their faults."""
        figures = self.screen.look(patterns, frames, aside)
        is_dark = self.brightness.too_dim(figures)
        if not self._has_seen_light:
            is_lit = figures.level > CLEARLY * figures.error
            is_dark |= ~is_lit & (figures.energy > 0)
        if is_dark.any():
            figures.faults[is_dark & (figures.faults == Fault.NONE)] = Fault.DARK
        return figures

    @property
    def can_judge(self) -> int:
        """How many frames at once. At first few are known to judge by, and a fault among many would be learnt."""
        return max(1, _OPENING_FRAMES * self._sound_frames)

    def trust(self, patterns: Array, frames: Array, figures: Figures) -> None:
        """Learn from frames that are sound. Those still marked as dark are rightly so."""
        self.brightness.learn(figures, figures.faults == Fault.DARK if figures.faults.any() else None)
        self._sound_frames += len(frames)
        if not self._has_seen_light:
            self._has_seen_light = bool(np.any(figures.energy > 0))
        too_few = len(self._witness_energy) < _WITNESSES
        if len(frames) and (too_few or figures.energy.max() > 2 * self._witness_energy.min()):
            self._choose_witnesses(patterns, frames, figures.energy)

    def _choose_witnesses(self, patterns: Array, frames: Array, energy: Array) -> None:
        """The first frames, unless later ones have over twice their light."""
        if self._witness:
            patterns = np.concatenate([self._witness.patterns, patterns])
            frames = np.concatenate([self._witness.frames, frames])
            energy = np.concatenate([self._witness_energy, energy])
        bright_first = np.argsort(2 * energy < energy.max(), kind="stable")
        chosen = bright_first[:_WITNESSES]
        self._witness = Witness(patterns[chosen], frames[chosen], self._about.modulation)
        self._witness_energy = energy[chosen]

    def mend(self, patterns: Array, block: Block, figures: Figures) -> Stop | None:
        """Replace the doubtful frames of a block, with their times and figures. On a stop, some stay doubtful."""
        first_faults = figures.faults.copy()
        stop = self._retake_until_sure(patterns, block, figures)
        mended = (first_faults != Fault.NONE) & (figures.faults == Fault.NONE)
        self.retaken.update(map(Fault, first_faults[mended]))
        return stop

    def _retake_until_sure(self, patterns: Array, block: Block, figures: Figures) -> Stop | None:
        doubted = np.flatnonzero(figures.faults)
        if not self._has_seen_light and (stop := self._look_for_light(figures.faults)):
            return stop
        if np.any(figures.faults >= Fault.TORN) and not self.screen.repeatable:
            self._test_for_noise(patterns[np.argmax(figures.faults >= Fault.TORN)])
        self._retake(patterns, block, figures, doubted, among_witnesses=False)
        stop = None
        clean_tries = 0
        for pause_s in PAUSES_S:
            doubted = np.flatnonzero(figures.faults)
            if not doubted.size:
                return None
            if not clean_tries:
                self._bench.wait_until(self._bench.now_s() + pause_s)
            complaint = self._retake(patterns, block, figures, doubted, among_witnesses=True)
            complaint = self._camera_complaint(patterns, figures, complaint) or complaint
            stop = complaint or stop
            clean_tries = 0 if complaint else clean_tries + 1
            if clean_tries == _CLEAN_TRIES:
                self.screen.ignored_rows |= figures.bad_rows[figures.faults != Fault.FROZEN].any(axis=0)
                return None
        return stop if figures.faults.any() else None

    def _retake(
        self, patterns: Array, block: Block, figures: Figures, doubted: NDArray[np.intp], among_witnesses: bool
    ) -> Stop | None:
        """Expose these again, and say what the witnesses on both sides of them tell of the bench."""
        around = self._witness.patterns if self._witness and among_witnesses else patterns[:0]
        shown = np.concatenate([around, patterns[doubted], around])
        frames = self._expose(shown)
        new = self.doubts(shown, frames, aside=True)
        is_own = np.zeros(len(shown), bool)
        is_own[len(around) : len(around) + len(doubted)] = True

        block.frames[doubted] = frames[is_own]
        block.timestamps[doubted] = self._bench.now_s() if self._bench.keeps_time else time.time()
        figures.level[doubted] = new.level[is_own]
        figures.spread[doubted] = new.spread[is_own]
        figures.error[doubted] = new.error[is_own]
        figures.faults[doubted] = new.faults[is_own]
        figures.bad_rows[doubted] = new.bad_rows[is_own]
        if not self._witness or not among_witnesses:
            return None
        stop = self._compare(self._witness, frames[~is_own])
        if stop is None and self._one_has_gone_out(self._witness, frames[~is_own], new.faults[~is_own]):
            stop = Stop("the light is lost, or comes and goes: see to the laser and the beam's path", Since.FADING)
        if stop:  # a frame that looks sound on a changed bench is not
            figures.faults[doubted] = np.maximum(figures.faults[doubted], Fault.DARK)
        return stop

    def _one_has_gone_out(self, witness: Witness, twice: Array, faults: NDArray[np.int8]) -> bool:
        """Light that fails in only some of the witnesses' frames leaves their mean power in doubt."""
        spread_before = np.tile(witness.frames.std(axis=(1, 2)), 2)
        is_out = twice.std(axis=(1, 2)) < _GONE_OUT_BELOW * spread_before
        level_before = np.tile(witness.frames.mean(axis=(1, 2)), 2) - self._about.black_level
        is_out |= twice.mean(axis=(1, 2)) - self._about.black_level < _GONE_OUT_BELOW * level_before
        return bool(np.any(is_out & (faults == Fault.DARK)))

    def _compare(self, witness: Witness, twice: Array) -> Stop | None:
        now = Witness(np.concatenate([witness.patterns] * 2), twice, self._about.modulation)
        stop = change_of(witness.compare(now, self._about.black_level))
        if stop and not twice.any():
            return Stop(f"the light is lost, or {Fault.ZEROS.cause}", Since.FADING)
        return stop

    def _camera_complaint(self, patterns: Array, figures: Figures, bench_complaint: Stop | None) -> Stop | None:
        """Odd rows are the camera's nature only if they were so from the start, or if it has no noise."""
        worst = Fault(int(figures.faults.max()))
        if worst <= Fault.DARK:
            return None
        if worst == Fault.FROZEN:
            is_natural = self.screen.repeatable and self._answers(patterns[figures.faults.argmax()])
        else:
            is_natural = worst != Fault.ZEROS and (self.screen.repeatable or self._sound_frames < _OPENING_FRAMES)
        if is_natural and not bench_complaint:
            return None
        return Stop(f"{worst.cause}: see to its cable and its driver", Since.NOW)

    def check_bench(self) -> Stop | None:
        """Show the first patterns again, until they give their old frames or the tries run out."""
        if self._witness is None:
            return None
        for pause_s in PAUSES_S:
            self._bench.wait_until(self._bench.now_s() + pause_s)
            stop = self._compare(self._witness, self._expose(np.concatenate([self._witness.patterns] * 2)))
            if stop is None:
                break
        return stop

    def _look_for_light(self, faults: NDArray[np.int8]) -> Stop | None:
        """With no frame to go by, half-lit patterns tell a dark bench from dim patterns or a wrong black level."""
        if not np.any(faults == Fault.DARK):
            return None
        pair = self._half_lit(2)
        for pause_s in PAUSES_S:
            self._bench.wait_until(self._bench.now_s() + pause_s)
            frames = self._expose(np.tile(pair, (2 * _LIGHT_TEST_REPEATS, 1, 1)))
            if _shows_light(frames, self._about.black_level):
                self._has_seen_light = True
                return None
        return Stop("no light reaches the camera: see to the laser, the beam's path and the exposure", Since.NOW)

    def _test_for_noise(self, pattern: Array) -> None:
        """Does a pattern give one of its rows again, after another pattern has changed that row?"""
        first, between, second = self._expose(np.stack([pattern, self._unlike(pattern), pattern]))
        comes_back = (first == second).all(axis=1) & (first != between).any(axis=1)
        self.screen.repeatable = bool(np.any(comes_back & (np.ptp(first, axis=1) > 0)))

    def _answers(self, pattern: Array) -> bool:
        """Whether the camera's frame changes with the pattern."""
        first, second = self._expose(np.stack([pattern, self._unlike(pattern)]))
        return not np.array_equal(first, second)

    def _unlike(self, pattern: Array) -> Array:
        first, second = self._half_lit(2)
        return np.asarray(second if np.array_equal(first, pattern) else first)

    def _half_lit(self, count: int) -> Array:
        return checked_patterns(random_patterns(self._bench, count), self._about.input_shape, self._about.modulation)

    def _expose(self, patterns: Array) -> Array:
        return as_stored(self._bench.acquire(patterns), self._about.dtype)


def _shows_light(frames: Array, black_level: float) -> bool:
    """Of two patterns in turn: are they above black, or do they differ from each other in the same way twice?"""
    light = frames.reshape(len(frames), -1).astype(np.float32) - black_level
    if light.mean() > CLEARLY * light.std() / math.sqrt(light.size):
        return True
    early, late = np.split(light[0::2] - light[1::2], 2)
    agreement = early.mean(axis=0) * late.mean(axis=0)
    return bool(agreement.sum() > CLEARLY * np.linalg.norm(agreement - agreement.mean()))
