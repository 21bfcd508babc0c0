"""``init``, ``ports`` and ``emulate``."""

import dataclasses
import signal
import threading
import tomllib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import Json, say, show

app = typer.Typer()

Setup = Annotated[Path, typer.Argument(help="A set-up file.")]

_PRESETS = Path(__file__).parents[1] / "presets"
Preset = StrEnum("Preset", sorted(file.stem for file in _PRESETS.glob("*.toml")))  # type: ignore[misc]
_USUAL_PRESET = Preset("binary")
_POLL_S = 0.2


@app.command()
def init(
    path: Annotated[Path, typer.Argument(help="The new set-up file.")] = Path("setup.toml"),
    preset: Annotated[Preset, typer.Option(help="The kind of bench.")] = _USUAL_PRESET,
) -> None:
    """Write a commented set-up file. Its first line says whether it is simulated, or which devices it needs."""
    from devices.storage import write_text

    text = (_PRESETS / f"{preset}.toml").read_text("utf-8")
    write_text(path, text)
    next_command = "plan" if "bench" in tomllib.loads(text) else "doctor"
    say(f"Wrote {path}. Next: specklekit {next_command} {path}")


@app.command()
def ports(as_json: Json = False) -> None:
    """List the serial ports, and the driver that suits each."""
    from devices.link.port import serial_ports

    found = serial_ports()
    table = [("port", "USB id", "description", "driver"), *map(dataclasses.astuple, found)]
    result = {"ports": [dataclasses.asdict(port) for port in found]}
    show(result, as_json, table if found else "No serial ports. Is the cable one that carries data?")


@app.command()
def emulate(
    setup: Setup,
    write_setup: Annotated[Path, typer.Option(help="Write the set-up that drives this bench here.")],
    fault_rate: Annotated[float, typer.Option(help="Share of packets with a byte flipped, dropped or added.")] = 0.0,
    late_rate: Annotated[float, typer.Option(help="Share of replies that come after the host has asked again.")] = 0.0,
    bytes_per_s: Annotated[float | None, typer.Option(help="Throttle each link. A UART carries 11520.")] = None,
    stale_frames: Annotated[int, typer.Option(help="How many frames late the camera is.")] = 0,
    settle_s: Annotated[float, typer.Option(help="How long the panel takes to change.")] = 0.0,
    boot_s: Annotated[float, typer.Option(help="How long the boards are deaf at first.")] = 0.0,
    disconnect_after: Annotated[int | None, typer.Option(help="Unplug the camera once, at this exposure.")] = None,
    micropython: Annotated[str | None, typer.Option(help="Run the boards on this MicroPython program.")] = None,
    camera_module: Annotated[str | None, typer.Option(help="The camera's firmware: csi, alias or sensor.")] = None,
    sensor: Annotated[str | None, typer.Option(help="The camera's chip: mt9v034, ov7725, ov5640 or pag7936.")] = None,
    ignored_rate: Annotated[float, typer.Option(help="With a trigger: share of pulses that make no frame.")] = 0.0,
    lost_rate: Annotated[float, typer.Option(help="With a trigger: share of frames that are lost.")] = 0.0,
) -> None:
    """Serve a virtual bench until interrupted: two serial boards, or with a hardware trigger a DMD and a camera."""
    from specklekit.io import emulation

    emulation.check_replaceable(write_setup)
    with emulation.emulate(
        setup,
        bytes_per_s=bytes_per_s,
        fault_rate=fault_rate,
        late_rate=late_rate,
        stale_frames=stale_frames,
        settle_s=settle_s,
        boot_s=boot_s,
        disconnect_after=disconnect_after,
        micropython=micropython,
        camera_module=camera_module,
        sensor=sensor,
        ignored_rate=ignored_rate,
        lost_rate=lost_rate,
    ) as (rig, bench):
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        emulation.write_setup(write_setup, rig)
        say(f"The bench is ready. In another terminal, try: specklekit doctor {write_setup}\nCtrl-C stops it.")
        while not stop.wait(_POLL_S):
            pass
        say(bench.summary())
