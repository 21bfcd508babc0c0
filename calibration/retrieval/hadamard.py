"""Patterns whose fields are Walsh-Hadamard transforms, so that a projection costs N log N and not N².

There are several sets of frames, each with as many frames as a Hadamard matrix has rows. In each set, every unknown
gets a random column of that matrix and a random phase, which may be only a sign. The columns of the whole design
are then exactly orthogonal, for any number of unknowns.

The kernels work on (rows, pixels) complex64 arrays. Their inner loops run along the pixels, which is what lets them
vectorise.
"""

import math

import numpy as np

from optics.kernels.compiled import inline, kernel
from optics.rows import Array

_CACHE_BYTES = 2**18  # one set's fields stay in the second-level cache of any recent processor
_FEWEST_PIXELS = 16  # fewer do not fill the vectorised loops
_MOST_PIXELS = 128  # a block goes on until its slowest pixel is done
_TINY = np.float32(1e-30)


def is_negative(rows: Array, columns: Array) -> Array:
    """Whether these entries of Sylvester's Hadamard matrix are -1."""
    return np.asarray(np.bitwise_count(rows & columns) % 2 == 1)


def order_for(columns: int) -> int:
    """The size of the smallest such matrix that has this many columns: a power of two."""
    return 1 << math.ceil(math.log2(columns))


class HadamardDesign:
    """A `Design` whose entries have one size, and phases on an even number of ``levels``.

    It has at most ``most_frames`` rows, but at least one set.
    """

    threaded = False

    def __init__(self, unknowns: int, most_frames: int, levels: int = 2) -> None:
        self.unknowns = unknowns
        self.real = levels == 2
        self._levels = levels
        self._order = order_for(unknowns)
        sets = max(1, most_frames // self._order)
        self.frames = sets * self._order
        self.entry_size = np.float32(1 / math.sqrt(self.frames))
        self.row_power: Array = np.full((self.frames, 1), unknowns / self.frames, np.float32)
        fitting_the_cache = _CACHE_BYTES // (self._order * np.dtype(np.complex64).itemsize)
        self.block_pixels = min(max(fitting_the_cache, _FEWEST_PIXELS), _MOST_PIXELS)

        generator = np.random.default_rng(2)
        self._columns = np.stack([generator.permutation(self._order)[:unknowns] for _ in range(sets)]).astype(np.int32)
        self._first_levels = generator.integers(levels, size=(sets, unknowns), dtype=np.int16)
        turns = np.exp(1j * math.tau / levels * self._first_levels)
        entries = (self.entry_size * turns).astype(np.complex64)
        self._entries: Array = entries.real.copy() if self.real else entries

    def levels_of(self, frames: Array) -> Array:
        """The phase of each entry in these rows as a level, (len(frames), unknowns). It may exceed a turn."""
        sets, rows = np.divmod(frames.astype(np.int32), self._order)
        half_turns = is_negative(rows[:, None], self._columns[sets])
        return np.asarray(self._first_levels[sets] + half_turns * np.int16(self._levels // 2))

    def fields(self, points: Array) -> Array:
        fields = np.empty((self.frames, points.shape[1]), np.complex64)
        for number, one_set in enumerate(fields.reshape(len(self._columns), self._order, -1)):
            _forward(self._as_entries(points), self._columns[number], self._entries[number], self._as_entries(one_set))
        return fields

    def reweigh(self, points: Array, weights: Array) -> Array:
        return self._there_and_back(points, weights, normalise=False)

    def project(self, points: Array, amplitudes: Array) -> Array:
        return self._there_and_back(points, amplitudes, normalise=True)

    def _there_and_back(self, points: Array, factors: Array, normalise: bool) -> Array:
        by_set = np.ascontiguousarray(factors, np.float32).reshape(len(self._columns), -1)
        work = self._as_entries(np.empty((self._order, points.shape[1]), np.complex64))
        result = np.zeros(points.shape, np.complex64)
        summed = self._as_entries(result)
        _through_sets(self._as_entries(points), self._columns, self._entries, by_set, normalise, work, summed)
        return result

    def _as_entries(self, values: Array) -> Array:
        """Real entries act on real and imaginary parts alike, so the kernels can take those as twice the columns."""
        return np.asarray(np.ascontiguousarray(values).view(self._entries.dtype))


@inline
def _two_stages(a: Array, b: Array, c: Array, d: Array) -> None:
    for i in range(len(a)):
        first_sum = a[i] + b[i]
        first_difference = a[i] - b[i]
        second_sum = c[i] + d[i]
        second_difference = c[i] - d[i]
        a[i] = first_sum + second_sum
        b[i] = first_difference + second_difference
        c[i] = first_sum - second_sum
        d[i] = first_difference - second_difference


@inline
def _one_stage(a: Array, b: Array) -> None:
    for i in range(len(a)):
        total = a[i] + b[i]
        b[i] = a[i] - b[i]
        a[i] = total


@kernel
def transform(work: Array) -> None:
    """The Walsh-Hadamard transform of real columns, in place. Two stages a pass halve the traffic to memory."""
    span = work.shape[1]
    while 4 * span <= work.size:
        groups = work.reshape(-1, 4, span)
        for n in range(len(groups)):
            _two_stages(groups[n, 0], groups[n, 1], groups[n, 2], groups[n, 3])
        span *= 4
    if span < work.size:
        halves = work.reshape(2, span)
        _one_stage(halves[0], halves[1])


@kernel
def _forward(points: Array, columns: Array, entries: Array, fields: Array) -> None:
    """The fields of one set."""
    fields[:] = 0
    for unknown in range(len(points)):
        column = columns[unknown]
        entry = entries[unknown]
        for i in range(points.shape[1]):
            fields[column, i] = entry * points[unknown, i]
    transform(fields.view(np.float32))


@kernel
def _scale(fields: Array, factors: Array, normalise: bool) -> None:
    """Multiply each (real, imaginary) pair by its factor, after bringing it to unit size if asked."""
    for i in range(len(factors)):
        real = fields[2 * i]
        imaginary = fields[2 * i + 1]
        factor = factors[i]
        if normalise:
            factor /= np.sqrt(real * real + imaginary * imaginary + _TINY)
        fields[2 * i] = real * factor
        fields[2 * i + 1] = imaginary * factor


@kernel
def _through_sets(
    points: Array, columns: Array, entries: Array, factors: Array, normalise: bool, work: Array, result: Array
) -> None:
    """Add to ``result`` what each set's scaled fields say of the points. A set never leaves the cache."""
    for number in range(len(columns)):
        _forward(points, columns[number], entries[number], work)
        _scale(work.reshape(-1).view(np.float32), factors[number], normalise)
        transform(work.view(np.float32))
        for unknown in range(len(points)):
            column = columns[number, unknown]
            entry = entries[number, unknown].conjugate()
            for i in range(points.shape[1]):
                result[unknown, i] += entry * work[column, i]
