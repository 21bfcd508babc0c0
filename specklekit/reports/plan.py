"""A plan as a table, and as a figure of its margins against the iris."""

from typing import TYPE_CHECKING

from specklekit.planning.plan import Plan
from specklekit.planning.rehearsal import Outlook
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREY, ORANGE, add_axes, add_legend, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEAST_MARGIN = 0.05  # smaller ones are drawn here, since the axis is logarithmic


def plan_table(plan: Plan) -> Table:
    rows = [
        ("grain", f"{plan.grain_px:.2f} pixels" if plan.grain_px else "none: the pixels are independent"),
        ("flux", f"{plan.flux_e_per_s:.3g} electrons a second on a pixel, from one segment"),
        ("camera region", "{} x {}".format(*plan.frame_shape)),
    ]
    if plan.pace:
        rows += [
            ("exposure", f"{plan.pace.exposure_s * 1e3:.4g} ms"),
            ("electrons a pixel", f"{plan.pace.electrons:,.1f} in the gate's frames"),
            ("frame rate", f"{plan.pace.frame_rate_hz:.4g} a second"),
            ("time for the gate", f"{plan.pace.seconds:,.1f} s for {plan.pace.frames:,} frames"),
        ]
    return [*rows, ("rank gate", _verdict(plan.gate)), ("matrix", _verdict(plan.matrix))]


def plan_remarks(plan: Plan) -> list[str]:
    """Why each check would fail."""
    outlooks = {"The gate": plan.gate, "The matrix": plan.matrix}
    return [f"{name}: {outlook.cause}" for name, outlook in outlooks.items() if outlook.cause]


def plan_advice(plan: Plan) -> str:
    if plan.best is None:
        return "None of the single changes that were tried helps by much."
    change, result = plan.best
    keys = ", ".join(f"no {key}" if value is None else f"{key} = {value}" for key, value in change.keys.items())
    time = f" and take {result.pace.seconds:,.1f} s" if result.pace else ""
    return (
        f"The change that helps most: {change.action} ({keys}).\n"
        f"The gate then {_verdict(result.gate)}{time}. The matrix {_verdict(result.matrix)}."
    )


def _verdict(outlook: Outlook) -> str:
    if not outlook.runs:
        return "cannot run"
    if outlook.margin is None:
        return "would pass" if outlook.passed else "would fail"
    if outlook.passed:
        return f"would pass with a margin of {outlook.margin:.2f}"
    return f"would fail {'despite' if outlook.margin > 1 else 'with'} a margin of {outlook.margin:.2f}"


def plot_plan(plan: Plan) -> "Figure":
    """Closing the iris gives larger grains and less light. The margins show the one, and the time the other.

    Parameters
    ----------
    plan
        From `plan_bench`, for a set-up with a ``[bench]`` section.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if plan.iris_m is None or plan.grain_px is None:
        raise ValueError("a plot against the iris needs a [bench] section in the set-up")
    figure = new_figure(9, 4)
    margins = add_axes(figure, 121)
    _draw_margins(margins, plan)
    times = add_axes(figure, 122)
    paces = {point.iris_m * 1e3: point.result.pace.seconds for point in plan.irises if point.result.pace}
    times.plot(list(paces), list(paces.values()), "o-", color=BLUE)
    times.set(ylabel="time for the gate (s)", ylim=(0, None))

    irises_mm = [point.iris_m * 1e3 for point in plan.irises]
    grain_times_iris = plan.grain_px * plan.iris_m * 1e3
    for axes in (margins, times):
        axes.axvline(plan.iris_m * 1e3, color=GREY, ls=":", label="the set-up's iris")
        axes.set(xscale="log", xlabel="iris (mm), and the grain that it gives (pixels)")
        axes.set_xticks(irises_mm, [f"{iris:.3g}\n{grain_times_iris / iris:.1f}" for iris in irises_mm])
        axes.set_xticks([], minor=True)
    add_legend(figure, columns=5)
    return figure


def _draw_margins(axes: Axes, plan: Plan) -> None:
    curves = (
        ("rank gate", BLUE, {point.iris_m * 1e3: point.result.gate for point in plan.irises}),
        ("matrix", ORANGE, {point.iris_m * 1e3: point.result.matrix for point in plan.irises}),
    )
    for name, colour, outlooks in curves:
        margins = {iris: max(one.margin or 0, _LEAST_MARGIN) for iris, one in outlooks.items() if one.runs}
        failed = {iris: margin for iris, margin in margins.items() if not outlooks[iris].passed}
        axes.plot(list(margins), list(margins.values()), "o-", color=colour, label=name)
        axes.plot(list(failed), list(failed.values()), "o", color=colour, markerfacecolor="white")
    axes.plot([], [], "o", color=GREY, markerfacecolor="white", label="would fail")
    axes.axhline(1, color=GREY, label="least margin")
    axes.set(yscale="log", ylabel="margin")
    axes.yaxis.set_major_formatter("{x:g}")
