"""Multinomial logistic regression: mean cross-entropy + alpha |w|² / 2 on standardised features."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import linalg

from readout.cross_entropy import cross_entropy
from readout.lbfgs import minimise
from readout.metrics import total_bits
from readout.model import LinearModel, cholesky, choose_alpha
from readout.row_space import in_row_space
from readout.samples import Array, Moments, Samples
from readout.threads import blas_threads

_MOST_INVERTED = 8192
_ROUND, _FALL = 100, 20  # the preconditioner is renewed after so many iterations, or once the loss is so much lower
ROUGH_TOLERANCE = 5e-4  # enough to rank two fits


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
    problems = {samples: _Problem(samples) for samples in dict.fromkeys([train, *(part for part, _ in folds)])}

    def held_out_bits(alpha: float) -> float:
        models = [(problems[part].solve(alpha, ROUGH_TOLERANCE, max_iterations), other) for part, other in folds]
        bits = sum(total_bits(model.logits(x), y) for model, other in models for x, y, _ in other.blocks())
        return 1 + bits / sum(other.total for _, other in folds)  # the 1 ends the walk where classes are separable

    alpha = choose_alpha(held_out_bits, gain=1e-4) if alpha is None else alpha
    return problems[train].solve(alpha, tolerance, max_iterations)


class _Problem:
    """One training set, solved for any alpha from the nearest solution so far.

    A point is (features + 1, classes): the weights of the standardised features, then the bias.
    """

    def __init__(self, samples: Samples) -> None:
        if 0 < np.count_nonzero(samples.weights) <= samples.width / 2:
            samples, moments, self._unscaled = in_row_space(samples)
        else:
            moments = Moments.of(samples)
            self._unscaled = moments.unscaled
        self._moments = moments
        absent = moments.target_mean == 0
        if absent.any():  # give such a class a tenth of one row, or its bias would have no finite optimum
            crumbs = np.outer(samples.weights, absent * 0.1 / max(samples.total, len(samples.weights)))
            samples = Samples.of_counts(samples.features, samples.targets + crumbs)
        self._samples = samples
        self._start = np.zeros((len(moments.mean) + 1, len(absent)), moments.correlation.dtype)
        self._start[-1] = np.log(samples.targets.sum(axis=0, dtype=float) / samples.total)
        self._solver: tuple[float, Callable[[Array], Array]] | None = None
        self._solutions: dict[float, tuple[Array, float]] = {}

    def solve(self, alpha: float, tolerance: float | None, max_iterations: int) -> LinearModel:
        nearest = min(self._solutions, key=lambda known: max(known / alpha, alpha / known), default=None)
        point, loss = (self._start, 1.0) if nearest is None else self._solutions[nearest]
        iterations, converged = 0, False
        if tolerance is None:
            tolerance = 0.1 * float(np.finfo(point.dtype).eps) ** 0.5
        while not converged and iterations < max_iterations:
            precondition = self._preconditioner(alpha, loss)
            most, low = min(_ROUND, max_iterations - iterations), min(loss, 1.0) / _FALL
            with blas_threads(self._moments.correlation) as threads, ThreadPoolExecutor(threads) as pool:
                objective = functools.partial(self._objective, alpha=alpha, pool=pool, threads=threads)
                point, loss, taken, converged = minimise(objective, point, precondition, tolerance, most, low)
            iterations += taken
        self._solutions[alpha] = point, loss
        weights, bias = self._unscaled(point[:-1], point[-1])
        return LinearModel(weights, bias, alpha, converged=converged, iterations=iterations)

    def _preconditioner(self, alpha: float, loss: float) -> Callable[[Array], Array]:
        """Invert curvature · correlation + alpha, which is the Hessian if all rows and classes curve alike.

        The curvature is 1 / classes at equal probabilities, and falls with the loss as predictions grow certain.
        """
        curvature = min(loss, 1.0) / self._start.shape[1]
        rounding = len(self._start) * float(np.finfo(self._start.dtype).eps)
        ridge = alpha / curvature + rounding
        if not self._solver or not 1 / 5 < ridge / self._solver[0] < 5:  # a rough match serves, and a new one is dear
            self._solver = None  # frees the old matrix first
            self._solver = ridge, _solver(self._moments, ridge)
        solve = self._solver[1]
        return lambda gradient: np.vstack([solve(gradient[:-1]), gradient[-1:]]) / curvature

    def _objective(self, point: Array, alpha: float, pool: ThreadPoolExecutor, threads: int) -> tuple[float, Array]:
        moments = self._moments
        weights, bias = (np.ascontiguousarray(part.T, point.dtype) for part in moments.unscaled(point[:-1], point[-1]))
        loss, gradient, work = 0.0, np.zeros(point.shape), functools.partial(cross_entropy, weights, bias)
        for block in self._samples.blocks():
            parts = min(threads, 1 + block[0].size // 2**17)
            pieces = [np.array_split(np.ascontiguousarray(values), parts) for values in block]
            for nats, slope in pool.map(work, *pieces) if parts > 1 else map(work, *pieces):
                loss += nats
                gradient += slope.T
        gradient /= self._samples.total
        gradient[:-1] -= np.outer(moments.mean, gradient[-1])
        gradient[:-1] = gradient[:-1] * moments.inverse_scale[:, None] + alpha * point[:-1]
        penalty = alpha / 2 * float(np.square(point[:-1]).sum(dtype=float))
        return loss / self._samples.total + penalty, gradient.astype(point.dtype)


def _solver(moments: Moments, ridge: float) -> Callable[[Array], Array]:
    """A small matrix is inverted, since one product is quicker than two triangular solves."""
    factor = cholesky(moments, ridge)
    if len(factor[0]) > _MOST_INVERTED:
        return functools.partial(linalg.cho_solve, factor, check_finite=False)
    invert: Any = linalg.lapack.spotri if factor[0].dtype == np.float32 else linalg.lapack.dpotri
    with blas_threads(factor[0]):
        lower = invert(factor[0], lower=True, overwrite_c=True)[0]
    return functools.partial(np.matmul, np.where(np.tri(len(lower), dtype=bool), lower, lower.T))
