"""Photon transfer: on the simulator, on a bench written apart from it, and on real sensors."""

import tracemalloc

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench
from support import Plain, bench, random_patterns

import specklekit as sk
from calibration.causes import name_of
from optics.rows import LazyRows
from specklekit.io.scenes import read_scenes

PHASE = {"modulation": "phase", "shape": [8, 8]}
FLAWED_PHASE = {"modulation": "phase", "input_shape": (8, 8)}
GAIN = 4095 / 16000


def auto(slm=(), medium=(), seed=0, **camera):
    return bench(slm=slm, medium=medium, camera={"exposure_s": None} | camera, seed=seed)


def on_recording(backend, patterns, folder):
    sk.record(backend, patterns, folder / "run.h5", series=1, probe_every=0, guard=False)
    with sk.open_backend(folder / "run.h5") as replay:
        return sk.measure_camera(replay)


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
    report = sk.measure_camera(backend)
    truth = backend.camera
    found = report.gain_counts_per_e, report.read_noise_e, report.full_well_e
    assert found == pytest.approx((truth.gain_counts_per_e, truth.read_noise_e, truth.full_well_e), rel=0.05)
    assert (report.passed, report.read_noise_is_limit, len(report.hot), len(report.dead)) == (True, False, 0, 0)
    assert report.black_level == pytest.approx(backend.black_level, abs=0.1)
    assert report.linearity_error < 0.02


@pytest.mark.parametrize(
    ("medium", "camera"),
    [
        ({}, {"bit_depth": 8, "full_well_e": 50000}),
        ({"flux_e_per_s": 1e4}, {"full_well_e": 50000}),
        ({}, {"shape": [8, 12]}),
    ],
)
def test_coarse_counts_little_light_and_small_frames_still_give_the_gain(medium, camera):
    backend = auto({"shape": [4, 4]}, medium, **{"shape": [16, 32]} | camera)
    report = sk.measure_camera(backend)
    assert report.gain_counts_per_e == pytest.approx(backend.camera.gain_counts_per_e, rel=0.05)
    assert report.full_well_e == pytest.approx(backend.camera.full_well_e, rel=0.05)


@pytest.mark.parametrize("read_noise_e", [5, 18])
def test_read_noise_that_is_lost_in_the_rounding_is_given_as_a_limit(read_noise_e):
    report = sk.measure_camera(auto(bit_depth=8, read_noise_e=read_noise_e))
    assert report.gain_counts_per_e == pytest.approx(255 / 16000, rel=0.02)
    assert report.read_noise_is_limit
    assert report.read_noise_e > read_noise_e


@pytest.mark.parametrize(
    ("slm", "medium", "seed"),
    [
        ({}, {}, 0),
        ({"contrast": 100}, {"flicker": 0.02, "grain_px": 2}, 1),
        (PHASE, {}, 2),
        (PHASE, {"halo_radius": 2}, 0),
    ],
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


@pytest.mark.parametrize(
    "flaws",
    [
        {"exposure_delay": 3},
        {"halo": 1},
        {"halo": 0.5} | FLAWED_PHASE,
        {"bands": 0.05},
        {"lag": 1},
        {"stated_bits": 16},
        {"fade_s": 2},
        {"blinking_pixels": 60},
        {"blinking_pixels": 3, "stamp_pixels": 4, "black_frames": range(400, 2000, 97)},
        {"shortest_exposure_s": 59e-6, "segment_e": 500} | FLAWED_PHASE,
    ],
    ids=str,
)
def test_flaws_that_can_be_worked_round_leave_every_figure_right(flaws):
    report = sk.measure_camera(AdjustableBench(**flaws))
    assert report.passed, report.causes
    assert (report.gain_counts_per_e, report.full_well_e) == pytest.approx((GAIN, 15_920), rel=0.03)
    assert report.read_noise_e == pytest.approx(5, rel=0.1)
    assert report.black_level == pytest.approx(20, abs=0.5)
    assert (len(report.hot), len(report.dead)) == (0, 0)


def test_the_black_level_is_found_behind_an_exposure_that_is_longer_than_it_is_said_to_be():
    report = sk.measure_camera(auto(PHASE, shortest_exposure_s=59e-6, black_level=20))
    assert (report.passed, len(report.hot)) == (True, 0)
    assert report.black_level == pytest.approx(20, abs=0.5)
    assert report.linearity_error < 0.01


@pytest.mark.parametrize(
    ("flaws", "name"),
    [
        ({"gamma": 0.45}, "not linear"),
        ({"gamma": 0.95}, "not linear"),
        ({"gamma": 0.9, "decorrelation_s": 2}, "not linear"),
        ({"auto_exposure": 1}, "not linear"),
        ({"exposure_ignored": True}, "exposure"),
        ({"segment_e": 0}, "too dim"),
        ({"bits": 4, "black": 1}, "too dim"),
        ({"frame_shape": (4, 8)}, "too few pixels"),
        ({"zero_order": 0.01, "vibration_rad": 1}, "unsteady"),
        ({"decorrelation_s": 0.05}, "drift"),
    ],
    ids=str,
)
def test_other_flaws_are_named_and_give_no_gain(flaws, name):
    report = sk.measure_camera(AdjustableBench(**flaws))
    assert name_of(report.causes[0]) == name
    assert (report.gain_counts_per_e, report.read_noise_e, report.full_well_e) == (None, None, None)
    assert len(sk.plot(report).axes) == 1


@pytest.mark.parametrize("decorrelation_s", [0.05, 0.5, 5, 60])
def test_smooth_drift_of_any_speed_gives_the_right_gain(decorrelation_s):
    report = sk.measure_camera(auto(medium={"decorrelation_s": decorrelation_s}, shape=[32, 32]))
    assert report.gain_counts_per_e == pytest.approx(GAIN, rel=0.03)


@pytest.mark.parametrize("kind", [AdjustableBench, FlawedBench])
@pytest.mark.parametrize("decorrelation_s", [0.3, 1, 5, 60])
def test_jumping_scatterers_give_the_right_gain_or_none(kind, decorrelation_s):
    report = sk.measure_camera(kind(decorrelation_s=decorrelation_s))
    if report.gain_counts_per_e is None:
        assert name_of(report.causes[0]) == "drift"
        assert decorrelation_s < 60
    else:
        assert report.gain_counts_per_e == pytest.approx(GAIN, rel=0.05)


@pytest.mark.parametrize(("decorrelation_s", "gain"), [(None, pytest.approx(GAIN, rel=0.02)), (5, None), (60, None)])
def test_drift_between_the_two_passes_of_a_recording_does_not_pass_for_gain(tmp_path, decorrelation_s, gain):
    backend = bench(medium={"decorrelation_s": decorrelation_s})
    windows = sk.WindowCode(2, 27, (6, 9), "binary")(np.indices((27, 27)).reshape(2, -1).T)
    report = on_recording(backend, np.concatenate([windows, windows]), tmp_path)
    assert report.gain_counts_per_e == gain
    assert [name_of(text) for text in report.causes[:1]] == (["drift"] if decorrelation_s else [])


def test_light_that_leaks_into_a_recording_is_not_taken_for_the_black_level(tmp_path):
    patterns = np.concatenate([np.zeros((1, 6, 9), bool), random_patterns(40, lit=0.04)]).repeat(2, axis=0)
    report = on_recording(FlawedBench(contrast=100), patterns, tmp_path)
    assert report.black_level is None
    assert report.gain_counts_per_e == pytest.approx(GAIN, rel=0.03)


def test_a_wrong_black_level_is_named_and_its_remedy_works():
    report = sk.measure_camera(AdjustableBench(stated_black=0, offset_pattern=4))
    assert name_of(report.causes[0]) == "black level"
    assert report.dsnu_e == pytest.approx(4 / GAIN, rel=0.1)
    advised = float(report.causes[0].rpartition("camera.black_level = ")[2])
    assert sk.measure_camera(AdjustableBench(stated_black=advised, offset_pattern=4)).passed


def test_dark_noise_that_is_clipped_at_zero_gives_no_read_noise():
    report = sk.measure_camera(auto(black_level=0, read_noise_e=20))
    assert "clipped at zero" in report.causes[0]
    assert (report.read_noise_e, report.black_level) == (None, None)


def test_a_camera_that_is_stuck_at_its_top_is_saturated():
    stuck = Plain(bench(), lambda patterns: np.full((len(patterns), 32, 64), 4095, np.uint16))
    assert name_of(sk.measure_camera(stuck).causes[0]) == "saturated"


def test_the_real_ccd_agrees_with_the_emva_reference(shared_data):
    report = sk.analyse_camera(read_scenes(shared_data("camera/ccd_12bit.npz")))
    assert report.passed
    assert report.gain_counts_per_e == pytest.approx(0.28092, rel=0.01)
    assert (report.read_noise_e, report.full_well_e, report.prnu) == pytest.approx((10.89, 14336, 0.00264), rel=0.03)
    assert report.dynamic_range_db == pytest.approx(61.96, abs=0.2)


def test_the_real_cmos_agrees_with_the_emva_reference(shared_data):
    report = sk.analyse_camera(read_scenes(shared_data("camera/cmos_8bit.npz")))
    assert report.passed
    assert report.gain_counts_per_e == pytest.approx(0.01838, rel=0.01)
    assert (report.full_well_e, report.read_noise_e) == pytest.approx((12266, 21.5), rel=0.03)
    assert report.read_noise_is_limit
    assert report.linearity_error < 0.02


def test_the_real_cmos_needs_no_labels(shared_data, tmp_path):
    np.save(tmp_path / "frames.npy", np.load(shared_data("camera/cmos_8bit.npz"))["frames"])
    report = sk.analyse_camera(read_scenes(tmp_path / "frames.npy"))
    assert report.gain_counts_per_e == pytest.approx(0.01838, rel=0.02)  # the reference leaves out the deep stack
    assert report.full_well_e == pytest.approx(12266, rel=0.03)


def flat_fields(shape, count, gamma=1.0):
    """Pairs from darkness to saturation that are drawn only as they are read, without their doses."""
    generator = np.random.default_rng(0)

    def scene(electrons):
        def read(start, stop):
            noise = generator.standard_normal((stop - start, *shape), np.float32)
            fill = (electrons + noise * np.sqrt(electrons)) / 8000
            return np.rint(4000 * fill**gamma + 20 + noise[:, ::-1] * 2).clip(0, 4095).astype(np.uint16)

        return sk.Exposures(LazyRows((2, *shape), read), bright=electrons > 0)

    return (scene(electrons) for electrons in np.linspace(0, 9000, count))


@pytest.mark.parametrize("gamma", [0.45, 0.6, 0.7, 1.5])
def test_gamma_shows_in_the_noise_where_no_doses_are_known(gamma):
    report = sk.analyse_camera(flat_fields((64, 64), 40, gamma))
    assert (name_of(report.causes[0]), report.gain_counts_per_e) == ("not linear", None)


def test_memory_does_not_grow_with_the_frames():
    tracemalloc.start()
    report = sk.analyse_camera(flat_fields((480, 640), 40))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.gain_counts_per_e == pytest.approx(0.5, rel=0.01)
    assert peak_bytes < 40 * 480 * 640 * 4  # less than one picture for each scene


@pytest.mark.parametrize(
    ("scenes", "message"),
    [
        ([], "lit scenes"),
        ([sk.Exposures(np.ones((1, 9, 9)), True)], "two or more"),
        ([sk.Exposures(np.ones((2, 9, 9)), True)], "dark scene"),
        ([sk.Exposures(np.ones((2, 9, 9)), False), sk.Exposures(np.ones((2, 9, 8)), True)], "another of"),
        ([sk.Exposures(np.full((2, 9, 9), np.nan), True)], "finite"),
    ],
)
def test_scenes_that_cannot_serve_are_refused(scenes, message):
    with pytest.raises(ValueError, match=message):
        sk.analyse_camera(scenes)
