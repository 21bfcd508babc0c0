"""Ridge regression from one pass over the rows: mean squared error + alpha |w|² on standardised features."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from readout.metrics import fit_temperature
from readout.model import LinearModel, cholesky, choose_alpha
from readout.samples import Array, Moments, Samples
from readout.threads import blas_threads

_NEGLIGIBLE = 1e-5, 3e-5, 1e-4  # the first that float32 rounding allows
_WORTH_SHRINKING = 5e-4  # share of the held-out error


def fit_ridge(
    train: Samples, folds: Sequence[tuple[Samples, Samples]], alpha: float | None = None, *, classes: bool = True
) -> LinearModel:
    """Fit ``train``. The (fitted, held-out) ``folds`` choose alpha if none is given, and the classes' temperature."""
    parts = dict.fromkeys([train, *(part for part, _ in folds)])
    moments = {part: Moments.of(part, int(np.count_nonzero(part.weights)) < 0.8 * part.width) for part in parts}

    def held_out(alpha: float) -> tuple[Array, Array, Array]:
        models = [(_solve(moments[part], alpha), other) for part, other in folds]
        blocks = [(model.scores(x), y, w) for model, other in models for x, y, w in other.blocks()]
        scores, targets, weights = map(np.concatenate, zip(*blocks, strict=True))
        return scores, targets, weights

    @functools.cache
    def squared_error(alpha: float) -> float:
        try:
            scores, targets, weights = held_out(alpha)
        except linalg.LinAlgError:
            return math.inf
        means = targets / np.where(weights > 0, weights, 1)[:, None]
        within_rows = 1 - np.square(means).sum(axis=1) if classes else 0  # a row of counts is many labels
        return float(weights @ (np.square(scores - means).sum(axis=1) + within_rows))

    if alpha is None:
        alpha = choose_alpha(squared_error, gain=1e-6)
        # Where shrinking does not pay, take the plain projection: it depends on the features' span alone.
        least = next((small for small in _NEGLIGIBLE if squared_error(small) < math.inf), alpha)
        if least < alpha and squared_error(least) < squared_error(alpha) * (1 + _WORTH_SHRINKING):
            alpha = least
    try:
        model = _solve(moments[train], alpha)
        return dataclasses.replace(model, temperature=fit_temperature(*held_out(alpha)[:2])) if classes else model
    except linalg.LinAlgError:
        raise ValueError(f"alpha={alpha:g} is too small for features this close to dependent") from None


def _solve(moments: Moments, alpha: float) -> LinearModel:
    with blas_threads(moments.correlation):
        weights = linalg.cho_solve(cholesky(moments, alpha), moments.cross.astype(moments.correlation.dtype))
    return LinearModel(*moments.unscaled(weights, moments.target_mean), alpha)
