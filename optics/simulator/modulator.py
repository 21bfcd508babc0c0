"""SLMs: their levels, typical patterns, and the field that leaves a simulated one."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optics.description import Modulation
from optics.patterns import level_index, phasors
from optics.rows import Array
from optics.settings import Settings, Shape


class Segments(Settings):
    """The set-up keys of any SLM, simulated or real."""

    shape: Shape
    modulation: Modulation = "binary"
    levels: int | None = Field(default=None, ge=2, le=65536)
    """Grey levels, evenly spaced in amplitude or phase. None is continuous."""


class Modulator(Segments):
    """A simulated SLM. The field at a binary or amplitude segment is ``leak + (1 - leak) x``."""

    driver: Literal["simulated"] = "simulated"
    contrast: float | None = Field(default=None, gt=1)
    """Intensity of a lit segment over that of a dark one. None is perfect."""
    crosstalk: float = Field(default=0.0, ge=0, le=0.8)
    """Share of a segment's value that comes from its four neighbours."""
    phase_error_rad: float = Field(default=0.0, ge=0, le=10)
    """Standard deviation of each segment's phase, drawn anew for each frame."""

    @model_validator(mode="after")
    def _fits_modulation(self) -> Self:
        if self.modulation == "phase" and self.contrast is not None:
            raise ValueError("a phase SLM has no dark state, so it takes no contrast")
        if self.modulation != "phase" and self.phase_error_rad:
            raise ValueError("phase_error_rad is for a phase SLM")
        if self.modulation == "binary" and self.levels not in (None, 2):
            raise ValueError("a binary SLM has 2 levels; for more, set modulation to 'amplitude' or 'phase'")
        return self

    @property
    def segments(self) -> int:
        return math.prod(self.shape)

    @property
    def leak(self) -> float:
        """Field amplitude of a dark segment."""
        return 0.0 if self.contrast is None else 1 / math.sqrt(self.contrast)

    def drive(self, patterns: Array, normals: Array) -> Array:
        """The inputs of the medium, a row for each checked pattern: x, or exp(ix) for phases.

        ``normals`` is (n, segments) if there is a phase error.
        """
        x = patterns.reshape(len(patterns), self.segments)
        if self.levels and self.modulation != "binary":
            step = math.tau / self.levels if self.modulation == "phase" else 1 / (self.levels - 1)
            x = (level_index(x, self.modulation, self.levels) * step).astype(np.float32)
        if self.crosstalk:  # a panel is driven with wrapped phases, so those are what its fringe fields blur
            grid = (x % math.tau if self.modulation == "phase" else x.astype(np.float32)).reshape(patterns.shape)
            edged: Array = np.pad(grid, ((0, 0), (1, 1), (1, 1)), "edge")
            around = edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:]
            x = (grid + self.crosstalk * (around / 4 - grid)).reshape(x.shape)
        if self.phase_error_rad:
            x = x + self.phase_error_rad * normals
        return phasors(x) if self.modulation == "phase" else x
