"""Multinomial logistic regression: mean cross-entropy + alpha |w|² / 2 on standardised features."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg

from readout.cross_entropy import cross_entropy
from readout.lbfgs import Minimum, minimise
from readout.metrics import total_bits
from readout.model import LinearModel, choose_alpha
from readout.moments import Moments
from readout.row_space import RowSpace
from readout.samples import Array, Samples
from readout.threads import blas_threads

ROUGH_TOLERANCE = 5e-4  # enough to rank two fits

_LEAST_GAIN = 1e-4  # share of the held-out loss, for which a smaller alpha is taken
_ROW_SPACE_BELOW = 0.5  # rows for each feature, below which the change of basis repays itself
_MOST_INVERTED = 8192  # a larger inverse would take too much time and memory
_ROUND = 100  # the preconditioner is looked at again after so many iterations,
_FALL = 20  # or once the loss is this many times lower
_RIDGE_MISMATCH = 5  # one whose ridge is off by less than this factor still serves, and a new one is dear
_ABSENT_CLASS_ROWS = 0.1  # given to a class that has none, or its bias would have no finite optimum

Solver = Callable[[Array], Array]


def fit_logistic(
    train: Samples,
    folds: Sequence[tuple[Samples, Samples]],
    alpha: float | None = None,
    *,
    tolerance: float | None = None,
    max_iterations: int = 2000,
) -> LinearModel:
    """Fit ``train`` to convergence. The (fitted, held-out) ``folds`` choose alpha unless it is given.

    The default ``tolerance`` follows the precision of the features: 3.5e-5 for float32, 1.5e-9 for float64.
    """
    parts = dict.fromkeys([train, *(fitted for fitted, _ in folds)])
    problems = {part: _Problem(part) for part in parts}

    def held_out_bits(alpha: float) -> float:
        bits = 0.0
        for fitted, others in folds:
            model = problems[fitted].solve(alpha, ROUGH_TOLERANCE, max_iterations)
            bits += sum(total_bits(model.logits(features), counts) for features, counts, _ in others.blocks())
        labels = sum(others.total for _, others in folds)
        return 1 + bits / labels  # the 1 ends the walk where the classes are separable

    if alpha is None:
        alpha = choose_alpha(held_out_bits, _LEAST_GAIN)
    return problems[train].solve(alpha, tolerance, max_iterations)


class _Problem:
    """One training set, solved for any alpha from the nearest solution so far.

    A point is (features + 1, classes): the weights of the standardised features, then the bias.
    """

    def __init__(self, samples: Samples) -> None:
        self._in_row_space = 0 < len(samples.used) <= _ROW_SPACE_BELOW * samples.width
        if self._in_row_space:
            space = RowSpace(samples)
            samples = space.samples
            self._moments = space.moments
            self._unscaled = space.unscaled
        else:
            self._moments = Moments.of(samples)
            self._unscaled = self._moments.unscaled
        self._samples = _with_every_class(samples)
        self._dtype = self._moments.correlation.dtype

        class_shares = self._samples.targets.sum(axis=0, dtype=float) / self._samples.total
        self._classes = len(class_shares)
        self._unigram = np.zeros((len(self._moments.mean) + 1, self._classes), self._dtype)
        self._unigram[-1] = np.log(class_shares)
        self._solutions: dict[float, Minimum] = {}
        self._solver: Solver | None = None
        self._solver_ridge = math.inf

    def solve(self, alpha: float, tolerance: float | None, max_iterations: int) -> LinearModel:
        if tolerance is None:
            tolerance = 0.1 * math.sqrt(np.finfo(self._dtype).eps)
        objective = functools.partial(self._objective, alpha)
        found = self._start_for(alpha)
        iterations = 0
        while not found.converged and iterations < max_iterations:
            loss = min(found.value, 1.0)
            precondition = self._preconditioner(alpha, loss)
            allowed = min(_ROUND, max_iterations - iterations)
            with blas_threads(self._moments.correlation):
                found = minimise(objective, found.point, precondition, tolerance, allowed, low=loss / _FALL)
            iterations += found.iterations
        self._solutions[alpha] = found
        weights, bias = self._unscaled(found.point[:-1], found.point[-1])
        return LinearModel(weights, bias, alpha, converged=found.converged, iterations=iterations)

    def _start_for(self, alpha: float) -> Minimum:
        if not self._solutions:
            return Minimum(self._unigram, value=1.0, iterations=0, converged=False)
        nearest = min(self._solutions, key=lambda known: abs(math.log(known / alpha)))
        return self._solutions[nearest]._replace(converged=False)

    def _preconditioner(self, alpha: float, loss: float) -> Solver:
        """Invert curvature · correlation + alpha, which is the Hessian if all rows and classes curve alike.

        The curvature is 1 / classes at equal probabilities, and falls with the loss as predictions grow certain.
        """
        curvature = loss / self._classes
        rounding = len(self._unigram) * float(np.finfo(self._dtype).eps)
        ridge = alpha / curvature + rounding
        if self._solver is None or not 1 / _RIDGE_MISMATCH < ridge / self._solver_ridge < _RIDGE_MISMATCH:
            self._solver = None  # frees the old matrix first
            self._solver = _solver(self._moments, ridge)
            self._solver_ridge = ridge
        solve = self._solver

        def precondition(gradient: Array) -> Array:
            return np.asarray(np.vstack([solve(gradient[:-1]), gradient[-1:]]) / curvature)

        return precondition

    def _objective(self, alpha: float, point: Array) -> tuple[float, Array]:
        weights = point[:-1]
        bias = point[-1]
        if not self._in_row_space:  # where the features are standardised already
            weights, bias = self._moments.unscaled(weights, bias)
        weights = np.ascontiguousarray(weights.T, self._dtype)
        bias = bias.astype(self._dtype)
        nats = 0.0
        gradient = np.zeros(point.shape)
        for block in self._samples.blocks():
            features, counts, totals = map(np.ascontiguousarray, block)
            block_nats, slope = cross_entropy(weights, bias, features, counts, totals)
            nats += block_nats
            gradient += slope.T
        gradient /= self._samples.total

        by_weight = gradient[:-1]
        if not self._in_row_space:  # the chain rule, from raw features to standardised ones
            by_weight -= np.outer(self._moments.mean, gradient[-1])
            by_weight *= self._moments.inverse_scale[:, None]
        by_weight += alpha * point[:-1]
        penalty = alpha / 2 * float(np.square(point[:-1]).sum(dtype=float))
        return nats / self._samples.total + penalty, gradient.astype(self._dtype)


def _with_every_class(samples: Samples) -> Samples:
    absent = ~samples.targets.any(axis=0)
    if not absent.any():
        return samples
    share = _ABSENT_CLASS_ROWS / max(samples.total, len(samples.weights))
    return Samples.of_counts(samples.features, samples.targets + np.outer(samples.weights, absent * share))


def _solver(moments: Moments, ridge: float) -> Solver:
    """A small matrix is inverted, since one product is quicker than two triangular solves."""
    factor = moments.cholesky(ridge)
    if len(factor) > _MOST_INVERTED:
        return functools.partial(linalg.cho_solve, (factor, True), check_finite=False)
    invert: Any = linalg.get_lapack_funcs("potri", [factor])
    with blas_threads(factor):
        lower, _ = invert(factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    inverse[np.diag_indices_from(inverse)] /= 2
    return functools.partial(np.matmul, inverse)
