"""Intensity layers as a scikit-learn transformer."""

import math
import numbers
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from optics.backend import Backend
from optics.rows import Array, LazyRows
from readout.samples import dense
from specklekit.learning.fit.settings import OpticsSettings, RowEncoding, tell
from specklekit.learning.model.bench import power_notes, power_now
from specklekit.learning.model.light import Clipping
from specklekit.learning.model.optics import Optics


class OpticalFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The speckle of each row of real-valued data, as float32 features. With no options they are `fit_model`'s.

    Parameters
    ----------
    n_components
        Features, which with a backend are that many evenly spaced pixels. None is 2,048 with ideal optics, or up to
        8,192 of the camera's pixels.
    depth
        Intensity layers.
    backend
        An open backend, on which the rows are shown in random order. None is ideal optics.
    random_state
        Draws the ideal media, and that order.
    encoding
        A kind of `ValueCode`, or for ideal optics "centred" or "raw". None is the SLM's own kind, or else "centred":
        each column is centred and scaled, and a reference beam joins the light. "raw" gives plain |Mx|².
    root
        Take the square root of each layer's intensity. None does, unless the encoding is "raw".
    reference
        For ideal optics, the field of the reference beam. "centred" rows have an rms field of 1, and a strong beam
        gives smooth features. For them None chooses it on the targets that ``fit`` is given, or is 1.5.
    allow_clipping
        Accept a saturated camera with a warning, where it would be refused.

    Attributes
    ----------
    stack_
        The fitted `Stack`.
    reference_
        The reference beam that is used.

    Examples
    --------
    >>> import specklekit as sk
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.pipeline import make_pipeline
    >>> X, y = make_moons(400, noise=0.1, random_state=0)
    >>> model = make_pipeline(sk.OpticalFeatures(), sk.RidgeReadout()).fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.97
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        depth: int = 1,
        backend: Backend | None = None,
        random_state: Any = 0,
        *,
        encoding: RowEncoding | None = None,
        root: bool | None = None,
        reference: float | None = None,
        allow_clipping: bool = False,
    ) -> None:
        self.n_components = n_components
        self.depth = depth
        self.backend = backend
        self.random_state = random_state
        self.encoding = encoding
        self.root = root
        self.reference = reference
        self.allow_clipping = allow_clipping

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fix the encodings and exposures, from these rows alone.

        Parameters
        ----------
        X
            (n, ...) real numbers, such as images. Each row is flattened.
        y
            Their targets. With them, the reference beam or the thresholds are chosen by quick trials on ideal optics.

        Returns
        -------
        self
        """
        rows = self._rows(X, reset=True)
        options = self.get_params(deep=False)
        chosen = {name: options[name] for name in OpticsSettings.model_fields if name != "features"}
        settings = OpticsSettings.parse(chosen | {"features": self.n_components}, "OpticalFeatures")
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        self._seed = int(seed)

        self._optics = Optics.fit(rows, y, self.backend, settings, self._seed)
        if y is not None:
            self._optics.require_safe_order(rows, np.asarray(y))
        self.stack_ = self._optics.stack
        self.reference_ = self._optics.reference
        self._n_features_out = self.stack_.width
        return self

    def transform(self, X: Any) -> Array:
        """(n, n_components) features of (n, ...) rows, each freshly exposed."""
        check_is_fitted(self)
        rows = self._rows(X, reset=False)
        optics = self._optics
        if optics.input_range:
            tell(optics.input_range.notes(rows))
        if optics.bench is None:
            return optics.stack.transform(rows)

        power = self._power()
        clipping = Clipping()
        features = np.empty((len(rows), optics.stack.width), np.float32)
        order = optics.shuffled(np.arange(len(rows)), self._seed)
        for row_numbers, block in optics.features(rows, order, clipping, power):
            features[row_numbers] = block
        tell(power_notes(power) + clipping.notes())
        return features

    def _power(self) -> float:
        """A search must go on to its score, so a bench that has changed is a warning here, and not an error."""
        optics = self._optics
        about = optics.stages[0].bench
        if about.still or not optics.is_live or optics.witness is None:
            return 1.0
        later = optics.witness_again(optics.witness)
        try:
            return power_now(about, optics.witness, about, later)
        except ValueError as change:
            tell([str(change)])
            return 1.0

    def _rows(self, X: Any, reset: bool) -> Array | LazyRows:
        if isinstance(X, np.ndarray | LazyRows | list) and (array := np.asarray(X)).ndim > 2:
            X = array.reshape(len(array), math.prod(array.shape[1:]))
        table: Any = validate_data(self, X, reset=reset, accept_sparse="csr")
        if isinstance(table, np.ndarray):
            return table
        return LazyRows(table.shape, lambda start, stop: dense(table[start:stop]))

    def __sklearn_clone__(self) -> Self:
        """Clones share the backend: a copy would repeat a simulator's noise, or open a rig's port twice."""
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
