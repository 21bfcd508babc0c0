"""OpenMV's older ``sensor``: the same sensor, behind functions."""

from imager import CSI, GRAYSCALE, IOCTL_SET_TRIGGERED_MODE, VGA

__all__ = ["GRAYSCALE", "IOCTL_SET_TRIGGERED_MODE", "VGA"]

_sensor = CSI()
reset, snapshot, ioctl = _sensor.reset, _sensor.snapshot, _sensor.ioctl
set_pixformat, set_framesize, set_windowing = _sensor.pixformat, _sensor.framesize, _sensor.window
set_auto_gain, set_auto_exposure, set_framebuffers = _sensor.auto_gain, _sensor.auto_exposure, _sensor.framebuffers
get_gain_db, get_exposure_us = _sensor.gain_db, _sensor.exposure_us
