"""Serves the triggered pair to its drivers, on a Unix socket."""

import contextlib
import socket
import socketserver
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np

from devices.emulator.messages import Channel
from devices.emulator.triggered_pair import TriggeredPair
from devices.errors import DeviceError
from optics.backend import Closing
from optics.rows import Array

_POLL_S = 0.05


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True


class TriggeredBench(Closing):
    """Serves ``path`` until closed."""

    def __init__(self, pair: TriggeredPair) -> None:
        self.pair = pair
        with contextlib.ExitStack() as opened:
            self.path = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="specklekit-")), "pair")
            server = opened.enter_context(_Server(str(self.path), self._serve))  # type: ignore[arg-type]
            threading.Thread(target=server.serve_forever, args=(_POLL_S,), daemon=True).start()
            opened.callback(server.shutdown)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def summary(self) -> str:
        return (
            f"{self.pair.exposures:,} exposures; {self.pair.ignored:,} pulses ignored; {self.pair.lost:,} frames lost"
        )

    def _serve(self, connection: socket.socket, _address: object, _server: object) -> None:
        with contextlib.suppress(ConnectionError), contextlib.closing(Channel(connection)) as channel:
            while True:
                (request, seconds), array = channel.receive()
                try:
                    value, pixels = self._answer(request, seconds, array)
                    channel.send({"value": value}, pixels)
                except (DeviceError, ValueError) as error:
                    channel.send({"error": str(error)})

    def _answer(self, request: str, seconds: float, array: Array) -> tuple[Any, Array | None]:
        pair = self.pair
        match request:
            case "camera":
                return [pair.simulator.bit_depth, pair.frame_time_s], None
            case "set_exposure":
                return pair.set_exposure(seconds), None
            case "expose":
                return None, pair.expose()
            case "fetch":
                frames = pair.fetch(seconds)
                return [frame.counter for frame in frames], np.array([frame.pixels for frame in frames])
            case "load":
                pair.load(array)
            case "play":
                pair.play(seconds)
            case "arm":
                pair.arm()
            case "disarm":
                pair.disarm()
            case _:
                raise ValueError(f"unknown request {request!r}")
        return None, None
