"""The usual model of a thick medium: a matrix of independent complex Gaussian entries of unit variance."""

import functools

from pydantic import Field

from optics.kernels.product import Floats
from optics.media.drifting import MATRIX_COPIES, DriftingMedium, DriftingTransmission, DriftKeys
from optics.media.grains import LARGEST_GRAIN_PX, SMALLEST_GRAIN_PX, give_grains, sample_offsets
from optics.media.medium import MEDIUM_SEED, Layout, Medium, check_matrix_size, medium_of
from optics.media.settings import MediumSettings
from optics.media.transmission import Coupling, IntensityPath, Transmission


class GaussianSettings(DriftKeys, MediumSettings):
    """``model = "gaussian"``. It may have grains, and it may drift."""

    grain_px: float | None = Field(default=None, ge=SMALLEST_GRAIN_PX, le=LARGEST_GRAIN_PX)
    """Full width at half maximum of the intensity's autocorrelation. None is independent pixels."""

    @property
    def still(self) -> bool:
        return self.decorrelation_s is None

    def points_per_pixel(self, layout: Layout) -> int:
        return len(self._offsets(layout)) ** 2

    def build(self, layout: Layout) -> Medium:
        if self.decorrelation_s is None:
            return self._medium_at(layout, 0)
        return DriftingMedium(functools.partial(self._medium_at, layout), self.decorrelation_s)

    def build_reference(self, layout: Layout) -> Medium:
        if self.decorrelation_s is None:
            return self._reference_at(layout, 0)
        return DriftingMedium(functools.partial(self._reference_at, layout), self.decorrelation_s)

    def fast_path(self, layout: Layout, coupling: Coupling) -> IntensityPath:
        copies = self.modes * self.points_per_pixel(layout) * (1 if self.still else MATRIX_COPIES)
        check_matrix_size(layout.segments, layout.pixels, copies)
        knot = functools.partial(self._transmission_at, layout, coupling)
        if self.decorrelation_s is None:
            return knot(0)
        return DriftingTransmission(knot, self.decorrelation_s, in_order=coupling.modulation == "binary")

    def speckle_planes(self, count: int, layout: Layout, seed: tuple[int, ...]) -> Floats:
        planes = super().speckle_planes(count, layout, seed)
        if self.grain_px:
            give_grains(planes, layout.frame_shape, self.grain_px, self._offsets(layout))
        return planes

    def _offsets(self, layout: Layout) -> tuple[float, ...]:
        return sample_offsets(self.grain_px) if self.grain_px and layout.area_sampling else (0.0,)

    def _planes_at(self, layout: Layout, knot: int) -> Floats:
        return self.speckle_planes(layout.segments, layout, (layout.seed, MEDIUM_SEED, layout.mode, knot))

    def _medium_at(self, layout: Layout, knot: int) -> Medium:
        return medium_of(self._planes_at(layout, knot))

    def _reference_at(self, layout: Layout, knot: int) -> Medium:
        return medium_of(self.static_planes(layout, knot)[None])

    def _transmission_at(self, layout: Layout, coupling: Coupling, knot: int) -> Transmission:
        return Transmission(self._planes_at(layout, knot), self.static_planes(layout, knot), coupling, self.coherence)
