"""A global-shutter OpenMV sensor with its traps: every change of format brings back three buffers of old frames."""

import struct

from bench_link import ask

GRAYSCALE, VGA, IOCTL_SET_TRIGGERED_MODE = 2, 11, 3


class Image:
    def __init__(self, size: tuple[int, ...], pixels: bytes) -> None:
        self.width, self.height, self.bytearray = lambda: size[0], lambda: size[1], lambda: pixels


class CSI:
    def reset(self) -> None:
        self._format, self._size, self._exposure_us, self._gain_db = 0, 0, 10_000, 6.0
        self.window((0, 0, 640, 480))

    def pixformat(self, value: int) -> None:
        self._format = value
        self.framebuffers(3)

    def framesize(self, value: int) -> None:
        self._size = value
        self.window((0, 0, 640, 480))

    def window(self, rectangle: tuple[int, ...]) -> None:
        self._window = rectangle
        self.framebuffers(3)

    def framebuffers(self, count: int) -> None:
        self._waiting = [bytes(self._window[2] * self._window[3])] * (count - 1)

    def auto_gain(self, enable: bool, *, gain_db: float) -> None:
        self._gain_db = self._gain_db if enable else min(gain_db, 12.0)

    def auto_exposure(self, enable: bool, *, exposure_us: int) -> None:
        self._exposure_us = self._exposure_us if enable else max(1, min(exposure_us, 500_000))

    def gain_db(self) -> float:
        return self._gain_db

    def exposure_us(self) -> int:
        return self._exposure_us

    def ioctl(self, request: int, value: bool) -> None:
        if request != IOCTL_SET_TRIGGERED_MODE:
            raise ValueError("unsupported")

    def snapshot(self) -> Image:
        if (self._format, self._size) != (GRAYSCALE, VGA):
            raise ValueError("the emulated sensor gives unbinned grey frames only")
        self._waiting.append(ask(b"X", struct.pack("<5If", *(self._window + (self._exposure_us, self._gain_db)))))  # noqa: RUF005
        return Image(self._window[2:], self._waiting.pop(0))
