"""From a set-up to a virtual bench, and to the set-up that drives it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from devices.drivers.emulated import EmulatedCameraSettings, EmulatedDmdSettings
from devices.drivers.lcd import LcdSettings
from devices.drivers.openmv import OpenMvSettings
from devices.emulator.faults import SerialFaults, TriggerFaults
from devices.emulator.triggered_pair import DMD_SHAPE, FRAME_TIME_S, SENSOR_SHAPE, TriggeredPair
from devices.storage import require_new, write_text
from optics.settings import Settings
from optics.simulator.simulator import Simulator
from specklekit.io.outputs import to_toml
from specklekit.io.setup import Source, open_backend, parse_setup, read_setup

if TYPE_CHECKING:  # these two import on POSIX only
    from devices.emulator.bench import VirtualBench
    from devices.emulator.triggered_bench import TriggeredBench

_HEADER = "# Written by `specklekit emulate`, which replaces this file each time it starts.\n"

Keys = dict[str, Any]


class Emulation(NamedTuple):
    """``setup`` is for `open_backend`, and ``bench`` keeps count of the exposures and the faults."""

    setup: Keys
    bench: VirtualBench | TriggeredBench


@contextmanager
def emulate(
    source: Source,
    *,
    bytes_per_s: float | None = None,
    fault_rate: float = 0.0,
    late_rate: float = 0.0,
    stale_frames: int = 0,
    settle_s: float = 0.0,
    boot_s: float = 0.0,
    disconnect_after: int | None = None,
    micropython: str | None = None,
    camera_module: str | None = None,
    sensor: str | None = None,
    ignored_rate: float = 0.0,
    lost_rate: float = 0.0,
) -> Iterator[Emulation]:
    """Serve a set-up's simulated optics through emulated devices, for the length of a ``with`` block.

    The devices are a ``micropython-lcd`` and an ``openmv`` on pseudo-terminals. If the set-up has
    ``camera.trigger = "hardware"``, they are a DMD that is wired to a camera, and only ``bytes_per_s``,
    ``ignored_rate`` and ``lost_rate`` apply. Windows cannot run either.

    Parameters
    ----------
    source
        A set-up file, or its content as a dict.
    bytes_per_s
        The speed of each serial link, which is otherwise unlimited, or of the DMD's upload, otherwise 400 MB/s.
    fault_rate, late_rate
        The share of packets with one byte flipped, dropped or inserted, and of replies that come 0.7 s late.
    stale_frames
        How many frames late the camera is.
    settle_s, boot_s
        Seconds that the panel takes to change, and for which the boards are deaf when first spoken to.
    disconnect_after
        The exposure at which the camera's cable is pulled, once, and plugged in again.
    micropython
        A MicroPython program to run the boards on, in place of Python.
    camera_module
        The camera's firmware: "csi" (the default), "alias" for 4.6 and 4.7, or "sensor" for older ones.
    sensor
        The camera's chip: "mt9v034" (the default), "ov7725", "ov5640" or "pag7936".
    ignored_rate, lost_rate
        The share of pulses that the camera ignores, and of frames that are lost after it has counted them.

    Yields
    ------
    setup, bench
        The set-up to give to `open_backend`, and the bench, whose ``summary()`` counts exposures and faults.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> optics = {"slm": {"shape": [6, 9]}, "camera": {"shape": [8, 16], "trigger": "hardware"}}
    >>> with sk.emulate(optics) as (setup, _), sk.open_backend(setup) as rig:
    ...     rig.acquire(np.ones((20, 6, 9))).shape
    (20, 8, 16)
    """
    if os.name != "posix":
        raise ValueError("the emulator needs pseudo-terminals and Unix sockets, which Windows lacks: run it under WSL")
    faults = _given(
        fault_rate=fault_rate,
        late_rate=late_rate,
        stale_frames=stale_frames,
        settle_s=settle_s,
        boot_s=boot_s,
        ignored_rate=ignored_rate,
        lost_rate=lost_rate,
    )
    limits = {"bytes_per_s": bytes_per_s, "disconnect_after": disconnect_after}
    faults |= {name: value for name, value in limits.items() if value is not None}
    firmware = _given(micropython=micropython, camera_module=camera_module, sensor=sensor)

    content = read_setup(source)
    parse_setup(content, source)
    if str(content["camera"].get("trigger")).lower() == "hardware":
        emulation = _triggered(content, source, TriggerFaults.parse(faults | firmware, "emulate, with a trigger"))
    else:
        emulation = _serial(content, source, SerialFaults.parse(faults, "emulate, without a trigger"), firmware)
    with emulation.bench:
        yield emulation


def _given(**options: object) -> Keys:
    return {name: value for name, value in options.items() if value}


def _serial(content: Keys, source: Source, faults: SerialFaults, firmware: Keys) -> Emulation:
    from devices.emulator.bench import Firmware, VirtualBench
    from devices.emulator.optical_table import OpticalTable

    rig = parse_setup(_changed(content, {"driver": "micropython-lcd"}, {"driver": "openmv"}), source)
    simulator = _simulator(content, {"modulation": "amplitude", "levels": None, "grey_table": None}, {"bit_depth": 8})
    table = OpticalTable(simulator, cast(LcdSettings, rig.slm), cast(OpenMvSettings, rig.camera), faults)
    bench = VirtualBench(table, faults, Firmware.parse(firmware, "emulate"))
    slm = {"settle_s": faults.settle_s} | _keys(rig.slm) | {"port": str(bench.slm.path)}
    camera = _keys(rig.camera) | {"port": str(bench.camera.path), "black_level": simulator.black_level}
    return Emulation({"slm": slm, "camera": camera}, bench)


def _triggered(content: Keys, source: Source, faults: TriggerFaults) -> Emulation:
    from devices.emulator.triggered_bench import TriggeredBench

    rig = parse_setup(_changed(content, {"driver": "emulated"}, {"driver": "emulated"}), source)
    dmd = cast(EmulatedDmdSettings, rig.slm)
    sensor = cast(EmulatedCameraSettings, rig.camera)
    if dmd.modulation != "binary":
        raise ValueError(f"the emulated DMD is binary, so it cannot show {dmd.modulation} patterns")
    dmd.grid(DMD_SHAPE)  # each refuses a shape that does not fit
    sensor.grid(SENSOR_SHAPE)
    simulator = _simulator(content, {"grey_table": None}, {})
    bench = TriggeredBench(TriggeredPair(simulator, faults, sensor.frame_time_s or FRAME_TIME_S))
    slm = _keys(dmd) | {"port": str(bench.path)}
    camera = _keys(sensor) | {"port": str(bench.path), "black_level": simulator.black_level}
    return Emulation({"slm": slm, "camera": camera}, bench)


def _changed(content: Keys, slm: Keys, camera: Keys) -> Keys:
    return content | {"slm": content["slm"] | slm, "camera": content["camera"] | camera}


def _simulator(content: Keys, slm: Keys, camera: Keys) -> Simulator:
    """The light between the devices. Averaging and the grey table are the rig's work."""
    simulated = _changed(content, slm | {"driver": "simulated"}, camera | {"driver": "simulated", "average": 1})
    return cast(Simulator, open_backend(simulated))


def _keys(settings: Settings) -> Keys:
    return settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def check_replaceable(path: Path) -> None:
    """Only a file that the emulator wrote may be replaced."""
    if not (path.is_file() and path.read_bytes().startswith(_HEADER.encode())):
        require_new(path)


def write_setup(path: Path, setup: Keys) -> None:
    """The file appears whole, so a script can wait for it."""
    write_text(path, _HEADER + to_toml(setup), replace=True)
