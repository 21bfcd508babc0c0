"""Figures of results. Each returns a matplotlib figure and touches no global state."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from devices.storage import new_file, require_new
from optics.rows import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from calibration.rank import RankReport
    from specklekit.learning.text import TextResult

BLUE, ORANGE, GREY = "#1f6fb2", "#d9640f", "#8a8f98"
Curves = dict[str, dict[Any, list[float]]]
"""For each line's name, the values at each x: one for each seed."""


def new_figure(width: float = 7.5, height: float = 3.8) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def add_axes(figure: "Figure", place: int = 111) -> "Axes":
    axes = figure.add_subplot(place)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def add_legend(figure: "Figure", columns: int = 4) -> None:
    """One legend above all the panels, where it can cover no curve."""
    labelled = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        labelled.update(zip(labels, handles, strict=True))
    if labelled:
        place = "outside upper center"
        figure.legend(labelled.values(), labelled.keys(), frameon=False, fontsize="small", loc=place, ncols=columns)


def require_plot_path(path: Path | None) -> None:
    """Refuse a plot that could not be written, before the work that fills it."""
    require_new(path)
    if path and path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"the plot {path} must be a .png, .pdf or .svg file")


def save_figure(figure: "Figure", path: Path) -> None:
    """Write a new file, of the kind that its name tells."""
    require_plot_path(path)
    with new_file(path) as draft:
        figure.savefig(draft, format=path.suffix.lower().removeprefix("."))


def plot_spectrum(report: "RankReport") -> "Figure":
    from specklekit.checks.views import plot

    return plot(report)


def plot_curves(*panels: tuple[Curves, str, str]) -> "Figure":
    """Panels of (curves, x label, y label): means, and bars over the range of the seeds.

    A line whose name begins with "study" is dashed, in the colour of the line before it.
    """
    figure = new_figure(7.5 if len(panels) < 3 else 9, 3.4)
    for number, (curves, x_label, y_label) in enumerate(panels, 1):
        axes, lines = add_axes(figure, 100 + 10 * len(panels) + number), 0
        for name, curve in curves.items():
            known = {x: values for x, values in curve.items() if values}
            places = list(known) if any(isinstance(x, str) for x in known) else sorted(known)
            low, mean, high = (np.array([f(known[x]) for x in places]) for f in (np.min, np.mean, np.max))
            lines += not name.startswith("study")
            style: dict[str, Any] = (
                {"fmt": "s--", "mfc": "none"} if name.startswith("study") else {"fmt": "o-", "ms": 4}
            )
            xs = [_literal(x) if isinstance(x, str) else x for x in places]
            spread = np.abs([mean - low, high - mean])
            axes.errorbar(xs, mean, spread, **style, lw=1.2, color=f"C{max(0, lines - 1)}", label=_literal(name))
        ticks = list({x for curve in curves.values() for x in curve})
        if ticks and not any(isinstance(x, str) for x in ticks):
            axes.set_xscale("log" if 0 < 15 * min(ticks) < max(ticks) else "linear")
            if len(ticks) <= 12:
                axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
                axes.set_xticks([], minor=True)
        axes.set(xlabel=_literal(x_label), ylabel=y_label)
        if any(curves) and len(curves) <= 12:
            axes.legend(frameon=False, fontsize="small")
    return figure


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # or matplotlib would read it as a formula


def plot_traces(traces: dict[str, Any], x_label: str, y_label: str, band: float = 0.0) -> "Figure":
    """Values against their step. ``band`` shades that far either side of zero."""
    figure = new_figure(height=3.0)
    axes = add_axes(figure)
    for name, values in traces.items():
        axes.plot(values, lw=1.2, label=name)
    axes.axhspan(-band, band, color=GREY, alpha=0.15, lw=0)
    axes.set(xlabel=x_label, ylabel=y_label)
    figure.legend(frameon=False, fontsize="small", loc="outside upper center", ncols=4)
    return figure


def plot_frames(patterns: Array, frames: Array) -> "Figure":
    """Each pattern above its frame."""
    figure = new_figure(height=2.9)
    grid = figure.subplots(2, len(frames), squeeze=False)
    for (top, bottom), pattern, frame in zip(grid.T, patterns, frames, strict=True):
        top.imshow(pattern, cmap="gray", interpolation="nearest")
        image = bottom.imshow(frame, cmap="inferno", interpolation="nearest", vmax=np.quantile(frames, 0.999), vmin=0)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
    grid[0, 0].set_ylabel("SLM")
    grid[1, 0].set_ylabel("camera")
    figure.colorbar(image, ax=grid[1], label="counts", pad=0.02, aspect=10)
    return figure


def plot_ladder(results: "list[TextResult]") -> "Figure":
    """Test bits per character of the readouts among the n-grams."""
    bars = [(name, rung["test_bpc"], GREY) for name, rung in results[0].ladder.items()]
    bars += [(f"speckle, {result.config['readout']}", result.test_bpc, BLUE) for result in results]
    names, values, colours = zip(*sorted(bars, key=lambda bar: bar[1]), strict=True)
    figure = new_figure(height=2.9)
    axes = add_axes(figure)
    axes.bar_label(axes.barh(names, values, color=colours), fmt="%.3f", padding=3)
    axes.set_xlabel("bits per character on the test slice (lower is better)")
    return figure
