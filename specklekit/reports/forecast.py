"""The figure of a forecast."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from optics.rows import Array
from specklekit.learning.forecasting.forecaster import Forecaster, HeldOut
from specklekit.learning.forecasting.windows import as_table
from specklekit.reports.plots import BLUE, GREY, ORANGE, add_legend, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

_MOST_LINES = 4  # variables that get a panel each. More are drawn as a picture
_HELD_OUT_ROWS = 200  # more would blur into a band


def plot_forecast(forecaster: Forecaster, future: ArrayLike | None = None, truth: ArrayLike | None = None) -> "Figure":
    """Draw predictions against the truth, as lines for up to four variables and as pictures for more.

    Parameters
    ----------
    forecaster
        One that has just been fitted adds its last held-out predictions, in a column of their own.
    future
        (steps,) or (steps, variables), from `Forecaster.forecast`.
    truth
        What really followed, if that is known.

    Returns
    -------
    matplotlib.figure.Figure
    """
    held_out = forecaster.held_out
    columns = (held_out is not None) + (future is not None)
    if not columns:
        raise ValueError("a loaded forecaster keeps no predictions to draw: give it a forecast")
    variables = len(forecaster.readout.bias)
    panels = variables if variables <= _MOST_LINES else 3
    figure = new_figure(width=3 + 4 * columns, height=1.5 + 1.3 * panels)
    parts = iter(figure.subfigures(1, columns, squeeze=False).flat)
    if held_out is not None:
        _draw_held_out(next(parts), held_out, forecaster.report.horizon)
    if future is not None:
        rows = as_table(future, "forecast")
        known = None if truth is None else as_table(truth, "truth")[: len(rows)]
        _draw(next(parts), "Closed loop", rows, known)
    add_legend(figure)
    return figure


def _draw_held_out(part: SubFigure, held_out: HeldOut, horizon: int) -> None:
    last = slice(-_HELD_OUT_ROWS, None)
    title = f"Held-out rows, at a horizon of {horizon}"
    _draw(part, title, held_out.predictions[last], held_out.truth[last], held_out.linear_predictions[last])


def _draw(part: SubFigure, title: str, predictions: Array, truth: Array | None, linear: Array | None = None) -> None:
    part.suptitle(title, fontsize="medium")
    if predictions.shape[1] > _MOST_LINES:
        _draw_pictures(part, predictions, truth)
        return
    panels = part.subplots(predictions.shape[1], 1, sharex=True, squeeze=False)[:, 0]
    lines = [("truth", truth, GREY, 2.4), ("linear model", linear, ORANGE, 0.7), ("forecaster", predictions, BLUE, 1.0)]
    for variable, axes in enumerate(panels):
        for name, rows, colour, width in lines:
            if rows is not None:
                axes.plot(np.arange(1, len(rows) + 1), rows[:, variable], color=colour, lw=width, label=name)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_ylabel(f"variable {variable}")
    panels[-1].set_xlabel("step")


def _draw_pictures(part: SubFigure, predictions: Array, truth: Array | None) -> None:
    pictures = {"forecaster": predictions}
    if truth is not None:
        pictures = {"truth": truth, **pictures, "difference": predictions[: len(truth)] - truth}
    panels = part.subplots(len(pictures), 1, sharex=True, squeeze=False)[:, 0]
    scale = predictions if truth is None else truth
    half_range = np.ptp(scale) / 2
    for axes, (name, rows) in zip(panels, pictures.items(), strict=True):
        low = -half_range if name == "difference" else scale.min()
        image = axes.imshow(rows.T, cmap="RdBu_r", aspect="auto", vmin=low, vmax=low + 2 * half_range)
        axes.set_ylabel(f"{name}\nby variable")
        part.colorbar(image, ax=axes, pad=0.02, aspect=8)
    panels[-1].set(xlabel="step", xlim=(-0.5, len(predictions) - 0.5))
