"""A medium as two phase screens with free space between, seen in the far field. Its memory grows with the pixels."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from optics.kernels.compiled import THREADS, in_parallel, kernel
from optics.kernels.product import Floats
from optics.media.medium import smooth
from optics.media.transmission import fingerprint
from optics.patterns import phasors
from optics.rows import Array
from optics.simulator.modulator import Modulator

MAX_GRID_POINTS = 2**26
_LEAST_GRID = 128
_MARGIN = 56  # beside the camera, where the grid's spectrum wraps round
_ROUGHNESS_RAD = 3.0  # of the second screen: enough to leave no unscattered light
_RIPPLES = 12  # correlation lengths across the second screen


class Screens:
    """The first screen is white, and makes the speckle. The second is smooth, and limits the memory effect.

    Tilting the input by q turns across the grid moves the speckle by q pixels. It also walks the light sideways
    over the second screen, so the moved speckle keeps the correlation exp(-(q / memory_px)²).
    """

    def __init__(
        self, modulator: Modulator, frame_shape: tuple[int, int], static: Floats, memory_px: float, seed: Sequence[int]
    ) -> None:
        self._modulator, self._frame_shape, generator = modulator, frame_shape, np.random.default_rng(seed)
        least = np.maximum(np.maximum(np.add(frame_shape, _MARGIN), modulator.shape), _LEAST_GRID)
        self.grid = grid = fft.next_fast_len(int(least[0])), fft.next_fast_len(int(least[1]))
        if math.prod(grid) > MAX_GRID_POINTS:
            raise ValueError(f"phase screens of {grid[0]} x {grid[1]} are over the limit of {MAX_GRID_POINTS:,} points")
        self._owners = [(np.arange(g) * n // g).astype(np.uint32) for g, n in zip(grid, modulator.shape, strict=True)]
        area = np.outer(*(np.bincount(owner)[owner] for owner in self._owners))  # of each point's segment
        self._first = phasors(generator.random(grid) * math.tau) / np.sqrt(area, dtype=np.float32)
        ripples = generator.standard_normal(grid)
        smooth(ripples, [size / _RIPPLES for size in grid])
        ripples *= _ROUGHNESS_RAD / ripples.std()
        self._second, self._between = phasors(ripples), np.ones(grid, np.complex64)
        for axis, size in enumerate(grid):
            slope = size * np.std(ripples - np.roll(ripples, 1, axis))  # radians across the grid
            turns = np.expand_dims(np.roll(fft.fftfreq(size, 1 / size), frame_shape[axis] // 2), 1 - axis)
            self._between *= phasors(-math.pi * turns**2 / (slope * memory_px))
        self._static = static.reshape(2, *frame_shape)
        self.identity = fingerprint(self._first, self._between, static)

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        slm, field = self._modulator, np.empty(self.grid, np.complex64)
        rows, cost_ns, leak = len(field), field.size, np.float32(slm.leak)
        for shown, frame in zip(x, out.reshape(-1, *self._frame_shape), strict=True):
            in_parallel(_illuminate, rows, cost_ns, shown.reshape(slm.shape), leak, *self._owners, self._first, field)
            for transform, screen in ((fft.fft2, self._between), (fft.ifft2, self._second)):
                field = transform(field, overwrite_x=True, workers=THREADS)
                in_parallel(_pass_through, rows, cost_ns, screen, field)
            field = fft.fft2(field, overwrite_x=True, workers=THREADS)
            in_parallel(_detect, len(frame), cost_ns, field, self._static, frame)


@kernel
def _illuminate(
    start: int, stop: int, shown: Array, leak: np.float32, rows: Array, columns: Array, screen: Array, field: Array
) -> None:
    """``shown`` is the pattern, or its phasors. ``rows`` and ``columns`` give each point's segment."""
    span = np.float32(1) - leak
    for y in range(start, stop):
        line = shown[rows[y]]
        for x in range(field.shape[1]):
            value = line[columns[x]]
            field[y, x] = screen[y, x] * complex(leak + span * np.float32(value.real), np.float32(value.imag))


def _pass_through(start: int, stop: int, screen: Array, field: Array) -> None:
    field[start:stop] *= screen[start:stop]


@kernel
def _detect(start: int, stop: int, field: Array, static: Floats, frame: Floats) -> None:
    for y in range(start, stop):
        for x in range(frame.shape[1]):
            re, im = field[y, x].real + static[0, y, x], field[y, x].imag + static[1, y, x]
            frame[y, x] = re * re + im * im
