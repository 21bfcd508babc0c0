"""The speckle check."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from calibration.grains import UNRELATED
from calibration.speckle import MOST_MODES, SpeckleReport, analyse_speckle, measure_speckle
from optics.description import GEOMETRY
from specklekit.checks.record import Check, shown
from specklekit.io.frames import open_frames
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREEN, GREY, ORANGE, add_axes, add_legend, mark_empty, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHOWN_PX = 128  # a side. More would hide the grains
_BRIGHTEST = 5  # times the mean


def analyse_file(path: Path, black_level: float, gain_counts_per_e: float | None) -> SpeckleReport:
    return analyse_speckle(open_frames(path), black_level, None, gain_counts_per_e)


def _table(report: SpeckleReport) -> Table:
    removed = "envelope and noise" if report.noise_removed else "envelope, but not the noise,"
    contrast = shown(report.contrast, f"{{:.3f}} with the {removed} taken out")
    widths = shown(report.grain_rows_columns_px, " ({0[0]:.2f} down, {0[1]:.2f} across)", "")
    independent = f"{{:,}} of {report.pixels:,}, at a stride of {report.stride}"
    return [
        ("contrast", contrast + shown(report.raw_contrast, "; {:.3f} raw", "")),
        ("modes", shown(report.modes, f"{{:.2f}} (limit {MOST_MODES})")),
        ("gamma law", shown(report.gamma_distance, "within {:.3f}")),
        ("grain", shown(report.grain_px, "{:.2f} px") + widths),
        ("independent pixels", shown(report.independent_pixels, independent)),
    ]


def _draw(report: SpeckleReport) -> Figure:
    figure = new_figure(8, 2.9)
    picture = figure.add_subplot(131)
    middle = tuple(slice(max(0, (size - _SHOWN_PX) // 2), (size + _SHOWN_PX) // 2) for size in report.frame.shape)
    picture.imshow(report.frame[middle], cmap="inferno", interpolation="nearest")
    picture.set(xticks=[], yticks=[])
    _draw_intensities(add_axes(figure, 132), report)
    _draw_grain(add_axes(figure, 133), report)
    add_legend(figure, columns=6)
    return figure


def _draw_intensities(axes: Axes, report: SpeckleReport) -> None:
    from scipy import stats

    axes.set(xlabel="intensity / mean", ylabel="density")
    if report.raw_contrast is None or not report.quantiles.size:
        mark_empty(axes)
        return
    edges = np.linspace(0, _BRIGHTEST, 26).tolist()
    axes.hist(report.quantiles.clip(0, _BRIGHTEST), edges, density=True, color=BLUE, alpha=0.6, label="measured")
    levels = np.linspace(0.05, _BRIGHTEST, 200)
    if report.modes:
        law = stats.gamma.pdf(levels, report.modes, scale=1 / report.modes)
        axes.plot(levels, law, color=ORANGE, label="gamma law")
    limit = stats.gamma.pdf(levels, MOST_MODES, scale=1 / MOST_MODES)
    axes.plot(levels, limit, color=GREY, ls="--", lw=1, label=f"limit: {MOST_MODES} modes")


def _draw_grain(axes: Axes, report: SpeckleReport) -> None:
    axes.set(xlabel="distance (pixels)", ylabel="correlation")
    if report.stride is None:
        mark_empty(axes)
        return
    down, across = report.correlation[:, : 3 * max(report.stride) + 4]
    axes.plot(down, "o-", ms=3, color=BLUE, label="down")
    axes.plot(across, "s-", ms=3, color=GREEN, label="across")
    axes.axhline(UNRELATED, color=GREY, ls=":", label="independent")


CHECK = Check(
    name="speckle",
    title="Speckle",
    report=SpeckleReport,
    measure=lambda inspection: measure_speckle(inspection.bench, diagnosis=inspection.diagnosis),
    table=_table,
    figure=_draw,
    caption=(
        "Left: one frame. Middle: its intensities, against the law for as many modes; a narrower peak than the dashed "
        "one fails. Right: how alike two pixels are at each distance, which gives the size of a grain."
    ),
    depends_on=(*GEOMETRY, "modulation", "physics"),
)
