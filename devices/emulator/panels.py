"""The controllers of the two panels, as seen from their SPI pins. ``glass`` is each pixel's field amplitude."""

import struct

import numpy as np

from optics.rows import Array

# The ST7735R's commands.
_SOFT_RESET = 0x01
_WAKE = 0x11
_DISPLAY_ON = 0x29
_COLUMNS = 0x2A
_ROWS = 0x2B
_PIXELS = 0x2C
_PIXEL_FORMAT = 0x3A
_SIXTEEN_BITS = b"\x05"

# The PCD8544's memory.
_BANKS = 6
_BANK_BYTES = 84
_NORMAL_DISPLAY = 4


class St7735r:
    """Dark until it is awake, switched on and set to 16 bits."""

    def __init__(self, tab: str) -> None:
        top, left = (1, 2) if tab == "green" else (0, 0)
        self._visible = slice(top, top + 160), slice(left, left + 128)
        self.reset()

    def reset(self) -> None:
        self._memory = np.random.default_rng(0).integers(2**16, size=(162, 132), dtype=np.uint16)
        self._registers: dict[int, bytearray] = {}
        self._command = 0

    def command(self, data: bytes) -> None:
        for code in data:
            if code == _SOFT_RESET:
                self.reset()
            self._command = code
            self._registers[code] = bytearray()

    def data(self, data: bytes) -> None:
        self._registers.setdefault(self._command, bytearray()).extend(data)

    def deselect(self) -> None:
        """Put the pixels of a finished transfer into the window."""
        pixels = np.frombuffer(self._registers.pop(_PIXELS, b""), ">u2")
        if pixels.size:
            left, right = struct.unpack(">HH", self._registers[_COLUMNS])
            top, bottom = struct.unpack(">HH", self._registers[_ROWS])
            rows = pixels.reshape(-1, right + 1 - left)[: bottom + 1 - top]
            self._memory[top : top + len(rows), left : right + 1] = rows

    def glass(self, area: tuple[slice, slice]) -> Array:
        red = self._memory[self._visible][area] >> 11  # a red laser sees the red stripes
        is_awake = {_WAKE, _DISPLAY_ON} <= self._registers.keys()
        is_on = is_awake and bytes(self._registers.get(_PIXEL_FORMAT, b"")) == _SIXTEEN_BITS
        return np.asarray(red * np.float32(is_on) / np.float32(31))


class Pcd8544:
    """Clear until it has a voltage and is in normal display mode."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._memory = np.zeros(_BANKS * _BANK_BYTES, np.uint8)
        self._address = 0
        self._extended = False
        self._mode = 0
        self._voltage = 0

    def command(self, data: bytes) -> None:
        """A command is told by its highest set bit, and the bits below that are its value."""
        for code in data:
            bank, column = divmod(self._address, _BANK_BYTES)
            if code & 0xF8 == 0x20:
                self._extended = bool(code & 1)
            elif self._extended:
                self._voltage = code & 0x7F if code & 0x80 else self._voltage
            elif code & 0x80:
                self._address = bank * _BANK_BYTES + (code & 0x7F)
            elif code & 0x40:
                self._address = (code & 7) * _BANK_BYTES + column
            elif code & 0x08:
                self._mode = code & 5

    def data(self, data: bytes) -> None:
        addresses = (self._address + np.arange(len(data))) % self._memory.size
        self._memory[addresses] = np.frombuffer(data, np.uint8)
        self._address = (self._address + len(data)) % self._memory.size

    def deselect(self) -> None:
        """Its bytes take effect one by one."""

    def glass(self, area: tuple[slice, slice]) -> Array:
        dark = np.unpackbits(self._memory.reshape(_BANKS, _BANK_BYTES), axis=0, bitorder="little")[area]
        is_on = self._mode == _NORMAL_DISPLAY and self._voltage > 0
        return np.asarray(1 - dark * np.float32(is_on))
