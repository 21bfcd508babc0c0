"""Two boards, each a process behind a wire, joined by the optical table."""

import contextlib
import functools
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import field_validator

from devices.emulator.faults import SerialFaults
from devices.emulator.optical_table import EXPOSURE, OpticalTable
from devices.emulator.wire import Wire, raw_terminal
from optics.backend import Closing
from optics.settings import Settings

_FIRMWARE = Path(__file__).with_name("firmware")
_HEAD = struct.Struct("<cI")  # a question's kind and size


class Firmware(Settings):
    """What the two boards run. `specklekit.emulate` says what each key means."""

    micropython: str | None = None
    camera_module: Literal["csi", "alias", "sensor"] = "csi"
    sensor: Literal["mt9v034", "ov7725", "ov5640", "pag7936"] = "mt9v034"

    @field_validator("micropython")
    @classmethod
    def _can_run(cls, program: str | None) -> str | None:
        if program and not shutil.which(program):
            raise ValueError(f"{program} is not a program that can be run")
        return program

    def command(self) -> list[str]:
        return [self.micropython] if self.micropython else [sys.executable, "-BESu", str(_FIRMWARE / "raw_repl.py")]

    def environment(self) -> dict[str, str]:
        return {"MICROPYPATH": str(_FIRMWARE), "BENCH_CAMERA_MODULE": self.camera_module, "BENCH_SENSOR": self.sensor}


class VirtualBench(Closing):
    """Serves ``slm.path`` and ``camera.path`` until closed."""

    def __init__(self, table: OpticalTable, faults: SerialFaults, firmware: Firmware) -> None:
        self.table = table
        self._faults = faults
        self._firmware = firmware
        with contextlib.ExitStack() as opened:
            folder = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="specklekit-")))
            self.slm = self._board(opened, folder / "slm", seed=1)
            self.camera = self._board(opened, folder / "camera", seed=2)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def summary(self) -> str:
        damaged = self.slm.damaged + self.camera.damaged
        packets = self.slm.packets + self.camera.packets
        return f"{self.table.exposures:,} exposures; {damaged:,} of {packets:,} packets damaged"

    def _board(self, opened: contextlib.ExitStack, path: Path, seed: int) -> Wire:
        """The board's REPL is on a terminal. Its stand-in hardware reaches the table through two pipes."""
        board_side, wire_side = raw_terminal()
        board_reads, table_writes = os.pipe()
        table_reads, board_writes = os.pipe()
        opened.callback(os.close, wire_side)
        pipes = {"BENCH_READ": str(board_reads), "BENCH_WRITE": str(board_writes)}
        try:
            process = subprocess.Popen(
                self._firmware.command(),
                stdin=board_side,
                stdout=board_side,
                stderr=board_side,
                pass_fds=(board_reads, board_writes),
                env=os.environ | self._firmware.environment() | pipes,
                start_new_session=True,  # Ctrl-C is for the emulator, which then stops its boards
            )
        finally:
            for descriptor in (board_side, board_reads, board_writes):
                os.close(descriptor)
        opened.callback(process.wait)
        opened.callback(process.kill)
        threading.Thread(target=self._serve, args=(table_reads, table_writes), daemon=True).start()
        wire = Wire(path, wire_side, self._faults, seed)
        opened.callback(wire.pull)
        return wire

    def _serve(self, read: int, write: int) -> None:
        with contextlib.suppress(BrokenPipeError), os.fdopen(read, "rb") as asks, os.fdopen(write, "wb") as answers:
            while len(head := asks.read(_HEAD.size)) == _HEAD.size:
                kind, size = _HEAD.unpack(head)
                if len(data := asks.read(size)) == size:
                    self.table.answer(kind, data, functools.partial(self._reply, answers, kind))

    def _reply(self, answers: BinaryIO, kind: bytes, answer: bytes) -> None:
        if kind == EXPOSURE and self.table.exposures == self._faults.disconnect_after:
            self.camera.pull()
            self.camera.plug()
        answers.write(len(answer).to_bytes(4, "little") + answer)
        answers.flush()
