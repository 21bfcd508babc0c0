"""Straight lines through points, with their standard errors."""

import math
from typing import NamedTuple

import numpy as np

from optics.rows import Array

CLEARLY = 4
"""Standard errors by which a figure must differ from zero before it counts."""


class Estimate(NamedTuple):
    value: float
    error: float

    def clearly_above(self, limit: float) -> bool:
        return self.value > max(limit, CLEARLY * self.error)


UNKNOWN = Estimate(0.0, math.inf)


class Line(NamedTuple):
    intercept: Estimate
    slope: Estimate


def fit_line(x: Array, y: Array, errors: Array) -> Line:
    """Weighted least squares. Points that scatter by more than their ``errors`` widen the line's errors to match."""
    weights = 1 / np.square(errors, dtype=float)
    centre = np.average(x, weights=weights)
    leverage = float(np.sum(weights * (x - centre) ** 2))
    mean = float(np.average(y, weights=weights))
    if not leverage > 0:
        return Line(Estimate(mean, math.inf), UNKNOWN)
    slope = float(np.sum(weights * (x - centre) * y)) / leverage
    intercept = float(mean - slope * centre)
    misfit = float(np.sum(weights * (y - intercept - slope * x) ** 2)) / max(len(x) - 2, 1)
    widening = max(misfit, 1.0)
    intercept_error = math.sqrt(widening * (1 / weights.sum() + centre**2 / leverage))
    return Line(Estimate(intercept, intercept_error), Estimate(slope, math.sqrt(widening / leverage)))
