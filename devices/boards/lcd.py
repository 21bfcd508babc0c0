"""An SPI panel as SLM. Segments arrive bit-packed, and grow into macro-pixels here."""

import json
import struct
import time
from collections.abc import Iterator
from typing import Any

from devices.boards.packets import CONFIGURE, SHOW

_RESET_S = 0.05

# The ST7735R's start, from the module maker's driver: command, data, and seconds to wait.
_ST7735R_START = (
    (b"\x01", b"", 0.15),  # software reset
    (b"\x11", b"", 0.5),  # wake
    (b"\xb1", b"\x01\x2c\x2d", 0),  # refresh rate: in normal, idle and partial mode
    (b"\xb2", b"\x01\x2c\x2d", 0),
    (b"\xb3", b"\x01\x2c\x2d\x01\x2c\x2d", 0),
    (b"\xb4", b"\x07", 0),  # drive inversion
    (b"\xc0", b"\xa2\x02\x84", 0),  # the five power controls
    (b"\xc1", b"\xc5", 0),
    (b"\xc2", b"\x0a\x00", 0),
    (b"\xc3", b"\x8a\x2a", 0),
    (b"\xc4", b"\x8a\xee", 0),
    (b"\xc5", b"\x0e", 0),  # common voltage
    (b"\x20", b"", 0),  # picture inversion off
)


class Panel:
    def __init__(self, settings: dict[str, Any]) -> None:
        from machine import SPI, Pin

        self.rows, self.columns = settings["shape"]
        self.top, self.left = settings["origin"]
        self.height, self.width = settings["segment_px"]
        self.bits = settings["bits"]
        self.greys = settings["greys"]
        self.pattern_bytes = (self.rows * self.columns * self.bits + 7) // 8

        pins = settings["pins"]
        wires = {name: Pin(pins[name]) for name in ("sck", "mosi") if name in pins}
        self.spi = SPI(pins["spi"], baudrate=settings["spi_hz"], polarity=0, phase=0, **wires)
        self.cs = Pin(pins["cs"], Pin.OUT, value=1)
        self.dc = Pin(pins["dc"], Pin.OUT, value=1)
        reset = Pin(pins["reset"], Pin.OUT, value=1)
        for level in (0, 1):
            reset.value(level)
            time.sleep(_RESET_S)

    def write(self, command: bytes, data: bytes | bytearray = b"", times: int = 1) -> None:
        self.cs.value(0)
        if command:
            self.dc.value(0)
            self.spi.write(command)
        self.dc.value(1)
        for _ in range(times if data else 0):
            self.spi.write(data)

    def segments(self, packed: bytes) -> Iterator[list[int]]:
        """Rows of indices into the grey table, from ``bits`` bits each, least significant first."""
        bits = self.bits
        mask = (1 << bits) - 1
        source = iter(packed)
        waiting = 0
        waiting_bits = 0
        for _ in range(self.rows):
            row = []
            for _ in range(self.columns):
                if waiting_bits < bits:
                    waiting |= next(source) << waiting_bits
                    waiting_bits += 8
                row.append(waiting & mask)
                waiting >>= bits
                waiting_bits -= bits
            yield row


def _rgb565(grey: int) -> bytes:
    green = (grey * 63 + 15) // 31  # which has six bits, where red and blue have five
    return struct.pack(">H", grey << 11 | green << 5 | grey)


class St7735r(Panel):
    """160 rows of 128 pixels, as 32 greys in RGB565."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.shift = (1, 2) if settings["tab"] == "green" else (0, 0)
        self.runs = [_rgb565(grey) * self.width for grey in self.greys]
        for command, data, wait_s in _ST7735R_START:
            self.write(command, data)
            time.sleep(wait_s)
        self.write(b"\x36", b"\xc0" if settings["tab"] == "black" else b"\xc8")  # scan and colour order
        self.write(b"\x3a", b"\x05")  # 16 bits a pixel
        self.write(b"\x13")  # normal mode
        time.sleep(0.01)
        self.window(0, 0, 160, 128)
        self.write(b"", _rgb565(self.greys[0]) * 128, 160)
        self.write(b"\x29")  # display on
        self.cs.value(1)
        time.sleep(0.1)

    def window(self, top: int, left: int, height: int, width: int) -> None:
        top += self.shift[0]
        left += self.shift[1]
        self.write(b"\x2a", struct.pack(">HH", left, left + width - 1))  # first and last column
        self.write(b"\x2b", struct.pack(">HH", top, top + height - 1))  # first and last row
        self.write(b"\x2c")  # pixels follow

    def show(self, packed: bytes) -> None:
        self.window(self.top, self.left, self.rows * self.height, self.columns * self.width)
        for row in self.segments(packed):
            self.write(b"", b"".join([self.runs[index] for index in row]), self.height)
        self.cs.value(1)


class Pcd8544(Panel):
    """48 rows of 84 pixels, one bit each. A byte is a column of the 8 rows of a bank, and a set bit is dark."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.write(b"\x21")  # extended commands
        self.write(bytes([0x10 | settings["bias"], 0x80 | settings["voltage"]]))
        self.write(b"\x20")  # basic commands
        self.write(b"\x0c")  # normal display
        self.show(bytes(self.pattern_bytes))

    def show(self, packed: bytes) -> None:
        ground = self.greys[0]
        picture = bytearray((b"\x00" if ground else b"\xff") * (6 * 84))
        for number, row in enumerate(self.segments(packed)):
            banks = self.banks(self.top + number * self.height)
            for column, index in enumerate(row):
                if self.greys[index] == ground:
                    continue
                for bank, mask in banks:
                    start = 84 * bank + self.left + column * self.width
                    for at in range(start, start + self.width):
                        picture[at] ^= mask
        self.write(b"\x40\x80", picture)  # from bank 0, column 0
        self.cs.value(1)

    def banks(self, top: int) -> list[tuple[int, int]]:
        """Each bank that a row of segments touches, and the bits that it covers there."""
        masks = [0] * 6
        for y in range(top, top + self.height):
            masks[y // 8] |= 1 << y % 8
        return [(bank, mask) for bank, mask in enumerate(masks) if mask]


_state: dict[str, St7735r | Pcd8544] = {}


def handle(kind: int, payload: bytes) -> bytes:
    if kind == CONFIGURE:
        settings = json.loads(payload)
        _state["panel"] = St7735r(settings) if settings["panel"] == "st7735r" else Pcd8544(settings)
    elif kind == SHOW:
        if len(payload) != _state["panel"].pattern_bytes:
            raise ValueError("wrong pattern size")
        _state["panel"].show(payload)
    else:
        raise ValueError("unknown request")
    return b""
