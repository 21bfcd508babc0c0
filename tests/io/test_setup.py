from pathlib import Path

import numpy as np
import pytest
from support import bench, random_patterns, setup, write_setup

import specklekit as sk


def test_a_file_a_dict_and_the_resolved_set_up_are_one_bench(tmp_path):
    content = setup(slm={"contrast": 80}, medium={"flicker": 0.01}, seed=3)
    path = write_setup(tmp_path / "setup.toml", content)
    windows = tmp_path / "windows.toml"
    windows.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    sources = content, path, str(windows), sk.describe(sk.open_backend(content)).setup
    first, *others = (sk.open_backend(source).acquire(random_patterns(3)) for source in sources)
    for other in others:
        np.testing.assert_array_equal(first, other)


def test_only_the_two_shapes_are_needed():
    with sk.open_backend({"slm": {"shape": [2, 3]}, "camera": {"shape": [4, 5]}}) as backend:
        assert backend.acquire(np.ones((1, 2, 3))).shape == (1, 4, 5)
        assert (backend.modulation, backend.bit_depth, sk.describe(backend).setup["seed"]) == ("binary", 12, 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (setup(camera={"bitdepth": 8}), "camera: unknown key 'bitdepth'; did you mean 'bit_depth'"),
        (setup(camera={"driver": "ideal", "shap": 8}), "did you mean 'shape'"),
        (setup() | {"Medium": {}}, "did you mean 'medium'"),
        (setup(camera={"bit_depth": 17}), "camera.bit_depth: .*16, not 17"),
        (setup(camera={"driver": "kodak"}), "camera: .*'ideal'.*not 'kodak'"),
        (setup(camera={"exposure_s": float("nan")}), "camera.exposure_s: .*finite"),
        (setup(camera={"black_level": 5000}), "below the top count"),
        (setup(slm={"shape": [54]}), r"slm.shape must be given as \[rows, columns\]"),
        (setup(slm={"shape": [0, 3]}), "slm.shape"),
        (setup(slm={"modulation": "phase", "contrast": 10}), "no dark state"),
        (setup(slm={"shape": [1000, 1000]}, camera={"shape": [1000, 1000]}), "8,000.0 GB"),
        ({"slm": {"shape": [1, 1]}}, "camera is missing"),
        (setup() | {"camera": 3}, "camera"),
        (setup(camera={"driver": "openmv"}), "change both"),
        (setup(slm={"driver": "micropython-lcd", "shape": [200, 9]}), r"needs \[200, 9\] pixels"),
        (setup(slm={"driver": "micropython-lcd", "pins": {"cz": 3}}), "slm.pins: unknown key 'cz'"),
        (setup(slm={"driver": "micropython-lcd", "modulation": "phase"}), "cannot show phase"),
    ],
)
def test_a_bad_set_up_gets_one_line_that_names_the_key(content, message):
    with pytest.raises(ValueError, match=message) as caught:
        sk.open_backend(content)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("content", [b"[slm\n", b"\xff\xfe[\0", b"a = " + b"[" * 5000, b"#" * 2**21])
def test_a_file_that_is_no_set_up_is_refused(tmp_path, content):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(ValueError, match=r"bad\.toml is neither"):
        sk.open_backend(tmp_path / "bad.toml")


def test_choices_take_any_letter_case_and_other_drivers_keys_are_passed_over():
    loud = setup(slm={"driver": "Simulated", "modulation": "PHASE", "port": "COM3"}, camera={"driver": "IDEAL"})
    assert sk.describe(sk.open_backend(loud)) == sk.describe(
        bench(slm={"modulation": "phase"}, camera={"driver": "ideal"})
    )


def test_a_seed_can_be_overridden():
    assert sk.describe(sk.open_backend(setup(), seed=4)) == sk.describe(bench(seed=4))


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("frames.npy", b"\x93NUMPY", "a file of arrays"),
        ("frame.png", b"\x89PNG", "an image"),
        ("camera.txt", b"v 4.0\nn 12 640 480\nb 1000.0 50.0\ni images/a.png\n", "an EMVA 1288 descriptor"),
        ("model.h5", None, "a model"),
        ("matrix.h5", None, "a calibration"),
    ],
)
def test_a_file_of_another_kind_is_called_by_its_name(tmp_path, name, content, kind):
    path = tmp_path / name
    path.write_bytes(content or (Path(__file__).parents[1] / "format1" / name).read_bytes())
    with pytest.raises(ValueError, match=f"{name} is {kind}"):
        sk.open_backend(path)


def test_an_array_is_no_set_up():
    with pytest.raises(ValueError, match="not an object of type ndarray"):
        sk.open_backend(np.ones((2, 6, 9)))
