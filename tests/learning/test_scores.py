"""A score means what it says: honest data pass, and changes of the light or of the inputs do not go unnoticed."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flawed_bench import AdjustableBench, FlawedBench
from sklearn.datasets import load_digits, load_iris, make_circles
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from support import Plain, bench, random_patterns

import specklekit as sk
from specklekit.learning.fit.order import follow_their_order
from specklekit.learning.fit.settings import Note

pytestmark = pytest.mark.filterwarnings("error::specklekit.learning.fit.settings.Note")

PHYSICAL = {"frame_shape": (16, 16), "segment_e": 25}
SMALL = {"shape": [16, 16], "exposure_s": None}
PATTERNS = random_patterns(600)
FLAT = PATTERNS.reshape(600, -1)
WEIGHTED = FLAT @ np.linspace(0, 1, 54)
X, RING = make_circles(400, noise=0.05, factor=0.5, random_state=0)


def recorded(path, backend, patterns=PATTERNS, **options):
    sk.record(backend, patterns, path, guard=False, series=len(path.name), **options)
    return sk.Recording(path)


def sorted_classes(noise):
    """Patterns that are one of four, with this share of their segments flipped."""
    labels = np.arange(600) // 150
    return random_patterns(4, seed=5)[labels] ^ random_patterns(600, lit=noise, seed=6), labels


@pytest.mark.parametrize("seed", range(20))
def test_an_order_is_seen_in_runs_of_any_length_and_not_in_a_shuffle(seed):
    generator = np.random.default_rng(seed)
    labels = generator.choice(5, 900, p=[0.7, 0.2, 0.05, 0.04, 0.01])
    values = generator.standard_cauchy((900, 2))
    assert not follow_their_order(labels) and not follow_their_order(values)
    assert follow_their_order(labels.repeat(1 + seed + 2)[:900].astype(str))
    assert follow_their_order(values + np.linspace(0, 2, 900)[:, None])


@pytest.mark.parametrize("modulation", ["binary", "phase"])
def test_honest_sorted_data_on_a_still_physical_bench_pass(tmp_path, modulation):
    patterns, labels = sorted_classes(0.25)
    patterns = patterns * np.float32(2) if modulation == "phase" else patterns
    run = recorded(tmp_path / "a", FlawedBench(**PHYSICAL, modulation=modulation), patterns, probe_every=200)
    assert sk.fit_model(run, labels).facts["score"] > 0.85
    rising = np.argsort(WEIGHTED)
    run = recorded(tmp_path / "b", FlawedBench(**PHYSICAL), PATTERNS[rising], probe_every=200)
    assert sk.fit_model(run, WEIGHTED[rising]).facts["score"] > 0.8


@pytest.mark.parametrize(("probe_every", "evidence"), [(0, "its frames tell"), (200, "its probes show")])
def test_drift_that_adds_to_an_honest_score_is_refused(tmp_path, probe_every, evidence):
    patterns, labels = sorted_classes(0.2)
    run = recorded(tmp_path / "a", FlawedBench(**PHYSICAL, decorrelation_s=1), patterns, probe_every=probe_every)
    with pytest.raises(ValueError, match=evidence):
        sk.fit_model(run, labels)


@pytest.mark.parametrize("power", [0.8, 1.2])
def test_a_change_of_laser_power_is_corrected(tmp_path, power):
    def lit(share):
        return FlawedBench(frame_shape=(16, 32), segment_e=25 * share)

    new = random_patterns(300, seed=1)
    truth = new.reshape(300, -1) @ np.linspace(0, 1, 54)
    live = sk.fit_model(FLAT, WEIGHTED, lit(1), depth=1)
    frames = sk.fit_model(recorded(tmp_path / "a", lit(1)), WEIGHTED)
    for model, arguments in ((live, (new, lit(power))), (frames, (recorded(tmp_path / "bb", lit(power), new),))):
        with pytest.warns(Note, match=r"the light is at (79|8[01]|119|12[01]) %"):
            assert r2_score(truth, model.predict(*arguments)) > model.facts["score"] - 0.04
    assert r2_score(truth, live.predict(new, lit(1))) > live.facts["score"] - 0.04
    with pytest.raises(ValueError, match="of its power during training"):
        live.predict(new, lit(0.3))


def test_optical_features_correct_the_power_too():
    gain = [1.0]
    source = bench(camera=SMALL | {"driver": "ideal"})
    features = sk.OpticalFeatures(backend=Plain(source, lambda patterns: gain[0] * source.acquire(patterns))).fit(FLAT)
    before = features.transform(FLAT)
    gain[0] = 1.2
    with pytest.warns(Note, match="120 %"):
        np.testing.assert_allclose(features.transform(FLAT), before, rtol=1e-4)


def test_a_laser_that_fades_during_a_prediction_is_refused():
    model = sk.fit_model(FLAT, WEIGHTED, FlawedBench(**PHYSICAL))
    with pytest.raises(ValueError, match="during the run"):
        model.predict(FLAT, FlawedBench(**PHYSICAL, fade_s=3))


def test_a_simulated_laser_that_has_faded_since_the_fit_is_corrected():
    backend = bench(medium={"fade_s": 1000}, camera=SMALL)
    model = sk.fit_model(FLAT, WEIGHTED, backend)
    backend.clock_s += 250
    with pytest.warns(Note, match="the light is at"):
        assert r2_score(WEIGHTED, model.predict(FLAT, backend)) > model.facts["score"] - 0.04


def few_bright_rows():
    rows = random_patterns(4000, lit=0.04).reshape(4000, -1)
    rows[1234:1239] = True
    return rows, rows[:, :20].sum(axis=1) + 0.5


def test_the_exposure_that_is_found_suits_a_few_bright_rows():
    model = sk.fit_model(*few_bright_rows(), bench(camera=SMALL))
    assert model.facts["notes"] == []


@pytest.mark.parametrize(
    "make",
    [
        lambda: bench(camera=SMALL | {"exposure_s": 6e-4}),  # only the bright rows clip
        lambda: FlawedBench(frame_shape=(16, 16), segment_e=600, ceiling=1000),  # below the stated saturation
    ],
)
def test_a_given_exposure_that_clips_is_refused(make):
    rows, targets = few_bright_rows()
    with pytest.raises(ValueError, match=r"saturated.*exposure_s"):
        sk.fit_model(rows, targets, make())
    with pytest.raises(ValueError, match="saturated"):
        sk.OpticalFeatures(backend=make()).fit_transform(rows)
    with pytest.warns(Note, match="saturated"):
        assert "saturated" in sk.fit_model(rows, targets, make(), allow_clipping=True).facts["notes"][0]


def test_hot_pixels_are_not_saturation_and_a_clipped_recording_says_so(tmp_path):
    assert sk.fit_model(FLAT, WEIGHTED, AdjustableBench(frame_shape=(16, 16), hot_pixels=8)).facts["notes"] == []
    run = recorded(tmp_path / "a", bench(camera=SMALL | {"exposure_s": 6e-4}))
    with pytest.warns(Note, match="saturated"):
        model = sk.fit_model(run, WEIGHTED)
    with pytest.warns(Note, match="saturated"):
        model.predict(run)


def trend(noise):
    steps = np.arange(600)
    series = 0.02 * steps + np.sin(steps / 5) + noise * np.random.default_rng(0).standard_normal(600)
    windows = np.lib.stride_tricks.sliding_window_view(series, 5)
    return windows[:, :-1], windows[:, -1]


@pytest.mark.parametrize("noise", [0, 0.05, 0.2])
def test_ideal_optics_follow_a_trend(noise):
    x, y = trend(noise)
    facts = sk.fit_model(x, y, series=True).facts
    assert facts["score"] > facts["linear_score"] - 0.02 > 0.8
    assert make_pipeline(sk.OpticalFeatures(), sk.RidgeRegressor()).fit(x[:480], y[:480]).score(x[480:], y[480:]) > 0.85


@pytest.mark.parametrize("modulation", ["binary", "amplitude", "phase"])
def test_on_a_bench_inputs_beyond_the_range_are_told_and_a_trend_goes_on(tmp_path, modulation):
    x = np.c_[np.arange(500.0), np.random.default_rng(0).random(500)]
    y = x[:, 0] + 10 * x[:, 1]
    backend = bench(slm={"shape": [12, 12], "modulation": modulation}, camera=SMALL)
    with pytest.warns(Note, match="beyond the training range"):
        sk.save_model(model := sk.fit_model(x, y, backend, series=True), tmp_path / "model.h5")
    assert model.facts["score"] > 0.8
    with pytest.warns(Note, match="1 of 1 rows lie beyond"):
        assert sk.load_model(tmp_path / "model.h5").predict([[1000, 0.5]]) == pytest.approx([1005], rel=0.03)
    with pytest.warns(Note, match="beyond the training range"):
        sk.OpticalFeatures(backend=backend).fit(x).transform(2 * x)


def test_a_format_1_model_says_when_it_clips_and_is_saved_again_unchanged(tmp_path):
    for name in ("model.h5", "model_on_bench.h5"):
        model = sk.load_model(Path(__file__).parents[1] / "format1" / name)
        with pytest.warns(Note, match="beyond the training range"):
            model.predict([[9.0, 0.1, 0.5]])
        sk.save_model(model, tmp_path / name)
        rows = np.random.default_rng(0).random((20, 3))
        np.testing.assert_array_equal(sk.load_model(tmp_path / name).scores(rows), model.scores(rows))


@pytest.mark.parametrize("values", [6, 17, 30])
def test_whole_number_quantities_are_a_regression(values):
    x = np.random.default_rng(0).random((400, 6))
    y = np.rint(x.sum(axis=1) / 3.6 * values + 0.4 * np.random.default_rng(1).standard_normal(400)).astype(int)
    facts = sk.fit_model(x, y).facts
    assert (facts["task"], facts["metric"]) == ("regression", "r2")
    assert facts["score"] > 0.7


def test_many_whole_numbers_are_quantities_even_where_classes_would_score_well():
    x = np.random.default_rng(0).random((1000, 1))
    assert sk.fit_model(x, np.rint(12 * x[:, 0])).facts["task"] == "regression"


def test_numbered_classes_stay_classes_and_a_doubt_is_a_question():
    generator = np.random.default_rng(0)
    labels = generator.integers(17, size=500)
    blurred = generator.standard_normal((17, 5))[labels] + generator.standard_normal((500, 5))
    digits, numerals = load_digits(return_X_y=True)
    for x, y in ((blurred, labels), (digits[:300], numerals[:300]), load_iris(return_X_y=True)):
        assert sk.fit_model(x, y, features=256).facts["task"] == "classification"
    vague = (labels + 6 * generator.standard_normal(500))[:, None]
    with pytest.raises(ValueError, match="--task"):
        sk.fit_model(vague, labels)


def test_words_and_gaps_are_learnt_from_the_training_rows_and_told(tmp_path):
    generator = np.random.default_rng(0)
    colour = generator.choice(["red", "green", "blue"], 200)
    size = generator.random(200)
    y = size + (colour == "green")
    table = pd.DataFrame({"name": [f"id{row}" for row in range(200)], "colour": colour, "size": size})
    table.loc[3, "size"] = np.nan
    with pytest.warns(Note):
        model = sk.fit_model(table[:150], y[:150], test=(table[150:][["size", "name", "colour"]], y[150:]))
    assert model.facts["score"] > 0.95
    assert model.table.medians.tolist() == [np.nanmedian(table["size"][:150])]
    assert [note[:42] for note in model.facts["notes"]] == [
        "column 'name' holds words: none recurs, so",
        "column 'colour' holds words: 3 of them are",
        "missing values in column 'size' (1) were f",
    ]
    sk.save_model(model, tmp_path / "model.h5")
    new = pd.DataFrame({"name": ["x", "y"], "colour": ["green", "pink"], "size": [None, 0.2]})
    with pytest.warns(Note) as told:
        assert sk.load_model(tmp_path / "model.h5").predict(new)[0] == pytest.approx(1.5, abs=0.15)
    assert ["missing values" in str(told[0].message), "rare in the training" in str(told[1].message)] == [True, True]


def test_a_test_set_is_scored_alone_and_a_refit_learns_it_afterwards():
    x = np.linspace(0, 1, 200)[:, None]
    y = np.sin(12 * x[:, 0])
    plain, again = (sk.fit_model(x[:120], y[:120], test=(x[120:], y[120:]), refit=flag) for flag in (False, True))
    assert plain.facts["n_held_out"] == 80
    assert (
        plain.facts["score"] == again.facts["score"] == pytest.approx(r2_score(y[120:], plain.predict(x[120:])), 1e-3)
    )
    assert r2_score(y[120:], again.predict(x[120:])) > 0.9 > plain.facts["score"]


def test_a_large_recording_is_read_at_evenly_spaced_pixels(tmp_path):
    patterns = random_patterns(120, shape=(2, 3))
    run = recorded(tmp_path / "a", bench(slm={"shape": [2, 3]}, camera=SMALL | {"shape": [150, 240]}), patterns)
    model = sk.fit_model(run, patterns[:, 0, 0])
    assert (model.facts["features"], model.facts["score"]) == (8192, 1)
    few = sk.fit_model(run, patterns[:, 0, 0], features=90, root=True)
    light = np.sqrt(np.maximum(run.frames[:].reshape(120, -1)[:, ::400] - run.description.black_level, 0))
    np.testing.assert_allclose(few.scores(run), few.readout.logits(light), rtol=1e-3, atol=1e-3)


def test_wide_inputs_are_fitted_and_a_refusal_comes_before_any_frame():
    labels = np.arange(40) % 2
    x = np.random.default_rng(0).random((40, 33_000), np.float32) + labels[:, None].astype(np.float32)
    with pytest.warns(Note, match="32,768 evenly spaced inputs"):
        facts = sk.fit_model(x, labels, features=64, reference=1.5).facts
    assert facts["score"] == facts["linear_score"] == 1
    untouched = Plain(bench(), lambda patterns: pytest.fail("a frame was taken"))
    for data, targets, options in (
        (x, labels, {}),
        (X, RING, {"features": 4096}),
        (X, X[:, 0], {"readout": "logistic"}),
    ):
        with pytest.raises(ValueError, match=r"segments|pixels|ridge readout"):
            sk.fit_model(data, targets, untouched, **options)


def test_a_model_of_a_twin_runs_on_its_bench_and_on_no_other(tmp_path):
    def real(seed=0, flux=5e5):
        return bench(slm={"shape": [4, 4]}, medium={"flux_e_per_s": flux}, camera=SMALL, seed=seed)

    twin = sk.calibrate_all(real(), tmp_path / "report").twin
    y = X[:, 0] ** 2 + X[:, 1]
    with sk.open_backend(twin) as stand_in:
        sk.save_model(sk.fit_model(X, y, stand_in), tmp_path / "model.h5")
    model = sk.load_model(tmp_path / "model.h5")
    assert r2_score(y, model.predict(X, real())) > model.facts["score"] - 0.05 > 0.8
    fixed = real(flux=4e5)
    fixed.exposure_s = model.stages[0].exposure_s
    with pytest.warns(Note, match="the light is at"):
        assert r2_score(y, model.predict(X, Plain(fixed))) > model.facts["score"] - 0.05
    for other in (real(seed=1), real(flux=0)):
        with pytest.raises(ValueError, match="does not hold for this bench"):
            model.predict(X, other)


def test_a_model_depends_on_typed_fields_and_not_on_the_set_up():
    model = sk.fit_model(X, RING, bench(camera=SMALL))
    assert {"frame_shape", "exposure_s", "medium"} <= set(model.depends_on)
    stage = model.stages[0]
    noted = dataclasses.replace(stage, bench=dataclasses.replace(stage.bench, setup={"a new key": 1}))
    assert (dataclasses.replace(model, stages=[noted]).predict(X, bench(camera=SMALL)) == RING).mean() > 0.9
