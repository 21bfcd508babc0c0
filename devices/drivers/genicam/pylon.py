"""A Basler camera, through pypylon."""

import os
import time
from collections.abc import Sequence
from typing import Any, Literal

from devices.drivers.extras import faults_of, import_extra
from devices.drivers.genicam.camera import GenICamCamera, GenICamKeys, choose_serial
from devices.drivers.genicam.features import Node
from devices.errors import DeviceError
from optics.rows import Array

_LAYERS = {"usb": "BaslerUsb", "gige": "BaslerGigE", "emulator": "BaslerCamEmu"}
_NO_BLOCK_ID = 2**64 - 1


class PylonSettings(GenICamKeys):
    driver: Literal["pylon"]
    transport: Literal["usb", "gige", "emulator"] | None = None
    """Only this one is searched, since a search for GigE cameras broadcasts. None is USB, or pylon's emulator if the
    environment variable PYLON_CAMEMU has turned that on."""

    @property
    def searched(self) -> str:
        return self.transport or ("emulator" if os.environ.get("PYLON_CAMEMU") else "usb")

    def open(self) -> GenICamCamera:
        settings = self
        if self.searched == "emulator" and self.pixel_format is None:  # its deeper test pictures are 8 bits, shifted
            settings = self.model_copy(update={"pixel_format": "Mono8"})
        return GenICamCamera(PylonTransport(settings), settings)


class _PylonNode:
    """pypylon spells a feature's members with capitals."""

    def __init__(self, parameter: Any) -> None:
        self._parameter = parameter

    @property
    def value(self) -> Any:
        return self._parameter.GetValue()

    @value.setter
    def value(self, value: Any) -> None:
        self._parameter.SetValue(value)

    @property
    def min(self) -> Any:
        return self._parameter.GetMin()

    @property
    def max(self) -> Any:
        return self._parameter.GetMax()

    @property
    def inc(self) -> Any:
        return self._parameter.GetInc()

    @property
    def symbolics(self) -> Sequence[str]:
        return tuple(self._parameter.GetSymbolics())

    def execute(self) -> None:
        self._parameter.Execute()


def pylon_node(camera: Any, name: str) -> Node | None:
    """A feature of pypylon's ``InstantCamera``."""
    genicam = import_extra("pypylon.genicam", "pylon")
    try:
        parameter = camera.GetNodeMap().GetNode(name)
    except genicam.LogicalErrorException:  # older releases raise, and newer ones give a placeholder
        return None
    return _PylonNode(parameter) if genicam.IsAvailable(parameter) else None


class PylonTransport:
    def __init__(self, settings: PylonSettings) -> None:
        self._pylon = import_extra("pypylon.pylon", "pylon")
        transport = settings.searched
        with faults_of("the pylon camera"):
            self._layer = self._pylon.TlFactory.GetInstance().CreateTl(_LAYERS[transport])
            if self._layer is None:
                raise DeviceError(f"pylon has no transport layer for {transport}")
            found = self._layer.EnumerateDevices()
            serials = [device.GetSerialNumber() for device in found]
            chosen = found[choose_serial(serials, settings.serial, f"on pylon's {transport} transport")]
            self.camera = self._pylon.InstantCamera(self._layer.CreateDevice(chosen))
            self.camera.Open()

    def node(self, name: str) -> Node | None:
        return pylon_node(self.camera, name)

    def start(self, buffers: int) -> None:
        self.camera.MaxNumBuffer.SetValue(buffers)
        self.camera.StartGrabbing(self._pylon.GrabStrategy_OneByOne)

    def wait_until_ready(self, timeout_s: float) -> None:
        if self.camera.CanWaitForFrameTriggerReady():
            self.camera.WaitForFrameTriggerReady(round(timeout_s * 1e3), self._pylon.TimeoutHandling_Return)

    def next_frame(self, timeout_s: float) -> tuple[Array, int] | None:
        deadline = time.monotonic() + timeout_s
        while True:
            wait_ms = max(0, round((deadline - time.monotonic()) * 1e3))
            grab = self.camera.RetrieveResult(wait_ms, self._pylon.TimeoutHandling_Return)
            if not grab.IsValid():
                return None
            try:
                if grab.GrabSucceeded():
                    counter = grab.GetBlockID()
                    return grab.GetArray(), 0 if counter == _NO_BLOCK_ID else counter
            finally:
                grab.Release()

    def stop(self) -> None:
        self.camera.StopGrabbing()

    def close(self) -> None:
        self.camera.Close()
        self.camera.DestroyDevice()
