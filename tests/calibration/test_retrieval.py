import numpy as np
import pytest
from flawed_bench import AdjustableBench
from scipy.linalg import hadamard
from support import bench

import specklekit as sk
from calibration.retrieval.dense import DenseDesign
from calibration.retrieval.fit import fit_pixels
from calibration.retrieval.hadamard import HadamardDesign, transform


def gaussian(rows, columns, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, 2 * columns), np.float32).view(np.complex64)


def correlations(predicted, seen):
    """For each pixel."""
    predicted, seen = (x.reshape(len(x), -1) - x.reshape(len(x), -1).mean(axis=0) for x in (predicted, seen))
    return (predicted * seen).sum(axis=0) / np.linalg.norm(predicted, axis=0) / np.linalg.norm(seen, axis=0)


@pytest.mark.parametrize("order", [1, 2, 4, 8, 64, 128])
def test_the_transform_is_the_product_with_sylvesters_matrix(order):
    values = np.random.default_rng(order).standard_normal((order, 37), np.float32)
    expected = hadamard(order) @ values
    transform(values)
    np.testing.assert_allclose(values, expected, atol=1e-4)


@pytest.mark.parametrize(("unknowns", "levels"), [(2, 2), (16, 2), (17, 4), (45, 6)])
def test_the_fast_design_is_the_orthonormal_matrix_that_it_says_it_is(unknowns, levels):
    design = HadamardDesign(unknowns, 13 * unknowns, levels)
    matrix = design.entry_size * np.exp(2j * np.pi / levels * design.levels_of(np.arange(design.frames)))
    points = gaussian(unknowns, 5)
    factors = np.random.default_rng(1).random((design.frames, 5), np.float32)
    fields = matrix @ points

    np.testing.assert_allclose(matrix.conj().T @ matrix, np.eye(unknowns), atol=1e-5)
    np.testing.assert_allclose(design.fields(points), fields, atol=1e-5)
    np.testing.assert_allclose(design.reweigh(points, factors), matrix.conj().T @ (factors * fields), atol=1e-5)
    projected = matrix.conj().T @ (factors * fields / abs(fields))
    np.testing.assert_allclose(design.project(points, factors), projected, atol=1e-4)


def test_both_designs_fit_the_same_frames_alike_background_included():
    fast = HadamardDesign(21, 512)
    signs = 1 - 2 * (fast.levels_of(np.arange(fast.frames)) % 2)
    dense = DenseDesign((signs[:, :-1] * signs[:, -1:]).astype(np.float32))
    true = gaussian(21, 40)
    frames = abs(signs @ true) ** 2 + 7
    for design in (fast, dense):
        fit = fit_pixels(design, frames, black_level=3)
        np.testing.assert_allclose(fit.background, 4, atol=0.3)
        np.testing.assert_allclose(abs(design.fields(fit.points)) ** 2 + fit.background + 3, frames, atol=1.5)


def test_the_fit_does_not_depend_on_the_threads(monkeypatch):
    design = HadamardDesign(21, 256)
    frames = np.random.default_rng(0).poisson(1e4 * abs(design.fields(gaussian(21, 400))) ** 2)
    shared = fit_pixels(design, frames, 0)
    monkeypatch.setattr("optics.kernels.compiled.THREADS", 1)
    np.testing.assert_array_equal(fit_pixels(design, frames, 0).points, shared.points)


def test_1024_binary_segments_take_at_most_16_frames_each():
    flawed = AdjustableBench(input_shape=(32, 32), frame_shape=(8, 16), contrast=100)
    report = sk.measure_matrix(flawed)
    assert report.passed
    assert flawed.frames_taken <= 16 * 1024

    flawed.exposure_s = report.exposure_s
    unseen = np.random.default_rng(9).random((200, 32, 32)) < 0.5
    assert np.mean(correlations(report.predict(unseen), flawed.acquire(unseen)) > 0.98) >= 0.99


@pytest.mark.parametrize("shape", [(1, 2), (1, 3), (3, 5), (4, 4), (1, 17), (7, 9)])
def test_any_number_of_segments_will_do(shape):
    report = sk.measure_matrix(bench(slm={"shape": shape}, camera={"shape": [8, 16]}))
    assert (report.passed, report.rank) == (True, shape[0] * shape[1])
    assert report.prediction > 0.995


@pytest.mark.parametrize("medium", [{}, {"reference": 30}, {"background_e_per_s": 2e6}])
def test_leaked_light_static_light_and_room_light_are_fitted_well_enough_for_two_lit_segments(medium):
    backend = bench(slm={"shape": [12, 12], "contrast": 100}, medium=medium, camera={"shape": [8, 16]})
    report = sk.measure_matrix(backend)
    two_lit = np.random.default_rng(0).permuted(np.tile(np.arange(144) < 2, (60, 1)), axis=1).reshape(-1, 12, 12)
    backend.exposure_s = report.exposure_s
    seen = backend.acquire(two_lit.repeat(100, axis=0)).reshape(60, 100, 8, 16).mean(axis=1) - backend.black_level
    predicted = report.predict(two_lit)

    assert np.median(correlations(predicted, seen)) > 0.99
    assert np.linalg.norm(predicted - seen) < 0.04 * np.linalg.norm(seen)
    room_light = medium.get("background_e_per_s", 0) * report.exposure_s * 4095 / 16000
    assert np.median(report.background) == pytest.approx(room_light, abs=0.5)
