"""Systems with a state: what they have in common, and the one that feeds a frame back into the next pattern."""

import abc
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import Backend
from optics.bench import describe
from optics.exposure import exposure_for
from optics.layers.encoding import show_levels
from optics.layers.stack import Layer
from optics.rows import Array, Floats

MAX_UNITS = 2**20


class Reservoir(abc.ABC):
    """Starts from zero, and keeps its ``state`` from one `run` to the next."""

    def __init__(self, units: int, inputs: int, **settings: Any) -> None:
        if not (1 <= units <= MAX_UNITS and 1 <= inputs <= 2**29 // units):
            raise ValueError(f"a reservoir has 1 to {MAX_UNITS:,} units and some inputs, not {units} and {inputs}")
        if not 0 < settings.get("leak", 1) <= 1:
            raise ValueError(f"leak must be above 0 and at most 1, not {settings['leak']}")
        for name, value in settings.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise ValueError(f"{name} must be finite, not {value}")
        self.units, self.inputs, self.state = units, inputs, np.zeros(units, np.float32)
        self.settings = {"model": type(self).__name__, "units": units, "inputs": inputs} | settings

    def reset(self) -> None:
        self.state = np.zeros_like(self.state)

    def run(self, series: ArrayLike) -> Floats:
        """The state after each step, (steps, units).

        ``series`` is (steps, inputs). With one input it may be (steps,); with more, (steps,) holds one-hot symbols.
        """
        values = np.asarray(series)
        if values.ndim == 1 and self.inputs > 1 and values.dtype.kind in "ui":
            if values.size and not 0 <= values.min() <= values.max() < self.inputs:
                raise ValueError(f"symbols must run from 0 to {self.inputs - 1}")
            return self._run(values)
        values = values[:, None] if values.ndim == 1 else values
        if values.shape[1:] != (self.inputs,) or values.dtype.kind not in "buif" or not np.isfinite(values).all():
            raise ValueError(f"the series must be finite numbers of shape (steps, {self.inputs}), not {values.shape}")
        return self._run(values.astype(np.float32))

    @abc.abstractmethod
    def _run(self, series: Array) -> Floats: ...


def weighted(series: Array, weights: Floats) -> Floats:
    """Symbols or rows of values, through (inputs, units) weights."""
    return np.asarray(weights[series] if series.ndim == 1 else np.dot(series, weights))


class OpticalReservoir(Reservoir):
    """A backend in a loop. The state is a leaky mean of the frames, and part of it is shown in the next pattern.

    A pixel of intensity I reads 1 - 2 ** (-I / its median), which for speckle is uniform from 0 to 1. Segment j
    shows the level bias_j + input_scale · (weights_j · u) + feedback · (state_j - 1/2), clipped to [0, 1], for an
    evenly spaced pixel j. Inputs should be of order 1. The exposure and the medians are fixed on 64 patterns.
    """

    def __init__(
        self,
        backend: Backend,
        inputs: int = 1,
        *,
        feedback: float = 0.5,
        input_scale: float = 0.3,
        leak: float = 1.0,
        seed: int = 0,
    ) -> None:
        segments, pixels = math.prod(backend.input_shape), math.prod(backend.frame_shape)
        knobs = {"feedback": feedback, "input_scale": input_scale, "leak": leak, "seed": seed}
        super().__init__(pixels, inputs, **knobs, setup=describe(backend).setup)
        generator, self._backend, self._feedback, self._leak = np.random.default_rng(seed), backend, feedback, leak
        self._bias = generator.uniform(0.25, 0.75, segments).astype(np.float32) - feedback / 2
        self._weights = input_scale * generator.uniform(-1, 1, (inputs, segments)).astype(np.float32)
        self._shown = np.arange(segments) * pixels // segments
        levels = (
            self._bias
            + feedback * generator.random((64, segments))
            + generator.normal(size=(64, inputs)) @ self._weights
        )
        self._layer = Layer(self._encode, backend, exposure_for(backend, self._encode(levels)))
        light = self._layer(levels)
        self._scale = -1 / np.maximum(np.median(light, axis=0), 0.1 * np.abs(light).mean() + 1e-30)

    def _encode(self, levels: Array) -> Array:
        return show_levels(levels, self._backend.modulation).reshape(-1, *self._backend.input_shape)

    def _run(self, series: Array) -> Floats:
        states = np.empty((len(series), self.units), np.float32)
        for step, drive in enumerate(weighted(series, self._weights) + self._bias):
            light = self._layer((drive + self._feedback * self.state[self._shown])[None])[0]
            fresh = 1 - np.exp2(np.minimum(light * self._scale, 0))
            states[step] = self.state = self.state + self._leak * (fresh - self.state)
        return states
