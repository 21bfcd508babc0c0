import json
import re

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import bench, random_patterns, setup, write_setup

import specklekit as sk
from specklekit.cli.bench import Preset, init
from specklekit.io.frames import read_frames
from specklekit.io.setup import parse_setup, read_setup

FRAMES = np.random.default_rng(0).integers(4096, size=(12, 5, 7), dtype=np.uint16)


@pytest.mark.parametrize("preset", Preset)
def test_each_preset_is_a_valid_set_up(tmp_path, preset):
    init(path := tmp_path / "setup.toml", preset)
    if parse_setup(read_setup(path), path).slm.driver == "simulated":
        with sk.open_backend(path) as backend:
            assert backend.acquire(np.ones((1, *backend.input_shape))).std() > 10
    with pytest.raises(ValueError, match="never overwritten"):
        init(path, preset)


def test_frames_read_alike_from_every_format(tmp_path):
    np.save(tmp_path / "a.npy", FRAMES[..., None])
    np.savez(tmp_path / "b.npz", Frames=FRAMES, dark=FRAMES[0])
    tifffile.imwrite(tmp_path / "c.TIF", FRAMES, compression="zlib")
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "._shot 0.png").write_bytes(b"resource fork")
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(tmp_path / "d" / f"shot {number}.png")
        tifffile.imwrite(tmp_path / "e.tiff", frame, append=True)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_frames(path), FRAMES)
    grey = FRAMES[0].astype(np.uint8)
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "grey.png")
    np.testing.assert_array_equal(read_frames(tmp_path / "grey.png")[0], grey)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.png", lambda path: Image.new("RGB", (9, 9), "red").save(path), "in colour"),
        ("b.png", lambda path: path.write_text("no picture"), "cannot read"),
        ("c.npy", lambda path: np.save(path, FRAMES * np.nan), "not finite"),
        ("d.npy", lambda path: np.save(path, FRAMES[:0]), "empty"),
        ("e", lambda path: path.mkdir(), "no TIFF or PNG"),
    ],
)
def test_other_files_are_refused(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        read_frames(tmp_path / name)


def test_camera_speckle_and_drift_from_plain_files(cli, tmp_path):
    def result(*arguments, status=0):
        return json.loads(cli("calibrate", *arguments, "--json", status=status).stdout)

    backend = bench(
        medium={"grain_px": 2, "decorrelation_s": 100},
        camera={"shape": [96, 96], "frame_time_s": 2, "sampling": "point"},
    )
    lit = random_patterns(1, lit=0.05)
    np.save(tmp_path / "series.npy", backend.acquire(lit.repeat(100, axis=0)))
    np.save(
        tmp_path / "pairs.npy", bench().acquire(np.concatenate([0 * lit, random_patterns(30, lit=0.05)]).repeat(2, 0))
    )
    camera = result("camera", "pairs.npy", "-o", "camera.h5", "--plot", "camera.svg")
    assert (camera["gain_counts_per_e"], camera["read_noise_e"]) == pytest.approx((4095 / 16000, 5), rel=0.05)
    assert sk.load_calibration(tmp_path / "camera.h5").gain_counts_per_e == camera["gain_counts_per_e"]
    speckle = result("speckle", "series.npy", "--black-level", 7)
    assert (speckle["contrast"], speckle["grain_px"]) == pytest.approx((1, 2), rel=0.05)
    drift = result("drift", "series.npy", "--interval-s", 2, "--black-level", 7, status=1)
    assert drift["decorrelation_s"] == pytest.approx(100, rel=0.05)


def test_a_stack_of_matrices_gives_rank_and_overlap(cli, shared_data):
    done = cli("calibrate", "matrix", shared_data("fibre/tm_modes.npz"), "--index", 5, "--against", 35)
    assert re.search(r"110 of 110.*6\.529.*overlap +0\.63", done.stdout, re.DOTALL)


def test_all_reports_a_failure_with_its_remedy_and_writes_no_twin(cli, tmp_path):
    write_setup(
        tmp_path / "s.toml", setup(slm={"shape": [3, 4]}, medium={"polarisation": 0}, camera={"shape": [16, 16]})
    )
    result = json.loads(cli("calibrate", "all", "s.toml", "-o", "out", "--json", status=1).stdout)
    page = (tmp_path / result["report"]).read_text()
    assert (result["twin"], result["rank"]["expected_rank"], result["matrix"]["passed"]) == (None, 36, False)
    assert "FAILED: matrix" in page
    assert "polariser" in page
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 5
