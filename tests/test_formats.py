"""The files in format1/ must open in every later release. Never write them again."""

from pathlib import Path

import numpy as np
import pytest

import specklekit as sk

STORED = Path(__file__).parent / "format1"
ROWS = np.array([[0.1, 0.1, 0.5], [0.9, 0.1, 0.5], [0.1, 0.9, 0.5], [0.9, 0.9, 0.5]])


def test_an_unfinished_recording_opens_and_resumes_with_the_same_light(tmp_path):
    path = tmp_path / "run.h5"
    path.write_bytes((STORED / "unfinished.h5").read_bytes())
    with sk.Recording(path) as run:
        assert (run.count, run.planned) == (8, 20)
        backend, patterns = sk.open_backend(run.description.setup), run.patterns[:]
    assert sk.record(backend, patterns, path, resume=True) == 12
    with sk.Recording(path) as resumed, sk.Recording(STORED / "recording.h5") as whole:
        np.testing.assert_array_equal(resumed.frames[:], whole.frames[:])
        np.testing.assert_array_equal(resumed.probes[:], whole.probes[:])
        assert whole.frames[:].sum() == 111_609
        assert whole.timestamps[-1] > 0 and whole.description.exposure_s == 1e-3


def test_a_matrix_still_holds_for_its_bench():
    backend = sk.open_backend({"slm": {"shape": [2, 2], "modulation": "phase"}, "camera": {"shape": [4, 6]}})
    report = sk.load_calibration(STORED / "matrix.h5", backend)
    backend.exposure_s, patterns = report.exposure_s, np.random.default_rng(0).uniform(0, 6, (10, 2, 2))
    found = np.corrcoef(report.predict(patterns).ravel(), backend.acquire(patterns).ravel())[0, 1]
    assert found == pytest.approx(report.prediction, abs=0.01)
    assert report.rank == 4


@pytest.mark.parametrize("name", ["model", "model_on_bench"])
def test_a_model_still_predicts_its_exclusive_or(name):
    model = sk.load_model(STORED / f"{name}.h5")
    assert model.predict(ROWS).tolist() == ["égal", "différent", "différent", "égal"]
    assert model.columns == ["a", "b", "noise"]


def test_a_model_is_not_taken_for_a_matrix(cli):
    assert "it holds something else" in cli("calibrate", "matrix", STORED / "model.h5", status=2).stderr
