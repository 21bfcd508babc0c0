"""The probe: 40 patterns, in a sequence of 113 frames that can test every assumption of the model.

The SLM is cut into three by three tiles. A tile is switched by lighting it, or by turning it by π. The patterns
switch no tile, each one, and pairs and triples of them. All are shown twice, in different orders. Between them one
triple, the anchor, is shown in bursts.
"""

import itertools
import math

import numpy as np

from optics.description import Modulation, Pair
from optics.exposure import LEAD_IN
from optics.rows import Array, LazyRows

TILES = 9
# The tiles of a pattern share no edge, so that crosstalk between segments is not taken for a bent camera.
_CORNERS_AND_MIDDLE = 0, 4, 8, 2, 6
_EDGES = 1, 3, 5, 7
_OPENING_BURST = 8
_SHORT_BURST = 3  # one frame that follows another pattern, and two that do not
_CLOSING_BURST = 6
_BURSTS_A_PASS = 3


def tile_of_segments(input_shape: Pair) -> Array:
    """Each segment's tile, (segments,). With fewer than nine segments, each is a tile."""
    height, width = input_shape
    rows, columns = np.indices(input_shape).reshape(2, -1)
    if min(input_shape) >= 3:
        return np.asarray(3 * _part(rows, height, 3) + _part(columns, width, 3))
    along_the_strip = rows * width + columns if height > width else columns * height + rows
    return _part(along_the_strip, height * width, min(TILES, height * width))


def _part(places: Array, length: int, parts: int) -> Array:
    """Which of so many equal parts holds the middle of each place."""
    return np.asarray((2 * places + 1) * parts // (2 * length))


def probe_patterns(input_shape: Pair, modulation: Modulation, per_tile: int | None = None) -> LazyRows:
    """The sequence. ``per_tile`` switches only so many segments of each tile, which lets less light through."""
    tiles = tile_of_segments(input_shape)
    count = int(tiles.max()) + 1
    switched = np.zeros((count, len(tiles)), bool)
    for tile in range(count):
        segments = np.flatnonzero(tiles == tile)
        used = min(per_tile or len(segments), len(segments))
        switched[tile, segments[(2 * np.arange(used) + 1) * len(segments) // (2 * used)]] = True
    sequence = _sequence(count)
    level = np.float32(math.pi) if modulation == "phase" else np.uint8(1)

    def read(start: int, stop: int) -> Array:
        patterns = np.zeros((stop - start, len(tiles)), level.dtype)
        for pattern, chosen in zip(patterns, sequence[start:stop], strict=True):
            pattern[switched[list(chosen)].any(axis=0)] = level
        return patterns.reshape(-1, *input_shape)

    return LazyRows((len(sequence), *input_shape), read)


def _sequence(tiles: int) -> list[tuple[int, ...]]:
    """The tiles that are switched in each frame. Stored recordings are recognised by it, so it must not change."""
    families = (_CORNERS_AND_MIDDLE, _EDGES) if tiles == TILES else (tuple(range(min(tiles, 5))),)
    patterns: list[tuple[int, ...]] = [(), *((tile,) for tile in range(tiles))]
    for family, size in itertools.product(families, (2, 3)):
        patterns += itertools.combinations(family, size)
    anchor = families[0][:3]

    frozen = np.random.RandomState(0)  # NumPy never changes this stream
    sequence = [anchor] * (LEAD_IN + _OPENING_BURST)
    for _ in range(2):
        for part in np.array_split(frozen.permutation(len(patterns)), _BURSTS_A_PASS):
            sequence += [patterns[number] for number in part]
            sequence += [anchor] * _SHORT_BURST
    return sequence + [anchor] * (_CLOSING_BURST - _SHORT_BURST)
