"""The speckle check."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from calibration.speckle import SpeckleReport, analyse_speckle, measure_speckle
from optics.description import GEOMETRY
from specklekit.checks.record import Check
from specklekit.io.images import read_frames
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, ORANGE, add_axes, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def analyse_file(path: Path, black_level: float, gain: float | None) -> SpeckleReport:
    frames = read_frames(path)
    top = frames.max()  # clipped values pile up there
    return analyse_speckle(frames, black_level, float(top) if (frames == top).sum() > 10 else None, gain)


def _table(report: SpeckleReport) -> Table:
    removed = "envelope and noise" if report.noise_removed else "envelope, but not the noise,"
    return [
        ("contrast", f"{report.contrast:.3f} with the {removed} taken out; {report.raw_contrast:.3f} raw"),
        ("modes", f"{report.modes:.2f}"),
        ("gamma law", f"within {report.gamma_distance:.3f}"),
        ("grain", "{:.2f} px ({:.2f} down, {:.2f} across)".format(report.grain_px, *report.grain_rows_columns_px)),
        ("independent pixels", f"{report.independent_pixels:,} of {report.pixels:,}, at a stride of {report.stride}"),
    ]


def _draw(report: SpeckleReport) -> "Figure":
    """A frame, its intensities against the gamma law, and its autocorrelation."""
    from scipy import stats

    figure = new_figure(9, 2.8)
    picture, law, grain = figure.add_subplot(131), add_axes(figure, 132), add_axes(figure, 133)
    picture.imshow(report.frame[:128, :128], cmap="inferno", interpolation="nearest")
    picture.set(xticks=[], yticks=[])
    edges = np.linspace(0, 5, 26)
    law.hist(report.quantiles.clip(0), edges.tolist(), density=True, color=BLUE, alpha=0.6, label="measured")
    if np.isfinite(report.modes):
        x = np.linspace(0.05, 5, 200)
        law.plot(x, stats.gamma.pdf(x, report.modes, scale=1 / report.modes), color=ORANGE, label="gamma law")
    law.set(xlabel="intensity / mean", ylabel="density")
    for profile, name, colour in zip(report.correlation, ("down", "across"), (BLUE, ORANGE), strict=True):
        grain.plot(profile[: 3 * max(report.stride) + 4], "o-", ms=3, color=colour, label=name)
    grain.set(xlabel="distance (pixels)", ylabel="correlation")
    for axes in (law, grain):
        axes.legend(frameon=False)
    return figure


CHECK = Check(
    name="speckle",
    title="Speckle",
    report=SpeckleReport,
    measure=lambda inspection: measure_speckle(inspection.bench),
    table=_table,
    figure=_draw,
    caption="A frame, its intensities and its autocorrelation.",
    depends_on=GEOMETRY,
)
