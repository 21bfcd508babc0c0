"""On a flawed bench the first cause is the flaw, and each figure is right or None."""

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench, _gaussian, rig_setup
from support import Plain, bench, random_patterns

import specklekit as sk

SHAPES = {"input_shape": (8, 8), "frame_shape": (16, 32)}
BOTH = pytest.mark.parametrize("modulation", ["binary", "phase"])


def simulated(modulation="phase", slm=(), medium=(), camera=()):
    slm = {"shape": [8, 8], "modulation": modulation} | dict(slm)
    return bench(slm=slm, medium=medium, camera={"shape": [16, 32], "exposure_s": None} | dict(camera))


def first_cause(report):
    return report.causes[0].split(":")[0] if report.causes else None


def true_condition(flawed, kept=slice(None)):
    """Among real patterns, if the SLM is binary."""
    matrix = flawed.matrix[:-1, 0].T[kept]
    return np.linalg.cond(matrix if flawed.modulation == "phase" else np.vstack([matrix.real, matrix.imag]))


def assert_nothing_is_built_on(report, backend):
    assert (report.condition_number, report.real_condition_number) == (None, None)
    focus = sk.measure_focus(backend, report)
    assert (focus.enhancement, focus.pattern, focus.causes) == (None, None, report.causes)


@BOTH
@pytest.mark.parametrize(
    ("flaws", "name"),
    [
        ({"modes": 2}, "several modes"),
        ({"coherence": 0}, "incoherent"),
        ({"coherence": 0.2}, "incoherent"),
        ({"gamma": 0.45}, "not linear"),
        ({"lag": 1}, "lag"),
        ({"decorrelation_s": 1.0}, "drift"),
        ({"zero_order": 0.1, "vibration_rad": 1.0}, "unsteady"),
        ({"segment_e": 0}, "too dim"),
        ({"stated_black": 60}, "black level"),
    ],
)
def test_the_first_cause_is_the_flaw_on_a_bench_written_apart(modulation, flaws, name):
    flawed = AdjustableBench(modulation=modulation, **SHAPES, **flaws)
    report = sk.measure_matrix(flawed)
    assert first_cause(report) == name
    assert report.rank == (0 if name == "too dim" else None)
    assert_nothing_is_built_on(report, flawed)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"medium": {"polarisation": 0}}, "several modes"),
        ({"medium": {"coherence": 0.2}}, "incoherent"),
        ({"medium": {"grain_px": 1}}, "small grains"),
        ({"slm": {"stroke_turns": 2}}, "grey table"),
        ({"slm": {"grey_bend": 0.3}}, "grey table"),
        ({"slm": {"levels": 4, "stroke_turns": 1.1}}, "grey table"),
        ({"slm": {"crosstalk": 0.2}}, "crosstalk"),
        ({"camera": {"ceiling": 1000, "exposure_s": 3e-5}}, "saturated"),
    ],
)
def test_the_first_cause_is_the_flaw_of_a_simulated_phase_bench(changes, name):
    backend = simulated(**changes)
    report = sk.measure_matrix(backend)
    assert first_cause(report) == name
    assert_nothing_is_built_on(report, backend)


@pytest.mark.parametrize("stroke", [0.95, 1.05])
def test_a_stroke_that_is_a_little_off_keeps_its_rank(stroke):
    for backend in (
        simulated(slm={"stroke_turns": stroke}),
        simulated(slm={"stroke_turns": stroke}, medium={"reference": 64}, camera={"driver": "ideal"}),
        FlawedBench(modulation="phase", stroke=stroke, input_shape=(8, 8), frame_shape=(8, 16)),
    ):
        report = sk.measure_matrix(backend)
        assert (report.rank, first_cause(report)) == (64, "grey table")


@pytest.mark.parametrize("side", [2, 3, 4])
def test_a_strong_reference_does_not_stand_in_for_incoherent_light_on_a_few_segments(side):
    report = sk.measure_matrix(simulated("binary", {"shape": [side, side]}, {"coherence": 0}))
    assert first_cause(report) == "incoherent"


def test_amplitudes_that_are_not_the_ones_asked_for_are_found():
    healthy = simulated("amplitude", camera={"exposure_s": 5e-5})
    squared = Plain(healthy, lambda patterns: healthy.acquire(patterns**2))
    assert sk.measure_matrix(healthy).passed
    assert first_cause(sk.measure_matrix(squared)) == "grey table"


@pytest.mark.parametrize("known_by", ["driver", "grey_table"])
def test_a_two_level_phase_panel_is_not_stepped(known_by):
    setup = rig_setup(FlawedBench(modulation="phase", input_shape=(4, 4), frame_shape=(8, 16)))
    if known_by == "driver":
        panel = setup["slm"]["driver"]
        panel.levels = 2
        panel.show = lambda image: setattr(panel, "pattern", image * np.pi)
    else:
        setup["slm"]["grey_table"] = [0, 128]
    with sk.open_backend(setup) as rig:
        report = sk.measure_matrix(rig)
    assert (report.passed, report.levels, "retrieval" in report.method) == (True, 2, True)
    assert report.prediction > 0.995


@BOTH
@pytest.mark.parametrize(
    "flaws",
    [
        {"flicker": 0.02, "bits": 8, "full_well_e": 1000, "black": 8},
        {"ceiling": 2500},
        {"stated_bits": 16},
        {"exposure_delay": 3},
        {"zero_order": 0.2},
    ],
)
def test_flaws_that_leave_the_model_true_leave_the_figures_right(modulation, flaws):
    flawed = AdjustableBench(modulation=modulation, **SHAPES, **flaws)
    report = sk.measure_matrix(flawed)
    assert (report.causes, report.rank) == ((), 64)
    condition = report.condition_number or report.real_condition_number
    assert condition == pytest.approx(true_condition(flawed), rel=0.05)
    assert report.modes == pytest.approx(1, abs=0.15)
    assert sk.measure_focus(flawed, report).passed


@BOTH
@pytest.mark.parametrize("flaws", [{"halo": 0.6}, {"beam": 1.0}])
def test_a_halo_or_an_uneven_beam_is_part_of_the_matrix(modulation, flaws):
    flawed = AdjustableBench(modulation=modulation, **SHAPES, **flaws)
    report = sk.measure_matrix(flawed)
    assert (report.causes, report.rank) == ((), 64)
    assert report.modes == pytest.approx(1, abs=0.15)
    beam = np.sqrt(_gaussian((8, 8), flawed.flaws.beam))
    measured, true = [], []
    for pixel in range(8 * 32 + 8, 8 * 32 + 24):
        focus = sk.measure_focus(flawed, report, pixel)
        field = beam * (np.exp(1j * focus.pattern) if modulation == "phase" else focus.pattern).ravel()
        true.append(abs(field @ flawed.matrix[:-1, 0, pixel]) ** 2 / np.sum(abs(field) ** 2))
        measured.append(focus.enhancement)
    assert np.mean(measured) == pytest.approx(np.mean(true), rel=0.1)


@BOTH
def test_bad_pixels_are_left_out_and_reported(modulation):
    flawed = AdjustableBench(modulation=modulation, **SHAPES, blinking_pixels=2, stamp_pixels=4)
    report = sk.measure_matrix(flawed)
    left_out = ~report.matrix.any(axis=1)
    assert (report.causes, report.rank) == ((), 64)
    assert set(np.flatnonzero(left_out)) == {0, 1, 2, 3, *flawed.blinking}
    assert any("bad pixels" in note for note in report.notes)
    condition = report.condition_number or report.real_condition_number
    assert condition == pytest.approx(true_condition(flawed, ~left_out), rel=0.05)
    with pytest.raises(ValueError, match="is bad"):
        sk.measure_focus(flawed, report, (0, 1))


@BOTH
@pytest.mark.parametrize("kind", ["black_frames", "repeated_frames", "torn_frames"])
def test_bad_frames_are_taken_again_and_reported(modulation, kind):
    healthy = AdjustableBench(modulation=modulation, **SHAPES)
    usual = sk.measure_matrix(healthy)
    in_the_fit = healthy.frames_taken - (200 if modulation == "phase" else 400)
    among_the_unseen = healthy.frames_taken - (80 if modulation == "phase" else 40)
    flawed = AdjustableBench(modulation=modulation, **SHAPES, **{kind: (in_the_fit, among_the_unseen)})
    report = sk.measure_matrix(flawed)
    assert (report.causes, report.rank) == ((), 64)
    assert report.prediction > usual.prediction - 0.002
    assert report.notes == ("bad frames were taken again or left out: 2", *usual.notes)


def test_room_light_on_a_phase_bench_is_fitted():
    report = sk.measure_matrix(simulated(medium={"background_e_per_s": 3e7}))
    assert report.passed
    assert np.median(report.background) == pytest.approx(3e7 * report.exposure_s * 4095 / 16000, rel=0.03)


def test_a_laser_that_fades_during_the_measurement_is_named():
    flawed = AdjustableBench(**SHAPES, fade_s=5)
    assert "light" in sk.measure_matrix(flawed).causes[0]


@pytest.mark.parametrize("ceiling", [None, 3000])
def test_a_clipped_recording_is_saturated(tmp_path, ceiling):
    backend = bench(camera={"shape": [8, 16], "exposure_s": 4.3e-4, "ceiling": ceiling})
    sk.record(backend, random_patterns(600), tmp_path / "run.h5", guard=False)
    with sk.open_backend(tmp_path / "run.h5") as replay:
        report = sk.measure_matrix(replay)
    assert (first_cause(report), report.rank) == ("saturated", None)


@BOTH
@pytest.mark.parametrize(
    ("flaws", "name"),
    [
        ({"black_frames": (50, 300), "stamp_pixels": 4}, None),
        ({"segment_e": 0}, "too dim"),
        ({"modes": 2}, "several modes"),
    ],
)
def test_a_recording_is_judged_by_what_its_frames_allow(tmp_path, modulation, flaws, name):
    flawed = FlawedBench(modulation=modulation, input_shape=(3, 4), frame_shape=(16, 16), **{"segment_e": 50} | flaws)
    values = np.random.default_rng(0).random((400, 3, 4))
    sk.record(flawed, 2 * np.pi * values if modulation == "phase" else values < 0.5, tmp_path / "run.h5", guard=False)
    with sk.open_backend(tmp_path / "run.h5") as replay:
        report = sk.measure_matrix(replay)
    assert first_cause(report) == name
    if name is None:
        condition = report.condition_number or report.real_condition_number
        assert condition == pytest.approx(true_condition(flawed, slice(4, None)), rel=0.01)


@pytest.fixture
def fibre(shared_data, tmp_path):
    """One polarisation of a real fibre in its mode basis, with its singular values set to span 1.415."""
    left, _, right = np.linalg.svd(np.load(shared_data("fibre/tm_modes.npz"))["tm"][5, :55, :55])
    np.save(tmp_path / "fibre.npy", left * np.linspace(1.415, 1, 55) @ right)

    def behind(modulation, driver):
        medium = {"model": "measured", "path": str(tmp_path / "fibre.npy")}
        return simulated(modulation, {"shape": [5, 11]}, medium, {"shape": [5, 11], "driver": driver})

    return behind


@pytest.mark.parametrize("camera", ["ideal", "simulated"])
def test_a_fibre_in_its_mode_basis_passes_with_only_what_the_method_determines(fibre, camera):
    stepped = sk.measure_matrix(fibre("phase", camera))
    assert (stepped.causes, stepped.rank, stepped.modes) == ((), 55, None)
    assert stepped.condition_number == pytest.approx(1.415, rel=0.01)

    masked = sk.measure_matrix(fibre("binary", camera))
    assert (masked.causes, masked.rank, masked.condition_number) == ((), 55, None)
    assert any("conjugated" in note for note in masked.notes)
