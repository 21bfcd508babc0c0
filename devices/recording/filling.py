"""The loop of a run: frames come from the bench, pass the guard, and go to the writer."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from devices.errors import DeviceError
from devices.recording.brightness import Clipping
from devices.recording.flow import counted, gathered, one_ahead
from devices.recording.inspection import is_on_purpose
from devices.recording.probes import probe_pattern
from devices.recording.reader import Recording
from devices.recording.watch import Watch
from devices.recording.writer import Writer
from optics.backend import Block
from optics.bench import Bench
from optics.rows import Rows
from optics.validation import as_stored

logger = logging.getLogger(__name__)


class Run:
    """Exposes and stores the frames at the ``wanted`` places of a recording."""

    def __init__(self, bench: Bench, patterns: Rows, recording: Recording, wanted: list[range], guard: bool) -> None:
        self._bench = bench
        self._patterns = patterns
        self._recording = recording
        self._wanted = wanted
        self._clipping = Clipping(recording.description)
        is_watched = guard and wanted and bench.recording is None and not is_on_purpose(recording)
        self._watch = Watch(bench, recording, wanted) if is_watched else None

    def complete(self, progress: Callable[[int], None]) -> None:
        """``progress`` gets the number of frames that the file holds."""
        probe = probe_pattern(self._patterns)
        try:
            with Writer(self._recording) as writer:
                progress(writer.exposed)
                for places in self._wanted:
                    shown = self._recording.schedule.interleave(self._patterns, probe, places.stop)
                    self._expose(shown, places.start, writer, progress)
        finally:
            self._report()

    def _expose(self, shown: Rows, place: int, writer: Writer, progress: Callable[[int], None]) -> None:
        recording = self._recording
        turn = recording.schedule.turn(place)
        for frames, timestamps in self._blocks(shown, turn):
            block = Block(as_stored(frames, recording.description.dtype), timestamps)
            block, stop = self._watch.vet(shown, turn, block) if self._watch else (block, None)
            writer.write(turn, block)
            turn += len(block.frames)
            self._clipping.count(block.frames)

            exposed = max(writer.exposed, recording.schedule.place(turn))
            if self._watch and stop:
                sound = min(exposed, self._watch.first_place_in_doubt(stop))
                exposed = max(sound, recording.exposed)  # what an earlier run stored was checked on resuming
            writer.acknowledge(exposed)
            progress(exposed)
            if stop:
                raise DeviceError(f"{stop.cause}. {recording.path} keeps its {exposed:,} sound frames")

    def _blocks(self, shown: Rows, turn: int) -> Iterator[Block]:
        stream = self._bench.stream(shown, turn, self._recording.series)
        blocks = gathered(counted(stream, turn, shown.shape[0]))
        # A driver, or patterns from a file, may not bear a second thread. A rig has its own.
        is_computed = self._recording.description.medium is not None and self._bench.keeps_time
        return one_ahead(blocks) if is_computed and isinstance(self._patterns, np.ndarray) else blocks

    def _report(self) -> None:
        path = self._recording.path
        if self._watch:
            for fault, count in self._watch.guard.retaken.items():
                logger.warning("%s: %d frame(s) taken again, because %s", path, count, fault.cause)
        if self._clipping.warning:
            logger.warning("%s: %s", path, self._clipping.warning)
