"""Preconditioned L-BFGS. SciPy's takes no preconditioner, and its thread pool competes with NumPy's."""

from collections import deque
from collections.abc import Callable

import numpy as np

from readout.samples import Array

_MEMORY = 12
_PATIENCE = 10  # iterations over which progress is measured


def minimise(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    precondition: Callable[[Array], Array],
    tolerance: float,
    max_iterations: int,
    low: float = 0.0,
) -> tuple[Array, float, int, bool]:
    """Minimise a positive convex function, until 10 iterations lower it by less than the share ``tolerance``.

    ``precondition`` applies an estimate of the inverse Hessian, which holds until the value falls below ``low``.
    Returns (point, value, iterations, converged).
    """
    x, (value, gradient) = start, objective(start)
    eased, values = precondition(gradient), [value]
    history: deque[tuple[Array, Array, Array, float]] = deque(maxlen=_MEMORY)
    for iteration in range(1, max_iterations + 1):
        direction = _direction(gradient, eased, history)
        slope, length = float(np.vdot(gradient, direction)), 1.0
        while True:
            if not length * slope > 0.1 * float(np.finfo(x.dtype).eps) * value:  # any gain would be lost in rounding
                return x, value, iteration, length == 1 or slope < 1e-4 * value
            trial, new_gradient = objective(x - length * direction)
            if trial <= value - 1e-4 * length * slope:
                break
            length *= 0.3
        step, change, new_eased = -length * direction, new_gradient - gradient, precondition(new_gradient)
        if (curvature := float(np.vdot(step, change))) > 0:
            history.append((step, change, new_eased - eased, curvature))
        x, value, gradient, eased = x + step, trial, new_gradient, new_eased
        values.append(value)
        if len(values) > _PATIENCE and values[-1 - _PATIENCE] - value < tolerance * value:
            return x, value, iteration, True
        if value < low:
            return x, value, iteration, False
    return x, value, max_iterations, False


def _direction(gradient: Array, eased: Array, history: deque[tuple[Array, Array, Array, float]]) -> Array:
    """The two-loop recursion. It carries the preconditioned vectors along, to spare a product with the matrix."""
    rest, direction, shares = gradient.copy(), eased.copy(), []
    for step, change, eased_change, curvature in reversed(history):
        shares.append(float(np.vdot(step, rest)) / curvature)
        rest -= shares[-1] * change
        direction -= shares[-1] * eased_change
    if history:
        _, change, eased_change, curvature = history[-1]
        direction *= curvature / max(float(np.vdot(change, eased_change)), 1e-6 * curvature)
    for (step, change, _, curvature), share in zip(history, reversed(shares), strict=True):
        direction += (share - float(np.vdot(change, direction)) / curvature) * step
    return direction
