"""The usual model of a thick medium: a matrix of independent complex Gaussian entries of unit variance."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field

from optics.kernels.integers import Precision, round_to_grid, usual_precision
from optics.media.drifting import MATRIX_COPIES, DriftingMedium, DriftingTransmission, DriftKeys
from optics.media.grains import LARGEST_GRAIN_PX, SMALLEST_GRAIN_PX, give_grains, sample_offsets
from optics.media.medium import MEDIUM_SEED, Layout, Medium, check_matrix_size, medium_of
from optics.media.settings import MediumSettings
from optics.media.transmission import Coupling, IntensityPath, Transmission
from optics.rows import Floats


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class GaussianSettings(DriftKeys, MediumSettings):
    """``model = "gaussian"``. It may have grains, and it may drift."""

    grain_px: float | None = Field(default=None, ge=SMALLEST_GRAIN_PX, le=LARGEST_GRAIN_PX)
    """Full width at half maximum of the intensity's autocorrelation. None is independent pixels."""
    precision: Annotated[Precision | None, BeforeValidator(_lower_case)] = None
    """Whether the matrix is drawn on an 8-bit grid, which is faster. None leaves the choice to `resolved`."""

    @property
    def still(self) -> bool:
        return self.decorrelation_s is None

    def resolved(self, layout: Layout, coupling: Coupling) -> Self:
        fits = self._fits_the_grid(coupling)
        if self.precision == "8-bit" and not fits:
            raise ValueError(
                'medium.precision = "8-bit" cannot go with grain_px, decorrelation_s, slm.beam_radius or '
                "slm.zero_order: leave it out"
            )
        # Bits go through the grid exactly, and twice as quickly even if they are few.
        quickest = "8-bit" if coupling.modulation == "binary" else usual_precision(layout.segments)
        usual = quickest if fits else "float32"
        return self.model_copy(update={"precision": self.precision or usual})

    def adopting(self, stored: Mapping[str, Any], coupling: Coupling) -> Self:
        precision = stored.get("precision")
        if self.precision or precision not in get_args(Precision) or not self._fits_the_grid(coupling):
            return self
        return self.model_copy(update={"precision": precision})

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

    def _fits_the_grid(self, coupling: Coupling) -> bool:
        """Rounding grains would add false rank, and a beam or a blend takes the weights off the grid."""
        return self.still and self.grain_px is None and coupling.beam is None

    def _offsets(self, layout: Layout) -> tuple[float, ...]:
        return sample_offsets(self.grain_px) if self.grain_px and layout.area_sampling else (0.0,)

    def _planes_at(self, layout: Layout, knot: int) -> Floats:
        planes = self.speckle_planes(layout.segments, layout, (layout.seed, MEDIUM_SEED, layout.mode, knot))
        if self.precision == "8-bit":
            round_to_grid(planes)
        return planes

    def _medium_at(self, layout: Layout, knot: int) -> Medium:
        return medium_of(self._planes_at(layout, knot))

    def _reference_at(self, layout: Layout, knot: int) -> Medium:
        return medium_of(self.static_planes(layout, knot)[None])

    def _transmission_at(self, layout: Layout, coupling: Coupling, knot: int) -> Transmission:
        planes = self._planes_at(layout, knot)
        static = self.static_planes(layout, knot)
        return Transmission(planes, static, coupling, self.coherence, on_grid=self.precision == "8-bit")
