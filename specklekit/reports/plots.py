"""Figures of results. Each returns a matplotlib figure and touches no global state."""

from typing import TYPE_CHECKING, Any

import numpy as np

from optics.rows import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from calibration.camera import CameraReport
    from calibration.drift import DriftReport
    from calibration.focus import FocusReport
    from calibration.rank import RankReport
    from calibration.speckle import SpeckleReport
    from calibration.spectrum import MatrixSpectrum
    from specklekit.learning.text import TextResult

BLUE, ORANGE, GREY = "#1f6fb2", "#d9640f", "#8a8f98"
Curves = dict[str, dict[Any, list[float]]]
"""For each line's name, the values at each x: one for each seed."""


def _figure(width: float = 7.5, height: float = 3.8) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def _axes(figure: "Figure", place: int = 111) -> "Axes":
    axes = figure.add_subplot(place)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def plot_curves(*panels: tuple[Curves, str, str]) -> "Figure":
    """Panels of (curves, x label, y label): means, and bars over the range of the seeds.

    A line whose name begins with "study" is dashed, in the colour of the line before it.
    """
    figure = _figure(7.5 if len(panels) < 3 else 9, 3.4)
    for number, (curves, x_label, y_label) in enumerate(panels, 1):
        axes, lines = _axes(figure, 100 + 10 * len(panels) + number), 0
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
    figure = _figure(height=3.0)
    axes = _axes(figure)
    for name, values in traces.items():
        axes.plot(values, lw=1.2, label=name)
    axes.axhspan(-band, band, color=GREY, alpha=0.15, lw=0)
    axes.set(xlabel=x_label, ylabel=y_label)
    figure.legend(frameon=False, fontsize="small", loc="outside upper center", ncols=4)
    return figure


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


def plot_frames(patterns: Array, frames: Array) -> "Figure":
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


def plot_camera(report: "CameraReport") -> "Figure":
    """The photon-transfer curve."""
    figure = _figure(height=3.2)
    axes, (level, variance) = _axes(figure), report.curve.T
    axes.plot(level, variance, ".", color=BLUE, label="measured")
    gain = report.gain_counts_per_e
    dark = 0 if report.read_noise_is_limit else (gain * report.read_noise_e) ** 2
    axes.plot(level, gain * level + dark + 1 / 12, color=ORANGE, lw=1, label="shot noise + dark noise")
    axes.set(xlabel="mean above black (counts)", ylabel="temporal variance (counts²)")
    axes.legend(frameon=False)
    return figure


def plot_speckle(report: "SpeckleReport") -> "Figure":
    """A frame, its intensities against the gamma law, and its autocorrelation."""
    from scipy import stats

    figure = _figure(9, 2.8)
    picture, law, grain = figure.add_subplot(131), _axes(figure, 132), _axes(figure, 133)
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


def plot_drift(report: "DriftReport") -> "Figure":
    """The speckle's correlation against delay."""
    figure = _figure(height=3.0)
    axes = _axes(figure)
    axes.semilogx(*report.curve.T, ".-", color=BLUE)
    axes.axhline(1 / np.e, color=GREY, ls=":")
    axes.set(xlabel="delay (s)", ylabel="correlation", ylim=(-0.1, 1.1))
    return figure


def plot_matrix(spectrum: "MatrixSpectrum") -> "Figure":
    """The eigenvalues against the Marchenko-Pastur law."""
    from calibration.spectrum import marchenko_pastur

    figure, values = _figure(height=3.0), spectrum.eigenvalues
    axes = _axes(figure)
    axes.plot(*marchenko_pastur(spectrum.aspect), color=GREY, lw=4, alpha=0.45, label="Marchenko-Pastur")
    axes.step(values, np.arange(1, len(values) + 1) / len(values), where="post", color=BLUE, label="measured")
    axes.set(xlabel="eigenvalue, with rows normalised", ylabel="share below")
    axes.legend(frameon=False)
    return figure


def plot_focus(report: "FocusReport") -> "Figure":
    """The focusing pattern, and the frame that it gives."""
    figure = _figure(height=3.0)
    for axes, picture, colours in zip(
        figure.subplots(1, 2), (report.pattern, report.frame), ("gray", "inferno"), strict=True
    ):
        figure.colorbar(axes.imshow(picture, cmap=colours, interpolation="nearest"), shrink=0.7)
    return figure
