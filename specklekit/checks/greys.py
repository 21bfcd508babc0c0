"""The grey table of a phase SLM."""

import math
from typing import TYPE_CHECKING

import numpy as np

from calibration.greys.measure import GreysReport, measure_greys
from specklekit.checks.record import Check, Inspection, shown
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREY, ORANGE, add_axes, add_legend, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _table(report: GreysReport) -> Table:
    return [
        ("stroke", shown(report.stroke_turns, "{:.3f} turns")),
        ("unmodulated light", shown(report.unmodulated, "{:.1%}")),
        ("error of the curve", shown(report.error_rad, "{:.4f} rad rms")),
    ]


def _draw(report: GreysReport) -> Figure:
    figure = new_figure(height=3.2)
    axes = add_axes(figure)
    axes.set(xlabel="grey of the panel", ylabel="phase (turns)")
    if report.phases_rad is None or report.grey_table is None:
        axes.text(0.5, 0.5, "no curve was measured", ha="center", transform=axes.transAxes)
        return figure
    turns = report.phases_rad / math.tau
    used = np.unique(report.grey_table)
    axes.plot([0, len(turns)], [0, 1], color=GREY, ls=":", label="a perfect panel")
    axes.plot(used, turns[used], color=ORANGE, lw=5, alpha=0.4, label="what the table uses")
    axes.plot(turns, color=BLUE, label="measured")
    add_legend(figure)
    return figure


CHECK = Check(
    name="greys",
    title="Greys",
    report=GreysReport,
    measure=None,
    table=_table,
    figure=_draw,
    caption="The phase that each grey gives. The table takes its greys from the first turn.",
    depends_on=("modulation",),
)


def measure(inspection: Inspection) -> GreysReport:
    return measure_greys(inspection.bench, progress=inspection.progress)
