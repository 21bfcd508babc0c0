"""The monitor SLM on a real X server, and the slmsuite bridge on Micro-Manager's demo camera."""

import os
import struct
import subprocess
import sys
import time
from collections import deque
from types import SimpleNamespace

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
            shape = (200, 321)
            bit_depth = 8
            set_exposure = float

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


def test_the_window_answers_the_desktop_while_a_pattern_is_held(screen):
    import pygame

    slm = {"driver": "monitor", "display": 0, "shape": [2, 2], "settle_s": 0}
    with sk.open_backend({"slm": slm, "camera": screen}):
        pygame.event.post(pygame.event.Event(pygame.USEREVENT))
        deadline = time.monotonic() + 30
        while pygame.event.peek(pygame.USEREVENT, pump=False):
            assert time.monotonic() < deadline
            time.sleep(0.02)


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


def test_the_bridge_drives_an_slm_and_reads_micro_managers_demo_camera(suite, tmp_path, capfd):
    greys = np.array([[0, 1, 2], [64, 128, 255]])
    suite["camera"]["lag_frames"] = 0  # the demo camera's picture moves by itself
    with sk.open_backend(suite) as backend:
        sk.record(backend, greys[None] * 2 * np.pi / 256, tmp_path / "run.h5")
        np.testing.assert_array_equal(backend.slm.device.display, greys.repeat(4, 0).repeat(4, 1))
        core = backend.camera.device.cam
        wanted, exposure_ms, bits = core.getImage()[5:45, 9:69], core.getExposure(), core.getImageBitDepth()
        assert core.getImage().shape == (64, 256)  # of 512 x 512
    with sk.Recording(tmp_path / "run.h5") as run:
        np.testing.assert_array_equal(run.frames[0], wanted)
        assert wanted.std() > 0
        assert not capfd.readouterr().out  # which belongs to --json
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


@pytest.mark.parametrize(
    ("kind", "device"),
    [
        ("camera", "pylablib.PyLabLib"),
        ("camera", "webcam.Webcam"),
        ("camera", "xenics.Cheetah640"),
        ("slm", "texasinstruments.PLM"),
    ],
)
def test_a_class_that_cannot_work_is_refused_by_name(suite, kind, device):
    suite[kind]["device"] = device
    with pytest.raises(ValueError, match=f"{device} cannot be used: it"):
        sk.open_backend(suite)


@pytest.fixture
def queued(suite, monkeypatch):
    """A camera like slmsuite's ThorCam: each capture triggers, and takes the oldest frame that has arrived."""
    from slmsuite.hardware.cameras import camera, template

    bench = SimpleNamespace(shape=(8, 12), levels=256, image=np.zeros((8, 12)), delays_s=deque())
    bench.show = lambda image: vars(bench).update(image=image)

    class Queued(camera.Camera):
        def __init__(self):
            self.queue = deque()
            self.seconds = 0.01
            super().__init__((12, 8), bitdepth=8, name="queued")

        def _get_exposure_hw(self):
            return self.seconds

        def _set_exposure_hw(self, exposure_s):
            if exposure_s < 35e-6:
                raise RuntimeError("out of range")
            self.seconds = exposure_s

        def _get_image_hw(self, timeout_s=1):
            self.queue.append(bench.image.astype(np.uint8))
            if bench.delays_s and bench.delays_s.popleft() > timeout_s:
                raise RuntimeError("timed out waiting for a frame")
            return self.queue.popleft()

        def close(self):
            pass

    monkeypatch.setattr(template, "Queued", Queued, raising=False)
    keys = {"driver": "slmsuite", "device": "template.Queued", "shape": [8, 12], "lag_frames": 0, "exposure_s": 0.002}
    with sk.open_backend({"slm": {"driver": bench, "shape": [8, 12], "settle_s": 0}, "camera": keys}) as backend:
        yield backend, bench.delays_s


def test_a_late_frame_is_waited_for_or_else_thrown_away_with_its_connection(queued):
    backend, delays_s = queued
    patterns = np.random.default_rng(0).random((20, 8, 12)) < 0.5
    delays_s.extend([0] * 10 + [1.3])
    np.testing.assert_array_equal(backend.acquire(patterns), 255 * patterns)
    delays_s.append(60)
    with pytest.raises(sk.DeviceError, match="timed out"):
        backend.acquire(patterns)
    np.testing.assert_array_equal(backend.acquire(patterns), 255 * patterns)
    assert (backend.lag_frames, backend.camera.device.seconds) == (0, 0.002)


def test_the_range_of_a_class_that_states_none_is_found(queued):
    backend, _ = queued
    assert 35e-6 <= backend.exposure_range_s[0] < 36e-6


def test_slmsuites_basler_gets_the_defaults_that_it_skips(suite, monkeypatch):
    """slmsuite gets only the transport layer of the emulator, so that it searches no network."""
    pylon = pytest.importorskip("pypylon.pylon", reason="needs the pylon extra")
    from slmsuite.hardware.cameras.basler import Basler

    construct = Basler.__init__

    def left_on_automatic(self, **options):
        construct(self, **options)
        self.cam.GainAuto.Value = "Continuous"
        self.cam.ExposureAuto.Value = "Continuous"

    monkeypatch.setenv("PYLON_CAMEMU", "1")
    layer = pylon.TlFactory.GetInstance().CreateTl("BaslerCamEmu")
    assert layer is not None
    monkeypatch.setattr(Basler, "sdk", layer)
    monkeypatch.setattr(Basler, "__init__", left_on_automatic)
    suite["camera"] |= {"device": "basler.Basler", "options": {"serial": "0815-0000"}, "lag_frames": 0}
    with sk.open_backend(suite) as backend:
        camera = backend.camera.device.cam
        assert (camera.GainAuto.Value, camera.ExposureAuto.Value) == ("Off", "Off")
        assert backend.exposure_range_s[0] == camera.ExposureTime.Min / 1e6
        assert backend.acquire(np.zeros((2, 2, 3))).shape == (2, 40, 60)
