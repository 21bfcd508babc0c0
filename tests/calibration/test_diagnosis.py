"""The diagnosis, mostly on a bench that shares no code with the simulator."""

import itertools

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench, rig_setup
from support import Plain, bench, random_patterns

import specklekit as sk
from calibration.causes import name_of, remedy_of
from calibration.diagnosis import diagnose

both_slms = pytest.mark.parametrize("modulation", ["binary", "phase"])


def flawed(modulation="binary", kind=AdjustableBench, **flaws):
    return kind(**{"modulation": modulation, "frame_shape": (16, 32)} | flaws)


def names(causes):
    return [name_of(cause) for cause in causes]


@both_slms
@pytest.mark.parametrize("kind", [FlawedBench, AdjustableBench])
@pytest.mark.parametrize(
    ("flaws", "first"),
    [
        ({"coherence": 0}, "incoherent"),
        ({"coherence": 0.2}, "incoherent"),
        ({"gamma": 0.45}, "not linear"),
        ({"gamma": 0.9}, "not linear"),
        ({"auto_exposure": 1}, "not linear"),
        ({"decorrelation_s": 0.002}, "drift"),
        ({"decorrelation_s": 1}, "drift"),
        ({"lag": 1}, "lag"),
        ({"lag": 5}, "lag"),
        ({"ghost": 0.1}, "lag"),
        ({"slow_panel": 0.1}, "lag"),
        ({"bands": 0.05}, "unsteady"),
        ({"zero_order": 0.01, "vibration_rad": 1}, "unsteady"),
        ({"fade_s": 0.2}, "unsteady"),
        ({"bands": 0.05, "grain_px": 5}, "unsteady"),
        ({"beam": 0.8}, "uneven beam"),
        ({"beam": 1, "input_shape": (4, 4)}, "uneven beam"),
        ({"segment_e": 0, "offset_pattern": 3}, "too dim"),
        ({"black_frames": tuple(range(0, 400, 9))}, "bad frames"),
    ],
)
def test_the_first_cause_is_the_flaw(flaws, first, kind, modulation):
    diagnosis = diagnose(flawed(modulation, kind, **flaws))
    assert names(diagnosis.causes)[:1] == [first]
    assert all(remedy_of(cause) for cause in diagnosis.causes)


@pytest.mark.parametrize("gamma", [0.45, 1.5, 2, 3])
def test_no_curve_of_the_camera_makes_incoherent_light_interfere(gamma):
    assert "incoherent" in names(diagnose(flawed(coherence=0, gamma=gamma)).causes)


@both_slms
def test_an_exposure_that_is_ignored_late_or_automatic(modulation):
    assert names(diagnose(flawed(modulation, exposure_ignored=True)).causes)[0] == "exposure"
    late = diagnose(flawed(modulation, exposure_delay=3))
    assert (late.passed, late.exposure_delay) == (True, 3)
    automatic = diagnose(flawed(modulation, auto_exposure=1, auto_exposure_late=True))
    assert names(automatic.causes)[0] == "not linear"


def test_a_panel_that_does_not_switch_is_not_called_dim():
    assert names(diagnose(flawed(frozen_panel=True)).causes) == ["no modulation"]
    assert names(diagnose(flawed("phase", stroke=2)).causes) == ["grey table"]


@both_slms
@pytest.mark.parametrize(
    ("flaws", "figure", "truth"),
    [
        ({}, "visibility", pytest.approx(1, abs=0.07)),
        ({"contrast": 10}, "visibility", pytest.approx(1, abs=0.07)),
        ({"halo": 0.8}, "visibility", pytest.approx(1, abs=0.1)),
        ({"modes": 2}, "visibility", pytest.approx(0.5**0.5, abs=0.05)),
        ({"coherence": 0.5}, "visibility", pytest.approx(0.5, abs=0.05)),
        ({"flicker": 0.03}, "flicker", pytest.approx(0.03, rel=0.35)),
        ({"black": 0, "full_well_e": 2000}, "black_level", pytest.approx(0, abs=1)),
        ({"ceiling": 3000}, "ceiling", 3000),
        ({"stated_bits": 16}, "ceiling", 4095),
        ({"shortest_exposure_s": 59e-6, "segment_e": 300, "stated_black": 0}, "black_level", pytest.approx(20, abs=1)),
    ],
)
def test_a_bench_that_obeys_the_model_passes_with_the_right_figures(flaws, figure, truth, modulation):
    diagnosis = diagnose(flawed(modulation, **flaws))
    assert diagnosis.causes == ()
    assert getattr(diagnosis, figure) == truth


def test_the_black_level_is_found_though_the_camera_hides_its_shortest_exposure():
    camera = {"shape": [16, 32], "shortest_exposure_s": 59e-6, "black_level": 20}
    diagnosis = diagnose(bench(slm={"shape": [8, 8], "modulation": "phase"}, camera=camera))
    assert diagnosis.causes == ()
    assert diagnosis.black_level == pytest.approx(20, abs=2)


@both_slms
@pytest.mark.parametrize("flicker", [0.02, 0.06, 0.2])
def test_flicker_neither_hides_a_gamma_nor_fakes_one(flicker, modulation):
    assert "not linear" in names(diagnose(flawed(modulation, flicker=flicker, gamma=0.8)).causes)
    assert "not linear" not in names(diagnose(flawed(modulation, flicker=flicker)).explain())


class SlowPanel(AdjustableBench):
    """It takes a new pattern only every so many frames."""

    def __init__(self, period):
        super().__init__(frame_shape=(16, 32), black=20, shortest_exposure_s=2e-5)
        self._takes_one = itertools.cycle([True] + [False] * (period - 1))

    def acquire(self, patterns):
        shown = []
        for pattern in patterns:
            self._held = pattern if next(self._takes_one) else self._held
            shown.append(self._held)
        return super().acquire(np.array(shown))


@pytest.mark.parametrize("period", range(7, 31, 2))
def test_a_pattern_that_lingers_gives_no_wrong_black_level(period):
    diagnosis = diagnose(SlowPanel(period))
    assert diagnosis.causes
    assert diagnosis.black_level in (None, pytest.approx(20, abs=1))


@both_slms
def test_bad_pixels_and_frames_are_left_out_and_reported(modulation):
    glitches = {"black_frames": (40,), "repeated_frames": (60,), "torn_frames": (90,)}
    backend = flawed(modulation, FlawedBench, stamp_pixels=4, blinking_pixels=2, **glitches)
    diagnosis = diagnose(backend)
    assert diagnosis.causes == ()
    assert set(np.flatnonzero(diagnosis.bad_pixels)) == {0, 1, 2, 3, *backend.blinking}
    assert diagnosis.bad_frames == 3
    assert "6 bad pixel" in diagnosis.notes[0]


@pytest.mark.parametrize("seed", range(40))
def test_healthy_benches_of_all_kinds_pass(seed):
    choose = np.random.default_rng(seed).choice
    bits = int(choose([8, 10, 12, 16]))
    backend = AdjustableBench(
        seed=seed,
        modulation=str(choose(["binary", "phase"])),
        input_shape=tuple(choose([2, 3, 5, 8, 13], 2)),
        frame_shape=tuple(choose([4, 9, 16, 32], 2)),
        bits=bits,
        black=choose([0, 2**bits // 32]),
        full_well_e=choose([3000, 16000, 100_000]),
        contrast=choose([50, 300, np.inf]),
        flicker=choose([0, 0.01, 0.04]),
        grain_px=choose([0, 0, 2]),
    )
    diagnosis = diagnose(backend)
    assert (diagnosis.causes, diagnosis.bad_frames, diagnosis.bad_pixels.sum()) == ((), 0, 0)


@pytest.mark.parametrize("modulation", ["binary", "amplitude", "phase"])
@pytest.mark.parametrize(("slm", "camera"), [([1, 1], [1, 1]), ([1, 2], [2, 2]), ([2, 2], [4, 6]), ([1, 40], [1, 64])])
def test_tiny_and_ideal_benches_pass(modulation, slm, camera):
    for driver in ("ideal", "simulated"):
        keys = {"driver": driver, "shape": camera, "exposure_s": None}
        assert diagnose(bench(slm={"shape": slm, "modulation": modulation}, camera=keys)).causes == ()


def test_crosstalk_on_a_phase_panel_is_not_taken_for_a_bent_camera():
    slm = {"shape": [8, 8], "modulation": "phase", "crosstalk": 0.2}
    assert diagnose(bench(slm=slm, camera={"shape": [16, 32]})).causes == ()


def test_a_fixed_exposure_that_suits_only_sparse_patterns_is_diagnosed_with_those():
    diagnosis = diagnose(Plain(bench(camera={"shape": [16, 32]})))
    assert (diagnosis.causes, diagnosis.exposure_s, diagnosis.black_level) == ((), None, None)
    assert diagnosis.visibility > 0.9


def test_following_the_remedy_for_lag_mends_a_rig():
    with sk.open_backend(rig_setup(flawed(lag=2))) as rig:
        (late,) = diagnose(rig).causes
    assert "raise camera.lag_frames by 2" in late
    with sk.open_backend(rig_setup(flawed(lag=2), camera={"lag_frames": 2})) as rig:
        assert diagnose(rig).passed


@pytest.mark.parametrize(
    ("flaws", "causes"),
    [({}, []), ({"coherence": 0}, ["incoherent"]), ({"ghost": 0.1}, ["lag"]), ({"decorrelation_s": 1}, ["drift"])],
)
def test_a_recording_is_diagnosed_by_its_own_repeats(tmp_path, flaws, causes):
    patterns = random_patterns(100, lit=0.1)
    order = np.random.default_rng(1).permutation(200) % 100
    sk.record(flawed(kind=FlawedBench, segment_e=100, **flaws), patterns[order], tmp_path / "run.h5", guard=False)
    with sk.open_backend(tmp_path / "run.h5") as replay:
        assert names(diagnose(replay).causes) == causes


def test_a_recording_without_repeats_shows_only_its_ceiling(tmp_path):
    sk.record(flawed(kind=FlawedBench, ceiling=4000), random_patterns(30), tmp_path / "run.h5", guard=False)
    with sk.open_backend(tmp_path / "run.h5") as replay:
        diagnosis = diagnose(replay)
    assert (names(diagnosis.causes), diagnosis.ceiling, diagnosis.visibility) == (["saturated"], 4000, None)
    assert "no pattern was exposed twice" in diagnosis.notes[-1]
