"""A modulator, a medium and a camera, joined into a backend."""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import Block, Closing, Series
from optics.description import Description, physics_of
from optics.kernels.noise import frame_normals
from optics.kernels.product import Floats
from optics.media.medium import Measured, Medium, as_planes, check_matrix_size, gaussian_planes, smooth
from optics.media.transmission import Drifting, Mode, Transmission
from optics.rows import Array, Rows, as_rows, block_rows, blocks
from optics.sharing import ExposureControl, turn_at
from optics.simulator.detector import Detector, IdealCamera, mean_frame
from optics.simulator.modulator import Modulator
from optics.validation import check_pattern_shape, checked_patterns

_MEDIUM, _SENSOR, _NOISE, _REFERENCE = range(4)  # what a seed is used for


@functools.lru_cache
def _noise_key(seed: int, series: int, exposure: int) -> np.uint64:
    sequence = np.random.SeedSequence(seed, spawn_key=(_NOISE, series % 2**64, exposure))
    return np.uint64(sequence.generate_state(1, np.uint64)[0])


class Simulator(ExposureControl, Closing):
    """Speckle on a simulated camera. Its noise depends on seed, series, frame and pixel, and nothing else.

    ``clock_s`` is the simulated time of the next `acquire`, which moves it on. Add to it to let time pass.
    ``acquired`` is the number of its first frame.
    """

    def __init__(
        self,
        slm: Modulator,
        medium: Medium,
        camera: Detector | IdealCamera,
        seed: int = 0,
        measured: Measured | None = None,
    ) -> None:
        self.slm, self.medium, self.camera, self.seed, self._measured = slm, medium, camera, seed, measured
        self.input_shape, self.frame_shape, self.modulation = slm.shape, camera.shape, slm.modulation
        self._pixels = math.prod(camera.shape)
        self._average: int = getattr(camera, "average", 1)
        self._frame_time_s: float = getattr(camera, "frame_time_s", None) or 0.0
        self._modes = [self._mode(number) for number in range(1 + (medium.polarisation < 1))]
        self.bit_depth: int | None = None
        self.black_level = 0.0
        if isinstance(camera, Detector):
            self.bit_depth, self.black_level, self.exposure_s = camera.bit_depth, camera.black, camera.exposure_s
            self._response, dark = camera.pixel_maps(np.random.default_rng((seed, _SENSOR)))
            self._dark_e_per_s = dark + self._response * medium.background_e_per_s
        self._dtype = "float32" if self._average > 1 else Description.of(self).dtype
        self._block_rows = block_rows(slm.segments, self._pixels)
        self.acquired, self.clock_s = 0, 0.0
        self._maps: tuple[float, Floats, Floats] | None = None  # an exposure, and its electrons from light and dark

    def _mode(self, number: int) -> Mode:
        slm, medium = self.slm, self.medium
        if medium.model == "screens":
            from optics.media.screens import Screens  # SciPy's FFT is slow to import

            static = self._reference(number, 0)
            return Screens(slm, self.frame_shape, static, medium.memory_px, (self.seed, _MEDIUM, number))
        copies = (Drifting.COPIES if medium.decorrelation_s else 1) * (1 + (medium.polarisation < 1))
        check_matrix_size(slm.segments, self._pixels, copies)
        if medium.decorrelation_s:
            knot = functools.partial(self._matrix, number)
            return Drifting(knot, medium.decorrelation_s, in_order=slm.modulation == "binary")
        return self._matrix(number, 0)

    def _matrix(self, number: int, knot: int) -> Transmission:
        static = self._reference(number, knot)
        if self._measured is None:
            planes = self._speckle(self.slm.segments, (self.seed, _MEDIUM, number, knot))
            return Transmission(planes, static, self.slm, self.medium.coherence)
        matrix, reference, _ = self._measured
        if matrix.shape != (self._pixels, self.slm.segments):
            raise ValueError(
                f"the matrix in {self.medium.path} is {matrix.shape}, but the set-up has {self._pixels} pixels and "
                f"{self.slm.segments} segments: it must be (pixels, segments)"
            )
        static += 0 if reference is None else as_planes(reference)
        return Transmission(as_planes(matrix.T), static, self.slm, self.medium.coherence)

    def _reference(self, number: int, knot: int) -> Floats:
        if not self.medium.reference:
            return np.zeros((2, self._pixels), np.float32)
        return np.asarray(self._speckle(1, (self.seed, _REFERENCE, number, knot))[0] * math.sqrt(self.medium.reference))

    def _speckle(self, count: int, seed: tuple[int, ...]) -> Floats:
        planes = gaussian_planes(count, self._pixels, seed)
        if self.medium.grain_px:  # the intensity correlation is the square of the field's
            smooth(planes.reshape(-1, *self.frame_shape), self.medium.grain_px / math.sqrt(2))
        return planes

    @property
    def _period_s(self) -> float:
        return max(self.effective_exposure_s, self._frame_time_s) * self._average

    def acquire(self, patterns: ArrayLike) -> Array:
        """One frame for each pattern, with noise that no earlier call had."""
        shown = checked_patterns(patterns, self.input_shape, self.modulation)
        with turn_at(self):
            first, self.acquired = self.acquired, self.acquired + len(shown)
            period_s = self._period_s
            began_s, self.clock_s = self.clock_s, self.clock_s + len(shown) * period_s
            times_s = np.arange(len(shown), dtype=float) * period_s + began_s
            frames = np.empty((len(shown), *self.frame_shape), self._dtype)
            for rows in blocks(len(shown), self._block_rows):
                self._expose(shown[rows], times_s[rows], Series.ACQUIRE, first + rows.start, frames[rows])
        return frames

    def stream(self, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
        """Frames ``start`` onwards of a series, the same every time. Each series starts at simulated time zero."""
        patterns = as_rows(patterns)
        check_pattern_shape(patterns.shape, self.input_shape)
        for rows in blocks(patterns.shape[0], self._block_rows, start):
            shown = checked_patterns(patterns[rows], self.input_shape, self.modulation)
            frames = np.empty((len(shown), *self.frame_shape), self._dtype)
            with turn_at(self):
                times_s = np.arange(rows.start, rows.stop) * self._period_s
                self._expose(shown, times_s, series, rows.start, frames)
            yield Block(frames, times_s)

    def describe(self) -> Description:
        parts = {"slm": self.slm, "medium": self.medium, "camera": self.camera}
        setup = {name: part.model_dump(mode="json", exclude_none=True) for name, part in parts.items()}
        exposure_s = None if self.bit_depth is None else self.effective_exposure_s
        if exposure_s:
            setup["camera"] |= {"exposure_s": exposure_s, "black_level": self.black_level}
        return dataclasses.replace(
            Description.of(self),
            dtype=self._dtype,
            exposure_s=exposure_s,
            medium=self._modes[0].identity,
            setup={"seed": self.seed} | setup,
            levels=self.slm.levels,
            average=self._average,
            still=self.medium.decorrelation_s is None,
            physics=physics_of(self.seed, parts),
        )

    def _expose(self, patterns: Array, times_s: Array, series: int, first: int, frames: Array) -> None:
        out = frames.reshape(len(frames), self._pixels)
        if self._average == 1:
            self._expose_once(patterns, times_s, _noise_key(self.seed, series, 0), first, out)
            return
        keys, counts = (_noise_key(self.seed, series, k) for k in range(self._average)), np.empty(out.shape, np.uint16)
        exposures = (self._expose_once(patterns, times_s, key, first, counts) for key in keys)
        out[:] = mean_frame(exposures, 2 ** (self.bit_depth or 0) - 1)

    def _expose_once(self, patterns: Array, times_s: Array, key: np.uint64, first: int, out: Array) -> Array:
        slm, medium = self.slm, self.medium
        normals = np.empty((len(out), 1 + slm.segments * (slm.phase_error_rad > 0)), np.float32)
        if medium.flicker or slm.phase_error_rad:
            frame_normals(key, first, normals)
        x, intensity = slm.drive(patterns, normals[:, 1:]), out if self.bit_depth is None else np.empty(out.shape, "f4")
        self._modes[0].intensity(x, times_s, intensity)
        for mode in self._modes[1:]:
            crossed = np.empty_like(intensity)
            mode.intensity(x, times_s, crossed)
            intensity += (1 - medium.polarisation) / 2 * (crossed - intensity)
        if medium.flicker:
            intensity *= np.maximum(1 + medium.flicker * normals[:, :1], 0)
        if self._measured and self._measured.background is not None:
            intensity += self._measured.background
        if isinstance(self.camera, Detector):
            exposure_s, maps = self.effective_exposure_s, self._maps
            if maps is None or maps[0] != exposure_s:
                response_e = self._response * (medium.flux_e_per_s * exposure_s)
                maps = self._maps = exposure_s, response_e, np.asarray(self._dark_e_per_s * exposure_s, np.float32)
            self.camera.read(intensity, *maps[1:], key, first, out)
        return out
