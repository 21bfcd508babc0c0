"""A simulator's optics as linear maps, for whoever needs gradients through it."""

from typing import Protocol

import numpy as np

from optics.patterns import phasors
from optics.rows import Array
from optics.simulator.light import FieldPath, Light
from optics.simulator.sensor import Sensor


class LinearOptics:
    """The fields on the camera, which hold the beam's profile, the leak, the zero order and the static light.

    They come in modes that add in intensity: one for each polarisation and each point of a pixel. Noise, levels,
    crosstalk, ghosts, a wrong grey curve and the camera's distortions are left out. A medium that drifts or a laser
    that fades is taken at ``time_s``.
    """

    def __init__(self, light: Light, sensor: Sensor | None) -> None:
        self._light = light
        self._sensor = sensor
        self._paths = [FieldPath(light.settings, layout, light.coupling) for layout in light.layouts]
        self._pixels = light.layouts[0].pixels
        self._is_phase = light.coupling.modulation == "phase"

    def drive(self, patterns: Array) -> Array:
        """(n, segments): the amplitudes, or the phasors of the phases."""
        flat = np.asarray(patterns, np.float32).reshape(len(patterns), self._light.layouts[0].segments)
        return phasors(flat) if self._is_phase else flat

    def field(self, x: Array, time_s: float = 0.0) -> Array:
        """Complex (n, modes, pixels) from the drive. Its squares, summed over the modes, are the coherent intensity."""
        times_s = np.full(len(x), time_s)
        fields = [
            path.field(x, times_s).reshape(len(x), -1, self._pixels) * np.sqrt(share)
            for path, share in zip(self._paths, self._shares(time_s), strict=True)
        ]
        return np.concatenate(fields, axis=1)

    def adjoint(self, fields: Array, time_s: float = 0.0) -> Array:
        """The conjugate transpose of the part of `field` that follows the drive: complex (n, segments)."""
        times_s = np.full(len(fields), time_s)
        parts = np.split(fields, len(self._paths), axis=1)
        inputs = [
            path.adjoint((part * np.sqrt(share)).reshape(len(fields), -1), times_s)
            for path, part, share in zip(self._paths, parts, self._shares(time_s), strict=True)
        ]
        return np.asarray(sum(inputs))

    def counts_per_intensity(self, exposure_s: float | None) -> Array:
        """Each pixel's counts for an intensity of 1, (pixels,). An ideal camera, which has no exposure, gives 1."""
        if self._sensor is None or exposure_s is None:
            return np.ones(self._pixels, np.float32)
        return self._sensor.charges(exposure_s).response_e * self._sensor.camera.gain_counts_per_e

    def gradient(self, patterns: Array, weights: Array, exposure_s: float | None, time_s: float = 0.0) -> Array:
        """The derivative of ``(weights * mean frames).sum()`` by the patterns, in their shape.

        It includes the incoherent light. ``weights`` has the shape of the frames.
        """
        x = self.drive(patterns)
        weights = weights.reshape(len(x), 1, self._pixels) * self.counts_per_intensity(exposure_s)
        coherence = self._light.settings.coherence
        by_drive = 2 * coherence * self.adjoint(weights * self.field(x, time_s), time_s)
        if self._is_phase:  # the incoherent light does not depend on phases
            return np.asarray((by_drive * x.conj()).imag.reshape(patterns.shape), np.float32)
        by_amplitude = by_drive.real
        for path, share in zip(self._light.paths, self._shares(time_s), strict=True):
            if path.incoherence:
                at_points = np.tile(weights[:, 0] * share, self._light.points_per_pixel)
                by_amplitude += path.incoherence.gradient(x, at_points)
        return np.asarray(by_amplitude.reshape(patterns.shape), np.float32)

    def _shares(self, time_s: float) -> list[Array]:
        """For each polarisation, the share of a point's intensity that reaches its pixel, (pixels,)."""
        light = self._light
        envelope = np.ones(self._pixels, np.float32) if light.halo is None else light.halo
        envelope = envelope * light.power(np.array([time_s])) / light.points_per_pixel
        return [envelope * (1 - light.crossed_share), envelope * light.crossed_share][: len(self._paths)]


class Differentiable(Protocol):
    """A backend that knows its own optics, so that no matrix has to be measured for gradients."""

    def linear_optics(self) -> LinearOptics:
        """Build it once and keep it: it holds a copy of the medium."""
