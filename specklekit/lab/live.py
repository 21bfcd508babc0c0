"""A bench that is watched while it is aligned. One thread drives it; others read snapshots and queue requests."""

import contextlib
import dataclasses
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibration.focus import measure_focus
from calibration.matrix import measure_matrix
from calibration.rank import largest_gate
from calibration.report import Report
from calibration.speckle import analyse_speckle
from devices.errors import DeviceError
from optics.backend import OpenBackend
from optics.bench import Bench, describe
from optics.exposure import exposure_for
from optics.patterns import random_patterns
from optics.rows import Array
from optics.simulator.simulator import Simulator
from specklekit.checks.views import view
from specklekit.io.setup import open_backend, parse_setup

PATTERNS = "fixed", "changing", "uniform", "focus"
SETUP = {"slm": {"shape": [8, 8], "modulation": "phase"}, "medium": {"grain_px": 3.0}, "camera": {"shape": [128, 128]}}
_FRAME_S, _ANALYSIS_S, _RETRY_S = 1 / 30, 0.5, 2.0
_ANALYSED_PX = 128  # the middle of the frame, each way


@dataclass(frozen=True, eq=False)
class Snapshot:
    number: int = 0
    pattern: Array | None = None
    frame: Array | None = None
    top: float = 1.0
    """The count of a saturated pixel, or else of a bright one."""
    exposure_s: float | None = None
    saturated: float = 0.0
    contrast: float = math.nan
    grain_px: float = math.nan
    drift: tuple[tuple[float, float], ...] = ()
    """(seconds, correlation with the first frame of this pattern)"""
    fault: str = ""
    message: str = ""


class LiveBench:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup, self.settings = setup, parse_setup(setup, setup)
        self.snapshot, self.showing, self.viewers = Snapshot(), PATTERNS[0], 0
        self._requests = queue.SimpleQueue[Callable[[], None]]()
        self._backend: OpenBackend | None = None
        self._focus: Array | None = None
        self._first: Array | None = None
        self._fixed: Array = np.zeros(self.settings.slm.shape)
        self._began = time.monotonic()

    def request(self, action: Callable[..., None], *arguments: Any) -> None:
        """Have the driving thread call one of the methods below."""
        self._requests.put(lambda: action(*arguments))

    def run(self, stop: threading.Event) -> None:
        """Take frames while anyone watches. After a fault, open the bench again every two seconds."""
        try:
            while not stop.is_set():
                began = time.monotonic()
                if self.viewers:
                    self.step()
                stop.wait(_RETRY_S if self.snapshot.fault else _FRAME_S - (time.monotonic() - began))
        finally:
            self._close()

    def step(self) -> None:
        try:
            if not self._backend:
                self._open(self.setup, self.snapshot.exposure_s)
            while not self._requests.empty():
                try:
                    self._requests.get()()
                except ValueError as error:
                    self._publish(message=f"Not done: {error}")
            self._take()
        except (DeviceError, OSError, ValueError) as error:
            self._close()
            self._publish(fault=str(error))

    def show(self, kind: str) -> None:
        if kind == "focus" and self._focus is None:
            return self.focus()
        self.showing, self._first, self._drift, self._analysed = kind, None, deque[tuple[float, float]](maxlen=240), 0.0
        return None

    def expose(self, seconds: float | None) -> None:
        """None finds an exposure that suits what is shown."""
        backend: Any = self._backend
        seconds = seconds or exposure_for(backend, self._pattern()[None], afresh=True)
        if Bench.of(backend).adjustable:
            backend.exposure_s = float(np.clip(seconds or 0, *backend.exposure_range_s))
        self.show(self.showing)

    def change(self, section: str, key: str, value: Any) -> None:
        """One key of a simulated set-up. If that is refused, the old bench stays."""
        self._open(self.setup | {section: self.setup.get(section, {}) | {key: value}}, self.snapshot.exposure_s)

    def gate(self) -> None:
        self._measure("the rank gate", largest_gate)

    def focus(self) -> None:
        self._focus = self._measure("the matrix", lambda b: measure_focus(b, measure_matrix(b))).pattern
        self.showing = "focus"
        self.expose(None)

    def _measure(self, name: str, measure: Callable[[Any], Report]) -> Any:
        """With the set-up's own exposure, or one that the measurement chooses: the live one suits another pattern."""
        self._publish(message=f"Measuring {name} ...")
        backend: Any = self._backend
        live_s = self.snapshot.exposure_s
        try:
            if Bench.of(backend).adjustable:
                backend.exposure_s = getattr(self.settings.camera, "exposure_s", None)
            report = measure(backend)
        finally:
            if Bench.of(backend).adjustable:
                backend.exposure_s = live_s
        shown = view(report)
        lines = [
            shown.headline,
            *(": ".join(row) for row in shown.table),
            *report.causes,
        ]
        self._publish(message="\n".join(lines))
        return report

    def _open(self, setup: dict[str, Any], exposure_s: float | None) -> None:
        self._backend, self.setup = open_backend(setup), setup
        self.settings, self._fixed = parse_setup(setup, setup), random_patterns(self._backend, 1)[0]
        self.expose(exposure_s or getattr(self._backend, "exposure_s", None))
        self._publish(exposure_s=getattr(self._backend, "exposure_s", None))

    def _close(self) -> None:
        backend, self._backend = self._backend, None
        with contextlib.suppress(DeviceError, OSError):
            if backend:
                backend.close()

    def _pattern(self) -> Array:
        assert self._backend
        if self.showing == "changing":
            return np.asarray(random_patterns(self._backend, 1, self.snapshot.number)[0])
        if self.showing == "focus" and self._focus is not None:
            return self._focus
        return np.ones_like(self._fixed) if self.showing == "uniform" else self._fixed

    def _take(self) -> None:
        backend, pattern, now = self._backend, self._pattern(), time.monotonic() - self._began
        assert backend
        if isinstance(backend, Simulator):
            backend.clock_s = max(backend.clock_s, now)
        frame, about = backend.acquire(pattern[None])[0], describe(backend)
        figures: dict[str, Any] = {"top": about.saturation or 8 * float(frame.mean()) or 1.0}
        if now >= self._analysed + _ANALYSIS_S or self._first is None:
            self._analysed, figures = now, figures | self._analyse(frame, about.black_level, now)
        figures |= {"saturated": float(np.mean(frame >= (about.saturation or np.inf))), "fault": ""}
        self._publish(pattern=pattern, frame=frame, exposure_s=getattr(backend, "exposure_s", None), **figures)

    def _analyse(self, frame: Array, black_level: float, now: float) -> dict[str, Any]:
        middle = frame[tuple(slice(max(0, n - _ANALYSED_PX) // 2, (n + _ANALYSED_PX) // 2) for n in frame.shape)]
        detail = (middle - middle.mean()).ravel() / (middle.std() or 1)
        self._first = detail if self._first is None else self._first
        self._drift.append((now, float(np.mean(detail * self._first))))
        if middle.size < 16:
            return {"drift": tuple(self._drift)}
        report = analyse_speckle(middle[None], black_level)
        return {"drift": tuple(self._drift), "contrast": report.contrast, "grain_px": report.grain_px}

    def _publish(self, **changes: Any) -> None:
        self.snapshot = dataclasses.replace(self.snapshot, number=self.snapshot.number + 1, **changes)
