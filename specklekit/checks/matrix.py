"""The transmission matrix."""

from typing import TYPE_CHECKING

from calibration.matrix import MatrixReport, measure_matrix
from optics.description import EXPOSURE, GEOMETRY, MEDIUM, MODULATOR, SENSOR
from specklekit.checks import matrix_spectrum
from specklekit.checks.record import Check, shown
from specklekit.checks.views import plot
from specklekit.reports.page import Table

if TYPE_CHECKING:
    pass


def _table(report: MatrixReport) -> Table:
    limit = shown(report.prediction_limit, " (the noise allows {:.4f})", "")
    return [
        ("method", report.method),
        *matrix_spectrum.CHECK.table(report.spectrum),
        ("unseen patterns", f"correlation {report.prediction:.4f}{limit}"),
        ("undetermined", report.undetermined),
    ]


CHECK = Check(
    name="matrix",
    title="Matrix",
    report=MatrixReport,
    measure=lambda inspection: measure_matrix(inspection.bench),
    table=_table,
    figure=lambda report: plot(report.spectrum),
    caption="Eigenvalues of the matrix, against the law for a Gaussian medium.",
    depends_on=GEOMETRY + MODULATOR + SENSOR + EXPOSURE + MEDIUM,
)
