"""``calibrate all``: what it skips, what it builds a twin on, its page, and checks that users add."""

import dataclasses
import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from flawed_bench import AdjustableBench
from support import Plain, bench, random_patterns, setup, write_setup

import specklekit as sk
from specklekit import checks

SMALL = {"modulation": "phase", "input_shape": (4, 4), "frame_shape": (16, 16)}
PHASE = {"shape": [4, 4], "modulation": "phase"}


def small(medium=(), **camera):
    return bench(slm=PHASE, medium=medium, camera={"shape": [16, 16], "exposure_s": None} | camera)


@dataclasses.dataclass(frozen=True, eq=False)
class Level(sk.Report):
    mean: float
    corners: tuple = ()


def level_check(measure, name="level", **options):
    return sk.Check(name=name, title="<Level>", report=Level, measure=measure, **options)


@pytest.fixture
def register(monkeypatch):
    """`register_check`, undone after the test."""
    monkeypatch.setattr(checks._loaders, "_records", dict(checks._loaders.built_in))
    monkeypatch.setattr(checks, "_names_by_report", {})
    return sk.register_check


def test_the_twin_has_the_gain_and_the_unstated_ceiling_of_its_bench(tmp_path):
    survey = sk.calibrate_all(small({"flicker": 0.01}, ceiling=3000, full_well_e=8000), tmp_path, source="<my>.toml")
    assert (survey.passed, list(survey.reports)) == (True, ["camera", "speckle", "drift", "rank", "matrix"])
    twin = tomllib.loads(survey.twin.read_text())
    assert twin["camera"]["ceiling"] == 3000
    assert (twin["camera"]["full_well_e"], twin["medium"]["flicker"]) == pytest.approx((8000, 0.01), rel=0.05)

    moved = tmp_path.rename(tmp_path.with_name(tmp_path.name + "-moved"))
    assert sk.measure_speckle(sk.open_backend(moved / "twin.toml")).passed
    page = (moved / "report.html").read_text()
    assert "a simulated bench, as set up in &lt;my&gt;.toml" in page
    assert page.count("<figcaption>") == page.count("<img") == 5


@pytest.mark.parametrize(
    ("backend", "failed"),
    [
        (lambda: small({"decorrelation_s": 5}), "drift"),
        (lambda: small(gamma=0.9), "camera"),
        (lambda: small({"flux_e_per_s": 0}), "camera"),
        (lambda: small(black_level=0, read_noise_e=20), "camera"),
    ],
)
def test_no_twin_is_built_on_a_failed_check(tmp_path, backend, failed):
    survey = sk.calibrate_all(backend(), tmp_path)
    assert not survey.reports[failed].passed
    assert (survey.passed, survey.twin, (tmp_path / "twin.toml").exists()) == (False, None, False)
    assert survey.why_no_twin in survey.page.read_text()
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r"base64,[^\"]*|None was", "", survey.page.read_text()))


def test_frames_in_the_top_of_their_words_stop_the_survey(tmp_path):
    flawed = AdjustableBench(**SMALL)
    with pytest.raises((ValueError, sk.DeviceError), match="shift"):
        sk.calibrate_all(Plain(flawed, lambda patterns: flawed.acquire(patterns) << 4), tmp_path)


def test_only_what_cannot_apply_to_a_recording_is_skipped(tmp_path):
    sk.record(bench(camera={"exposure_s": 5e-5}), random_patterns(40), tmp_path / "run.h5")
    with sk.open_backend(tmp_path / "run.h5") as replay:
        survey = sk.calibrate_all(replay, tmp_path / "out")
    assert (survey.passed, list(survey.reports)) == (True, ["speckle"])
    assert list(survey.skipped) == ["camera", "drift", "rank", "matrix"]
    assert "the recording" in survey.page.read_text()


def test_an_own_check_joins_the_survey_and_is_stored(tmp_path, register):
    def measure(inspection):
        assert "speckle" in inspection.reports
        return Level(np.float32(2.5), ((0, 1), (2, np.int64(3))), causes=("too dull: <b>; shine",))

    register(level_check(measure, depends_on=("frame_shape",)))
    survey = sk.calibrate_all(bench(slm=PHASE, camera={"driver": "ideal", "shape": [16, 16]}), tmp_path)
    assert survey.verdict == "FAILED: level. Not checked: camera."
    assert json.loads((tmp_path / "result.json").read_text())["level"]["mean"] == 2.5
    assert "too dull: &lt;b&gt;" in survey.page.read_text()
    assert sk.load_calibration(tmp_path / "level.h5", small()).corners == ((0, 1), (2, 3))
    with pytest.raises(ValueError, match=r"camera\.shape"):
        sk.load_calibration(tmp_path / "level.h5", small(shape=[8, 8]))


def test_a_check_that_raises_is_not_skipped(tmp_path, register):
    def measure(inspection):
        raise ValueError("the frames make no sense")

    register(level_check(measure))
    with pytest.raises(ValueError, match="make no sense"):
        sk.calibrate_all(bench(slm=PHASE, camera={"driver": "ideal", "shape": [16, 16]}), tmp_path)
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize("name", ["camera", "All", "twin", "../up", ""])
def test_a_name_that_is_taken_or_is_no_word_is_refused(register, name):
    with pytest.raises(ValueError, match=r"cannot be called|specklekit's own"):
        register(level_check(None, name))


def test_a_faulty_record_is_refused(register):
    register(level_check(None))
    with pytest.raises(ValueError, match="a class of its own"):
        register(level_check(None, "other"))
    with pytest.raises(ValueError, match="not on colour"):
        level_check(None, depends_on=("colour",))
    with pytest.raises(ValueError, match="returned float, not Level"):
        level_check(lambda inspection: 1.0).run(sk.Inspection(sk.Bench(small())))


def test_an_installed_package_adds_a_command_through_its_entry_point(cli, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/own-check.md").read_text()
    (tmp_path / "lab_checks.py").write_text(re.search(r"```python\n(# extinction.py.*?)```", manual, re.DOTALL)[1])
    metadata = tmp_path / "lab_checks-1.0.dist-info"  # the command's own folder is on its path
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-checks\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[specklekit.plugins]\nlab = lab_checks\n")
    write_setup(tmp_path / "leaky.toml", setup(slm={"contrast": 20}, camera={"shape": [16, 16]}))
    result = json.loads(cli("calibrate", "extinction", "leaky.toml", "--json", status=1).stdout)
    assert result["ratio"] == pytest.approx(20, rel=0.05)
