"""Camera, speckle and drift: recovering what the simulator was told, and what is known of real data."""

import numpy as np
import pytest
from support import Plain, bench, random_patterns

import specklekit as sk
from specklekit.io.images import read_frames, read_scenes

PHASE = {"modulation": "phase", "shape": [8, 8]}


def auto(slm=(), medium=(), seed=0, **camera):
    return bench(slm=slm, medium=medium, camera={"exposure_s": None} | camera, seed=seed)


@pytest.mark.parametrize(
    ("slm", "medium", "camera"),
    [
        ({}, {}, {}),
        ({"contrast": 100}, {"flicker": 0.02, "grain_px": 2}, {"read_noise_e": 12, "gain_spread": 0.02}),
        (PHASE, {"polarisation": 0}, {"bit_depth": 16, "full_well_e": 30000, "read_noise_e": 1.5}),
        (PHASE | {"phase_error_rad": 0.05}, {"reference": 64}, {}),
        ({}, {"background_e_per_s": 1e5}, {"bit_depth": 8, "full_well_e": 1000, "dark_current_e_per_s": 1e4}),
    ],
)
def test_photon_transfer_recovers_the_camera(slm, medium, camera):
    backend = auto(slm, medium, **camera)
    report, truth = sk.measure_camera(backend), backend.camera
    found = report.gain_counts_per_e, report.read_noise_e, report.full_well_e
    assert found == pytest.approx((truth.gain_counts_per_e, truth.read_noise_e, truth.full_well_e), rel=0.05)
    assert (report.passed, report.read_noise_is_limit, len(report.hot), len(report.dead)) == (True, False, 0, 0)
    assert report.black_level == pytest.approx(backend.black_level, abs=0.1)
    assert report.linearity_error < 0.02


def test_read_noise_that_is_lost_in_the_rounding_is_given_as_a_limit():
    report = sk.measure_camera(auto(bit_depth=8))
    assert report.gain_counts_per_e == pytest.approx(255 / 16000, rel=0.02)
    assert report.read_noise_is_limit
    assert report.read_noise_e > 5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("slm", "medium"), [({}, {}), ({"contrast": 100}, {"flicker": 0.02, "grain_px": 2}), (PHASE, {})]
)
def test_exactly_the_bad_pixels_are_found(slm, medium, seed):
    backend = auto(slm, medium, seed, hot_pixels=0.005, dead_pixels=0.003, hot_e_per_s=3e7)
    response, dark = backend.camera.pixel_maps(np.random.default_rng((seed, 1)))
    report = sk.measure_camera(backend)
    np.testing.assert_array_equal(report.hot, np.argwhere(dark.reshape(32, 64) > 0))
    np.testing.assert_array_equal(report.dead, np.argwhere(response.reshape(32, 64) == 0))


def test_a_flat_field_gives_the_gain_spread_and_speckle_does_not_pretend_to():
    flat = auto(medium={"flux_e_per_s": 0, "background_e_per_s": 1e6}, gain_spread=0.02)
    assert sk.measure_camera(flat).prnu == pytest.approx(0.02, rel=0.05)
    assert sk.measure_camera(auto(gain_spread=0.02)).prnu is None


def test_the_camera_check_fails_in_the_dark_in_saturation_and_with_gamma():
    stuck = Plain(bench(), lambda patterns: np.full((len(patterns), 32, 64), 4095, np.uint16))
    assert not sk.measure_camera(stuck).passed
    assert not sk.measure_camera(auto(medium={"flux_e_per_s": 0})).passed
    assert "clipped at zero" in sk.measure_camera(auto(black_level=0, read_noise_e=20)).causes[0]
    misstated = auto(black_level=50)
    misstated.black_level = 0.0
    assert "set camera.black_level = 50.0" in sk.measure_camera(misstated).causes[-1]
    bent = auto()
    acquire = bent.acquire
    bent.acquire = lambda patterns: np.rint(4095 * (acquire(patterns) / 4095) ** 0.7).astype(np.uint16)
    assert "not linear" in " ".join(sk.measure_camera(bent).causes)


def test_the_real_ccd_agrees_with_the_emva_reference(shared_data):
    report = sk.analyse_camera(read_scenes(shared_data("camera/ccd_12bit.npz")))
    assert report.passed
    assert report.gain_counts_per_e == pytest.approx(0.28092, rel=0.01)
    assert (report.read_noise_e, report.full_well_e, report.prnu) == pytest.approx((10.89, 14336, 0.00264), rel=0.03)
    assert report.dynamic_range_db == pytest.approx(61.96, abs=0.2)


@pytest.mark.parametrize(
    ("medium", "modes", "grain"),
    [
        ({}, 1, 1),
        ({"grain_px": 1.5}, 1, 1.5),
        ({"grain_px": 5}, 1, 5),
        ({"polarisation": 0}, 2, 1),
        ({"polarisation": 0.5, "grain_px": 2.5}, 1.6, 2.5),
        ({"flux_e_per_s": 0.3}, 1, 1),
    ],
)
def test_speckle_gives_modes_and_grain(medium, modes, grain):
    report = sk.measure_speckle(auto(medium=medium, shape=[96, 128], dead_pixels=0.001))
    assert (report.modes, report.grain_px) == pytest.approx((modes, grain), rel=0.05)
    assert report.passed
    assert report.independent_pixels == pytest.approx(96 * 128 / (1.133 * grain**2 if grain > 1 else 1), rel=0.1)
    dim = "flux_e_per_s" in medium
    assert (report.raw_contrast > 1.1 * report.contrast) == dim
    assert dim or report.gamma_distance < 0.02


def test_the_envelope_and_the_shot_noise_are_taken_out_of_single_frames():
    generator = np.random.default_rng(0)
    beam = np.exp(-(np.linspace(-1, 1, 512)[:, None] ** 2 + np.linspace(-1, 1, 512) ** 2))
    frames = 3 * generator.poisson(20 * beam * generator.gamma(4, 1 / 4, (2, 512, 512))) + 100
    report = sk.analyse_speckle(frames, black_level=100, gain_counts_per_e=3)
    assert report.contrast == pytest.approx(0.5, rel=0.01)
    assert report.raw_contrast > 0.65


@pytest.mark.parametrize(("medium", "cause"), [({"flux_e_per_s": 0}, "no speckle"), ({"coherence": 0}, "low contrast")])
def test_the_speckle_check_can_fail(medium, cause):
    assert cause in sk.measure_speckle(auto(medium=medium)).causes[0]


def test_the_real_speckle_has_the_listed_contrast(shared_data):
    frames = read_frames(shared_data("speckle/letter_E.npy"))
    for report in map(sk.analyse_speckle, [frames, *frames[:, None]]):
        assert 0.90 <= round(report.raw_contrast, 2) <= 0.93
        assert 0.71 <= round(report.contrast, 2) <= 0.74


def test_the_gate_takes_the_stride_and_names_large_grains():
    roomy = sk.check_rank(auto(medium={"grain_px": 2}, shape=[96, 96]))
    assert (roomy.passed, roomy.stride, roomy.pixels_kept) == (True, (2, 2), pytest.approx(48 * 48, abs=3))
    assert sk.check_rank(auto(medium={"grain_px": 5})).causes[0].startswith("large grains")


@pytest.mark.parametrize(("decorrelation_s", "flicker", "passed"), [(0.5, 0.02, False), (3000, 0.005, True)])
def test_drift_gives_the_decorrelation_time_and_the_flicker(decorrelation_s, flicker, passed):
    report = sk.measure_drift(auto(medium={"decorrelation_s": decorrelation_s, "flicker": flicker}))
    assert (report.decorrelation_s, report.flicker) == pytest.approx((decorrelation_s, flicker), rel=0.05)
    assert report.passed == passed


def test_a_still_medium_has_no_decorrelation_time_and_darkness_is_not_stillness():
    report = sk.measure_drift(Plain(bench(camera={"exposure_s": 5e-5})), duration_s=0.3)
    assert (report.decorrelation_s, report.passed, report.final_correlation) == (
        None,
        True,
        pytest.approx(1, abs=0.005),
    )
    assert report.duration_s >= 0.3
    assert not sk.measure_drift(auto(medium={"flux_e_per_s": 0})).passed


def test_probes_say_from_which_frame_the_medium_moved_and_survive_resuming(tmp_path):
    def drifting():
        return auto(medium={"decorrelation_s": 10}, frame_time_s=1e-3, shape=[16, 32])

    def stop(count):
        if count:
            raise KeyboardInterrupt

    patterns, whole, parts = random_patterns(4600, lit=0.1), tmp_path / "whole.h5", tmp_path / "parts.h5"
    sk.record(drifting(), patterns, whole)
    with pytest.raises(KeyboardInterrupt):
        sk.record(drifting(), patterns, parts, progress=stop)
    sk.record(drifting(), patterns, parts, resume=True)
    assert whole.read_bytes() == parts.read_bytes()
    with sk.open_backend(whole) as replay:
        report = sk.measure_drift(replay)
        assert replay.recording.probed.tolist() == [*range(0, 4600, 500), 4599]
    assert report.moved_from_frame in (2000, 2500)  # the correlation is 0.95 after 2.26 s
    assert not report.passed


@pytest.mark.parametrize("probe_every", [1, 7, 100])
def test_probes_leave_each_frame_with_its_own_pattern(tmp_path, probe_every):
    backend, patterns = bench(camera={"driver": "ideal"}), random_patterns(50)
    sk.record(Plain(backend), patterns, tmp_path / "run.h5", probe_every=probe_every)
    with sk.open_backend(tmp_path / "run.h5") as replay:
        np.testing.assert_array_equal(replay.recording.frames[:], backend.acquire(patterns))
        assert sk.measure_drift(replay).passed


def test_camera_and_speckle_work_on_a_recording(tmp_path):
    backend = bench(medium={"polarisation": 0})
    sk.record(backend, sk.gate_patterns(backend), tmp_path / "gate.h5")
    with sk.open_backend(tmp_path / "gate.h5") as replay:
        assert sk.measure_camera(replay).gain_counts_per_e == pytest.approx(4095 / 16000, rel=0.02)
        assert sk.measure_speckle(replay).modes == pytest.approx(2, rel=0.05)
