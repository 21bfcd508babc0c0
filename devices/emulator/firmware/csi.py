"""OpenMV's ``csi``, for the emulated sensor. In firmware 4.6 and 4.7 it is only ``sensor`` under another name."""

import os

from sensor import *  # noqa: F403

if os.getenv("BENCH_CAMERA_MODULE") == "sensor":
    raise ImportError("no module named 'csi'")
if os.getenv("BENCH_CAMERA_MODULE") == "csi":
    from imager import CSI  # noqa: F401
