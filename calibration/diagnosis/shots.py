"""Frames in the order in which they were taken, with their patterns: all that a diagnosis goes by."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration.diagnosis.probe import probe_patterns, tile_of_segments
from optics.backend import Series, StoredRun
from optics.bench import Bench
from optics.description import Description, Pair
from optics.exposure import LEAD_IN
from optics.rows import Array, LazyRows, Rows, block_rows, blocks
from optics.validation import checked_patterns

Progress = Callable[[int], object]
"""Takes the number of frames so far."""

BLANK = 0
"""The number of the pattern that is all zeros."""


@dataclass(frozen=True, eq=False)
class Shots:
    """Frames and their patterns.

    Attributes
    ----------
    about
        The bench, at the exposure of these frames.
    frames
        (n, rows, columns) counts, of every ``stride``-th pixel.
    patterns
        (n, *input_shape) what the SLM showed.
    shown
        (n,) a number that is the same for frames of the same pattern.
    places
        (n,) each frame's place in its run, rising. It has gaps where frames of a recording were passed over.
    in_probe
        (n,) whether the frame belongs to the probe.
    """

    about: Description
    frames: Array
    patterns: Rows
    shown: Array
    places: Array
    in_probe: Array
    stride: Pair = (1, 1)

    @cached_property
    def counts(self) -> Array:
        """The frames as (n, pixels)."""
        return self.frames.reshape(len(self.frames), -1)

    @cached_property
    def lead_in(self) -> Array:
        """(n,) the probe's first frames, which may still have an earlier exposure."""
        return np.asarray(self.in_probe & (np.cumsum(self.in_probe) <= LEAD_IN))

    def patterns_of(self, numbers: Array) -> Array:
        """(len(numbers), segments) the patterns of these frames."""
        if len(numbers) and np.ptp(numbers) < min(4 * len(numbers), block_rows(self.about.segments)):
            first = numbers.min()  # they lie close together, so one read is quicker
            together = self.patterns[first : numbers.max() + 1]
            return np.asarray(together[numbers - first].reshape(len(numbers), -1))
        rows = [self.patterns[number : number + 1].reshape(-1) for number in numbers]
        return np.array(rows).reshape(len(numbers), self.about.segments)

    def neighbour(self, numbers: Array, offset: int) -> Array:
        """The frames that were taken ``offset`` places later than these, or -1 where they are not here."""
        wanted = self.places[numbers] + offset
        found = np.searchsorted(self.places, wanted).clip(max=len(self.places) - 1)
        return np.where(self.places[found] == wanted, found, -1)

    def repeats(self, usable: Array) -> Array:
        """(m, 2) each usable frame, and the next usable one of the same pattern."""
        numbers = np.flatnonzero(usable)
        numbers = numbers[np.argsort(self.shown[numbers], kind="stable")]
        pairs = np.column_stack([numbers[:-1], numbers[1:]])
        return pairs.compress(self.shown[pairs[:, 0]] == self.shown[pairs[:, 1]], axis=0)


def take_shots(
    bench: Bench,
    patterns: Rows,
    exposure_s: float | None,
    probe: int,
    stride: Pair = (1, 1),
    progress: Progress | None = None,
) -> Shots:
    """Expose ``patterns``, of which the last ``probe`` are the probe. Only a block of whole frames is ever held."""
    parts = []
    taken = 0
    for block in bench.stream(patterns, series=Series.CALIBRATION, exposure_s=exposure_s):
        parts.append(block.frames[:, :: stride[0], :: stride[1]].copy())
        taken += len(block.frames)
        if progress:
            progress(taken)
    frames = np.concatenate(parts)
    if len(frames) != patterns.shape[0]:
        raise ValueError(f"the backend returned {len(frames):,} frames for {patterns.shape[0]:,} patterns")
    places = np.arange(len(frames))
    about = bench.describe(exposure_s)
    shown = _number_patterns(pattern_keys(patterns, len(frames), about), about)
    return Shots(about, frames, patterns, shown, places, places >= len(frames) - probe, stride)


@dataclass(frozen=True, eq=False)
class Contents:
    """Which patterns a recording holds, in the order of exposure. The attributes are those of `Shots`."""

    recording: StoredRun
    rows: Array
    keys: list[bytes]
    shown: Array
    in_probe: Array

    @classmethod
    def of(cls, recording: StoredRun) -> Contents:
        if not recording.count:
            raise ValueError(f"{recording.path} holds no frames yet")
        keys = pattern_keys(recording.patterns, recording.count, recording.description)
        rows = np.asarray(recording.order)
        first_of_probe = recording.count - _probe_length(recording, keys)
        keys = [keys[row] for row in rows]
        return cls(recording, rows, keys, _number_patterns(keys, recording.description), rows >= first_of_probe)

    def read(self, places: Array, stride: Pair = (1, 1)) -> Shots:
        """The frames at these rising places."""
        about = self.recording.description
        rows = self.rows[places]
        parts = []
        for run in np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1):
            for part in blocks(int(run[-1]) + 1, block_rows(about.pixels), int(run[0])):
                parts.append(self.recording.frames[part][:, :: stride[0], :: stride[1]].copy())

        def read_patterns(start: int, stop: int) -> Array:
            return np.concatenate([self.recording.patterns[row : row + 1] for row in rows[start:stop]])

        patterns = LazyRows((len(rows), *about.input_shape), read_patterns)
        return Shots(about, np.concatenate(parts), patterns, self.shown[places], places, self.in_probe[places], stride)

    def first_exposures(self, among: Array, most: int = 2) -> Array:
        """The places ``among`` (a mask) that hold one of the first ``most`` exposures of their pattern there."""
        places = np.flatnonzero(among)
        places = places[np.argsort(self.shown[places], kind="stable")]
        shown = self.shown[places]
        exposure = np.arange(len(places)) - np.searchsorted(shown, shown)
        return np.sort(places[exposure < most])


def _probe_length(recording: StoredRun, keys: list[bytes]) -> int:
    """How many of the last rows are a probe. Its last pattern tells how much of a tile it switches."""
    about = recording.description
    switched = recording.patterns[len(keys) - 1 : len(keys)].ravel() != 0
    in_a_tile = int(np.bincount(tile_of_segments(about.input_shape), switched).max())
    for per_tile in (in_a_tile, None):
        probe = probe_patterns(about.input_shape, about.modulation, per_tile)
        if keys[-len(probe) :] == pattern_keys(probe, len(probe), about):
            return len(probe)
    return 0


def pattern_keys(patterns: Rows, count: int, about: Description) -> list[bytes]:
    """A digest of each of the first ``count`` patterns, the same for those that show the same light."""
    keys = []
    for rows in blocks(count, block_rows(about.segments)):
        stored = checked_patterns(patterns[rows], about.input_shape, about.modulation)
        unsigned = stored + stored.dtype.type(0)  # -0.0 is 0.0
        keys += [hashlib.blake2b(pattern, digest_size=16).digest() for pattern in unsigned]
    return keys


def _number_patterns(keys: list[bytes], about: Description) -> Array:
    """Number the different patterns in the order in which they first come."""
    (blank_key,) = pattern_keys(np.zeros((1, *about.input_shape)), 1, about)
    numbers = {blank_key: BLANK}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def stride_for(frame_shape: Pair, most_pixels: int) -> Pair:
    """The smallest steps down and across, nearly equal, that leave at most so many pixels."""
    rows, columns = frame_shape
    down = across = 1
    while math.ceil(rows / down) * math.ceil(columns / across) > max(most_pixels, 1):
        if (across <= down and across < columns) or down >= rows:
            across += 1
        else:
            down += 1
    return down, across
