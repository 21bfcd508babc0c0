"""The DMD and the camera that ``specklekit emulate`` serves for a set-up with a hardware trigger."""

import socket
from collections import deque
from typing import Any, Literal

import numpy as np

from devices.emulator.messages import Channel
from devices.emulator.triggered_pair import CAPACITY, DMD_SHAPE, EXPOSURE_RANGE_S, SENSOR_SHAPE, SHORTEST_PICTURE_S
from devices.errors import DeviceError
from devices.rig.grid import Grid
from devices.rig.settings import CameraSettings, SLMSettings
from optics.rows import Array

_PATIENCE_S = 60.0  # beyond the time that a request itself takes


class EmulatedDmdSettings(SLMSettings):
    driver: Literal["emulated"]
    port: str = ""

    def open(self) -> EmulatedDmd:
        return EmulatedDmd(self.port, self.grid(DMD_SHAPE))


class EmulatedCameraSettings(CameraSettings):
    driver: Literal["emulated"]
    port: str = ""

    def open(self) -> EmulatedCamera:
        return EmulatedCamera(self.port)


class _Client:
    def __init__(self, port: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._channel = Channel(self._socket)
        try:
            self._socket.connect(port)
        except OSError:
            self.close()
            raise DeviceError(f"no emulator serves {port!r}: start `specklekit emulate`, and use its set-up") from None

    def close(self) -> None:
        self._channel.close()

    def _ask(self, request: str, seconds: float = 0.0, array: Array | None = None) -> tuple[Any, Array]:
        try:
            self._socket.settimeout(_PATIENCE_S + seconds)
            self._channel.send([request, seconds], array)
            answer, pixels = self._channel.receive()
        except OSError as error:
            self.close()  # a late answer must not be taken for the next one
            raise DeviceError("the emulator was disconnected") from error
        if "error" in answer:
            raise DeviceError(f"the emulator reports: {answer['error']}")
        return answer["value"], pixels


class EmulatedDmd(_Client):
    """The mirror in the middle of each segment stands for it."""

    shape: tuple[int, int] = DMD_SHAPE
    levels = 2
    capacity = CAPACITY

    def __init__(self, port: str, grid: Grid) -> None:
        super().__init__(port)
        self._rows, self._columns = (
            origin + cell * np.arange(count) + cell // 2
            for origin, cell, count in zip(grid.origin, grid.cell, grid.shape, strict=True)
        )

    def shortest_period_s(self) -> float:
        return SHORTEST_PICTURE_S

    def show(self, image: Array) -> None:
        self.load(image[None])

    def load(self, images: Array) -> None:
        self._ask("load", array=images[:, self._rows[:, None], self._columns])

    def load_bits(self, pictures: Array) -> None:
        byte, bit = np.divmod(self._columns, 8)
        self._ask("load", array=(pictures[:, self._rows[:, None], byte] >> (7 - bit) & 1).astype(np.uint8))

    def play(self, period_s: float) -> None:
        self._ask("play", period_s)


class EmulatedCamera(_Client):
    shape: tuple[int, int] = SENSOR_SHAPE
    exposure_range_s = EXPOSURE_RANGE_S

    def __init__(self, port: str) -> None:
        super().__init__(port)
        (bit_depth, frame_time_s), _ = self._ask("camera")
        self.bit_depth: int = bit_depth
        self._frame_time_s: float = frame_time_s
        self._arrived: deque[tuple[Array, int]] = deque()

    def crop(self, region: Grid) -> None:
        """The emulator sends the region of the set-up that it was started with."""

    def shortest_period_s(self) -> float:
        return self._frame_time_s

    def set_exposure(self, seconds: float) -> float:
        taken_s, _ = self._ask("set_exposure", seconds)
        return float(taken_s)

    def expose(self) -> None:
        _, self._frame = self._ask("expose")

    def read(self) -> Array:
        return self._frame

    def arm(self, count: int) -> None:
        self._ask("arm")

    def fetch(self, timeout_s: float) -> tuple[Array, int] | None:
        if not self._arrived:
            counters, frames = self._ask("fetch", timeout_s)
            self._arrived.extend(zip(frames, counters, strict=True))
        return self._arrived.popleft() if self._arrived else None

    def disarm(self) -> None:
        self._arrived.clear()
        self._ask("disarm")
