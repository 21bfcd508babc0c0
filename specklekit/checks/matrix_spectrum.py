"""The spectrum of a matrix that came from a file."""

from typing import TYPE_CHECKING

import numpy as np

from calibration.spectrum import MatrixSpectrum, marchenko_pastur
from specklekit.checks.record import Check
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREY, add_axes, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _table(spectrum: MatrixSpectrum) -> Table:
    return [
        ("rank", f"{spectrum.rank} of {spectrum.full_rank}"),
        ("condition number", f"{spectrum.condition_number:.4g}"),
        ("Marchenko-Pastur", f"within {spectrum.marchenko_pastur_distance:.3f}"),
    ]


def _draw(spectrum: MatrixSpectrum) -> "Figure":
    """The eigenvalues against the Marchenko-Pastur law."""
    figure, values = new_figure(height=3.0), spectrum.eigenvalues
    axes = add_axes(figure)
    axes.plot(*marchenko_pastur(spectrum.aspect), color=GREY, lw=4, alpha=0.45, label="Marchenko-Pastur")
    axes.step(values, np.arange(1, len(values) + 1) / len(values), where="post", color=BLUE, label="measured")
    axes.set(xlabel="eigenvalue, with rows normalised", ylabel="share below")
    axes.legend(frameon=False)
    return figure


CHECK = Check(
    name="matrix_spectrum",
    title="Matrix",
    report=MatrixSpectrum,
    measure=None,
    table=_table,
    figure=_draw,
    caption="Eigenvalues of the matrix, against the law for a Gaussian medium.",
    depends_on=(),
)
