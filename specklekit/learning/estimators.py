"""Intensity layers as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from optics.backend import Backend
from optics.layers.encoding import Panel, Scaled, ValueCode, ValueEncoding
from optics.layers.stack import Stack
from optics.rows import Array, LazyRows, Rows, spread

_FIT_ROWS = 10_000


class OpticalFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The speckle of each row of real-valued data, as float32 features.

    Parameters
    ----------
    n_components
        Features, which with a backend are that many evenly spaced pixels of its camera.
    depth
        Intensity layers.
    backend
        An open backend, on which the rows are shown as a `ValueCode`. None computes |Mx|² with ideal optics.
    random_state
        Draws the ideal media.
    encoding
        A kind of `ValueCode`. None is the SLM's own, or with ideal optics the values as they are.
    root
        Take the square root of each layer's intensity.
    """

    def __init__(
        self,
        n_components: int = 1024,
        depth: int = 1,
        backend: Backend | None = None,
        random_state: Any = 0,
        *,
        encoding: ValueEncoding | None = None,
        root: bool = False,
    ) -> None:
        self.n_components, self.depth, self.backend, self.random_state = (n_components, depth, backend, random_state)
        self.encoding, self.root = encoding, root

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fix the encodings and exposures, from these rows alone."""
        rows = self._rows(X, reset=True)
        if self.backend is None:
            seed = self.random_state
            if not isinstance(seed, int | np.integer):
                seed = check_random_state(seed).randint(2**31 - 1)
            panel = self.encoding and Panel.ideal(rows.shape[1], self.encoding)
            code = ValueCode.fit(spread(rows, _FIT_ROWS), panel, self.encoding) if panel else Scaled()
            self.stack_ = Stack.ideal(code, rows, self.n_components, self.depth, int(seed), self.root)
        else:
            code = ValueCode.fit(spread(rows, _FIT_ROWS), self.backend, self.encoding)
            self.stack_ = Stack.on(self.backend, code, rows, self.n_components, self.depth, self.root)
        self._n_features_out = self.stack_.width
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.stack_.transform(self._rows(X, reset=False))

    def _rows(self, X: Any, reset: bool) -> Rows:
        table: Any = validate_data(self, X, reset=reset, accept_sparse="csr")
        return (
            LazyRows(table.shape, lambda a, b: table[a:b].toarray()) if hasattr(table, "toarray") else np.asarray(table)
        )

    def __sklearn_clone__(self) -> Self:
        """Clones share the backend: a copy would repeat a simulator's noise, or open a rig's port twice."""
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags
