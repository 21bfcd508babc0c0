"""The keys of the [medium] section that every model has, and what a model adds to them."""

import abc
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field

from optics.media.medium import REFERENCE_SEED, Layout, Medium, gaussian_planes, medium_of
from optics.media.transmission import Coupling, IntensityPath
from optics.rows import Array, Floats
from optics.settings import Settings


class MediumSettings(Settings):
    """The set-up keys of a medium and its laser. A model of your own adds its keys as fields, and a `build` method.

    Attributes
    ----------
    model
        The name under which the model is registered.
    coherence
        Share of the light that interferes. At 0 the segments add in intensity.
    flux_e_per_s
        Mean electrons a second on one pixel from one fully lit segment.
    flicker
        Relative standard deviation of the laser's power from frame to frame.
    fade_s
        The simulated time in which the laser's power falls to 1/e.
    polarisation
        The degree of polarisation. Below 1 the medium is built twice, with ``layout.mode`` 0 and 1.
    reference
        Static laser light that interferes with the SLM's, as bright as this many lit segments.
    background_e_per_s
        Even light that does not interfere, in electrons a second on one pixel.
    halo_radius
        The 1/e² radius of the light's envelope on the camera, over the camera's half-width.
    """

    model: str = "gaussian"
    coherence: float = Field(default=1.0, ge=0, le=1)
    flux_e_per_s: float = Field(default=5e5, ge=0, le=1e18)
    flicker: float = Field(default=0.0, ge=0, le=0.25)
    fade_s: float | None = Field(default=None, ge=1e-9)
    polarisation: float = Field(default=1.0, ge=0, le=1)
    reference: float = Field(default=0.0, ge=0, le=1e9)
    background_e_per_s: float = Field(default=0.0, ge=0, le=1e15)
    halo_radius: float | None = Field(default=None, ge=0.01, le=1e6)

    @abc.abstractmethod
    def build(self, layout: Layout) -> Medium:
        """The medium. The same keys and layout must give the same one."""

    @property
    def still(self) -> bool:
        """Whether the medium is known never to move, so that recordings need not probe for drift."""
        return False

    @property
    def files(self) -> tuple[str, ...]:
        """The files from which the medium is read."""
        return ()

    @property
    def modes(self) -> int:
        """Polarisations that carry light."""
        return 1 if self.polarisation == 1 else 2

    def resolved(self, layout: Layout, coupling: Coupling) -> Self:
        """With every key decided that the set-up left open."""
        return self

    def adopting(self, stored: Mapping[str, Any], coupling: Coupling) -> Self:
        """With those keys as the [medium] section of a stored file has them."""
        return self

    def points_per_pixel(self, layout: Layout) -> int:
        """With several, `Medium.field` gives that many frames side by side, and their intensities are averaged."""
        return 1

    def fast_path(self, layout: Layout, coupling: Coupling) -> IntensityPath | None:
        """A quicker way to the intensity than squaring the field, if there is one."""
        return None

    def stray_intensity(self) -> Array | None:
        """Light on each pixel that neither interferes nor follows the laser."""
        return None

    def build_reference(self, layout: Layout) -> Medium:
        """The static light, as a medium with one input of amplitude 1."""
        return medium_of(self.static_planes(layout)[None])

    def static_planes(self, layout: Layout, knot: int = 0) -> Floats:
        """The field of the static light, (2, points). ``knot`` numbers the states of a medium that drifts."""
        if not self.reference:
            return np.zeros((2, layout.pixels * self.points_per_pixel(layout)), np.float32)
        speckle = self.speckle_planes(1, layout, (layout.seed, REFERENCE_SEED, layout.mode, knot))
        return np.asarray(speckle[0] * math.sqrt(self.reference))

    def speckle_planes(self, count: int, layout: Layout, seed: tuple[int, ...]) -> Floats:
        """Independent speckle fields of mean intensity 1, (count, 2, points)."""
        return gaussian_planes(count, layout.pixels * self.points_per_pixel(layout), seed)
