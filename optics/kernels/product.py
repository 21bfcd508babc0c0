"""|offset + x W|² for a batch of inputs x, by whichever of three routes is cheapest.

Sparse inputs gather the rows of W that they light. Dense ones go through integer arithmetic if W is on an 8-bit grid,
and through BLAS if it is not. W and the offset lie on a grid so coarse that every sum of their rows is exact in
float32 (`snap`). The order of summation then cannot matter, and a 0/1 pattern gives the same bits on each route, in
any batch, on any number of threads.
"""

import functools
import math

import numpy as np

from optics.kernels.compiled import in_parallel, kernel
from optics.kernels.dot import PROCESSOR
from optics.kernels.integers import BYTE_NS, IntegerMatrix
from optics.rows import Array, Floats

_SPAN = 1024  # pixels gathered at a time: their sums stay in the first-level cache
_SAMPLED_ROWS = 64  # that tell how sparse a batch is

# Nanoseconds a pixel on one core. Only the ratios decide anything.
_GATHER_NS = 0.25
_BLAS_NS = 0.05
_SQUARE_NS = 0.5
_PACKING_ROWS = 16  # BLAS repacks W for any batch of two or more, which costs as much as this many rows


def snap(weights: Floats, offset: Floats) -> None:
    """Round in place, so that ``offset`` plus any subset of the rows of ``weights`` sums exactly."""
    net = weights.sum(axis=0)
    gross = sum(np.abs(row) for row in weights)
    largest_sum = float(np.max((gross + np.abs(net)) / 2 + np.abs(offset)))
    _, exponent = np.frexp(1.1 * largest_sum)  # a tenth to spare, for what the rounding itself adds
    step = np.float32(2.0 ** (exponent - 24))  # float32 has 24 bits
    for values in (weights, offset):
        values /= step
        np.rint(values, out=values)
        values *= step


class Product:
    """A snapped matrix and offset.

    Parameters
    ----------
    weights, offset
        For real inputs, float32 planes of (inputs, 2, pixels) and (2, pixels): the real parts, then the imaginary.
        For complex inputs, complex64 of (inputs, pixels) and (pixels,).
    in_order
        Fractional real inputs too must give the same bits in any batch, which only gathering does.
    on_grid
        The weights have been through `round_to_grid`.
    """

    def __init__(self, weights: Array, offset: Array, in_order: bool = False, on_grid: bool = False) -> None:
        self.weights = weights
        self.offset = offset
        self._in_order = in_order
        self._takes_integers = on_grid and PROCESSOR.bits > 0

    @functools.cached_property
    def _integers(self) -> IntegerMatrix:
        if self.weights.ndim == 3:
            return IntegerMatrix(self.weights, self.offset)
        planes = self.weights.view(np.float32).reshape(*self.weights.shape, 2).swapaxes(1, 2)
        return IntegerMatrix(planes, np.stack([self.offset.real, self.offset.imag]))

    def intensity(self, x: Array, out: Floats) -> None:
        """Fill ``out`` (n, pixels) from ``x`` (n, inputs), which is complex64, float32, or uint8 of only 0 and 1."""
        if x.dtype != np.complex64:
            gather_ns = self._gather_ns(x)
            if self._in_order or gather_ns < self._dense_ns(x):
                cost_ns = gather_ns * out.shape[1] + _SQUARE_NS * out.size
                in_parallel(_gather, len(x), cost_ns, x, self.weights, self.offset, out)
                return
        if not (self._takes_integers and len(x) and self._integers.intensity(x, out)):
            self._through_blas(x, out)

    def _through_blas(self, x: Array, out: Floats) -> None:
        cost_ns = _SQUARE_NS * out.size
        if x.dtype == np.complex64:
            in_parallel(_square_complex, len(x), cost_ns, x @ self.weights, self.offset, out)
            return
        fields = x.astype(np.float32, copy=False) @ self.weights.reshape(len(self.weights), -1)
        in_parallel(_square, len(x), cost_ns, fields.reshape(len(x), 2, out.shape[1]), self.offset, out)

    @staticmethod
    def _gather_ns(x: Array) -> float:
        stride = math.ceil(len(x) / _SAMPLED_ROWS) or 1
        sample = x[::stride]
        lit = np.count_nonzero(sample if x.dtype == np.uint8 else sample != 0)  # counting floats is slow
        return _GATHER_NS * stride * int(lit)

    def _dense_ns(self, x: Array) -> float:
        rows, inputs = len(x), len(self.weights)
        if self._takes_integers:
            bytes_each = 1 if x.dtype == np.uint8 else 2
            return BYTE_NS * bytes_each * inputs * (rows + 2)
        return _BLAS_NS * inputs * (rows + _PACKING_ROWS if rows > 1 else 2)


@kernel
def _square(start: int, stop: int, fields: Floats, offset: Floats, out: Floats) -> None:
    for row in range(start, stop):
        for p in range(out.shape[1]):
            re = fields[row, 0, p] + offset[0, p]
            im = fields[row, 1, p] + offset[1, p]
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
    lit = np.zeros(x.shape[1] + 4, np.int64)
    values = np.zeros(x.shape[1] + 4, np.float32)
    re = np.empty(_SPAN, np.float32)
    im = np.empty(_SPAN, np.float32)
    for row in range(start, stop):
        count = 0
        for i in range(x.shape[1]):  # without a branch: an unlit input is overwritten by the next
            lit[count] = i
            values[count] = x[row, i]
            count += x[row, i] != 0
        for spare in range(count, count + 3):  # fill the last four with nothing
            lit[spare] = lit[0]
            values[spare] = 0
        for left in range(0, out.shape[1], _SPAN):
            frame = out[row, left : left + _SPAN]
            for part, sums in enumerate((re, im)):
                first = offset[part, left:]
                for p in range(len(frame)):
                    sums[p] = first[p]
                for k in range(0, count, 4):
                    a, b = planes[lit[k], part, left:], planes[lit[k + 1], part, left:]
                    c, d = planes[lit[k + 2], part, left:], planes[lit[k + 3], part, left:]
                    s, t, u, v = values[k], values[k + 1], values[k + 2], values[k + 3]
                    for p in range(len(frame)):
                        sums[p] = sums[p] + s * a[p] + t * b[p] + u * c[p] + v * d[p]
            for p in range(len(frame)):
                frame[p] = re[p] * re[p] + im[p] * im[p]
