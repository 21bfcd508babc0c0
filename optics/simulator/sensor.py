"""A simulated sensor: from intensities to counts."""

import math
from typing import NamedTuple

import numpy as np

from optics.kernels.compiled import in_parallel
from optics.kernels.noise import Draw, digitise, normals_for
from optics.rows import Array, Floats
from optics.simulator.detector import Detector

_SENSOR_SEED = 1  # what the set-up's seed is used for
_DIGITISE_NS = 5  # a pixel, on one core
_BANDS_IN_A_FRAME = 3
_BLINK_HEIGHT = 0.5  # of the range of counts


class Charges(NamedTuple):
    """Each pixel's electrons in one exposure: from light of intensity 1, and without the laser."""

    exposure_s: float
    response_e: Floats
    dark_e: Floats


class Sensor:
    """The pixels of a `Detector`, whose fixed patterns are drawn from the seed."""

    def __init__(self, camera: Detector, seed: int, flux_e_per_s: float, background_e_per_s: float = 0.0) -> None:
        self.camera = camera
        self._flux_e_per_s = flux_e_per_s
        generator = np.random.default_rng((seed, _SENSOR_SEED))
        self._response, dark_e_per_s = camera.pixel_maps(generator)
        self._dark_e_per_s = dark_e_per_s + self._response * background_e_per_s
        pixels = len(self._response)
        self._offsets = None
        if camera.offset_pattern:
            self._offsets = camera.offset_pattern * generator.standard_normal(pixels, dtype=np.float32)
        blinking = max(1, round(camera.blinking_pixels * pixels)) if camera.blinking_pixels else 0
        self._blinking = generator.choice(pixels, blinking, replace=False)
        self._distorts = bool(camera.offset_pattern or blinking or camera.gamma != 1)
        self._ceiling = camera.ceiling or camera.top
        electronics = [camera.read_noise_e, camera.gain_counts_per_e, camera.black, self._ceiling]
        self._electronics = tuple(np.array(electronics, np.float32))
        self._charges: Charges | None = None

    def charges(self, exposure_s: float) -> Charges:
        """For the exposure that is asked for. The last answer is kept, since one pattern a call is common."""
        charges = self._charges
        if charges is None or charges.exposure_s != exposure_s:
            taken_s = max(exposure_s, self.camera.shortest_exposure_s)
            response_e = self._response * (self._flux_e_per_s * taken_s)
            dark_e = np.asarray(self._dark_e_per_s * taken_s, np.float32)
            charges = self._charges = Charges(exposure_s, response_e, dark_e)
        return charges

    def read(self, intensity: Floats, exposure_s: float, key: np.uint64, first: int, out: Array) -> None:
        """Fill ``out`` with the counts of frames ``first`` onwards. ``intensity``, (n, pixels), may be overwritten."""
        if self.camera.bands:
            self._add_bands(intensity, key, first)
        _, response_e, dark_e = self.charges(exposure_s)
        levels = np.empty_like(intensity) if self._distorts else out
        arguments = intensity, response_e, dark_e, self._electronics, key, first, self._distorts, levels
        in_parallel(digitise, len(out), _DIGITISE_NS * out.size, *arguments)
        if self._distorts:
            self._distort(levels, key, first)
            out[:] = np.rint(levels.clip(0, self._ceiling))

    def _add_bands(self, intensity: Floats, key: np.uint64, first: int) -> None:
        """A sine down the frame, at a random phase in each."""
        rows = self.camera.shape[0]
        start_turns = normals_for(Draw.BANDS, key, first, len(intensity))  # so wide a spread is even round the circle
        turns = start_turns + _BANDS_IN_A_FRAME * np.arange(rows) / rows
        gains = 1 + self.camera.bands * np.sin(math.tau * turns)
        frames = intensity.reshape(len(intensity), rows, -1)
        frames *= gains.astype(np.float32)[:, :, None]

    def _distort(self, levels: Floats, key: np.uint64, first: int) -> None:
        """What happens to the unrounded counts on their way out of the camera."""
        camera = self.camera
        if self._offsets is not None:
            levels += self._offsets
        if len(self._blinking):
            is_up = normals_for(Draw.BLINKING, key, first, len(levels), len(self._blinking)) > 0
            levels[:, self._blinking] += is_up * np.float32(_BLINK_HEIGHT * camera.top)
        if camera.gamma != 1:
            span = camera.top - camera.black
            shares = ((levels - camera.black) / span).clip(0, 1)
            np.copyto(levels, camera.black + span * shares**camera.gamma, where=shares > 0)
