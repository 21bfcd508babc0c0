"""From a set-up to a virtual bench, and to the set-up that drives it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from devices.drivers.lcd import LcdSettings
from devices.drivers.openmv import OpenMvSettings
from devices.storage import require_new
from optics.simulator.simulator import Simulator
from specklekit.io.files import to_toml
from specklekit.io.setup import Source, open_backend, parse_setup, read_setup

if TYPE_CHECKING:
    from devices.emulator.bench import VirtualBench

_HEADER = "# Written by `specklekit emulate`, which replaces this file each time it starts.\n"


class Emulation(NamedTuple):
    setup: dict[str, Any]
    """Give this to `open_backend`."""
    bench: "VirtualBench"


@contextmanager
def emulate(
    source: Source, *, micropython: str | None = None, camera_module: str = "csi", **faults: Any
) -> Iterator[Emulation]:
    """Serve a set-up's optics as a ``micropython-lcd`` and an ``openmv`` on pseudo-terminals.

    ``faults`` are the options of ``specklekit emulate``, such as ``fault_rate=0.05``.
    """
    if os.name != "posix":
        raise ValueError("the emulator needs pseudo-terminals, which Windows lacks: run it under WSL")
    from devices.emulator.bench import VirtualBench
    from devices.emulator.optical_table import OpticalTable
    from devices.emulator.wire import Faults

    if micropython and not shutil.which(micropython):
        raise ValueError(f"{micropython} is not a program that can be run")
    if camera_module not in ("csi", "sensor"):
        raise ValueError(f"the camera module must be 'csi' or 'sensor', not {camera_module!r}")
    content, wrong = read_setup(source), Faults.parse(faults, "emulate")

    def changed(slm: dict[str, Any], camera: dict[str, Any]) -> dict[str, Any]:
        return content | {"slm": content["slm"] | slm, "camera": content["camera"] | camera}

    parse_setup(content, source)
    rig = parse_setup(changed({"driver": "micropython-lcd"}, {"driver": "openmv"}), source)
    glass = {"driver": "simulated", "modulation": "amplitude", "levels": None}
    simulator = open_backend(changed(glass, {"driver": "simulated", "bit_depth": 8, "average": 1}))
    assert isinstance(rig.slm, LcdSettings) and isinstance(rig.camera, OpenMvSettings)
    assert isinstance(simulator, Simulator)
    table = OpticalTable(simulator, rig.slm, rig.camera, wrong.settle_s, wrong.stale_frames)
    with VirtualBench(table, wrong, micropython, camera_module) as bench:
        slm, camera = (
            part.model_dump(mode="json", exclude_unset=True, exclude_none=True) for part in (rig.slm, rig.camera)
        )
        slm = {"settle_s": wrong.settle_s} | slm | {"port": str(bench.slm.path)}
        camera |= {"port": str(bench.camera.path), "black_level": simulator.black_level}
        yield Emulation({"slm": slm, "camera": camera}, bench)


def check_replaceable(path: Path) -> None:
    if not (path.is_file() and path.read_bytes().startswith(_HEADER.encode())):
        require_new(path)


def write_setup(path: Path, setup: dict[str, Any]) -> None:
    """The file appears whole, so a script can wait for it."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(_HEADER + to_toml(setup), encoding="utf-8")
    draft.replace(path)
