"""The two feedback experiments, to play with."""

from collections.abc import Callable
from typing import Any

import numpy as np
from bokeh.layouts import column, row
from bokeh.models import BoxAnnotation, ColumnDataSource
from bokeh.palettes import Category10

from optics.reservoirs.feedback import READ_AT, SineBit
from specklekit.lab.widgets import button, on_value, plot, slider, text
from specklekit.reports.plots import BLUE
from specklekit.studies.feedback_memory import banks, scored

_EVENTS = 150  # the latest, which are drawn
_FADING_BETA = 0.8  # below 1, the only fixed point is 0
_HOLDING_BETA = 1.2
_WIDTH = 670
_STATUS = "font-size: 18px; font-weight: 700;"


class BitPanel:
    """The bit takes its beta and its noise from the sliders at each click, so it runs at what they show."""

    def __init__(self) -> None:
        self._bit = SineBit()
        self._beta = slider("beta", (0, 1.5, 0.05), _HOLDING_BETA, "%.2f")
        self._noise = slider("phase noise", (0, 0.8, 0.01), 0)
        kick = slider("kick", (-1, 1, 0.05), -0.4)
        self._status = text("bit", _WIDTH, 28, _STATUS)
        self._status.text = "Not yet written"

        self._states = ColumnDataSource({"x": [0], "y": [0.0]}, name="bit states")
        title = "The writable bit: w' = sin(beta w + phase)"
        trace = plot(title, _WIDTH, 220, x_axis_label="event", y_range=(-1.1, 1.1))
        trace.line("x", "y", source=self._states, color=BLUE, line_width=2)
        trace.scatter("x", "y", source=self._states, color=BLUE, size=5)
        for region in ({"bottom": READ_AT}, {"top": -READ_AT}):
            trace.add_layout(BoxAnnotation(**region, fill_color=BLUE, fill_alpha=0.08, line_alpha=0))

        buttons = row(
            self._button("Write 1", lambda: self._bit.write(1)),
            self._button("Write 0", lambda: self._bit.write(0)),
            self._button("Hold 50", self._bit.hold),
            self._button("Disturb", lambda: self._bit.kick(kick.value)),
            button("Let it fade", lambda: self._demonstrate(_FADING_BETA)),
            button("Let it hold", lambda: self._demonstrate(_HOLDING_BETA)),
        )
        self.layout = row(column(self._beta, self._noise, kick), column(trace, buttons, self._status))

    def _button(self, label: str, action: Callable[[], None]) -> Any:
        return button(label, lambda: self._act(action))

    def _demonstrate(self, beta: float) -> None:
        """Hold at this beta. A bit that holds nothing is written first, or there would be nothing to see."""
        self._beta.value = beta
        if self._bit.read() is None:
            self._act(lambda: self._bit.write(1))
        self._act(self._bit.hold)

    def _act(self, action: Callable[[], None]) -> None:
        bit = self._bit
        bit.beta = self._beta.value
        bit.noise = self._noise.value
        action()
        self._states.data = {"x": np.arange(len(bit.trace))[-_EVENTS:], "y": bit.trace[-_EVENTS:]}
        reading = "undecided" if bit.read() is None else f"reads {bit.read()}"
        self._status.text = f"State {bit.state:+.6f}: {reading}, at beta {bit.beta:.2f}"


class MemoryPanel:
    """It stays empty until `run`, so that the Bench tab need not wait for it."""

    def __init__(self) -> None:
        self._seed = 0
        self._beta = slider("sine bank's beta", (0, 0.99, 0.01), 0.9)
        self._gamma = slider("input gain gamma", (0.05, 2, 0.05), 0.5)
        for widget in (self._beta, self._gamma):
            on_value(widget, lambda value: self.run(), "value_throttled")
        self._scores = text("scores", _WIDTH, 28, "font-size: 14px;")

        self._recalls = {name: ColumnDataSource({"x": [], "y": []}) for name in banks()}
        title = "Memory of a sequence: recall R² on unseen inputs"
        curves = plot(title, _WIDTH, 230, x_axis_label="delay", y_range=(-0.1, 1.1))
        for (name, source), colour in zip(self._recalls.items(), Category10[4], strict=True):
            curves.line("x", "y", source=source, color=colour, line_width=2, legend_label=name)
        curves.add_layout(curves.legend[0], "right")

        controls = column(self._beta, self._gamma, button("New seed", self._next_seed))
        self.layout = row(controls, column(curves, self._scores))

    def run(self) -> None:
        accuracies = []
        for name, bank in banks(self._beta.value, self._gamma.value, self._seed).items():
            scores = scored(bank, self._seed)
            self._recalls[name].data = {"x": np.arange(len(scores.r2)), "y": scores.r2}
            accuracies.append(f"{name} {scores.xor_accuracy:.0%}")
        self._scores.text = f"Delayed XOR: {', '.join(accuracies)}"

    def _next_seed(self) -> None:
        self._seed += 1
        self.run()
