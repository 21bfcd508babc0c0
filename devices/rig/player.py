"""Playing one load of pictures until every frame of it is proved to be there."""

import logging
import threading
import time
from dataclasses import dataclass

import numpy as np

from devices.errors import DeviceError
from devices.rig.interfaces import DelaysTrigger, Paced, SequenceSLM, TakesBits, TriggeredCamera
from devices.rig.pace import TELLING_LOAD, Pace
from devices.rig.pairing import pairing_fault
from devices.rig.sensor import Sensor
from optics.backend import Block
from optics.capability import offered
from optics.rows import Array

log = logging.getLogger(__name__)

LONGEST_LOAD_S = 5.0
"""So that a run reports progress, stops when it is asked to, and loses little to a fault."""

_GAP_S = 1e-5  # between the end of an exposure and the next pulse
_FIRST_FRAME_S = 1.0  # allowed for a sequence to start, and for its first frame to arrive
_LATE_FRAME_S = 0.1  # allowed for each later frame, beyond the time that the rest of the load takes
_SLOW_LINK = 3  # and this many times the longest wait so far
_MOST_FAILURES = 20  # in a row. Halving takes the largest load down to one picture in 12
_MOST_SILENT_LOADS = 3  # in a row, with no frame at all
_MOST_SILENT_PULSES = 10  # in those together, since a load of one picture may be silent by chance
_MOST_LEFTOVERS = 10_000
_RUNS_FREE = "the camera gives frames without pulses: turn its trigger mode on, and check the trigger line for noise"


@dataclass(frozen=True)
class _Take:
    """What came back from one play."""

    frames: list[Array]
    timestamps: Array
    fault: str | None
    too_fast: bool


class Player:
    """Only the rig's worker thread calls this. With ``packed``, pictures hold eight pixels in a byte.

    Like a serial link, it counts its ``requests``, which are plays, and its ``retries``.
    """

    def __init__(self, slm: SequenceSLM, camera: TriggeredCamera, sensor: Sensor) -> None:
        self._slm = slm
        self._camera = camera
        self._sensor = sensor
        bits = offered(slm, TakesBits) if slm.levels == 2 else None
        self.packed = bits is not None
        self._load = slm.load if bits is None else bits.load_bits
        self._delaying = offered(camera, DelaysTrigger)
        self._delay_s: float | None = None
        self._paces: dict[float, Pace] = {}
        self._failures = 0
        self._silent_loads: list[int] = []
        self.name = "trigger"
        self.requests = 0
        self.retries = 0
        self.stopping = threading.Event()

    def frames_of(self, pictures: Array, exposure_s: float, settle_s: float) -> Block:
        """One frame for each picture. A load that fails is played again in halves, since they fail less often."""
        self._failures = 0
        self._silent_loads.clear()
        pace = self._adjust(exposure_s, settle_s)
        while self._sensor.unsure_frames:
            lead_in = pictures[:1].repeat(min(TELLING_LOAD, self._slm.capacity), axis=0)
            thrown_away = len(self._play(lead_in, pace).frames)
            self._sensor.unsure_frames = max(0, self._sensor.unsure_frames - thrown_away)

        frames: list[Array] = []
        timestamps = []
        size = len(pictures)
        while len(frames) < len(pictures):
            size = max(1, min(size, int(LONGEST_LOAD_S / pace.safe_s)))
            part = pictures[len(frames) : len(frames) + size]
            take = self._play(part, pace)
            if take.fault is None:
                frames += take.frames
                timestamps.append(take.timestamps)
            elif not take.too_fast:
                size = len(part) // 2
        return Block(self._sensor.counts(np.stack(frames)), np.concatenate(timestamps))

    def _adjust(self, exposure_s: float, settle_s: float) -> Pace:
        self._sensor.set_exposure(exposure_s)
        if self._delaying is not None and settle_s != self._delay_s:
            self._delaying.set_trigger_delay(settle_s)
            self._delay_s = settle_s
        stated = [offered(device, Paced) for device in (self._slm, self._camera)]
        period_s = max(
            settle_s + self._sensor.exposure_s + _GAP_S,
            self._sensor.settings.frame_time_s or 0,
            *(device.shortest_period_s() for device in stated if device is not None),
        )
        return self._paces.setdefault(period_s, Pace(period_s))

    def _play(self, pictures: Array, pace: Pace) -> _Take:
        count = len(pictures)
        period_s = pace.period_s(count)
        self._stop_if_closing()
        self._load(pictures)
        self._camera.arm(count)
        try:
            self._drop_leftovers()
            unix_time = time.time()
            began = time.perf_counter()
            self._slm.play(period_s)
            frames, counters = self._fetch(count, period_s)
            spacing_s = (time.perf_counter() - began) / count
            # A stray frame among these would have pushed the last picture's own frame behind them.
            if len(frames) == count and (surplus := self._camera.fetch(2 * min(spacing_s, period_s))) is not None:
                counters.append(surplus[1])
        finally:
            self._camera.disarm()
        fault = pairing_fault(counters, count)
        self._keep_count(fault, count, len(frames))
        timestamps = unix_time + spacing_s * np.arange(1, count + 1)
        return _Take(frames, timestamps, fault, too_fast=pace.learn(period_s, count, len(frames)))

    def _stop_if_closing(self) -> None:
        if self.stopping.is_set():
            raise DeviceError("the rig was closed while it played a sequence")

    def _drop_leftovers(self) -> None:
        """No pulse has been sent yet, so any frame that is waiting is an old one."""
        for _ in range(_MOST_LEFTOVERS):
            if self._camera.fetch(0.0) is None:
                return
        raise DeviceError(_RUNS_FREE)

    def _fetch(self, count: int, period_s: float) -> tuple[list[Array], list[int]]:
        """Frames and their counters, until all have come, or until the sequence must be over."""
        frames: list[Array] = []
        counters: list[int] = []
        grace_s = _FIRST_FRAME_S
        longest_wait_s = 0.0
        for missing in range(count, 0, -1):
            self._stop_if_closing()
            asked_at = time.perf_counter()
            fetched = self._camera.fetch(missing * period_s + grace_s)
            if fetched is None:
                break
            longest_wait_s = max(longest_wait_s, time.perf_counter() - asked_at)
            grace_s = _LATE_FRAME_S + _SLOW_LINK * longest_wait_s
            frame, counter = fetched
            frames.append(self._sensor.cut(frame))
            counters.append(int(counter))
        return frames, counters

    def _keep_count(self, fault: str | None, pictures: int, frames: int) -> None:
        """Give up once playing again does not help."""
        self.requests += 1
        self._silent_loads = [] if frames else [*self._silent_loads, pictures]
        self._failures = self._failures + 1 if fault else 0
        if fault is None:
            return
        self.retries += 1
        log.info("a load is played again, because %s", fault)
        if len(self._silent_loads) >= _MOST_SILENT_LOADS and sum(self._silent_loads) >= _MOST_SILENT_PULSES:
            raise DeviceError("the camera gives no frames: check the wire from the SLM to the camera's trigger line")
        if self._failures >= _MOST_FAILURES:
            raise DeviceError(
                f"{_MOST_FAILURES} loads in a row failed, the last because {fault}: "
                "check the camera's cable and its trigger line, or lengthen camera.frame_time_s"
            )
