"""The light between a simulated SLM and its camera: the medium in one or two polarisations, and the laser's ways."""

import dataclasses
import functools

import numpy as np

from optics.kernels.noise import Draw, normals_for
from optics.media.medium import Layout, Medium, as_planes, check_matrix_size
from optics.media.settings import MediumSettings
from optics.media.still import fingerprint
from optics.media.transmission import Coupling, Incoherence, IntensityPath
from optics.rows import Array, Floats, block_rows, blocks
from optics.simulator.profiles import gaussian_profile

_SEGMENTS_IN_IDENTITY = 4


class FieldPath:
    """One polarisation by way of its field. It serves any medium, and the fast paths are tested against it."""

    def __init__(self, settings: MediumSettings, layout: Layout, coupling: Coupling) -> None:
        self._settings = settings
        self._layout = layout
        self._coupling = coupling
        self._points = layout.pixels * settings.points_per_pixel(layout)
        self._medium: Medium = settings.build(layout)
        self._reference = settings.build_reference(layout)

    @functools.cached_property
    def identity(self) -> str:
        """From single segments, whose fields no order of summation can change."""
        segments = self._layout.segments
        chosen = np.linspace(0, segments - 1, _SEGMENTS_IN_IDENTITY).astype(int)
        return fingerprint(np.ascontiguousarray(self._single_segments(chosen)))

    def field(self, x: Array, times_s: Array) -> Array:
        """Complex (n, points) from the drive, with the leaked and the static light."""
        scattered = self._scatter(self._coupling.fields(x), times_s)
        return np.asarray(scattered + self._reference.field(np.ones((len(x), 1), np.complex64), times_s))

    def adjoint(self, fields: Array, times_s: Array) -> Array:
        """The conjugate transpose of the part of `field` that follows the drive: complex (n, segments)."""
        inputs = self._checked("adjoint", self._medium.adjoint(fields, times_s), len(fields), self._layout.segments)
        beam = 1 if self._coupling.beam is None else self._coupling.beam
        return np.asarray(inputs * beam * (1 - self._coupling.leak))

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        field = self.field(x, times_s)
        np.add(field.real**2, field.imag**2, out=out)
        if self.incoherence:
            self.incoherence.mix_into(x, out)

    @functools.cached_property
    def incoherence(self) -> Incoherence | None:
        """From the medium at time zero, one segment at a time."""
        if self._settings.coherence == 1:
            return None
        segments = self._layout.segments
        check_matrix_size(segments, self._points)
        planes = np.empty((segments, 2, self._points), np.float32)
        for rows in blocks(segments, block_rows(segments, self._points)):
            planes[rows] = as_planes(self._single_segments(np.arange(rows.start, rows.stop)))
        self._coupling.light_up(planes)
        static = self._reference.field(np.ones((1, 1), np.complex64), np.zeros(1))
        return Incoherence(planes, as_planes(static[0]), self._coupling, self._settings.coherence)

    def _single_segments(self, chosen: Array) -> Array:
        inputs = np.equal.outer(chosen, np.arange(self._layout.segments)).astype(np.complex64)
        return self._scatter(inputs, np.zeros(len(chosen)))

    def _scatter(self, inputs: Array, times_s: Array) -> Array:
        return self._checked("field", self._medium.field(inputs, times_s), len(inputs), self._points)

    def _checked(self, method: str, answer: Array, rows: int, columns: int) -> Array:
        """The medium may be a user's own."""
        values = np.asarray(answer)
        source = f"the {method} of the medium {self._settings.model!r}"
        if values.shape != (rows, columns) or values.dtype.kind not in "iufc":
            raise ValueError(f"{source} gave {values.dtype} of shape {values.shape}, not numbers of {(rows, columns)}")
        if not np.isfinite(values).all():
            raise ValueError(f"{source} is not finite")
        return values.astype(np.complex64, copy=False)


class Light:
    """The intensity on the camera's pixels, in units of the mean that one lit segment gives."""

    def __init__(self, settings: MediumSettings, layout: Layout, coupling: Coupling) -> None:
        self.settings = settings
        self.coupling = coupling
        self.layouts = [dataclasses.replace(layout, mode=mode) for mode in range(settings.modes)]
        self.points_per_pixel = settings.points_per_pixel(layout)
        self.paths: list[IntensityPath] = [
            settings.fast_path(one, coupling) or FieldPath(settings, one, coupling) for one in self.layouts
        ]
        self.halo = gaussian_profile(layout.frame_shape, settings.halo_radius) if settings.halo_radius else None
        self.stray = settings.stray_intensity()
        self.crossed_share = (1 - settings.polarisation) / 2

    def shine(self, x: Array, times_s: Array, key: np.uint64, first: int, out: Floats) -> None:
        """Fill ``out`` (n, pixels) from the drive. ``key`` and ``first`` select the frames' flicker."""
        settings = self.settings
        self._speckle(self.paths[0], x, times_s, out)
        if self.crossed_share:
            crossed = np.empty_like(out)
            self._speckle(self.paths[1], x, times_s, crossed)
            out += self.crossed_share * (crossed - out)
        if self.halo is not None:
            out *= self.halo
        if settings.flicker:
            out *= np.maximum(1 + settings.flicker * normals_for(Draw.FLICKER, key, first, len(out)), 0)
        if settings.fade_s:
            out *= self.power(times_s)[:, None]
        if self.stray is not None:
            out += self.stray

    def power(self, times_s: Array) -> Floats:
        """The share of the laser's first power that is left at these times."""
        return np.asarray(np.exp(-times_s / (self.settings.fade_s or np.inf)), np.float32)

    def _speckle(self, path: IntensityPath, x: Array, times_s: Array, out: Floats) -> None:
        """One polarisation, averaged over each pixel's points."""
        if self.points_per_pixel == 1:
            path.intensity(x, times_s, out)
            return
        points = self.points_per_pixel * out.shape[1]
        for rows in blocks(len(x), block_rows(points)):
            at_points = np.empty((rows.stop - rows.start, points), np.float32)
            path.intensity(x[rows], times_s[rows], at_points)
            first_point, *others = np.split(at_points, self.points_per_pixel, axis=1)
            for other in others:  # in a fixed order, so that the batch changes no bit
                first_point += other
            np.divide(first_point, self.points_per_pixel, out=out[rows])
