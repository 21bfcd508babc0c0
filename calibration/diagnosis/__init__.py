"""One diagnosis for every check: direct tests of what the model z = |Mx|² assumes, one assumption a file.

`probe` makes the patterns, `shots` holds their frames, and `sample` clears those of bad pixels and frames. `examine`
then runs `paired`, `still`, `light`, `linear`, `evenly_lit` and `interfering` in turn, and `live` adds `exposure`.
"""

from calibration.diagnosis.live import diagnose
from calibration.diagnosis.report import Diagnosis

__all__ = ["Diagnosis", "diagnose"]
