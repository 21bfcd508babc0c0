"""From what a camera sends to checked counts, and the camera's exposure."""

import numpy as np
from numpy.typing import ArrayLike

from devices.errors import DeviceError
from devices.rig.exposure_range import find_exposure_range
from devices.rig.interfaces import Camera, Crops
from devices.rig.settings import CameraSettings
from optics.backend import Backend
from optics.capability import offered
from optics.rows import Array
from optics.validation import as_stored, checked_frames

EXPOSURE_LAG = 6
"""Frames that are thrown away after a change of exposure. Sensors take one to three to apply it."""

_EXPOSURE_TOLERANCE = 0.1
_ROW_TIME_S = 5e-5  # sensors count an exposure in rows, of some 30 µs each


class Sensor:
    """A camera with its region.

    ``exposure_s`` is what the camera says that it took, and ``unsure_frames`` counts those still to come that may
    have an older exposure. Whoever takes frames throws those away.
    """

    def __init__(self, camera: Camera, settings: CameraSettings, rig: Backend) -> None:
        self.camera = camera
        self._rig = rig
        self.settings = settings
        self.region = settings.grid(camera.shape)
        self.bit_depth = int(camera.bit_depth)
        top_count = 2**self.bit_depth - 1
        self.saturation = settings.saturation or top_count
        if not (settings.black_level or 0) < self.saturation < top_count + 1:
            raise ValueError(f"camera: black_level must be below saturation, and that below {top_count + 1}")
        self.dtype = np.dtype(np.float32 if settings.average > 1 else np.min_scalar_type(top_count))

        self._sent_shape = tuple(camera.shape)
        self._kept = self.region.area
        if (cropping := offered(camera, Crops)) is not None:
            cropping.crop(self.region)
            self._sent_shape = self.region.shape
            self._kept = (slice(None), slice(None))

        self.exposure_range_s = find_exposure_range(camera)
        self.asked_s: float | None = None
        self.exposure_s = 0.0
        self.unsure_frames = 0

    def set_exposure(self, seconds: float) -> None:
        """Call this only while no frame is being taken."""
        if seconds == self.asked_s:
            return
        self.asked_s = None
        self.unsure_frames = EXPOSURE_LAG
        try:
            self.exposure_s = float(self.camera.set_exposure(seconds))
        except Exception as error:  # a maker's library raises anything
            raise self._refusal(seconds, f"failed: {error}") from error
        if not abs(self.exposure_s - seconds) <= _EXPOSURE_TOLERANCE * seconds + _ROW_TIME_S:
            raise self._refusal(seconds, f"set {self.exposure_s:g} s")
        self.asked_s = seconds

    def _refusal(self, seconds: float, outcome: str) -> Exception:
        shortest, longest = self.exposure_range_s
        text = f"the camera was asked for an exposure of {seconds:g} s, and {outcome}"
        if shortest <= seconds <= longest:
            return DeviceError(text)
        return ValueError(f"{text}; choose camera.exposure_s from {shortest:.3g} to {longest:.3g}, or leave it out")

    def cut(self, frame: ArrayLike) -> Array:
        """The region of a frame, as a copy, since a driver may reuse its buffer."""
        frame = np.asarray(frame)
        if frame.shape != self._sent_shape:
            raise DeviceError(f"the camera gave a frame of shape {frame.shape}, not {self._sent_shape}")
        return frame[self._kept].copy()

    def counts(self, regions: Array) -> Array:
        """(n, *frame_shape) values as they are stored. What this camera cannot have counted is refused."""
        if self.settings.bit_shift:
            regions = regions >> self.settings.bit_shift
        return as_stored(checked_frames(regions, len(regions), self._rig), self.dtype)
