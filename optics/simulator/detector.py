"""The set-up keys that cameras have in common, and those of the simulated ones."""

import math
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optics.rows import Array, Floats
from optics.settings import Settings, Shape

Sampling = Literal["area", "point"]

_BLACK_SIGMAS = 5  # of read noise under the default black level, so that hardly a pixel clips at zero


class IdealCamera(Settings):
    """Reads float32 |Mx|² and adds nothing."""

    driver: Literal["ideal"] = "ideal"
    shape: Shape
    sampling: Sampling = "area"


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
    total = np.zeros(())
    count = 0
    for frame in exposures:
        total = total + np.where(frame >= saturation, np.inf, frame)
        count += 1
    return np.asarray(np.minimum(total / count, saturation), np.float32)


class Detector(Capture):
    """Without its flaws, counts = round(black + gain (Poisson(light + dark) + read noise)), clipped."""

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
    frame_time_s: float | None = Field(default=None, gt=0, le=1e9)
    """Simulated time from one exposure to the next, if that is longer than the exposure."""
    sampling: Sampling = "area"
    """Whether a pixel integrates the grains over its area, or reads them at one point."""
    gamma: float = Field(default=1.0, ge=0.1, le=10)
    """The power to which the signal above black is raised, as a share of its range."""
    ceiling: int | None = Field(default=None, ge=1)
    """The count at which the sensor really clips."""
    shortest_exposure_s: float = Field(default=0.0, ge=0, le=3600)
    """The exposure that the sensor takes when it is asked for a shorter one."""
    offset_pattern: float = Field(default=0.0, ge=0, le=65535)
    """Each pixel's fixed offset from the black level, in rms counts."""
    bands: float = Field(default=0.0, ge=0, le=1)
    """Relative amplitude of the bands that a rolling shutter makes of flickering light."""
    blinking_pixels: float = Field(default=0.0, ge=0, le=0.25)
    """Share of the pixels that jump up in a random half of the frames."""

    @model_validator(mode="after")
    def _levels_fit(self) -> Self:
        if self.black >= self.top:
            raise ValueError(f"black_level must be below the top count, {self.top}")
        if self.ceiling is not None and not self.black < self.ceiling <= self.top:
            raise ValueError(f"ceiling must be above the black level, {self.black:g}, and at most {self.top}")
        return self

    @property
    def top(self) -> int:
        return int(2**self.bit_depth - 1)

    @property
    def gain_counts_per_e(self) -> float:
        return self.top / self.full_well_e

    @property
    def black(self) -> float:
        if self.black_level is not None:
            return self.black_level
        room = math.ceil(_BLACK_SIGMAS * self.read_noise_e * self.gain_counts_per_e)
        return float(min(room, self.top // 4))

    def pixel_maps(self, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Each pixel's fixed response to light, about 1, and its dark current in electrons a second."""
        pixels = math.prod(self.shape)
        response = np.maximum(1 + self.gain_spread * generator.standard_normal(pixels, dtype=np.float32), 0)
        dark = np.full(pixels, self.dark_current_e_per_s, np.float32)
        hot = round(self.hot_pixels * pixels)
        dead = round(self.dead_pixels * pixels)
        bad = generator.choice(pixels, hot + dead, replace=False)
        dark[bad[:hot]] = self.hot_e_per_s
        response[bad[hot:]] = 0
        return response, dark
