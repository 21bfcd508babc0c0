import numpy as np
import pytest
from support import Plain, bench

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
    sk.record(backend, sk.gate_patterns(backend)[:1458], tmp_path / "run.h5")
    with sk.open_backend(tmp_path / "run.h5") as replay:
        report = sk.check_rank(replay)
    assert (report.passed, report.rank) == (passed, sk.check_rank(backend).rank)


def test_one_exposure_of_each_context_is_not_enough(tmp_path):
    backend = bench(medium={"flux_e_per_s": 0})
    sk.record(backend, sk.gate_patterns(backend)[:729], tmp_path / "run.h5")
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
