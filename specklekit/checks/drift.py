"""The drift check."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from calibration.drift import DriftReport, measure_drift, series_drift
from optics.description import GEOMETRY
from specklekit.checks.record import Check, shown
from specklekit.io.images import read_frames
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREY, add_axes, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def analyse_file(path: Path, interval_s: float | None, black_level: float) -> DriftReport:
    if interval_s is None:
        raise ValueError("a file of frames has no times: give --interval-s")
    return series_drift(read_frames(path), interval_s, black_level)


def _table(report: DriftReport) -> Table:
    longer = f"over {report.duration_s:,.3g} s" if report.duration_s < 1000 else f"over {report.duration_s:,.0f} s"
    return [
        ("decorrelation time", shown(report.decorrelation_s, "{:.4g} s", longer)),
        ("steady for", shown(report.steady_s, "{:.3g} s", longer)),
        ("last correlation", f"{report.final_correlation:.3f}"),
        ("laser flicker", f"{report.flicker:.2%}"),
    ]


def _draw(report: DriftReport) -> "Figure":
    """The speckle's correlation against delay."""
    figure = new_figure(height=3.0)
    axes = add_axes(figure)
    axes.semilogx(*report.curve.T, ".-", color=BLUE)
    axes.axhline(1 / np.e, color=GREY, ls=":")
    axes.set(xlabel="delay (s)", ylabel="correlation", ylim=(-0.1, 1.1))
    return figure


CHECK = Check(
    name="drift",
    title="Drift",
    report=DriftReport,
    measure=lambda inspection: measure_drift(inspection.bench),
    table=_table,
    figure=_draw,
    caption="Correlation against delay.",
    depends_on=GEOMETRY,
)
