"""A modulator, a medium and a camera, joined into a backend."""

import functools
import math
import threading
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import Block, Closing, Description, Series, check_pattern_shape, checked_patterns
from optics.detector import Detector, IdealCamera, mean_frame
from optics.exposure import Adjustable
from optics.medium import Medium, Transmission, gaussian_planes
from optics.modulator import Modulator
from optics.noise import frame_normals
from optics.rows import Array, Rows, as_rows, block_rows, blocks

_MEDIUM, _SENSOR, _NOISE = range(3)  # what a seed is used for


@functools.lru_cache
def _noise_key(seed: int, series: int, exposure: int) -> np.uint64:
    sequence = np.random.SeedSequence(seed, spawn_key=(_NOISE, series % 2**64, exposure))
    return np.uint64(sequence.generate_state(1, np.uint64)[0])


class Simulator(Adjustable, Closing):
    """Speckle on a simulated camera. Its noise depends on seed, series, frame and pixel, and nothing else."""

    def __init__(self, slm: Modulator, medium: Medium, camera: Detector | IdealCamera, seed: int = 0) -> None:
        self.slm, self.medium, self.camera, self.seed = slm, medium, camera, seed
        self.input_shape, self.frame_shape, self.modulation = slm.shape, camera.shape, slm.modulation
        self._pixels = math.prod(camera.shape)
        planes = gaussian_planes(slm.segments, self._pixels, (seed, _MEDIUM))
        self._transmission = Transmission(planes, slm, medium.coherence)
        self.bit_depth: int | None = None
        self.black_level = 0.0
        if isinstance(camera, Detector):
            self.bit_depth, self.black_level, self.exposure_s = (camera.bit_depth, camera.black, camera.exposure_s)
            self._response = camera.response(np.random.default_rng((seed, _SENSOR)))
        self._dtype = "float32" if getattr(camera, "average", 1) > 1 else Description.of(self).dtype
        self._block_rows = block_rows(slm.segments, self._pixels)
        self._acquired = 0

    def acquire(self, patterns: ArrayLike) -> Array:
        """One frame for each pattern, with noise that no earlier call had."""
        shown = checked_patterns(patterns, self.input_shape, self.modulation)
        with _COUNTER:
            first, self._acquired = self._acquired, self._acquired + len(shown)
        frames = np.empty((len(shown), *self.frame_shape), self._dtype)
        for rows in blocks(len(shown), self._block_rows):
            self._expose(shown[rows], Series.ACQUIRE, first + rows.start, frames[rows])
        return frames

    def stream(self, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
        """Frames ``start`` onwards of a series, the same every time. Timestamps are simulated seconds."""
        patterns = as_rows(patterns)
        check_pattern_shape(patterns.shape, self.input_shape)
        for rows in blocks(patterns.shape[0], self._block_rows, start):
            shown = checked_patterns(patterns[rows], self.input_shape, self.modulation)
            frames = np.empty((len(shown), *self.frame_shape), self._dtype)
            self._expose(shown, series, rows.start, frames)
            yield Block(frames, np.arange(rows.start, rows.stop) * self.effective_exposure_s)

    def describe(self) -> Description:
        camera = self.camera.model_dump(mode="json", exclude_none=True)
        exposure_s = None if self.bit_depth is None else self.effective_exposure_s
        if exposure_s:
            camera |= {"exposure_s": exposure_s, "black_level": self.black_level}
        setup = {
            "seed": self.seed,
            "slm": self.slm.model_dump(mode="json", exclude_none=True),
            "medium": self.medium.model_dump(mode="json", exclude_none=True),
            "camera": camera,
        }
        return Description.of(
            self, dtype=self._dtype, exposure_s=exposure_s, medium=self._transmission.identity, setup=setup
        )

    def _expose(self, patterns: Array, series: int, first: int, frames: Array) -> None:
        out, average = frames.reshape(len(frames), self._pixels), getattr(self.camera, "average", 1)
        if average == 1:
            self._expose_once(patterns, _noise_key(self.seed, series, 0), first, out)
            return
        keys, counts = (_noise_key(self.seed, series, k) for k in range(average)), np.empty(out.shape, np.uint16)
        exposures = (self._expose_once(patterns, key, first, counts) for key in keys)
        out[:] = mean_frame(exposures, 2 ** (self.bit_depth or 0) - 1)

    def _expose_once(self, patterns: Array, key: np.uint64, first: int, out: Array) -> Array:
        intensity = out if self.bit_depth is None else np.empty(out.shape, np.float32)
        self._transmission.intensity(self.slm.drive(patterns), intensity)
        if self.medium.flicker:
            deviations = np.empty(len(out), np.float32)
            frame_normals(key, first, deviations)
            intensity *= np.maximum(1 + self.medium.flicker * deviations, 0)[:, None]
        if isinstance(self.camera, Detector):
            exposure_s = self.effective_exposure_s
            response_e = self._response * (self.medium.flux_e_per_s * exposure_s)
            self.camera.read(intensity, response_e, exposure_s, key, first, out)
        return out


_COUNTER = threading.Lock()  # two threads that call `acquire` at once must not draw the same noise
