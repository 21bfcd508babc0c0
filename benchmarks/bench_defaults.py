"""`fit` with no options, beside a linear model and scikit-learn's `RBFSampler` with its width and alpha tuned.

All three learn from the same rows and have 2,048 features where they have any. Run it alone to see every set.
"""

import numpy as np
from measure import DATA, Row
from sklearn import datasets
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.model_selection import ShuffleSplit
from sklearn.preprocessing import StandardScaler

import specklekit as sk

FEATURES = 2048
WIDTHS = 0.01, 0.03, 0.1, 0.3, 1, 3, 10  # gamma times the number of columns
ALPHAS = np.logspace(-6, 2, 9)
POINT = 0.01
TRAINING_ROWS = 800  # of a generated set, which has four times as many to test on


def generated():
    n = 5 * TRAINING_ROWS
    line = np.random.default_rng(0).uniform(-1, 1, (n, 1))
    return {
        "Two moons": datasets.make_moons(n, noise=0.2, random_state=0),
        "Circles": datasets.make_circles(n, noise=0.15, factor=0.5, random_state=0),
        "Gaussian quantiles": datasets.make_gaussian_quantiles(n_samples=n, n_features=5, random_state=0),
        "`make_classification`": datasets.make_classification(n, 20, n_informative=8, random_state=0),
        "Friedman 1": datasets.make_friedman1(n, noise=0.5, random_state=0),
        "Friedman 3": datasets.make_friedman3(n, noise=0.05, random_state=0),
        "`make_regression`": datasets.make_regression(n, 100, noise=10, random_state=0),
        "Swiss roll": datasets.make_swiss_roll(n, noise=0.3, random_state=0),
        "sin 6x": (line, np.sin(6 * line[:, 0])),
    }


def bundled():
    names = "iris", "wine", "breast_cancer", "diabetes", "digits"
    return {name.replace("_", " ").capitalize(): getattr(datasets, f"load_{name}")(return_X_y=True) for name in names}


def tuned_rbf(x, y, test, classes, widths=WIDTHS):
    """The test score of the width and the alpha that do best on the training rows, each left out in turn."""
    fits = []
    for width in widths:
        sampler = RBFSampler(gamma=width / x.shape[1], n_components=FEATURES, random_state=0).fit(x)
        ridge = (RidgeClassifierCV if classes else RidgeCV)(ALPHAS).fit(sampler.transform(x), y)
        fits.append((ridge.best_score_, ridge.score(sampler.transform(test[0]), test[1])))
    return max(fits)[1]


def scores(x, y, train, test):
    """With optics, linear, and by the peer."""
    facts = sk.fit_model(x[train], y[train], test=(x[test], y[test])).facts
    scaled = StandardScaler().fit(x[train]).transform(x)
    peer = tuned_rbf(scaled[train], y[train], (scaled[test], y[test]), facts["task"] == "classification")
    return facts["score"], facts["linear_score"], peer


def row(name, ours, linear, peer, test_rows):
    # That of an accuracy. R² has no such formula, and about that error.
    standard_error = np.sqrt(max(linear, 0) * (1 - max(linear, 0)) / test_rows)
    met = ours >= peer - POINT and ours >= linear - standard_error
    return Row(name, f"{ours:.3f}", f"{peer:.3f} `RBFSampler`", f"{linear:.3f} linear", "within a point", met)


def mnist():
    """Grey digits through a binary SLM and an 8-bit camera. The peer sees the greys."""
    table = np.loadtxt(DATA / "mnist" / "mnist_5k.csv.gz", delimiter=",", dtype=np.uint8)
    table = np.random.default_rng(0).permutation(table)
    x, y = table[:, :-1], table[:, -1]
    backend = sk.open_backend({"slm": {"shape": [28, 28]}, "camera": {"shape": [32, 64], "bit_depth": 8}})
    facts = sk.fit_model(x[:3000], y[:3000], backend, test=(x[3000:], y[3000:])).facts
    greys = (x / 255).astype(np.float32)
    peer = tuned_rbf(greys[:3000], y[:3000], (greys[3000:], y[3000:]), classes=True, widths=(3, 10))
    return row("MNIST through a binary SLM", facts["score"], facts["linear_score"], peer, 2000)


def rows():
    for name, (x, y) in generated().items():
        train, test = np.split(np.arange(len(y)), [TRAINING_ROWS])
        yield row(name, *scores(x, y, train, test), len(test))
    for name, (x, y) in bundled().items():
        splits = ShuffleSplit(2 if len(y) > 1000 else 8, test_size=0.25, random_state=0).split(x)
        means = np.mean([scores(x, y, train, test) for train, test in splits], axis=0)
        yield row(name, *means, len(y) // 4)
    yield mnist()


if __name__ == "__main__":
    for each in rows():
        print(each, flush=True)
