"""A digital twin: the set-up of a simulator that has a bench's matrix, leaked light, gain, noise and flicker."""

from typing import Any

from calibration.camera import CameraReport
from calibration.drift import DriftReport
from calibration.matrix import MatrixReport
from calibration.report import NotApplicable
from optics.bench import Bench
from optics.description import Description

_MOST_FLICKER = 0.25  # that the simulator takes
_UNKNOWN_EXPOSURE_S = 1e-3  # for a bench whose exposure cannot be set, any one will do

Section = dict[str, Any]


def twin_setup(
    bench: Bench,
    matrix_file: str,
    matrix: MatrixReport | None,
    camera: CameraReport | None,
    drift: DriftReport | None,
    ceiling: float | None,
) -> dict[str, Section]:
    """The sections of the twin's set-up. Raises `NotApplicable` rather than build on a check that failed."""
    about = bench.describe()
    if matrix is None or not matrix.passed:
        raise NotApplicable("a twin needs a matrix that passed its check")
    if drift is not None and not drift.passed:
        raise NotApplicable("a twin needs a steady bench, and the drift check failed")
    slm: Section = {"shape": about.input_shape, "modulation": about.modulation}
    if matrix.levels:
        slm["levels"] = matrix.levels
    flicker = drift.flicker if drift and drift.flicker else 0.0
    medium: Section = {"model": "measured", "path": matrix_file, "flicker": min(round(flicker, 4), _MOST_FLICKER)}
    if about.bit_depth is None:
        return {"slm": slm, "medium": medium, "camera": {"driver": "ideal", "shape": about.frame_shape}}

    if camera is None or not camera.passed or camera.gain_counts_per_e is None:
        raise NotApplicable("a twin needs the gain from a camera check that passed")
    matrix_exposure_s = matrix.exposure_s or _UNKNOWN_EXPOSURE_S
    electrons_per_count = 1 / camera.gain_counts_per_e
    medium["flux_e_per_s"] = float(f"{electrons_per_count / matrix_exposure_s:.5g}")  # the matrix is in counts
    sensor = _sensor(about, electrons_per_count, camera, ceiling)
    if exposure_s := bench.exposure_s if bench.adjustable else matrix_exposure_s:
        sensor["exposure_s"] = exposure_s
    return {"slm": slm, "medium": medium, "camera": sensor}


def _sensor(about: Description, electrons_per_count: float, camera: CameraReport, ceiling: float | None) -> Section:
    top_count = 2 ** (about.bit_depth or 0) - 1
    is_resolved = camera.read_noise_e is not None and not camera.read_noise_is_limit
    sensor: Section = {
        "driver": "simulated",
        "shape": about.frame_shape,
        "bit_depth": about.bit_depth,
        "black_level": about.black_level,
        "full_well_e": round(top_count * electrons_per_count, 1),
        "read_noise_e": round(camera.read_noise_e or 0.0, 3) if is_resolved else 0.0,
    }
    if ceiling is not None and about.black_level < int(ceiling) < top_count:
        sensor["ceiling"] = int(ceiling)
    return sensor
