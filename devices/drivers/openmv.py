"""An OpenMV Cam, through its MicroPython REPL."""

import json
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from devices.boards.packets import EXPOSE, EXPOSURE, READ
from devices.errors import DeviceError
from devices.link.board import Board, Serial
from devices.rig.interfaces import CameraSettings, Grid
from optics.rows import Array

VGA = (480, 640)


class OpenMvSettings(CameraSettings, Serial):
    driver: Literal["openmv"]
    gain_db: float = Field(default=0.0, ge=0, le=60)

    @model_validator(mode="after")
    def _fits_sensor(self) -> Self:
        self.grid(VGA)
        return self

    def open(self) -> "OpenMv":
        return OpenMv(self)


class OpenMv:
    shape: tuple[int, int] = VGA
    bit_depth = 8
    exposure_range_s = (1e-5, 0.5)

    def __init__(self, settings: OpenMvSettings) -> None:
        self.board, self._gain_db = Board(settings, settings.driver, "openmv"), settings.gain_db
        self._exposure_s = self.exposure_range_s[1]

    def crop(self, grid: Grid) -> None:
        self._shape = grid.shape
        answer = self.board.configure({"window": [*grid.origin[::-1], *grid.shape[::-1]], "gain_db": self._gain_db})
        if not abs((gain_db := json.loads(answer)["gain_db"]) - self._gain_db) <= 1:
            raise DeviceError(f"the camera was asked for a gain of {self._gain_db:g} dB, and set {gain_db:.1f} dB")

    def set_exposure(self, seconds: float) -> float:
        answer = self.board.ask(EXPOSURE, round(seconds * 1e6).to_bytes(4, "little"), work_s=1, size=4)
        self._exposure_s = int.from_bytes(answer, "little") / 1e6
        return self._exposure_s

    def expose(self) -> None:
        self.board.ask(EXPOSE, work_s=3 * self._exposure_s)

    def read(self) -> Array:
        pixels = self.board.ask(READ, size=self._shape[0] * self._shape[1])
        return np.frombuffer(pixels, np.uint8).reshape(self._shape)

    def close(self) -> None:
        self.board.close()
