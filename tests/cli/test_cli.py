import json
import re
import subprocess
import sys

import h5py
import numpy as np
import pytest
from support import bench, random_patterns, setup, streamed, write_setup


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_setup(tmp_path / "setup.toml", setup())
    write_setup(tmp_path / "auto.toml", setup(camera={"exposure_s": None}))
    np.save(tmp_path / "patterns.npy", random_patterns(30, lit=0.05))
    (tmp_path / "book.txt").write_text("It was the best of times, it was the worst of times. " * 100)


def test_acquire_then_info(cli, tmp_path):
    done = cli("acquire", "setup.toml", "patterns.npy", "-o", "run.h5", "--series", 0, "--json")
    assert json.loads(done.stdout)["count"] == 30
    assert "remaining" in done.stderr
    assert "never overwritten" in cli("acquire", "setup.toml", "patterns.npy", "-o", "run.h5", status=2).stderr
    assert "30 of 30" in cli("info", "run.h5").stdout
    with h5py.File(tmp_path / "run.h5", "r+") as file:
        np.testing.assert_array_equal(file["frames"], streamed(bench(), random_patterns(30, lit=0.05)))
        file["frames"][4] = 0
    assert json.loads(cli("info", "run.h5", "--json", status=1).stdout)["damaged"] == [4]
    np.savez(tmp_path / "both.npz", Patterns=random_patterns(30, lit=0.05), labels=np.arange(30))
    cli("acquire", "setup.toml", "both.npz", "-o", "run.h5", "--resume")
    assert "all hold" in cli("info", "run.h5").stdout


def test_the_gate_keeps_its_frames_and_gives_the_same_answer_from_them(cli, tmp_path):
    live = json.loads(cli("calibrate", "rank", "auto.toml", "-o", "gate.h5", "--plot", "s.png", "--json").stdout)
    assert (live["rank"], live["expected_rank"], live["passed"]) == (729, 729, True)
    assert live["setup"]["camera"]["exposure_s"] == live["exposure_s"]
    assert json.loads(cli("calibrate", "rank", "gate.h5", "--json").stdout) == live
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


def test_a_failed_gate_exits_1_with_its_cause(cli, tmp_path):
    write_setup(tmp_path / "off.toml", setup(medium={"flux_e_per_s": 0}))
    assert "laser" in cli("calibrate", "rank", "off.toml", status=1).stdout
    assert json.loads(cli("calibrate", "rank", "off.toml", "--json", status=1).stdout)["condition_number"] is None


def test_text_records_its_configuration_and_an_exposure_for_each_layer(cli, tmp_path):
    options = "--window", 2, "--depth", 2, "--features", 100, "--setup", "auto.toml", "--seed", 7, "-o", "result.json"
    done = cli("text", "book.txt", *options, "--train", "0:3000", "--val", "3000:4000", "--test", "4000:5000")
    result = json.loads((tmp_path / "result.json").read_text())
    assert re.match(r"\d+ frames are needed, in about", done.stderr)
    assert "5-gram" in done.stdout
    assert (result["trainable_parameters"], result["config"]["seed"], result["config"]["val"]) == (
        2727,
        7,
        [3000, 4000],
    )
    assert result["exposures_s"][0] > 3 * result["exposures_s"][1]
    assert {"specklekit", "numpy", "python"} <= result["versions"].keys()


def test_text_can_keep_its_frames_for_another_readout(cli):
    common = "text", "book.txt", "--window", 2, "--features", 100, "--json", "--setup"
    first = json.loads(cli(*common, "auto.toml", "--record", "text.h5").stdout)
    assert json.loads(cli(*common, "text.h5").stdout) == first


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("acquire missing.toml patterns.npy -o run.h5", "missing.toml: no such"),
        ("acquire setup.toml missing.npy -o run.h5", "missing.npy: no such"),
        (
            "acquire setup.toml book.txt -o run.h5",
            "book.txt, row 1, column 0: 'It was the best of times' is not a number",
        ),
        ("acquire setup.toml pickled.npy -o run.h5", "cannot read pickled.npy"),
        ("acquire setup.toml patterns.npy -o nowhere/run.h5", "does not exist"),
        ("info book.txt", "book.txt is a text file, and this needs a recording"),
        ("text book.txt --train 0-100", "such as 0:2000000"),
        ("text book.txt --setup setup.toml", "needs 81 binary segments"),
        ("text book.txt --features 1000000000", "at most"),
        ("text book.txt -o setup.toml", "never overwritten"),
    ],
)
def test_bad_input_is_one_line_and_status_2(cli, tmp_path, command, message):
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    done = cli(*command.split(), status=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_the_demo_runs_twice_and_loses_nothing(cli, tmp_path):
    result = json.loads(cli("demo", "--out", "out", "--json").stdout)
    assert result["gate"]["rank"] == 729
    assert result["logistic"]["test_bpc"] < result["logistic"]["ladder"]["3-gram"]["test_bpc"]
    page = (tmp_path / result["report"]).read_text()
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 3
    first = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert "run-2" in cli("demo", "--out", "out").stdout
    assert all(path.read_bytes() == content for path, content in first.items())


def test_text_in_a_report_stays_text():
    from specklekit.reports.page import Section, render

    page = render("<b>", True, "<b>", [Section("<b>", "<b>", table=[["<b>"]])], "</pre><b>")
    assert "<b>" not in page


def test_a_file_that_shadows_a_package_is_named(cli, tmp_path):
    (tmp_path / "calibration.py").write_text("import specklekit")
    assert "calibration.py hides" in cli("demo", status=2).stderr
    script = subprocess.run([sys.executable, "calibration.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "calibration.py hides" in script.stderr


def test_help_loads_none_of_the_heavy_libraries():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "specklekit", "--help"], capture_output=True, text=True
    )
    assert "demo" in done.stdout
    assert not re.search(r"\b(numpy|numba|h5py|sklearn|pydantic|matplotlib)\b", done.stderr)
