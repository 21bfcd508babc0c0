"""The controllers of the two panels, as seen from their SPI pins. ``glass`` is each pixel's field amplitude."""

import struct

import numpy as np

from optics.rows import Array


class St7735r:
    """Dark until it is awake, switched on and set to 16 bits."""

    def __init__(self, tab: str) -> None:
        self._top, self._left = (1, 2) if tab == "green" else (0, 0)
        self.reset()

    def reset(self) -> None:
        self._memory = np.random.default_rng(0).integers(2**16, size=(162, 132), dtype=np.uint16)
        self._registers, self._command = dict[int, bytearray](), 0

    def command(self, data: bytes) -> None:
        for self._command in data:
            if self._command == 0x01:
                self.reset()
            self._registers[self._command] = bytearray()

    def data(self, data: bytes) -> None:
        self._registers.setdefault(self._command, bytearray()).extend(data)

    def deselect(self) -> None:
        """Put the pixels of a finished transfer into the window."""
        pixels = np.frombuffer(self._registers.pop(0x2C, b""), ">u2")
        if pixels.size:
            (left, right), (top, bottom) = (struct.unpack(">HH", self._registers[code]) for code in (0x2A, 0x2B))
            rows = pixels.reshape(-1, right + 1 - left)[: bottom + 1 - top]
            self._memory[top : top + len(rows), left : right + 1] = rows

    def glass(self, area: tuple[slice, slice]) -> Array:
        words = self._memory[self._top : self._top + 160, self._left : self._left + 128][area]
        on = {0x11, 0x29} <= self._registers.keys() and list(self._registers.get(0x3A, ())) == [5]
        return np.asarray((words >> 11) * np.float32(on) / np.float32(31))  # a red laser sees the red stripes


class Pcd8544:
    """Clear until it has a voltage and is in normal display mode."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._memory, self._address = np.zeros(504, np.uint8), 0
        self._extended, self._mode, self._voltage = False, 0, 0

    def command(self, data: bytes) -> None:
        for code in data:
            if code & 0xF8 == 0x20:
                self._extended = bool(code & 1)
            elif self._extended:
                self._voltage = code & 0x7F if code & 0x80 else self._voltage
            elif code & 0x80:
                self._address = self._address // 84 * 84 + (code & 0x7F)
            elif code & 0x40:
                self._address = (code & 7) * 84 + self._address % 84
            elif code & 0x08:
                self._mode = code & 5

    def data(self, data: bytes) -> None:
        self._memory[(self._address + np.arange(len(data))) % 504] = np.frombuffer(data, np.uint8)
        self._address = (self._address + len(data)) % 504

    def deselect(self) -> None:
        """Its bytes take effect one by one."""

    def glass(self, area: tuple[slice, slice]) -> Array:
        dark = np.unpackbits(self._memory.reshape(6, 84), axis=0, bitorder="little")[area]
        return np.asarray(1 - dark * np.float32(self._mode == 4 and self._voltage > 0))
