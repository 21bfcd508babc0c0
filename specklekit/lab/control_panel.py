"""The controls of the Bench tab. Whenever no request is under way, each is set to the value that is in use."""

import functools
import math
from collections.abc import Callable
from typing import Any

from bokeh.layouts import column, row
from bokeh.models import NumericInput, RadioButtonGroup

from specklekit.lab.knobs import KNOBS
from specklekit.lab.live import LiveBench
from specklekit.lab.state import Controls, Measurement, Pattern, Playback
from specklekit.lab.widgets import CONTROL_WIDTH, button, compact, on_value, slider


class ControlPanel:
    def __init__(self, bench: LiveBench) -> None:
        self._bench = bench
        self._updating = False

        self._patterns = RadioButtonGroup(labels=[], width=CONTROL_WIDTH, margin=2, stylesheets=[compact()])
        self._on_edit(self._patterns, self._choose_pattern, "active")
        self._exposure = NumericInput(title="exposure (ms)", mode="float", width=120, margin=2)
        self._on_edit(self._exposure, lambda ms: bench.expose((ms or 0) / 1e3))
        self._auto = button("Auto exposure", lambda: bench.expose(None), align="end", width=120)
        self._measurements = {
            each: button(str(each), functools.partial(bench.measure, each), width=79) for each in Measurement
        }

        self._knobs = {knob.title: slider(knob.title, knob.limits, knob.limits[0]) for knob in KNOBS}
        for knob in KNOBS:
            self._on_edit(self._knobs[knob.title], functools.partial(bench.turn, knob))
        self._position = slider("frame", (0, 1, 1), 0, "%d")
        self._on_edit(self._position, lambda position: bench.seek(round(position)))
        self._play = button("Pause", lambda: bench.play(self._play.label == "Play"), width=79)

        self.layout = column(
            self._patterns,
            row(self._exposure, self._auto),
            row(*self._measurements.values()),
            self._position,
            self._play,
            *self._knobs.values(),
            width=CONTROL_WIDTH + 8,
        )
        self.update()

    def update(self) -> None:
        settled = self._bench.requests.settled  # before the snapshot is read, which is then at least as new
        controls = self._bench.snapshot.controls
        self._updating = True
        try:
            self._offer(controls, is_free=self._bench.measuring is None)
            if settled:
                self._show_values(controls)
        finally:
            self._updating = False

    def _on_edit(self, widget: Any, action: Callable[[Any], object], name: str = "value") -> None:
        """For the user's changes, and not those of `update`."""
        on_value(widget, lambda new: None if self._updating else action(new), name)

    def _choose_pattern(self, number: int | None) -> None:
        if number is not None and number < len(self._patterns.labels):
            self._bench.show(Pattern(self._patterns.labels[number]))

    def _offer(self, controls: Controls, is_free: bool) -> None:
        """Hide what this bench lacks, and lock the rest while a measurement runs."""
        self._patterns.update(
            labels=[str(pattern) for pattern in controls.patterns],
            visible=bool(controls.patterns),
            disabled=not is_free,
        )
        self._exposure.disabled = not (is_free and controls.adjustable)
        self._auto.disabled = self._exposure.disabled
        for measurement, widget in self._measurements.items():
            widget.disabled = not (is_free and measurement in controls.measurements)
        for title, widget in self._knobs.items():
            widget.update(visible=title in controls.knobs, disabled=not is_free)
        for widget in (self._position, self._play):
            widget.update(visible=controls.playback is not None, disabled=not is_free)

    def _show_values(self, controls: Controls) -> None:
        self._patterns.active = controls.patterns.index(controls.showing) if controls.showing else None
        self._exposure.value = controls.exposure_s and float(f"{controls.exposure_s * 1e3:.4g}")
        for title, position in controls.knobs.items():
            widget = self._knobs[title]
            if not math.isclose(widget.value, position):
                widget.update(start=min(widget.start, position), end=max(widget.end, position), value=position)
        if controls.playback:
            self._show_playback(controls.playback)

    def _show_playback(self, playback: Playback) -> None:
        self._position.update(end=max(1, playback.count - 1), value=playback.position)
        self._play.label = "Pause" if playback.playing else "Play"
