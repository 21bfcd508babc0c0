"""With no options, a fit is as good as a tuned peer. benchmarks/bench_defaults.py has more sets."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import bench

import specklekit as sk

TRAIN = 300
LINE = np.random.default_rng(0).uniform(-1, 1, (1500, 1))
SETS = {
    "moons": datasets.make_moons(1500, noise=0.15, random_state=0),
    "sin 6x": (LINE, np.sin(6 * LINE[:, 0])),
    "friedman 1": datasets.make_friedman1(1500, noise=0.5, random_state=0),
    "a plane": datasets.make_regression(1500, 60, random_state=0),
    "diabetes": datasets.load_diabetes(return_X_y=True),
}


def tuned_rbf(x, y, ridge):
    x = StandardScaler().fit(x[:TRAIN]).transform(x)
    fits = []
    for width in (0.01, 0.1, 1, 10):
        features = RBFSampler(gamma=width / x.shape[1], n_components=2048, random_state=0).fit_transform(x)
        fit = ridge(np.logspace(-6, 2, 9)).fit(features[:TRAIN], y[:TRAIN])
        fits.append((fit.best_score_, fit.score(features[TRAIN:], y[TRAIN:])))
    return max(fits)[1]


@pytest.mark.parametrize(("x", "y"), SETS.values(), ids=SETS)
def test_fit_and_the_pipeline_agree_and_match_a_tuned_rbf_sampler(x, y):
    model = sk.fit_model(x[:TRAIN], y[:TRAIN], test=(x[TRAIN:], y[TRAIN:]))
    classes = model.classes is not None
    pipeline = make_pipeline(sk.OpticalFeatures(), sk.RidgeReadout() if classes else sk.RidgeRegressor())
    score = model.facts["score"]
    assert pipeline.fit(x[:TRAIN], y[:TRAIN]).score(x[TRAIN:], y[TRAIN:]) == pytest.approx(score, abs=1e-3)
    assert score > tuned_rbf(x, y, RidgeClassifierCV if classes else RidgeCV) - 0.01
    assert score > model.facts["linear_score"] - (0.01 if len(y) < 1500 else 1e-3)


def test_centred_rows_are_told_from_their_mirror_images_even_without_targets():
    x, y = datasets.make_moons(1000, noise=0.1, random_state=0)
    x = StandardScaler().fit_transform(x)
    for encoding, low, high in ((None, 0.99, 1), ("raw", 0, 0.6)):
        features = sk.OpticalFeatures(encoding=encoding).fit_transform(x).astype(float)
        assert low <= RidgeClassifier().fit(features[:500], y[:500]).score(features[500:], y[500:]) <= high


def test_grey_images_on_a_binary_slm_get_the_better_thresholds():
    """A noisy background puts each edge pixel's median in the noise. Uneven light does the same to one threshold."""
    images, labels = datasets.load_digits(return_X_y=True)
    generator = np.random.default_rng(0)
    noisy = np.maximum(images[:500], 6 * generator.random((500, 64)))
    uneven = images[:500] + generator.uniform(0, 14, 64)
    backend = bench(slm={"shape": [8, 8]}, camera={"shape": [8, 8], "exposure_s": None})
    for rows, one_threshold in ((noisy, True), (uneven, False)):
        code = sk.OpticalFeatures(backend=backend).fit(rows, labels[:500]).stack_.layers[0].encoding
        assert (np.ptp(code.low) == 0) == one_threshold


def test_grey_mnist_through_a_binary_slm_is_as_good_as_under_the_best_threshold(shared_data):
    table = np.loadtxt(shared_data("mnist/mnist_5k.csv.gz"), delimiter=",", dtype=np.uint8)
    table = np.random.default_rng(0).permutation(table)
    digits, labels = table[:, :-1], table[:, -1]
    backend = bench(slm={"shape": [28, 28]}, camera={"bit_depth": 8, "exposure_s": None})
    grey, lit = (
        sk.fit_model(x[:1500], labels[:1500], backend, test=(x[1500:], labels[1500:]), task="classification").facts
        for x in (digits, digits > 64)
    )
    assert grey["score"] > lit["score"] - 0.01 > 0.89
    assert grey["notes"] == []
