"""A medium as two phase screens with free space between, seen in the far field. Its memory grows with the pixels."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from optics.compiled import THREADS
from optics.medium import smooth
from optics.modulator import Modulator
from optics.product import Floats
from optics.rows import Array
from optics.transmission import fingerprint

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
        self._spans = [np.bincount(np.arange(g) * n // g) for g, n in zip(grid, modulator.shape, strict=True)]
        area = self._spread(np.outer(*self._spans))
        self._first = _turn(generator.random(grid) * math.tau) / np.sqrt(area, dtype=np.float32)
        ripples = generator.standard_normal(grid)
        smooth(ripples, [size / _RIPPLES for size in grid])
        ripples *= _ROUGHNESS_RAD / ripples.std()
        self._second, self._between = _turn(ripples), np.ones(grid, np.complex64)
        for axis, size in enumerate(grid):
            slope = size * np.std(ripples - np.roll(ripples, 1, axis))  # radians across the grid
            turns = np.expand_dims(np.roll(fft.fftfreq(size, 1 / size), frame_shape[axis] // 2), 1 - axis)
            self._between *= _turn(-math.pi * turns**2 / (slope * memory_px))
        self._static = (static[0] + 1j * static[1]).reshape(frame_shape) if static.any() else None
        self.identity = fingerprint(self._first, self._between, static)

    def _spread(self, segments: Array) -> Array:
        if segments.shape == self.grid:
            return segments
        return segments.repeat(self._spans[1], axis=1).repeat(self._spans[0], axis=0)

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        slm, (rows, columns) = self._modulator, self._frame_shape
        for shown, frame in zip(x, out, strict=True):
            if slm.modulation == "phase":
                shown = np.stack(np.split(shown, 2), axis=1).view(np.complex64)
            elif slm.leak:
                shown = np.float32(slm.leak) + np.float32(1 - slm.leak) * shown
            field = fft.fft2(self._first * self._spread(shown.reshape(slm.shape)), overwrite_x=True, workers=THREADS)
            field *= self._between
            field = fft.ifft2(field, overwrite_x=True, workers=THREADS)
            field *= self._second
            field = fft.fft2(field, overwrite_x=True, workers=THREADS)[:rows, :columns]
            np.abs(field if self._static is None else field + self._static, out=frame.reshape(rows, columns))
            frame *= frame


def _turn(phase: Array) -> Array:
    return np.asarray(np.exp(1j * phase), np.complex64)
