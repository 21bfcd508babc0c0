"""What lies between the two emulated boards: the panel's glass, the simulated medium, and the sensor."""

import struct
import threading
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from devices.drivers.lcd import PANELS, LcdSettings
from devices.drivers.openmv import VGA, OpenMvSettings
from devices.emulator.panels import Pcd8544, St7735r
from devices.rig.clock import wait_until
from optics.rows import Array
from optics.simulator.simulator import Simulator


class OpticalTable:
    """Answers the stand-in hardware modules. The simulator takes amplitudes, and has an 8-bit camera."""

    def __init__(
        self, simulator: Simulator, slm: LcdSettings, camera: OpenMvSettings, settle_s: float, stale_frames: int
    ) -> None:
        self.simulator, self.exposures, self._settle_s = simulator, 0, settle_s
        self._panel = St7735r(slm.tab) if slm.panel == "st7735r" else Pcd8544()
        self._grid, self._region = slm.grid(PANELS[slm.panel][0]), camera.grid(VGA)
        self._roles = {str(getattr(slm.pins, role)).encode(): role for role in ("cs", "dc", "reset")}
        self._high = dict.fromkeys(self._roles.values(), True)
        self._from = self._to = np.zeros(slm.shape, np.float32)
        self._changed_at, self._lock = 0.0, threading.Lock()
        self._late: deque[Array] = deque([np.zeros(camera.shape, np.uint8)] * stale_frames)
        self._began = time.perf_counter()
        self._sensor = np.zeros(VGA, np.uint8)
        simulator.acquire(self._to[None] + 0.5)  # loads the kernels now, and not during an exposure
        simulator.acquire(self._to[None])

    def answer(self, kind: bytes, data: bytes, reply: Callable[[bytes], None]) -> None:
        if kind == b"?":
            reply(self._roles.get(data, "").encode())
        elif kind == b"W":
            with self._lock:  # a board does not wait while its panel decodes, but no exposure may begin before that
                now = time.perf_counter()
                reply(b"")
                self._from, self._to, self._changed_at = self._glass(now), self._drive_panel(data), now
        else:
            reply(self._expose(*struct.unpack("<5If", data)))

    def _drive_panel(self, events: bytes) -> Array:
        """The mean amplitude of each segment after these pin changes and SPI bytes."""
        at = 0
        while at < len(events):
            kind, size = struct.unpack_from("<cI", events, at)
            data, at = events[at + 5 : at + 5 + size], at + 5 + size
            if kind != b"B":
                self._high[self._roles.get(data, "")] = kind == b"H"
            elif not self._high["cs"]:
                (self._panel.data if self._high["dc"] else self._panel.command)(data)
            if not self._high["reset"]:
                self._panel.reset()
        self._panel.deselect()
        (rows, columns), (height, width) = self._grid.shape, self._grid.cell
        sums = self._panel.glass(self._grid.area).reshape(rows, height, -1).sum(1).reshape(rows, columns, width).sum(2)
        return np.asarray(sums / (height * width))

    def _glass(self, now: float) -> Array:
        """The crystal turns at a steady rate, and is done after ``settle_s``."""
        elapsed = now - self._changed_at
        if elapsed >= self._settle_s:
            return self._to
        return np.asarray(self._from + (self._to - self._from) * (elapsed / self._settle_s))

    def _expose(self, x: int, y: int, width: int, height: int, exposure_us: int, gain_db: float) -> bytes:
        with self._lock:
            began = time.perf_counter()
            pattern = self._glass(began).clip(0, 1)
        self.simulator.exposure_s, self.simulator.clock_s = exposure_us / 1e6, began - self._began
        self._late.append(self.simulator.acquire(pattern[None])[0])
        frame, black = self._late.popleft(), self.simulator.black_level
        if gain_db:
            frame = np.rint(black + (frame - black) * 10 ** (gain_db / 20)).clip(0, 255)
        self._sensor[self._region.area] = frame
        self.exposures += 1
        wait_until(began + exposure_us / 1e6)
        return self._sensor[y : y + height, x : x + width].tobytes()
