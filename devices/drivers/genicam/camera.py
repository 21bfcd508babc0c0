"""What the ``pylon`` and ``genicam`` drivers share: everything but carrying the frames."""

import math
import re
from typing import Literal, Protocol

from pydantic import Field

from devices.drivers.extras import faults_of
from devices.drivers.genicam.features import EXPOSURE, Features, Node
from devices.errors import DeviceError
from devices.rig.grid import Grid
from devices.rig.settings import CameraSettings
from optics.rows import Array

_UNPACKED_FORMAT = re.compile(r"(?:Mono|Bayer[RGB]{2})(8|10|12|14|16)")
_BEST_FORMATS = ("Mono12", "Mono10", "Mono8")  # Mono16 is seldom 16 bits of signal
_FRAME_RATE = ("ResultingFrameRate", "ResultingFrameRateAbs", "AcquisitionResultingFrameRate")
_RATE_MARGIN = 1.01  # the SLM's clock is not the camera's
_GAIN_TOLERANCE_DB = 1.0
_STEPPED_BUFFERS = 2
_READY_S = 1.0
_TRIES = 3


class GenICamKeys(CameraSettings):
    serial: str | None = None
    """None takes the only camera."""
    pixel_format: str | None = Field(default=None, pattern=f"^{_UNPACKED_FORMAT.pattern}$")
    """None is the deepest of Mono12, Mono10 and Mono8."""
    gain_db: float = Field(default=0.0, ge=0, le=60)
    """0 is the camera's lowest."""
    trigger_line: str = "Line1"
    trigger_edge: Literal["rising", "falling"] = "rising"
    timeout_s: float = Field(default=4.0, gt=0, le=600)


class Transport(Protocol):
    """A library's connection to one camera."""

    def node(self, name: str) -> Node | None: ...

    def start(self, buffers: int) -> None:
        """Begin to queue frames, in order."""

    def wait_until_ready(self, timeout_s: float) -> None:
        """A camera ignores a trigger that comes just after its start, or while it reads out."""

    def next_frame(self, timeout_s: float) -> tuple[Array, int] | None:
        """A copy of the next whole frame, and its counter. Incomplete ones are passed over, and leave a gap."""

    def stop(self) -> None:
        """End that, and forget any frame that is queued."""

    def close(self) -> None: ...


class GenICamCamera:
    """Both a `Camera` and a `TriggeredCamera`. It takes over the transport, and closes it."""

    def __init__(self, transport: Transport, settings: GenICamKeys) -> None:
        self._transport = transport
        self._settings = settings
        self._features = Features(transport.node)
        self._name = f"the {settings.driver} camera"
        self._streaming = False
        try:
            with faults_of(self._name):
                self._features.make_linear()
                self._features.set_if_present("AcquisitionMode", "Continuous")
                self._features.set_if_present("AcquisitionFrameRateEnable", False)
                self.bit_depth = self._choose_format()
                self.analogue_gain_db = self._choose_gain()
                self.shape = self._whole_sensor()
                self.exposure_range_s = self._exposure_range_s()
                self._exposure_s = self.exposure_range_s[1]
                self._has_trigger = self._choose_trigger()
        except BaseException:
            transport.close()
            raise

    def crop(self, region: Grid) -> None:
        with faults_of(self._name):
            window = self._window_around(region)
            for name, size in zip(("Height", "Width"), window.shape, strict=True):
                self._features.set(name, size)
            for name, offset in zip(("OffsetY", "OffsetX"), window.origin, strict=True):
                self._features.set_if_present(name, offset)
        self._kept = region.seen_from(window).area

    def set_exposure(self, seconds: float) -> float:
        with faults_of(self._name):
            node = self._features.find(*EXPOSURE)
            if node is not None:
                node.value = type(node.value)(min(max(seconds * 1e6, node.min), node.max))
                self._exposure_s = node.value / 1e6
        return self._exposure_s

    def set_trigger_delay(self, seconds: float) -> None:
        with faults_of(self._name):
            names = ("TriggerDelay", "TriggerDelayAbs")
            node = self._features.need(*names) if seconds else self._features.find(*names)
            if node is not None:
                node.value = max(seconds * 1e6, node.min)

    def shortest_period_s(self) -> float:
        with faults_of(self._name):
            node = self._features.find(*_FRAME_RATE)
            return float(_RATE_MARGIN / node.value) if node is not None and node.value > 0 else 0.0

    def expose(self) -> None:
        """After a failure the stream is stopped, so that a late frame cannot answer the next trigger."""
        timeout_s = self._exposure_s + self._settings.timeout_s / _TRIES
        for _ in range(_TRIES):
            fetched = None
            try:
                fetched = self._expose_once(timeout_s)
            finally:
                if fetched is None or not self._has_trigger:
                    self.disarm()
            if fetched is not None:
                self._frame = fetched[0]
                return
        raise DeviceError(f"{self._name} gave no whole frame in {_TRIES} tries: check its cable")

    def read(self) -> Array:
        return self._frame

    def arm(self, count: int) -> None:
        with faults_of(self._name):
            self._transport.start(count + 1)  # with room for a stray frame, which must be seen
            self._transport.wait_until_ready(_READY_S)
        self._streaming = True

    def fetch(self, timeout_s: float) -> tuple[Array, int] | None:
        with faults_of(self._name):
            fetched = self._transport.next_frame(timeout_s)
        if fetched is None:
            return None
        frame, counter = fetched
        return frame[self._kept], counter

    def disarm(self) -> None:
        self._streaming = False
        with faults_of(self._name):
            self._transport.stop()

    def close(self) -> None:
        with faults_of(self._name):
            self._transport.close()

    def _expose_once(self, timeout_s: float) -> tuple[Array, int] | None:
        """A camera with no trigger is started anew for each frame, so that its exposure begins now."""
        if not self._streaming:
            self.arm(_STEPPED_BUFFERS)
        if self._has_trigger:
            with faults_of(self._name):
                self._transport.wait_until_ready(_READY_S)
                self._features.need("TriggerSoftware").execute()
        return self.fetch(timeout_s)

    def _choose_format(self) -> int:
        """Returns the bit depth."""
        offered = self._features.need("PixelFormat").symbolics
        chosen = self._settings.pixel_format or next((name for name in _BEST_FORMATS if name in offered), None)
        if chosen is None:
            raise DeviceError(f"{self._name} has no grey format: set camera.pixel_format to a raw one of {offered}")
        self._features.set("PixelFormat", chosen)
        return int(_UNPACKED_FORMAT.findall(chosen)[0])

    def _choose_gain(self) -> float:
        asked_db = self._settings.gain_db
        node = self._features.need("Gain") if asked_db else self._features.find("Gain")
        if node is None:
            if (raw := self._features.find("GainRaw")) is not None:  # an older camera, in units of its own
                raw.value = raw.min
            return 0.0
        node.value = min(max(asked_db, node.min), node.max)
        if asked_db and abs(node.value - asked_db) > _GAIN_TOLERANCE_DB:
            raise DeviceError(f"the camera was asked for a gain of {asked_db:g} dB, and set {node.value:.1f} dB")
        return round(float(node.value), 2)

    def _whole_sensor(self) -> tuple[int, int]:
        for name in ("OffsetY", "OffsetX"):
            self._features.set_if_present(name, 0)  # an offset lowers the most that the size can be
        return int(self._features.need("Height").max), int(self._features.need("Width").max)

    def _exposure_range_s(self) -> tuple[float, float]:
        if self._features.find(*EXPOSURE) is not None:
            return self._features.exposure_range_s()
        if self._settings.exposure_s is None:
            raise DeviceError(f"{self._name} has no feature ExposureTime: give its fixed exposure as camera.exposure_s")
        return self._settings.exposure_s, self._settings.exposure_s

    def _choose_trigger(self) -> bool:
        """Returns whether the camera has one."""
        by_wire = self._settings.trigger == "hardware"
        if not by_wire and self._features.find("TriggerMode") is None:
            return False
        if (selector := self._features.find("TriggerSelector")) is not None:
            for other in selector.symbolics:  # another trigger that was left on would hold the camera back
                selector.value = other
                self._features.set_if_present("TriggerMode", "Off")
            self._features.set("TriggerSelector", "FrameStart")
        self._features.set("TriggerSource", self._settings.trigger_line if by_wire else "Software")
        if by_wire:
            self._features.set_if_present("TriggerActivation", f"{self._settings.trigger_edge.title()}Edge")
        self._features.set("TriggerMode", "On")
        return True

    def _window_around(self, region: Grid) -> Grid:
        height = self._features.need("Height")
        width = self._features.need("Width")
        offset_y = self._features.find("OffsetY")
        offset_x = self._features.find("OffsetX")
        if offset_y is None or offset_x is None:
            return Grid(self.shape, (1, 1), (0, 0))
        step = math.lcm(height.inc, offset_y.inc), math.lcm(width.inc, offset_x.inc)
        return region.widened(self.shape, step, least=(height.min, width.min))


def choose_serial(serials: list[str], wanted: str | None, where: str) -> int:
    """The place of the camera that the set-up means, among those that were found ``where``."""
    matching = [place for place, serial in enumerate(serials) if wanted in (None, serial)]
    if len(matching) == 1:
        return matching[0]
    if not serials:
        raise DeviceError(f"found no camera {where}: plug it in, and close other programs that use it")
    raise DeviceError(f"set camera.serial to one of the cameras {where}: {', '.join(map(repr, serials))}")
