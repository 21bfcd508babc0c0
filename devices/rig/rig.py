"""Any SLM and camera, joined into a backend."""

import dataclasses
import itertools
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from devices.errors import DeviceError
from devices.rig.clock import wait_until
from devices.rig.interfaces import CameraSettings, SLMSettings
from devices.rig.lag import BURST, count_stale
from optics.backend import Block, Closing
from optics.description import Description
from optics.patterns import level_index, random_patterns
from optics.rows import Array, Rows, as_rows, block_rows, blocks
from optics.sharing import ExposureControl, in_turns, turn_at
from optics.simulator.detector import mean_frame
from optics.validation import as_stored, check_pattern_shape, checked_frames, checked_patterns

_ASSUMED_LAG = 4  # where there is no light to measure it by: the most that a camera library is known to hold
_LAG_SETTLE_S = 0.3  # so that a slow panel is not taken for a late camera


class Rig(ExposureControl, Closing):
    """Owns settling, exposure, region, averaging, macro-pixels and the grey table, so that drivers stay thin.

    A frame is exposed only after its own pattern has settled. It is read while the next pattern goes up.
    """

    def __init__(self, slm: SLMSettings, camera: CameraSettings) -> None:
        self._slm_settings, self._camera_settings = slm, camera
        self.input_shape, self.frame_shape, self.modulation = slm.shape, camera.shape, slm.modulation
        self.settle_s, self.exposure_s, self.black_level = slm.settle_s, camera.exposure_s, camera.black_level or 0.0
        with ExitStack() as opened:
            self._reader = opened.enter_context(ThreadPoolExecutor(1))
            self.slm = slm.open()
            opened.callback(getattr(self.slm, "close", int))
            self.camera = camera.open()
            opened.callback(getattr(self.camera, "close", int))
            opened.callback(self._reader.shutdown)  # first, so that no port closes under a read
            self._arrange(self.slm, self.camera)
            self._opened = opened.pop_all()
        self._asked_s, self._actual_s, self._showing, self._settled_at = 0.0, 0.0, None, 0.0
        self._reading: Future[Block] | None = None

    def _arrange(self, slm: Any, camera: Any) -> None:
        self._grid, self._region = self._slm_settings.grid(slm.shape), self._camera_settings.grid(camera.shape)
        self._greys = self._slm_settings.greys(slm.levels, getattr(slm, "levels_per_turn", None))
        self.bit_depth: int | None = int(camera.bit_depth)
        self._saturation = self._camera_settings.saturation or 2**camera.bit_depth - 1
        if not self.black_level < self._saturation < 2**camera.bit_depth:
            raise ValueError(f"camera: black_level must be below saturation, and that below {2**camera.bit_depth}")
        self._dtype = "float32" if self._camera_settings.average > 1 else Description.of(self).dtype
        self.exposure_range_s = getattr(camera, "exposure_range_s", (1e-5, 1.0))
        if hasattr(slm, "arrange"):
            slm.arrange(self._grid, self._greys)
        if hasattr(camera, "crop"):
            camera.crop(self._region)

    def close(self) -> None:
        self._opened.close()

    def __getstate__(self) -> None:
        raise TypeError("a rig cannot be copied or sent to another process: use n_jobs=1")

    def describe(self) -> Description:
        with turn_at(self):
            self._set_exposure(self.effective_exposure_s)
            asked_s, actual_s = self._asked_s, self._actual_s
        local = {"port", "timeout_s"}  # these may change between runs on one bench
        slm, camera = (
            part.model_dump(mode="json", exclude_none=True, exclude=local)
            for part in (self._slm_settings, self._camera_settings)
        )
        slm |= {"settle_s": self.settle_s, "segment_px": list(self._grid.cell), "origin": list(self._grid.origin)}
        camera |= {"exposure_s": asked_s, "origin": list(self._region.origin)}
        return dataclasses.replace(
            Description.of(self),
            saturation=self._saturation,
            dtype=self._dtype,
            exposure_s=actual_s,
            setup={"slm": slm, "camera": camera},
            levels=len(self._greys),
            grey_table=self._slm_settings.grey_table,
            segment_px=self._grid.cell,
            slm_origin=self._grid.origin,
            camera_origin=self._region.origin,
            gain_db=camera.get("gain_db"),
            average=self._camera_settings.average,
        )

    def acquire(self, patterns: ArrayLike) -> Array:
        shown = checked_patterns(patterns, self.input_shape, self.modulation)
        frames = np.empty((len(shown), *self.frame_shape), self._dtype)
        for row, block in enumerate(self.stream(shown)):
            frames[row] = block.frames[0]
        return frames

    def stream(self, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
        """One frame at a time, with the Unix time at which its exposure ended."""
        return in_turns(self, self._steps(as_rows(patterns), start))

    def _steps(self, patterns: Rows, start: int) -> Iterator[Block]:
        check_pattern_shape(patterns.shape, self.input_shape)
        size = block_rows(math.prod(self.input_shape))
        checked = (
            checked_patterns(patterns[rows], self.input_shape, self.modulation)
            for rows in blocks(patterns.shape[0], size, start)
        )
        shown = (pattern for block in checked for pattern in self._indices(block))
        last: Future[Block] | None = None
        for pattern, following in itertools.pairwise(itertools.chain(shown, [None])):
            earlier = last
            if earlier and (fault := earlier.exception()):
                raise fault
            try:
                last = self._capture(pattern, following)
            finally:  # handed over while the next frame is being read, or before the fault that stopped it is raised
                if earlier:
                    yield earlier.result()
        if last:
            yield last.result()

    @cached_property
    def measured_lag(self) -> int | None:
        """How many frames late the camera is, or None if there is no light to tell by."""
        lit = random_patterns(self, 1)[0]
        pair = self._indices(np.stack([np.zeros_like(lit), lit]))

        def burst(which: int) -> Array:
            self._show(pair[which])
            time.sleep(max(self.settle_s, _LAG_SETTLE_S))
            return np.stack([self._take() for _ in range(BURST)])

        for factor in (1, 1 / 50, 50):
            self._set_exposure(float(np.clip(factor * self.effective_exposure_s, *self.exposure_range_s)))
            if (lag := count_stale(burst)) is not None:
                return lag
        return None

    @property
    def lag_frames(self) -> int:
        """The frames that are dropped before each one that is kept."""
        lag = self.measured_lag if self._camera_settings.lag_frames is None else self._camera_settings.lag_frames
        return _ASSUMED_LAG if lag is None else lag

    def _capture(self, pattern: Any, following: Array | None) -> Future[Block]:
        """Expose a pattern, start reading its frame, and meanwhile show the following one."""
        self._await_camera()
        lag, average = self.lag_frames, self._camera_settings.average
        self._set_exposure(self.effective_exposure_s)
        self._show(pattern)  # up already, unless it is the first, or the rig was used while the stream was paused
        wait_until(self._settled_at)
        for _ in range(lag):
            self._take()
        frames = [self._take() for _ in range(average - 1)]
        self.camera.expose()
        reading = self._reading = self._reader.submit(self._block, frames, time.time())
        if following is not None:
            self._show(following)
        return reading

    def _block(self, earlier: list[Array], ended: float) -> Block:
        frame = mean_frame([*earlier, self._read()], self._saturation) if earlier else self._read()
        return Block(frame[None], np.array([ended]))

    def _indices(self, patterns: Array) -> Array:
        return level_index(patterns, self.modulation, len(self._greys))

    def _show(self, indices: Any) -> None:
        if self._showing is indices or np.array_equal(self._showing, indices):  # type: ignore[arg-type]
            return
        self._showing, image = None, indices
        if not hasattr(self.slm, "arrange"):
            image = np.full(self.slm.shape, self._greys[0])
            image[self._grid.area] = self._greys[indices].repeat(self._grid.cell[1], 1).repeat(self._grid.cell[0], 0)
        self.slm.show(image)
        self._showing, self._settled_at = indices, time.perf_counter() + self.settle_s

    def _set_exposure(self, seconds: float) -> None:
        if seconds == self._asked_s:
            return
        self._await_camera()
        self._asked_s, self._actual_s = 0.0, float(self.camera.set_exposure(seconds))
        if not abs(self._actual_s - seconds) <= 0.1 * seconds + 5e-5:  # sensors count in rows of some 30 µs
            raise DeviceError(f"the camera was asked for an exposure of {seconds:g} s, and set {self._actual_s:g} s")
        self._take()  # a sensor applies a new exposure one frame late
        self._asked_s = seconds

    def _await_camera(self) -> None:
        """Wait for the frame that is being read. If that failed, the stream that it belongs to says so."""
        if self._reading:
            self._reading.exception()

    def _take(self) -> Array:
        self.camera.expose()
        return self._read()

    def _read(self) -> Array:
        frame = np.asarray(self.camera.read())
        if not hasattr(self.camera, "crop"):
            if frame.shape != tuple(self.camera.shape):
                raise DeviceError(f"the camera gave a frame of shape {frame.shape}, not {tuple(self.camera.shape)}")
            frame = frame[self._region.area]
        if self._camera_settings.bit_shift:
            frame = frame >> self._camera_settings.bit_shift
        frame = checked_frames(frame[None], 1, self)[0]
        return as_stored(frame, self._dtype).copy()  # a driver may reuse its buffer
