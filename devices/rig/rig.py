"""Any SLM and camera, joined into a backend."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from devices.rig.findings import lag_finding, link_finding, settling_finding
from devices.rig.interfaces import Amplifies, Closable
from devices.rig.panel import Panel
from devices.rig.sensor import Sensor
from devices.rig.settings import CameraSettings, SLMSettings, driver_name
from devices.rig.stepped import Stepped
from devices.rig.triggered import Triggered
from optics.backend import Block, Closing
from optics.capability import offered
from optics.description import Description
from optics.rows import Array, LazyRows, Rows, as_rows
from optics.selftest import Finding
from optics.sharing import ExposureControl, in_turns, turn_at
from optics.validation import check_pattern_shape, checked_patterns

_SLM_MEMBERS = {
    "software": ("shape", "levels", "show"),
    "hardware": ("shape", "levels", "capacity", "load", "play"),
}
_CAMERA_MEMBERS = {
    "software": ("shape", "bit_depth", "set_exposure", "expose", "read"),
    "hardware": ("shape", "bit_depth", "set_exposure", "arm", "fetch", "disarm"),
}
_LOCAL_KEYS = {"port", "timeout_s"}  # these may change between runs on one bench


class Rig(ExposureControl, Closing):
    """Joins the geometry, `Panel` and `Sensor`, to a timing, `Stepped` or `Triggered`, so that drivers stay thin.

    Attributes
    ----------
    slm, camera
        The drivers.
    settle_s
        Seconds between showing a pattern and exposing it.
    """

    def __init__(self, slm: SLMSettings, camera: CameraSettings) -> None:
        self._slm_settings = slm
        self._camera_settings = camera
        self.input_shape = slm.shape
        self.frame_shape = camera.shape
        self.modulation = slm.modulation
        self.black_level = camera.black_level or 0.0
        self.exposure_s = camera.exposure_s
        self._is_triggered = camera.trigger == "hardware"
        # The default suits a liquid crystal. A sequence's pulse says that its picture is up.
        self.settle_s = 0.0 if self._is_triggered and "settle_s" not in slm.model_fields_set else slm.settle_s

        with ExitStack() as opened:
            self.slm = slm.open()
            _adopt(opened, self.slm, _SLM_MEMBERS, camera.trigger)
            self.camera = camera.open()
            _adopt(opened, self.camera, _CAMERA_MEMBERS, camera.trigger)

            self._panel = Panel(self.slm, slm)
            self._sensor = Sensor(self.camera, camera, self)
            self.bit_depth: int | None = self._sensor.bit_depth
            self.exposure_range_s = self._sensor.exposure_range_s
            self._timing = (Triggered if self._is_triggered else Stepped)(self._panel, self._sensor, self)
            opened.callback(self._timing.close)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def __getstate__(self) -> None:
        raise TypeError("a rig cannot be copied or sent to another process: use n_jobs=1")

    @property
    def effective_exposure_s(self) -> float:
        """The chosen exposure. While there is none, the usual one, or the nearest to it that the camera has."""
        shortest, longest = self.exposure_range_s
        return self.exposure_s or min(max(super().effective_exposure_s, shortest), longest)

    @property
    def lag_frames(self) -> int:
        """The frames that are dropped before each one that is kept."""
        with turn_at(self):
            return self._timing.lag_frames

    def acquire(self, patterns: ArrayLike) -> Array:
        shown = checked_patterns(patterns, self.input_shape, self.modulation)
        frames = np.empty((len(shown), *self.frame_shape), self._sensor.dtype)
        filled = 0
        with turn_at(self):
            for block in self.stream(shown):
                frames[filled : filled + len(block.frames)] = block.frames
                filled += len(block.frames)
        return frames

    def stream(self, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
        """A frame or a load at a time, with the Unix time at which each exposure ended."""
        patterns = as_rows(patterns)
        check_pattern_shape(patterns.shape, self.input_shape)

        def indices(first: int, stop: int) -> Array:
            return self._panel.indices(checked_patterns(patterns[first:stop], self.input_shape, self.modulation))

        return in_turns(self, self._timing.blocks(LazyRows(patterns.shape, indices), start))

    @contextmanager
    def raw_greys(self) -> Iterator[int]:
        """Set the grey table aside, and yield the panel's number of greys G. The phase 2π g / G then shows grey g."""
        with turn_at(self):
            usual_settings = self._slm_settings
            usual_greys = self._panel.greys
            levels = int(self.slm.levels)
            try:
                self._slm_settings = usual_settings.model_copy(update={"grey_table": None, "levels": None})
                self._timing.use_greys(np.arange(levels).astype(usual_greys.dtype))
                yield levels
            finally:
                self._slm_settings = usual_settings
                self._timing.use_greys(usual_greys)

    def describe(self) -> Description:
        amplifier = offered(self.camera, Amplifies)
        with turn_at(self):
            self._timing.set_exposure(self.effective_exposure_s)
            return dataclasses.replace(
                Description.of(self),
                saturation=self._sensor.saturation,
                dtype=self._sensor.dtype.name,
                exposure_s=self._sensor.exposure_s,
                setup=self._resolved_setup(),
                levels=len(self._panel.greys),
                grey_table=self._slm_settings.grey_table,
                segment_px=self._panel.grid.cell,
                slm_origin=self._panel.grid.origin,
                camera_origin=self._sensor.region.origin,
                gain_db=None if amplifier is None else float(amplifier.analogue_gain_db),
                average=self._camera_settings.average,
            )

    def self_test(self, exposure_s: float | None) -> list[Finding]:
        """The links, the camera's lag and the panel's settling, at an exposure that suits half-lit patterns."""
        timing = self._timing
        with turn_at(self):
            own_exposure_s = self.exposure_s
            self.exposure_s = exposure_s or own_exposure_s
            try:
                lag = lag_finding(timing.measure_lag(), timing.lag_frames, triggered=self._is_triggered)
                # Frames that are dark or mispaired say nothing about the panel.
                settling = [settling_finding(self, timing.settling_waits_s)] if lag.passed else []
            finally:
                self.exposure_s = own_exposure_s
        return [*map(link_finding, timing.links()), lag, *settling]

    def _resolved_setup(self) -> dict[str, Any]:
        slm = self._slm_settings.model_dump(mode="json", exclude_none=True, exclude=_LOCAL_KEYS)
        slm["settle_s"] = self.settle_s
        slm["segment_px"] = list(self._panel.grid.cell)
        slm["origin"] = list(self._panel.grid.origin)
        camera = self._camera_settings.model_dump(mode="json", exclude_none=True, exclude=_LOCAL_KEYS)
        camera["exposure_s"] = self.effective_exposure_s
        camera["origin"] = list(self._sensor.region.origin)
        return {"slm": slm, "camera": camera}


def _adopt(opened: ExitStack, device: object, members: dict[str, tuple[str, ...]], trigger: str) -> None:
    """Have the device closed with the rig, and refuse one that cannot work with this trigger."""
    if (closable := offered(device, Closable)) is not None:
        opened.callback(closable.close)
    if missing := [name for name in members[trigger] if not hasattr(device, name)]:
        purpose = ', which camera.trigger = "hardware" needs' if trigger == "hardware" else ""
        raise ValueError(f"the driver {driver_name(device)} lacks {', '.join(missing)}{purpose}")
