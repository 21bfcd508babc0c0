import json
import math

import numpy as np
import pytest
import tifffile
from scipy import io
from support import bench, random_patterns

import specklekit as sk
from specklekit.io.importing import import_recording

BLACK = 100


@pytest.fixture(scope="module")
def run():
    patterns = random_patterns(600)
    return patterns, bench(camera={"exposure_s": 8e-5, "black_level": BLACK}).acquire(patterns)


def stored(path):
    with sk.Recording(path) as recording:
        return recording.patterns[:], recording.frames[:]


def test_files_become_a_recording_whose_bench_is_found(tmp_path, run):
    patterns, frames = run
    np.save(tmp_path / "p.npy", patterns * np.uint8(255))
    np.savetxt(tmp_path / "p.csv", patterns.reshape(600, -1), "%d", ",")
    tifffile.imwrite(tmp_path / "shifted.tif", frames << 4)
    io.savemat(tmp_path / "lab.mat", {"shown": patterns.transpose(1, 2, 0), "seen": frames.transpose(1, 2, 0) * 1.0})
    pairs = ("p.npy", "shifted.tif"), ("lab.mat:shown", "lab.mat:seen"), ("p.csv", "lab.mat:seen")
    for number, (shown, seen) in enumerate(pairs):
        path = tmp_path / f"{number}.h5"
        found = import_recording(tmp_path / shown, tmp_path / seen, path)
        assert (found.count, found.modulation, found.bit_depth) == (600, "binary", 12)
        assert found.black_level == pytest.approx(BLACK, abs=0.03 * frames.mean())
        stored_patterns, stored_frames = stored(path)
        np.testing.assert_array_equal(stored_patterns.reshape(patterns.shape), patterns)
        np.testing.assert_array_equal(stored_frames, frames)


def test_mismatches_are_refused_naming_both_and_leave_nothing(tmp_path, run):
    patterns, frames = run
    with pytest.raises(ValueError, match="600 patterns and 599 frames"):
        import_recording(patterns, frames[1:], tmp_path / "run.h5")
    with pytest.raises(ValueError, match=r"\(600, 6, 9\) and the frames \(32, 64, 600\).*FILE@-1"):
        import_recording(patterns, frames.transpose(1, 2, 0), tmp_path / "run.h5")
    with pytest.raises(ValueError, match="more than 8 bits can hold"):
        import_recording(patterns, frames, tmp_path / "run.h5", bit_depth=8)
    assert not list(tmp_path.iterdir())


def test_a_given_black_level_is_shifted_with_the_frames(tmp_path, run):
    patterns, frames = run
    found = import_recording(patterns, frames << 4, tmp_path / "run.h5", bit_depth=12, black_level=16 * BLACK)
    assert (found.bit_depth, found.black_level) == (12, BLACK)


def test_greys_and_signs_get_a_question_and_radians_do_not(tmp_path, run):
    signs, frames = np.where(run[0], 1, -1), run[1]
    greys = np.random.default_rng(0).integers(0, 256, signs.shape, np.uint8)
    radians = greys * math.tau / 256
    for number, (patterns, phases) in enumerate([(greys, radians), (signs, math.pi * (signs < 0))]):
        with pytest.raises(ValueError, match="give --modulation"):
            import_recording(patterns, frames, tmp_path / "run.h5")
        import_recording(patterns, frames, tmp_path / f"{number}.h5", modulation="phase", black_level=BLACK)
        np.testing.assert_allclose(stored(tmp_path / f"{number}.h5")[0], phases, atol=1e-5)
    assert import_recording(radians, frames, tmp_path / "run.h5", black_level=BLACK).modulation == "phase"


def test_incoherent_light_is_never_taken_for_the_black_level(tmp_path):
    camera = {"exposure_s": 4e-5, "black_level": BLACK}
    patterns = random_patterns(300)
    frames = bench(medium={"coherence": 0}, camera=camera).acquire(patterns)
    assert import_recording(patterns, frames, tmp_path / "a.h5").black_level == pytest.approx(BLACK, abs=5)
    phases = np.random.default_rng(0).uniform(0, math.tau, patterns.shape)
    frames = bench(slm={"modulation": "phase"}, medium={"coherence": 0}, camera=camera).acquire(phases)
    with pytest.raises(ValueError, match="give --black-level"):
        import_recording(phases, frames, tmp_path / "b.h5")


def test_a_dark_pattern_gives_the_black_level(tmp_path):
    patterns = np.concatenate([random_patterns(5), np.zeros((1, 6, 9), bool)])
    frames = bench(camera={"exposure_s": 8e-5, "black_level": BLACK}).acquire(patterns)
    assert import_recording(patterns, frames, tmp_path / "a.h5").black_level == pytest.approx(BLACK, abs=0.5)


@pytest.mark.parametrize(("coherence", "passes"), [(1, True), (0, False)])
@pytest.mark.parametrize("scale", [1, 1 / 4095], ids=["counts", "floats"])
def test_the_gate_judges_an_imported_recording(tmp_path, coherence, passes, scale):
    backend = bench(medium={"coherence": coherence})
    patterns = sk.gate_patterns(backend)[:]
    import_recording(patterns, backend.acquire(patterns) * scale, tmp_path / "run.h5")
    with sk.open_backend(tmp_path / "run.h5") as replay:
        assert sk.check_rank(replay).passed == passes


def test_the_command_imports_and_says_what_it_found(cli, tmp_path, run):
    np.save(tmp_path / "p.npy", run[0])
    np.save(tmp_path / "f.npy", run[1])
    done = cli(
        "import", tmp_path / "p.npy", tmp_path / "f.npy", "-o", tmp_path / "run.h5", "--black-level", 7, "--json"
    )
    result = json.loads(done.stdout)
    assert (result["count"], result["bit_depth"], result["black_level"]) == (600, 12, 7)
    assert "found: binary modulation" in done.stderr
    np.testing.assert_array_equal(stored(tmp_path / "run.h5")[1], run[1])
