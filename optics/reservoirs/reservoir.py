"""Systems with a state: what they have in common, and the one that feeds a frame back into the next pattern."""

import abc
import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import Backend
from optics.bench import Bench
from optics.exposure import exposure_for
from optics.layers.encoding import show_levels
from optics.layers.stack import Layer
from optics.rows import Array, Floats

MAX_UNITS = 2**20
MAX_WEIGHTS = 2**29  # of one matrix: 2 GB of float32

_RESTING_LEVELS = 0.25, 0.75  # which leave the input and the feedback room on both sides
_TYPICAL_PATTERNS = 64  # fix the exposure, and each pixel's median to about a fifth
_DIMMEST_MEDIAN = 0.1  # of the mean light. A dead pixel's own median would blow up its noise
_NO_LIGHT = 1e-30  # spares a dark camera a division by zero


class Reservoir(abc.ABC):
    """Starts from zero, and keeps its ``state`` from one `run` to the next.

    Attributes
    ----------
    units, inputs
        The length of the state, and of one step's input.
    state
        (units,) after the last step.
    settings
        The class's name and its arguments, for a result to record.
    """

    def __init__(self, units: int, inputs: int, settings: Mapping[str, object]) -> None:
        if not (1 <= units <= MAX_UNITS and 1 <= inputs <= MAX_WEIGHTS // units):
            raise ValueError(f"a reservoir has 1 to {MAX_UNITS:,} units and some inputs, not {units} and {inputs}")
        for name, value in settings.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise ValueError(f"{name} must be finite, not {value}")
        self.units = units
        self.inputs = inputs
        self.state = np.zeros(units, np.float32)
        self.settings = {"model": type(self).__name__, "units": units, "inputs": inputs, **settings}

    def reset(self) -> None:
        """Set the state back to zero."""
        self.state = np.zeros_like(self.state)

    def run(self, series: ArrayLike) -> Floats:
        """Take one step for each row of a series.

        Parameters
        ----------
        series
            (steps, inputs) numbers. With one input it may be (steps,). With more, (steps,) whole numbers are symbols,
            each of which sets one input to 1.

        Returns
        -------
        ndarray
            (steps, units): the state after each step.
        """
        values = np.asarray(series)
        holds_symbols = values.ndim == 1 and self.inputs > 1 and values.dtype.kind in "ui"
        if holds_symbols:
            if values.size and not 0 <= values.min() <= values.max() < self.inputs:
                raise ValueError(f"symbols must run from 0 to {self.inputs - 1}")
            return self._run(values)
        if values.ndim == 1:
            values = values[:, None]
        if values.shape[1:] != (self.inputs,) or values.dtype.kind not in "buif" or not np.isfinite(values).all():
            raise ValueError(f"the series must be finite numbers of shape (steps, {self.inputs}), not {values.shape}")
        return self._run(values.astype(np.float32))

    @abc.abstractmethod
    def _run(self, series: Array) -> Floats:
        """As `run`, for (steps,) symbols or (steps, inputs) float32 that have been checked."""


def checked_leak(leak: float) -> float:
    if not 0 < leak <= 1:
        raise ValueError(f"leak must be above 0 and at most 1, not {leak}")
    return leak


def weighted(series: Array, weights: Array) -> Floats:
    """Symbols or rows of values, through (inputs, units) weights."""
    if series.ndim == 1:
        return np.asarray(weights[series])
    return np.asarray(np.dot(series, weights))


class OpticalReservoir(Reservoir):
    """A backend in a loop. The state is a leaky mean of the frames, and part of it is shown in the next pattern.

    A pixel of intensity I reads 1 - 2 ** (-I / its median), which for speckle is uniform from 0 to 1. Segment j
    shows the level bias_j + input_scale · (weights_j · u) + feedback · (state_j - 1/2), clipped to [0, 1], for an
    evenly spaced pixel j. The exposure and the medians are fixed at once, on 64 patterns.

    Parameters
    ----------
    backend
        An open backend. Each of its pixels is a unit, and each step takes one frame.
    inputs
        The numbers in one step's input u. They should be of order 1.
    feedback, input_scale
        How far the state and the input move a segment, as shares of its range.
    leak
        The share of the state that each frame replaces: above 0, and at most 1.
    seed
        Draws the biases and the input weights.

    Examples
    --------
    >>> import specklekit as sk
    >>> bench = sk.open_backend({"slm": {"shape": [8, 8], "modulation": "phase"}, "camera": {"shape": [8, 8]}})
    >>> sk.OpticalReservoir(bench).run([0.5, -1.0, 0.2]).shape
    (3, 64)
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
        self._bench = Bench.of(backend)
        about = self._bench.describe()
        settings = {"feedback": feedback, "input_scale": input_scale, "leak": leak, "seed": seed, "setup": about.setup}
        super().__init__(about.pixels, inputs, settings)
        self._feedback = feedback
        self._leak = checked_leak(leak)
        self._fed_back = np.arange(about.segments) * about.pixels // about.segments

        generator = np.random.default_rng(seed)
        resting_levels = generator.uniform(*_RESTING_LEVELS, about.segments).astype(np.float32)
        self._bias = resting_levels - feedback / 2
        self._weights = input_scale * generator.uniform(-1, 1, (inputs, about.segments)).astype(np.float32)

        typical_states = generator.random((_TYPICAL_PATTERNS, about.segments))
        typical_inputs = generator.normal(size=(_TYPICAL_PATTERNS, inputs))
        levels = self._bias + feedback * typical_states + typical_inputs @ self._weights
        self._layer = Layer(self._encode, backend, exposure_for(self._bench, self._encode(levels)))
        light = self._layer(levels)
        least_median = _DIMMEST_MEDIAN * np.abs(light).mean() + _NO_LIGHT
        self._exponent_per_count = -1 / np.maximum(np.median(light, axis=0), least_median)

    def _encode(self, levels: Array) -> Array:
        return show_levels(levels, self._bench.modulation).reshape(-1, *self._bench.input_shape)

    def _run(self, series: Array) -> Floats:
        drives = weighted(series, self._weights) + self._bias
        states = np.empty((len(series), self.units), np.float32)
        for step, drive in enumerate(drives):
            levels = drive + self._feedback * self.state[self._fed_back]
            light = self._layer(levels[None])[0]
            exponent = np.minimum(light * self._exponent_per_count, 0)  # read noise reaches below black
            reading = 1 - np.exp2(exponent)
            self.state = self.state + self._leak * (reading - self.state)
            states[step] = self.state
        return states
