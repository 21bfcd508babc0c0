"""What lies between the two emulated boards: the panel's glass, the simulated medium, and the sensor."""

import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from devices.drivers.lcd import PANELS, LcdSettings
from devices.drivers.openmv import VGA, OpenMvSettings
from devices.emulator.faults import SerialFaults
from devices.emulator.panels import Pcd8544, St7735r
from devices.rig.clock import wait_until
from optics.rows import Array
from optics.simulator.simulator import Simulator

# What the stand-in hardware modules ask, and the events on a panel's pins.
PIN_ROLE = b"?"
TRANSFER = b"W"
EXPOSURE = b"X"
_SPI_BYTES = b"B"
_PIN_HIGH = b"H"
_EVENT_HEAD = struct.Struct("<cI")


def _events(transfer: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at < len(transfer):
        kind, size = _EVENT_HEAD.unpack_from(transfer, at)
        at += _EVENT_HEAD.size
        yield kind, transfer[at : at + size]
        at += size


class OpticalTable:
    """Answers the stand-in hardware modules. The simulator takes amplitudes, and has an 8-bit camera."""

    def __init__(self, simulator: Simulator, slm: LcdSettings, camera: OpenMvSettings, faults: SerialFaults) -> None:
        self.simulator = simulator
        self.exposures = 0
        self._began = time.perf_counter()
        self._lock = threading.Lock()

        self._panel = St7735r(slm.tab) if slm.panel == "st7735r" else Pcd8544()
        self._grid = slm.grid(PANELS[slm.panel].shape)
        pins = {"cs": slm.pins.cs, "dc": slm.pins.dc, "reset": slm.pins.reset}
        self._roles = {str(pin).encode(): role for role, pin in pins.items()}
        self._high = dict.fromkeys(pins, True)
        self._settle_s = faults.settle_s
        self._old_glass = np.zeros(slm.shape, np.float32)
        self._new_glass = self._old_glass
        self._changed_at = 0.0

        self._region = camera.grid(VGA)
        self._sensor = np.zeros(VGA, np.uint8)
        self._late: deque[Array] = deque([np.zeros(camera.shape, np.uint8)] * faults.stale_frames)
        for amplitude in (0.5, 0.0):  # loads the kernels now, and not during an exposure
            simulator.acquire(np.full((1, *slm.shape), amplitude, np.float32))

    def answer(self, kind: bytes, data: bytes, reply: Callable[[bytes], None]) -> None:
        if kind == PIN_ROLE:
            reply(self._roles.get(data, "").encode())
        elif kind == TRANSFER:
            with self._lock:  # a board does not wait while its panel decodes, but no exposure may begin before that
                now = time.perf_counter()
                reply(b"")
                self._old_glass = self._glass(now)
                self._new_glass = self._drive_panel(data)
                self._changed_at = now
        else:
            reply(self._expose(*struct.unpack("<5If", data)))

    def _drive_panel(self, transfer: bytes) -> Array:
        """The mean amplitude of each segment after these pin changes and SPI bytes."""
        for kind, data in _events(transfer):
            if kind != _SPI_BYTES:
                self._high[self._roles.get(data, "")] = kind == _PIN_HIGH
            elif not self._high["cs"]:
                take = self._panel.data if self._high["dc"] else self._panel.command
                take(data)
            if not self._high["reset"]:
                self._panel.reset()
        self._panel.deselect()
        rows, columns = self._grid.shape
        height, width = self._grid.cell
        lines = self._panel.glass(self._grid.area).reshape(rows, height, -1).sum(axis=1)
        return np.asarray(lines.reshape(rows, columns, width).sum(axis=2) / (height * width))

    def _glass(self, now: float) -> Array:
        """The crystal turns at a steady rate, and is done after ``settle_s``."""
        elapsed = now - self._changed_at
        if elapsed >= self._settle_s:
            return self._new_glass
        return np.asarray(self._old_glass + (self._new_glass - self._old_glass) * (elapsed / self._settle_s))

    def _expose(self, x: int, y: int, width: int, height: int, exposure_us: int, gain_db: float) -> bytes:
        with self._lock:
            began = time.perf_counter()
            pattern = self._glass(began).clip(0, 1)
        exposure_s = exposure_us / 1e6
        self.simulator.exposure_s = exposure_s
        self.simulator.clock_s = began - self._began
        self._late.append(self.simulator.acquire(pattern[None])[0])
        frame = self._late.popleft()
        if gain_db:
            black = self.simulator.black_level
            frame = np.rint(black + (frame - black) * 10 ** (gain_db / 20)).clip(0, 255)
        self._sensor[self._region.area] = frame
        self.exposures += 1
        wait_until(began + exposure_s)
        return self._sensor[y : y + height, x : x + width].tobytes()
