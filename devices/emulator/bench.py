"""Two boards, each a process behind a wire, joined by the optical table."""

import contextlib
import os
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from devices.emulator.optical_table import OpticalTable
from devices.emulator.wire import Faults, Wire, raw_terminal
from optics.backend import Closing

_FIRMWARE = Path(__file__).with_name("firmware")


class VirtualBench(Closing):
    """Serves ``slm.path`` and ``camera.path`` until closed. ``micropython`` is an interpreter to run the boards on."""

    def __init__(self, table: OpticalTable, faults: Faults, micropython: str | None, camera_module: str) -> None:
        self.table, self._faults = table, faults
        self._command = [micropython] if micropython else [sys.executable, "-BESu", str(_FIRMWARE / "raw_repl.py")]
        self._environment = {"MICROPYPATH": str(_FIRMWARE), "BENCH_CAMERA_MODULE": camera_module}
        with contextlib.ExitStack() as self._opened:
            folder = Path(self._opened.enter_context(tempfile.TemporaryDirectory(prefix="specklekit-")))
            self.slm, self.camera = self._board(folder / "slm", 1), self._board(folder / "camera", 2)
            self._opened = self._opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def _board(self, path: Path, seed: int) -> Wire:
        (master, slave), (their_read, our_write), (our_read, their_write) = raw_terminal(), os.pipe(), os.pipe()
        self._opened.callback(os.close, slave)
        pipes = {"BENCH_READ": str(their_read), "BENCH_WRITE": str(their_write)}
        try:
            process = subprocess.Popen(
                self._command,
                stdin=master,
                stdout=master,
                stderr=master,
                pass_fds=(their_read, their_write),
                env=os.environ | self._environment | pipes,
                start_new_session=True,  # Ctrl-C is for the emulator, which then stops its boards
            )
        finally:
            for descriptor in (master, their_read, their_write):
                os.close(descriptor)
        self._opened.callback(process.wait)
        self._opened.callback(process.kill)
        threading.Thread(target=self._serve, args=(our_read, our_write), daemon=True).start()
        wire = Wire(path, slave, self._faults, seed)
        self._opened.callback(wire.pull)
        return wire

    def _serve(self, read: int, write: int) -> None:
        with contextlib.suppress(BrokenPipeError), os.fdopen(read, "rb") as asks, os.fdopen(write, "wb") as answers:

            def reply(answer: bytes) -> None:
                if kind == b"X" and self.table.exposures == self._faults.disconnect_after:
                    self.camera.pull()
                    self.camera.plug()
                answers.write(len(answer).to_bytes(4, "little") + answer)
                answers.flush()

            while len(head := asks.read(5)) == 5:
                kind, size = struct.unpack("<cI", head)
                if len(data := asks.read(size)) == size:
                    self.table.answer(kind, data, reply)
