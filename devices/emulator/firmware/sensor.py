"""OpenMV's older ``sensor``: the same sensor, behind functions."""

import imager

BAYER = imager.BAYER
GRAYSCALE = imager.GRAYSCALE
HD = imager.HD
VGA = imager.VGA
IOCTL_SET_READOUT_WINDOW = imager.IOCTL_SET_READOUT_WINDOW
IOCTL_SET_TRIGGERED_MODE = imager.IOCTL_SET_TRIGGERED_MODE

_sensor = imager.CSI()
reset = _sensor.reset
snapshot = _sensor.snapshot
ioctl = _sensor.ioctl
set_pixformat = _sensor.pixformat
set_framesize = _sensor.framesize
set_windowing = _sensor.window
set_framebuffers = _sensor.framebuffers
set_auto_gain = _sensor.auto_gain
set_auto_exposure = _sensor.auto_exposure
set_auto_whitebal = _sensor.auto_whitebal
get_id = _sensor.cid
get_gain_db = _sensor.gain_db
get_exposure_us = _sensor.exposure_us
