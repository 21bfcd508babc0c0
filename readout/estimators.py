"""The readouts as scikit-learn estimators.

``X`` may be an array, a sparse matrix, a data frame, or anything else with a shape and row slices, such as the
frames of a recording, which are then read a block at a time.
"""

import abc
import math
import numbers
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, check_cv
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from readout.logistic import fit_logistic
from readout.metrics import softmax
from readout.model import LinearModel
from readout.ridge import fit_ridge
from readout.samples import Array, Samples

_MAX_TARGET_VALUES = 2**29


class _Readout(BaseEstimator, abc.ABC):  # type: ignore[misc]
    def __init__(self, alpha: float | None = None, cv: Any = None, random_state: int | None = 0) -> None:
        self.alpha, self.cv, self.random_state = alpha, cv, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose what is to be chosen on held-out rows, then fit all the rows."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if self.alpha is not None and not (isinstance(self.alpha, numbers.Real) and 0 < self.alpha < math.inf):
            raise ValueError(f"alpha must be a positive number or None, not {self.alpha!r}")
        features, y = (self._features(X, reset=True), check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        weights = np.ones(len(y)) if sample_weight is None else check_array(sample_weight, ensure_2d=False)
        check_consistent_length(range(features.shape[0]), y)
        if weights.shape != (len(y),) or (weights < 0).any():
            raise ValueError(f"sample_weight must be {len(y)} numbers, none of them negative")
        samples = Samples(features, self._targets(y) * weights[:, None], weights.astype(float))
        self.model_ = self._fit(samples, y)
        self.alpha_ = self.model_.alpha
        return self

    def _features(self, X: Any, reset: bool) -> Any:
        lazy = hasattr(X, "__getitem__") and len(getattr(X, "shape", ())) > 1
        if not lazy or isinstance(X, np.ndarray) or sparse.issparse(X) or hasattr(X, "columns"):
            flat = X.reshape(len(X), -1) if isinstance(X, np.ndarray) and X.ndim > 2 else X
            return validate_data(self, flat, reset=reset, accept_sparse="csr", order="C")
        validate_data(self, np.zeros((1, math.prod(X.shape[1:]))), reset=reset)
        return X

    def _folds(self, samples: Samples, y: Array) -> list[tuple[Samples, Samples]]:
        if self.cv is None:
            rows = np.flatnonzero(samples.weights)
            splitter = ShuffleSplit(1, test_size=0.2, random_state=self.random_state)
            splits = [(rows[fitted], rows[held]) for fitted, held in splitter.split(rows)] if rows.size else []
        else:
            splits = check_cv(self.cv, y, classifier=isinstance(self, ClassifierMixin)).split(y, y)
        return [(samples.only(fitted), samples.only(held)) for fitted, held in splits]

    def _logits(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.logits(self._features(X, reset=False))

    @abc.abstractmethod
    def _targets(self, y: Array) -> Array:
        """(rows, targets), unweighted."""

    def _fit(self, samples: Samples, y: Array) -> LinearModel:
        classes = isinstance(self, ClassifierMixin)
        folds = self._folds(samples, y) if classes or self.alpha is None else []
        return fit_ridge(samples, folds, self.alpha, classes=classes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _Classifier(ClassifierMixin, _Readout):  # type: ignore[misc]
    def _targets(self, y: Array) -> Array:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs at least two classes, but y holds one class")
        if len(y) * len(self.classes_) > _MAX_TARGET_VALUES:
            raise ValueError(f"{len(self.classes_):,} classes are too many for {len(y):,} rows")
        return np.asarray(labels[:, None] == np.arange(len(self.classes_)))

    def predict_proba(self, X: Any) -> Array:
        return softmax(self._logits(X))

    def predict(self, X: Any) -> Array:
        best = self._logits(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class RidgeReadout(_Classifier):
    """Ridge regression to one-hot targets, with a softmax whose temperature is fitted on held-out rows.

    Parameters
    ----------
    alpha
        The penalty on the weights of standardised features, beside the mean loss. None chooses it.
    cv
        Which rows are held out, as in scikit-learn. None holds out a random fifth, drawn with ``random_state``.
    """


class LogisticReadout(_Classifier):
    """Multinomial logistic regression, run to convergence. ``alpha`` and ``cv`` are as in `RidgeReadout`.

    The fit ends when 10 iterations lower the loss by less than the share ``tol``, and warns at ``max_iter``.
    By default that share is 1.5e-9 for float64 features, and 3.5e-5 for float32 and camera counts.
    """

    def __init__(
        self,
        alpha: float | None = None,
        cv: Any = None,
        random_state: int | None = 0,
        tol: float | None = None,
        max_iter: int = 2000,
    ) -> None:
        super().__init__(alpha, cv, random_state)
        self.tol, self.max_iter = tol, max_iter

    def _fit(self, samples: Samples, y: Array) -> LinearModel:
        folds = self._folds(samples, y) if self.alpha is None else []
        model = fit_logistic(samples, folds, self.alpha, tolerance=self.tol, max_iterations=self.max_iter)
        self.n_iter_, self.converged_ = model.iterations, model.converged
        if not model.converged:
            message = f"the logistic fit did not converge in {model.iterations} iterations; raise max_iter or alpha"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return model


class RidgeRegressor(MultiOutputMixin, RegressorMixin, _Readout):  # type: ignore[misc]
    """Ridge regression to one or more real targets. The parameters are as in `RidgeReadout`."""

    def _targets(self, y: Array) -> Array:
        self._target_shape = y.shape[1:]
        return np.asarray(check_array(y.reshape(len(y), -1), dtype=float, input_name="y"))

    def predict(self, X: Any) -> Array:
        return self._logits(X).reshape(-1, *self._target_shape)
