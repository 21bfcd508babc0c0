"""What a rig needs of an SLM and a camera, and the set-up keys that every such device has."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, Self

import numpy as np
from pydantic import Field, field_serializer

from optics.rows import Array
from optics.settings import Shape
from optics.simulator.detector import Capture
from optics.simulator.modulator import Segments

Index = Annotated[int, Field(ge=0, lt=65536)]


class SLM(Protocol):
    """A panel of pixels with grey levels 0 to ``levels - 1``.

    It may also have ``close()``; ``levels_per_turn``, if 2π is not all its levels; and ``arrange(grid, greys)``, if
    it draws macro-pixels itself, after which `show` gets each segment's index into ``greys``.
    """

    shape: tuple[int, int]
    levels: int

    def show(self, image: Array, /) -> None:
        """Return once the panel has been sent this picture. The rig waits for it to settle."""


class Camera(Protocol):
    """A sensor. It may also have ``close()``, ``exposure_range_s``, and ``crop(grid)`` if it can read less."""

    shape: tuple[int, int]
    bit_depth: int

    def set_exposure(self, seconds: float, /) -> float:
        """Return the exposure that is now in force."""

    def expose(self) -> None:
        """Begin an exposure, and return once it has ended."""

    def read(self) -> Array:
        """The last exposure. This runs on another thread, while the SLM gets its next pattern."""


@dataclass(frozen=True)
class Grid:
    """``shape`` cells of ``cell`` pixels each, from ``origin`` on a device. All are (rows, columns)."""

    shape: tuple[int, int]
    cell: tuple[int, int]
    origin: tuple[int, int]

    @classmethod
    def within(
        cls, device: tuple[int, int], name: str, shape: Shape, cell: Shape | None, origin: tuple[int, int] | None
    ) -> Self:
        """By default the largest square cells that fit, centred."""
        room = np.subtract(device, origin or 0)
        cell = cell or (max(1, int(min(room // shape))),) * 2
        spare = room - np.multiply(shape, cell)
        if (spare < 0).any():
            raise ValueError(
                f"{name}: shape {list(shape)} needs {(room - spare).tolist()} pixels from {list(origin or (0, 0))}, "
                f"but the device has {list(device)}"
            )
        return cls(shape, cell, origin or (int(spare[0] // 2), int(spare[1] // 2)))

    @property
    def area(self) -> tuple[slice, slice]:
        rows, columns = (slice(o, o + n * c) for o, n, c in zip(self.origin, self.shape, self.cell, strict=True))
        return rows, columns


def _name(driver: Any) -> str:
    return driver if isinstance(driver, str) else f"{type(driver).__module__}.{type(driver).__qualname__}"


class SLMSettings(Segments):
    """Here ``driver`` is the user's own `SLM`. Each of our drivers narrows it to a name, and opens itself."""

    driver: Any
    settle_s: float = Field(default=0.3, ge=0, le=60)
    segment_px: Shape | None = None
    origin: tuple[Index, Index] | None = None
    grey_table: Annotated[tuple[Index, ...], Field(min_length=2)] | None = None
    """The grey levels that give evenly spaced amplitudes from 0 to 1, or phases from 0 up to 2π."""

    _driver_name = field_serializer("driver")(staticmethod(_name))

    def open(self) -> SLM:
        return _checked(self.driver, "shape", "levels", "show")  # type: ignore[no-any-return]

    def grid(self, panel: tuple[int, int]) -> Grid:
        return Grid.within(panel, "slm", self.shape, self.segment_px, self.origin)

    def greys(self, levels: int, levels_per_turn: float | None = None) -> Array:
        """The grey table for a panel: the given one, or else a straight line."""
        if self.grey_table:
            table = np.array(self.grey_table)
        elif self.modulation == "phase":
            turn = levels_per_turn or levels
            table = np.linspace(0, turn, self.levels or math.ceil(turn), endpoint=False).round().clip(0, levels - 1)
        else:
            count = 2 if self.modulation == "binary" else min(self.levels or levels, levels)
            table = np.linspace(0, levels - 1, count).round()
        if table.max() >= levels or (self.modulation == "binary" and len(table) != 2):
            raise ValueError(f"slm.grey_table must hold levels from 0 to {levels - 1}, and two if the SLM is binary")
        return table.astype(np.min_scalar_type(levels - 1))


class CameraSettings(Capture):
    """Here ``driver`` is the user's own `Camera`."""

    driver: Any
    origin: tuple[Index, Index] | None = None
    saturation: float | None = Field(default=None, gt=0)
    """For a sensor that clips below its top count."""
    bit_shift: int = Field(default=0, ge=0, le=15)
    """For a camera whose values come in the top of their words."""
    lag_frames: int | None = Field(default=None, ge=0, le=100)
    """Stale frames to drop before each one that is kept. None measures them."""

    _driver_name = field_serializer("driver")(staticmethod(_name))

    def open(self) -> Camera:
        return _checked(self.driver, "shape", "bit_depth", "set_exposure", "expose", "read")  # type: ignore[no-any-return]

    def grid(self, sensor: tuple[int, int]) -> Grid:
        return Grid.within(sensor, "camera", self.shape, (1, 1), self.origin)


def _checked(driver: Any, *members: str) -> Any:
    if missing := [name for name in members if not hasattr(driver, name)]:
        raise ValueError(f"the driver {_name(driver)} lacks {', '.join(missing)}")
    return driver
