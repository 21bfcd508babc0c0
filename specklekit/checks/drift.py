"""The drift check."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from calibration.drift import MOVED_BELOW, DriftReport, measure_drift, series_drift
from calibration.drift.analysis import LEAST_STEADY_S
from optics.description import GEOMETRY
from specklekit.checks.record import Check, shown
from specklekit.io.frames import open_frames
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREY, ORANGE, add_axes, add_legend, mark_empty, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def analyse_file(path: Path, interval_s: float | None, black_level: float) -> DriftReport:
    if interval_s is None:
        raise ValueError("a file of frames has no times: give --interval-s")
    return series_drift(open_frames(path), interval_s, black_level)


def _time_to(level: float, seconds: float | None, report: DriftReport) -> str:
    """A time that is None was either not reached, or not measured."""
    if seconds is not None:
        return _seconds(seconds)
    stayed_above = report.passed or (len(report.curve) > 0 and report.curve[:, 1].min() > level)
    was_seen = report.duration_s is not None and report.flicker is not None
    return f"over {_seconds(report.duration_s or 0)}" if stayed_above and was_seen else "not measured"


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"


def _table(report: DriftReport) -> Table:
    return [
        ("decorrelation time", _time_to(1 / math.e, report.decorrelation_s, report)),
        ("steady for", _time_to(MOVED_BELOW, report.steady_s, report)),
        ("last correlation", shown(report.final_correlation, "{:.3f}")),
        ("laser flicker", shown(report.flicker, "{:.2%}")),
        ("last power", shown(report.final_power, "{:.0%} of the first")),
    ]


def _draw(report: DriftReport) -> Figure:
    figure = new_figure(height=3.0)
    axes = add_axes(figure)
    axes.set(xlabel="delay (s)", ylabel="correlation", ylim=(-0.1, 1.1))
    if not len(report.curve):
        mark_empty(axes)
        return figure
    delays_s, correlations = report.curve.T
    axes.semilogx(delays_s, correlations, ".-", color=BLUE, label="measured")
    judged_s = delays_s[-1] if report.moved_from_frame is not None else min(LEAST_STEADY_S, delays_s[-1])
    axes.plot([delays_s[0] / 1.5, judged_s], [MOVED_BELOW] * 2, color=ORANGE, ls="--", label=f"limit: {MOVED_BELOW}")
    axes.axhline(1 / math.e, color=GREY, ls=":", label="1/e")
    add_legend(figure)
    return figure


CHECK = Check(
    name="drift",
    title="Drift",
    report=DriftReport,
    measure=lambda inspection: measure_drift(inspection.bench, diagnosis=inspection.diagnosis),
    table=_table,
    figure=_draw,
    caption=(
        "How alike the speckle of the same pattern is after each delay. It must stay above the dashed line for a "
        "minute on a live bench, and to the end of a recording."
    ),
    depends_on=(*GEOMETRY, "physics"),
)
