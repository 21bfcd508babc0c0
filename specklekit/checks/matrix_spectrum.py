"""The spectrum of a matrix that came from a file."""

from typing import TYPE_CHECKING

import numpy as np

from calibration.spectrum import MatrixSpectrum, marchenko_pastur
from specklekit.checks.record import Check, shown
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREY, add_axes, add_legend, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def table(spectrum: MatrixSpectrum) -> Table:
    return [
        ("rank", shown(spectrum.rank, f"{{}} of {spectrum.full_rank}")),
        ("condition number", shown(spectrum.condition_number, "{:.4g}")),
        ("Marchenko-Pastur", shown(spectrum.marchenko_pastur_distance, "within {:.3f}")),
    ]


def draw(spectrum: MatrixSpectrum) -> Figure:
    figure = new_figure(height=3.0)
    axes = add_axes(figure)
    axes.set(xlabel="eigenvalue, with rows normalised", ylabel="share below")
    if spectrum.marchenko_pastur_distance is None:
        axes.text(0.5, 0.5, "no spectrum was measured", ha="center", transform=axes.transAxes)
        return figure
    values = spectrum.eigenvalues
    axes.plot(*marchenko_pastur(spectrum.aspect), color=GREY, lw=4, alpha=0.45, label="Marchenko-Pastur")
    axes.step(values, np.arange(1, len(values) + 1) / len(values), where="post", color=BLUE, label="measured")
    add_legend(figure)
    return figure


CHECK = Check(
    name="matrix_spectrum",
    title="Matrix",
    report=MatrixSpectrum,
    measure=None,
    table=table,
    figure=draw,
    caption="The eigenvalues of the matrix. They follow the grey law if the medium mixes all segments fully.",
    depends_on=(),
)
