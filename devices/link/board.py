"""Requests to a board, each with one deadline and a bounded number of tries."""

import contextlib
import json
import secrets
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from devices.boards.packets import CONFIGURE, DONE, END, FAILED, GARBLED, PART, WHOLE, decode, encode, stuff
from devices.errors import DeviceError
from devices.link import repl
from devices.link.port import UART_BYTES_PER_S, Port, find_port
from optics.settings import Settings

_TRIES = 20
_SILENCE_S = 0.4  # after which a request is taken to be lost
_CONFIGURE_S = 2.0  # a panel or a sensor takes about a second to start
_SLOW_WIRE = 3  # times what the bytes take on a UART, for the retries
_MOST_STUFFED_BYTES = 230
"""Of a request's payload. With the rest of its packet, that fits the 260 bytes that an ESP32's UART holds. Boards have
no flow control, so a longer request goes in parts, each of which is answered before the next."""


class Serial(Settings):
    """The set-up keys of a serial driver."""

    port: str | None = None
    """None finds the one board that suits the driver."""
    timeout_s: float = Field(default=4.0, gt=0, le=600)
    upload: bool = True
    """False for a device that speaks the packets by itself."""


def _parts(payload: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(payload):
        part = payload[start : start + _MOST_STUFFED_BYTES]
        while len(stuff(part)) > _MOST_STUFFED_BYTES:
            part = part[:-1]
        yield part
        start += len(part)


class Board:
    def __init__(self, settings: Serial, driver: str, script: str) -> None:
        self._port = Port(settings.port or find_port(driver))
        self._settings = settings
        self._sequence = secrets.randbelow(2**16)  # so that nothing left from an earlier host fits
        self._heard = bytearray()
        self.name = self._port.name
        self.requests = 0
        self.retries = 0
        try:
            if settings.upload:
                repl.start(self._port, script, settings.timeout_s)
        except BaseException:
            self._port.close()
            raise

    def configure(self, settings: dict[str, Any]) -> bytes:
        """Settings travel as data, and never as part of the script."""
        return self.ask(CONFIGURE, json.dumps(settings).encode(), work_s=_CONFIGURE_S)

    def ask(self, kind: int, payload: bytes = b"", *, work_s: float = 0.0, size: int | None = None) -> bytes:
        """Send a request that keeps the board busy for ``work_s``, and return its answer of ``size`` bytes."""
        if not self._settings.upload or len(stuff(payload)) <= _MOST_STUFFED_BYTES:
            return self._exchange(kind, payload, work_s, size)
        for number, part in enumerate(_parts(payload)):
            self._exchange(PART, number.to_bytes(2, "little") + part, 0.0, 0)
        return self._exchange(WHOLE, bytes([kind]), work_s, size)

    def _exchange(self, kind: int, payload: bytes, work_s: float, size: int | None) -> bytes:
        self._sequence = (self._sequence + 1) % 2**16
        self.requests += 1
        request = b"".join(encode(kind, self._sequence, payload))
        sending_s = len(request) / UART_BYTES_PER_S
        answering_s = (size or 0) / UART_BYTES_PER_S
        patience_s = _SILENCE_S + work_s + sending_s
        allowed_s = self._settings.timeout_s + work_s + _SLOW_WIRE * (sending_s + answering_s)
        deadline = self._port.now() + allowed_s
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
            packets = [packet for piece in whole if (packet := decode(bytes(piece)))]
            for kind, sequence, payload in packets:
                if sequence == self._sequence and kind in (DONE, FAILED):
                    return kind, payload
            if any(kind == GARBLED for kind, _, _ in packets):
                break
        return GARBLED, b""

    def close(self) -> None:
        """Leave the board at its ordinary prompt."""
        with contextlib.suppress(DeviceError):
            if self._settings.upload:
                self._port.write(repl.INTERRUPT + repl.LEAVE, 0)
        self._port.close()
