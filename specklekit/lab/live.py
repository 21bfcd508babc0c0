"""A bench that is watched while it is aligned. One thread drives it; others read snapshots and send requests."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from devices.errors import DeviceError
from optics.backend import OpenBackend
from optics.description import GEOMETRY, MODULATOR, Description, difference
from specklekit.io.kinds import Kind, kind_of
from specklekit.io.setup import open_backend, parse_setup, read_setup
from specklekit.lab import knobs
from specklekit.lab.feeds import BenchFeed, Choices, Feed, RecordingFeed, picture_of
from specklekit.lab.measurements import run_measurement
from specklekit.lab.requests import Requests
from specklekit.lab.results import KeptResult
from specklekit.lab.state import Controls, Measurement, Pattern, Progress, Result, Snapshot
from specklekit.lab.watched import Cancelled, Taken, WatchedBench

SETUP = {"slm": {"shape": [8, 8], "modulation": "phase"}, "medium": {"grain_px": 3.0}, "camera": {"shape": [128, 128]}}
"""What `lab` shows when it is given no file."""

_FRAME_S = 1 / 30
_RETRY_S = 2.0
_DIAGNOSE_AFTER_S = 0.7  # from the last change, so that a slider can be dragged in peace
_FAULTS = DeviceError, OSError, ValueError, MemoryError


class LiveBench:
    """The methods above `run` may be called from any thread.

    Parameters
    ----------
    source
        A set-up file, a recording, or the content of a set-up. One that cannot be read raises ValueError at once.
    """

    def __init__(self, source: Path | knobs.Content) -> None:
        self.name = source.name if isinstance(source, Path) else "a simulated bench"
        self.snapshot = Snapshot()
        self.viewers = 0
        self.requests = Requests()
        self.measuring: Measurement | None = None
        self.cancelling = threading.Event()

        self._source = source
        self._content = self._read_source()
        self._backend: OpenBackend | None = None
        self._feed: Feed | None = None
        self._about: Description | None = None
        self._choices = Choices()
        self._knobs: dict[str, float] = {}
        self._diagnosis = KeptResult()
        self._verdict = KeptResult()
        self._diagnose_at_s = math.inf

    def show(self, pattern: Pattern) -> None:
        self.requests.put("pattern", lambda: self._show(pattern))

    def expose(self, seconds: float | None) -> None:
        """None finds an exposure that suits what is shown."""
        self.requests.put("exposure", lambda: self._expose(seconds))

    def turn(self, knob: knobs.Knob, position: float) -> None:
        self.requests.put(knob.title, lambda: self._turn(knob, position))

    def seek(self, position: int) -> None:
        self.requests.put("position", lambda: self._recording_feed().seek(position))

    def play(self, playing: bool) -> None:
        self.requests.put("playing", lambda: self._recording_feed().play(playing))

    def measure(self, measurement: Measurement) -> None:
        """Nothing happens if one is under way already."""
        if self.measuring is None and measurement in self.snapshot.controls.measurements:
            self.measuring = measurement

    def cancel(self) -> None:
        if self.snapshot.progress:
            self.cancelling.set()

    def run(self, stop: threading.Event) -> None:
        """Take frames while anyone watches. After a fault, open the bench again every two seconds."""
        try:
            while not stop.is_set():
                began_s = time.monotonic()
                if self.viewers:
                    self.step()
                is_down = self.snapshot.fault and self._feed is None
                stop.wait(_RETRY_S if is_down else began_s + _FRAME_S - time.monotonic())
        finally:
            self.close()

    def step(self) -> None:
        """Serve what was asked for, and take one frame."""
        try:
            if self._feed is None:
                self._open(self._read_source())
                self._diagnose_unasked(after_s=0.0)
            self._serve_requests()
            self._find_lacking_exposure()
            if self.measuring:
                self._publish(refusal="")
                self._measure(self.measuring)
                self.measuring = None
                self._find_lacking_exposure()
            elif time.monotonic() >= self._diagnose_at_s:
                self._measure(Measurement.DIAGNOSIS)
            self._take()
        except _FAULTS as error:
            self._break_down(error)

    def close(self) -> None:
        backend = self._backend
        self._backend = None
        self._feed = None
        if backend:
            with contextlib.suppress(DeviceError, OSError):
                backend.close()

    def _read_source(self) -> knobs.Content | None:
        """Read afresh for each opening, since a restarted emulator names new ports. None for a recording."""
        if isinstance(self._source, Path) and kind_of(self._source) is Kind.RECORDING:
            return None
        content = read_setup(self._source)
        parse_setup(content, self._source)
        return content

    def _open(self, content: knobs.Content | None) -> None:
        """If the new bench is refused, the old one stays."""
        with contextlib.ExitStack() as unless_accepted:
            backend = unless_accepted.enter_context(open_backend(self._source if content is None else content))
            bench = WatchedBench(backend)
            about = bench.describe()
            if self._about is None or difference(self._about, about, GEOMETRY + MODULATOR):
                self._choices = Choices(given_s=bench.exposure_s)
            feed = RecordingFeed(bench, bench.recording) if bench.recording else BenchFeed(bench, self._choices)
            unless_accepted.pop_all()
        self.close()
        self._backend = backend
        self._feed = feed
        self._about = about
        self._content = content
        self._knobs = {} if content is None else knobs.positions(content)
        self._publish(fault="")

    def _break_down(self, error: Exception) -> None:
        self.close()
        self.measuring = None
        for _ in self.requests.serve():  # what was asked of the old bench must not surprise the user later
            pass
        self._mark_old("the bench has had a fault since")
        self._publish(fault=str(error) or type(error).__name__, picture=None, reading=None, refusal="")

    def _serve_requests(self) -> None:
        refusal = ""
        for action in self.requests.serve():
            try:
                action()
            except (ValueError, MemoryError) as error:
                refusal = f"Not done: {error}"
            self._publish(refusal=refusal)

    def _take(self) -> None:
        feed = self._feed
        assert feed
        try:
            taken = feed.take()
        except ValueError as error:
            if not feed.bench.recording:
                raise
            self._publish(fault=str(error), picture=None, reading=None)  # the frames after it may be whole
            return
        if taken:
            picture, reading = taken
            self._publish(picture=picture, reading=reading or self.snapshot.reading, fault="")
        self._diagnosis.check(feed.bench)
        self._verdict.check(feed.bench)

    def _bench_feed(self) -> BenchFeed:
        if not isinstance(self._feed, BenchFeed):
            raise ValueError("a recording cannot be changed")
        return self._feed

    def _recording_feed(self) -> RecordingFeed:
        if not isinstance(self._feed, RecordingFeed):
            raise ValueError("only a recording can be played")
        return self._feed

    def _show(self, pattern: Pattern) -> None:
        if pattern is Pattern.FOCUS and self._choices.focus is None:
            self.measure(Measurement.FOCUS)
        else:
            self._bench_feed().show(pattern)

    def _expose(self, seconds: float | None) -> None:
        feed = self._bench_feed()
        before_s = self._choices.exposure_s(Pattern.FIXED), self._choices.exposure_s(Pattern.GATE)
        if seconds is None:
            self._find_exposure(feed)
        else:
            feed.give_exposure(seconds)
        if before_s != (self._choices.exposure_s(Pattern.FIXED), self._choices.exposure_s(Pattern.GATE)):
            self._changed("the exposure has changed since")

    def _find_lacking_exposure(self) -> None:
        if isinstance(self._feed, BenchFeed) and self._feed.lacks_exposure:
            self._find_exposure(self._feed)

    def _find_exposure(self, feed: BenchFeed) -> None:
        try:
            with self._job("Auto exposure", in_view=True):
                feed.find_exposure()
        except Cancelled:
            feed.settle_for_exposure()

    def _turn(self, knob: knobs.Knob, position: float) -> None:
        if self._content is None or knob.title not in self._knobs:
            raise ValueError(f"this bench has no {knob.title} to set")
        self._open(knobs.turned(self._content, knob, position))
        self._changed(f"{knob.section}.{knob.key} has changed since")

    def _changed(self, what: str) -> None:
        self._mark_old(what)
        self._diagnose_unasked(_DIAGNOSE_AFTER_S)

    def _mark_old(self, because: str) -> None:
        self._diagnosis.mark_old(because)
        self._verdict.mark_old(because)

    def _diagnose_unasked(self, after_s: float) -> None:
        """Only where it is quick. On a physical bench it takes the picture away for 200 frames."""
        assert self._feed
        is_quick = self._feed.bench.keeps_time or self._feed.bench.recording
        self._diagnose_at_s = time.monotonic() + after_s if is_quick else math.inf

    def _measure(self, measurement: Measurement) -> None:
        """However it ends, its place on the page says so."""
        assert self._feed
        is_diagnosis = measurement is Measurement.DIAGNOSIS
        title = "Diagnosis" if is_diagnosis else str(measurement)
        kept = self._diagnosis if is_diagnosis else self._verdict
        if is_diagnosis:
            self._diagnose_at_s = math.inf
        kept.keep(None)
        try:
            with self._job(title, in_view=measurement is self.measuring):
                result = run_measurement(measurement, self._feed, self._stage)
                if self.cancelling.is_set():  # during arithmetic, which cannot be interrupted
                    raise Cancelled
            kept.keep_verdict(result, self._feed.scene())
        except Cancelled:
            kept.keep(Result(f"{title} was cancelled", passed=False))
        except (ValueError, MemoryError) as error:
            kept.keep(Result(f"{title} was not done", passed=False, lines=(str(error),)))
        except (DeviceError, OSError) as error:
            kept.keep(Result(f"{title} was cut short by a fault", passed=False, lines=(str(error),)))
            raise
        self._publish()

    @contextlib.contextmanager
    def _job(self, title: str, in_view: bool) -> Iterator[None]:
        """Publish the progress of the frames that are taken meanwhile, and raise `Cancelled` on request.

        ``in_view`` shows those frames too.
        """
        assert self._feed
        bench = self._feed.bench
        self.cancelling.clear()
        self._publish(progress=Progress(title, time.monotonic()))
        bench.watcher = functools.partial(self._watch, in_view=in_view)
        try:
            yield
        except Cancelled:
            self.measuring = None  # also one that was waiting for this job
            raise
        finally:
            bench.watcher = None
            self._publish(progress=None)

    def _watch(self, taken: Taken, in_view: bool) -> None:
        assert self._feed
        if in_view:  # the figures were those of the pattern before
            picture = picture_of(taken.pattern, taken.frame, self._feed.bench.modulation, self._feed.ceiling)
            self._publish(picture=picture, reading=None)
        self._report(done=taken.done, total=taken.total, exposure_s=taken.exposure_s)

    def _stage(self, stage: str) -> None:
        self._report(stage=stage)

    def _report(self, **changes: Any) -> None:
        if self.cancelling.is_set():
            raise Cancelled
        assert self.snapshot.progress
        self._publish(progress=replace(self.snapshot.progress, **changes))

    def _publish(self, **changes: Any) -> None:
        controls = replace(self._feed.controls(), knobs=self._knobs) if self._feed else Controls()
        changes |= {"controls": controls, "diagnosis": self._diagnosis.result, "verdict": self._verdict.result}
        self.snapshot = replace(self.snapshot, **changes)
