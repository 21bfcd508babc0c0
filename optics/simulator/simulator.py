"""A modulator, a medium and a camera, joined into a backend."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import Block, Closing, Series
from optics.description import Description, physics_of
from optics.media.medium import Layout
from optics.media.settings import MediumSettings
from optics.media.transmission import Coupling
from optics.rows import Array, Rows, as_rows, block_rows, blocks
from optics.sharing import ExposureControl, turn_at
from optics.simulator.detector import Detector, IdealCamera, Sampling, mean_frame
from optics.simulator.light import Light
from optics.simulator.linear import LinearOptics
from optics.simulator.modulator import GREYS, Modulator
from optics.simulator.sensor import Sensor
from optics.validation import check_pattern_shape, checked_patterns

_NOISE_SEED = 2  # what the set-up's seed is used for


@functools.lru_cache
def _noise_key(seed: int, series: int, exposure: int) -> np.uint64:
    sequence = np.random.SeedSequence(seed, spawn_key=(_NOISE_SEED, series % 2**64, exposure))
    return np.uint64(sequence.generate_state(1, np.uint64)[0])


class Shots(NamedTuple):
    """Consecutive patterns, the one before them, their times, and the series and number of the first frame."""

    patterns: Array
    before: Array | None
    times_s: Array
    series: int
    first: int


class Simulator(ExposureControl, Closing):
    """Speckle on a simulated camera. Its noise depends on seed, series, frame and pixel, and nothing else.

    Attributes
    ----------
    clock_s
        The simulated time of the next `acquire`, which moves it on. Add to it to let time pass.
    acquired
        The number of the next frame of `acquire`.
    """

    def __init__(self, slm: Modulator, medium: MediumSettings, camera: Detector | IdealCamera, seed: int = 0) -> None:
        self.slm = slm
        self.medium = medium
        self.camera = camera
        self.seed = seed
        self.input_shape = slm.shape
        self.frame_shape = camera.shape
        self.modulation = slm.modulation
        self.light = Light(*self._optics(medium, camera))

        self.sensor: Sensor | None = None
        self.bit_depth: int | None = None
        self.black_level = 0.0
        self._average = 1
        self._least_period_s = 0.0
        if isinstance(camera, Detector):
            self.sensor = Sensor(camera, seed, medium.flux_e_per_s, medium.background_e_per_s)
            self.bit_depth = camera.bit_depth
            self.black_level = camera.black
            self.exposure_s = camera.exposure_s
            self._average = camera.average
            self._least_period_s = max(camera.frame_time_s or 0.0, camera.shortest_exposure_s)

        self.acquired = 0
        self.clock_s = 0.0
        self._last_shown: Array | None = None
        self._pixels = math.prod(camera.shape)
        self._dtype = "float32" if self._average > 1 else Description.of(self).dtype
        self._block_rows = block_rows(slm.segments, self._pixels)

    def acquire(self, patterns: ArrayLike) -> Array:
        """One frame for each pattern, with noise that no earlier call had."""
        shown = checked_patterns(patterns, self.input_shape, self.modulation)
        count = len(shown)
        frames = np.empty((count, *self.frame_shape), self._dtype)
        with turn_at(self):
            period_s = self.period_s(self.effective_exposure_s)
            times_s = np.arange(count, dtype=float) * period_s + self.clock_s
            first = self.acquired
            self.acquired += count
            self.clock_s += count * period_s
            for start in range(0, count, self._block_rows):
                rows = slice(start, start + self._block_rows)
                shots = Shots(shown[rows], self._last_shown, times_s[rows], Series.ACQUIRE, first + start)
                self._expose(shots, frames[rows])
                if self.slm.ghost:
                    self._last_shown = shots.patterns[-1].copy()
        return frames

    def stream(self, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
        """Frames ``start`` onwards of a series, the same every time. Each starts at time zero, on a blank SLM."""
        patterns = as_rows(patterns)
        check_pattern_shape(patterns.shape, self.input_shape)
        for rows in blocks(patterns.shape[0], self._block_rows, start):
            shown = checked_patterns(patterns[rows], self.input_shape, self.modulation)
            before = None
            if self.slm.ghost and rows.start:
                before = checked_patterns(patterns[rows.start - 1 : rows.start], self.input_shape, self.modulation)[0]
            frames = np.empty((len(shown), *self.frame_shape), self._dtype)
            with turn_at(self):
                times_s = np.arange(rows.start, rows.stop) * self.period_s(self.effective_exposure_s)
                self._expose(Shots(shown, before, times_s, series, rows.start), frames)
            yield Block(frames, times_s)

    def describe(self) -> Description:
        """What a real bench would tell of itself, and the set-up. No flaw shows in a field of its own."""
        parts = {"slm": self.slm, "medium": self.light.settings, "camera": self.camera}
        setup = {name: part.model_dump(mode="json", exclude_none=True) for name, part in parts.items()}
        exposure_s = None if self.sensor is None else self.effective_exposure_s
        if exposure_s:
            setup["camera"] |= {"exposure_s": exposure_s, "black_level": self.black_level}
        return dataclasses.replace(
            Description.of(self),
            dtype=self._dtype,
            exposure_s=exposure_s,
            medium=self.light.paths[0].identity,
            setup={"seed": self.seed} | setup,
            levels=len(self.slm.greys) if self.slm.greys else self.slm.levels,
            grey_table=self.slm.greys,
            average=self._average,
            still=self.medium.still and self.medium.fade_s is None,
            physics=physics_of(self.seed, parts),
        )

    def period_s(self, exposure_s: float) -> float:
        """The simulated time from one frame to the next."""
        return max(exposure_s, self._least_period_s) * self._average

    def adopt(self, stored: Description) -> None:
        """Take a stored file's ``medium.precision`` and ``camera.sampling``, unless the set-up states them.

        A value that changes the light counts as stated from then on, since results may now depend on it.
        """
        with turn_at(self):
            medium = self.medium.adopting(stored.setup.get("medium", {}), self.light.coupling)
            camera = self.camera
            sampling = stored.setup.get("camera", {}).get("sampling")
            if sampling in get_args(Sampling) and "sampling" not in camera.model_fields_set:
                camera = camera.model_copy(update={"sampling": sampling})
            resolved, layout, coupling = self._optics(medium, camera)
            if resolved == self.light.settings and resolved.points_per_pixel(layout) == self.light.points_per_pixel:
                return
            self.light = Light(resolved, layout, coupling)
            self.medium = medium
            self.camera = camera

    def linear_optics(self) -> LinearOptics:
        """The fields behind the frames, and their adjoint."""
        return LinearOptics(self.light, self.sensor)

    @contextmanager
    def raw_greys(self) -> Iterator[int]:
        """Set the grey table and the levels aside, so that the phase 2π g / G shows grey g. Gives G."""
        with turn_at(self):
            own = self.slm
            self.slm = own.model_copy(update={"grey_table": None, "levels": GREYS})
            try:
                yield GREYS
            finally:
                self.slm = own

    def _optics(
        self, medium: MediumSettings, camera: Detector | IdealCamera
    ) -> tuple[MediumSettings, Layout, Coupling]:
        """What a `Light` is made of."""
        layout = Layout(self.input_shape, self.frame_shape, self.seed, area_sampling=camera.sampling == "area")
        coupling = self.slm.coupling()
        return medium.resolved(layout, coupling), layout, coupling

    def _expose(self, shots: Shots, frames: Array) -> None:
        out = frames.reshape(len(frames), self._pixels)
        if self.sensor is None or self._average == 1:
            self._expose_once(shots, 0, out)
            return
        counts = np.empty(out.shape, np.uint16)
        exposures = (self._expose_once(shots, number, counts) for number in range(self._average))
        out[:] = mean_frame(exposures, self.sensor.camera.top)

    def _expose_once(self, shots: Shots, number: int, out: Array) -> Array:
        """Fill ``out`` with exposure ``number`` of each frame."""
        key = _noise_key(self.seed, shots.series, number)
        x = self.slm.drive(shots.patterns, shots.before, key, shots.first)
        intensity = out if self.sensor is None else np.empty(out.shape, np.float32)
        self.light.shine(x, shots.times_s, key, shots.first, intensity)
        if self.sensor is not None:
            self.sensor.read(intensity, self.effective_exposure_s, key, shots.first, out)
        return out
