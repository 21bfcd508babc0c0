"""From what a modulator shows straight to the intensity on the camera, without forming the field."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from optics.description import Modulation
from optics.kernels.product import snap
from optics.media.still import StillMatrix
from optics.rows import Array, Floats


@dataclass(frozen=True)
class Coupling:
    """How an SLM lights the medium: the field at a segment is ``beam * (leak + (1 - leak) x)``.

    The drive x is an amplitude, or the phasor of a phase.
    """

    modulation: Modulation
    leak: float = 0.0
    beam: Floats | None = None
    """The amplitude on each segment. None is 1."""
    fractional: bool = False
    """The drive of a binary SLM takes other values than 0 and 1."""
    vibrating: bool = False
    """The drive is complex whatever the modulation. For amplitudes, every segment has the same imaginary part."""

    def fields(self, x: Array) -> Array:
        """Complex (n, segments) from the drive."""
        fields = self.leak + (1 - self.leak) * x.astype(np.complex64)
        return np.asarray(fields if self.beam is None else fields * self.beam)

    def light_up(self, planes: Floats) -> None:
        """Fold the beam's profile into a matrix."""
        if self.beam is not None:
            planes *= self.beam[:, None, None]


class IntensityPath(Protocol):
    """The intensity of one polarisation."""

    @property
    def identity(self) -> str:
        """Equal for two paths only if their medium is the same."""

    @property
    def incoherence(self) -> Incoherence | None:
        """None if all the light interferes."""

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        """Fill ``out`` (n, points) from the drive, (n, segments)."""


class Incoherence:
    """The share of the light in which the segments add in intensity. ``planes`` has the beam folded in."""

    def __init__(self, planes: Floats, static: Floats, coupling: Coupling, coherence: float) -> None:
        self._coherence = coherence
        leak = coupling.leak
        self._curvature = (1 - leak) / (1 + leak)
        self._phase = coupling.modulation == "phase"
        self._power = np.square(planes).sum(axis=1)
        unlit_share = leak**2 + (1 - leak) ** 2 if self._phase else leak**2
        self._unlit_power = np.asarray(self._power.sum(axis=0) * unlit_share + (static**2).sum(axis=0), np.float32)
        self._power *= 1 - leak**2
        snap(self._power, self._unlit_power)
        self._row_by_row = coupling.modulation == "binary" and coupling.fractional

    def mix_into(self, x: Array, coherent: Floats) -> None:
        coherent *= self._coherence
        coherent += (1 - self._coherence) * self._intensity(x)

    def gradient(self, x: Array, weights: Array) -> Array:
        """The derivative by the amplitudes x of what `mix_into` adds, weighted and summed over the points."""
        slopes = 1 + self._curvature * (2 * x - 1)
        return np.asarray((1 - self._coherence) * slopes * (weights @ self._power.T))

    def _intensity(self, x: Array) -> Array:
        if self._phase:
            return np.asarray(self._unlit_power)
        x = x.real.astype(np.float32)
        lit_share = x + self._curvature * (x * x - x)  # exactly x where x is 0 or 1
        if self._row_by_row:  # BLAS would round in a way that depends on the batch
            return np.asarray(self._unlit_power + np.einsum("ns,sp->np", lit_share, self._power))
        return np.asarray(self._unlit_power + lit_share @ self._power)


class Transmission:
    """A matrix and a static field, which it takes over, with the coupling folded in.

    ``on_grid`` says that the planes are on the 8-bit grid. The coupling must then have no beam.
    """

    def __init__(
        self, planes: Floats, static: Floats, coupling: Coupling, coherence: float, on_grid: bool = False
    ) -> None:
        coupling.light_up(planes)
        self.incoherence = Incoherence(planes, static, coupling, coherence) if coherence < 1 else None
        offset: Floats = planes.sum(axis=0) * coupling.leak + static
        span = 1 - coupling.leak
        self._intensity_scale = 1.0
        if on_grid:  # scaling would take the planes off it
            offset /= span
            self._intensity_scale = span**2
        else:
            planes *= span
        phase = coupling.modulation == "phase"
        self._has_quadrature = coupling.vibrating and not phase
        if self._has_quadrature:  # one more real input stands for the imaginary part that all segments share
            real, imaginary = planes.sum(axis=0)
            planes = np.concatenate([planes, [[-imaginary, real]]])
        in_order = coupling.modulation == "binary" and coupling.fractional
        self.matrix = StillMatrix.snapped(planes, offset, complex_inputs=phase, in_order=in_order, on_grid=on_grid)

    @property
    def identity(self) -> str:
        return self.matrix.identity

    def inputs(self, x: Array) -> Array:
        """The drive, as the matrix takes it."""
        return np.hstack([x.real, x.imag[:, :1]]) if self._has_quadrature else x

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        self.matrix.intensity(self.inputs(x), out)
        if self._intensity_scale != 1:
            out *= self._intensity_scale
        if self.incoherence:
            self.incoherence.mix_into(x, out)
