"""An SPI panel as SLM. Segments arrive bit-packed, and grow into macro-pixels here."""

import json
import struct
import time
from typing import Any

from devices.boards.packets import CONFIGURE, SHOW


class Panel:
    def __init__(self, settings: dict[str, Any]) -> None:
        from machine import SPI, Pin

        pins = settings["pins"]
        self.rows, self.columns = settings["shape"]
        self.top, self.left = settings["origin"]
        self.height, self.width = settings["segment_px"]
        self.bits, self.greys = settings["bits"], settings["greys"]
        wires = {name: Pin(pins[name]) for name in ("sck", "mosi") if name in pins}
        self.spi = SPI(pins["spi"], baudrate=settings["spi_hz"], polarity=0, phase=0, **wires)
        self.cs, self.dc, reset = (Pin(pins[name], Pin.OUT, value=1) for name in ("cs", "dc", "reset"))
        for level in (0, 1):
            reset.value(level)
            time.sleep(0.05)

    def write(self, command: bytes, data: bytes | bytearray = b"", times: int = 1) -> None:
        self.cs.value(0)
        if command:
            self.dc.value(0)
            self.spi.write(command)
        self.dc.value(1)
        for _ in range(times if data else 0):
            self.spi.write(data)

    def segments(self, packed: bytes) -> list[list[int]]:
        """Rows of indices into the grey table, from ``bits`` bits each, least significant first."""
        if len(packed) != (self.rows * self.columns * self.bits + 7) // 8:
            raise ValueError("wrong pattern size")
        rows, waiting, held, at, mask = [], 0, 0, 0, (1 << self.bits) - 1
        for _ in range(self.rows):
            row = []
            for _ in range(self.columns):
                if held < self.bits:
                    waiting, held, at = waiting | packed[at] << held, held + 8, at + 1
                row.append(waiting & mask)
                waiting, held = waiting >> self.bits, held - self.bits
            rows.append(row)
        return rows


class St7735r(Panel):
    """128 x 160, as 32 greys in RGB565."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.shift = (1, 2) if settings["tab"] == "green" else (0, 0)
        for command, wait_s in ((b"\x01", 0.15), (b"\x11", 0.5)):  # reset, wake
            self.write(command)
            time.sleep(wait_s)
        timing, power = "b1012c2d b2012c2d b3012c2d012c2d b407", "c0a20284 c1c5 c20a00 c38a2a c48aee c50e"
        picture = "20 36c0 3a05" if settings["tab"] == "black" else "20 36c8 3a05"
        for step in " ".join([timing, power, picture, "13"]).split():
            self.write(bytes([int(step[:2], 16)]), bytes([int(step[i : i + 2], 16) for i in range(2, len(step), 2)]))
        colours = [struct.pack(">H", grey << 11 | (grey * 63 + 15) // 31 << 5 | grey) for grey in self.greys]
        self.runs = [colour * self.width for colour in colours]
        self.window(0, 0, 160, 128)
        self.write(b"", colours[0] * 128, 160)
        self.write(b"\x29")  # display on
        self.cs.value(1)
        time.sleep(0.1)

    def window(self, top: int, left: int, height: int, width: int) -> None:
        top, left = top + self.shift[0], left + self.shift[1]
        self.write(b"\x2a", struct.pack(">HH", left, left + width - 1))
        self.write(b"\x2b", struct.pack(">HH", top, top + height - 1))
        self.write(b"\x2c")

    def show(self, packed: bytes) -> None:
        rows = self.segments(packed)
        self.window(self.top, self.left, self.rows * self.height, self.columns * self.width)
        for row in rows:
            self.write(b"", b"".join([self.runs[index] for index in row]), self.height)
        self.cs.value(1)


class Pcd8544(Panel):
    """84 x 48, one bit. A byte is a column of 8 pixels, and a set bit is dark."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.write(bytes([0x21, 0x10 | settings["bias"], 0x80 | settings["voltage"], 0x20, 0x0C]))
        self.show(bytes((self.rows * self.columns * self.bits + 7) // 8))

    def show(self, packed: bytes) -> None:
        ground = self.greys[0]
        picture = bytearray((b"\x00" if ground else b"\xff") * 504)
        for number, row in enumerate(self.segments(packed)):
            top, banks = self.top + number * self.height, [0] * 6
            for y in range(top, top + self.height):
                banks[y // 8] |= 1 << y % 8
            for column, index in enumerate(row):
                if self.greys[index] != ground:
                    for bank in range(top // 8, (top + self.height + 7) // 8):
                        start = 84 * bank + self.left + column * self.width
                        for at in range(start, start + self.width):
                            picture[at] ^= banks[bank]
        self.write(b"\x40\x80", picture)
        self.cs.value(1)


_state: dict[str, St7735r | Pcd8544] = {}


def handle(kind: int, payload: bytes) -> bytes:
    if kind == CONFIGURE:
        settings = json.loads(payload)
        _state["panel"] = St7735r(settings) if settings["panel"] == "st7735r" else Pcd8544(settings)
    elif kind == SHOW:
        _state["panel"].show(payload)
    else:
        raise ValueError("unknown request")
    return b""
