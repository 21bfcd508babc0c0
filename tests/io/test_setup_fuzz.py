"""Set-ups drawn at random. A sound one must be taken at its word, and a broken one refused in a line that helps."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import setup, write_setup

import specklekit as sk
from optics.media.gaussian import GaussianSettings
from optics.simulator.detector import Detector
from optics.simulator.modulator import Modulator
from specklekit.io.setup import parse_setup, read_setup

PRESETS = sorted(Path(sk.__file__).parent.glob("presets/*.toml"))

# The documented range of each number, written down apart from the code.
RANGES = {
    "slm.crosstalk": (0, 0.8),
    "slm.phase_error_rad": (0, 10),
    "slm.beam_radius": (0.01, 1e6),
    "slm.stroke_turns": (0, 100),
    "slm.grey_bend": (-1, 1),
    "slm.zero_order": (0, 0.99),
    "slm.ghost": (0, 1),
    "medium.coherence": (0, 1),
    "medium.flux_e_per_s": (0, 1e18),
    "medium.flicker": (0, 0.25),
    "medium.fade_s": (1e-9, 1e300),
    "medium.polarisation": (0, 1),
    "medium.reference": (0, 1e9),
    "medium.background_e_per_s": (0, 1e15),
    "medium.halo_radius": (0.01, 1e6),
    "medium.grain_px": (0.1, 1000),
    "medium.decorrelation_s": (1e-9, 1e300),
    "camera.full_well_e": (1, 1e12),
    "camera.read_noise_e": (0, 1e9),
    "camera.dark_current_e_per_s": (0, 1e12),
    "camera.gain_spread": (0, 0.25),
    "camera.hot_pixels": (0, 0.25),
    "camera.dead_pixels": (0, 0.25),
    "camera.gamma": (0.1, 10),
    "camera.shortest_exposure_s": (0, 3600),
    "camera.offset_pattern": (0, 65535),
    "camera.bands": (0, 1),
    "camera.blinking_pixels": (0, 0.25),
}
SOUND = st.fixed_dictionaries(
    {}, optional={key: st.floats(*ends) | st.sampled_from(ends) for key, ends in RANGES.items()}
)
SECTIONS = {"slm": Modulator, "medium": GaussianSettings, "camera": Detector}
KEYS = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]
EDGES = st.sampled_from([0, 1, 2, -1, 0.25, 1e-320, 1e-9, 1e9, 1e15, 1e308, 2**63, "", "screens", "phase", "ideal"])
ANYTHING = EDGES | st.recursive(
    st.booleans() | st.integers(-2, 40) | st.floats() | st.text(max_size=5) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
)
EDITS = st.lists(st.tuples(st.integers(0, 1999), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=4)


def with_keys(changes):
    content = setup(slm={"shape": [2, 3], "modulation": "phase"}, camera={"shape": [3, 5]})
    for name, value in changes.items():
        section, key = name.split(".")
        content[section][key] = value
    return content


def assert_gives_frames(backend):
    frames = sk.Bench(backend).acquire(np.ones((2, *backend.input_shape)))
    assert np.isfinite(frames).all()


@settings(max_examples=100)
@given(SOUND)
def test_every_sound_set_up_opens_with_its_values_and_gives_frames(tmp_path_factory, changes):
    backend = sk.open_backend(write_setup(tmp_path_factory.getbasetemp() / "sound.toml", with_keys(changes)))
    assert_gives_frames(backend)
    for name, value in changes.items():
        section, key = name.split(".")
        assert sk.describe(backend).setup[section][key] == value


@pytest.mark.parametrize("name", RANGES)
def test_a_number_out_of_range_or_of_the_wrong_kind_is_refused_by_its_key(name):
    least, most = RANGES[name]
    too_large = most * 1.01 if most < 1e300 else float("inf")
    for value in (least - 0.001, too_large, float("nan"), "much", [least]):
        with pytest.raises(ValueError, match=rf"^set-up: {re.escape(name)}: [^\n]+$"):
            sk.open_backend(with_keys({name: value}))


@settings(max_examples=300)
@given(st.sampled_from(KEYS), ANYTHING)
def test_any_value_gives_frames_or_one_line_that_names_its_key(name, value):
    try:
        backend = sk.open_backend(with_keys({name: value}))
    except ValueError as error:
        assert name.split(".")[1] in str(error)
        assert "\n" not in str(error)
    else:
        assert_gives_frames(backend)


def toml_content(data):
    try:
        return tomllib.loads(data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n"))
    except ValueError:
        return None


@settings(max_examples=300)
@given(st.sampled_from(PRESETS), EDITS)
def test_a_mangled_file_is_refused_in_one_line_only_if_its_content_changed(tmp_path_factory, preset, edits):
    data = bytearray(preset.read_bytes())
    for place, removed, added in edits:
        start = place % len(data)
        data[start : start + removed] = added
    path = tmp_path_factory.getbasetemp() / "mangled.toml"
    path.write_bytes(data)
    try:
        parse_setup(read_setup(path), path)
    except ValueError as error:
        assert toml_content(data) != toml_content(preset.read_bytes())
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)
    else:
        assert read_setup(path) == toml_content(data)
