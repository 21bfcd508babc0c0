"""A DMD that is wired to a camera, in real time. The set-up's simulator carries the light between them."""

import time
from collections import deque
from typing import NamedTuple

import numpy as np

from devices.emulator.faults import TriggerFaults
from devices.errors import DeviceError
from devices.rig.clock import wait_until
from optics.rows import Array
from optics.simulator.simulator import Simulator

DMD_SHAPE = (768, 1024)
SENSOR_SHAPE = (1080, 1440)
CAPACITY = 1000
SHORTEST_PICTURE_S = 44e-6
FRAME_TIME_S = 5e-4
EXPOSURE_RANGE_S = (1e-5, 1.0)

_PICTURE_BYTES = DMD_SHAPE[0] * DMD_SHAPE[1] // 8
_LAST_COUNT = 65535  # as on GigE Vision, where 1 follows it
_FIRST_COUNT = 65000  # so that even a short run sees the counter wrap
_TRANSFER_S = 1e-3  # from the end of an exposure until the computer has its frame


class _Frame(NamedTuple):
    arrives_at: float
    counter: int
    pixels: Array


class TriggeredPair:
    """The two devices behind their drivers. Pictures come as the state of each segment.

    A pulse is ignored if the camera is still busy, or by chance. A frame is lost by chance, after it was counted.
    """

    def __init__(self, simulator: Simulator, faults: TriggerFaults, frame_time_s: float) -> None:
        self.simulator = simulator
        self.frame_time_s = frame_time_s
        self.exposures = 0
        self.ignored = 0
        self.lost = 0
        self._faults = faults
        self._random = np.random.default_rng(0)
        self._began = time.perf_counter()
        self._loaded = np.zeros((1, *simulator.input_shape), np.uint8)
        self._plays_until = 0.0
        self._exposure_s = 1e-3
        self._armed = False
        self._counter = _FIRST_COUNT
        self._queue: deque[_Frame] = deque()
        self._light(self._loaded)  # loads the kernels now, and not during a sequence

    def load(self, patterns: Array) -> None:
        if len(patterns) > CAPACITY:
            raise DeviceError(f"the DMD holds {CAPACITY} pictures, and was sent {len(patterns)}")
        wait_until(self._plays_until)  # the memory is locked while it plays
        wait_until(time.perf_counter() + len(patterns) * _PICTURE_BYTES / self._faults.bytes_per_s)
        self._loaded = patterns

    def play(self, period_s: float) -> None:
        pulses = time.perf_counter() + max(period_s, SHORTEST_PICTURE_S) * np.arange(len(self._loaded) + 1)
        self._plays_until = pulses[-1]
        if not self._armed:
            return
        taken = self._pulses_taken(pulses[:-1])
        for picture, pixels in zip(taken, self._light(self._loaded[taken]), strict=True):
            self._counter = self._counter % _LAST_COUNT + 1
            if self._random.random() < self._faults.lost_rate:
                self.lost += 1
                continue
            self._queue.append(_Frame(pulses[picture] + self._exposure_s + _TRANSFER_S, self._counter, pixels))
        self.exposures += len(taken)

    def set_exposure(self, seconds: float) -> float:
        self._exposure_s = float(np.clip(round(seconds, 6), *EXPOSURE_RANGE_S))
        return self._exposure_s

    def expose(self) -> Array:
        """One frame of the last picture that was loaded, on a trigger by software."""
        ends_at = time.perf_counter() + self._exposure_s
        frame = self._light(self._loaded[-1:])[0]
        self.exposures += 1
        wait_until(ends_at)
        return np.asarray(frame)

    def arm(self) -> None:
        self._armed = True

    def fetch(self, timeout_s: float) -> list[_Frame]:
        """All that have arrived, after waiting for the first."""
        give_up = time.perf_counter() + timeout_s
        wake_at = min(self._queue[0].arrives_at, give_up) if self._queue else give_up
        time.sleep(max(0.0, wake_at - time.perf_counter()))
        now = max(wake_at, time.perf_counter())
        arrived = []
        while self._queue and self._queue[0].arrives_at <= now:
            arrived.append(self._queue.popleft())
        return arrived

    def disarm(self) -> None:
        self._armed = False
        self._queue.clear()

    def _pulses_taken(self, pulses: Array) -> list[int]:
        rounding_s = 1e-7
        busy_s = max(self._exposure_s, self.frame_time_s) - rounding_s
        free_at = 0.0
        taken = []
        for picture, moment in enumerate(pulses.tolist()):
            if moment >= free_at and self._random.random() >= self._faults.ignored_rate:
                taken.append(picture)
                free_at = moment + busy_s
        self.ignored += len(pulses) - len(taken)
        return taken

    def _light(self, patterns: Array) -> Array:
        self.simulator.exposure_s = self._exposure_s
        self.simulator.clock_s = time.perf_counter() - self._began
        return self.simulator.acquire(patterns)
