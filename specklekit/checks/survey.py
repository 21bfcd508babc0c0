"""Every check in turn: one verdict, one page, and a digital twin."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibration.camera import CameraReport
from calibration.diagnosis import Diagnosis
from calibration.drift import DriftReport
from calibration.matrix import MatrixReport
from calibration.report import NotApplicable, Report
from calibration.twin import twin_setup
from devices.storage import versions
from optics.backend import Backend
from optics.bench import Bench
from specklekit.checks import all_checks
from specklekit.checks.record import Inspection
from specklekit.checks.views import view
from specklekit.io.calibrations import save_calibration
from specklekit.io.outputs import empty_folder, to_json, to_toml, write_new
from specklekit.reports.page import Section, render


@dataclass(frozen=True)
class Survey:
    """What `calibrate_all` found and wrote.

    Attributes
    ----------
    reports
        The result of each check that ran, by its name.
    skipped
        The checks that this backend cannot have, each with the reason.
    page
        The HTML report.
    twin
        The set-up file of the digital twin. None if a check that it needs failed or was skipped.
    diagnosis
        The `Diagnosis` that all the checks shared.
    why_no_twin
        The reason, if ``twin`` is None.
    passed, verdict
        Whether every check that ran passed; and that as a sentence.
    """

    reports: dict[str, Report]
    skipped: dict[str, str]
    page: Path
    twin: Path | None
    diagnosis: Diagnosis
    why_no_twin: str | None = None

    @property
    def passed(self) -> bool:
        return all(report.passed for report in self.reports.values())

    @property
    def verdict(self) -> str:
        failed = [name for name, report in self.reports.items() if not report.passed]
        verdict = f"FAILED: {', '.join(failed)}." if failed else f"Passed: {', '.join(self.reports)}."
        return verdict + (f" Not checked: {', '.join(self.skipped)}." if self.skipped else "")

    def summary(self) -> dict[str, Any]:
        """All of it but the arrays, in plain values that go into JSON."""
        overall = {"passed": self.passed, "skipped": self.skipped, "diagnosis": self.diagnosis.summary()}
        files = {"report": str(self.page), "twin": self.twin and str(self.twin)}
        return overall | files | {name: report.summary() for name, report in self.reports.items()}


def calibrate_all(
    backend: Backend,
    out: str | os.PathLike[str],
    say: Callable[[str], object] = lambda message: None,
    *,
    source: str | os.PathLike[str] | None = None,
) -> Survey:
    """Run every check that the backend allows, and write a report and a digital twin.

    Parameters
    ----------
    backend
        A live bench or a recording.
    out
        The folder for the results, each of which is stored as it comes. If it is not empty, a new one is made in it.
    say
        Takes a line of text at each step.
    source
        The file that the backend was opened from, for the report to name.

    Returns
    -------
    Survey

    Examples
    --------
    >>> import specklekit as sk
    >>> setup = {"slm": {"shape": [4, 4], "modulation": "phase"}, "camera": {"shape": [16, 16]}}
    >>> survey = sk.calibrate_all(sk.open_backend(setup), "my-bench")
    >>> survey.passed, survey.twin.name
    (True, 'twin.toml')
    """
    bench = Bench.of(backend)
    folder = empty_folder(Path(out))
    inspection = Inspection(bench, progress=say)
    say("Diagnosing the bench")
    diagnosis = inspection.diagnosis
    skipped = _run_checks(inspection, folder)
    twin: Path | None = None
    why_no_twin = None
    try:
        twin = _write_twin(inspection, folder)
    except NotApplicable as reason:
        why_no_twin = str(reason)

    survey = Survey(inspection.reports, skipped, folder / "report.html", twin, diagnosis, why_no_twin)
    origin = {"source": source and str(source), "setup": bench.describe().setup, "versions": versions()}
    record = to_json(survey.summary() | origin)
    write_new(folder / "result.json", record)
    page = render("Calibration", survey.passed, survey.verdict, _sections(survey), record, _source(bench, source))
    write_new(survey.page, page)
    return survey


def _run_checks(inspection: Inspection, folder: Path) -> dict[str, str]:
    """Fill in the inspection's reports, and return the reasons for the checks that cannot apply."""
    skipped = {}
    for name, check in all_checks().items():
        if check.measure is None:
            continue
        inspection.progress(f"Measuring: {name}")
        try:
            report = check.run(inspection)
        except NotApplicable as reason:
            skipped[name] = str(reason)
            continue
        inspection.reports[name] = report
        save_calibration(report, folder / f"{name}.h5", inspection.bench)
    if not inspection.reports:
        raise ValueError("no check applies: " + "; ".join(skipped.values()))
    return skipped


def _write_twin(inspection: Inspection, folder: Path) -> Path:
    def found[Kind: Report](kind: type[Kind]) -> Kind | None:
        return next((report for report in inspection.reports.values() if isinstance(report, kind)), None)

    matrix = found(MatrixReport)
    ceiling = inspection.diagnosis.ceiling
    setup = twin_setup(inspection.bench, "matrix.h5", matrix, found(CameraReport), found(DriftReport), ceiling)
    undetermined = matrix.undetermined if matrix else ""
    header = f"# A digital twin, written by `specklekit calibrate all`.\n# Undetermined: {undetermined}.\n"
    write_new(folder / "twin.toml", header + to_toml(setup).rstrip())
    return folder / "twin.toml"


def _source(bench: Bench, source: str | os.PathLike[str] | None) -> str:
    about = bench.describe()
    if bench.recording:
        what = f"the recording {bench.recording.path}"
    else:
        what = "a bench" if about.medium is None else "a simulated bench"
        what += f", as set up in {source}" if source else ""
    slm = "{} x {} segments ({})".format(*about.input_shape, about.modulation)
    camera = "{} x {} pixels ({})".format(*about.frame_shape, f"{about.bit_depth} bits" if about.bit_depth else "ideal")
    return f"Measured on {what}: {slm} and {camera}."


def _sections(survey: Survey) -> list[Section]:
    diagnosis = survey.diagnosis
    tested = "Direct tests of whether the bench is linear, interfering, still, paired and evenly lit"
    text = f"{tested} found {'no flaw' if diagnosis.passed else 'these flaws, the likeliest first'}."
    sections = [Section("Diagnosis", text, causes=diagnosis.causes, notes=diagnosis.weaknesses + diagnosis.notes)]
    sections += [view(report).section() for report in survey.reports.values()]
    checks = all_checks()
    sections += [Section(checks[name].title, f"Not checked: {reason}.") for name, reason in survey.skipped.items()]
    if survey.twin:
        twin = "twin.toml, beside this page, is a set-up whose simulator stands in for this bench. It reads matrix.h5."
    else:
        twin = f"None was written: {survey.why_no_twin}."
    return [*sections, Section("Digital twin", twin)]
