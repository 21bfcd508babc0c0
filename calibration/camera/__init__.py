"""Photon transfer after EMVA 1288: a camera's gain follows from how its noise grows with the light.

The standard takes a flat field at many levels. Speckle holds many levels in each frame, so here pixels are sorted
by their mean into bins, and each bin is one point of the curve. Flat fields go through the same steps.

`measuring` takes the frames, `scenes` reduces them to means and variances, `darkness`, `transfer` and `response` fit
those, and `analysis` keeps only the figures that can be trusted.
"""

from calibration.camera.analysis import CameraReport, analyse_camera
from calibration.camera.measuring import measure_camera
from calibration.camera.scenes import Exposures

__all__ = ["CameraReport", "Exposures", "analyse_camera", "measure_camera"]
