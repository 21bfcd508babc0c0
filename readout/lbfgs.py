"""Preconditioned L-BFGS. SciPy's takes no preconditioner, and its thread pool competes with NumPy's.

The method is that of Nocedal and Wright, "Numerical Optimization", algorithms 3.1 and 7.4.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from readout.samples import Array

Objective = Callable[[Array], tuple[float, Array]]
"""The value and the gradient at a point."""

_MEMORY = 12  # steps from which the curvature is estimated
_PATIENCE = 10  # iterations over which progress is measured
_SUFFICIENT = 1e-4  # a step must gain this share of what its slope promises: the usual Armijo constant
_BACK_OFF = 0.3  # a step that does not is shortened by this factor
_VISIBLE_ROUNDINGS = 0.1  # a gain under this many roundings of the value cannot be seen
_FLAT = 1e-4  # slope over value, below which a search that rounding has ended is at the minimum
_MOST_SCALE = 1e6  # bounds the first guess of the inverse curvature, where rounding spoils its denominator


class Minimum(NamedTuple):
    point: Array
    value: float
    iterations: int
    converged: bool


class _Step(NamedTuple):
    """A past move, and what it did to the gradient."""

    move: Array
    change: Array
    eased_change: Array
    """``change`` through the preconditioner."""
    curvature: float


def minimise(
    objective: Objective,
    start: Array,
    precondition: Callable[[Array], Array],
    tolerance: float,
    max_iterations: int,
    low: float = 0.0,
) -> Minimum:
    """Minimise a positive convex function, until 10 iterations lower it by less than the share ``tolerance``.

    ``precondition`` applies an estimate of the inverse Hessian, which holds until the value falls below ``low``.
    """
    point = start
    value, gradient = objective(point)
    eased = precondition(gradient)
    values = [value]
    history = deque[_Step](maxlen=_MEMORY)
    for iteration in range(1, max_iterations + 1):
        direction = _direction(gradient, eased, history)
        slope = _dot(gradient, direction)
        found = _line_search(objective, point, value, direction, slope)
        if found is None:
            return Minimum(point, value, iteration, converged=slope <= _FLAT * value)

        move, value, new_gradient = found
        new_eased = precondition(new_gradient)
        change = new_gradient - gradient
        curvature = _dot(move, change)
        if curvature > 0:
            history.append(_Step(move, change, new_eased - eased, curvature))
        point = point + move
        gradient = new_gradient
        eased = new_eased

        values.append(value)
        converged = len(values) > _PATIENCE and values[-1 - _PATIENCE] - value < tolerance * value
        if converged or value < low:
            return Minimum(point, value, iteration, converged)
    return Minimum(point, value, max_iterations, converged=False)


def _line_search(
    objective: Objective, point: Array, value: float, direction: Array, slope: float
) -> tuple[Array, float, Array] | None:
    """A move against ``direction``, with its value and gradient. None if any gain would be lost in rounding."""
    least_gain = _VISIBLE_ROUNDINGS * float(np.finfo(point.dtype).eps) * value
    length = 1.0
    while length * slope > least_gain:
        move = -length * direction
        trial, gradient = objective(point + move)
        if trial <= value - _SUFFICIENT * length * slope:
            return move, trial, gradient
        length *= _BACK_OFF
    return None


def _direction(gradient: Array, eased: Array, history: deque[_Step]) -> Array:
    """The two-loop recursion. It carries the preconditioned vectors along, to spare a product with the matrix."""
    rest = gradient.copy()
    direction = eased.copy()
    shares = []
    for step in reversed(history):
        share = _dot(step.move, rest) / step.curvature
        rest -= share * step.change
        direction -= share * step.eased_change
        shares.append(share)
    if history:
        last = history[-1]
        direction *= last.curvature / max(_dot(last.change, last.eased_change), last.curvature / _MOST_SCALE)
    for step, share in zip(history, reversed(shares), strict=True):
        correction = share - _dot(step.change, direction) / step.curvature
        direction += correction * step.move
    return direction


def _dot(first: Array, second: Array) -> float:
    return float(np.vdot(first, second))
