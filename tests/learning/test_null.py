"""The standing null test. Where there is nothing to learn, every route from data to score gives chance, or refuses.

There is nothing to learn with the laser off, or from labels that are unrelated to the patterns. The labels are sorted,
so that anything which changes with time would give them away.
"""

import contextlib

import numpy as np
import pytest
from flawed_bench import FlawedBench
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from support import bench, random_patterns

import specklekit as sk

pytestmark = pytest.mark.filterwarnings("ignore::specklekit.learning.fit.settings.Note")

ROWS = 600
SORTED = np.arange(ROWS) * 4 // ROWS
RISING = np.linspace(0, 1, ROWS)
PATTERNS = random_patterns(ROWS)
FLAT = PATTERNS.reshape(ROWS, -1)
CAMERA = {"shape": [16, 16], "exposure_s": 5e-5, "frame_time_s": 1e-3}
PHYSICAL = {"frame_shape": (16, 16), "segment_e": 25}  # with no identity and no clock, so nothing says it is still

BENCHES = {
    "laser off": lambda: bench(medium={"flux_e_per_s": 0}, camera=CAMERA),
    "still": lambda: bench(camera=CAMERA),
    "drifting": lambda: bench(medium={"decorrelation_s": 1}, camera=CAMERA),
    "fading": lambda: bench(medium={"fade_s": 1}, camera=CAMERA),
    "physical, drifting": lambda: FlawedBench(**PHYSICAL, decorrelation_s=5),
    "physical, fading": lambda: FlawedBench(**PHYSICAL, fade_s=1),
}
every_bench = pytest.mark.parametrize("make", BENCHES.values(), ids=BENCHES)


def by_chance(rows, share=0.25):
    """The most that guessing reaches: 3.5 standard errors above its mean."""
    return share + 3.5 * np.sqrt(share * (1 - share) / rows)


@contextlib.contextmanager
def unless_refused():
    try:
        yield
    except ValueError as refusal:
        assert "--shuffle" in str(refusal)


def recorded(path, backend, patterns=PATTERNS, **options):
    sk.record(backend, patterns, path, guard=False, **options)
    return sk.Recording(path)


@every_bench
def test_fit_on_a_live_bench(make):
    assert sk.fit_model(FLAT, SORTED, make()).facts["score"] < by_chance(120)
    assert sk.fit_model(FLAT, RISING, make()).facts["score"] < 0.1
    assert sk.fit_model(FLAT, RISING, make(), series=True).facts["score"] < -40  # the training mean scores -75


@every_bench
def test_optical_features_before_and_inside_a_split(make):
    features = sk.OpticalFeatures(backend=make()).fit_transform(FLAT)
    train, test, train_labels, test_labels = train_test_split(features, SORTED, random_state=0)
    assert sk.RidgeReadout().fit(train, train_labels).score(test, test_labels) < by_chance(150)
    pipeline = make_pipeline(sk.OpticalFeatures(backend=make()), sk.RidgeReadout())
    folds = KFold(2, shuffle=True, random_state=0)
    assert cross_val_score(pipeline, FLAT, SORTED, cv=folds, error_score="raise").mean() < by_chance(ROWS)


@every_bench
def test_fit_on_a_recording_and_on_its_replay(make, tmp_path):
    with recorded(tmp_path / "run.h5", make()) as run:
        with unless_refused():
            assert sk.fit_model(run, SORTED).facts["score"] < by_chance(120)
        with unless_refused():
            assert sk.fit_model(run, RISING).facts["score"] < 0.1
    with sk.open_backend(tmp_path / "run.h5") as replay, unless_refused():
        assert sk.fit_model(FLAT, SORTED, replay).facts["score"] < by_chance(120)
    with sk.open_backend(tmp_path / "run.h5") as replay, unless_refused():
        features = sk.OpticalFeatures(backend=replay).fit_transform(FLAT, SORTED)
        assert sk.RidgeReadout().fit(features[::2], SORTED[::2]).score(features[1::2], SORTED[1::2]) < by_chance(300)


@every_bench
def test_a_shuffled_recording_is_never_refused(make, tmp_path):
    with recorded(tmp_path / "run.h5", make(), shuffle=True, series=1) as run:
        assert sk.fit_model(run, SORTED).facts["score"] < by_chance(120)


@pytest.mark.parametrize("name", ["drifting", "fading", "physical, drifting", "physical, fading"])
def test_these_benches_do_give_a_false_score_when_the_guard_is_off(name, tmp_path):
    with recorded(tmp_path / "run.h5", BENCHES[name](), series=1) as run:
        assert sk.fit_model(run, SORTED, assume_still=True).facts["score"] > by_chance(120)
        with pytest.raises(ValueError, match="follow the order"):
            sk.fit_model(run.frames[:], SORTED, optics=False)


@pytest.mark.parametrize("name", ["laser off", "physical, drifting", "physical, fading"])
def test_fit_on_an_imported_recording(name, tmp_path):
    backend = BENCHES[name]()
    np.save(tmp_path / "patterns.npy", PATTERNS)
    np.save(tmp_path / "frames.npy", backend.acquire(PATTERNS))
    sk.import_recording(
        tmp_path / "patterns.npy",
        tmp_path / "frames.npy",
        tmp_path / "run.h5",
        bit_depth=12,
        black_level=backend.black_level,
    )
    with sk.Recording(tmp_path / "run.h5") as run, pytest.raises(ValueError, match="--shuffle"):
        sk.fit_model(run, SORTED)


def test_with_the_laser_off_two_recordings_share_nothing(tmp_path):
    labels = np.random.default_rng(0).integers(4, size=ROWS)
    dark = lambda: bench(medium={"flux_e_per_s": 0}, camera={"shape": [32, 32]})  # noqa: E731
    others = random_patterns(ROWS, seed=1)
    first = recorded(tmp_path / "a.h5", dark())
    second = recorded(tmp_path / "b.h5", dark(), others)
    model = sk.fit_model(first, labels)
    assert (model.predict(second) == labels).mean() < by_chance(ROWS) + 0.02  # the series are random
    assert sk.fit_model(first, labels, test=(second, labels)).facts["score"] < by_chance(ROWS) + 0.02


def test_recordings_of_one_series_as_all_in_format_1_are_cannot_share_a_score(tmp_path):
    labels = np.arange(ROWS) % 4
    dark = lambda: bench(medium={"flux_e_per_s": 0}, camera={"shape": [32, 32]})  # noqa: E731
    first = recorded(tmp_path / "a.h5", dark(), series=0)
    second = recorded(tmp_path / "b.h5", dark(), random_patterns(ROWS, seed=1), series=0)
    sk.save_model(sk.fit_model(first, labels), tmp_path / "model.h5")
    with pytest.raises(ValueError, match="repeats the simulated noise"):
        sk.load_model(tmp_path / "model.h5").predict(second)
    with pytest.raises(ValueError, match="repeats the simulated noise"):
        sk.fit_model(first, labels, test=(second, labels))


def test_with_the_laser_off_a_model_does_not_meet_its_training_noise_again():
    dark = lambda: bench(medium={"flux_e_per_s": 0}, camera={"shape": [32, 32]})  # noqa: E731
    labels = FLAT[:, 0] + 2 * FLAT[:, 1]
    model = sk.fit_model(FLAT, labels, dark())
    assert model.facts["score"] < by_chance(120) < 0.99 < model.facts["linear_score"]
    again = dark()
    for backend in (None, again):
        assert (model.predict(FLAT, backend) == labels).mean() < by_chance(ROWS)
    assert again.acquired > 2**32


def test_ideal_optics_learn_nothing_from_unrelated_labels():
    assert sk.fit_model(FLAT, SORTED).facts["score"] < by_chance(120)
    assert sk.fit_model(FLAT, RISING).facts["score"] < 0.1


@pytest.mark.parametrize("name", ["laser off", "drifting", "fading"])
def test_text_gains_nothing_on_the_unigram(name):
    """With the laser off the text has structure, and otherwise none."""
    generator = np.random.default_rng(0)
    steps = generator.integers(1, 3, 20_000)
    symbols = np.cumsum(steps) % 27 if name == "laser off" else generator.integers(27, size=20_000)
    task = sk.TextTask(symbols.astype(np.uint8), window=2)
    result = task.run(task.stack(BENCHES[name]()), "ridge")
    assert result.test_bpc > np.log2(27) - 0.1
