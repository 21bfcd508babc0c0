"""The two feedback experiments, to play with."""

from collections.abc import Callable
from typing import Any

import numpy as np
from bokeh.layouts import column, row
from bokeh.models import BoxAnnotation, ColumnDataSource
from bokeh.palettes import Category10

from optics.reservoirs.feedback import READ_AT, SineBit
from specklekit.lab.widgets import button, plot, slider, text
from specklekit.reports.plots import BLUE
from specklekit.studies.feedback_memory import banks, scored

_EVENTS = 300


def bit_panel() -> Any:
    cell, source, status = SineBit(), ColumnDataSource({"x": [0], "y": [0.0]}), text("Not yet written")
    trace = plot("The writable bit: w' = sin(beta w + phase)", 760, 280, x_axis_label="event", y_range=(-1.1, 1.1))
    trace.line("x", "y", source=source, color=BLUE, line_width=2)
    for region in ({"bottom": READ_AT}, {"top": -READ_AT}):
        trace.add_layout(BoxAnnotation(**region, fill_color=BLUE, fill_alpha=0.08, line_alpha=0))

    def act(label: str, action: Callable[[], object]) -> Any:
        def redraw() -> None:
            action()
            source.data = {"x": np.arange(len(cell.trace))[-_EVENTS:], "y": cell.trace[-_EVENTS:]}
            status.text = f"State {cell.state:+.6f}: " + (
                "undecided" if cell.read() is None else f"reads {cell.read()}"
            )

        return button(label, redraw)

    def preset(value: float) -> None:
        cell.beta = beta.value = value

    beta = slider("beta", (0, 1.5, 0.05), cell.beta, lambda value: setattr(cell, "beta", value))
    noise = slider("phase noise", (0, 0.8, 0.01), 0, lambda value: setattr(cell, "noise", value))
    kick = slider("kick", (-1, 1, 0.05), -0.4, lambda value: None)
    buttons = row(
        act("Write 1", lambda: cell.write(1)),
        act("Write 0", lambda: cell.write(0)),
        act("Hold 50", cell.hold),
        act("Disturb", lambda: cell.kick(kick.value)),
        button("Let it fade", lambda: preset(0.8)),
        button("Let it hold", lambda: preset(1.2)),
    )
    return row(column(beta, noise, kick), column(trace, buttons, status))


def memory_panel() -> Any:
    settings: dict[str, Any] = {"beta": 0.9, "gamma": 0.5, "seed": 0}
    sources, scores = {name: ColumnDataSource({"x": [], "y": []}) for name in banks()}, text()
    curves = plot(
        "Memory of a sequence: recall R² on unseen inputs", 760, 280, x_axis_label="delay", y_range=(-0.1, 1.1)
    )
    for (name, source), colour in zip(sources.items(), Category10[4], strict=True):
        curves.line("x", "y", source=source, color=colour, line_width=2, legend_label=name)
    curves.add_layout(curves.legend[0], "right")

    def run(**changes: float) -> None:
        settings.update(changes)
        results = {name: scored(bank, settings["seed"]) for name, bank in banks(**settings).items()}
        for name, result in results.items():
            sources[name].data = {"x": np.arange(len(result.r2)), "y": result.r2}
        scores.text = "Delayed XOR: " + ", ".join(
            f"{name} {result.xor_accuracy:.0%}" for name, result in results.items()
        )

    run()
    controls = column(
        slider("bank's beta", (0, 0.99, 0.01), settings["beta"], lambda value: run(beta=value)),
        slider("input gain gamma", (0.05, 2, 0.05), settings["gamma"], lambda value: run(gamma=value)),
        button("New seed", lambda: run(seed=settings["seed"] + 1)),
    )
    return row(controls, column(curves, scores))
