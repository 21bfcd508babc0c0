"""|offset + x W|² for a batch of inputs x. Real ones take whichever of three routes is cheapest.

``planes`` holds W as (inputs, 2, pixels) float32, real part then imaginary, and ``offset`` is (2, pixels).
Both lie on a grid so coarse that every sum of their rows is exact in float32 (`snap`). The order of summation
then cannot matter, and a 0/1 pattern gives the same bits on each route, in any batch, on any number of threads.

For complex inputs, W and the offset are plain complex64 arrays, (inputs, pixels) and (pixels,).
"""

import numpy as np
from numpy.typing import NDArray

from optics.kernels.compiled import in_parallel, kernel
from optics.rows import Array

Floats = NDArray[np.float32]

_SPAN = 1024  # pixels gathered at a time: their sums stay in the first-level cache
_TILE = 64  # pixels tabulated at a time: four tables stay in the second-level cache
_WIDTH = 2 * _TILE

# Nanoseconds a pixel on one core. Only the ratios decide anything.
_GATHER_NS, _LOOKUP_NS, _PRODUCT_NS, _SQUARE_NS = 0.25, 0.15, 0.05, 0.5


def snap(weights: Floats, offset: Floats) -> None:
    """Round in place, so that ``offset`` plus any subset of the rows of ``weights`` sums exactly."""
    net, gross = weights.sum(axis=0), sum(np.abs(row) for row in weights)
    largest = float(np.max((gross + np.abs(net)) / 2 + np.abs(offset)))
    step = np.float32(2.0 ** (np.frexp(1.1 * largest)[1] - 24))
    for values in (weights, offset):
        values /= step
        np.rint(values, out=values)
        values *= step


def squared_product(x: Array, planes: Array, offset: Array, out: Floats, in_order: bool = False) -> None:
    """Fill ``out`` (n, pixels) from ``x`` (n, inputs), which is complex64, float32, or uint8 holding only 0 and 1.

    ``in_order`` rules out BLAS, so that real inputs too give the same bits in any batch.
    """
    (n, inputs), pixels = x.shape, out.shape[1]
    if x.dtype == np.complex64:
        in_parallel(_square_complex, n, _SQUARE_NS * out.size, x @ planes, offset, out)
        return
    step = 1 + n // 64  # a sample of the rows will do
    gather = _GATHER_NS * step * np.count_nonzero(x[::step] if x.dtype == np.uint8 else x[::step] != 0)
    product = np.inf if in_order else _PRODUCT_NS * inputs * (n + 16 if n > 1 else 2)  # one row needs no packing
    lookup = _LOOKUP_NS * -(-inputs // 32) * 4 * (n + 512) * max(1, _TILE / pixels)
    if lookup < min(gather, product) and (x.dtype == np.uint8 or _is_binary(x)):
        codes = np.packbits(x.astype(np.uint8, copy=False), axis=1, bitorder="little")
        codes = np.pad(codes, ((0, 0), (0, -codes.shape[1] % 4))).reshape(n, -1, 4).swapaxes(0, 1).copy()
        in_parallel(_look_up, -(-pixels // _TILE), lookup * pixels, codes, planes, offset, out)
    elif gather < product:
        in_parallel(_gather, n, (gather + _SQUARE_NS * n) * pixels, x, planes, offset, out)
    else:
        fields = x.astype(np.float32, copy=False) @ planes.reshape(inputs, -1)
        in_parallel(_square, n, _SQUARE_NS * out.size, fields.reshape(n, 2, pixels), offset, out)


def _is_binary(x: NDArray[np.uint8] | Floats) -> bool:
    return all(((rows == 0) | (rows == 1)).all() for rows in (x[:1], x))  # the first row settles most cases


@kernel
def _square(start: int, stop: int, fields: Floats, offset: Floats, out: Floats) -> None:
    for row in range(start, stop):
        for p in range(out.shape[1]):
            re, im = fields[row, 0, p] + offset[0, p], fields[row, 1, p] + offset[1, p]
            out[row, p] = re * re + im * im


@kernel
def _square_complex(start: int, stop: int, fields: Array, offset: Array, out: Floats) -> None:
    for row in range(start, stop):
        for p in range(out.shape[1]):
            field = fields[row, p] + offset[p]
            out[row, p] = field.real * field.real + field.imag * field.imag


@kernel
def _gather(start: int, stop: int, x: Floats, planes: Floats, offset: Floats, out: Floats) -> None:
    """Add up only the rows of W whose input is lit, in order, four to a pass over the sums."""
    lit, values = np.zeros(x.shape[1] + 4, np.int64), np.zeros(x.shape[1] + 4, np.float32)
    re, im = np.empty(_SPAN, np.float32), np.empty(_SPAN, np.float32)
    for row in range(start, stop):
        count = 0
        for i in range(x.shape[1]):
            lit[count], values[count] = i, x[row, i]
            count += x[row, i] != 0
        for spare in range(count, count + 3):
            lit[spare], values[spare] = lit[0], 0
        for left in range(0, out.shape[1], _SPAN):
            frame = out[row, left : left + _SPAN]
            for part, sums in enumerate((re, im)):
                a = offset[part, left:]
                for p in range(len(frame)):
                    sums[p] = a[p]
                for k in range(0, count, 4):
                    a, b = planes[lit[k], part, left:], planes[lit[k + 1], part, left:]
                    c, d = planes[lit[k + 2], part, left:], planes[lit[k + 3], part, left:]
                    s, t, u, v = values[k], values[k + 1], values[k + 2], values[k + 3]
                    for p in range(len(frame)):
                        sums[p] = sums[p] + s * a[p] + t * b[p] + u * c[p] + v * d[p]
            for p in range(len(frame)):
                frame[p] = re[p] * re[p] + im[p] * im[p]


@kernel
def _look_up(start: int, stop: int, codes: NDArray[np.uint8], planes: Floats, offset: Floats, out: Floats) -> None:
    """Tabulate the 256 sums of each 8 rows of W, so that one addition serves 8 binary inputs.

    ``codes`` is (groups, n, 4): the patterns, bit-packed, 32 inputs to a group. The range counts pixel tiles.
    """
    tables = _aligned(4 * 256).reshape(4, 256, _WIDTH)
    sums, weights = _aligned(out.shape[0]), np.zeros(_WIDTH, np.float32)
    for left in range(start * _TILE, stop * _TILE, _TILE):
        width = min(_TILE, out.shape[1] - left)
        for group in range(len(codes)):
            for i in range(min(32, len(planes) - 32 * group)):
                source, table, known = planes[32 * group + i], tables[i // 8], 1 << i % 8
                for p in range(width):
                    weights[p], weights[_TILE + p] = source[0, left + p], source[1, left + p]
                for code in range(known):
                    old, new = table[code], table[known + code]
                    for p in range(_WIDTH):
                        new[p] = old[p] + weights[p]
            for row in range(len(sums)):
                a, b, c, d = (codes[group, row, 0], codes[group, row, 1], codes[group, row, 2], codes[group, row, 3])
                for p in range(_WIDTH):
                    sums[row, p] += (tables[0, a, p] + tables[1, b, p]) + (tables[2, c, p] + tables[3, d, p])
        add_re, add_im = offset[0, left:], offset[1, left:]
        for row in range(len(sums)):
            frame = out[row, left:]
            for p in range(width):
                re, im = sums[row, p] + add_re[p], sums[row, _TILE + p] + add_im[p]
                frame[p] = re * re + im * im
            for p in range(_WIDTH):
                sums[row, p] = 0


@kernel
def _aligned(rows: int) -> Floats:
    """Zeros of shape (rows, _WIDTH) that start on a cache line."""
    spare = np.zeros(rows * _WIDTH + 16, np.float32)
    skip = (-np.int64(spare.ctypes.data) % 64) // 4
    return spare[skip : skip + rows * _WIDTH].reshape(rows, _WIDTH)
