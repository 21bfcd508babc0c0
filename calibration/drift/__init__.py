"""How long the medium keeps its speckle, and how steady the laser is.

The same patterns are looked at again and again. `looks` reduces each look to its fine detail and its power,
`measuring` takes the looks from a bench, a recording or a file, and `analysis` compares them.
"""

from calibration.drift.analysis import MOVED_BELOW, DriftReport
from calibration.drift.measuring import measure_drift, recorded_drift, series_drift

__all__ = ["MOVED_BELOW", "DriftReport", "measure_drift", "recorded_drift", "series_drift"]
