"""The pictures and curves of the Bench tab."""

import math

import numpy as np
from bokeh.models import ColumnDataSource, CustomJS

from optics.rows import Array
from specklekit.lab.state import Reading
from specklekit.lab.widgets import PAPER, plot
from specklekit.reports.plots import BLUE

_MOST_PX = 512  # that are sent to the page, each way
_TITLE_PX = 22
_LEAST_SPAN_S = 10.0
_DRIFT = "drift: correlation with the first frame, by seconds"
_NO_DRIFT = "drift: needs live speckle from one pattern"
_ACKNOWLEDGE = """
    const [number] = cb_obj.data.number;
    if (number) requestAnimationFrame(() => { cb_obj.tags = [number]; });
"""
_MARK = "#35e0ff"  # which no colour of the frames' palette is near


class Image:
    """An array of any shape, with square pixels, in the middle of a square."""

    def __init__(self, name: str, palette: str, side_px: int) -> None:
        self._name = name
        self._shape: tuple[int, ...] = ()
        self._sent = 0
        self._withdrawn = 0
        self._pixels = ColumnDataSource({"image": [], "number": []}, name=name, tags=[0])
        self._pixels.js_on_change("data", CustomJS(code=_ACKNOWLEDGE))
        self._mark = ColumnDataSource({"x": [], "y": []}, name=f"{name} mark")
        self.figure = plot(name, side_px, side_px + _TITLE_PX, x_range=(0, 1), y_range=(1, 0), min_border=0)
        self.figure.update(background_fill_color=PAPER, outline_line_color=None, margin=2)
        self.figure.axis.visible = False
        self.figure.grid.visible = False
        self._glyph = self.figure.image("image", x=0, y=0, dw=1, dh=1, source=self._pixels, palette=palette).glyph
        self._glyph.color_mapper.update(low=0, high=255)
        self.figure.scatter("x", "y", source=self._mark, size=26, fill_color=None, line_color=_MARK, line_width=2)

    @property
    def unpainted(self) -> int:
        """How many images the browser has been sent, and has yet to paint."""
        return self._sent - max(int(self._pixels.tags[0]), self._withdrawn)

    def show(self, values: Array, top: float, marked: tuple[int, int] | None = None) -> None:
        if values.shape != self._shape:
            self._fit(values.shape)
        image = np.clip(_thinned(values) * np.float32(255 / top), 0, 255).astype(np.uint8)
        if not np.array_equal(self._pixels.data["image"], [image]):
            self._sent += 1
            self._pixels.data = {"image": [image], "number": [self._sent]}
        self._place_mark(marked)

    def clear(self) -> None:
        self._withdrawn = self._sent
        self._pixels.data = {"image": [], "number": []}
        self._place_mark(None)

    def _fit(self, shape: tuple[int, ...]) -> None:
        self._shape = shape
        rows, columns = shape
        side = max(shape)
        self._glyph.update(dw=columns, dh=rows)
        self.figure.x_range.update(start=(columns - side) / 2, end=(columns + side) / 2)
        self.figure.y_range.update(start=(rows + side) / 2, end=(rows - side) / 2)
        self.figure.title.text = f"{self._name}, {rows} x {columns}"

    def _place_mark(self, pixel: tuple[int, int] | None) -> None:
        place = {"x": [pixel[1] + 0.5], "y": [pixel[0] + 0.5]} if pixel else {"x": [], "y": []}
        if dict(self._mark.data) != place:
            self._mark.data = place


def _thinned(values: Array) -> Array:
    step = math.ceil(max(values.shape) / _MOST_PX)
    return values[::step, ::step]


class Curves:
    """The histogram, and the drift."""

    def __init__(self, histogram_size: tuple[int, int], drift_size: tuple[int, int]) -> None:
        self._counts = ColumnDataSource({"x": [], "y": []}, name="histogram")
        self.histogram = plot("log10(1 + pixels) by count", *histogram_size, x_range=(0, 1), y_range=(0, 1))
        self.histogram.min_border_right = 16
        self.histogram.step("x", "y", source=self._counts, mode="after", color=BLUE, line_width=2)
        self.histogram.axis.ticker.desired_num_ticks = 3

        self._correlations = ColumnDataSource({"x": [], "y": []}, name="drift")
        self.drift = plot(_NO_DRIFT, *drift_size, x_range=(0, _LEAST_SPAN_S), y_range=(-0.1, 1.1))
        self.drift.line("x", "y", source=self._correlations, color=BLUE, line_width=2)
        self.drift.yaxis.ticker = [0, 0.5, 1]

    def show(self, reading: Reading | None) -> None:
        self._show_drift(reading.drift if reading else ())
        if reading is None:
            self._counts.data = {"x": [], "y": []}
            return
        pixels, edges = reading.histogram
        heights = np.log10(1 + np.append(pixels, pixels[-1]))  # the last edge ends the last bin
        self._counts.data = {"x": edges, "y": heights}
        self.histogram.x_range.end = float(edges[-1])
        self.histogram.y_range.end = math.ceil(math.log10(2 + pixels.sum()))

    def _show_drift(self, drift: tuple[tuple[float, float], ...]) -> None:
        seconds = np.array([time_s for time_s, _ in drift])
        self._correlations.data = {"x": seconds, "y": np.array([correlation for _, correlation in drift])}
        self.drift.title.text = _DRIFT if drift else _NO_DRIFT
        if drift:
            self.drift.x_range.update(start=seconds[0], end=max(seconds[-1], seconds[0] + _LEAST_SPAN_S))
