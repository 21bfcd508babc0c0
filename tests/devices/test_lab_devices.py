"""The monitor SLM on a real X server, and the slmsuite bridge on Micro-Manager's demo camera."""

import os
import struct
import subprocess
import sys

import numpy as np
import pytest

import specklekit as sk


@pytest.fixture
def screen(program, tmp_path, monkeypatch):
    """A camera that reads the X server's own frame buffer."""
    pytest.importorskip("pygame", reason="needs the monitor extra")
    read, write = os.pipe()
    options = f"-displayfd {write} -nolisten tcp -nocursor -noreset -screen 0 321x200x24 -fbdir".split()
    with subprocess.Popen([program("Xvfb"), *options, tmp_path], pass_fds=[write]) as server:
        os.close(write)
        with os.fdopen(read) as pipe:
            monkeypatch.setenv("DISPLAY", f":{pipe.readline().strip()}")
        monkeypatch.setenv("SDL_VIDEODRIVER", "x11")

        class Screen:
            shape, bit_depth, set_exposure = (200, 321), 8, float

            def expose(self):
                dump = (tmp_path / "Xvfb_screen0").read_bytes()
                header = struct.unpack_from(">25I", dump)
                self.colours = np.frombuffer(dump, np.uint8, offset=header[0] + 12 * header[19]).reshape(200, 321, 4)

            def read(self):
                assert (self.colours[..., :3] == self.colours[..., :1]).all()
                return self.colours[..., 0]

        yield {"driver": Screen(), "shape": [200, 321], "lag_frames": 0}
        server.terminate()


def test_the_monitor_is_pixel_exact(screen):
    greys = np.random.default_rng(0).integers(256, size=(5, 200, 321))
    slm = {"driver": "monitor", "display": 0, "shape": [200, 321], "modulation": "amplitude", "settle_s": 0.02}
    with sk.open_backend({"slm": slm, "camera": screen}) as backend:
        np.testing.assert_array_equal(backend.acquire(greys / 255), greys)
    with pytest.raises(sk.DeviceError, match="no display 1"):
        sk.open_backend({"slm": slm | {"display": 1}, "camera": screen})


def test_the_monitor_can_be_placed_by_position(screen):
    slm = {"driver": "monitor", "position": [20, 161], "resolution": [60, 90], "shape": [6, 9], "settle_s": 0.02}
    pattern, wanted = np.random.default_rng(0).random((1, 6, 9)) < 0.5, np.zeros((1, 200, 321))
    wanted[:, 20:80, 161:251] = 255 * pattern.repeat(10, 1).repeat(10, 2)
    with sk.open_backend({"slm": slm, "camera": screen}) as backend:
        np.testing.assert_array_equal(backend.acquire(pattern), wanted)


def test_no_display_or_no_extra_is_said_plainly(monkeypatch):
    pytest.importorskip("pygame", reason="needs the monitor extra")
    content = {"slm": {"driver": "monitor", "shape": [2, 2]}, "camera": {"driver": "openmv", "shape": [2, 2]}}
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    with pytest.raises(sk.DeviceError, match="there is no display"):
        sk.open_backend(content)
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(ValueError, match=r'pip install "specklekit\[monitor\]"'):
        sk.open_backend(content)


@pytest.fixture
def suite():
    pytest.importorskip("slmsuite", reason="needs the slmsuite extra")
    pytest.importorskip("pymmcore", reason="needs pymmcore")
    adapters = pytest.importorskip("mm_test_adapters", reason="needs Micro-Manager's demo devices")
    slm = {"device": "simulated.SimulatedSLM", "options": {"resolution": [12, 8]}, "shape": [2, 3], "settle_s": 0}
    options = {"config": "MMConfig_demo.cfg", "path": str(adapters.device_adapter_path())}
    camera = {"device": "mmcore.MMCore", "options": options, "shape": [40, 60], "origin": [5, 9], "exposure_s": 0.004}
    return {"slm": slm | {"driver": "slmsuite", "modulation": "phase"}, "camera": camera | {"driver": "slmsuite"}}


def test_the_bridge_drives_an_slm_and_reads_micro_managers_demo_camera(suite, tmp_path):
    greys = np.array([[0, 1, 2], [64, 128, 255]])
    suite["camera"]["lag_frames"] = 0  # the demo camera's picture moves by itself
    with sk.open_backend(suite) as backend:
        sk.record(backend, greys[None] * 2 * np.pi / 256, tmp_path / "run.h5")
        np.testing.assert_array_equal(backend.slm.device.display, greys.repeat(4, 0).repeat(4, 1))
        core = backend.camera.device.cam
        wanted, exposure_ms, bits = core.getImage()[5:45, 9:69], core.getExposure(), core.getImageBitDepth()
    with sk.Recording(tmp_path / "run.h5") as run:
        np.testing.assert_array_equal(run.frames[0], wanted)
        assert wanted.std() > 0
        assert (exposure_ms, run.description.exposure_s, run.description.bit_depth) == (4, 0.004, bits)


@pytest.mark.parametrize("device", ["os.system", "slm.os", "slm.SLM", "simulated.np", "__init__.x", "..remote.Server"])
def test_a_set_up_can_name_nothing_but_slmsuites_devices(suite, device):
    suite["slm"]["device"] = device
    with pytest.raises(ValueError, match=r"slmsuite|slm\.device"):
        sk.open_backend(suite)


def test_a_device_that_will_not_open_is_a_device_fault(suite):
    suite["camera"]["options"]["config"] = "absent.cfg"
    with pytest.raises(sk.DeviceError, match="MMCore failed"):
        sk.open_backend(suite)
