"""An OpenMV Cam that captures on request, with fixed exposure and gain."""

import json
import struct
from typing import Any

from devices.boards.packets import CONFIGURE, EXPOSE, EXPOSURE, READ


class Sensor:
    """The ``csi`` module, or else the older ``sensor``, whose functions have the same names behind a prefix."""

    def __init__(self, settings: dict[str, Any]) -> None:
        try:
            import csi as module

            self.device, self.old = module.CSI(), False
        except ImportError:
            import sensor as module

            self.device, self.old = module, True
        self.window, self.image = tuple(settings["window"]), None
        self.device.reset()
        self.setter("pixformat")(module.GRAYSCALE)
        self.setter("framesize")(module.VGA)  # smaller sizes are binned, which averages the speckle away
        self.setter("windowing" if self.old else "window")(self.window)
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

    def expose(self) -> None:
        self.image = None
        if not self.triggered:  # the frame that a running sensor gives next may have begun too early
            self.device.snapshot()
        self.image = self.device.snapshot()

    def pixels(self) -> Any:
        image: Any = self.image
        if (image.width(), image.height()) != self.window[2:]:
            raise ValueError("the sensor cannot crop to this size")
        return memoryview(image.bytearray())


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
