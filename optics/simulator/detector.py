"""What cameras have in common, and the simulated ones."""

import math
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optics.kernels.compiled import in_parallel
from optics.kernels.noise import digitise
from optics.kernels.product import Floats
from optics.rows import Array
from optics.settings import Settings, Shape


class IdealCamera(Settings):
    """Reads float32 |Mx|² and adds nothing."""

    driver: Literal["ideal"] = "ideal"
    shape: Shape


class Capture(Settings):
    """The set-up keys of any camera that counts, simulated or real."""

    shape: Shape
    black_level: float | None = Field(default=None, ge=0)
    """Counts with no light. If None, a simulated camera leaves room for five sigma of read noise."""
    exposure_s: float | None = Field(default=None, gt=0, le=3600)
    """None leaves the choice to the command that runs."""
    average: int = Field(default=1, ge=1, le=1000)


def mean_frame(exposures: Iterable[Array], saturation: float) -> Floats:
    """The float32 mean, in which a pixel that clipped in any exposure reads as saturated."""
    total, count = np.zeros(()), 0
    for frame in exposures:
        total, count = total + np.where(frame >= saturation, np.inf, frame), count + 1
    return np.asarray(np.minimum(total / count, saturation), np.float32)


class Detector(Capture):
    """A linear sensor: counts = round(black + gain (Poisson(light + dark) + read noise)), clipped."""

    driver: Literal["simulated"] = "simulated"
    bit_depth: int = Field(default=12, ge=1, le=16)
    full_well_e: float = Field(default=16000.0, ge=1, le=1e12)
    """The charge that spans the whole range of counts."""
    read_noise_e: float = Field(default=5.0, ge=0, le=1e9)
    dark_current_e_per_s: float = Field(default=0.0, ge=0, le=1e12)
    gain_spread: float = Field(default=0.0, ge=0, le=0.25)
    """Relative standard deviation of the pixels' response to light."""
    hot_pixels: float = Field(default=0.0, ge=0, le=0.25)
    """Share of the pixels whose dark current is ``hot_e_per_s``."""
    hot_e_per_s: float = Field(default=1e7, ge=0, le=1e15)
    dead_pixels: float = Field(default=0.0, ge=0, le=0.25)
    frame_time_s: float | None = Field(default=None, gt=0)
    """Simulated time from one exposure to the next, if that is longer than the exposure."""

    @model_validator(mode="after")
    def _black_fits(self) -> Self:
        if self.black >= self.top:
            raise ValueError(f"black_level must be below the top count, {self.top}")
        return self

    @property
    def top(self) -> int:
        return (1 << self.bit_depth) - 1

    @property
    def gain_counts_per_e(self) -> float:
        return self.top / self.full_well_e

    @property
    def black(self) -> float:
        room = min(math.ceil(5 * self.read_noise_e * self.gain_counts_per_e), self.top // 4)
        return float(room) if self.black_level is None else self.black_level

    def pixel_maps(self, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Each pixel's fixed response to light, about 1, and its dark current."""
        pixels = math.prod(self.shape)
        response = np.maximum(1 + self.gain_spread * generator.standard_normal(pixels, dtype=np.float32), 0)
        dark = np.full(pixels, self.dark_current_e_per_s, np.float32)
        hot, dead = round(self.hot_pixels * pixels), round(self.dead_pixels * pixels)
        bad = generator.choice(pixels, hot + dead, replace=False)
        dark[bad[:hot]], response[bad[hot:]] = self.hot_e_per_s, 0
        return response, dark

    def read(
        self, intensity: Floats, response_e: Floats, dark_e: Floats, key: np.uint64, first: int, out: Array
    ) -> None:
        """Fill ``out`` with the counts of frames ``first`` onwards, under the noise that ``key`` selects."""
        electronics = tuple(np.array([self.read_noise_e, self.gain_counts_per_e, self.black, self.top], np.float32))
        in_parallel(digitise, len(out), 5 * out.size, intensity, response_e, dark_e, electronics, key, first, out)
