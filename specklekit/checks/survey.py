"""Every calibration in turn: one verdict, one page, and a digital twin."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibration.camera import CameraReport
from calibration.drift import DriftReport
from calibration.matrix import MatrixReport
from calibration.report import Report
from devices.storage import versions
from optics.backend import Backend
from optics.bench import Bench, describe
from specklekit.checks import all_checks
from specklekit.checks.record import Inspection
from specklekit.checks.views import view
from specklekit.io.calibrations import save_calibration
from specklekit.io.files import empty_folder, to_json, to_toml, write_new
from specklekit.reports.page import Section, render


@dataclass(frozen=True)
class Survey:
    reports: dict[str, Report]
    skipped: dict[str, str]
    """The checks that this backend cannot have, and why."""
    page: Path
    twin: Path | None

    @property
    def passed(self) -> bool:
        return all(report.passed for report in self.reports.values())

    @property
    def verdict(self) -> str:
        failed = [name for name, report in self.reports.items() if not report.passed]
        verdict = f"FAILED: {', '.join(failed)}." if failed else f"Passed: {', '.join(self.reports)}."
        return verdict + (f" Not checked: {', '.join(self.skipped)}." if self.skipped else "")

    def summary(self) -> dict[str, Any]:
        files = {"report": str(self.page), "twin": self.twin and str(self.twin)}
        results = {name: report.summary() for name, report in self.reports.items()}
        return {"passed": self.passed, "skipped": self.skipped} | files | results


def calibrate_all(
    backend: Backend, out: str | os.PathLike[str], say: Callable[[str], object] = lambda message: None
) -> Survey:
    """Run every check that the backend allows, and store each result in a new or empty folder as it comes."""
    folder, about = empty_folder(Path(out)), describe(backend)
    reports, skipped = dict[str, Report](), dict[str, str]()
    inspection = Inspection(Bench.of(backend), reports, say)
    for name, check in all_checks().items():
        if check.measure is None:
            continue
        say(f"Measuring: {name}")
        try:
            reports[name] = check.run(inspection)
        except ValueError as error:
            skipped[name] = str(error)
        else:
            save_calibration(reports[name], folder / f"{name}.h5", backend)
    if not reports:
        raise ValueError(skipped["speckle"])
    if twin := _twin(backend, reports):
        write_new(folder / "twin.toml", twin)
    survey = Survey(reports, skipped, folder / "report.html", folder / "twin.toml" if twin else None)
    record = to_json(survey.summary() | {"setup": about.setup, "versions": versions()})
    write_new(folder / "result.json", record)
    write_new(survey.page, render("Calibration", survey.passed, survey.verdict, _sections(survey), record))
    return survey


def _sections(survey: Survey) -> list[Section]:
    sections = [view(report).section() for report in survey.reports.values()]
    sections += [Section(name.capitalize(), f"Not checked: {reason}.") for name, reason in survey.skipped.items()]
    if survey.twin:
        twin = "twin.toml, beside this page, is a set-up whose simulator stands in for this bench. It reads matrix.h5."
    else:
        twin = "None was written: a twin needs the camera's gain, and a matrix that predicts unseen patterns."
    return [*sections, Section("Digital twin", twin)]


def _twin(backend: Backend, reports: dict[str, Report]) -> str | None:
    about = describe(backend)
    matrix, sensor, drift = (reports.get(name) for name in ("matrix", "camera", "drift"))
    if not (isinstance(matrix, MatrixReport) and matrix.passed):
        return None
    slm: dict[str, Any] = {"shape": about.input_shape, "modulation": about.modulation}
    slm |= {"levels": matrix.levels} if matrix.levels else {}
    medium: dict[str, Any] = {"model": "measured", "path": "matrix.h5"}
    medium["flicker"] = min(round(drift.flicker, 4), 0.25) if isinstance(drift, DriftReport) else 0.0
    camera: dict[str, Any] = {"driver": "ideal", "shape": about.frame_shape}
    if about.bit_depth is not None:
        if not (isinstance(sensor, CameraReport) and sensor.gain_counts_per_e > 0):
            return None
        gain = sensor.gain_counts_per_e
        medium["flux_e_per_s"] = float(f"{1 / (gain * (matrix.exposure_s or 1e-3)):.5g}")  # the matrix is in counts
        camera |= {"driver": "simulated", "bit_depth": about.bit_depth, "black_level": about.black_level}
        camera["full_well_e"] = round((2**about.bit_depth - 1) / gain, 1)
        camera["read_noise_e"] = 0.0 if sensor.read_noise_is_limit else round(sensor.read_noise_e, 3)
        if exposure_s := getattr(backend, "exposure_s", about.exposure_s or 1e-3):
            camera["exposure_s"] = exposure_s
    header = f"# A digital twin, written by `specklekit calibrate all`.\n# Undetermined: {matrix.undetermined}.\n"
    return header + to_toml({"slm": slm, "medium": medium, "camera": camera}).rstrip()
