"""Figures of results. Each returns a matplotlib figure and touches no global state."""

from typing import TYPE_CHECKING

import numpy as np

from optics.rows import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from calibration.rank import RankReport
    from specklekit.text import TextResult

BLUE, ORANGE, GREY = "#1f6fb2", "#d9640f", "#8a8f98"


def _figure(width: float = 7.5, height: float = 3.8) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def _axes(figure: "Figure", place: int = 111) -> "Axes":
    axes = figure.add_subplot(place)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def plot_spectrum(report: "RankReport") -> "Figure":
    """The gate's singular values against the noise floor and the ideal medium's."""
    figure = _figure()
    axes, spectrum = _axes(figure), report.spectrum[: int(1.25 * report.expected_rank) + 1]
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
    verdict = "passed" if report.passed else "failed"
    axes.set_title(f"Rank {report.rank} of {report.expected_rank}: {verdict}", loc="left")
    axes.set(xlabel="index", ylabel="singular value")
    axes.legend(frameon=False, loc="upper center", ncols=2)
    return figure


def plot_speckle(patterns: Array, frames: Array) -> "Figure":
    """Each pattern above its frame."""
    figure = _figure(height=2.9)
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
    figure = _figure(height=2.9)
    axes = _axes(figure)
    axes.bar_label(axes.barh(names, values, color=colours), fmt="%.3f", padding=3)
    axes.set_xlabel("bits per character on the test slice (lower is better)")
    return figure
