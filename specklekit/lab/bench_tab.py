"""What one watches while aligning a laser."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from bokeh.layouts import column, row
from bokeh.models import ColumnDataSource, NumericInput, RadioButtonGroup

from optics.media.gaussian import GaussianSettings
from optics.rows import Array
from optics.simulator.detector import Detector
from optics.simulator.modulator import Modulator
from specklekit.lab.live import PATTERNS, LiveBench, Snapshot
from specklekit.lab.widgets import button, plot, slider, text
from specklekit.reports.plots import BLUE

_MOST_PX = 512  # that are sent to the page, each way


class BenchTab:
    def __init__(self, bench: LiveBench) -> None:
        self._bench, self._shown, self._updating = bench, Snapshot(), False
        self._pattern, pattern = _picture("pattern", bench.settings.slm.shape, "Greys256", 220)
        self._frame, frame = _picture("frame", bench.settings.camera.shape, "Inferno256", 470)
        self._histogram, self._drift = ColumnDataSource({"x": [], "y": []}), ColumnDataSource({"x": [], "y": []})
        histogram = plot("histogram", x_axis_label="counts", y_axis_label="log10 pixels")
        histogram.step("x", "y", source=self._histogram, mode="after", color=BLUE, line_width=2)
        drift = plot("drift: correlation with the first frame", x_axis_label="seconds", y_range=(-0.1, 1.05))
        drift.line("x", "y", source=self._drift, color=BLUE, line_width=2)
        self._fault, self._message = text(color="#c0392b", **{"font-weight": "bold"}), text(**{"max-width": "800px"})
        self._figures = text(**{"font-variant-numeric": "tabular-nums"})
        self._kind = RadioButtonGroup(labels=list(PATTERNS), active=0)
        self._kind.on_change("active", self._when_edited(lambda n: bench.request(bench.show, PATTERNS[n])))
        self._exposure = NumericInput(title="exposure (ms)", mode="float", low=0, width=110)
        self._exposure.on_change("value", self._when_edited(lambda ms: bench.request(bench.expose, ms and ms / 1e3)))
        controls = column(
            self._kind,
            row(self._exposure, button("Auto exposure", lambda: bench.request(bench.expose, None), align="end")),
            row(
                button("Rank gate", lambda: bench.request(bench.gate)),
                button("Focus", lambda: bench.request(bench.focus)),
            ),
            *self._physics(),
        )
        pictures = row(frame, column(histogram, drift))
        self.layout = column(
            self._fault, row(column(pattern, controls), column(pictures, self._figures, self._message))
        )

    def _when_edited(self, action: Callable[[Any], object]) -> Callable[[str, Any, Any], None]:
        def changed(attr: str, old: Any, new: Any) -> None:
            if not self._updating:
                action(new)

        return changed

    def _physics(self) -> list[Any]:
        bench, medium, camera = self._bench, self._bench.settings.medium, self._bench.settings.camera
        if not isinstance(bench.settings.slm, Modulator):
            return []

        def knob(title: str, key: str, limits: Any, value: float, to: Callable[[float], Any] = lambda x: x) -> Any:
            return slider(title, limits, value, lambda new: bench.request(bench.change, *key.split("."), to(new)))

        knobs = [knob("laser flicker", "medium.flicker", (0, 0.25, 0.01), medium.flicker)]
        if medium.model != "screens":
            knobs.append(knob("coherence", "medium.coherence", (0, 1, 0.05), medium.coherence))
        if isinstance(medium, GaussianSettings):
            rate = 1 / (medium.decorrelation_s or math.inf)
            knobs.append(knob("grain (pixels)", "medium.grain_px", (1, 12, 0.5), medium.grain_px or 1))
            knobs.append(
                knob("drift (1/s)", "medium.decorrelation_s", (0, 0.5, 0.02), rate, lambda r: 1 / r if r else None)
            )
        if isinstance(camera, Detector):
            light = math.log10(medium.flux_e_per_s or 1)
            knobs.append(knob("light (log10 e-/s)", "medium.flux_e_per_s", (2, 8, 0.1), light, lambda x: 10**x))
            knobs.append(knob("read noise (e-)", "camera.read_noise_e", (0, 200, 1), camera.read_noise_e))
            knobs.append(knob("camera bits", "camera.bit_depth", (1, 16, 1), camera.bit_depth, int))
        return knobs

    def update(self) -> None:
        old, now = self._shown, self._bench.snapshot
        self._shown, self._updating = now, True
        self._fault.text, self._message.text = now.fault and f"Fault: {now.fault}. Trying again ...", now.message
        self._kind.active = PATTERNS.index(self._bench.showing)
        if now.exposure_s != old.exposure_s:
            self._exposure.value = now.exposure_s and float(f"{now.exposure_s * 1e3:.3g}")
        self._updating = False
        if now.frame is None or now.pattern is None or now.frame is old.frame:
            return
        self._frame.data = {"image": [_bytes(now.frame, now.top)]}
        if now.pattern is not old.pattern:
            phase = self._bench.settings.slm.modulation == "phase"
            self._pattern.data = {"image": [_bytes(now.pattern % math.tau, math.tau if phase else 1)]}
        if now.drift is not old.drift:
            counts, edges = np.histogram(now.frame, 64, (0, now.top))
            self._histogram.data = {"x": edges, "y": np.log10(np.append(counts, counts[-1]).clip(1))}
            self._drift.data = dict(zip("xy", np.transpose(now.drift), strict=True))
            self._figures.text = (
                f"saturated {now.saturated:.2%}     mean {now.frame.mean():.4g} counts     "
                f"contrast {now.contrast:.2f}     grain {now.grain_px:.1f} px"
            )


def _picture(name: str, shape: tuple[int, int], palette: str, size: int) -> tuple[Any, Any]:
    source, (rows, columns) = ColumnDataSource({"image": []}, name=name), shape
    frame = {"frame_width": max(20, size * columns // max(shape)), "frame_height": max(20, size * rows // max(shape))}
    picture = plot(f"{name}, {rows} x {columns}", None, None, x_range=(0, columns), y_range=(rows, 0), **frame)
    picture.axis.visible = picture.grid.visible = False
    mapper = picture.image("image", x=0, y=0, dw=columns, dh=rows, source=source, palette=palette).glyph.color_mapper
    mapper.update(low=0, high=255)
    return source, picture


def _bytes(values: Array, top: float) -> Array:
    step = -(-max(values.shape) // _MOST_PX)
    return np.asarray(np.clip(values[::step, ::step] * np.float32(255 / top), 0, 255), np.uint8)
