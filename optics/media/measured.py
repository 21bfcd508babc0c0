"""A medium whose transmission matrix was measured on a real bench."""

from typing import Self

from pydantic import Field, PrivateAttr, model_validator

from optics.media.medium import Layout, MatrixMedium, Measured, Medium, as_planes, check_matrix_size
from optics.media.settings import MediumSettings
from optics.media.transmission import Coupling, IntensityPath, Transmission
from optics.rows import Array, Floats


class MeasuredSettings(MediumSettings):
    """``model = "measured"``. Whoever reads the file hands its content to `holding`."""

    path: str = ""
    dataset: str | None = None
    index: int | None = Field(default=None, ge=0)
    _measured: Measured | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _names_one_matrix(self) -> Self:
        if not self.path:
            raise ValueError("the measured model needs the path of its matrix")
        if self.polarisation < 1:
            raise ValueError("polarisation is not for the measured model, whose matrix is that of one polarisation")
        return self

    @property
    def still(self) -> bool:
        return True

    @property
    def files(self) -> tuple[str, ...]:
        return (self.path,)

    def holding(self, measured: Measured) -> Self:
        """A copy that has the content of the file."""
        copy = self.model_copy()
        copy._measured = measured
        return copy

    def build(self, layout: Layout) -> Medium:
        return MatrixMedium(self._matrix(layout))

    def fast_path(self, layout: Layout, coupling: Coupling) -> IntensityPath:
        check_matrix_size(layout.segments, layout.pixels)
        planes = as_planes(self._matrix(layout).T)
        return Transmission(planes, self.static_planes(layout), coupling, self.coherence)

    def static_planes(self, layout: Layout, knot: int = 0) -> Floats:
        static = super().static_planes(layout, knot)
        reference = self._content().reference
        if reference is not None:
            static += as_planes(reference)
        return static

    def stray_intensity(self) -> Array | None:
        return self._content().background

    def _content(self) -> Measured:
        if self._measured is None:
            raise ValueError(f"the matrix in {self.path} has not been read: open the set-up with open_backend")
        return self._measured

    def _matrix(self, layout: Layout) -> Array:
        matrix = self._content().matrix
        if matrix.shape != (layout.pixels, layout.segments):
            raise ValueError(
                f"the matrix in {self.path} is {matrix.shape}, but the set-up has {layout.pixels} pixels and "
                f"{layout.segments} segments: it must be (pixels, segments)"
            )
        return matrix
