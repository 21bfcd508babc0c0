"""Many patterns at a time: the SLM plays a load by its own clock, and triggers the camera by wire.

The worker plays one load after another. Meanwhile the caller stores the load before, and draws the one after.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import cast

import numpy as np

from devices.rig.interfaces import LinkCounts, SequenceSLM, TriggeredCamera
from devices.rig.lag import BURST
from devices.rig.panel import Panel
from devices.rig.player import LONGEST_LOAD_S, Player
from devices.rig.sensor import Sensor
from devices.rig.timing import Controls, Timing
from optics.backend import Block
from optics.rows import Array, Rows, block_rows, blocks
from optics.simulator.detector import mean_frame

_MOST_LOAD_BYTES = 2**27  # of the computer's memory, which holds two loads. An SLM may hold gigabytes
_REUSE_FROM_BYTES = 2**24  # new memory of this size comes from the system, which can take longer than the play


class Triggered(Timing):
    settling_waits_s = (0.0, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 1e-2)

    def __init__(self, panel: Panel, sensor: Sensor, rig: Controls) -> None:
        super().__init__(panel, sensor, rig)
        slm = cast(SequenceSLM, panel.slm)
        if slm.capacity < 1:
            raise ValueError(f"the SLM's capacity must be at least one picture, not {slm.capacity}")
        self._player = Player(slm, cast(TriggeredCamera, sensor.camera), sensor)
        self._blank = panel.pictures(np.zeros((1, *rig.input_shape), np.uint8), packed=self._player.packed)[0]
        self._most_pictures = min(
            int(slm.capacity),
            max(1, _MOST_LOAD_BYTES // self._blank.nbytes),
            block_rows(math.prod(rig.input_shape), math.prod(rig.frame_shape)),
        )
        self._spare_memory: deque[Array] = deque(maxlen=2)

    def blocks(self, indices: Rows, start: int) -> Iterator[Block]:
        frame_s = (self.rig.effective_exposure_s + self.rig.settle_s) * self.sensor.settings.average
        size = max(1, min(self._most_pictures, int(LONGEST_LOAD_S / frame_s)))
        playing: Future[Block] | None = None
        for rows in blocks(indices.shape[0], size, start):
            before = playing
            playing = self._start(indices[rows], self.rig.effective_exposure_s, before)
            if before is not None:
                yield before.result()
        if playing is not None:
            yield playing.result()

    @property
    def lag_frames(self) -> int:
        """The counters prove the pairing, so nothing is dropped."""
        return 0

    def links(self) -> list[LinkCounts]:
        return [*super().links(), self._player]

    def close(self) -> None:
        self._player.stopping.set()
        super().close()

    def _burst(self, indices: Array, exposure_s: float) -> Array:
        copies = indices[None].repeat(BURST, axis=0)
        loads = [self._start(copies[rows], exposure_s) for rows in blocks(BURST, self._most_pictures)]
        return np.concatenate([load.result().frames for load in loads])

    def _start(self, indices: Array, exposure_s: float, before: Future[Block] | None = None) -> Future[Block]:
        """Draw a load, and queue it behind the one ``before``."""
        memory = self._memory_for(len(indices))
        out = None if memory is None else memory[: len(indices)]
        pictures = self.panel.pictures(indices, packed=self._player.packed, out=out)
        settle_s = self.rig.settle_s

        def play() -> Block:
            if before is not None:
                before.result()  # after a fault there is no point in going on
            block = self._averaged(pictures, exposure_s, settle_s)
            if memory is not None:
                self._spare_memory.append(memory)
            return block

        return self._submit(play)

    def _memory_for(self, count: int) -> Array | None:
        if count * self._blank.nbytes < _REUSE_FROM_BYTES:
            return None
        if self._spare_memory:
            return self._spare_memory.pop()
        return np.empty((self._most_pictures, *self._blank.shape), self._blank.dtype)

    def _averaged(self, pictures: Array, exposure_s: float, settle_s: float) -> Block:
        """To average, the whole load is played that many times. The first play gives the timestamps."""
        first = self._player.frames_of(pictures, exposure_s, settle_s)
        average = self.sensor.settings.average
        if average == 1:
            return first
        later = (self._player.frames_of(pictures, exposure_s, settle_s).frames for _ in range(average - 1))
        return Block(mean_frame(itertools.chain([first.frames], later), self.sensor.saturation), first.timestamps)
