"""Ridge regression from one pass over the rows: mean squared error + alpha |w|² on standardised features."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from readout.metrics import fit_temperature
from readout.model import LinearModel, choose_alpha
from readout.moments import Moments
from readout.samples import Array, Samples
from readout.threads import blas_threads

_DUAL_BELOW = 0.8  # rows for each feature, below which the matrix between the rows is the quicker
_LEAST_GAIN = 1e-6  # share of the held-out error, for which a smaller alpha is taken
_NEGLIGIBLE = 1e-5, 3e-5, 1e-4  # the first that float32 rounding allows
_WORTH_SHRINKING = 5e-4  # share of the held-out error

_MOST_ROWS_LEFT_OUT = 1600  # beyond, a fifth of the rows is enough to choose alpha on, and costs far less
_USUAL_WIDE_ALPHA = 1.0  # with more features than rows, an alpha near the variance of one feature is usual
# float32 resolves about 1e-7 of the largest eigenvalue, which is at most the number of features.
_FLOAT32_ALPHA_PER_FEATURE = 1e-6
_WORTH_FLOAT64 = 5e-4  # of the targets' variance, gained by the last decade of alpha that float32 allows


class _HeldOut(NamedTuple):
    """Rows as scored by fits that did not see them. The targets are times the weights, as in `Samples`."""

    scores: Array
    targets: Array
    weights: Array


def fit_ridge(
    train: Samples,
    folds: Sequence[tuple[Samples, Samples]],
    alpha: float | None = None,
    *,
    classes: bool = True,
    precise: bool | None = False,
) -> LinearModel:
    """Fit ``train``. The (fitted, held-out) ``folds`` choose alpha if none is given, and the classes' temperature.

    With ``precise``, float32 features are solved for in float64, which allows a far smaller alpha. None does so only
    if the search shows that it is needed.
    """
    moments = {fitted: _moments(fitted, bool(precise)) for fitted, _ in folds}
    if train not in moments:
        moments[train] = _moments_of_all(train, folds, moments, bool(precise))
    is_chosen = alpha is None

    def held_out(alpha: float) -> _HeldOut:
        blocks = []
        for fitted, others in folds:
            model = _solve(moments[fitted], alpha)
            blocks += [(model.scores(features), targets, weights) for features, targets, weights in others.blocks()]
        return _HeldOut(*map(np.concatenate, zip(*blocks, strict=True)))

    if alpha is None:
        error = _squared_error(held_out, classes)
        alpha = choose_alpha(error, _LEAST_GAIN)
        if precise is None and _needs_float64(alpha, error, train, moments[train]):
            moments.clear()  # frees their memory first
            return fit_ridge(train, folds, classes=classes, precise=True)
        alpha = _negligible_if_as_good(alpha, error)
    return _final_model(moments[train], alpha, held_out if classes else None, is_chosen)


def suits_leaving_one_out(samples: Samples) -> bool:
    """Whether the rows are too few to spare a fifth, and the features so many that the dual form is used anyway."""
    return 2 < len(samples.used) <= min(_MOST_ROWS_LEFT_OUT, samples.width)


def fit_ridge_leaving_one_out(train: Samples, alpha: float | None = None, *, classes: bool = True) -> LinearModel:
    """As `fit_ridge`, but each row in turn is held out."""
    is_chosen = alpha is None
    if alpha is None:
        left_out, alpha = _search_leaving_one_out(train, classes)
    else:
        left_out = _LeftOut(train)
    return _final_model(left_out.moments, alpha, left_out.at if classes else None, is_chosen)


def left_out_scores(features: Array, targets: Array) -> Array:
    """What ridge, at its best alpha, predicts for each of (rows, targets) from all the other rows."""
    samples = Samples(features, targets, np.ones(len(targets)))
    left_out, alpha = _search_leaving_one_out(samples, classes=False)
    return left_out.at(alpha).scores


def _search_leaving_one_out(train: Samples, classes: bool) -> tuple[_LeftOut, float]:
    """Where float32 would limit alpha, float64 takes over."""
    left_out = _LeftOut(train)
    resolved = _resolved_alpha(left_out.moments)
    error = _squared_error(left_out.at, classes)
    alpha = choose_alpha(lambda alpha: error(max(alpha, resolved)), _LEAST_GAIN, _USUAL_WIDE_ALPHA, stride=2)
    alpha = max(alpha, resolved)
    if not _needs_float64(alpha, error, train, left_out.moments):
        return left_out, alpha
    left_out = _LeftOut(train, precise=True)
    return left_out, choose_alpha(_squared_error(left_out.at, classes), _LEAST_GAIN, alpha, stride=2)


class _LeftOut:
    """The score of each row by the fit to all the others, from one factorisation.

    With G = (K + alpha I)⁻¹ for the matrix K between the rows, that fit misses row i by (G y)ᵢ / Gᵢᵢ (Rifkin and
    Lippert, "Notes on Regularized Least Squares", 2007). The bias is not penalised, so its direction is taken out of G.
    """

    def __init__(self, samples: Samples, precise: bool = False) -> None:
        self.moments = Moments.between_rows(samples, precise)
        self._targets = samples.targets[samples.used]
        self._weights = samples.weights[samples.used]
        self._roots = np.sqrt(self._weights / samples.total)
        # Centred rows give K the eigenvalue 0 along the roots. Raised to 1, its part of G is known and small.
        # The targets are centred too, so the solution stays what it was.
        matrix = self.moments.correlation
        along_roots = self._roots.astype(matrix.dtype)
        matrix += np.outer(along_roots, along_roots)

    def at(self, alpha: float) -> _HeldOut:
        factor = self.moments.cholesky(alpha)
        with blas_threads(factor):
            invert_triangle: Any = linalg.get_lapack_funcs("trtri", [factor])
            inverse, _ = invert_triangle(factor, lower=True, overwrite_c=True)
            solution = inverse.T @ (inverse @ self.moments.cross.astype(inverse.dtype))
        diagonal = np.einsum("ij,ij->j", inverse, inverse) - self._roots**2 / (1 + alpha)
        if not (diagonal > 0).all():
            raise linalg.LinAlgError("a row's share of its own fit is lost in the rounding")
        misses = solution / (diagonal * self._roots)[:, None]
        return _HeldOut(self._targets / self._weights[:, None] - misses, self._targets, self._weights)


def _resolved_alpha(moments: Moments) -> float:
    """Below it, the rounding of the matrix acts as a penalty of its own."""
    return _FLOAT32_ALPHA_PER_FEATURE * len(moments.mean) if moments.correlation.dtype == np.float32 else 0.0


def _needs_float64(alpha: float, error: Callable[[float], float], train: Samples, moments: Moments) -> bool:
    """Whether the search ended at the limit of float32 while it still gained."""
    if alpha > _resolved_alpha(moments):
        return False
    means = train.targets[train.used] / train.weights[train.used, None]
    variance = float(np.average(np.square(means - moments.target_mean).sum(axis=1), weights=train.weights[train.used]))
    return error(alpha) == math.inf or error(10 * alpha) > error(alpha) + _WORTH_FLOAT64 * variance


def _moments(samples: Samples, precise: bool) -> Moments:
    if len(samples.used) < _DUAL_BELOW * samples.width:
        return Moments.between_rows(samples, precise)
    return Moments.of(samples, precise)


def _moments_of_all(
    train: Samples, folds: Sequence[tuple[Samples, Samples]], known: dict[Samples, Moments], precise: bool
) -> Moments:
    """Where a fold splits the training rows in two, the product of its larger part need not be taken again."""
    for fitted, others in folds:
        is_a_split = others.features is train.features and np.array_equal(
            fitted.weights + others.weights, train.weights
        )
        if is_a_split and others.total > 0 and known[fitted].basis is None:
            return known[fitted].with_rows(fitted, others, precise)
    return _moments(train, precise)


def _squared_error(held_out: Callable[[float], _HeldOut], classes: bool) -> Callable[[float], float]:
    """The mean held-out error at any alpha, which is infinite where alpha is lost in the rounding."""

    @functools.cache
    def error(alpha: float) -> float:
        try:
            scores, targets, weights = held_out(alpha)
        except linalg.LinAlgError:
            return math.inf
        means = targets / np.where(weights > 0, weights, 1)[:, None]
        errors = np.square(scores - means).sum(axis=1)
        if classes:  # a row of counts is many labels, which differ from their mean
            errors += 1 - np.square(means).sum(axis=1)
        return float(weights @ errors / weights.sum())

    return error


def _negligible_if_as_good(alpha: float, error: Callable[[float], float]) -> float:
    """Where shrinking does not pay, take the plain projection: it depends on the features' span alone."""
    least = next((small for small in _NEGLIGIBLE if error(small) < math.inf), alpha)
    as_good = error(least) < error(alpha) * (1 + _WORTH_SHRINKING)
    return least if least < alpha and as_good else alpha


def _final_model(
    moments: Moments, alpha: float, held_out: Callable[[float], _HeldOut] | None, is_chosen: bool
) -> LinearModel:
    """``held_out`` is given for classes, whose temperature it sets.

    An alpha that was chosen on a part of the rows may be lost in the rounding of all, and is then raised.
    """
    try:
        model = _solve(moments, alpha)
        if held_out is None:
            return model
        scores, counts, _ = held_out(alpha)
    except linalg.LinAlgError:
        if is_chosen:
            return _final_model(moments, alpha * math.sqrt(10), held_out, is_chosen)
        raise ValueError(f"alpha={alpha:g} is too small for features this close to dependent") from None
    return dataclasses.replace(model, temperature=fit_temperature(scores, counts))


def _solve(moments: Moments, alpha: float) -> LinearModel:
    factor = moments.cholesky(alpha)
    with blas_threads(factor):
        solution = linalg.cho_solve((factor, True), moments.cross.astype(factor.dtype), check_finite=False)
    weights, bias = moments.unscaled(solution, moments.target_mean)
    return LinearModel(weights, bias, alpha)
