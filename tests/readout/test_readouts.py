import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import specklekit as sk
from optics.kernels import compiled
from optics.rows import LazyRows
from readout import cross_entropy as loss_module
from readout.cross_entropy import cross_entropy
from readout.metrics import fit_temperature, softmax, total_bits
from readout.moments import Moments
from readout.ngram import Grams
from readout.ridge import left_out_scores
from readout.samples import Samples

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((9000, 12)) @ RANDOM.standard_normal((12, 12)) + 3
Y = (X[:, :4] + 3 * RANDOM.standard_normal((9000, 4))).argmax(axis=1)
CLASSIFIERS = [sk.RidgeReadout, sk.LogisticReadout]


@parametrize_with_checks([sk.RidgeReadout(), sk.LogisticReadout(), sk.RidgeRegressor(), sk.OpticalFeatures(16)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-9), (np.float32, 2e-3)])
def test_ridge_matches_scikit_learn_even_on_a_large_offset(dtype, atol):
    wanted = Ridge(alpha=0.1 * len(X)).fit(scale(X), X[:, :2] ** 2).predict(scale(X))
    shifted = (X + 1000).astype(dtype)
    got = sk.RidgeRegressor(alpha=0.1).fit(shifted, X[:, :2] ** 2).predict(shifted)
    np.testing.assert_allclose(got, wanted, atol=atol * wanted.std())


def test_ridge_on_more_features_than_weighted_rows_matches_scikit_learn():
    x, weights = np.random.default_rng(0).normal(5, 2, (40, 300)), np.arange(40) % 4
    scaler = StandardScaler().fit(x, sample_weight=weights)
    wanted = Ridge(alpha=0.1 * weights.sum()).fit(scaler.transform(x), X[:40], weights).predict(scaler.transform(x))
    np.testing.assert_allclose(sk.RidgeRegressor(alpha=0.1).fit(x, X[:40], weights).predict(x), wanted, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_logistic_matches_scikit_learn(dtype):
    peer = LogisticRegression(alpha=1e-3 * len(X), tol=1e-10, max_iter=1000).fit(scale(X), Y)
    ours = sk.LogisticReadout(alpha=1e-3).fit(X.astype(dtype), Y)
    assert ours.converged_
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(scale(X)), atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("rank", [3, 200])
@pytest.mark.parametrize("alpha", [1e-5, 1e-2])
def test_logistic_on_few_weighted_rows_that_repeat_matches_scikit_learn(dtype, rank, alpha):
    generator = np.random.default_rng(0)
    x = (generator.standard_normal((90, rank)) @ generator.standard_normal((rank, 200)) + 30).astype(dtype)
    x[40:60], x[:, 7], weights = x[:20], 5, generator.choice([0, 1, 3, 50], 60)
    scaler = StandardScaler().fit(x[:60].astype(float), sample_weight=weights)
    peer = LogisticRegression(alpha=alpha * weights.sum(), tol=1e-12, solver="newton-cg", max_iter=1000)
    wanted = peer.fit(scaler.transform(x[:60].astype(float)), Y[:60], weights).predict_proba(scaler.transform(x))
    ours = sk.LogisticReadout(alpha).fit(x[:60], Y[:60], weights)
    found, least = (
        np.average(-np.log(shares[np.arange(60), Y[:60]]), weights=weights) + alpha / 2 * np.sum(slopes**2)
        for shares, slopes in ((ours.predict_proba(x), ours.model_.weights.T * scaler.scale_), (wanted, peer.coef_))
    )
    assert found == pytest.approx(least, rel=1e-6 if dtype == np.float64 else 2e-4)
    if alpha > 1e-3:  # below that the optimum is too flat to fix the unseen rows
        np.testing.assert_allclose(ours.predict_proba(x), wanted, atol=1e-3 if dtype == np.float64 else 2e-2)


def test_logistic_on_few_rows_that_are_all_alike_gives_the_class_shares():
    found = sk.LogisticReadout(1e-3).fit(np.full((4, 30), 7.0), [0, 1, 1, 1]).predict_proba(np.ones((1, 30)))
    np.testing.assert_allclose(found, [[0.25, 0.75]], atol=1e-6)


@pytest.mark.parametrize("readout", CLASSIFIERS)
def test_units_label_types_and_streaming_change_nothing(readout):
    wanted = readout().fit(X, Y).predict_proba(X)
    lazy = LazyRows((len(X), 3, 4), lambda start, stop: X[start:stop].reshape(-1, 3, 4))
    for x, y in ((4095 * X, Y), (X, Y.astype(np.uint8)), (X, np.array(list("abcé"))[Y]), (lazy, Y)):
        np.testing.assert_allclose(readout().fit(x, y).predict_proba(x), wanted, atol=1e-6)


@pytest.mark.parametrize("readout", CLASSIFIERS)
def test_held_out_rows_shrink_pure_noise_away_and_keep_a_signal(readout):
    noise = np.random.default_rng(1).standard_normal((2, 600, 300))
    model = readout().fit(noise[0], Y[:600])
    assert total_bits(np.log(model.predict_proba(noise[1])), np.eye(4)[Y[:600]]) / 600 < 2.05
    assert model.alpha_ > 0.3 > readout().fit(X, Y).alpha_


@pytest.mark.parametrize("readout", CLASSIFIERS)
def test_constant_columns_are_ignored_and_streamed_nan_is_refused(readout):
    padded = np.c_[X, np.full(len(X), 4095.1), np.zeros(len(X))].astype(np.float32)
    model = readout(alpha=1e-3).fit(padded, Y)
    assert not model.model_.weights[-2:].any()
    padded[-1, 0] = np.nan
    lazy = LazyRows(padded.shape, lambda start, stop: padded[start:stop])
    for call in (lambda: model.predict(lazy), lambda: readout().fit(lazy, Y)):
        with pytest.raises(ValueError, match="NaN"):
            call()


def test_the_logistic_fit_shares_the_cores_and_finds_what_one_core_finds(monkeypatch):
    x = np.tile(X, 30).astype(np.float32)
    threads = set()
    of_rows = loss_module._of_rows

    def watched(*arguments):
        threads.add(threading.get_ident())
        return of_rows(*arguments)

    monkeypatch.setattr(loss_module, "_of_rows", watched)
    monkeypatch.setattr(compiled, "THREADS", 1)
    alone = sk.LogisticReadout(1e-2).fit(x, Y).predict_proba(x)
    assert len(threads) == 1
    monkeypatch.setattr(compiled, "THREADS", 3)
    np.testing.assert_allclose(sk.LogisticReadout(1e-2).fit(x, Y).predict_proba(x), alone, atol=2e-3)
    assert len(threads) > 1


@pytest.mark.parametrize("readout", CLASSIFIERS)
@pytest.mark.parametrize("classes", [2, 4])
def test_coefficients_give_the_decision_function_and_that_the_probabilities(readout, classes):
    model = readout().fit(X, Y % classes)
    decisions = model.decision_function(X)
    assert model.coef_.shape == (classes if classes > 2 else 1, 12)
    np.testing.assert_allclose(np.squeeze(X @ model.coef_.T + model.intercept_), decisions, atol=1e-9)
    shares = special.softmax(decisions, axis=1) if classes > 2 else special.expit(np.c_[-decisions, decisions])
    np.testing.assert_allclose(model.predict_proba(X), shares, atol=1e-9)


@pytest.mark.parametrize("targets", [X[:, 0] ** 2, X[:, :1] ** 2, X[:, :3] ** 2])
def test_a_regression_has_the_coefficients_of_scikit_learn(targets):
    ours = sk.RidgeRegressor(alpha=0.1).fit(scale(X), targets)
    peer = Ridge(alpha=0.1 * len(X)).fit(scale(X), targets)
    np.testing.assert_allclose(np.squeeze(ours.coef_), np.squeeze(peer.coef_), atol=1e-9)
    np.testing.assert_allclose(ours.intercept_, peer.intercept_)
    assert ours.coef_.shape == (*targets.shape[1:], 12)


def test_few_rows_are_each_left_out_as_scikit_learn_does():
    generator = np.random.default_rng(0)
    x = scale(X[:80] @ generator.standard_normal((12, 200)) + 8 * generator.standard_normal((80, 200)))
    y = X[:80, :2] + 2 * generator.standard_normal((80, 2))
    alpha = sk.RidgeRegressor().fit(x, y).alpha_
    assert alpha == pytest.approx(RidgeCV(80 * np.logspace(-4, 3, 15)).fit(x, y).alpha_ / 80)
    by_hand = [Ridge(80 * alpha).fit(np.delete(x, row, 0), np.delete(y, row, 0)).predict(x[[row]]) for row in range(80)]
    np.testing.assert_allclose(left_out_scores(x, y), np.concatenate(by_hand), atol=1e-8)


@pytest.mark.parametrize("rows", [200, 2000])
def test_float64_takes_over_where_float32_would_hide_the_signal(rows):
    generator = np.random.default_rng(0)
    strong, faint = generator.standard_normal((2, rows + 200, 1))
    x = (strong + 2e-4 * faint * generator.standard_normal(256)).astype(np.float32)
    assert sk.RidgeRegressor().fit(x[:rows], faint[:rows]).score(x[rows:], faint[rows:]) > 0.99


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_moments_of_two_parts_join_into_those_of_all(dtype):
    steps = np.arange(9000) >= 7000
    x = np.c_[X + steps[:, None], steps, np.full(9000, 0.1), steps * X[:, 0]].astype(dtype)
    weights = 1.0 + np.arange(9000) % 3
    samples = Samples(x, X[:, :2] ** 2 * weights[:, None], weights)
    first, last = samples.only(np.flatnonzero(~steps)), samples.only(np.flatnonzero(steps))
    joined, wanted = Moments.of(first).with_rows(first, last), Moments.of(samples)
    for name in ("mean", "inverse_scale", "correlation", "cross", "target_mean"):
        np.testing.assert_allclose(getattr(joined, name), getattr(wanted, name), 1e-4, 1e-5, err_msg=name)


def test_an_alpha_that_was_chosen_is_never_refused_as_too_small():
    for seed in range(12):
        generator = np.random.default_rng(seed)
        sources = generator.random((2000, 5))
        x = np.square(sources @ generator.standard_normal((5, 200))).astype(np.float32)
        assert sk.RidgeRegressor().fit(x, sources[:, 0] * sources[:, 1]).score(x, sources[:, 0] * sources[:, 1]) > 0.999


def test_a_fit_that_did_not_converge_says_so():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert not sk.LogisticReadout(max_iter=2).fit(X, Y).converged_


@pytest.mark.parametrize("temperature", [0.02, 0.3, 20])
def test_the_temperature_that_made_the_counts_is_found(temperature):
    scores = np.random.default_rng(0).random((50, 6))
    assert fit_temperature(scores, 100 * softmax(scores / temperature)) == pytest.approx(temperature, rel=1e-6)


def test_equal_scores_cost_log2_of_the_alphabet():
    assert total_bits(np.full((3, 27), 1e4), np.eye(27)[:3]) == pytest.approx(3 * np.log2(27))


sequences = st.lists(st.integers(0, 3), min_size=4, max_size=60)


@given(sequences, sequences, st.integers(1, 4))
def test_ngrams_match_counting_by_hand(train, scored, order):
    def runs(symbols):
        return [tuple(symbols[end - order : end]) for end in range(4, len(symbols) + 1)]

    whole, contexts = Counter(runs(train)), Counter(run[:-1] for run in runs(train))
    wanted = -np.mean([np.log2((whole[run] + 0.1) / (contexts[run[:-1]] + 0.4)) for run in runs(scored)])
    model, other = (Grams.count(np.array(symbols, np.uint8), 4, 4).last(order) for symbols in (train, scored))
    assert model.bits_per_symbol(other) == pytest.approx(wanted)
    windows, counts = model.windows()
    assert {(*windows[row], symbol): counts[row, symbol] for row, symbol in np.argwhere(counts)} == whole


@given(st.integers(1, 9), st.integers(1, 40), st.integers(2, 5))
def test_the_fused_loss_and_gradient_are_the_textbook_ones(rows, width, classes):
    generator = np.random.default_rng([rows, width, classes])
    x, weights = generator.normal(size=(rows, width)), generator.normal(size=(classes, width))
    bias, counts = generator.normal(size=classes), generator.poisson(1, (rows, classes)).astype(float)
    nats, slope = cross_entropy(weights, bias, x, counts, counts.sum(axis=1))
    logs = special.log_softmax(x @ weights.T + bias, axis=1)
    errors = np.exp(logs) * counts.sum(axis=1, keepdims=True) - counts
    assert nats == pytest.approx(-np.sum(counts * logs))
    np.testing.assert_allclose(slope, errors.T @ np.c_[x, np.ones(rows)], atol=1e-9)
