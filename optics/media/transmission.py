"""From what a modulator shows to the intensity on the camera, through a matrix that stands still or drifts."""

import functools
import hashlib
from collections.abc import Callable
from typing import Protocol

import numpy as np

from optics.kernels.product import Floats, snap, squared_product
from optics.media.medium import as_fields
from optics.rows import Array
from optics.simulator.modulator import Modulator

_KNOTS, _KNOT_SPACING = 8, 0.8  # in decorrelation times. The correlation then keeps to its law within 0.1 %


class Mode(Protocol):
    """One of the speckle fields that add in intensity. One lit segment gives it mean intensity 1."""

    @property
    def identity(self) -> str: ...

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        """Fill ``out`` (n, pixels) from the rows of `Modulator.drive`."""


def fingerprint(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()[:16]


class Transmission:
    """A matrix and a static field, which it takes over, with a modulator folded in."""

    def __init__(self, planes: Floats, static: Floats, modulator: Modulator, coherence: float = 1.0) -> None:
        self._coherence, self._leak, self._phase = coherence, modulator.leak, modulator.modulation == "phase"
        self._in_order = modulator.modulation == "binary" and modulator.crosstalk > 0
        if coherence < 1:
            self._power = np.square(planes).sum(axis=1)
            self._unlit_power = self._power.sum(axis=0) * (1 if self._phase else self._leak**2) + (static**2).sum(
                axis=0
            )
            self._power *= 1 - self._leak**2
            snap(self._power, self._unlit_power)
        offset: Floats = planes.sum(axis=0) * self._leak + static
        planes *= 1 - self._leak
        snap(planes, offset)
        self.planes: Array = as_fields(planes) if self._phase else planes
        self.offset: Array = as_fields(offset) if self._phase else offset

    @functools.cached_property
    def identity(self) -> str:
        return fingerprint(self.planes, self.offset)

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        squared_product(x, self.planes, self.offset, out, in_order=self._in_order)
        self.lose_coherence(x, out)

    def lose_coherence(self, x: Array, out: Floats) -> None:
        if self._coherence == 1:
            return
        incoherent = self._unlit_power
        if not self._phase:
            x = x.astype(np.float32)
            lit_share = x + (1 - self._leak) / (1 + self._leak) * (x * x - x)  # exactly x where x is 0 or 1
            incoherent = incoherent + lit_share @ self._power
        out *= self._coherence
        out += (1 - self._coherence) * incoherent


class Drifting:
    """A medium whose intensity correlation over a time t is exp(-(t / decorrelation_s)²).

    It is a Gaussian-weighted blend of independent media, ``knot(k)``, that are spaced evenly in time. So any
    moment can be computed alone, and none ever returns.
    """

    COPIES = 2 * _KNOTS

    def __init__(self, knot: Callable[[int], Transmission], decorrelation_s: float, in_order: bool) -> None:
        self._knot, self._step_s = functools.lru_cache(_KNOTS)(knot), _KNOT_SPACING * decorrelation_s
        self._first, self._in_order = -1, in_order
        self._still = self._knot(_KNOTS // 2 - 1)  # gives the incoherent light, which does not drift
        self.identity = self._still.identity

    def intensity(self, x: Array, times_s: Array, out: Floats) -> None:
        steps = times_s / self._step_s
        firsts, starts = np.unique(steps.astype(np.int64), return_index=True)
        for first, start, stop in zip(firsts.tolist(), starts, [*starts[1:], len(x)], strict=True):
            if first != self._first:
                knots = [self._knot(first + k) for k in range(_KNOTS)]
                self._planes = np.concatenate([part for knot in knots for part in (knot.planes, knot.offset[None])])
                self._first = first
            distances = steps[start:stop, None] - first + (_KNOTS // 2 - 1) - np.arange(_KNOTS)
            weights = np.exp(-((_KNOT_SPACING * distances) ** 2))
            weights = (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)
            inputs = np.hstack([x[start:stop], np.ones((stop - start, 1), np.float32)])
            blend = (weights[:, :, None] * inputs[:, None, :]).reshape(stop - start, -1)
            squared_product(blend, self._planes, 0 * self._planes[0], out[start:stop], in_order=self._in_order)
        self._still.lose_coherence(x, out)
