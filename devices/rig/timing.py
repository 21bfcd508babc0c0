"""What the two ways of taking frames have in common: stepped, and triggered."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Protocol

import numpy as np

from devices.rig.interfaces import LinkCounts, OnABoard
from devices.rig.lag import measure_lag
from devices.rig.panel import Panel
from devices.rig.sensor import Sensor
from optics.backend import Backend, Block
from optics.capability import offered
from optics.patterns import random_patterns
from optics.rows import Array, Rows

_LAG_EXPOSURES = (1, 1 / 50, 50)  # times the rig's own, in case that is blinding or too dim


class Controls(Backend, Protocol):
    """What a timing reads of its rig, anew for each block."""

    settle_s: float

    @property
    def effective_exposure_s(self) -> float: ...


class Timing(ABC):
    """Takes the frames. One worker thread carries on between the steps of a stream, while the caller stores them.

    Callers hold the rig's lock. To touch a device themselves, they first `wait_for_worker`.
    """

    settling_waits_s: tuple[float, ...]
    """The values of ``settle_s`` that are worth trying."""

    def __init__(self, panel: Panel, sensor: Sensor, rig: Controls) -> None:
        self.panel = panel
        self.sensor = sensor
        self.rig = rig
        self._worker = ThreadPoolExecutor(1, "specklekit-rig")
        self._last_job: Future[Any] | None = None

    @abstractmethod
    def blocks(self, indices: Rows, start: int) -> Iterator[Block]:
        """The frames of ``indices[start:]``, with the Unix time at which each exposure ended."""

    @property
    @abstractmethod
    def lag_frames(self) -> int:
        """The frames that are dropped before each one that is kept."""

    @abstractmethod
    def _burst(self, indices: Array, exposure_s: float) -> Array:
        """`BURST` frames of one pattern, none of them dropped for lag."""

    def measure_lag(self) -> int | None:
        """How many frames late the camera is, or None if there is no light to tell by."""
        lit = random_patterns(self.rig, 1)[0]
        pair = self.panel.indices(np.stack([np.zeros_like(lit), lit]))
        exposures = np.clip(np.multiply(_LAG_EXPOSURES, self.rig.effective_exposure_s), *self.sensor.exposure_range_s)
        for exposure_s in dict.fromkeys(exposures.tolist()):
            lag = self._lag_at(pair, exposure_s)
            if lag is not None:
                return lag
        return None

    def _lag_at(self, pair: Array, exposure_s: float) -> int | None:
        return measure_lag(lambda which: self._burst(pair[which], exposure_s))

    def links(self) -> list[LinkCounts]:
        devices = (offered(device, OnABoard) for device in (self.panel.slm, self.sensor.camera))
        return [device.board for device in devices if device is not None]

    def set_exposure(self, seconds: float) -> None:
        self.wait_for_worker()
        self.sensor.set_exposure(seconds)

    def use_greys(self, greys: Array) -> None:
        self.wait_for_worker()
        self.panel.use_greys(greys)

    def wait_for_worker(self) -> None:
        """If its job failed, the stream that the job belongs to says so."""
        if self._last_job is not None:
            wait([self._last_job])

    def close(self) -> None:
        """Call this before the devices close, so that none closes under the worker."""
        self._worker.shutdown()

    def _submit[Result](self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future = self._worker.submit(job, *arguments)
        self._last_job = future
        return future
