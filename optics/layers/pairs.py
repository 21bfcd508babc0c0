"""Two ideal layers on windows of symbols, without the large matrix product.

The first layer's intensity is quadratic in the pattern, so it is a sum of one term for each pair of slots. The second
layer's field is linear in that intensity. So it too is such a sum, and its terms can be tabulated.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from optics.kernels.compiled import in_parallel, kernel
from optics.kernels.product import Floats
from optics.layers.encoding import WindowCode
from optics.rows import Array

_TILE = 64  # pixels at a time, so that the terms of common pairs stay in the cache
_MAX_VALUES = 2**29


class PairTable:
    """|field(intensity(windows))|², where ``intensity`` is quadratic, and ``field`` linear, to (n, 2, pixels)."""

    def __init__(self, code: WindowCode, intensity: Callable[[Array], Array], field: Callable[[Array], Array]) -> None:
        self._code, slots, symbols = code, code.window, code.alphabet
        self._pairs = np.array(list(itertools.combinations(range(slots), 2)))
        for number, pair in enumerate(self._pairs):
            windows = np.zeros((symbols**2, slots), int)
            windows[:, pair] = np.indices((symbols, symbols)).reshape(2, -1).T
            both = intensity(windows).reshape(symbols, symbols, -1).astype(float)
            # Summed over the pairs, each slot's own term and the constant would count many times.
            term = both - (slots - 2) / (slots - 1) * (both[:, :1] + both[:1]) + (slots - 2) / slots * both[0, 0]
            fields = field(term.reshape(symbols**2, -1))
            if not number:
                self._pixels, tiles = fields.shape[2], -(-fields.shape[2] // _TILE)
                self._table = np.empty((tiles, len(self._pairs), symbols**2, 2, _TILE), np.float32)
            padded = np.pad(fields, ((0, 0), (0, 0), (0, -self._pixels % _TILE)))
            self._table[:, number] = padded.reshape(symbols**2, 2, -1, _TILE).transpose(2, 0, 1, 3)

    @staticmethod
    def repays(code: object, rows: int, pixels: int) -> bool:
        """Word dimming ties a slot's light to all the later slots, so pairs do not suffice."""
        if not isinstance(code, WindowCode) or code.emphasis.word_dimming < 1:
            return False
        terms = math.comb(code.window, 2) * code.alphabet**2
        return 0 < 2 * terms < rows and 2 * terms * pixels <= _MAX_VALUES and pixels > 8 * code.window**2

    def __call__(self, windows: Array) -> Floats:
        pairs, symbols = self._code.checked(windows).astype(np.uint32)[:, self._pairs], self._code.alphabet
        terms = (np.arange(len(self._pairs), dtype=np.uint32) * symbols + pairs[..., 0]) * symbols + pairs[..., 1]
        out, table = (
            np.empty((len(terms), self._pixels), np.float32),
            self._table.reshape(len(self._table), -1, 2 * _TILE),
        )
        in_parallel(_add_terms, len(table), out.size, np.ascontiguousarray(terms), table, out)
        return out


@kernel
def _add_terms(start: int, stop: int, terms: Array, table: Floats, out: Floats) -> None:
    field = np.empty(2 * _TILE, np.float32)
    for tile in range(start, stop):
        rows, left = table[tile], tile * _TILE
        for row in range(len(terms)):
            field[:] = 0
            for term in terms[row]:
                for p in range(2 * _TILE):
                    field[p] += rows[term, p]
            frame = out[row, left : left + _TILE]
            for p in range(len(frame)):
                frame[p] = field[p] * field[p] + field[_TILE + p] * field[_TILE + p]
