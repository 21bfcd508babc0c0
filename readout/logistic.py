"""Multinomial logistic regression: mean cross-entropy + alpha |w|² / 2 on standardised features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from readout.lbfgs import minimise
from readout.metrics import total_bits
from readout.model import LinearModel, cholesky, choose_alpha
from readout.samples import Array, Moments, Samples

_SEARCH_TOLERANCE = 5e-4  # enough to rank two values of alpha


def fit_logistic(
    train: Samples,
    folds: Sequence[tuple[Samples, Samples]],
    alpha: float | None = None,
    *,
    tolerance: float = 1e-5,
    max_iterations: int = 2000,
) -> LinearModel:
    """Fit ``train`` to convergence. The (fitted, held-out) ``folds`` choose alpha unless it is given."""
    problems = {samples: _Problem(samples) for samples in dict.fromkeys([train, *(part for part, _ in folds)])}

    def held_out_bits(alpha: float) -> float:
        models = [(problems[part].solve(alpha, _SEARCH_TOLERANCE, max_iterations), other) for part, other in folds]
        bits = sum(total_bits(model.logits(x), y) for model, other in models for x, y, _ in other.blocks())
        return 1 + bits / sum(other.total for _, other in folds)  # the 1 ends the walk where classes are separable

    alpha = choose_alpha(held_out_bits, gain=1e-4) if alpha is None else alpha
    return problems[train].solve(alpha, tolerance, max_iterations)


class _Problem:
    """One training set, solved for any alpha from the nearest solution so far.

    A point is (features + 1, classes): the weights of the standardised features, then the bias.
    """

    def __init__(self, samples: Samples) -> None:
        self._moments = moments = Moments.of(samples)
        absent = moments.target_mean == 0
        if absent.any():  # give such a class a tenth of one row, or its bias would have no finite optimum
            crumbs = np.outer(samples.weights, absent * 0.1 / max(samples.total, len(samples.weights)))
            samples = Samples.of_counts(samples.features, samples.targets + crumbs)
        self._samples = samples
        self._start = np.zeros((len(moments.mean) + 1, len(absent)), moments.correlation.dtype)
        self._start[-1] = np.log(samples.targets.sum(axis=0, dtype=float) / samples.total)
        self._solutions: dict[float, Array] = {}

    def solve(self, alpha: float, tolerance: float, max_iterations: int) -> LinearModel:
        nearest = min(self._solutions, key=lambda known: max(known / alpha, alpha / known), default=None)
        start = self._start if nearest is None else self._solutions[nearest]
        classes, inverse = start.shape[1], self._inverse_hessian(alpha)
        point, iterations, converged = minimise(
            lambda point: self._objective(point, alpha),
            start,
            lambda gradient: classes * np.vstack([inverse @ gradient[:-1], gradient[-1:]]),
            tolerance,
            max_iterations,
        )
        self._solutions[alpha] = point
        weights, bias = self._moments.unscaled(point[:-1], point[-1])
        return LinearModel(weights, bias, alpha, converged=converged, iterations=iterations)

    def _inverse_hessian(self, alpha: float) -> Array:
        """At equal class probabilities the Hessian is correlation / classes + alpha, for every class alike."""
        rounding = len(self._start) * float(np.finfo(self._start.dtype).eps)
        factor, _ = cholesky(self._moments, alpha * self._start.shape[1] + rounding)
        invert: Any = linalg.lapack.spotri if factor.dtype == np.float32 else linalg.lapack.dpotri
        lower: Array = invert(factor, lower=True, overwrite_c=True)[0]
        return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)

    def _objective(self, point: Array, alpha: float) -> tuple[float, Array]:
        moments, dtype = self._moments, point.dtype
        weights, bias = (part.astype(dtype) for part in moments.unscaled(point[:-1], point[-1]))
        loss, gradient = 0.0, np.zeros(point.shape)
        for features, counts, totals in self._samples.blocks():
            logits = np.add((features @ weights).T, bias[:, None], order="C")  # reductions run along the rows
            logits -= logits.max(axis=0)
            odds = np.exp(np.maximum(logits, -40))  # subnormal numbers would slow the product below
            norm = odds.sum(axis=0)
            loss += float(np.sum(totals * np.log(norm)) - np.sum(logits * counts.T, dtype=float))
            odds *= (totals / norm).astype(dtype)
            odds -= counts.T
            gradient[:-1] += features.T @ odds.T
            gradient[-1] += odds.sum(axis=1)
        gradient /= self._samples.total
        gradient[:-1] -= np.outer(moments.mean, gradient[-1])
        gradient[:-1] = gradient[:-1] * moments.inverse_scale[:, None] + alpha * point[:-1]
        penalty = alpha / 2 * float(np.square(point[:-1]).sum(dtype=float))
        return loss / self._samples.total + penalty, gradient.astype(dtype)
