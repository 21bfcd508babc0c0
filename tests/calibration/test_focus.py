import json

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench
from support import bench, setup, write_setup

import specklekit as sk

PHASE = {"modulation": "phase"}
SMALL = {"shape": [8, 8], "exposure_s": None}
THREE = [(2, 3), (6, 1), (5, 6)]


def test_focusing_256_segments_through_a_noisy_8_bit_camera(tmp_path):
    true = np.random.default_rng(0).standard_normal((256, 512)).view(complex) / 2**0.5
    np.save(tmp_path / "true.npy", true)
    medium = {"model": "measured", "path": str(tmp_path / "true.npy"), "reference": 256, "flux_e_per_s": 32 / 512e-3}
    camera = {"shape": [16, 16], "bit_depth": 8, "full_well_e": 255, "read_noise_e": 1, "exposure_s": 1e-3}
    backend = bench(slm=PHASE | {"shape": [16, 16]}, medium=medium, camera=camera)
    report = sk.measure_matrix(backend)
    assert "stepping" in report.method
    reached = [abs(true[p] @ np.exp(1j * report.focus(p).ravel())) ** 2 / 256 for p in range(256)]
    assert np.mean(reached) > 0.85 * (np.pi / 4 * 255 + 1)
    measured = [sk.measure_focus(backend, report, divmod(p, 16)).enhancement for p in range(0, 256, 8)]
    assert np.mean(measured) == pytest.approx(np.mean(reached[::8]), rel=0.05)


@pytest.mark.parametrize(
    ("slm", "theory"),
    [({}, 1 + 63 / np.pi), (PHASE | {"levels": 2}, 1 + 127 / np.pi), (PHASE | {"levels": 4}, 1 + 127 * 2 / np.pi)],
)
def test_other_modulators_focus_at_least_as_theory_says(slm, theory):
    slm = slm | {"shape": [8, 16]}
    backend = bench(slm=slm, camera=SMALL)
    report = sk.measure_matrix(backend)
    results = [sk.measure_focus(backend, report, pixel) for pixel in range(64)]
    assert results[0].theory == pytest.approx(theory)
    assert all(result.passed for result in results)
    assert 0.95 < np.mean([result.enhancement for result in results]) / theory < 1.35  # the best direction gains some

    on_another_medium = sk.measure_focus(bench(slm=slm, camera=SMALL, seed=1), report)
    assert (on_another_medium.causes[0].split(":")[0], on_another_medium.enhancement) == ("drift", None)


@pytest.mark.parametrize(("modulation", "tolerance"), [("phase", 0.02), ("binary", 0.15)])
def test_several_foci_get_their_shares_and_together_what_theory_says(modulation, tolerance):
    flawed = AdjustableBench(modulation=modulation, input_shape=(16, 16), frame_shape=(8, 8))
    matrix = sk.measure_matrix(flawed)
    report = sk.measure_focus(flawed, matrix, THREE, weights=[3, 2, 1])
    assert (report.passed, report.pixels, report.weights) == (True, tuple(THREE), pytest.approx((1 / 2, 1 / 3, 1 / 6)))

    field = np.exp(1j * report.pattern) if modulation == "phase" else report.pattern
    true = abs(field.ravel() @ flawed.matrix[:-1, 0]).reshape(8, 8) ** 2 / np.sum(abs(field) ** 2)
    reached = true[tuple(np.transpose(THREE))]
    planned = matrix.predict(report.pattern[None])[0][tuple(np.transpose(THREE))]
    np.testing.assert_allclose(planned / planned.sum(), report.weights, rtol=tolerance)
    np.testing.assert_allclose(reached / reached.sum(), report.weights, rtol=tolerance + 0.08)  # the rows' own error
    np.testing.assert_allclose(report.enhancements, reached, rtol=0.1)
    single = 1 + 255 * np.pi / 4 if modulation == "phase" else 1 + 127 / np.pi
    assert report.theory == pytest.approx(single + 2)
    assert 0.9 < report.enhancement / report.theory < 1.7


def test_the_enhancement_does_not_follow_the_lasers_power_and_is_withheld_if_the_focus_clips():
    flawed = AdjustableBench(modulation="phase", input_shape=(8, 8), frame_shape=(16, 16), segment_e=15)
    matrix = sk.measure_matrix(flawed)
    before = sk.measure_focus(flawed, matrix).enhancement
    flawed.flaws.segment_e = 9
    assert sk.measure_focus(flawed, matrix).enhancement == pytest.approx(before, rel=0.03)

    flawed.exposure_range_s = (matrix.exposure_s, 1.0)
    clipped = sk.measure_focus(flawed, matrix)
    assert (clipped.causes[0].split(":")[0], clipped.enhancement) == ("saturated", None)


def test_an_offset_in_the_cameras_exposure_does_not_pass_for_enhancement():
    class WithOffset(AdjustableBench):
        offset_s = 0.0

        def acquire(self, patterns):
            self._asked_s = self.exposure_s + self.offset_s
            return FlawedBench.acquire(self, patterns)

    flawed = WithOffset(1e-3, modulation="phase", input_shape=(8, 8), frame_shape=(16, 16))
    matrix = sk.measure_matrix(flawed)
    exact = sk.measure_focus(flawed, matrix).enhancement
    flawed.offset_s = 6e-5  # a third of the focus's exposure
    assert sk.measure_focus(flawed, matrix).enhancement == pytest.approx(exact, rel=0.03)


def test_a_narrow_beam_is_named_for_a_weak_focus():
    flawed = AdjustableBench(modulation="phase", input_shape=(12, 12), frame_shape=(16, 16), beam=0.45)
    assert sk.measure_focus(flawed, sk.measure_matrix(flawed)).causes[0].startswith("uneven beam")


@pytest.mark.parametrize(
    ("pixel", "weights", "message"),
    [
        ((8, 0), None, "not in a frame"),
        (-1, None, "not in a frame"),
        ([], None, "not in a frame"),
        ([(1, 2), (3,)], None, "not in a frame"),
        ([(1.5, 2)], None, "not in a frame"),
        ([(1, 2), (1, 2)], None, "twice"),
        (THREE, [1, 2], "as many weights"),
        (THREE, [1, 0, 1], "above 0"),
        (THREE, [1, np.nan, 1], "above 0"),
    ],
)
def test_wrong_pixels_and_weights_are_refused(pixel, weights, message):
    report = sk.measure_matrix(bench(slm=PHASE | {"shape": [2, 2]}, camera={"shape": [8, 8], "driver": "ideal"}))
    with pytest.raises(ValueError, match=message):
        report.focus(pixel, weights)


def test_the_command_takes_several_pixels(cli, tmp_path):
    path = write_setup(tmp_path / "setup.toml", setup(slm=PHASE | {"shape": [8, 16]}, camera=SMALL))
    pixels = "--spot", "2,3,3", "--spot", "6,1"
    result = json.loads(cli("calibrate", "focus", path, *pixels, "--plot", tmp_path / "focus.png", "--json").stdout)
    assert (result["pixels"], result["weights"]) == ([[2, 3], [6, 1]], [0.75, 0.25])
    assert result["enhancements"] == pytest.approx(result["theories"], rel=0.25)


def test_a_stored_focus_comes_back_whole(tmp_path):
    backend = bench(slm=PHASE, camera=SMALL)
    report = sk.measure_focus(backend, sk.measure_matrix(backend), THREE)
    sk.save_calibration(report, tmp_path / "focus.h5", backend)
    assert sk.load_calibration(tmp_path / "focus.h5").summary() == report.summary()


@pytest.mark.parametrize("seed", range(6))
def test_a_tight_halo_does_not_change_the_enhancement(seed):
    def enhancement(**medium):
        content = {"seed": seed, "slm": PHASE | {"shape": [4, 4]}, "medium": medium, "camera": {"shape": [16, 32]}}
        backend = sk.open_backend(content)
        return sk.measure_focus(backend, sk.measure_matrix(backend)).enhancement

    assert enhancement(halo_radius=0.5) == pytest.approx(enhancement(), rel=0.15)


def test_a_centre_whose_reference_was_dark_is_passed_over_and_gets_no_false_figure():
    camera = {"shape": [20, 20], "bit_depth": 10, "full_well_e": 8000, "read_noise_e": 2}
    content = {"seed": 304470, "slm": PHASE | {"shape": [4, 4]}, "medium": {"flicker": 0.01}, "camera": camera}
    backend = sk.open_backend(content)
    matrix = sk.measure_matrix(backend)
    usual = sk.measure_focus(backend, matrix)
    assert usual.passed
    assert usual.pixel != (10, 10)

    centre = sk.measure_focus(backend, matrix, (10, 10))
    ideal = sk.open_backend(content | {"medium": {}, "camera": {"driver": "ideal", "shape": [20, 20]}})
    assert centre.enhancement == pytest.approx(ideal.acquire(centre.pattern[None])[0, 10, 10] / 16, rel=0.2)


def test_a_dark_reference_under_a_halo_is_passed_over_or_named():
    camera = {"shape": [16, 32], "frame_time_s": 0.01}
    content = {"seed": 125, "slm": PHASE | {"shape": [4, 4]}, "medium": {"halo_radius": 0.5}, "camera": camera}
    backend = sk.open_backend(content)
    matrix = sk.measure_matrix(backend)
    assert sk.measure_focus(backend, matrix).passed
    assert "choose another pixel" in sk.measure_focus(backend, matrix, (8, 16)).causes[0]
