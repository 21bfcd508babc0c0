"""Focusing through the medium."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from calibration.focus import FocusReport, measure_focus
from calibration.matrix import MatrixReport, measure_matrix
from devices.storage import new_file
from optics.description import EXPOSURE, GEOMETRY, MEDIUM, MODULATOR, SENSOR
from specklekit.checks.record import Check, Inspection
from specklekit.io.calibrations import load_calibration
from specklekit.reports.page import Table
from specklekit.reports.plots import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def focus_on(
    inspection: Inspection, pixel: tuple[int, int] | None, stored_matrix: Path | None, pattern_file: Path | None
) -> FocusReport:
    """Focus with a stored matrix, or with one that is measured now, and write the pattern."""
    bench = inspection.bench
    matrix = load_calibration(stored_matrix, bench) if stored_matrix else measure_matrix(bench)
    if not isinstance(matrix, MatrixReport):
        raise ValueError(f"{stored_matrix} is not the calibration of a measured matrix")
    report = measure_focus(bench, matrix, pixel)
    if pattern_file:
        with new_file(pattern_file) as draft, draft.open("wb") as file:
            np.save(file, report.pattern[None])
    return report


def _table(report: FocusReport) -> Table:
    return [
        ("pixel", str(report.pixel)),
        ("enhancement", f"{report.enhancement:.1f} (theory {report.theory:.1f})"),
    ]


def _draw(report: FocusReport) -> "Figure":
    """The focusing pattern, and the frame that it gives."""
    figure = new_figure(height=3.0)
    for axes, picture, colours in zip(
        figure.subplots(1, 2), (report.pattern, report.frame), ("gray", "inferno"), strict=True
    ):
        figure.colorbar(axes.imshow(picture, cmap=colours, interpolation="nearest"), shrink=0.7)
    return figure


CHECK = Check(
    name="focus",
    title="Focus",
    report=FocusReport,
    measure=None,
    table=_table,
    figure=_draw,
    caption="The focusing pattern, and the frame that it gives.",
    depends_on=GEOMETRY + MODULATOR + SENSOR + EXPOSURE + MEDIUM,
)
