"""An OpenMV Cam that captures on request, with fixed exposure and gain.

The host sees every sensor as 640 x 480 pixels of raw counts. Of a larger one, these are the middle ones, unscaled.
"""

import json
import struct
from typing import Any

from devices.boards.packets import CONFIGURE, EXPOSE, EXPOSURE, READ

_OV5640 = 0x56
_PAG7936 = 0x7936
_PAG7936_MARGIN = (320, 160)  # around the middle 640 x 480 of its 1280 x 800


class Sensor:
    """The ``csi`` module, or else the older ``sensor``, whose functions have the same names behind a prefix."""

    def __init__(self, settings: dict[str, Any]) -> None:
        try:
            import csi as module

            self.device = module.CSI()
            self.old = False
        except (ImportError, AttributeError):  # in firmware 4.6 and 4.7, csi is only another name for sensor
            import sensor as module

            self.device = module
            self.old = True
        self.image: Any = None
        self.device.reset()
        self.choose_format(module)
        self.choose_window(module, *settings["window"])
        self.setter("auto_gain")(False, gain_db=settings["gain_db"])
        try:
            self.device.ioctl(module.IOCTL_SET_TRIGGERED_MODE, True)
            self.triggered = True
        except Exception:  # only global-shutter sensors have it, and the rest raise various errors
            self.triggered = False
        self.setter("framebuffers")(1)  # last, since each change of format brings back three

    def setter(self, name: str) -> Any:
        return getattr(self.device, "set_" + name if self.old else name)

    def reading(self, name: str) -> Any:
        return getattr(self.device, "get_" + name if self.old else name)()

    def choose_format(self, module: Any) -> None:
        """A colour sensor's grey has been through gamma and white balance, and its raw mosaic has not."""
        try:
            self.setter("pixformat")(module.BAYER)
        except Exception:  # a grey sensor, which is linear
            self.setter("pixformat")(module.GRAYSCALE)
        else:
            self.setter("auto_whitebal")(False)

    def choose_window(self, module: Any, x: int, y: int, width: int, height: int) -> None:
        """A frame size below the sensor's own is binned or scaled, which averages the speckle away."""
        chip = self.reading("id" if self.old else "cid")
        if chip == _PAG7936:
            self.setter("framesize")(module.HD)
            x += _PAG7936_MARGIN[0]
            y += _PAG7936_MARGIN[1]
        else:
            self.setter("framesize")(module.VGA)
        if chip == _OV5640:
            self.device.ioctl(module.IOCTL_SET_READOUT_WINDOW, (640, 480))
        self.setter("windowing" if self.old else "window")((x, y, width, height))
        self.size = (width, height)

    def expose(self) -> None:
        self.image = None
        if not self.triggered:  # the frame that a running sensor gives next may have begun too early
            self.device.snapshot()
        self.image = self.device.snapshot()

    def pixels(self) -> Any:
        if (self.image.width(), self.image.height()) != self.size:
            raise ValueError("the sensor cannot crop to this size")
        return memoryview(self.image.bytearray())


_state: dict[str, Sensor] = {}


def handle(kind: int, payload: bytes) -> Any:
    if kind == CONFIGURE:
        _state["sensor"] = Sensor(json.loads(payload))
        return json.dumps({"gain_db": _state["sensor"].reading("gain_db")}).encode()
    sensor = _state["sensor"]
    if kind == EXPOSURE:  # a sensor that cannot do this only prints a warning, so the value is read back
        sensor.setter("auto_exposure")(False, exposure_us=struct.unpack("<I", payload)[0])
        return struct.pack("<I", sensor.reading("exposure_us"))
    if kind == EXPOSE:
        sensor.expose()
        return b""
    if kind == READ:
        return sensor.pixels()
    raise ValueError("unknown request")
