"""What a frame shows by itself: its light, rows of zeros, and rows that the camera has delivered before.

A lost packet leaves rows of zeros. A buffer that was not overwritten leaves old rows: some of them in a torn frame,
and all in a frozen one. Noise never repeats to the bit, so such rows are found exactly.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from optics.description import Description
from optics.kernels.compiled import in_parallel, inline, kernel
from optics.patterns import phasors
from optics.rows import Array

RECENT = 4
"""Frames that are searched for a row's twin: the most that a camera library is known to hold."""

_ZERO_ROW_NATS = 25.0  # a row of zeros is a defect if chance would give it once in e**25 rows, or 7e10
_BUSY_SHARE = 0.25  # of a row's pixels must differ from their neighbour. Dark or clipped rows repeat rightly
_LEAST_REPEATED_BITS = 40  # of detail in a frame's old rows. Less may repeat by chance on a camera of few bits
_ROUNDING = 0.5  # counts that a level may be off where every pixel rounds alike
_ALIKE_OVERLAP = 0.9  # patterns whose fields overlap more than this may give equal rows on a noiseless camera
_FROZEN_SHARE = 0.9  # of the rows. The others may hold the camera's time stamp
_NS_A_PIXEL = 0.5


class Fault(IntEnum):
    NONE = 0
    DARK = 1
    ZEROS = 2
    ZERO_ROWS = 3
    TORN = 4
    FROZEN = 5

    @property
    def cause(self) -> str:
        return {
            Fault.DARK: "the light was lost",
            Fault.ZEROS: "the camera gave frames of zeros",
            Fault.ZERO_ROWS: "the camera gave rows of zeros",
            Fault.TORN: "the camera gave torn frames, with rows of an earlier one",
            Fault.FROZEN: "the camera froze, and gave an earlier frame again",
        }[self]


@dataclass(frozen=True, eq=False)
class Figures:
    """One value for each frame."""

    energy: Array
    """Of its pattern: the share of the SLM that is lit."""
    level: Array
    """Mean counts above black."""
    spread: Array
    """Standard deviation over the pixels. It follows the light too, and needs no black level."""
    error: Array
    """How far noise and speckle move the level."""
    faults: NDArray[np.int8]
    bad_rows: NDArray[np.bool_]
    """(frames, rows)"""

    @property
    def first_fault(self) -> int:
        return int(np.flatnonzero(self.faults)[0])


@inline
def _repeats(row: Array, twin: Array) -> bool:
    changes = 0
    for column in range(len(row)):
        if row[column] != twin[column]:
            return False
        changes += column > 0 and row[column] != row[column - 1]
    return changes >= _BUSY_SHARE * len(row)


@kernel
def _sum_up(start: int, stop: int, pixels: Array, zero: Array, sums: Array, squares: Array) -> None:
    """``zero`` gives the type to add in: whole numbers let the loop use vectors."""
    for frame in range(start, stop):
        total = zero[0]
        total_of_squares = zero[0]
        for pixel in range(pixels.shape[1]):
            value = zero.dtype.type(pixels[frame, pixel])
            total += value
            total_of_squares += value * value
        sums[frame] = total
        squares[frame] = total_of_squares


@kernel
def _search_rows(frames: Array, earlier: Array, is_zero: Array, twins: Array) -> int:
    """Mark the rows of zeros, and number each row's twin as in ``earlier`` and ``frames`` joined. Counts both."""
    count, rows, columns = frames.shape
    middle = columns // 2
    found = 0
    for frame in range(count):
        for row in range(rows):
            sample = frames[frame, row, middle]  # one pixel rules out nearly every row
            if sample == 0 and not frames[frame, row].any():
                is_zero[frame, row] = True
                found += 1
                continue
            for other in range(len(earlier) if frame < RECENT else 0):
                if earlier[other, row, middle] == sample and _repeats(frames[frame, row], earlier[other, row]):
                    twins[frame, row] = other
                    found += 1
            for other in range(max(0, frame - RECENT), frame):
                if frames[other, row, middle] == sample and _repeats(frames[frame, row], frames[other, row]):
                    twins[frame, row] = len(earlier) + other
                    found += 1
    return found


def energy_of(patterns: Array, about: Description) -> Array:
    """The share of the full light that each pattern passes. The patterns are in their stored form."""
    flat = patterns.reshape(len(patterns), about.segments)
    if about.modulation == "phase":
        return np.ones(len(flat))
    if about.modulation == "binary":
        return np.asarray(np.einsum("ns->n", flat, dtype=np.uint32) / about.segments)
    return np.asarray(np.einsum("ns,ns->n", flat, flat, dtype=float) / about.segments)


class Screen:
    """Looks at frames in the order in which they came, and remembers the last few.

    Attributes
    ----------
    repeatable
        The camera has so little noise that one pattern can give the same row twice. Repeated rows then count only
        where the patterns clearly differ.
    ignored_rows
        Rows that this sensor never fills.
    """

    def __init__(self, about: Description, repeatable: bool = False) -> None:
        self._about = about
        self.repeatable = repeatable or about.bit_depth is None
        self.ignored_rows = np.zeros(about.frame_shape[0], bool)
        self._frames = np.empty((0, *about.frame_shape), about.dtype)
        self._patterns = np.empty((0, *about.input_shape), np.uint8)
        self._zero = np.zeros(1, np.uint64 if self._frames.dtype.kind == "u" else float)

    def look(self, patterns: Array, frames: Array, aside: bool = False) -> Figures:
        """Both in their stored form. Frames ``aside`` from the run do not push the run's own out of memory."""
        level, spread = self._light(frames)
        is_zero = np.zeros(frames.shape[:2], bool)
        twins = np.full(frames.shape[:2], -1, np.int32)
        faults = np.zeros(len(frames), np.int8)
        bad_rows = is_zero
        if _search_rows(frames, self._frames, is_zero, twins):
            zero_rows = self._unlikely_zero_rows(frames, is_zero)
            old_rows = self._old_rows(patterns, frames, twins)
            faults[zero_rows.any(axis=1)] = Fault.ZERO_ROWS
            faults[old_rows.any(axis=1)] = Fault.TORN
            faults[old_rows.mean(axis=1) >= _FROZEN_SHARE] = Fault.FROZEN
            if self._about.black_level >= 1:  # otherwise a frame of zeros is merely dark
                faults[is_zero.all(axis=1)] = Fault.ZEROS
            bad_rows = zero_rows | old_rows
        self._frames = _latest(self._frames, frames, aside)
        self._patterns = _latest(self._patterns, patterns, aside)
        error = np.maximum(spread, _ROUNDING if self._about.bit_depth else 0) / math.sqrt(self._about.pixels)
        return Figures(energy_of(patterns, self._about), level, spread, error, faults, bad_rows)

    def _light(self, frames: Array) -> tuple[Array, Array]:
        pixels = self._about.pixels
        sums = np.empty(len(frames))
        squares = np.empty(len(frames))
        flat = frames.reshape(len(frames), pixels)
        in_parallel(_sum_up, len(frames), _NS_A_PIXEL * frames.size, flat, self._zero, sums, squares)
        mean = sums / pixels
        variance = np.maximum(squares / pixels - mean**2, 0)
        return mean - self._about.black_level, np.sqrt(variance)

    def _unlikely_zero_rows(self, frames: Array, is_zero: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Dim frames have rows of zeros rightly. So the frame's other rows must be almost free of zeros."""
        columns = frames.shape[2]
        unlikely = is_zero & ~self.ignored_rows
        for frame in np.flatnonzero(unlikely.any(axis=1) & ~is_zero.all(axis=1)):
            others = frames[frame, ~is_zero[frame]]
            zero_share = (others.size - np.count_nonzero(others) + 1) / (others.size + 1)
            # A beam's edge darkens by degrees, and a lost packet at once.
            neighbours = np.convolve(is_zero[frame], [1, 1, 1])[1:-1].astype(bool) & ~is_zero[frame]
            is_sudden = np.count_nonzero(frames[frame, neighbours]) >= 0.75 * neighbours.sum() * columns
            unlikely[frame] &= is_sudden and -columns * math.log(zero_share) > _ZERO_ROW_NATS
        unlikely[is_zero.all(axis=1)] = False
        return unlikely

    def _old_rows(self, patterns: Array, frames: Array, twins: Array) -> NDArray[np.bool_]:
        """Rows that repeat an earlier frame's, and have no right to."""
        old: NDArray[np.bool_] = (twins >= 0) & ~self.ignored_rows
        if self.repeatable and old.any():
            shown = np.concatenate([self._patterns, patterns])
            numbers, rows = np.nonzero(old)
            pairs, pair_of_row = np.unique(numbers * len(shown) + twins[numbers, rows], return_inverse=True)
            later, earlier = np.divmod(pairs, len(shown))
            old[numbers, rows] = ~self._are_alike(patterns[later], shown[earlier])[pair_of_row]
        for number in np.flatnonzero(old.any(axis=1)):
            old[number] &= self._bits_of_detail(frames[number, old[number]]) >= _LEAST_REPEATED_BITS
        return old

    def _bits_of_detail(self, rows: Array) -> float:
        """A step from pixel to pixel tells as much as its size does, but no more than a choice among the values."""
        steps = np.abs(np.diff(rows.astype(np.float32), axis=1))
        by_size = np.log2(1 + steps) if self._about.bit_depth else np.where(steps, np.inf, 0)
        return float(np.minimum(by_size, math.log2(len(np.unique(rows)))).sum())

    def _are_alike(self, first: Array, second: Array) -> NDArray[np.bool_]:
        a, b = (patterns.reshape(len(patterns), -1).astype(np.float32) for patterns in (first, second))
        if self._about.modulation == "phase":
            a, b = phasors(a), phasors(b)
        overlap = np.abs(np.vecdot(a, b))
        larger_energy = np.maximum(np.vecdot(a, a).real, np.vecdot(b, b).real)
        return np.asarray(overlap**2 >= _ALIKE_OVERLAP * larger_energy**2)


def _latest(earlier: Array, new: Array, aside: bool) -> Array:
    """The run's last few, and behind them the last few that were taken aside since."""
    if aside:
        return np.concatenate([earlier[:RECENT], new[-RECENT:]])
    return np.concatenate([earlier, new[-RECENT:]])[-RECENT:]
