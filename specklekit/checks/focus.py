"""Focusing through the medium."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from calibration.focus import FocusReport, measure_focus
from calibration.matrix import MatrixReport, measure_matrix
from calibration.matrix.focusing import Targets
from devices.storage import new_file
from optics.description import EXPOSURE, GEOMETRY, MEDIUM, MODULATOR, SENSOR
from specklekit.checks.record import Check, Inspection, shown
from specklekit.io.calibrations import load_calibration
from specklekit.reports.page import Table
from specklekit.reports.plots import add_axes, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def focus_on(
    inspection: Inspection,
    pixels: Sequence[tuple[int, int]] | None,
    weights: Sequence[float] | None,
    stored_matrix: Path | None,
    pattern_file: Path | None,
) -> FocusReport:
    """Focus with a stored matrix, or with one that is measured now, and write the pattern if there is one."""
    bench = inspection.bench
    Targets.of(pixels or 0, weights, bench.frame_shape)  # so that a wrong one is refused before the measurement
    if stored_matrix:
        matrix = load_calibration(stored_matrix, bench)
    else:
        matrix = measure_matrix(bench, progress=inspection.progress)
    if not isinstance(matrix, MatrixReport):
        raise ValueError(f"{stored_matrix} is not the calibration of a measured matrix")
    report = measure_focus(bench, matrix, pixels, weights)
    if pattern_file and report.pattern is not None:
        with new_file(pattern_file) as draft, draft.open("wb") as file:
            np.save(file, report.pattern[None])
    return report


def _beside(enhancement: float | None, theory: float) -> str:
    return f"{shown(enhancement, '{:.1f}')} (theory {theory:.1f})"


def _table(report: FocusReport) -> Table:
    if len(report.pixels) <= 1:
        return [("pixel", str(report.pixel)), ("enhancement", _beside(report.enhancement, report.theory))]
    enhancements = report.enhancements or [None] * len(report.pixels)
    each = zip(report.pixels, enhancements, report.theories, strict=True)
    rows = [(f"enhancement at {tuple(pixel)}", _beside(enhancement, theory)) for pixel, enhancement, theory in each]
    return [*rows, ("together", _beside(report.enhancement, report.theory))]


def _draw(report: FocusReport) -> Figure:
    figure = new_figure(height=3.0)
    if report.pattern is None or report.frame is None:
        axes = add_axes(figure)
        axes.text(0.5, 0.5, "no focus was made", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return figure
    slm, camera = figure.subplots(1, 2)
    figure.colorbar(slm.imshow(report.pattern, cmap="gray", interpolation="nearest"), shrink=0.7, label="pattern")
    figure.colorbar(camera.imshow(report.frame, cmap="inferno", interpolation="nearest"), shrink=0.7, label="counts")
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
