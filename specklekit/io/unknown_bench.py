"""What patterns and frames tell of the bench that took them. A finding adds a note, and a doubt is a question."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from optics.description import Modulation
from optics.rows import Array, LazyRows, Rows, blocks, spread

_USUAL_BITS = 8, 10, 12, 14, 16
_WORD_BITS = 16
_BLOCK_VALUES = 2**22
_VALUES_TO_SHOW_A_SHIFT = 8  # fewer different counts could all end in zero bits by chance, or by clipping
_LARGEST_PHASE_RAD = 4 * math.pi  # scripts wrap their phases to a turn, or two at most
_FLOOR_QUANTILE = 0.01  # a hundredth of the pixels of speckle have under a hundredth of its mean light
_TOLERANCE = 0.05  # of the mean light: an error this large in the black level changes a contrast of 1 by 0.05


def _blocks_of(rows: Rows) -> list[slice]:
    return list(blocks(rows.shape[0], max(1, _BLOCK_VALUES // math.prod(rows.shape[1:]))))


def find_modulation(sample: Array, notes: list[str]) -> Modulation:
    if sample.dtype.kind not in "buif" or not np.isfinite(sample).all():
        raise ValueError(f"the patterns hold {sample.dtype}, and must be finite real numbers")
    low = float(sample.min())
    high = float(sample.max())
    if high in (1, 2**8 - 1, 2**16 - 1) and ((sample == 0) | (sample == high)).all():
        notes.append(f"binary modulation, since the patterns hold only 0 and {high:g}")
        return "binary"
    has_fractions = sample.dtype.kind == "f" and (sample != np.round(sample)).any()
    if has_fractions and low >= 0 and high <= 1:
        notes.append("amplitude modulation, since the patterns lie between 0 and 1")
        return "amplitude"
    if has_fractions and high - low > 3 and max(high, -low) <= _LARGEST_PHASE_RAD:  # half a turn at least
        notes.append(f"phase modulation, since the patterns span {low:.3g} to {high:.3g}, as radians do")
        return "phase"
    raise ValueError(
        f"the patterns hold values from {low:g} to {high:g}, which do not tell what the SLM does: "
        "give --modulation binary, amplitude or phase"
    )


class Counts(NamedTuple):
    frames: Rows
    bit_depth: int | None
    shift: int
    """The bits by which the frames were shifted down."""


@dataclass(frozen=True)
class FrameSurvey:
    """What one pass over all the frames finds."""

    means: Array
    highest: float
    are_counts: bool
    """Whole numbers that a 16-bit word can hold."""
    zero_bits: int
    """At the end of every count."""

    @classmethod
    def of(cls, frames: Rows) -> Self:
        means = []
        highest = 0.0
        are_counts = True
        bits_in_use = 0
        for rows in _blocks_of(frames):
            block = frames[rows]
            if block.dtype.kind not in "buif" or not np.isfinite(block).all():
                raise ValueError(f"the frames hold {block.dtype}, and must be finite real numbers")
            means.append(block.mean(axis=(1, 2), dtype=float))
            highest = max(highest, float(block.max()))
            are_counts = are_counts and block.min() >= 0 and highest < 2**_WORD_BITS
            if are_counts:
                words = block.astype(np.uint16, copy=False)
                are_counts = block.dtype.kind != "f" or bool((words == block).all())
                bits_in_use |= int(np.bitwise_or.reduce(words, axis=None))
        lowest_bit = bits_in_use & -bits_in_use
        return cls(np.concatenate(means), highest, bool(are_counts), max(0, lowest_bit.bit_length() - 1))

    def as_counts(self, frames: Rows, bit_depth: int | None, notes: list[str]) -> Counts:
        """The frames as the camera counted them, and its bit depth."""
        if not self.are_counts:
            if bit_depth is None:
                notes.append("no bit depth, since the frames are not counts")
            return Counts(LazyRows(frames.shape, lambda start, stop: _as_floats(frames[start:stop])), bit_depth, 0)
        shift = self._shift(frames, bit_depth)
        if shift:
            bit_depth = _WORD_BITS - shift
            notes.append(f"{bit_depth}-bit counts, which were shifted down from the top of 16-bit words")
        elif bit_depth is None:
            bit_depth = next(bits for bits in _USUAL_BITS if self.highest < 2**bits)
            notes.append(f"{bit_depth} bits, the fewest usual ones that hold the highest count, {self.highest:g}")
        elif self.highest >= 2**bit_depth:
            raise ValueError(f"the frames reach {self.highest:g}, which is more than {bit_depth} bits can hold")

        def read(start: int, stop: int) -> Array:
            return frames[start:stop].astype(np.uint16) >> shift

        return Counts(LazyRows(frames.shape, read), bit_depth, shift)

    def _shift(self, frames: Rows, bit_depth: int | None) -> int:
        """Many cameras put their counts in the top of 16-bit words, so that every value ends in zero bits."""
        if self.highest < 2**8:
            return 0
        is_varied = len(np.unique(_sample(frames))) >= _VALUES_TO_SHOW_A_SHIFT
        if bit_depth is None:
            spare = [_WORD_BITS - bits for bits in _USUAL_BITS if _WORD_BITS - bits <= self.zero_bits]
            return max(spare) if is_varied else 0
        spare_bits = max(0, _WORD_BITS - bit_depth)
        overflows = self.highest >= 2**bit_depth
        return spare_bits if self.zero_bits >= spare_bits and (is_varied or overflows) else 0


def _as_floats(frames: Array) -> Array:
    return frames.astype(np.float32, copy=False)


def _sample(frames: Rows) -> Array:
    return spread(frames, max(1, min(64, _BLOCK_VALUES // math.prod(frames.shape[1:]))))


def find_black_level(
    patterns: Rows, modulation: Modulation, frames: Rows, survey: FrameSurvey, notes: list[str]
) -> float:
    """The darkest pixels alone do not tell it: light that makes no speckle lifts them as a black level does."""
    floor = max(0.0, float(np.quantile(_sample(frames).astype(np.float32), _FLOOR_QUANTILE)))
    tolerance = _TOLERANCE * (float(survey.means.mean()) - floor)
    if modulation != "phase":
        powers = np.concatenate([_powers(patterns[rows], modulation) for rows in _blocks_of(patterns)])
        dark = np.flatnonzero(powers == 0)
        # Light that leaks through a dark SLM is speckle, whose spread is as large as its mean.
        if dark.size and frames[dark[0] : dark[0] + 1].std() <= tolerance:
            return _noted(float(survey.means[dark].mean()), "from the frames of dark patterns", notes)
        level, error = _level_without_light(powers, survey.means)
        if 3 * error <= tolerance and -tolerance <= level <= floor + tolerance:
            level = float(np.clip(level, 0, floor))
            return _noted(level, "by following the frames' means down to a dark pattern", notes)
    if floor <= tolerance:
        return _noted(floor, "from the darkest pixels, which are close to 0", notes)
    raise ValueError(
        f"the black level cannot be told from these frames, whose darkest pixels are near {floor:.4g}: "
        "give --black-level, the mean of a frame taken with the beam blocked"
    )


def _noted(level: float, how: str, notes: list[str]) -> float:
    level = float(f"{level:.4g}")
    notes.append(f"black level {level:g}, {how}")
    return level


def _powers(patterns: Array, modulation: Modulation) -> Array:
    """The light that each pattern lets through, in fully lit segments."""
    if modulation == "binary":
        return np.asarray(np.count_nonzero(patterns, axis=(1, 2)), float)
    return np.asarray(np.square(patterns, dtype=float).sum(axis=(1, 2)))


def _level_without_light(powers: Array, means: Array) -> tuple[float, float]:
    """The intercept of a straight line through the frames' means, and its standard error."""
    if len(powers) < 10 or not np.ptp(powers) > 1e-6 * powers.max():
        return 0.0, math.inf
    (_, level), covariance = np.polyfit(powers, means, 1, cov=True)
    return float(level), math.sqrt(covariance[1, 1])
