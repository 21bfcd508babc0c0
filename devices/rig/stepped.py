"""One pattern at a time: show it, let it settle, expose. The frame is read while the next pattern goes up."""

import itertools
import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np

from devices.rig.clock import wait_until
from devices.rig.lag import BURST, differ
from devices.rig.panel import Panel
from devices.rig.sensor import Sensor
from devices.rig.timing import Controls, Timing
from optics.backend import Block
from optics.rows import Array, Rows, block_rows, blocks
from optics.simulator.detector import mean_frame

log = logging.getLogger(__name__)

_LAG_SETTLE_S = 0.3  # so that a slow panel is not taken for a late camera


class Stepped(Timing):
    """The lag is measured before the first frame, and again whenever there is reason to doubt it.

    One reason is a fault of the camera, which may leave a late frame in its queue. The other is light that comes
    after a measurement in the dark. Until then each frame is the end of a whole burst, which suits any lag.
    """

    settling_waits_s = (0.0, 0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75)

    def __init__(self, panel: Panel, sensor: Sensor, rig: Controls) -> None:
        super().__init__(panel, sensor, rig)
        self._showing: Array | None = None
        self._shown_at = 0.0
        self._lag = sensor.settings.lag_frames
        self._must_measure = self._lag is None
        self._last_burst: Array | None = None
        self._signs_of_light = 0

    def blocks(self, indices: Rows, start: int) -> Iterator[Block]:
        size = block_rows(math.prod(indices.shape[1:]))
        patterns = (pattern for rows in blocks(indices.shape[0], size, start) for pattern in indices[rows])
        reading: Future[Block] | None = None
        for pattern, following in itertools.pairwise(itertools.chain(patterns, [None])):
            assert pattern is not None
            earlier = reading.result() if reading else None
            try:
                reading = self._capture(pattern, following)
            finally:  # handed over while the next frame is being read, or before the fault that stopped it is raised
                if earlier:
                    yield earlier
        if reading:
            yield reading.result()

    @property
    def lag_frames(self) -> int:
        if self._must_measure:
            self._renew_lag()
        return BURST - 1 if self._lag is None else self._lag

    def use_greys(self, greys: Array) -> None:
        super().use_greys(greys)
        self._showing = None

    def _renew_lag(self) -> None:
        measured = self.measure_lag()
        given = self.sensor.settings.lag_frames
        self._lag = measured if given is None else max(given, measured or 0)
        self._must_measure = False
        log.info("the camera's lag is %s", "unknown, for want of light" if measured is None else f"{measured} frames")

    def _capture(self, pattern: Array, following: Array | None) -> Future[Block]:
        """Expose a pattern, start reading its frame, and meanwhile show the following one."""
        self.wait_for_worker()
        lag = self.lag_frames
        self._prepare(pattern, self.rig.effective_exposure_s, self.rig.settle_s)
        dropped = [self._take() for _ in range(lag)]
        averaged = [self._take() for _ in range(self.sensor.settings.average - 1)]
        with self._doubting_lag_on_a_fault():
            self.sensor.camera.expose()
        reading = self._submit(self._finish, dropped, averaged, time.time())
        if following is not None:
            self._show(following)
        return reading

    def _finish(self, dropped: list[Array], averaged: list[Array], ended: float) -> Block:
        frame = self._read()
        if self._lag is None:
            self._look_for_light(np.stack([*dropped, frame]))
        if averaged:
            frame = mean_frame([*averaged, frame], self.sensor.saturation)
        return Block(frame[None], np.array([ended]))

    def _look_for_light(self, burst: Array) -> None:
        if self._last_burst is not None and differ(self._last_burst, burst):
            self._signs_of_light += 1
            # At the 1st, 2nd, 4th... sign, so that light which is too faint to measure by costs little time.
            self._must_measure |= self._signs_of_light.bit_count() == 1
        self._last_burst = burst

    def _burst(self, indices: Array, exposure_s: float) -> Array:
        self._prepare(indices, exposure_s, max(self.rig.settle_s, _LAG_SETTLE_S))
        return np.stack([self._take() for _ in range(BURST)])

    def _prepare(self, indices: Array, exposure_s: float, settle_s: float) -> None:
        """Return once an exposure that begins now would be right."""
        self.set_exposure(exposure_s)
        self._show(indices)  # up already, unless it is the first, or the rig was used while the stream was paused
        while self.sensor.unsure_frames:
            self._take()
            self.sensor.unsure_frames -= 1
        wait_until(self._shown_at + settle_s)

    def _show(self, indices: Array) -> None:
        if self._showing is indices or (self._showing is not None and np.array_equal(self._showing, indices)):
            return
        self._showing = None  # in case this fails half-way
        self.panel.slm.show(self.panel.pictures(indices[None])[0])
        self._showing = indices
        self._shown_at = time.perf_counter()

    def _take(self) -> Array:
        with self._doubting_lag_on_a_fault():
            self.sensor.camera.expose()
        return self._read()

    def _read(self) -> Array:
        with self._doubting_lag_on_a_fault():
            frame = self.sensor.camera.read()
        return np.asarray(self.sensor.counts(self.sensor.cut(frame)[None])[0])

    @contextmanager
    def _doubting_lag_on_a_fault(self) -> Iterator[None]:
        try:
            yield
        except BaseException:  # Ctrl-C in a notebook leaves a frame behind too
            self._must_measure = True
            raise
