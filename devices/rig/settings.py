"""The set-up keys that every physical SLM and camera has."""

import math
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field, field_serializer

from devices.rig.grid import Grid
from devices.rig.interfaces import SLM, Camera
from optics.rows import Array
from optics.settings import Shape
from optics.simulator.detector import Capture
from optics.simulator.modulator import Segments

Index = Annotated[int, Field(ge=0, lt=65536)]


def driver_name(driver: Any) -> str:
    """A driver's word in the set-up, or the class of a user's own object."""
    return driver if isinstance(driver, str) else f"{type(driver).__module__}.{type(driver).__qualname__}"


class SLMSettings(Segments):
    """The ``[slm]`` keys of any physical panel. A driver adds its own keys and `open`: see `register_driver`.

    Attributes
    ----------
    driver
        A driver's name, or an `SLM` of your own.
    shape, modulation, levels
        Rows and columns of the segments, what a pattern holds, and how many of the panel's greys are used.
    settle_s
        Seconds between showing a picture and exposing it. Left out, it is 0.3, or 0 with a hardware trigger.
    segment_px, origin
        The pixels of a segment, and the corner of the first. None is the largest square, and centred.
    grey_table
        The greys that give evenly spaced amplitudes from 0 to 1, or phases from 0 up to 2π. None is a straight line.
    """

    driver: Any
    settle_s: float = Field(default=0.3, ge=0, le=60)
    segment_px: Shape | None = None
    origin: tuple[Index, Index] | None = None
    grey_table: Annotated[tuple[Index, ...], Field(min_length=2)] | None = None

    _driver_name = field_serializer("driver")(staticmethod(driver_name))

    def open(self) -> SLM:
        """Connect to the device."""
        return cast(SLM, self.driver)

    def grid(self, panel: tuple[int, int]) -> Grid:
        """Where the segments lie on a panel of this many pixels."""
        return Grid.within(panel, "slm", self.shape, self.segment_px, self.origin)

    def greys(self, levels: int, levels_per_turn: float | None = None) -> Array:
        """The grey table for a panel of ``levels`` greys: the given one, or else a straight line."""
        if self.grey_table:
            table = np.array(self.grey_table)
        elif self.modulation == "phase":
            turn = levels_per_turn or levels
            count = min(self.levels or math.inf, math.ceil(turn))
            table = np.linspace(0, turn, max(2, int(count)), endpoint=False).round().clip(0, levels - 1)
        else:
            count = 2 if self.modulation == "binary" else min(self.levels or levels, levels)
            table = np.linspace(0, levels - 1, count).round()
        if table.max() >= levels or (self.modulation == "binary" and len(table) != 2):
            raise ValueError(f"slm.grey_table must hold levels from 0 to {levels - 1}, and two if the SLM is binary")
        return table.astype(np.min_scalar_type(levels - 1))


class CameraSettings(Capture):
    """The ``[camera]`` keys of any physical camera. A driver adds its own keys and `open`: see `register_driver`.

    Attributes
    ----------
    driver
        A driver's name, or a `Camera` of your own.
    shape, origin
        Rows and columns of the region that is kept, and its corner on the sensor. None centres it.
    exposure_s, average
        Seconds of an exposure, or None to let each job choose, and the exposures that are averaged into a frame.
    black_level, saturation
        The count with no light, and the count at which the sensor clips. None is 0, and the top count.
    bit_shift
        Bits by which to shift values that come in the top of their words.
    lag_frames
        Stale frames to drop before each one that is kept. None measures them.
    trigger
        "software" takes one frame at a time. "hardware" needs a `SequenceSLM` that is wired to a `TriggeredCamera`.
    frame_time_s
        With a hardware trigger, the least time between pulses in seconds. None is as fast as the devices go.
    """

    driver: Any
    origin: tuple[Index, Index] | None = None
    saturation: float | None = Field(default=None, gt=0)
    bit_shift: int = Field(default=0, ge=0, le=15)
    lag_frames: int | None = Field(default=None, ge=0, le=100)
    trigger: Literal["software", "hardware"] = "software"
    frame_time_s: float | None = Field(default=None, gt=0, le=3600)

    _driver_name = field_serializer("driver")(staticmethod(driver_name))

    def open(self) -> Camera:
        """Connect to the device."""
        return cast(Camera, self.driver)

    def grid(self, sensor: tuple[int, int]) -> Grid:
        """Where the region lies on a sensor of this many pixels."""
        return Grid.within(sensor, "camera", self.shape, (1, 1), self.origin)
