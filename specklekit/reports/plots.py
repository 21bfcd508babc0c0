"""What all figures share, and those of the studies. Each is a matplotlib figure that touches no global state."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from devices.storage import new_file, require_new
from optics.rows import Array

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from specklekit.learning.text.task import TextResult

BLUE = "#1f6fb2"
ORANGE = "#d9640f"
GREEN = "#2e8b57"
GREY = "#8a8f98"

Curves = dict[str, dict[Any, list[float]]]
"""For each line's name, the values at each x: one for each seed."""

_MOST_LABELS = 12  # of ticks, or of lines in a legend
_WIDE_RANGE = 15  # from the least x to the greatest, beyond which the axis is logarithmic
_LEGEND_ROW_IN = 0.2


def new_figure(width: float = 7.5, height: float = 3.8) -> Figure:
    """Of this size in inches."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def add_axes(figure: Figure, place: int = 111) -> Axes:
    axes = figure.add_subplot(place)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def add_legend(figure: Figure, columns: int = 4) -> None:
    """One legend above all the panels, where it can cover no curve."""
    by_label: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        by_label.update(zip(labels, handles, strict=True))
    if by_label:
        style: dict[str, Any] = {"frameon": False, "fontsize": "small", "loc": "outside upper center"}
        figure.legend(by_label.values(), by_label.keys(), ncols=columns, **style)


def mark_empty(axes: Axes) -> None:
    """For a panel whose curve could not be measured."""
    axes.text(0.5, 0.5, "not measured", ha="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def require_plot_path(path: Path | None) -> None:
    """Refuse a plot that could not be written, before the work that fills it."""
    require_new(path)
    if path and path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"the plot {path} must be a .png, .pdf or .svg file")


def save_figure(figure: Figure, path: Path) -> None:
    """Write a new file, of the kind that its name tells."""
    require_plot_path(path)
    with new_file(path) as draft:
        figure.savefig(draft, format=path.suffix.lower().removeprefix("."))


def plot_curves(*panels: tuple[Curves, str, str]) -> Figure:
    """Panels of (curves, x label, y label): means, and bars over the range of the seeds.

    A line whose name begins with "study" is dashed, in the colour of the line before it.
    """
    legend_rows = max(len(curves) for curves, _, _ in panels) / (2 if len(panels) == 1 else 1)
    figure = new_figure(7.5 if len(panels) < 3 else 9, 3.2 + _LEGEND_ROW_IN * min(legend_rows, _MOST_LABELS))
    for number, (curves, x_label, y_label) in enumerate(panels, 1):
        axes = add_axes(figure, 100 + 10 * len(panels) + number)
        colour = -1
        for name, curve in curves.items():
            is_reference = name.startswith("study")
            colour += not is_reference
            _draw_curve(axes, name, curve, f"C{max(colour, 0)}", is_reference)
        _set_x_ticks(axes, list({x for curve in curves.values() for x in curve}))
        axes.set(xlabel=_literal(x_label), ylabel=_literal(y_label))
        if any(curves) and len(curves) <= _MOST_LABELS:  # each panel has its own lines, so its own legend above it
            columns = 2 if len(panels) == 1 else 1
            axes.legend(frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)
    return figure


def _draw_curve(axes: Axes, name: str, curve: dict[Any, list[float]], colour: str, is_reference: bool) -> None:
    places = [x for x, values in curve.items() if values]
    if not any(isinstance(x, str) for x in places):
        places.sort()
    means = np.array([np.mean(curve[x]) for x in places])
    below = means - np.array([min(curve[x]) for x in places])
    above = np.array([max(curve[x]) for x in places]) - means
    style: dict[str, Any] = {"fmt": "s--", "mfc": "none"} if is_reference else {"fmt": "o-", "ms": 4}
    xs = [_literal(x) if isinstance(x, str) else x for x in places]
    axes.errorbar(xs, means, np.abs([below, above]), lw=1.2, color=colour, label=_literal(name), **style)


def _set_x_ticks(axes: Axes, places: list[Any]) -> None:
    if not places or any(isinstance(x, str) for x in places):
        return
    axes.set_xscale("log" if 0 < _WIDE_RANGE * min(places) < max(places) else "linear")
    if len(places) <= _MOST_LABELS:
        axes.set_xticks(places, [f"{x:g}" for x in places])
        axes.set_xticks([], minor=True)


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # or matplotlib would read it as a formula


def plot_traces(traces: Mapping[str, ArrayLike], x_label: str, y_label: str, band: float = 0.0) -> Figure:
    """Values against their step. ``band`` shades that far either side of zero."""
    figure = new_figure(height=3.0)
    axes = add_axes(figure)
    for name, values in traces.items():
        axes.plot(values, lw=1.2, label=name)
    axes.axhspan(-band, band, color=GREY, alpha=0.15, lw=0)
    axes.set(xlabel=x_label, ylabel=y_label)
    add_legend(figure)
    return figure


def plot_frames(patterns: Array, frames: Array) -> Figure:
    """Each pattern above its frame."""
    figure = new_figure(height=2.9)
    grid = figure.subplots(2, len(frames), squeeze=False)
    brightest = np.quantile(frames, 0.999)
    for (top, bottom), pattern, frame in zip(grid.T, patterns, frames, strict=True):
        top.imshow(pattern, cmap="gray", interpolation="nearest")
        image = bottom.imshow(frame, cmap="inferno", interpolation="nearest", vmin=0, vmax=brightest)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
    grid[0, 0].set_ylabel("SLM")
    grid[1, 0].set_ylabel("camera")
    figure.colorbar(image, ax=grid[1], label="counts", pad=0.02, aspect=10)
    return figure


def plot_ladder(results: list[TextResult]) -> Figure:
    """Test bits per character of the readouts among the n-grams."""
    bars = [(rung["test_bpc"], name, GREY) for name, rung in results[0].ladder.items()]
    bars += [(result.test_bpc, f"speckle, {result.config['readout']}", BLUE) for result in results]
    values, names, colours = zip(*sorted(bars), strict=True)
    figure = new_figure(height=2.9)
    axes = add_axes(figure)
    axes.bar_label(axes.barh(names, values, color=colours), fmt="%.3f", padding=3)
    axes.set_xlabel("bits per character on the test slice (lower is better)")
    return figure
