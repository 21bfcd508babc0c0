import csv
import json
import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from sklearn.datasets import make_circles
from support import Plain, bench, bright, random_patterns, setup, write_setup

import specklekit as sk
from specklekit.io.inputs import read_training

X, RING = make_circles(400, noise=0.05, factor=0.5, random_state=0)
NAMES = np.array(["äußerer", "=inner()"])[RING]
SMALL = {"camera": {"shape": [8, 16], "exposure_s": None}}


def recorded(path, backend, seed=0, n=900):
    patterns = random_patterns(n, seed=seed)
    sk.record(backend, patterns, path, series=seed)
    return sk.Recording(path), patterns[:, 0, 0]


@pytest.mark.parametrize("options", [[], ["--setup", "bench.toml", "--depth", 2, "--readout", "logistic"]])
def test_fit_then_predict_in_a_new_process_gives_what_python_gives(cli, tmp_path, options):
    frame = pd.DataFrame(X, columns=["x", "y"]).assign(Ring=NAMES).sort_values("Ring")
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame[["y", "x"]].to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    source = write_setup(tmp_path / "bench.toml", setup(**SMALL))
    facts = json.loads(
        cli("fit", "data.csv", "--target", "ring", "-o", "m.h5", "--features", 128, *options, "--json").stdout
    )
    assert (facts["n_samples"], facts["n_inputs"]) == (400, 2)
    assert facts["score"] > 0.9 > 0.7 > facts["linear_score"]
    rows = list(csv.reader(cli("predict", "m.h5", "new.csv", "--probabilities").stdout.splitlines()))[1:]
    settings = {"backend": sk.open_backend(source), "depth": 2, "readout": "logistic"} if options else {}
    model = sk.fit_model(frame[["x", "y"]], frame["Ring"], features=128, **settings)
    assert [row[0] for row in rows] == [name.replace("=", "'=") for name in model.predict(frame)]
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), model.predict_proba(frame), atol=1e-5)
    assert "never overwritten" in cli("fit", "data.csv", "--target", "ring", "-o", "m.h5", status=2).stderr


def test_measured_frames_are_not_sent_through_optics_unasked(cli, tmp_path):
    patterns = random_patterns(500)
    frames = bench(camera={"shape": [16, 16], "exposure_s": 5e-5}).acquire(patterns)
    np.savez(tmp_path / "train.npz", frames=frames[:400], y=patterns[:400, 0, 0])
    np.savez(tmp_path / "test.npz", frames=frames[400:], y=patterns[400:, 0, 0])
    command = "fit", "train.npz", "--target", "y", "-o", "m.h5"
    assert "--no-optics" in cli(*command, status=2).stderr
    facts = json.loads(cli(*command, "--no-optics", "--test", "test.npz", "--json").stdout)
    assert (facts["features"], facts["n_held_out"], facts["linear_score"]) == (256, 100, None)
    assert (
        facts["score"] == (sk.load_model(tmp_path / "m.h5").predict(frames[400:]) == patterns[400:, 0, 0]).mean() > 0.8
    )


def test_the_stored_format_2_model_still_predicts():
    model = sk.load_model(Path(__file__).parents[1] / "format2" / "model.h5")
    rows = pd.DataFrame({"a": [0.1, 0.9, 0.1, 0.9], "side": ["left", "left", "right", "right"]})
    assert model.predict(rows).tolist() == ["same", "other", "other", "same"]


def test_a_quadratic_is_learnt_exactly_and_noise_not_at_all():
    targets = np.c_[X[:, 0] * X[:, 1], X[:, 0] ** 2]
    model = sk.fit_model(X, targets, features=64, root=False)
    assert model.facts["score"] > 0.999 > 0.1 > model.facts["linear_score"]
    assert model.predict(X[:3]).shape == (3, 2)
    assert sk.fit_model(X, np.random.default_rng(0).random(400), features=512, root=True).facts["score"] < 0.05


def test_a_series_holds_out_its_end_which_has_no_say_in_the_encoding():
    steps = np.arange(200.0)[:, None]
    shuffled, ordered = (sk.fit_model(steps, np.sin(steps / 9), series=flag) for flag in (False, True))
    assert shuffled.facts["score"] > 0.95 > 0 > ordered.facts["score"]
    assert ordered.stages[0].code.mean.tolist() == [79.5]


def test_drift_cannot_tell_sorted_labels_apart():
    backend = bench(
        medium={"decorrelation_s": 0.1}, camera={"shape": [8, 16], "exposure_s": 1e-4, "frame_time_s": 1e-3}
    )
    assert sk.fit_model(np.random.default_rng(0).random((600, 3)), np.arange(600) // 300, backend).facts["score"] < 0.65


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"seed": 1}, "seed was 0"), ({"camera": {"shape": [16, 8], "exposure_s": 8e-5, "bit_depth": 8}}, "camera.shape")],
)
def test_a_model_refuses_another_medium_or_region(tmp_path, changes, message):
    run, labels = recorded(tmp_path / "a.h5", sk.open_backend(bright()))
    sk.save_model(sk.fit_model(run, labels), tmp_path / "model.h5")
    model, (same, truth) = (
        sk.load_model(tmp_path / "model.h5"),
        recorded(tmp_path / "b.h5", sk.open_backend(bright()), 1),
    )
    assert (model.predict(same) == truth).mean() > 0.7
    other = sk.open_backend(bright() | changes)
    with pytest.raises(ValueError, match=message):
        model.predict(recorded(tmp_path / "c.h5", other)[0])
    with pytest.raises(ValueError, match=message):
        sk.fit_model(X, RING, sk.open_backend(bright())).predict(X, other)


def test_a_medium_without_an_identity_is_known_by_its_frames(tmp_path):
    one, again, other = (Plain(sk.open_backend(bright() | {"seed": seed})) for seed in (0, 0, 1))
    for name, model in (
        ("live", sk.fit_model(X, RING, one)),
        ("frames", sk.fit_model(*recorded(tmp_path / "a.h5", one))),
    ):
        sk.save_model(model, tmp_path / name)
    live, frames = (sk.load_model(tmp_path / name) for name in ("live", "frames"))
    assert (live.predict(X, again) == RING).mean() > 0.9
    assert len(frames.predict(recorded(tmp_path / "b.h5", again, 1, 50)[0])) == 50
    for call in (lambda: live.predict(X, other), lambda: frames.predict(recorded(tmp_path / "c.h5", other, 1, 50)[0])):
        with pytest.raises(ValueError, match="the medium has changed"):
            call()
    with pytest.raises(ValueError, match="give its set-up"):
        live.predict(X)


@pytest.mark.parametrize(
    ("data", "targets", "settings", "message"),
    [
        (X, RING[:-1], {}, "a target for each"),
        (X, 0 * RING, {}, "nothing to learn"),
        (X, np.where(RING, np.nan, 1), {}, "not a finite"),
        (X * np.inf, RING, {}, "finite|infinity"),
        (X, NAMES, {"task": "regression"}, "needs numbers"),
        (X, X[:, 0].astype(str), {}, "labels that recur"),
        (X, np.where(RING, None, "a"), {}, "is missing"),
        (X, RING, {"test": (X[:, :1], RING)}, "1 columns"),
        (X, RING, {"test": (X, NAMES)}, "of the same kind"),
        (X, RING, {"encoding": "raw", "backend": bench()}, "only ideal optics"),
        (X, RING, {"optics": False, "depth": 2}, "features already"),
        (X, RING, {"features": 10**9}, "features"),
        (X, RING, {"encoding": "phase", "backend": bench()}, "cannot show"),
    ],
)
def test_bad_data_are_refused(data, targets, settings, message):
    with pytest.raises(ValueError, match=message):
        sk.fit_model(data, targets, **settings)


def test_mnist_gains_from_the_light_and_keeps_it_through_an_8_bit_camera(shared_data):
    digits, labels = read_training(shared_data("mnist/mnist_5k.csv.gz"), "-1")[:2]
    camera = bench(slm={"shape": [28, 28]}, camera={"shape": [64, 128], "bit_depth": 8, "exposure_s": None})
    ideal, noisy = (
        sk.fit_model(digits > 64, labels, b, features=8192, encoding="threshold").facts for b in (None, camera)
    )
    assert ideal["linear_score"] == pytest.approx(0.85, abs=0.025)
    assert ideal["score"] > ideal["linear_score"] + 0.07
    assert noisy["score"] >= ideal["score"] - 0.015


@pytest.mark.parametrize("readout", [sk.RidgeReadout(1e-3), sk.LogisticReadout(1e-1, tol=1e-2)])
def test_readouts_never_hold_a_whole_recording(tmp_path, readout):
    run, labels = recorded(tmp_path / "run.h5", bench(camera={"shape": [8, 16], "exposure_s": 5e-5}), n=400_000)
    tracemalloc.start()
    readout.fit(run.frames, labels)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 0.75 * run.path.stat().st_size
    assert readout.score(run.frames[:1000], labels[:1000]) > 0.7


def test_every_export_holds_the_frames_and_the_compressed_one_replays(cli, tmp_path):
    run, _ = recorded(
        tmp_path / "run.h5", bench(medium={"decorrelation_s": 9}, camera={"shape": [8, 16], "exposure_s": 1e-5})
    )
    cli("export", "run.h5", "-o", "small.h5")
    for name in ("run.tif", "run.npz"):
        sk.export(run.path, tmp_path / name)
    with sk.open_backend(tmp_path / "small.h5") as replay, np.load(tmp_path / "run.npz") as arrays:
        for frames in (replay.acquire(arrays["patterns"]), arrays["frames"], tifffile.imread(tmp_path / "run.tif")):
            np.testing.assert_array_equal(frames, run.frames[:], strict=True)
        np.testing.assert_array_equal(replay.recording.probes[:], run.probes[:])
        assert json.loads(str(arrays["setup"])) == run.description.setup
    assert (tmp_path / "small.h5").stat().st_size < 0.7 * run.path.stat().st_size
    with h5py.File(shutil.copy(run.path, tmp_path / "damaged.h5"), "r+") as file:
        file["frames"][5] = 0
    assert "frame 5" in cli("export", "damaged.h5", "-o", "bad.npz", status=2).stderr
    assert not list(tmp_path.glob("*bad*"))
