"""The readouts as scikit-learn estimators.

``X`` may be an array, a sparse matrix, a data frame, or anything else with a shape and row slices, such as the
frames of a recording, which are then read a block at a time.
"""

import abc
import math
import numbers
import warnings
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, check_cv
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from readout.logistic import fit_logistic
from readout.metrics import softmax
from readout.model import LinearModel
from readout.ridge import fit_ridge, fit_ridge_leaving_one_out, suits_leaving_one_out
from readout.samples import Array, Folds, Samples

_MAX_TARGET_VALUES = 2**29  # rows times classes: 4.3 GB of float64
_HELD_OUT = 0.2


@runtime_checkable
class _Sliceable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


@runtime_checkable
class _DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...


def _is_lazy(X: object) -> bool:
    """Whether the rows are to be read as they are sliced, and not converted at once."""
    in_memory = isinstance(X, np.ndarray | _DataFrame) or sparse.issparse(X)
    return not in_memory and isinstance(X, _Sliceable) and len(X.shape) > 1


class _Readout(BaseEstimator, abc.ABC):  # type: ignore[misc]
    def __init__(self, alpha: float | None = None, cv: Any = None, random_state: int | None = 0) -> None:
        self.alpha = alpha
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose what is to be chosen on held-out rows, then fit all the rows.

        Parameters
        ----------
        X
            (n, ...) features. Each row is flattened.
        y
            (n,) labels or values, or (n, targets) values.
        sample_weight
            (n,) weights, none of them negative. A row of weight 2 counts as two rows.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if self.alpha is not None and not (isinstance(self.alpha, numbers.Real) and 0 < self.alpha < math.inf):
            raise ValueError(f"alpha must be a positive number or None, not {self.alpha!r}")
        features = self._features(X, reset=True)
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(range(features.shape[0]), y)
        weights = np.ones(len(y)) if sample_weight is None else check_array(sample_weight, ensure_2d=False)
        if weights.shape != (len(y),) or (weights < 0).any():
            raise ValueError(f"sample_weight must be {len(y)} numbers, none of them negative")

        samples = Samples(features, self._targets(y) * weights[:, None], weights.astype(float))
        self.model_ = self._fit(samples, y)
        self.alpha_ = self.model_.alpha
        self.coef_, self.intercept_ = self._coefficients()
        return self

    def _features(self, X: Any, reset: bool) -> Any:
        if _is_lazy(X):
            validate_data(self, np.zeros((1, math.prod(X.shape[1:]))), reset=reset)  # only notes or checks the width
            return X
        if isinstance(X, np.ndarray) and X.ndim > 2:
            X = X.reshape(len(X), -1)
        return validate_data(self, X, reset=reset, accept_sparse="csr", order="C")

    def _folds(self, samples: Samples, y: Array) -> Folds:
        if self.cv is not None:
            splits = check_cv(self.cv, y, classifier=is_classifier(self)).split(y, y)
            return [(samples.only(fitted), samples.only(held)) for fitted, held in splits]
        rows = samples.used
        if not rows.size:
            return []
        splitter = ShuffleSplit(1, test_size=_HELD_OUT, random_state=self.random_state)
        return [(samples.only(rows[fitted]), samples.only(rows[held])) for fitted, held in splitter.split(rows)]

    def _logits(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.model_.logits(self._features(X, reset=False))

    def _fit(self, samples: Samples, y: Array) -> LinearModel:
        classes = is_classifier(self)
        if not classes and self.alpha is not None:
            return fit_ridge(samples, [], self.alpha, classes=False)
        if self.cv is None and suits_leaving_one_out(samples):
            return fit_ridge_leaving_one_out(samples, self.alpha, classes=classes)
        return fit_ridge(samples, self._folds(samples, y), self.alpha, classes=classes, precise=None)

    @abc.abstractmethod
    def _targets(self, y: Array) -> Array:
        """(rows, targets), unweighted."""

    @abc.abstractmethod
    def _coefficients(self) -> tuple[Array, Array]:
        """``coef_`` and ``intercept_``, in the shapes that scikit-learn's linear models give them."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _Classifier(ClassifierMixin, _Readout):  # type: ignore[misc]
    def decision_function(self, X: Any) -> Array:
        """``X @ coef_.T + intercept_``: (n, classes) logits, or with two classes (n,) log odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> Array:
        """(n, classes) probabilities, in the order of ``classes_``."""
        return softmax(self._logits(X))

    def predict(self, X: Any) -> Array:
        """(n,) labels."""
        best = self._logits(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _targets(self, y: Array) -> Array:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs at least two classes, but y holds one class")
        if len(y) * len(self.classes_) > _MAX_TARGET_VALUES:
            raise ValueError(f"{len(self.classes_):,} classes are too many for {len(y):,} rows")
        return np.asarray(labels[:, None] == np.arange(len(self.classes_)))

    def _coefficients(self) -> tuple[Array, Array]:
        slopes = self.model_.weights.T / self.model_.temperature
        intercepts = self.model_.bias / self.model_.temperature
        if len(self.classes_) == 2:
            return np.diff(slopes, axis=0), np.diff(intercepts)
        return slopes, intercepts


class RidgeReadout(_Classifier):
    """Ridge regression to one-hot targets, with a softmax whose temperature is fitted on held-out rows.

    Parameters
    ----------
    alpha
        The penalty on the weights of standardised features, beside the mean loss. None chooses it.
    cv
        Which rows are held out, as in scikit-learn. None holds out each row in turn if the rows are at most 1,600
        and no more than the features, and otherwise a random fifth.
    random_state
        Draws that fifth.

    Attributes
    ----------
    classes_
        (classes,) labels, sorted.
    coef_, intercept_
        (classes, features) and (classes,), for the features as given. Two classes have one row.
    alpha_
        The penalty that was used.

    Examples
    --------
    >>> import specklekit as sk
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> readout = sk.RidgeReadout().fit(X[::2], y[::2])
    >>> readout.coef_.shape
    (3, 13)
    >>> readout.score(X[1::2], y[1::2]) > 0.9
    True
    """


class LogisticReadout(_Classifier):
    """Multinomial logistic regression, run to convergence.

    Parameters
    ----------
    alpha
        The penalty alpha |w|² / 2 on the weights of standardised features, beside the mean loss. None chooses it.
    cv
        Which rows are held out to choose it, as in scikit-learn. None holds out a random fifth.
    random_state
        Draws that fifth.
    tol
        The fit ends when 10 iterations lower the loss by less than this share, or 2 by a tenth of it. None is 1.5e-9
        for float64 features, and 3.5e-5 for float32 and camera counts.
    max_iter
        The fit warns if it has not ended after this many iterations.

    Attributes
    ----------
    classes_, coef_, intercept_, alpha_
        As in `RidgeReadout`.
    n_iter_, converged_
        The iterations of the last fit, and whether it converged.

    Examples
    --------
    >>> import specklekit as sk
    >>> readout = sk.LogisticReadout(alpha=0.01).fit([[0.0], [1.0], [2.0], [3.0]], ["low", "low", "high", "high"])
    >>> readout.predict([[0.5], [2.5]]).tolist()
    ['low', 'high']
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
        self.tol = tol
        self.max_iter = max_iter

    def _fit(self, samples: Samples, y: Array) -> LinearModel:
        folds = self._folds(samples, y) if self.alpha is None else []
        model = fit_logistic(samples, folds, self.alpha, tolerance=self.tol, max_iterations=self.max_iter)
        self.n_iter_ = model.iterations
        self.converged_ = model.converged
        if not model.converged:
            message = f"the logistic fit did not converge in {model.iterations} iterations; raise max_iter or alpha"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return model


class RidgeRegressor(MultiOutputMixin, RegressorMixin, _Readout):  # type: ignore[misc]
    """Ridge regression to one or more real targets.

    Parameters
    ----------
    alpha, cv, random_state
        As in `RidgeReadout`.

    Attributes
    ----------
    coef_, intercept_
        (features,) and a number for the features as given, or (targets, features) and (targets,).
    alpha_
        The penalty that was used.

    Examples
    --------
    >>> import specklekit as sk
    >>> readout = sk.RidgeRegressor(alpha=1e-9).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> readout.coef_.round(3).tolist(), round(float(readout.intercept_), 3)
    ([2.0], 1.0)
    """

    def predict(self, X: Any) -> Array:
        """(n,) or (n, targets) values, as in ``fit``."""
        return self._logits(X).reshape(-1, *self._target_shape)

    def _targets(self, y: Array) -> Array:
        self._target_shape = y.shape[1:]
        return np.asarray(check_array(y.reshape(len(y), -1), dtype=float, input_name="y"))

    def _coefficients(self) -> tuple[Array, Array]:
        if self._target_shape:
            return self.model_.weights.T, self.model_.bias
        return self.model_.weights[:, 0], self.model_.bias[0]
