"""What one watches while aligning a laser."""

import math
import time
from typing import Any

from bokeh.layouts import column, row

from specklekit.lab.control_panel import ControlPanel
from specklekit.lab.live import LiveBench
from specklekit.lab.plots import Curves, Image
from specklekit.lab.state import Figure, Picture, Progress, Reading, Result, Snapshot
from specklekit.lab.widgets import DIM, INK, PAPER, RED, button, text
from specklekit.reports.plots import BLUE

_GREEN = "#1d7343"
_CALM = {"background": PAPER, "color": INK}
_ALARMED = {"background": RED, "color": "white"}
_STALE_S = 3.0  # beyond the exposures of one reading. After that, the last frame no longer passes for a live one
_READING_FRAMES = 3
_MOST_UNPAINTED = 3  # frames. A slow browser then skips some, and does not fall ever further behind the bench
_WORDS_WIDTH = 356


class Gauge:
    """A large figure under its name, which turns red."""

    def __init__(self, name: str, width: int, form: str) -> None:
        self._name = name
        self._form = form
        css = "font-size: 42px; font-weight: 700; line-height: 1.15; padding: 4px 10px; border-radius: 6px;"
        css += "font-variant-numeric: tabular-nums; overflow: hidden;"
        self.widget = text(name.split()[0], width, 76, css, first_line="font-size: 14px; font-weight: 400;")

    def show(self, figure: Figure, name: str = "") -> None:
        value = "\N{EN DASH}" if figure.value is None else self._form.format(figure.value)
        value = "no noise" if figure.value == math.inf else value
        self.widget.text = f"{name or self._name}\n{value}"
        self.widget.styles = _ALARMED if figure.is_bad else _CALM


class BenchTab:
    def __init__(self, bench: LiveBench) -> None:
        self._bench = bench
        self._picture: Picture | None = None
        self._reading: Reading | None = None

        self._saturated = Gauge("saturated", 200, "{:.2%}")
        self._level = Gauge("mean above black", 190, "{:,.1f}")
        self._contrast = Gauge("contrast", 130, "{:.2f}")
        self._grain = Gauge("grain (pixels)", 130, "{:.1f}")
        self._merit = Gauge("merit", 270, "{:,.1f}")
        self._show_reading_in_gauges(None)

        self._status = text("status", 850, 50, "font-size: 18px; font-weight: 700; line-height: 1.3;")
        self._cancel = button("Cancel", bench.cancel, width=86, disabled=True)
        self._controls = ControlPanel(bench)
        self._frame = Image("frame", "Inferno256", 308)
        self._pattern = Image("pattern", "Greys256", 96)
        self._curves = Curves(histogram_size=(214, 122), drift_size=(_WORDS_WIDTH, 106))
        words = {"css": "font-size: 13px; line-height: 1.3;", "first_line": "font-size: 19px; font-weight: 700;"}
        self._diagnosis = text("diagnosis", _WORDS_WIDTH, 132, **words)
        self._verdict = text("verdict", _WORDS_WIDTH, 208, **words)

        gauges = self._saturated, self._level, self._contrast, self._grain, self._merit
        self.layout = column(
            row(*(gauge.widget for gauge in gauges)),
            row(self._status, self._cancel),
            row(
                self._controls.layout,
                column(self._frame.figure, row(self._pattern.figure, self._curves.histogram), width=328),
                column(self._diagnosis, self._verdict, self._curves.drift),
            ),
        )

    def update(self) -> None:
        if self._frame.unpainted >= _MOST_UNPAINTED:
            return
        self._controls.update()
        now = self._bench.snapshot
        silent_s = _silence_s(now)
        self._show_status(now, silent_s)
        self._show_picture(None if silent_s and not now.progress else now.picture)
        self._show_reading(None if silent_s else now.reading)
        hint = "" if now.progress or now.fault else "Press Diagnose to test the bench."
        _show_result(self._diagnosis, now.diagnosis, hint)
        _show_result(self._verdict, now.verdict, "")

    def _show_status(self, now: Snapshot, silent_s: float) -> None:
        if now.progress:
            self._status.update(
                text=_progress_words(now.progress, self._bench.cancelling.is_set()), styles={"color": BLUE}
            )
        elif troubles := _troubles(now, silent_s):
            self._status.update(text="\n".join(troubles), styles={"color": RED})
        else:
            self._status.update(text=f"{_activity(now)}: {self._bench.name}", styles={"color": DIM})
        self._cancel.disabled = now.progress is None

    def _show_picture(self, picture: Picture | None) -> None:
        if picture is self._picture:
            return
        self._picture = picture
        if picture is None:
            self._frame.clear()
            self._pattern.clear()
        else:
            self._frame.show(picture.frame, picture.top, picture.focus)
            self._pattern.show(picture.pattern, 1.0)

    def _show_reading(self, reading: Reading | None) -> None:
        if reading is not self._reading:
            self._reading = reading
            self._curves.show(reading)
            self._show_reading_in_gauges(reading)

    def _show_reading_in_gauges(self, reading: Reading | None) -> None:
        unknown = Figure()
        self._saturated.show(reading.saturated if reading else unknown)
        self._level.show(reading.level if reading else unknown)
        self._contrast.show(reading.contrast if reading else unknown)
        self._grain.show(reading.grain_px if reading else unknown)
        name = "maximise enhancement" if reading and reading.is_focus else "maximise signal / noise"
        if reading and reading.best_merit and math.isfinite(reading.best_merit):
            name += f" (best {reading.best_merit:,.1f})"
        self._merit.show(reading.merit if reading else unknown, name)


def _silence_s(now: Snapshot) -> float:
    """For how long a bench that should give frames has given none. 0 while they come."""
    if now.picture is None:
        return 0.0
    age_s = time.monotonic() - now.picture.taken_s
    return age_s if age_s > _STALE_S + _READING_FRAMES * (now.controls.exposure_s or 0) else 0.0


def _troubles(now: Snapshot, silent_s: float) -> list[str]:
    troubles = [now.refusal] if now.refusal else []
    if now.fault:
        again = "" if now.controls.playback else ". Trying again ..."
        troubles.append(f"Fault: {now.fault}{again}")
    elif silent_s:
        troubles.append(f"No frame for {silent_s:.0f} s")
    elif now.reading and now.reading.warning:
        troubles.append(now.reading.warning)
    return troubles


def _activity(now: Snapshot) -> str:
    if now.picture is None:
        return "Opening"
    return "Recording" if now.controls.playback else "Live"


def _progress_words(progress: Progress, cancelling: bool) -> str:
    if cancelling:
        return f"{progress.title}: cancelling ..."
    parts = [f"{time.monotonic() - progress.began_s:.0f} s"]
    if progress.done < progress.total:
        exposure = f" at {progress.exposure_s * 1e3:.4g} ms" if progress.exposure_s else ""
        parts.append(f"frame {progress.done:,} of {progress.total:,}{exposure}")
    else:
        parts.append("working")
    return f"{progress.title}: {', '.join(parts)}\n{progress.stage}"


def _show_result(widget: Any, result: Result | None, otherwise: str) -> None:
    if result is None:
        widget.update(text=f"\n{otherwise}", styles={"color": DIM})
    elif result.old_because:
        lines = f"OLD: {result.headline}", f"Measure again: {result.old_because}.", *result.lines
        widget.update(text="\n".join(lines), styles={"color": DIM})
    else:
        lines = result.headline, *result.lines
        widget.update(text="\n".join(lines), styles={"color": _GREEN if result.passed else RED})
