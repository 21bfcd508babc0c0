"""OpenMV's ``csi``, for the emulated sensor. On the older firmware it does not exist."""

import os

from imager import CSI, GRAYSCALE, IOCTL_SET_TRIGGERED_MODE, VGA

__all__ = ["CSI", "GRAYSCALE", "IOCTL_SET_TRIGGERED_MODE", "VGA"]

if os.getenv("BENCH_CAMERA_MODULE") != "csi":
    raise ImportError("no module named 'csi'")
