"""The loop that a board runs: read a request, carry it out once, answer as often as it is asked."""

import sys
from collections.abc import Callable
from time import ticks_diff, ticks_ms  # type: ignore[attr-defined]

import micropython

from devices.boards.packets import CTRL_C, DONE, END, FAILED, GARBLED, PART, QUIT, READY, WHOLE, decode, encode

_PAUSE_MS = 300  # a packet that stalls for this long came from a host that has died
_LONGEST = 65536


def _receive() -> bytes | None:
    """The bytes up to the next mark, or None when asked to quit.

    Ctrl-C counts only after a pause, since a damaged packet may begin with the same two bytes.
    """
    data = bytearray()
    paused = False
    last = ticks_ms()
    while True:
        byte = sys.stdin.buffer.read(1)
        now = ticks_ms()
        if not 0 <= ticks_diff(now, last) <= _PAUSE_MS:  # ticks wrap after days
            data = bytearray()
            paused = True
        elif len(data) > _LONGEST:
            data = bytearray()
        if byte == END:
            return bytes(data)
        data.extend(byte)
        if not byte or data == QUIT or (paused and data == CTRL_C):
            return None
        last = now


def _send(kind: int, sequence: int, payload: bytes) -> None:
    for piece in encode(kind, sequence, payload):
        sys.stdout.buffer.write(piece)


def _carry_out(handle: Callable[[int, bytes], bytes], parts: list[bytes], kind: int, payload: bytes) -> bytes:
    """A long request comes as numbered parts, and then as a WHOLE that holds only its kind."""
    if kind == PART:
        parts[payload[0] | payload[1] << 8 :] = [payload[2:]]  # so part 0 drops whatever an earlier request left
        return b""
    if kind == WHOLE:
        kind = payload[0]
        payload = b"".join(parts)
        parts.clear()
    return handle(kind, payload)


def serve(handle: Callable[[int, bytes], bytes]) -> None:
    micropython.kbd_intr(-1)  # or a byte 03 in a packet would stop the script
    try:
        sys.stdout.buffer.write(READY)
        parts: list[bytes] = []
        answer = (DONE, -1, b"")
        while (stuffed := _receive()) is not None:
            request = decode(stuffed)
            if request is None:
                continue
            kind, sequence, payload = request
            if kind == GARBLED:
                _send(GARBLED, 0, b"")
                continue
            if sequence != answer[1]:  # a repeat must not expose again: the pattern may have moved on
                try:
                    answer = (DONE, sequence, _carry_out(handle, parts, kind, payload))
                except Exception as error:
                    answer = (FAILED, sequence, repr(error).encode())
            _send(*answer)
    finally:
        micropython.kbd_intr(3)
