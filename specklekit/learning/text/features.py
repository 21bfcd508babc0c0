"""The features of each slice of a text, block by block: from a stack of layers, or from a reservoir."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optics.capability import offered
from optics.layers.ideal import Unbounded
from optics.layers.stack import Stack
from optics.layers.window_code import WindowCode
from optics.reservoirs.reservoir import Reservoir
from optics.rows import Array, block_rows, blocks, spread
from optics.witness import Witness
from readout.model import LinearModel
from readout.scoring import Blocks
from specklekit.io.corpus import ALPHABET
from specklekit.learning.fit.settings import tell
from specklekit.learning.model.light import Clipping
from specklekit.learning.model.model import Model
from specklekit.learning.model.optics import Optics, stages_of
from specklekit.learning.text.slices import Windows

_WITNESS_WINDOWS = 16


@dataclass
class FrameCount:
    progress: Callable[[int], object] | None = None
    frames: int = 0

    def add(self, frames: int) -> None:
        self.frames += frames
        if self.progress:
            self.progress(self.frames)


class StackFeatures:
    """One row for each window that is shown."""

    def __init__(self, stack: Stack, slices: Sequence[Windows], count: FrameCount) -> None:
        self.count = count
        self.stages = stages_of(stack)
        self.training_rows = len(slices[0].windows)
        self._slices = slices
        self._clipping = Clipping()
        first = stack.layers[0]
        bench = None if offered(first.backend, Unbounded) else first.bench
        self._optics = Optics(stack, self.stages, bench, allow_clipping=True)

    def blocks(self, part: int) -> Blocks:
        windows, counts = self._slices[part]
        for numbers, features in self._optics.features(windows, np.arange(len(windows)), self._clipping):
            self.count.add(len(numbers) * len(self.stages))
            yield features, counts[numbers]

    def tell_of_clipping(self) -> None:
        tell(self._clipping.notes())

    def config(self) -> dict[str, Any]:
        first = self.stages[0]
        emphasis = first.code.emphasis.model_dump() if isinstance(first.code, WindowCode) else {}
        setup = first.bench.setup
        shape = {"features": self._optics.stack.width, "depth": len(self.stages), "root": first.root}
        return shape | emphasis | {"seed": setup.get("seed"), "setup": setup}

    def model(self, readout: LinearModel) -> Model:
        """Its rows are windows, and its classes the symbol that follows."""
        windows = self._slices[0].windows
        facts: Any = {"n_inputs": windows.shape[1], "root": self.stages[0].root, "allow_clipping": True}
        return Model(
            self.stages, self.stages[0].bench, self._witness(), readout, np.arange(ALPHABET), None, None, facts
        )

    def _witness(self) -> Witness | None:
        bench = self._optics.bench
        first = self.stages[0]
        if bench is None:
            return None
        if bench.recording:
            return Witness.of_recording(bench.recording)
        return Witness.take(bench, first.code(spread(self._slices[0].windows, _WITNESS_WINDOWS)), first.exposure_s)


class ReservoirFeatures:
    """One row for each character that has ``order - 1`` before it, so that a stack is scored on the same ones."""

    def __init__(self, reservoir: Reservoir, texts: Sequence[Array], order: int) -> None:
        if reservoir.inputs != ALPHABET:
            raise ValueError(f"a reservoir for text needs {ALPHABET} inputs, not {reservoir.inputs}")
        self.training_rows = len(texts[0]) - order + 1
        self._reservoir = reservoir
        self._texts = texts
        self._unscored = order - 2

    def blocks(self, part: int) -> Blocks:
        inputs = self._texts[part][:-1]
        following = self._texts[part][1:]
        one_hot = np.eye(ALPHABET, dtype=np.float32)
        self._reservoir.reset()
        self._reservoir.run(inputs[: self._unscored])
        for rows in blocks(len(inputs), block_rows(self._reservoir.units), self._unscored):
            yield self._reservoir.run(inputs[rows]), one_hot[following[rows]]
