"""One flaw must neither hide another nor spoil a figure. The bench shares no code with the simulator."""

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench
from support import bench

import specklekit as sk
from calibration.causes import name_of

both_slms = pytest.mark.parametrize("modulation", ["binary", "phase"])


def flawed(modulation="binary", kind=AdjustableBench, **flaws):
    return kind(**{"modulation": modulation, "input_shape": (4, 4), "frame_shape": (16, 32)} | flaws)


def names(report):
    return [name_of(cause) for cause in report.causes]


def gate(backend):
    return sk.check_rank(backend, 2, 8)


@both_slms
@pytest.mark.parametrize(
    "other",
    [
        {"coherence": 0.5},
        {"modes": 4},
        {"halo": 0.5},
        {"beam": 1},
        {"flicker": 0.2},
        {"fade_s": 0.3},
        {"ghost": 0.1},
        {"zero_order": 0.01, "vibration_rad": 0.5},
    ],
    ids=str,
)
def test_a_slight_gamma_is_neither_hidden_nor_faked(other, modulation):
    bent = sk.diagnose(flawed(modulation, gamma=0.9, **other))
    assert "not linear" in names(bent)
    assert bent.gamma == pytest.approx(0.9, abs=0.05)
    assert sk.measure_speckle(flawed(modulation, gamma=0.9, **other)).contrast is None

    straight = sk.diagnose(flawed(modulation, **other))
    assert not straight.explain("not linear")
    assert straight.gamma == pytest.approx(1, abs=0.04)


@both_slms
@pytest.mark.parametrize("gamma", [0.45, 0.7, 1.3, 2])
def test_the_gamma_is_measured_and_named_first(gamma, modulation):
    diagnosis = sk.diagnose(flawed(modulation, gamma=gamma))
    assert names(diagnosis)[0] == "not linear"
    assert diagnosis.gamma == pytest.approx(gamma, rel=0.1)


@both_slms
@pytest.mark.parametrize("seed", range(3))
def test_bands_are_not_taken_for_a_gamma(seed, modulation):
    assert names(sk.diagnose(flawed(modulation, bands=0.2, seed=seed))) == ["unsteady"]


@both_slms
@pytest.mark.parametrize(
    ("flaws", "first"),
    [
        ({"beam": 0.9, "grain_px": 2.5}, "uneven beam"),
        ({"beam": 0.9, "halo": 0.5}, "uneven beam"),
        ({"coherence": 0.15, "halo": 0.5}, "incoherent"),
        ({"decorrelation_s": 0.5, "halo": 0.5}, "drift"),
        ({"decorrelation_s": 0.5, "stamp_pixels": 4}, "drift"),
        ({"zero_order": 0.01, "vibration_rad": 0.5, "grain_px": 5}, "unsteady"),
        ({"fade_s": 0.15, "stamp_pixels": 4}, "unsteady"),
    ],
    ids=str,
)
def test_the_flaw_is_named_behind_a_harmless_one(flaws, first, modulation):
    assert names(sk.diagnose(flawed(modulation, **flaws)))[:1] == [first]


@pytest.mark.parametrize("bad_frame", range(12, 52, 2))
def test_no_single_bad_frame_costs_the_test_of_the_beam(bad_frame):
    backend = flawed("phase", FlawedBench, beam=0.7, black_frames=(bad_frame,))
    assert names(sk.diagnose(backend)) == ["uneven beam"]


@pytest.mark.parametrize("seed", range(5))
def test_flicker_makes_neither_an_uneven_beam_nor_wrong_phases(seed):
    assert gate(flawed("phase", flicker=0.2, seed=seed)).passed
    assert set(names(sk.measure_matrix(flawed("phase", flicker=0.2, seed=seed)))) <= {"unsteady"}


def test_an_automatic_exposure_is_seen_behind_a_phase_slm_whose_exposure_is_fixed():
    backend = flawed("phase", FlawedBench, auto_exposure=1, frame_shape=(32, 32))
    assert names(sk.diagnose(backend)) == names(sk.measure_matrix(backend)) == ["not linear"]


@both_slms
def test_a_frame_with_too_few_grains_verifies_nothing_until_the_remedy_is_followed(modulation):
    few = flawed(modulation, grain_px=8)
    assert names(sk.doctor(few)) == ["large grains"]
    assert sk.measure_matrix(few).passed
    assert sk.doctor(flawed(modulation, grain_px=8, frame_shape=(80, 80))).passed


def test_light_too_dim_to_show_a_gamma_does_not_pass():
    report = gate(flawed("phase", FlawedBench, segment_e=1))
    assert (names(report), report.rank) == (["too dim"], 64)
    assert gate(flawed("phase", FlawedBench, segment_e=10)).passed


@both_slms
def test_the_dim_ring_around_a_blinded_halo_does_not_pass_the_gate(modulation):
    report = gate(flawed(modulation, exposure_s=0.2, halo=0.5))
    assert names(report)[0] == "saturated"


@pytest.mark.parametrize("seed", range(8))
def test_a_ceiling_that_few_pixels_reach_is_not_a_bent_camera(seed):
    assert gate(flawed(ceiling=2700, seed=seed)).passed


@both_slms
@pytest.mark.parametrize(
    "flaws",
    [{"flicker": 0.2}, {"flicker": 0.2, "offset_pattern": 6, "black": 30}, {"offset_pattern": 5, "segment_e": 0.05}],
    ids=str,
)
def test_flicker_and_offsets_do_not_move_the_gain(flaws, modulation):
    backend = flawed(modulation, **flaws)
    report = sk.measure_camera(backend)
    assert report.causes == ()
    assert report.gain_counts_per_e == pytest.approx(backend.gain_counts_per_e, rel=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_offsets_do_not_move_the_gain_at_a_fixed_exposure(seed):
    backend = flawed(kind=FlawedBench, offset_pattern=4, read_noise_e=2, segment_e=100, seed=seed)
    assert sk.measure_camera(backend).gain_counts_per_e == pytest.approx(backend.gain_counts_per_e, rel=0.04)


def test_dim_speckle_that_boils_is_not_taken_for_shot_noise():
    medium = {"flux_e_per_s": 1, "decorrelation_s": 0.05}
    report = sk.measure_camera(
        bench(slm={"shape": [4, 4], "modulation": "phase"}, medium=medium, camera={"shape": [16, 32]})
    )
    assert (report.passed, report.gain_counts_per_e) == (False, None)


@pytest.mark.parametrize("medium", [{"coherence": 0}, {"decorrelation_s": 0.05}, {"flicker": 0.2}], ids=str)
def test_light_at_a_hidden_shortest_exposure_is_not_taken_for_the_black_level(medium):
    camera = {"shape": [16, 32], "shortest_exposure_s": 59e-6, "black_level": 20, "frame_time_s": 0.01}
    backend = bench(slm={"shape": [4, 4], "modulation": "phase"}, medium=medium, camera=camera)
    for report in (sk.diagnose(backend), sk.measure_camera(backend)):
        assert report.black_level in (None, pytest.approx(20, abs=2))


@both_slms
def test_offsets_are_not_taken_for_speckle_at_the_rim_of_a_halo(modulation):
    def contrast(**flaws):
        return sk.measure_speckle(flawed(modulation, halo=0.6, black=100, frame_shape=(32, 32), **flaws)).contrast

    assert contrast(offset_pattern=20) == pytest.approx(contrast(), abs=0.03)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("modulation", "flaws"),
    [
        ("binary", {"grain_px": 5}),
        ("phase", {"grain_px": 5}),
        ("binary", {"coherence": 0.85}),
        ("phase", {"coherence": 0.6}),
    ],
    ids=str,
)
def test_the_enhancement_is_against_the_true_mean_light(flaws, seed, modulation):
    backend = flawed(modulation, seed=seed, **flaws)
    report = sk.measure_focus(backend, sk.measure_matrix(backend))
    field = (np.exp(1j * report.pattern) if modulation == "phase" else report.pattern).ravel()
    rows = backend.matrix[:-1, 0]
    coherence = backend.flaws.coherence
    light = coherence * abs(field @ rows) ** 2 + (1 - coherence) * abs(field) ** 2 @ abs(rows) ** 2
    truth = light.reshape(16, 32)[report.pixel] / (np.sum(abs(field) ** 2) * np.mean(abs(rows) ** 2))
    assert report.enhancement == pytest.approx(truth, rel=0.15)


def test_no_enhancement_is_given_where_the_mean_light_is_left_to_chance():
    backend = flawed("phase", grain_px=12)
    report = sk.measure_focus(backend, sk.measure_matrix(backend))
    assert (report.passed, report.enhancement) == (True, None)
    assert "too few grains" in report.notes[0]
    assert len(sk.plot(report).axes) >= 1


def test_a_ceiling_that_only_the_focus_reaches_does_not_lower_the_enhancement():
    def enhancement(**flaws):
        backend = flawed("phase", input_shape=(8, 8), segment_e=0.004, **flaws)
        return sk.measure_focus(backend, sk.measure_matrix(backend)).enhancement

    assert enhancement(ceiling=1500) == pytest.approx(enhancement(), rel=0.1)


def test_flicker_is_not_taken_for_incoherent_light():
    camera = {"shape": [16, 32], "frame_time_s": 0.01}
    backend = bench(seed=124, slm={"shape": [4, 4]}, medium={"flicker": 0.2}, camera=camera)
    assert sk.diagnose(backend).causes == ()


@pytest.mark.parametrize("seed", range(12))
def test_a_reference_beam_is_neither_an_uneven_beam_nor_a_gamma(seed):
    coarse = {"shape": [16, 16] if seed % 2 else [64, 64], "bit_depth": 8, "read_noise_e": 2}
    backend = bench(seed=seed, slm={"shape": [3, 3]}, medium={"reference": 60}, camera=coarse)
    assert sk.diagnose(backend).causes == ()


@pytest.mark.parametrize("halo", [0.3, 0.5, 1])
def test_a_halo_that_is_never_dark_is_not_taken_for_the_pixels_offsets(halo):
    backend = flawed("phase", halo=halo, shortest_exposure_s=1e-3, segment_e=500, offset_pattern=2)
    assert sk.measure_camera(backend).gain_counts_per_e in (None, pytest.approx(backend.gain_counts_per_e, rel=0.05))


@both_slms
def test_many_blinking_pixels_do_not_hide_a_late_camera(modulation):
    backend = flawed(modulation, lag=1, blinking_pixels=15)
    diagnosis = sk.diagnose(backend)
    assert names(diagnosis) == ["lag"]
    assert set(np.flatnonzero(diagnosis.bad_pixels)) == set(backend.blinking)


@pytest.mark.parametrize("seed", [495547, 910444])
def test_leakage_does_not_hide_a_vibration(seed):
    slm = {"shape": [4, 4], "contrast": 3, "zero_order": 0.01, "zero_order_jitter_rad": 0.5}
    assert names(sk.diagnose(bench(seed=seed, slm=slm, camera={"shape": [16, 32]}))) == ["unsteady"]
