"""Preconditioned L-BFGS. SciPy's takes no preconditioner, and its thread pool competes with NumPy's.

The method is that of Nocedal and Wright, "Numerical Optimization", algorithms 3.1 and 7.4.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from optics.kernels.compiled import summing_kernel
from readout.samples import Array

Objective = Callable[[Array], tuple[float, Array]]
"""The value and the gradient at a point."""

_MEMORY = 12  # steps from which the curvature is estimated
_PATIENCE = 10  # iterations over which progress is measured
_HASTE = 2  # or so many, if they gained next to nothing:
_HASTY_SHARE = 0.1  # this share of what ten may gain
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


class _History:
    """The last moves, and what each did to the gradient. They lie in a ring of flat rows."""

    def __init__(self, point: Array) -> None:
        self._moves, self._changes, self._eased_changes = np.empty((3, _MEMORY, point.size), point.dtype)
        self._curvatures = np.empty(_MEMORY)
        self._count = 0

    def add(self, move: Array, change: Array, eased_change: Array) -> None:
        """``eased_change`` is ``change`` through the preconditioner."""
        curvature = float(np.vdot(move, change))
        if curvature > 0:  # as it is for a convex function, but for rounding
            slot = self._count % _MEMORY
            self._moves[slot] = move.ravel()
            self._changes[slot] = change.ravel()
            self._eased_changes[slot] = eased_change.ravel()
            self._curvatures[slot] = curvature
            self._count += 1

    def direction(self, gradient: Array, eased: Array) -> Array:
        """The estimate of the inverse Hessian, times the gradient."""
        direction = eased.flatten()
        if self._count:
            newest_first = np.arange(self._count - 1, -1, -1)[:_MEMORY] % _MEMORY
            rows = self._moves, self._changes, self._eased_changes
            _two_loops(gradient.flatten(), direction, *rows, self._curvatures, newest_first)
        return direction.reshape(gradient.shape)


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
    history = _History(point)
    for iteration in range(1, max_iterations + 1):
        direction = history.direction(gradient, eased)
        slope = float(np.vdot(gradient, direction))
        found = _line_search(objective, point, value, direction, slope)
        if found is None:
            return Minimum(point, value, iteration, converged=slope <= _FLAT * value)

        move, value, new_gradient = found
        new_eased = precondition(new_gradient)
        history.add(move, new_gradient - gradient, new_eased - eased)
        point = point + move
        gradient = new_gradient
        eased = new_eased

        values.append(value)
        converged = _has_settled(values, tolerance)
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


def _has_settled(values: list[float], tolerance: float) -> bool:
    allowed = tolerance * values[-1]
    if len(values) > _PATIENCE and values[-1 - _PATIENCE] - values[-1] < allowed:
        return True
    return len(values) > _HASTE and values[-1 - _HASTE] - values[-1] < _HASTY_SHARE * allowed


@summing_kernel
def _two_loops(
    rest: Array, direction: Array, moves: Array, changes: Array, eased_changes: Array, curvatures: Array, slots: Array
) -> None:
    """The two-loop recursion, in place. It carries the preconditioned vectors along, to spare a product."""
    shares = np.empty(len(curvatures))
    for slot in slots:
        shares[slot] = _dot(moves[slot], rest) / curvatures[slot]
        _add(rest, -shares[slot], changes[slot])
        _add(direction, -shares[slot], eased_changes[slot])
    newest = slots[0]
    eased_curvature = max(_dot(changes[newest], eased_changes[newest]), curvatures[newest] / _MOST_SCALE)
    direction *= direction.dtype.type(curvatures[newest] / eased_curvature)
    for slot in slots[::-1]:
        _add(direction, shares[slot] - _dot(changes[slot], direction) / curvatures[slot], moves[slot])


@summing_kernel
def _dot(first: Array, second: Array) -> float:
    total = first.dtype.type(0)
    for place in range(len(first)):
        total += first[place] * second[place]
    return float(total)


@summing_kernel
def _add(total: Array, factor: float, vector: Array) -> None:
    rounded = total.dtype.type(factor)
    for place in range(len(total)):
        total[place] += rounded * vector[place]
