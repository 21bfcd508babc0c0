"""The closed loop, in which each prediction becomes the next input, and how its errors are measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from optics.rows import Array
from readout.model import LinearModel
from specklekit.learning.forecasting.light import Light
from specklekit.learning.forecasting.windows import Windows, as_table, deviations

VALID_ERROR = 0.4
"""Standard deviations. A forecast is valid until its error first exceeds this (Pathak et al., Chaos 28, 041101)."""

_ROOM = 0.5  # of a variable's range, on either side of it
_ROOM_FOR_A_TREND = 1e9  # which only keeps the numbers finite


@dataclass(frozen=True, eq=False)
class Bounds:
    """Where a loop is held, so that one that has lost its way cannot run off to infinity."""

    low: Array
    high: Array

    @classmethod
    def around(cls, table: Array, trending: Array) -> Self:
        room = np.where(trending, _ROOM_FOR_A_TREND, _ROOM) * np.ptp(table, axis=0)
        return cls(table.min(axis=0) - room, table.max(axis=0) + room)

    def notes(self, future: Array) -> list[str]:
        is_held = ((future <= self.low) | (future >= self.high)) & (self.low < self.high)
        if not is_held.any():
            return []
        step = is_held.any(axis=1).argmax() + 1
        return [f"the forecast ran far out of the series' range at step {step:,} and was held there: do not trust it"]


def run_loops(
    windows: Windows, light: Light, readouts: Sequence[LinearModel], recent: Array, bounds: Bounds, repeats: int
) -> Iterator[Array]:
    """Step after step without end, (readouts, starts, variables), from ``recent`` rows (starts, span, variables).

    All the loops share each call to the optics. A loop feeds the camera's noise back into itself, so each step
    takes the mean of ``repeats`` frames.
    """
    weights = np.stack([readout.weights for readout in readouts])
    bias = np.stack([readout.bias for readout in readouts])[:, None]
    starts, _, variables = recent.shape
    recent = np.tile(recent, (len(readouts), 1, 1))
    while True:
        features = light(windows(recent), repeats).reshape(len(readouts), starts, -1)
        goals = (features @ weights + bias).reshape(-1, variables)
        following = np.clip(windows.from_goal(goals, recent[:, -1]), bounds.low, bounds.high)
        recent = np.concatenate([recent[:, 1:], following[:, None]], axis=1)
        yield following.reshape(len(readouts), starts, variables)


def errors_of(predictions: Array, truth: Array, unit: Array) -> Array:
    """The root mean square over the last axis, the variables, each in its own ``unit``."""
    return np.asarray(np.sqrt(np.mean(np.square((predictions - truth) / unit), axis=-1)))


def nrmse(predictions: Array, truth: Array) -> float:
    """Of (rows, variables): the root mean square error, in standard deviations of the truth."""
    errors = errors_of(predictions, truth, deviations(truth))
    return float(np.sqrt(np.mean(np.square(errors))))


def valid_steps(future: Array, truth: Array, series: Array) -> int:
    """For how many steps a forecast of the ``series`` stays valid, as far as the ``truth`` is known."""
    steps = min(len(future), len(truth))
    errors = errors_of(as_table(future[:steps]), as_table(truth[:steps]), deviations(as_table(series)))
    return int(np.logical_and.accumulate(errors <= VALID_ERROR).sum())
