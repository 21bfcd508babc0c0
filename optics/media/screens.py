"""A medium as two phase screens with free space between, seen in the far field. Its memory grows with the pixels."""

import math

import numpy as np
from pydantic import Field

from optics.kernels.compiled import THREADS, in_parallel, kernel
from optics.media.grains import smooth
from optics.media.medium import Layout, Medium
from optics.media.settings import MediumSettings
from optics.media.still import fingerprint
from optics.media.transmission import Coupling, IntensityPath
from optics.patterns import phasors
from optics.rows import Array, Floats

MAX_GRID_POINTS = 2**26
_LEAST_GRID = 128
_MARGIN = 56  # beside the camera, where the grid's spectrum wraps round
_ROUGHNESS_RAD = 3.0  # of the second screen: enough to leave no unscattered light
_RIPPLES = 12  # correlation lengths across the second screen


class ScreensSettings(MediumSettings):
    """``model = "screens"``."""

    memory_px: float = Field(default=4.0, ge=0.1, le=1e6)
    """How far a tilt can move the speckle before its correlation falls to 1/e."""

    @property
    def still(self) -> bool:
        return True

    def build(self, layout: Layout) -> Medium:
        return Screens(layout, self.memory_px)

    def fast_path(self, layout: Layout, coupling: Coupling) -> IntensityPath | None:
        if self.coherence < 1:
            return None
        return ScreensPath(Screens(layout, self.memory_px), self.static_planes(layout), coupling)


class Screens:
    """The first screen is white, and makes the speckle. The second is smooth, and limits the memory effect.

    Tilting the input by q turns across the grid moves the speckle by q pixels. It also walks the light sideways
    over the second screen, so the moved speckle keeps the correlation exp(-(q / memory_px)²).
    """

    def __init__(self, layout: Layout, memory_px: float) -> None:
        self.layout = layout
        self.grid = _grid_for(layout)
        self.owners = [_owners(points, count) for points, count in zip(self.grid, layout.input_shape, strict=True)]
        generator = layout.generator()
        segment_areas = np.outer(*(np.bincount(owner)[owner] for owner in self.owners))
        self.first = phasors(generator.random(self.grid) * math.tau) / np.sqrt(segment_areas, dtype=np.float32)
        ripples = generator.standard_normal(self.grid)
        smooth(ripples, [size / _RIPPLES for size in self.grid])
        ripples *= _ROUGHNESS_RAD / ripples.std()
        self.second = phasors(ripples)
        self.between = _free_space(ripples, layout.frame_shape, memory_px)

    def field(self, inputs: Array, times_s: Array) -> Array:
        rows, columns = self.layout.frame_shape
        fields = np.empty((len(inputs), rows, columns), np.complex64)
        for shown, field in zip(inputs, fields, strict=True):
            field[:] = self.far_field(self.first * self.on_grid(shown))[:rows, :columns]
        return fields.reshape(len(inputs), self.layout.pixels)

    def adjoint(self, fields: Array, times_s: Array) -> Array:
        from scipy import fft

        starts = [np.flatnonzero(np.diff(owner, prepend=-1)) for owner in self.owners]
        inputs = np.empty((len(fields), *self.layout.input_shape), np.complex64)
        for field, result in zip(fields, inputs, strict=True):
            # The adjoint of a transform is its inverse without the division, and the other way round.
            light = fft.ifft2(field.reshape(self.layout.frame_shape), self.grid, norm="forward") * self.second.conj()
            light = fft.fft2(light, norm="forward") * self.between.conj()
            light = fft.ifft2(light, norm="forward") * self.first.conj()
            result[:] = np.add.reduceat(np.add.reduceat(light, starts[0], axis=0), starts[1], axis=1)
        return inputs.reshape(len(fields), self.layout.segments)

    def on_grid(self, values: Array) -> Array:
        """Each segment's value at all of its points."""
        return np.asarray(values.reshape(self.layout.input_shape)[np.ix_(*self.owners)])

    def far_field(self, light: Array) -> Array:
        """From the light behind the first screen, which is overwritten. The camera sees the top left corner."""
        from scipy import fft  # it is slow to import, and other media do without

        for transform, screen in ((fft.fft2, self.between), (fft.ifft2, self.second)):
            light = transform(light, overwrite_x=True, workers=THREADS)
            in_parallel(_pass_through, len(light), light.size, screen, light)
        return np.asarray(fft.fft2(light, overwrite_x=True, workers=THREADS))


class ScreensPath:
    """The screens, with the lighting and the squaring each done in one pass."""

    incoherence = None

    def __init__(self, screens: Screens, static: Floats, coupling: Coupling) -> None:
        self.screens = screens
        self._leak = np.float32(coupling.leak)
        self._first = screens.first if coupling.beam is None else screens.first * screens.on_grid(coupling.beam)
        self._static = static.reshape(2, *screens.layout.frame_shape)
        self.identity = fingerprint(self._first, screens.between, static)

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        screens = self.screens
        patterns = x.reshape(-1, *screens.layout.input_shape)
        frames = out.reshape(-1, *screens.layout.frame_shape)
        light = np.empty(screens.grid, np.complex64)
        cost_ns = light.size
        for shown, frame in zip(patterns, frames, strict=True):
            in_parallel(_illuminate, len(light), cost_ns, shown, self._leak, *screens.owners, self._first, light)
            light = screens.far_field(light)
            in_parallel(_detect, len(frame), cost_ns, light, self._static, frame)


def _grid_for(layout: Layout) -> tuple[int, int]:
    from scipy import fft

    sides = zip(layout.frame_shape, layout.input_shape, strict=True)
    rows, columns = (fft.next_fast_len(max(pixels + _MARGIN, segments, _LEAST_GRID)) for pixels, segments in sides)
    if rows * columns > MAX_GRID_POINTS:
        raise ValueError(f"phase screens of {rows} x {columns} are over the limit of {MAX_GRID_POINTS:,} points")
    return rows, columns


def _owners(points: int, segments: int) -> Array:
    """The segment to which each point along one side of the grid belongs."""
    return (np.arange(points) * segments // points).astype(np.uint32)


def _free_space(ripples: Array, frame_shape: tuple[int, int], memory_px: float) -> Array:
    """The Fresnel transfer function of the gap that gives this second screen the wanted memory effect."""
    transfer = np.ones(ripples.shape, np.complex64)
    for axis, size in enumerate(ripples.shape):
        slope_rad = size * np.std(ripples - np.roll(ripples, 1, axis))  # across the whole grid
        turns = np.roll(np.fft.fftfreq(size, 1 / size), frame_shape[axis] // 2)
        transfer *= phasors(-math.pi * np.expand_dims(turns, 1 - axis) ** 2 / (slope_rad * memory_px))
    return transfer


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
            field[y, x] = screen[y, x] * complex(leak + span * np.float32(value.real), span * np.float32(value.imag))


def _pass_through(start: int, stop: int, screen: Array, field: Array) -> None:
    field[start:stop] *= screen[start:stop]


@kernel
def _detect(start: int, stop: int, field: Array, static: Floats, frame: Floats) -> None:
    for y in range(start, stop):
        for x in range(frame.shape[1]):
            real = field[y, x].real + static[0, y, x]
            imaginary = field[y, x].imag + static[1, y, x]
            frame[y, x] = real * real + imaginary * imaginary
