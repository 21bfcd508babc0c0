"""OpenMV's sensors with their traps, as the firmware's source has them.

Every change of format brings back three buffers of old frames. A frame that would be scaled, or bent by gamma, is an
error here, so that a script which asks for one cannot pass unseen.
"""

import os
import struct

from bench_link import ask

GRAYSCALE = 2
BAYER = 4
VGA = 11
HD = 19
IOCTL_SET_READOUT_WINDOW = 1
IOCTL_SET_TRIGGERED_MODE = 3

_MODEL = os.getenv("BENCH_SENSOR") or "mt9v034"
_CHIP_ID = {"mt9v034": 0x1324, "ov7725": 0x77, "ov5640": 0x56, "pag7936": 0x7936}[_MODEL]
_IS_COLOUR = _MODEL != "mt9v034"
_IS_PAG = _MODEL == "pag7936"
_HAS_TRIGGER = _MODEL in ("mt9v034", "pag7936")
_GAIN_RANGE_DB = (3.15, 24.0) if _IS_PAG else (0.0, 12.0)
_EXPOSURE_RANGE_US = (80, 8250) if _IS_PAG else (1, 500_000)
_MARGIN = (320, 160) if _IS_PAG else (0, 0)  # around the 640 x 480 pixels that the bench lights


def _clamp(value: float, limits: tuple[float, float]) -> float:
    return max(limits[0], min(value, limits[1]))


class Image:
    def __init__(self, size: tuple[int, ...], pixels: bytes) -> None:
        self._size = size
        self._pixels = pixels

    def width(self) -> int:
        return self._size[0]

    def height(self) -> int:
        return self._size[1]

    def bytearray(self) -> bytes:
        return self._pixels


class CSI:
    def reset(self) -> None:
        self._format = 0
        self._size = 0
        self._exposure_us = 5000
        self._gain_db = 6.0
        self._balances_white = _IS_COLOUR
        self._readout = (2592, 1944) if _MODEL == "ov5640" else (640, 480)
        self.window((0, 0, 640, 480))

    def cid(self) -> int:
        return _CHIP_ID

    def pixformat(self, value: int) -> None:
        if value == BAYER and not _IS_COLOUR:
            raise RuntimeError("Sensor control failed.")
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
        if not enable:
            self._gain_db = _clamp(gain_db, _GAIN_RANGE_DB)

    def auto_exposure(self, enable: bool, *, exposure_us: int) -> None:
        if not enable:
            self._exposure_us = int(_clamp(exposure_us, _EXPOSURE_RANGE_US))

    def auto_whitebal(self, enable: bool) -> None:
        self._balances_white = enable

    def gain_db(self) -> float:
        return self._gain_db

    def exposure_us(self) -> int:
        return self._exposure_us

    def ioctl(self, request: int, value: tuple[int, int]) -> None:
        if request == IOCTL_SET_READOUT_WINDOW and _MODEL == "ov5640":
            self._readout = value
        elif not (request == IOCTL_SET_TRIGGERED_MODE and _HAS_TRIGGER):
            raise RuntimeError("Sensor control failed.")

    def snapshot(self) -> Image:
        x, y, width, height = self._window
        if self._format != (BAYER if _IS_COLOUR else GRAYSCALE) or self._balances_white:
            raise ValueError("the emulated sensor gives linear frames only")
        if self._size != (HD if _IS_PAG else VGA) or self._readout != (640, 480):
            raise ValueError("the emulated sensor gives unscaled frames only")
        if _IS_PAG and width % 16:
            raise RuntimeError("Frame size is not supported or is not set.")
        request = struct.pack("<5If", x - _MARGIN[0], y - _MARGIN[1], width, height, self._exposure_us, self._gain_db)
        self._waiting.append(ask(b"X", request))
        return Image((width, height), self._waiting.pop(0))
