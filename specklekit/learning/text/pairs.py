"""Two ideal layers on windows of symbols, without the large matrix product.

The first layer's intensity is quadratic in the pattern, so it is a sum of one term for each pair of slots. The second
layer's field is linear in that intensity. So it too is such a sum, and its terms can be tabulated.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from optics.kernels.compiled import in_parallel, kernel
from optics.layers.ideal import IdealMedium
from optics.layers.stack import Layer, Stack
from optics.layers.window_code import WindowCode
from optics.rows import Array, Floats

_TILE = 64  # pixels at a time, so that the terms of common pairs stay in the cache
_MAX_VALUES = 2**29  # in the table: 2 GB


def with_pair_table(stack: Stack, code: WindowCode, rows: int) -> Stack:
    """An ideal stack on ``code``, sped up if a table repays its making over this many rows."""
    slots = code.window
    terms = math.comb(slots, 2) * code.alphabet**2
    # A root is not quadratic, and word dimming ties a slot's light to all the later slots.
    pairs_suffice = len(stack.layers) > 1 and not stack.layers[0].root and code.emphasis.word_dimming == 1
    repays = 0 < 2 * terms < rows and stack.width > 8 * slots**2
    if pairs_suffice and repays and 2 * terms * stack.width <= _MAX_VALUES:
        return PairTabledStack(stack.layers, code)
    return stack


class PairTabledStack(Stack):
    """Its first two layers are looked up."""

    def __init__(self, layers: Sequence[Layer], code: WindowCode) -> None:
        super().__init__(layers)
        self._code = code
        self._pairs = np.array(list(itertools.combinations(range(code.window), 2)))
        tiles = math.ceil(self.width / _TILE)
        table = np.empty((tiles, len(self._pairs), code.alphabet**2, 2, _TILE), np.float32)
        for number, pair in enumerate(self._pairs):
            fields = np.pad(self._fields_of(pair), ((0, 0), (0, 0), (0, tiles * _TILE - self.width)))
            table[:, number] = fields.reshape(-1, 2, tiles, _TILE).transpose(2, 0, 1, 3)
        self._table = table.reshape(tiles, -1, 2 * _TILE)

    def _fields_of(self, pair: Array) -> Array:
        """The second layer's term for each two symbols in this pair of slots, (symbols², 2, pixels)."""
        first, second = self.layers[:2]
        slots, symbols = self._code.window, self._code.alphabet
        windows = np.zeros((symbols**2, slots), int)
        windows[:, pair] = np.indices((symbols, symbols)).reshape(2, -1).T
        both = first(windows).reshape(symbols, symbols, -1).astype(float)
        # Summed over the pairs, each slot's own term and the constant would count many times.
        singles = both[:, :1] + both[:1]
        term = both - (slots - 2) / (slots - 1) * singles + (slots - 2) / slots * both[0, 0]
        assert isinstance(second.backend, IdealMedium)
        return second.backend.fields(second.encoding(term.reshape(symbols**2, -1)))

    def _through_layers(self, values: Array) -> Array:
        symbols = self._code.alphabet
        pairs = self._code.checked(values).astype(np.uint32)[:, self._pairs]
        first_terms = np.arange(len(self._pairs), dtype=np.uint32) * symbols**2
        terms = np.ascontiguousarray(first_terms + pairs[..., 0] * symbols + pairs[..., 1])
        light: Array = np.empty((len(terms), self.width), np.float32)
        in_parallel(_add_terms, len(self._table), light.size, terms, self._table, light)
        for layer in self.layers[2:]:
            light = layer(light)
        return light


@kernel
def _add_terms(start: int, stop: int, terms: Array, table: Floats, out: Floats) -> None:
    field = np.empty(2 * _TILE, np.float32)
    for tile in range(start, stop):
        rows = table[tile]
        left = tile * _TILE
        for row in range(len(terms)):
            field[:] = 0
            for term in terms[row]:
                for p in range(2 * _TILE):
                    field[p] += rows[term, p]
            frame = out[row, left : left + _TILE]
            for p in range(len(frame)):
                frame[p] = field[p] * field[p] + field[_TILE + p] * field[_TILE + p]
