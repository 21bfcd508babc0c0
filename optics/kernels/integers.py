"""|offset + x W|² in integer arithmetic, for a matrix W on an 8-bit grid.

A random medium is our own, so it can be drawn on such a grid, and the processor multiplies integers two to four times
as fast as floats. Each row of inputs becomes ``centre + unit * whole numbers``:

- **Bytes** hold 0/1 patterns, and with VNNI the 256 levels of an SLM. The product is exact.
- **Words** hold anything else, as 65,535 steps over the row's own range. Complex rows go as two real ones.
"""

import math
from typing import Literal

import numpy as np
from numpy import float32 as f32

from optics.kernels.compiled import borrowing_kernel, in_parallel, inline, kernel, summing_kernel
from optics.kernels.dot import COLUMNS, MOST_STEPS, PROCESSOR, STEP, WORD_ORDER, add_product
from optics.rows import Array, Floats

Precision = Literal["8-bit", "float32"]
"""Whether a random medium is drawn on the grid."""

GRID = 1 / 32
"""The spacing of the weights. The parts of a unit-variance entry then reach ±127 steps at 5.6 sigma."""
TOLERANCE = 1e-4
"""The largest rms error of a frame, over its mean intensity. Evenly spread amplitudes have a tenth of it."""
BYTE_NS = 0.012
"""Nanoseconds for one byte of input and one pixel, on one core."""

_TOP_WORD = 32767
_ROWS = PROCESSOR.rows
_LARGEST_BYTE = PROCESSOR.largest_byte
_CACHED_BYTES = 2**18  # of weights at a time: they stay in the second-level cache while all rows pass over them
_MOST_PANELS = 32  # and their sums in the first
_CACHE_LINE = 64
_ROUNDING_NS = 2  # for one input


def usual_precision(inputs: int) -> Precision:
    """With few real inputs, rounding them to words would cost what the integer product gains."""
    return "8-bit" if inputs >= 128 else "float32"


def round_to_grid(planes: Floats) -> None:
    """In place."""
    planes /= GRID
    np.rint(planes, out=planes)
    np.clip(planes, -127, 127, out=planes)
    planes *= GRID


class IntegerMatrix:
    """W as ``planes``, (inputs, 2, pixels) on the grid, and the ``offset``, (2, pixels), packed for `add_product`."""

    def __init__(self, planes: Floats, offset: Floats) -> None:
        inputs, _, pixels = planes.shape
        self._steps = math.ceil(inputs / STEP)
        panels = math.ceil(pixels / COLUMNS)
        self._panels = _aligned_zeros((panels, 2, self._steps, COLUMNS, STEP))
        _pack(planes, self._panels)
        self._column_sums = np.asarray(planes.sum(axis=0), f32)
        self._offset = offset

    def intensity(self, x: Array, out: Floats) -> bool:
        """Fill ``out``, (n, pixels), unless some row of ``x`` is too peaked for 16 bits. Returns whether it did."""
        is_complex = x.dtype == np.complex64
        rows = x.view(f32).reshape(len(x), -1, 2).swapaxes(1, 2).reshape(2 * len(x), -1) if is_complex else x
        scales = np.empty((len(rows), 2), f32)  # each row's unit and centre
        shape = math.ceil(len(rows) / _ROWS), self._steps, _ROWS, STEP
        if is_complex or not _as_bytes(rows, tiles := np.empty(shape, np.uint8), scales):
            tiles = np.empty(shape, np.int16)
            too_peaked = np.zeros(len(x), bool)
            in_parallel(_as_words, len(x), _ROUNDING_NS * rows.size, rows, tiles, scales, too_peaked)
            if np.count_nonzero(too_peaked):
                return False
        cost_ns = BYTE_NS * tiles.itemsize * (len(rows) + 2) * x.shape[1] * out.shape[1]
        matrix = self._panels, self._column_sums, self._offset
        in_parallel(_multiply_panels, len(self._panels), cost_ns, tiles, scales, *matrix, out)
        return True


def _aligned_zeros(shape: tuple[int, ...]) -> Array:
    spare = np.zeros(math.prod(shape) + _CACHE_LINE, np.int8)
    skip = _CACHE_LINE - spare.ctypes.data % _CACHE_LINE  # at least the one byte that `add_product` needs
    return spare[skip : skip + math.prod(shape)].reshape(shape)


@kernel
def _pack(planes: Floats, panels: Array) -> None:
    for i in range(planes.shape[0]):
        for part in range(2):
            for pixel in range(planes.shape[2]):
                weight = np.int8(planes[i, part, pixel] * f32(1 / GRID))
                panels[pixel // COLUMNS, part, i // STEP, pixel % COLUMNS, i % STEP] = weight


@inline
def _put(numbers: Array, order: tuple[int, ...], tiles: Array, row: int) -> None:
    tile, place = divmod(row, _ROWS)
    for step in range(tiles.shape[1]):
        for i in range(STEP):
            tiles[tile, step, place, i] = numbers[STEP * step + order[i]]


@kernel
def _as_bytes(x: Array, tiles: Array, scales: Floats) -> bool:
    """False at the first row that holds anything but 0 and 1, or levels that bytes can carry."""
    numbers = np.zeros(STEP * tiles.shape[1], np.uint8)
    for row in range(len(x)):
        for top in (1, _LARGEST_BYTE):
            slack = f32(0 if top == 1 else 2e-7)  # float32 holds k / 255 only so well
            misfits = 0
            for i in range(x.shape[1]):
                level = f32(x[row, i]) * f32(top)
                whole = min(max(np.rint(level), f32(0)), f32(top))
                misfits += not abs(level - whole) <= slack * whole
                numbers[i] = np.int32(whole)
            if not misfits:
                break
        if misfits:
            return False
        _put(numbers, (0, 1, 2, 3), tiles, row)
        scales[row, 0] = GRID / top
        scales[row, 1] = 0
    return True


@summing_kernel
def _power(values: Array) -> float:
    total = f32(0)
    for i in range(len(values)):
        total += f32(values[i]) * f32(values[i])
    return float(total)


@inline
def _ordered(bits: np.int32) -> np.int32:
    """A float's bits, as an integer in the same order, and back. Only the minimum of integers vectorises."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _range_of(values: Array) -> tuple[f32, f32]:
    low = high = _ordered(f32(values[0]).view(np.int32))
    for i in range(len(values)):
        key = _ordered(f32(values[i]).view(np.int32))
        low = min(low, key)
        high = max(high, key)
    return np.int32(_ordered(low)).view(f32), np.int32(_ordered(high)).view(f32)


@kernel
def _as_words(start: int, stop: int, x: Array, tiles: Array, scales: Floats, too_peaked: Array) -> None:
    """The range counts frames. Those whose rounding would pass `TOLERANCE` are marked."""
    rows_a_frame = len(x) // len(too_peaked)
    inputs = x.shape[1]
    numbers = np.zeros(STEP * tiles.shape[1], np.int16)
    for frame in range(start, stop):
        power = error_power = 0.0
        for row in range(frame * rows_a_frame, (frame + 1) * rows_a_frame):
            values = x[row]
            low, high = _range_of(values)
            centre = f32(0.5) * low + f32(0.5) * high
            unit = (high - low) / f32(2 * _TOP_WORD)
            per_unit = f32(1) / unit if unit > f32(1e-30) else f32(0)
            for i in range(inputs):
                word = np.rint((f32(values[i]) - centre) * per_unit)
                numbers[i] = np.int32(min(max(word, f32(-_TOP_WORD)), f32(_TOP_WORD)))
            _put(numbers, WORD_ORDER, tiles, row)
            scales[row, 0] = unit * GRID
            scales[row, 1] = centre
            power += _power(values)
            error_power += inputs * float(unit) ** 2 / 12
        # An intensity errs by 2 Re(field* error).
        too_peaked[frame] = not 2 * error_power <= TOLERANCE**2 * power < math.inf


def _multiply_panels(
    start: int, stop: int, tiles: Array, scales: Floats, panels: Array, column_sums: Floats, offset: Floats, out: Floats
) -> None:
    """The range counts panels."""
    at_once = max(1, min(_MOST_PANELS, _CACHED_BYTES // panels[0].size))
    fields = np.empty((_ROWS, 2, at_once * COLUMNS), f32)
    _multiply(start, stop, tiles, scales, panels, column_sums, offset, fields, out)


@borrowing_kernel
def _multiply(
    start: int,
    stop: int,
    tiles: Array,
    scales: Floats,
    panels: Array,
    column_sums: Floats,
    offset: Floats,
    fields: Floats,
    out: Floats,
) -> None:
    """The inputs have one row for each of ``out``, or two if they are complex. ``fields`` is room for one tile's."""
    rows_a_frame = len(scales) // len(out)
    at_once = fields.shape[2] // COLUMNS
    for first in range(start, stop, at_once):
        block = panels[first : min(first + at_once, stop)]
        left = first * COLUMNS
        right = min(left + len(block) * COLUMNS, out.shape[1])
        for top in range(0, len(scales), _ROWS):
            rows = min(_ROWS, len(scales) - top)
            _whole_fields(tiles[top // _ROWS], rows, block, fields)
            for row in range(rows):
                for part in range(2):
                    _rescale(fields[row, part], scales[top + row], column_sums[part, left:right])
            for row in range(0, rows, rows_a_frame):
                if rows_a_frame == 2:
                    _add_turned(fields[row], fields[row + 1])
                frame = out[(top + row) // rows_a_frame, left:right]
                _square(fields[row], offset[0, left:right], offset[1, left:right], frame)


@inline
def _whole_fields(tile: Array, rows: int, block: Array, fields: Floats) -> None:
    """The product of the tile's first ``rows`` and a block of panels, in steps of the grid."""
    for row in range(rows):
        for part in range(2):
            for p in range(fields.shape[2]):
                fields[row, part, p] = 0
    for panel in range(len(block)):
        for part in range(2):
            sums = fields[:, part, COLUMNS * panel :]
            for step in range(0, len(tile), MOST_STEPS):
                weights = block[panel, part, step : step + MOST_STEPS]
                if rows == _ROWS:
                    add_product(_ROWS, tile[step:], weights, sums)
                    continue
                for row in range(0, rows - 1, 2):
                    add_product(2, tile[step:, row:], weights, sums[row:])
                if rows % 2:
                    add_product(1, tile[step:, rows - 1 :], weights, sums[rows - 1 :])


@inline
def _rescale(field: Floats, scale: Floats, column_sums: Floats) -> None:
    unit, centre = scale[0], scale[1]
    for p in range(len(column_sums)):
        field[p] = unit * field[p] + centre * column_sums[p]


@inline
def _add_turned(field: Floats, other: Floats) -> None:
    """``field`` += i ``other``"""
    for p in range(field.shape[1]):
        field[0, p] -= other[1, p]
    for p in range(field.shape[1]):
        field[1, p] += other[0, p]


@inline
def _square(field: Floats, offset_re: Floats, offset_im: Floats, frame: Floats) -> None:
    for p in range(len(frame)):
        re = field[0, p] + offset_re[p]
        im = field[1, p] + offset_im[p]
        frame[p] = re * re + im * im
