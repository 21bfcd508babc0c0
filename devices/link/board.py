"""Requests to a board, each with one deadline and a bounded number of tries."""

import contextlib
import json
import secrets
from typing import Any

from pydantic import Field

from devices.boards.packets import CONFIGURE, DONE, END, FAILED, GARBLED, decode, encode
from devices.errors import DeviceError
from devices.link import repl
from devices.link.port import UART_BYTES_PER_S, Port, find_port
from optics.settings import Settings

_TRIES = 20
_SILENCE_S = 0.4  # after which a request is taken to be lost


class Serial(Settings):
    """The set-up keys of a serial driver."""

    port: str | None = None
    """None finds the one board that suits the driver."""
    timeout_s: float = Field(default=4.0, gt=0, le=600)
    upload: bool = True
    """False for a device that speaks the packets by itself."""


class Board:
    def __init__(self, settings: Serial, driver: str, script: str) -> None:
        self._port, self._settings = Port(settings.port or find_port(driver)), settings
        self._sequence = secrets.randbelow(2**16)  # so that nothing left from an earlier host fits
        self._heard = bytearray()
        self.name, self.requests, self.retries = self._port.name, 0, 0
        try:
            if settings.upload:
                repl.start(self._port, script, settings.timeout_s)
        except BaseException:
            self._port.close()
            raise

    def configure(self, settings: dict[str, Any]) -> bytes:
        """Settings travel as data, and never as part of the script."""
        return self.ask(CONFIGURE, json.dumps(settings).encode(), work_s=2)

    def ask(self, kind: int, payload: bytes = b"", *, work_s: float = 0.0, size: int | None = None) -> bytes:
        """Send a request that keeps the board busy for ``work_s``, and return its answer of ``size`` bytes."""
        self._sequence, self.requests = (self._sequence + 1) % 2**16, self.requests + 1
        request = b"".join(encode(kind, self._sequence, payload))
        allowed_s = self._settings.timeout_s + work_s + 3 * (len(request) + (size or 0)) / UART_BYTES_PER_S
        deadline, patience_s = self._port.now() + allowed_s, _SILENCE_S + work_s + len(request) / UART_BYTES_PER_S
        for _ in range(_TRIES):
            self._port.write(request, deadline)
            verdict, answer = self._listen(patience_s, deadline)
            if verdict == FAILED:
                raise DeviceError(f"the board on {self.name} reports {answer.decode(errors='replace')[:300]!r}")
            if verdict == DONE and size not in (None, len(answer)):
                raise DeviceError(f"the board on {self.name} sent {len(answer)} bytes in place of {size}")
            if verdict == DONE:
                return answer
            if self._port.now() > deadline:
                raise DeviceError(f"the board on {self.name} did not answer within {allowed_s:.1f} s")
            self.retries += 1
        raise DeviceError(f"{_TRIES} tries in a row failed on {self.name}: check the cable")

    def _listen(self, patience_s: float, deadline: float) -> tuple[int, bytes]:
        """The answer to the present request, or GARBLED on damage or silence. Older answers are dropped."""
        quiet_until = self._port.now() + patience_s
        while self._port.now() < min(quiet_until, deadline):
            if not (data := self._port.read()):
                continue
            quiet_until = max(quiet_until, self._port.now() + _SILENCE_S)
            self._heard += data
            if END not in data:
                continue
            *whole, self._heard = self._heard.split(END)
            packets = [packet for packet in map(decode, map(bytes, whole)) if packet]
            for kind, sequence, payload in packets:
                if sequence == self._sequence and kind in (DONE, FAILED):
                    return kind, payload
            if any(packet[0] == GARBLED for packet in packets):
                break
        return GARBLED, b""

    def close(self) -> None:
        """Leave the board at its ordinary prompt."""
        with contextlib.suppress(DeviceError):
            if self._settings.upload:
                self._port.write(repl.INTERRUPT + repl.LEAVE, 0)
        self._port.close()
