"""The transmission matrix."""

from calibration.matrix import MatrixReport, measure_matrix
from optics.description import EXPOSURE, GEOMETRY, MEDIUM, MODULATOR, SENSOR
from specklekit.checks import matrix_spectrum
from specklekit.checks.record import Check, Inspection, shown
from specklekit.reports.page import Table


def _measure(inspection: Inspection) -> MatrixReport:
    diagnosis = inspection.diagnosis if inspection.reports else None  # alone, it diagnoses at its own exposure
    return measure_matrix(inspection.bench, diagnosis=diagnosis, progress=inspection.progress)


def _table(report: MatrixReport) -> Table:
    rows = [("method", report.method), *matrix_spectrum.table(report.spectrum)]
    rows += [("", note) for note in report.spectrum.notes if note not in report.notes]
    if report.real_condition_number is not None:
        rows.append(("among real patterns", f"condition number {report.real_condition_number:.4g}"))
    limit = shown(report.prediction_limit, " (the noise allows {:.4f})", "")
    return [
        *rows,
        ("unseen patterns", f"correlation {report.prediction:.4f}{limit}"),
        ("undetermined", report.undetermined),
    ]


CHECK = Check(
    name="matrix",
    title="Matrix",
    report=MatrixReport,
    measure=_measure,
    table=_table,
    figure=lambda report: matrix_spectrum.draw(report.spectrum),
    caption=matrix_spectrum.CHECK.caption,
    depends_on=GEOMETRY + MODULATOR + SENSOR + EXPOSURE + MEDIUM,
)
