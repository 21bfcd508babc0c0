"""The rank gate."""

from typing import TYPE_CHECKING

import numpy as np

from calibration.causes import name_of
from calibration.rank import RankReport, largest_gate
from optics.description import EXPOSURE, GEOMETRY, MEDIUM, MODULATOR, SENSOR
from specklekit.checks.record import Check, shown
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREY, ORANGE, add_axes, add_legend, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _table(report: RankReport) -> Table:
    condition = shown(report.condition_number, "{:.1f}")
    if report.rank and report.rank < report.expected_rank:
        condition += f" over the {report.rank} directions found"
    if report.rank and report.ideal_condition_number and report.condition_limit:
        condition += f" (ideal medium {report.ideal_condition_number:.1f}, limit {report.condition_limit:.0f})"
    exposure = f" in {report.exposure_s * 1e3:.3g} ms" if report.exposure_s else ""
    return [
        ("rank", shown(report.rank, f"{{}} of {report.expected_rank}")),
        ("condition number", condition),
        ("margin", shown(report.margin, "{:,.2f} times the noise floor")),
        ("pixels kept", f"{report.pixels_kept} of {report.pixels} ({report.saturated_fraction:.3%} of values clipped)"),
        ("mean level", f"{report.mean_level:.4g} above black{exposure}"),
        ("visibility", shown(report.visibility, "{:.2f}")),
        ("laser flicker", shown(report.flicker, "{:.1%}")),
    ]


def _draw(report: RankReport) -> Figure:
    """The gate's singular values against the noise floor and the ideal medium's."""
    figure = new_figure()
    axes = add_axes(figure)
    spectrum = report.spectrum[: int(1.25 * report.expected_rank) + 1]  # and a quarter more, to show the noise
    if spectrum.any():
        ideal = report.ideal_spectrum[: report.expected_rank] * spectrum[0] / report.ideal_spectrum[0]
        axes.plot(np.arange(len(ideal)) + 1, ideal, color=GREY, lw=4, alpha=0.45, label="ideal medium")
        axes.plot(np.arange(len(spectrum)) + 1, spectrum, color=BLUE, label="measured")
        axes.axhline(report.noise_floor, color=ORANGE, label="noise floor")
        axes.set_yscale("log")
        axes.set_ylim(report.noise_floor / 10, 2 * max(spectrum[0], report.noise_floor))
        axes.axhspan(report.noise_floor / 10, report.noise_floor, color=ORANGE, alpha=0.08, lw=0)
    else:
        axes.text(0.5, 0.5, "no usable light", ha="center", transform=axes.transAxes)
    axes.axvline(report.expected_rank, color=GREY, ls=":", label="expected rank")
    rank = shown(report.rank, f"{{}} of {report.expected_rank}")
    verdict = "passed" if report.passed else f"failed, {name_of(report.causes[0])}"
    axes.set_title(f"Rank {rank}: {verdict}", loc="left", parse_math=False)
    axes.set(xlabel="index", ylabel="singular value (counts)")
    add_legend(figure)
    return figure


CHECK = Check(
    name="rank",
    title="Rank gate",
    report=RankReport,
    measure=lambda inspection: largest_gate(inspection.bench),
    table=_table,
    figure=_draw,
    caption="Singular values of the frames. Each one left of the expected rank must stand above the noise floor.",
    depends_on=GEOMETRY + MODULATOR + SENSOR + EXPOSURE + MEDIUM,
)
