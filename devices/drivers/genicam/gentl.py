"""Any maker's camera, through its GenTL producer and harvesters."""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, cast

from devices.drivers.extras import faults_of, import_extra
from devices.drivers.genicam.camera import GenICamCamera, GenICamKeys, choose_serial
from devices.drivers.genicam.features import Node
from devices.errors import DeviceError
from optics.rows import Array

PRODUCER_FOLDERS = "GENICAM_GENTL64_PATH"
"""The standard's environment variable, to which each maker's installer adds a folder."""

_SHORTEST_WAIT_S = 1e-3  # to harvesters, a time-out of 0 is for ever


class GenTLSettings(GenICamKeys):
    driver: Literal["genicam"]
    producer: str | None = None
    """The file name of one of the installed producers, or None for the only one. A producer is a program, so a
    set-up cannot give a path."""

    def open(self) -> GenICamCamera:
        return GenICamCamera(GenTLTransport(self), self)


def find_producer(name: str | None) -> Path:
    folders = filter(None, os.environ.get(PRODUCER_FOLDERS, "").split(os.pathsep))
    installed = {file.name: file for folder in folders for file in sorted(Path(folder).glob("*.cti"))}
    if not installed:
        raise DeviceError(
            f"no GenTL producer is installed: add the folder of the maker's .cti file to {PRODUCER_FOLDERS}"
        )
    if name is None and len(installed) == 1:
        (name,) = installed
    if name is None or name not in installed:
        raise ValueError(f"camera.producer must be one of the files in {PRODUCER_FOLDERS}: {', '.join(installed)}")
    return installed[name]


class GenTLTransport:
    def __init__(self, settings: GenTLSettings) -> None:
        harvesters = import_extra("harvesters.core", "genicam")
        self._genapi = import_extra("genicam.genapi", "genicam")
        producer = find_producer(settings.producer)
        with faults_of("the genicam camera"), ExitStack() as opened:
            harvester = opened.enter_context(harvesters.Harvester())
            harvester.add_file(str(producer), check_validity=True)
            harvester.update()
            serials = [device.serial_number for device in harvester.device_info_list]
            place = choose_serial(serials, settings.serial, f"through {producer.name}")
            self._acquirer = opened.enter_context(harvester.create(place))
            self._opened = opened.pop_all()

    def node(self, name: str) -> Node | None:
        try:
            node = self._acquirer.remote_device.node_map.get_node(name)
        except self._genapi.LogicalErrorException:
            return None
        return cast(Node, node) if self._genapi.is_available(node) else None

    def start(self, buffers: int) -> None:
        self._acquirer.num_buffers = max(buffers, self._acquirer.min_num_buffers)
        self._acquirer.start()

    def wait_until_ready(self, timeout_s: float) -> None:
        selector = self.node("AcquisitionStatusSelector")
        status = self.node("AcquisitionStatus")
        if selector is None or status is None or "FrameTriggerWait" not in selector.symbolics:
            return
        selector.value = "FrameTriggerWait"
        deadline = time.monotonic() + timeout_s
        while not status.value and time.monotonic() < deadline:
            time.sleep(_SHORTEST_WAIT_S)

    def next_frame(self, timeout_s: float) -> tuple[Array, int] | None:
        deadline = time.monotonic() + timeout_s
        while True:
            # This also gives None at once for an incomplete frame.
            buffer = self._acquirer.try_fetch(timeout=max(deadline - time.monotonic(), _SHORTEST_WAIT_S))
            if buffer is not None:
                break
            if time.monotonic() >= deadline:
                return None
        with buffer:
            image = buffer.payload.components[0]
            return image.data.reshape(image.height, -1)[:, : image.width].copy(), buffer.module.frame_id

    def stop(self) -> None:
        self._acquirer.stop()

    def close(self) -> None:
        self._opened.close()
