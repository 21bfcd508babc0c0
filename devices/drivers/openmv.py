"""An OpenMV Cam, through its MicroPython REPL."""

import json
import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from devices.boards.packets import EXPOSE, EXPOSURE, READ
from devices.errors import DeviceError
from devices.link.board import Board, Serial
from devices.rig.grid import Grid
from devices.rig.settings import CameraSettings
from optics.rows import Array

VGA = (480, 640)

_WINDOW_STEP = (2, 16)  # a colour mosaic repeats every two pixels, and the N6 reads rows in sixteens
_WIDEST_RANGE_S = (1e-5, 0.5)
_GAIN_TOLERANCE_DB = 1.0
_HIGHEST_LOWEST_GAIN_DB = 3.2  # the PAG7936 of the N6 and AE3 starts at 3.15 dB
_FRAMES_IN_A_CAPTURE = 3  # a running sensor ends its frame, gives one that is dropped, and then ours


class OpenMvSettings(CameraSettings, Serial):
    driver: Literal["openmv"]
    gain_db: float = Field(default=0.0, ge=0, le=60)
    """0 is the sensor's lowest."""

    @model_validator(mode="after")
    def _fits_sensor(self) -> Self:
        self.grid(VGA)
        return self

    def open(self) -> OpenMv:
        return OpenMv(self)


class OpenMv:
    shape: tuple[int, int] = VGA
    bit_depth = 8

    def __init__(self, settings: OpenMvSettings) -> None:
        self.board = Board(settings, settings.driver, "openmv")
        self.analogue_gain_db = settings.gain_db
        self.exposure_range_s = _WIDEST_RANGE_S
        self._exposure_s = _WIDEST_RANGE_S[1]

    def crop(self, region: Grid) -> None:
        """This also starts the sensor, whose range of exposures depends on its window."""
        self._window = region.widened(VGA, _WINDOW_STEP)
        self._kept = region.seen_from(self._window).area
        top, left = self._window.origin
        height, width = self._window.shape
        answer = self.board.configure({"window": [left, top, width, height], "gain_db": self.analogue_gain_db})
        self._check_gain(json.loads(answer)["gain_db"])

        longest_s = self.set_exposure(_WIDEST_RANGE_S[1])  # the sensor clamps both
        shortest_s = max(self.set_exposure(_WIDEST_RANGE_S[0]), _WIDEST_RANGE_S[0])
        if shortest_s >= longest_s:
            raise DeviceError(f"the sensor on {self.board.name} has no exposure that can be set")
        self.exposure_range_s = (shortest_s, longest_s)

    def set_exposure(self, seconds: float) -> float:
        answer = self.board.ask(EXPOSURE, round(seconds * 1e6).to_bytes(4, "little"), work_s=1, size=4)
        self._exposure_s = int.from_bytes(answer, "little") / 1e6
        return self._exposure_s

    def expose(self) -> None:
        self.board.ask(EXPOSE, work_s=_FRAMES_IN_A_CAPTURE * self._exposure_s)

    def read(self) -> Array:
        pixels = self.board.ask(READ, size=math.prod(self._window.shape))
        return np.frombuffer(pixels, np.uint8).reshape(self._window.shape)[self._kept]

    def close(self) -> None:
        self.board.close()

    def _check_gain(self, set_db: float) -> None:
        asked_db = self.analogue_gain_db
        if abs(set_db - asked_db) <= _GAIN_TOLERANCE_DB:
            return
        if asked_db or not set_db <= _HIGHEST_LOWEST_GAIN_DB:
            raise DeviceError(f"the camera was asked for a gain of {asked_db:g} dB, and set {set_db:.1f} dB")
        self.analogue_gain_db = round(set_db, 2)
