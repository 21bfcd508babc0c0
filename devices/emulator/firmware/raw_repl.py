"""MicroPython's raw REPL on CPython, so that the emulator needs no other interpreter."""

from __future__ import annotations  # the scripts inherit this: MicroPython does not evaluate annotations either

import os
import sys
import time
import types
from typing import Any

_WINDOW = 128


def _say(data: bytes) -> None:
    sys.stdout.buffer.write(data)


def _hear() -> bytes:
    return sys.stdin.buffer.read(1) or sys.exit()


def _paste() -> bytes:
    _say(b"R\x01" + _WINDOW.to_bytes(2, "little") + b"\x01")
    source = bytearray()
    while (byte := _hear()) not in b"\x03\x04":
        source += byte
        if len(source) % _WINDOW == 0:
            _say(b"\x01")
    _say(b"\x04")
    return bytes(source) if byte == b"\x04" else b"raise KeyboardInterrupt"


def _run(source: bytes, names: dict[str, Any]) -> None:
    try:
        exec(source, names)
        _say(b"\x04\x04>")
    except (Exception, KeyboardInterrupt) as error:
        _say(f"\x04Traceback (most recent call last):\r\n{type(error).__name__}: {error}\r\n\x04>".encode())


def main() -> None:
    vars(time).update(ticks_ms=lambda: time.monotonic_ns() // 10**6, ticks_diff=lambda a, b: a - b)
    micropython = types.ModuleType("micropython")
    vars(micropython).update(kbd_intr=lambda character: None)
    sys.modules["micropython"] = micropython
    raw = False
    line = b""
    names: dict[str, Any] = {}
    while True:
        byte = _hear()
        if byte == b"\x01" and line == b"\x05A" and not os.getenv("BENCH_NO_RAW_PASTE"):
            _run(_paste(), names)
        elif byte in b"\x01\x02":
            raw = byte == b"\x01"
            _say(b"raw REPL; CTRL-B to exit\r\n>" if raw else b"\r\n>>> ")
        elif byte == b"\x04" and raw:
            _say(b"OK")
            _run(line, names)
        line = line + byte if raw and byte not in b"\x01\x02\x03\x04" else b""


if __name__ == "__main__":
    main()
