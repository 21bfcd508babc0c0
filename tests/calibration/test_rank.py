import tracemalloc

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench
from support import Plain, bench, random_patterns

import specklekit as sk
from calibration.spectrum import singular_values


def cause_names(report):
    return [cause.split(":")[0] for cause in report.causes]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("camera", [{"driver": "ideal"}, {"bit_depth": 12}, {"bit_depth": 8}])
def test_a_healthy_bench_has_rank_729_and_condition_number_94(camera, seed):
    report = sk.check_rank(bench(camera=camera, seed=seed))
    assert (report.rank, report.expected_rank, report.passed, report.causes) == (729, 729, True, ())
    assert report.condition_number == pytest.approx(94, abs=3)
    assert report.ideal_condition_number == pytest.approx(94, abs=3)
    assert report.margin > 5


@pytest.mark.parametrize(
    "slm",
    [
        {"modulation": "amplitude", "levels": 256},
        {"modulation": "phase", "shape": [8, 8], "levels": 2},
        {"modulation": "phase", "shape": [11, 13]},
        {"shape": [32, 32], "contrast": 100},
    ],
)
def test_other_modulators_pass_with_an_exposure_chosen_for_the_check_alone(slm):
    backend = bench(slm=slm, camera={"exposure_s": None})
    report = sk.check_rank(backend)
    assert (report.rank, report.passed, backend.exposure_s) == (729, True, None)
    assert report.exposure_s > 0


@pytest.mark.parametrize("bits", [8, 12])
def test_finite_contrast_and_flicker_pass_and_the_flicker_is_measured(bits):
    report = sk.check_rank(bench(slm={"contrast": 100}, medium={"flicker": 0.02}, camera={"bit_depth": bits}))
    assert (report.rank, report.passed) == (729, True)
    assert report.flicker == pytest.approx(0.02, rel=0.1)


@pytest.mark.parametrize(
    ("window", "alphabet", "rank"), [(1, 27, 27), (2, 5, 25), (3, 4, 37), (4, 8, 323), (20, 2, 211)]
)
def test_any_window_and_alphabet(window, alphabet, rank):
    for camera in ({"driver": "ideal"}, {"exposure_s": None, "full_well_e": 2e5}):
        report = sk.check_rank(bench(camera=camera), window, alphabet)
        assert (report.rank, report.expected_rank, report.passed) == (rank, rank, True)


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("exposure_s", [1e-6, 1e-4, 1e-3, 3e-3, 5e-3, 8e-3, 0.1])
def test_an_incoherent_source_fails_at_every_exposure(exposure_s, bits):
    report = sk.check_rank(bench(medium={"coherence": 0}, camera={"exposure_s": exposure_s, "bit_depth": bits}))
    assert not report.passed
    assert report.rank <= 53
    if 1e-3 <= exposure_s <= 5e-3:
        assert report.rank == 53
        assert "incoherent" in cause_names(report)


@pytest.mark.parametrize("camera", [{"driver": "ideal"}, {"bit_depth": 8}, {"read_noise_e": 0, "full_well_e": 1e9}])
def test_rounding_adds_no_rank(camera):
    medium = {"coherence": 0, "flux_e_per_s": 3e10 if "full_well_e" in camera else 5e5}
    report = sk.check_rank(bench(medium=medium, camera=camera))
    assert (report.rank, cause_names(report)) == (53, ["incoherent"])


def test_two_segments_wired_together_are_named():
    healthy = bench()

    def acquire(patterns):
        flat = patterns.reshape(-1, 54).copy()
        flat[:, 30] = flat[:, 41] = flat[:, 30] | flat[:, 41]
        return healthy.acquire(flat.reshape(-1, 6, 9))

    report = sk.check_rank(Plain(healthy, acquire))
    assert (report.rank, report.passed, len(report.causes)) == (702, False, 1)
    assert "3 and 14 in slot 1" in report.causes[0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"camera": {"exposure_s": 2e-6}}, "too dim"),
        ({"camera": {"bit_depth": 4}}, "too dim"),
        ({"medium": {"flux_e_per_s": 0}}, "too dim"),
        ({"medium": {"flux_e_per_s": 0}, "camera": {"black_level": 0, "dark_current_e_per_s": 1e3}}, "too dim"),
        ({"medium": {"flux_e_per_s": 0}, "camera": {"bit_depth": 8, "exposure_s": None}}, "too dim"),
        ({"camera": {"shape": [16, 32]}}, "too few pixels"),
        ({"camera": {"exposure_s": 3e-3}}, "saturated"),
        ({"slm": {"contrast": 3}, "camera": {"exposure_s": None}}, "leakage"),
    ],
)
def test_a_failure_names_its_cause_and_can_be_drawn(changes, cause, tmp_path):
    report = sk.check_rank(bench(**changes))
    assert report.rank < 729
    assert cause_names(report)[0] == cause
    sk.plot(report).savefig(tmp_path / "spectrum.png")


def test_a_camera_stuck_at_its_top_count_is_wholly_saturated():
    report = sk.check_rank(Plain(bench(), lambda patterns: np.full((len(patterns), 32, 64), 4095, np.uint16)))
    assert (report.saturated_fraction, report.rank, cause_names(report)) == (1, 0, ["saturated"])


def test_full_rank_still_fails_over_the_condition_limit():
    healthy = bench(slm={"modulation": "amplitude"}, camera={"driver": "ideal"})
    weak = Plain(healthy)
    weak.acquire = lambda patterns: healthy.acquire(patterns * np.r_[0.01, 0.01, np.ones(52)].reshape(6, 9))
    report = sk.check_rank(weak)
    assert report.rank == 729
    assert "ill-conditioned" in cause_names(report)
    assert sk.check_rank(weak, condition_limit=1e6).passed
    assert not sk.check_rank(healthy, condition_limit=50).passed


@pytest.mark.parametrize(("flux", "passed"), [(5e5, True), (0, False)])
def test_a_recording_gets_the_live_verdict(tmp_path, flux, passed):
    backend = bench(medium={"flux_e_per_s": flux})
    sk.record(backend, sk.gate_patterns(backend)[:1458], tmp_path / "run.h5", guard=False)
    with sk.open_backend(tmp_path / "run.h5") as replay:
        report = sk.check_rank(replay)
    assert (report.passed, report.rank) == (passed, sk.check_rank(backend).rank)


def test_one_exposure_of_each_context_is_not_enough(tmp_path):
    backend = bench(medium={"flux_e_per_s": 0})
    sk.record(backend, sk.gate_patterns(backend)[:729], tmp_path / "run.h5", guard=False)
    with sk.open_backend(tmp_path / "run.h5") as replay, pytest.raises(ValueError, match=r"needs 2 stored.*has 1"):
        sk.check_rank(replay)


def test_a_backend_that_repeats_its_noise_does_not_pass_with_the_laser_off():
    dark, cache = bench(medium={"flux_e_per_s": 0}), {}

    def acquire(patterns):
        return np.stack(
            [cache.setdefault(p.tobytes(), f) for p, f in zip(patterns, dark.acquire(patterns), strict=True)]
        )

    assert cause_names(sk.check_rank(Plain(dark, acquire))) == ["repeated frames"]


def test_singular_values_match_the_svd():
    matrix = np.random.default_rng(0).random((40, 25))
    np.testing.assert_allclose(singular_values(matrix), np.linalg.svd(matrix, compute_uv=False))


@pytest.mark.parametrize(("window", "alphabet"), [(0, 27), (2, 1), (3, 27), (10**9, 2), (2, 10**6)])
def test_a_gate_that_cannot_be_run_is_refused(window, alphabet):
    with pytest.raises(ValueError, match="window"):
        sk.check_rank(bench(), window, alphabet)


def small_gate(kind=FlawedBench, **flaws):
    """A bench for two symbols out of 9, rank 81, in plain NumPy."""
    return kind(**{"input_shape": (3, 6), "frame_shape": (16, 32)} | flaws)


def replayed(backend, patterns, path, *arguments):
    sk.record(backend, patterns, path, guard=False)
    with sk.open_backend(path) as replay:
        return sk.check_rank(replay, *arguments)


@pytest.mark.parametrize(
    ("flaws", "first"),
    [
        ({"coherence": 0, "ceiling": 4094, "segment_e": 2500}, "incoherent"),
        ({"coherence": 0, "ceiling": 254, "bits": 8, "black": 2, "segment_e": 30_000}, "saturated"),
        ({"coherence": 0, "stated_bits": 16, "segment_e": 2500}, "incoherent"),
        ({"coherence": 0, "gamma": 2}, "incoherent"),
        ({"coherence": 0, "modulation": "phase", "input_shape": (4, 8)}, "incoherent"),
        ({"gamma": 0.45}, "not linear"),
        ({"auto_exposure": 1}, "not linear"),
        ({"decorrelation_s": 1}, "drift"),
        ({"lag": 1}, "lag"),
        ({"ghost": 0.1}, "lag"),
        ({"bands": 0.05}, "unsteady"),
        ({"zero_order": 0.01, "vibration_rad": 1}, "unsteady"),
        ({"beam": 1}, "uneven beam"),
        ({"frame_shape": (4, 8)}, "too few pixels"),
    ],
)
def test_a_flaw_is_named_live_and_from_a_recording(flaws, first, tmp_path):
    live = sk.check_rank(small_gate(**flaws), 2, 9)
    backend = small_gate(**flaws)
    stored = replayed(backend, sk.gate_patterns(backend, 2, 9), tmp_path / "gate.h5", 2, 9)
    assert cause_names(live)[:1] == cause_names(stored)[:1] == [first]
    assert (live.rank is None) == bool({"not linear", "lag", "unsteady"} & set(cause_names(live)))


def test_averaged_coarse_counts_add_no_rank():
    report = sk.check_rank(bench(medium={"coherence": 0}, camera={"bit_depth": 4, "average": 4}))
    assert (cause_names(report)[0], report.rank) == ("incoherent", 53)


def test_twelve_bits_said_to_be_sixteen_get_a_sound_exposure():
    report = sk.check_rank(small_gate(AdjustableBench, stated_bits=16), 2, 9)
    assert (report.passed, report.ceiling) == (True, 4095)
    assert report.exposure_s < 2e-3


def test_an_exposure_that_is_not_applied_fails():
    assert cause_names(sk.check_rank(small_gate(AdjustableBench, exposure_ignored=True), 2, 9)) == ["exposure"]


@pytest.mark.parametrize("slm", [{}, {"modulation": "phase", "input_shape": (8, 8)}])
def test_a_few_bad_pixels_and_frames_are_left_out_and_reported(slm):
    glitches = {"black_frames": (0, 100), "repeated_frames": (900,), "torn_frames": (333,)}
    report = sk.check_rank(FlawedBench(blinking_pixels=1, blink_rate=0.01, stamp_pixels=4, **glitches, **slm))
    assert (report.passed, report.rank, report.pixels_kept) == (True, 729, pytest.approx(2043, abs=2))
    assert report.condition_number == pytest.approx(94, abs=3)
    assert "5 bad pixel" in report.notes[0]
    assert report.notes[1].endswith(": 0, 100, 333, 900")


def test_the_diagnosis_adds_under_a_tenth_to_the_frames():
    backend = AdjustableBench(exposure_s=1e-3)
    assert sk.check_rank(backend).passed
    assert backend.frames_taken <= 1.1 * 1459


def test_with_the_laser_off_nothing_is_made_up():
    report = sk.check_rank(small_gate(segment_e=0), 2, 9)
    assert (report.rank, report.condition_number, report.margin, report.flicker) == (0, None, None, None)


@pytest.mark.parametrize(
    ("flaws", "first"),
    [
        ({}, None),
        ({"contrast": 100, "flicker": 0.02, "black_frames": (50,)}, None),
        ({"coherence": 0}, "incoherent"),
        ({"coherence": 0, "gamma": 2}, "incoherent"),
        ({"coherence": 0, "gamma": 0.45}, "incoherent"),
        ({"coherence": 0, "ceiling": 4094, "segment_e": 2500}, "incoherent"),
        ({"gamma": 0.45}, "not linear"),
        ({"lag": 1}, "lag"),
        ({"decorrelation_s": 5}, "drift"),
    ],
)
def test_a_gate_in_the_sequence_of_format_1_is_judged_by_what_it_allows(flaws, first, tmp_path):
    backend = FlawedBench(**flaws)
    contexts = sk.gate_patterns(backend)[:729]
    report = replayed(backend, np.concatenate([contexts, contexts, 0 * contexts[:1]]), tmp_path / "gate.h5")
    assert cause_names(report)[:1] == ([first] if first else [])


@pytest.mark.parametrize(
    ("modulation", "count", "rank"),
    [("binary", 100, 45), ("binary", 20, 20), ("phase", 150, 73), ("amplitude", 80, 45)],
)
def test_any_recording_with_repeats_has_the_rank_of_its_own_patterns(modulation, count, rank, tmp_path):
    """Nine real inputs span 9 * 10 / 2 products, and nine phases 1 + 9 * 8."""
    values = np.random.default_rng(0).random((count, 3, 3))
    patterns = {"binary": values < 0.5, "phase": 2 * np.pi * values, "amplitude": values}[modulation]
    for coherence in (1, 0):
        backend = small_gate(input_shape=(3, 3), modulation=modulation, coherence=coherence, segment_e=120)
        report = replayed(backend, np.concatenate([patterns, patterns]), tmp_path / f"{coherence}.h5")
        assert (report.expected_rank, report.window) == (rank, None)
        assert cause_names(report)[:1] == ([] if coherence else ["incoherent"])


def test_incoherent_light_fails_even_on_patterns_that_it_could_span(tmp_path):
    patterns = random_patterns(12).repeat(2, axis=0)
    report = replayed(small_gate(input_shape=(6, 9), coherence=0, segment_e=200), patterns, tmp_path / "run.h5")
    assert (report.expected_rank, cause_names(report)) == (12, ["incoherent"])


def test_a_large_frame_is_thinned_out_in_bounded_memory(monkeypatch):
    monkeypatch.setattr("calibration.rank.trial._USUAL_VALUES", 2**16)
    monkeypatch.setattr("optics.bench.block_rows", lambda *sizes: 4)
    backend = small_gate(frame_shape=(120, 160))
    tracemalloc.start()
    report = sk.check_rank(backend, 2, 9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.passed, report.pixels, report.pixels_kept, report.stride) == (True, 19_200, 768, (5, 5))
    assert "one row in 5" in report.notes[-1]
    assert peak < 2 * 19_200 * backend.frames_taken


@pytest.mark.parametrize(
    ("flaws", "remedy", "followed"),
    [
        ({"exposure_s": 1e-6}, "a longer exposure", {"exposure_s": 1e-3}),
        ({"exposure_s": 0.02}, "shorten the exposure", {"exposure_s": 1e-3}),
        ({"bits": 3, "black": 0}, "more bits", {"bits": 8}),
        ({"grain_px": 6}, "open the iris", {"grain_px": 1}),
        ({"frame_shape": (8, 8)}, "three times the rank", {"frame_shape": (16, 16)}),
        ({"beam": 0.8}, "widen", {"beam": 2.5}),
        ({"decorrelation_s": 0.5}, "take the frames faster", {"frame_s": 1e-6}),
    ],
)
def test_following_the_remedy_passes_the_gate(flaws, remedy, followed):
    assert remedy in sk.check_rank(small_gate(AdjustableBench, **flaws), 2, 9).causes[0]
    assert sk.check_rank(small_gate(AdjustableBench, **flaws | followed), 2, 9).passed


def test_a_shuffled_recording_of_the_gate_is_still_tested_for_linearity(tmp_path):
    for gamma, causes in ((1, []), (0.9, ["not linear"])):
        backend = small_gate(gamma=gamma)
        sk.record(backend, sk.gate_patterns(backend, 2, 9), tmp_path / f"{gamma}.h5", shuffle=True, series=1)
        with sk.open_backend(tmp_path / f"{gamma}.h5") as replay:
            assert cause_names(sk.check_rank(replay, 2, 9)) == causes


def test_progress_counts_the_frames():
    done = []
    sk.check_rank(small_gate(), 2, 9, progress=done.append)
    assert done == sorted(done)
    assert done[-1] == 2 * 81 + 113
