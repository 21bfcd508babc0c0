"""The optics of a forecaster: windows in, the readout's features out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from optics.bench import Bench
from optics.exposure import exposure_for
from optics.layers.encoding import Panel
from optics.layers.ideal import IdealMedium
from optics.layers.projection import ProjectionCode
from optics.layers.stack import Layer, Stack
from optics.rows import Array, LazyRows, spread
from optics.witness import Witness
from specklekit.io.setup import open_backend
from specklekit.learning.model.light import Clipping
from specklekit.learning.model.optics import Optics, stages_of

Progress = Callable[[int], None]

IDEAL_SLM = Panel((1, 256), "phase")
_WITNESS_PATTERNS = 16
_STAND_IN_SIZE = 1024  # segments, and pixels
# A simulator up to this size exposes a few thousand frames in about a second.
_MOST_CHEAP_PIXELS = 4096
_MOST_CHEAP_SEGMENTS = 4096


@dataclass
class Light:
    """Gives each window, followed by its frame. Without ``optics`` it gives the window alone."""

    optics: Optics | None = None
    clipping: Clipping = field(default_factory=Clipping)
    power: float = 1.0
    """Of the laser, over its power during training."""

    @classmethod
    def ideal(cls, code: ProjectionCode, pixels: int, root: bool, seed: int) -> Self:
        # The 8-bit medium rounds its inputs, and a closed loop would amplify that.
        medium = IdealMedium(len(code.bias), pixels, seed, modulation=code.modulation, precision="float32")
        stack = Stack([Layer(code, medium, root=root)])
        return cls(Optics(stack, stages_of(stack), None, allow_clipping=False))

    @classmethod
    def on(
        cls, bench: Bench, code: ProjectionCode, pixels: int, root: bool, windows: Array, allow_clipping: bool
    ) -> Self:
        """At an exposure that suits these ``windows``."""
        patterns = LazyRows((len(windows), *code.shape), lambda start, stop: code(windows[start:stop]))
        exposure_s = exposure_for(bench, patterns)
        stack = Stack([Layer(code, bench.backend, exposure_s, root)], pixels)
        witness = Witness.take(bench, code(spread(windows, _WITNESS_PATTERNS)), exposure_s)
        return cls(Optics(stack, stages_of(stack), bench, allow_clipping, witness))

    def __call__(self, windows: Array, repeats: int = 1) -> Array:
        """(n, values + pixels) in float64. Each frame is the mean of ``repeats`` exposures."""
        shown = windows.repeat(repeats, axis=0)
        light = replace(self, optics=_dithered(self.optics, repeats)) if self.optics and repeats > 1 else self
        features = light._exposed(shown, np.arange(len(shown)))
        return np.asarray(features.reshape(len(windows), repeats, -1).mean(axis=1))

    def in_random_order(self, windows: Array, seed: int, progress: Progress | None) -> Array:
        """As a call, but so that a drifting bench cannot tell the readout the time."""
        numbers = np.arange(len(windows))
        return self._exposed(windows, self.optics.shuffled(numbers, seed) if self.optics else numbers, progress)

    def _exposed(self, windows: Array, order: Array, progress: Progress | None = None) -> Array:
        if self.optics is None:
            return windows
        values = windows.shape[1]
        features = np.empty((len(windows), values + self.optics.stack.width))
        features[:, :values] = windows
        done = 0
        for numbers, frames in self.optics.features(windows, order, self.clipping, self.power):
            features[numbers, values:] = frames
            done += len(numbers)
            if progress:
                progress(done)
        return features


def _dithered(optics: Optics, repeats: int) -> Optics:
    """Shift each of the repeats by its own fraction of a grey, so that the SLM's rounding averages out too."""
    about = optics.stages[0].bench
    if not about.levels or about.modulation == "binary":
        return optics
    (layer,) = optics.stack.layers
    full_scale = 2 * np.pi if about.modulation == "phase" else 1.0
    shifts = ((np.arange(repeats) + 0.5) / repeats - 0.5) * full_scale / about.levels

    def encode(windows: Array) -> Array:
        shifted = layer.encoding(windows) + np.resize(shifts, len(windows))[:, None, None]
        return np.asarray(np.clip(shifted, 0, full_scale), np.float32)

    return replace(optics, stack=replace(optics.stack, layers=[replace(layer, encoding=encode)]))


def is_costly(bench: Bench | None) -> bool:
    """Whether its frames are too slow to search on: it is physical, or a large simulation."""
    if bench is None:
        return False
    about = bench.describe()
    return about.medium is None or about.pixels > _MOST_CHEAP_PIXELS or about.segments > _MOST_CHEAP_SEGMENTS


def stand_in(bench: Bench, seed: int) -> Bench:
    """A small simulator with the same kind of SLM and camera."""
    about = bench.describe()
    slm: dict[str, object] = {"shape": [1, min(about.segments, _STAND_IN_SIZE)], "modulation": about.modulation}
    if about.levels and about.modulation != "binary":
        slm["levels"] = about.levels
    camera: dict[str, object] = {"shape": [1, min(about.pixels, _STAND_IN_SIZE)]}
    camera |= {"bit_depth": about.bit_depth} if about.bit_depth else {"driver": "ideal"}
    return Bench(open_backend({"seed": seed, "slm": slm, "camera": camera}))
