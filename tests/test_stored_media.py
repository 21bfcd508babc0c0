"""Files of format 1 whose media today's defaults would draw otherwise. They were written by that release."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import specklekit as sk

STORED = Path(__file__).parent / "format1"


@pytest.mark.parametrize(("name", "medium"), [("wide", {}), ("grains", {"grain_px": 2})])
def test_a_recording_resumes_to_the_same_frames_from_its_old_set_up(name, medium, tmp_path):
    path = tmp_path / "run.h5"
    path.write_bytes((STORED / f"{name}.h5").read_bytes())
    with h5py.File(path, "r+") as file:
        patterns, frames = file["patterns"][:], file["frames"][:]
        file["count"][()], file["frames"][4:] = 4, 0
    backend = sk.open_backend(
        {"slm": {"shape": [12, 12], "contrast": 100}, "medium": medium, "camera": {"shape": [4, 6]}}
    )
    todays_medium = sk.describe(backend).medium
    assert sk.record(backend, patterns, path, resume=True) == 8
    with sk.Recording(path) as run:
        np.testing.assert_array_equal(run.frames[:], frames)
        assert sk.describe(sk.open_backend(run.description.setup)).medium == run.description.medium != todays_medium


def test_a_wide_model_predicts_what_it_did():
    rows = np.random.default_rng(0).random((3, 130))
    assert sk.load_model(STORED / "wide_model.h5").predict(rows) == pytest.approx(
        [0.99135, 1.102112, 0.759981], abs=1e-5
    )
