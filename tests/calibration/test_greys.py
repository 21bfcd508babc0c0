import json
import tomllib

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench, rig_setup
from support import bench, setup, write_setup

import specklekit as sk
from calibration.report import NotApplicable

SLM = {"shape": [8, 8], "modulation": "phase"}
CAMERA = {"shape": [16, 32], "exposure_s": None}
SHAPES = {"modulation": "phase", "input_shape": (8, 8), "frame_shape": (16, 32)}


def table_error_rad(table, phase_of_grey):
    """Against evenly spaced phases, over those that the stroke reaches."""
    wanted = np.arange(len(table)) * 2 * np.pi / len(table)
    errors = np.angle(np.exp(1j * (phase_of_grey[list(table)] - phase_of_grey[0] - wanted)))
    return np.sqrt(np.mean(errors[wanted <= np.ptp(phase_of_grey)] ** 2))


@pytest.mark.parametrize(("stroke", "bend"), [(0.8, 0), (0.8, 0.5), (1, -0.6), (1.4, 0.3), (2, 0), (2, 0.5)])
def test_the_table_is_right_and_then_the_matrix_passes_and_the_focus_reaches_theory(stroke, bend):
    slm = SLM | {"stroke_turns": stroke, "grey_bend": bend}
    share = np.arange(256) / 256
    true = 2 * np.pi * stroke * (share + bend * share * (1 - share))
    assert sk.measure_matrix(bench(slm=slm, camera=CAMERA)).causes[0].startswith("grey table")

    report = sk.measure_greys(bench(slm=slm, camera=CAMERA))
    assert (report.causes, report.notes) == ((), ())
    assert report.stroke_turns == pytest.approx(stroke, abs=0.01)
    assert np.std(report.phases_rad - true) < 0.005
    assert table_error_rad(report.grey_table, true) < 0.03
    assert stroke <= 1 or list(report.grey_table) == sorted(report.grey_table)

    mended = bench(slm=slm | {"grey_table": report.grey_table}, camera=CAMERA)
    matrix = sk.measure_matrix(mended)
    assert (matrix.causes, matrix.rank) == ((), 64)
    focuses = [sk.measure_focus(mended, matrix, pixel) for pixel in range(0, 512, 32)]
    assert np.mean([focus.enhancement / focus.theory for focus in focuses]) > 0.9


@pytest.mark.parametrize(
    "flaws",
    [
        {"zero_order": 0.25, "segment_e": 1.5, "flicker": 0.02},  # 100 electrons a pixel
        {"blinking_pixels": 2, "stamp_pixels": 4, "black_frames": (60,), "repeated_frames": (150,)},
        {"halo": 0.7, "beam": 1.0},
    ],
)
def test_the_curve_holds_on_a_flawed_bench(flaws):
    report = sk.measure_greys(FlawedBench(**SHAPES, stroke=1.7, **flaws))
    assert report.causes == ()
    assert np.std(report.phases_rad - 2 * np.pi * 1.7 * np.arange(256) / 256) < 0.02
    assert report.unmodulated == pytest.approx(0.2 if "zero_order" in flaws else 0, abs=0.025)


@pytest.mark.parametrize(
    ("levels_per_turn", "keys", "length"),
    [(None, {}, 256), (700, {}, 256), (None, {"grey_table": [0, 9, 30, 200]}, 4)],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_rig_gives_the_raw_greys_of_its_own_panel(levels_per_turn, keys, length, direction):
    """A panel whose phase falls with the grey gets the same table. Its matrix is then the conjugate, and focuses."""
    true = 2 * np.pi * 1.3 * np.sin(np.linspace(0, 1.2, 1024)) / np.sin(1.2)
    content = rig_setup(FlawedBench(modulation="phase", input_shape=(6, 6), frame_shape=(16, 16)), slm=keys)
    panel = content["slm"]["driver"]
    panel.levels = 1024
    panel.show = lambda image: setattr(panel, "pattern", direction * true[image])
    if levels_per_turn:
        panel.levels_per_turn = levels_per_turn
    with sk.open_backend(content) as rig:
        before = sk.describe(rig)
        table = sk.measure_greys(rig).grey_table
        assert sk.describe(rig) == before
    assert len(table) == length
    assert table_error_rad(table, true) < 0.01

    content["slm"]["grey_table"] = table
    with sk.open_backend(content) as rig:
        assert sk.measure_focus(rig, sk.measure_matrix(rig)).passed


@pytest.mark.parametrize(
    ("flaws", "name"),
    [
        ({"segment_e": 0}, "too dim"),
        ({"coherence": 0}, "incoherent"),
        ({"lag": 1}, "lag"),
        ({"gamma": 0.45}, "not linear"),
        ({"decorrelation_s": 0.1}, "drift"),
    ],
)
def test_no_table_comes_from_a_bench_that_cannot_give_one(flaws, name):
    report = sk.measure_greys(AdjustableBench(**SHAPES, **flaws))
    assert (report.causes[0].split(":")[0], report.grey_table, report.stroke_turns) == (name, None, None)


def test_crosstalk_is_not_taken_for_a_curve():
    report = sk.measure_greys(bench(slm=SLM | {"crosstalk": 0.2}, camera=CAMERA))
    assert (report.causes[0].split(":")[0], report.grey_table) == ("crosstalk", None)


def test_too_short_a_stroke_fails_with_a_remedy_that_helps():
    slm = SLM | {"stroke_turns": 0.6}
    report = sk.measure_greys(bench(slm=slm, camera=CAMERA))
    assert report.causes[0].startswith("grey table: the panel spans only 0.60 turns")
    remedy = tomllib.loads(report.causes[0].rpartition("slm.")[2])
    assert sk.measure_matrix(bench(slm=slm | remedy, camera=CAMERA)).passed


def test_only_a_phase_slm_has_a_curve():
    with pytest.raises(NotApplicable, match="phase SLM"):
        sk.measure_greys(bench())


def test_the_command_prints_a_table_that_the_setup_takes(cli, tmp_path):
    path = write_setup(tmp_path / "setup.toml", setup(slm=SLM | {"stroke_turns": 1.5}, camera=CAMERA))
    printed = cli("calibrate", "greys", path, "--plot", "greys.png", "-o", "greys.h5").stdout
    table = tomllib.loads(printed[printed.index("grey_table = ") :])["grey_table"]
    assert table_error_rad(table, 2 * np.pi * 1.5 * np.arange(256) / 256) < 0.03
    assert sk.load_calibration(tmp_path / "greys.h5").grey_table == tuple(table)
    assert json.loads(cli("calibrate", "greys", path, "--json").stdout)["grey_table"] == table
