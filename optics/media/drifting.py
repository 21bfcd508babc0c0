"""A medium whose intensity correlation over a time t is exp(-(t / decorrelation_s)²).

It is a Gaussian-weighted blend of independent media, the knots, that are spaced evenly in time. So any moment can
be computed alone, and none ever returns.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from pydantic import Field

from optics.kernels.product import Product
from optics.media.medium import Medium
from optics.media.transmission import Transmission
from optics.rows import Array, Floats
from optics.settings import Settings

KNOTS = 8
KNOT_SPACING = 0.8  # in decorrelation times. With eight knots the correlation keeps to its law within 0.1 %
MATRIX_COPIES = KNOTS + 2  # those in the blend, the one at time zero, and the one that is being drawn
_KNOT_AT_ZERO = KNOTS // 2 - 1


class DriftKeys(Settings):
    decorrelation_s: float | None = Field(default=None, ge=1e-9)
    """The time in which the intensity correlation falls to 1/e. None is a medium that stands still."""


class Blend(NamedTuple):
    """Consecutive rows that blend the same knots, the number of the first knot, and the (rows, KNOTS) weights."""

    rows: slice
    first_knot: int
    weights: Floats


def blends(times_s: Array, decorrelation_s: float) -> Iterator[Blend]:
    steps = times_s / (KNOT_SPACING * decorrelation_s)
    first_knots = steps.astype(np.int64)
    starts = np.flatnonzero(np.diff(first_knots, prepend=first_knots[:1] - 1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(steps)], strict=False):
        first_knot = int(first_knots[start])
        distances = steps[start:stop, None] - first_knot + _KNOT_AT_ZERO - np.arange(KNOTS)
        weights = np.exp(-((KNOT_SPACING * distances) ** 2))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        yield Blend(slice(start, stop), first_knot, weights.astype(np.float32))


class DriftingMedium:
    """The blend of the still media ``knot(k)``."""

    def __init__(self, knot: Callable[[int], Medium], decorrelation_s: float) -> None:
        self._knot = knot
        self._decorrelation_s = decorrelation_s
        self._held: dict[int, Medium] = {}

    def field(self, inputs: Array, times_s: Array) -> Array:
        return self._blended(lambda knot: knot.field, inputs, times_s)

    def adjoint(self, fields: Array, times_s: Array) -> Array:
        return self._blended(lambda knot: knot.adjoint, fields, times_s)

    def _blended(self, step: Callable[[Medium], Callable[[Array, Array], Array]], rows: Array, times_s: Array) -> Array:
        parts = []
        for blend in blends(times_s, self._decorrelation_s):
            numbers = range(blend.first_knot, blend.first_knot + KNOTS)
            held = {number: self._held.get(number) or self._knot(number) for number in numbers}
            self._held = held
            results = (step(knot)(rows[blend.rows], times_s[blend.rows]) for knot in held.values())
            parts.append(sum(weight[:, None] * result for weight, result in zip(blend.weights.T, results, strict=True)))
        return np.concatenate(parts)


class DriftingTransmission:
    """The intensity of the blend, as one product with the knots' matrices and offsets stacked."""

    def __init__(self, knot: Callable[[int], Transmission], decorrelation_s: float, in_order: bool) -> None:
        self._knot = knot
        self._decorrelation_s = decorrelation_s
        self._at_zero = knot(_KNOT_AT_ZERO)
        self.incoherence = self._at_zero.incoherence  # the incoherent light does not drift
        self._in_order = in_order
        weights = self._at_zero.matrix.weights
        self._stack = np.empty((KNOTS, len(weights) + 1, *weights.shape[1:]), weights.dtype)
        self._no_offset = np.zeros_like(weights[0])
        self._held = range(0)

    @property
    def identity(self) -> str:
        return self._at_zero.identity

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        inputs = np.hstack([self._at_zero.inputs(x), np.ones((len(x), 1), np.float32)])  # the 1 lights the offset
        stacked = Product(self._stack.reshape(-1, *self._no_offset.shape), self._no_offset, self._in_order)
        for blend in blends(times_s, self._decorrelation_s):
            self._hold(range(blend.first_knot, blend.first_knot + KNOTS))
            weighted = blend.weights[:, :, None] * inputs[blend.rows, None, :]
            stacked.intensity(weighted.reshape(len(weighted), -1), out[blend.rows])
        if self.incoherence:
            self.incoherence.mix_into(x, out)

    def _hold(self, wanted: range) -> None:
        """Put these knots in the stack, and draw only those that are not there yet."""
        if wanted == self._held:
            return
        held = self._held
        self._held = range(0)  # in case the drawing is interrupted
        forwards = wanted.start > held.start
        for number in wanted if forwards else reversed(wanted):  # so that none is overwritten before it has moved
            place = self._stack[wanted.index(number)]
            if number in held:
                place[:] = self._stack[held.index(number)]
                continue
            knot = self._at_zero if number == _KNOT_AT_ZERO else self._knot(number)
            place[:-1] = knot.matrix.weights
            place[-1] = knot.matrix.offset
        self._held = wanted
