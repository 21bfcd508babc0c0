"""A stored result comes back whole, holds for as long as what it depends on does, and opens in later releases."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from flawed_bench import AdjustableBench, rig_setup
from support import Plain, bench, random_patterns

import specklekit as sk
from specklekit.checks.views import view

TESTS = Path(__file__).parents[1]
SMALL = {"modulation": "phase", "input_shape": (4, 4), "frame_shape": (16, 16)}


def tiny(seed=0, medium=(), **camera):
    """The bench of the files in format1/ and format2/."""
    slm = {"shape": [2, 2], "modulation": "phase"}
    return bench(slm=slm, medium=medium, camera={"shape": [8, 12], "exposure_s": None} | camera, seed=seed)


def rig(slm=(), **flaws):
    return sk.open_backend(rig_setup(AdjustableBench(**SMALL | flaws), slm))


@pytest.fixture(scope="module")
def physical_matrix(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "matrix.h5"
    with rig() as backend:
        sk.save_calibration(sk.measure_matrix(backend), path, backend)
    return path


@pytest.mark.parametrize("measure", [sk.measure_camera, sk.measure_speckle, sk.measure_drift])
@pytest.mark.parametrize("flux_e_per_s", [5e5, 0])
def test_a_result_comes_back_whole(tmp_path, measure, flux_e_per_s):
    backend = tiny(medium={"flux_e_per_s": flux_e_per_s})
    report = measure(backend)
    sk.save_calibration(report, tmp_path / "result.h5", backend)
    again = sk.load_calibration(tmp_path / "result.h5", backend)
    assert again.summary() == report.summary()
    np.testing.assert_equal(again.arrays(), report.arrays())


def test_each_kind_is_refused_only_for_what_it_depends_on(tmp_path):
    sk.save_calibration(sk.measure_camera(tiny()), tmp_path / "camera.h5", tiny())
    sk.save_calibration(sk.measure_speckle(tiny()), tmp_path / "speckle.h5", tiny())
    assert sk.load_calibration(tmp_path / "camera.h5", tiny(seed=5, medium={"grain_px": 2}, exposure_s=0.1)).passed
    assert sk.load_calibration(tmp_path / "speckle.h5", tiny(exposure_s=0.1, bit_depth=10)).passed
    with pytest.raises(ValueError, match=r"camera\.full_well_e"):
        sk.load_calibration(tmp_path / "camera.h5", tiny(full_well_e=16001))
    with pytest.raises(ValueError, match=r"medium\.grain_px"):
        sk.load_calibration(tmp_path / "speckle.h5", tiny(medium={"grain_px": 2}))


def test_a_physical_medium_is_known_again_whatever_the_settling_time_and_the_folder(physical_matrix, tmp_path):
    moved = tmp_path / "elsewhere.h5"
    moved.write_bytes(physical_matrix.read_bytes())
    with rig(slm={"settle_s": 1e-4}, flicker=0.02, segment_e=50) as backend:
        assert sk.load_calibration(moved, backend).rank == 16


@pytest.mark.parametrize(("flaws", "message"), [({"seed": 1}, "has been replaced"), ({"segment_e": 0}, "no light")])
def test_another_physical_medium_is_refused(physical_matrix, flaws, message):
    with rig(**flaws) as backend, pytest.raises(ValueError, match=message):
        sk.load_calibration(physical_matrix, backend)


def test_a_recording_is_judged_by_its_own_frames(tmp_path):
    def recorded(name, seed):
        patterns = random_patterns(400, (3, 4), lit=0.3, seed=len(name))
        backend = Plain(bench(slm={"shape": [3, 4]}, camera={"shape": [16, 16], "exposure_s": 2e-4}, seed=seed))
        sk.record(backend, patterns, tmp_path / name, probe_every=0)
        return sk.open_backend(tmp_path / name)

    with recorded("a.h5", 0) as replay:
        sk.save_calibration(sk.measure_matrix(replay), tmp_path / "matrix.h5", replay)
    with recorded("same.h5", 0) as replay:
        assert sk.load_calibration(tmp_path / "matrix.h5", replay).passed
    with recorded("other.h5", 1) as replay, pytest.raises(ValueError, match="has been replaced"):
        sk.load_calibration(tmp_path / "matrix.h5", replay)


@pytest.mark.parametrize("kind", ["camera", "speckle", "drift", "rank", "focus"])
def test_format_1_still_holds_for_its_bench(kind):
    report = sk.load_calibration(TESTS / f"format1/calibration_{kind}.h5", tiny())
    assert report.passed
    assert view(report).table and sk.plot(report).axes


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("camera_dark", "gain_counts_per_e"),
        ("speckle_dark", "modes"),
        ("rank_dark", "condition_number"),
        ("spectrum", "condition_number"),
    ],
)
def test_figures_that_format_1_gave_as_nan_or_infinity_are_none(name, figure):
    report = sk.load_calibration(TESTS / f"format1/calibration_{name}.h5")
    assert (report.passed, report.summary()[figure]) == (False, None)
    assert view(report).table and sk.plot(report).axes


@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_a_matrix_of_either_format_knows_its_physical_medium(folder):
    path = TESTS / folder / "calibration_matrix_physical.h5"
    precision = {"precision": "float32"}
    assert sk.load_calibration(path, Plain(tiny(medium=precision, exposure_s=5e-4))).rank == 4
    with pytest.raises(ValueError, match="has been replaced"):
        sk.load_calibration(path, Plain(tiny(seed=1, medium=precision, exposure_s=5e-4)))


def test_a_file_of_an_unknown_check_names_the_plug_in_and_imports_nothing(tmp_path):
    sk.save_calibration(sk.analyse_matrix(np.eye(3)), tmp_path / "own.h5")
    with h5py.File(tmp_path / "own.h5", "r+") as file:
        file.attrs["check"] = np.bytes_("antigravity")
    with pytest.raises(ValueError, match="'antigravity'; load the plug-in"):
        sk.load_calibration(tmp_path / "own.h5")
