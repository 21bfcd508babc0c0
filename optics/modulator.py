"""The simulated SLM: from a pattern to the field that leaves it."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optics.backend import Modulation
from optics.rows import Array
from optics.settings import Settings, Shape


class Modulator(Settings):
    """A grid of segments. The field at a binary or amplitude segment is ``leak + (1 - leak) x``."""

    driver: Literal["simulated"] = "simulated"
    shape: Shape
    modulation: Modulation = "binary"
    levels: int | None = Field(default=None, ge=2, le=65536)
    """Grey levels, evenly spaced in amplitude or phase. None is continuous."""
    contrast: float | None = Field(default=None, gt=1)
    """Intensity of a lit segment over that of a dark one. None is perfect."""

    @model_validator(mode="after")
    def _fits_modulation(self) -> Self:
        if self.modulation == "phase" and self.contrast is not None:
            raise ValueError("a phase SLM has no dark state, so it takes no contrast")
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

    def drive(self, patterns: Array) -> Array:
        """The real inputs of the medium, a row for each checked pattern: x, or [cos x, sin x] for phases."""
        x = patterns.reshape(len(patterns), self.segments)
        if self.levels and self.modulation != "binary":
            steps = self.levels / math.tau if self.modulation == "phase" else self.levels - 1
            x = np.rint(x * steps) / steps
        return np.hstack([np.cos(x), np.sin(x)]) if self.modulation == "phase" else x
