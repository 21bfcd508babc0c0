"""Drivers from a lab's own file or package. docs/own-driver.md runs one through ``--plugin`` and ``calibrate all``."""

import pytest

import specklekit as sk
from optics import registry

PLUGIN = """
import numpy as np
import specklekit as sk

class Devices:
    shape = (4, 4)
    levels = 256
    bit_depth = 8
    image = np.zeros(shape)
    set_exposure = float

    def __init__(self, offset=0):
        self.offset = offset

    def show(self, image):
        Devices.image = image // 2

    def expose(self):
        self.frame = Devices.image + self.offset

    def read(self):
        return self.frame

class PanelKeys(sk.SLMSettings):
    def open(self):
        return Devices()

class CameraKeys(sk.CameraSettings):
    test_offset: int = 0

    def open(self):
        return Devices(self.test_offset)

sk.register_driver("Installed", PanelKeys)
sk.register_driver("Installed", CameraKeys)
"""


def test_an_installed_packages_driver_opens_with_its_own_keys(tmp_path, monkeypatch):
    (tmp_path / "installed_driver.py").write_text(PLUGIN)
    package = tmp_path / "installed_driver-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: installed-driver\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[specklekit.plugins]\nlab = installed_driver\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry._import_installed_plugins.cache_clear()

    slm = {"driver": "installed", "shape": [1, 1], "settle_s": 0}
    camera = {"driver": "INSTALLED", "shape": [4, 4], "lag_frames": 0, "test_offset": 3}
    with sk.open_backend({"slm": slm, "camera": camera}) as backend:
        assert set(backend.acquire([[[1]]]).ravel()) == {130}
        resolved = sk.describe(backend).setup
    with sk.open_backend(resolved) as backend:
        assert set(backend.acquire([[[0]]]).ravel()) == {3}
    with sk.open_backend({"slm": slm | {"driver": "simulated"}, "camera": camera | {"driver": "simulated"}}) as backend:
        assert backend.bit_depth == 12
    with pytest.raises(ValueError, match="did you mean 'test_offset'"):
        sk.open_backend({"slm": slm, "camera": camera | {"test_ofset": 1}})


def test_what_cannot_be_a_driver_is_refused():
    class Closed(sk.SLMSettings):
        pass

    class Opens(sk.SLMSettings):
        def open(self):
            return None

    for name, settings, message in [
        ("mine", object(), "subclass of SLMSettings or CameraSettings"),
        ("mine", Closed, "needs a method open"),
        ("Simulated", Opens, "specklekit's own"),
    ]:
        with pytest.raises(ValueError, match=message):
            sk.register_driver(name, settings)
    with pytest.raises(ValueError, match="needs --plugin"):
        sk.open_backend({"slm": {"driver": "mine", "shape": [1, 1]}, "camera": {"shape": [1, 1]}})
