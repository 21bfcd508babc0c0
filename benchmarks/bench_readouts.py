"""The readouts beside scikit-learn's, on the speckle of ten noisy clusters."""

import numpy as np
from measure import best, compare
from sklearn.linear_model import LogisticRegression, RidgeCV

import specklekit as sk

ALPHA = 1e-3


def data(n, features, dtype):
    """Standardised, so that both libraries minimise the same function."""
    generator = np.random.default_rng(0)
    labels = generator.integers(10, size=n)
    x = 0.35 * generator.standard_normal((10, 64))[labels] + generator.standard_normal((n, 64)) + 0.5
    frames = sk.OpticalFeatures(features, encoding="raw").fit_transform(x)
    frames -= frames.mean(axis=0, dtype=float).astype("f4")
    frames /= frames.std(axis=0, dtype=float).astype("f4")
    return frames.astype(dtype, copy=False), labels


def fits(n, features, dtype=np.float32, times=None):
    (x, labels), repeats = data(n, features, dtype), 1 if n * features > 1e7 else 3
    size = f"{n:,} x {features}, {x.dtype}"
    ours, peer = sk.LogisticReadout(ALPHA), LogisticRegression(alpha=ALPHA * n, max_iter=5000)
    took, theirs = best(lambda: ours.fit(x, labels), 2), best(lambda: peer.fit(x, labels), repeats)
    own, other = (
        -np.log(model.predict_proba(x)[np.arange(n), labels], dtype=float).mean()
        + ALPHA / 2 * np.sum(np.square(weights, dtype=float))
        for model, weights in ((ours, ours.model_.weights), (peer, peer.coef_))
    )
    row = compare(f"Logistic, {size}", took, ("scikit-learn", theirs), times=times)
    row.ours, row.peer, row.met = (
        f"{row.ours}, loss {own:.6f}",
        f"{row.peer}, loss {other:.6f}",
        row.met and own <= other,
    )
    yield row

    targets, peer = np.eye(10, dtype=dtype)[labels], RidgeCV(alphas=n * np.logspace(-5, 1, 13))
    took, theirs = best(lambda: sk.RidgeRegressor().fit(x, targets), 2), best(lambda: peer.fit(x, targets), repeats)
    narrow = x if n > features else x.T
    yield compare(
        f"Ridge with its search, {size}", took, ("`RidgeCV`", theirs), ("product", best(lambda: narrow.T @ narrow, 1))
    )


def rows():
    yield from fits(501, 2003)
    yield from fits(5001, 333, np.float64)
    yield from fits(50_000, 2048, times=3)
    yield from fits(500_000, 255)
