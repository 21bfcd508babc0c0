"""Loading a lab's own code."""

import os

import pytest

import specklekit as sk

MEDIUM = """
import numpy as np
import specklekit as sk

class Mirror(sk.MediumSettings):
    def build(self, layout):
        return sk.MatrixMedium(np.eye(layout.pixels, layout.segments, dtype=complex))

sk.register_medium("mirror", Mirror)
"""
SETUP = '[slm]\nshape = [2, 3]\n[medium]\nmodel = "mirror"\n[camera]\nshape = [2, 3]\n'


@pytest.fixture
def acquire(cli, tmp_path):
    (tmp_path / "mirror.py").write_text(MEDIUM)
    (tmp_path / "setup.toml").write_text(SETUP)
    (tmp_path / "patterns.csv").write_text("1,0,0,1,0,0\n0,1,1,0,0,1\n")
    return lambda *more, status=0: cli("acquire", "setup.toml", "patterns.csv", "-o", "run.h5", *more, status=status)


def test_a_set_up_cannot_load_code_but_the_user_can(acquire):
    assert "--plugin FILE.py" in acquire(status=2).stderr
    assert "2 of 2" in acquire("--plugin", "mirror.py").stdout


def test_an_installed_package_adds_its_own_through_an_entry_point(acquire, tmp_path, monkeypatch):
    installed = tmp_path / "mirror-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: mirror\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[specklekit.plugins]\nmirror = mirror\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert "2 of 2" in acquire().stdout


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("broken.py", "x = 1\n1 / 0", "in line 2: ZeroDivisionError"),
        ("taken.py", MEDIUM.replace('"mirror"', '"gaussian"'), "one of specklekit's own"),
        ("notes.txt", "", "must be a Python file"),
    ],
)
def test_a_bad_plug_in_gets_one_line(tmp_path, name, code, message):
    (tmp_path / name).write_text(code)
    with pytest.raises(ValueError, match=message):
        sk.load_plugin(tmp_path / name)
