import json

import numpy as np
import pytest
from support import Plain, bench, random_patterns, setup

import specklekit as sk
from readout.logistic import fit_logistic
from readout.metrics import total_bits
from readout.samples import Samples
from specklekit.io.corpus import python_manual
from specklekit.io.matrices import read_matrix

PHASE = {"modulation": "phase", "shape": [5, 7]}
SMALL = {"shape": [16, 16], "exposure_s": None}


def fit(predicted, seen):
    a, b = (x - x.mean(axis=0) for x in (predicted.astype(float), seen.astype(float)))
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


def row_overlaps(found, true):
    return abs((found * true.conj()).sum(1)) / np.linalg.norm(found, axis=1) / np.linalg.norm(true, axis=1)


@pytest.fixture
def known(tmp_path):
    """A bench whose matrix the test holds."""

    def make(slm, medium=(), camera=()):
        pixels = np.prod(dict(camera).get("shape", SMALL["shape"]))
        true = np.random.default_rng(0).standard_normal((pixels, 2 * np.prod(slm["shape"]))).view(complex) / 2**0.5
        np.save(tmp_path / "true.npy", true)
        medium = {"model": "measured", "path": str(tmp_path / "true.npy")} | dict(medium)
        return bench(slm=slm, medium=medium, camera=SMALL | dict(camera)), true

    return make


@pytest.mark.parametrize(("reference", "method"), [(0, "each half"), (2, "each half"), (35, "static light")])
def test_stepping_gives_each_row_up_to_its_phase(known, reference, method):
    backend, true = known(PHASE, {"reference": reference}, {"driver": "ideal"})
    report = sk.measure_matrix(backend)
    assert method in report.method
    assert row_overlaps(report.matrix, true).min() > 0.9999
    np.testing.assert_allclose(abs(report.matrix), abs(true), atol=0.02)
    assert (report.rank, report.condition_number) == (35, pytest.approx(np.linalg.cond(true), rel=1e-3))
    assert report.prediction > 0.9999


@pytest.mark.parametrize(
    "slm",
    [{"shape": [5, 7]}, {"shape": [5, 7], "modulation": "amplitude"}, PHASE | {"levels": 2}, PHASE | {"levels": 3}],
)
def test_retrieval_gives_each_row_up_to_its_phase_and_says_if_conjugation_is_open(known, slm):
    backend, true = known(slm)
    report, real = sk.measure_matrix(backend), slm.get("levels") != 3
    assert ("conjugated" in report.undetermined, report.passed, report.rank) == (real, True, 35)
    overlaps = np.maximum(row_overlaps(report.matrix, true), real * row_overlaps(report.matrix.conj(), true))
    assert overlaps.min() > 0.999


def test_a_matrix_comes_from_a_recording_of_random_patterns_and_not_from_the_gates(tmp_path):
    backend = bench(camera=SMALL)
    sk.record(backend, random_patterns(1000), tmp_path / "run.h5")
    sk.record(backend, sk.gate_patterns(backend)[:1458], tmp_path / "gate.h5")
    with sk.open_backend(tmp_path / "run.h5") as replay:
        unseen = random_patterns(50, seed=9)
        assert fit(sk.measure_matrix(replay).predict(unseen), backend.acquire(unseen)) > 0.995
    with sk.open_backend(tmp_path / "gate.h5") as replay, pytest.raises(ValueError, match="random patterns"):
        sk.measure_matrix(replay)


@pytest.mark.parametrize("slm", [{}, PHASE])
def test_several_modes_and_darkness_are_reported(slm):
    unpolarised = sk.measure_matrix(bench(slm=slm, medium={"polarisation": 0}, camera=SMALL))
    assert unpolarised.causes[0].startswith("several modes")
    assert unpolarised.modes == pytest.approx(2, rel=0.1)
    dark = sk.measure_matrix(bench(slm=slm, medium={"flux_e_per_s": 0}, camera=SMALL))
    assert (dark.passed, dark.rank, dark.condition_number) == (False, 0, None)


def test_a_dead_segment_costs_one_rank():
    healthy = bench(slm=PHASE, medium={"reference": 35}, camera={"exposure_s": 3e-5})
    stuck = Plain(healthy, lambda patterns: healthy.acquire(patterns * (np.arange(35) != 3).reshape(5, 7)))
    assert (sk.measure_matrix(healthy).rank, sk.measure_matrix(stuck).rank) == (35, 34)


def test_marchenko_pastur_holds_for_a_gaussian_matrix_whatever_its_rows_carry():
    generator = np.random.default_rng(0)
    matrix = generator.standard_normal((800, 400)).view(complex)
    assert sk.analyse_matrix(matrix * generator.rayleigh(size=(800, 1))).marchenko_pastur_distance < 0.02
    assert sk.analyse_matrix(matrix * generator.rayleigh(size=200)).marchenko_pastur_distance > 0.1


def test_a_given_matrix_fails_on_missing_rank():
    report = sk.analyse_matrix(np.random.default_rng(0).random((20, 3))[:, [0, 1, 2, 2]])
    assert (report.rank, report.passed) == (3, False)


def test_the_real_fibre(shared_data):
    path = shared_data("fibre/tm_modes.npz")
    for index, condition in ((5, 6.53), (17, 6.06), (35, 7.70), (52, 12.67)):
        medium = {"model": "measured", "path": str(path), "index": index, "reference": 1e-5}
        backend = bench(slm=PHASE | {"shape": [10, 11]}, medium=medium, camera={"driver": "ideal", "shape": [10, 11]})
        for report in (sk.analyse_matrix(read_matrix(path, index=index)), sk.measure_matrix(backend)):
            assert (report.rank, report.condition_number) == (110, pytest.approx(condition, abs=0.006))
    overlaps = [sk.matrix_overlap(read_matrix(path, index=5), read_matrix(path, index=i)) for i in (17, 25, 35, 52)]
    assert overlaps == pytest.approx([0.994, 0.868, 0.634, 0.145], abs=6e-4)


def test_a_stored_calibration_comes_back_whole_and_only_for_its_own_bench(tmp_path):
    camera, path = {"shape": [16, 16], "exposure_s": 3e-5}, tmp_path / "matrix.h5"
    report = sk.measure_matrix(backend := bench(slm=PHASE, camera=camera))
    sk.save_calibration(report, path, backend)
    again = sk.load_calibration(path, backend)
    assert again.summary() == report.summary()
    np.testing.assert_array_equal(again.focus(3), report.focus(3))
    for other, field in (({"exposure_s": 1e-5}, "camera.exposure_s"), ({"shape": [8, 32]}, "camera.shape")):
        with pytest.raises(ValueError, match=field):
            sk.load_calibration(path, bench(slm=PHASE, camera=camera | other))
    with pytest.raises(ValueError, match="never overwritten"):
        sk.save_calibration(report, path)


def test_the_twin_of_the_serial_rig_predicts_it_and_trains_a_readout_for_it(tmp_path):
    content = setup(slm={"contrast": 100}, camera={"exposure_s": 8e-4, "shape": [40, 64]})
    task = sk.TextTask(python_manual(), window=2)
    code, (train, _, test) = sk.WindowCode(2, 27, (6, 9), "binary"), task.slices
    with sk.emulate(content) as (rig_setup, _), sk.open_backend(rig_setup) as emulated:
        survey = sk.calibrate_all(emulated, tmp_path / "out")
        assert survey.passed, survey.summary()
        twin, windows = sk.open_backend(survey.twin), {"rig": emulated.acquire(code(test.windows))}
        windows |= {"twin": twin.acquire(code(test.windows)), "rig, training": emulated.acquire(code(train.windows))}
        training = twin.acquire(code(train.windows))
        emulated.exposure_s = twin.exposure_s = 7e-5
        half = random_patterns(100, seed=77)
        assert fit(twin.acquire(half), emulated.acquire(half)) > 0.98
    assert fit(windows["twin"], windows["rig"]) > 0.98
    assert windows["twin"].mean() == pytest.approx(windows["rig"].mean(), rel=0.02)

    def bits(frames):
        model = fit_logistic(Samples.of_counts(frames, train.counts), [], alpha=1e-2)
        return total_bits(model.logits(windows["rig"]), test.counts) / test.counts.sum()

    assert bits(training) < bits(windows["rig, training"]) + 0.02 < task.ladder()["2-gram"]["test_bpc"] - 0.5
    with pytest.raises(ValueError, match="cannot answer for phases"):
        sk.open_backend(
            setup(slm={"modulation": "phase"}, medium={"model": "measured", "path": str(tmp_path / "out/matrix.h5")})
        )
    assert json.loads((tmp_path / "out/result.json").read_text())["rank"]["rank"] == 729
