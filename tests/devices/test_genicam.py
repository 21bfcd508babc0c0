"""The pylon driver on pylon's camera emulator, and the genicam driver on the producer that comes with harvesters.

No test may search a network: only the emulator's transport layer and that one producer are ever opened.
"""

import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import specklekit as sk
from devices.drivers.genicam.camera import GenICamCamera
from devices.drivers.genicam.features import Features
from devices.drivers.genicam.pylon import PylonSettings, PylonTransport
from devices.rig.grid import Grid

PICTURES = np.random.default_rng(0).integers(256, size=(12, 40, 64), dtype=np.uint8)


class Panel:
    """pylon's emulator has no wire, so this gives its pulses by software."""

    shape = (2, 2)
    levels = 2
    capacity = 12

    def show(self, image):
        pass

    def load(self, images):
        self.count = len(images)

    def play(self, period_s):
        for _ in range(self.count):
            self.camera.WaitForFrameTriggerReady(5000)
            self.camera.ExecuteSoftwareTrigger()


def rig(**camera):
    slm = {"driver": Panel(), "shape": [2, 2], "settle_s": 0}
    return sk.open_backend({"slm": slm, "camera": {"shape": [7, 9], "origin": [3, 5], "lag_frames": 0} | camera})


@pytest.fixture
def pylon(monkeypatch, tmp_path):
    """Opens a rig whose camera gives `PICTURES` in turn, and returns it with pypylon's own camera."""
    pytest.importorskip("pypylon", reason="needs the pylon extra")
    monkeypatch.setenv("PYLON_CAMEMU", "1")
    for number, picture in enumerate(PICTURES):
        Image.fromarray(picture).save(tmp_path / f"{number:02}.png")

    def opened(**keys):
        backend = rig(driver="pylon", transport="emulator", **keys)
        camera = backend.slm.camera = backend.camera._transport.camera
        camera.TestImageSelector.Value = "Off"
        camera.ImageFileMode.Value = "On"
        camera.ImageFilename.Value = str(tmp_path)
        return backend, camera

    return opened


def numbers_of(frames):
    """Which picture each frame is the exact region of."""
    regions = [picture[3:10, 5:14].tobytes() for picture in PICTURES]
    return [regions.index(frame.tobytes()) for frame in frames]


def test_pylon_gives_each_trigger_its_own_cropped_frame(pylon):
    backend, camera = pylon()
    with backend:
        numbers = numbers_of(backend.acquire(np.ones((20, 2, 2))))
        assert (camera.Height.Value, camera.Width.Value) == (7, 9)
    assert set(np.diff(numbers) % 12) == {1}
    assert not camera.IsOpen()


def test_pylon_gives_twelve_bits_and_reads_exposure_and_gain_back(pylon, tmp_path):
    counts = np.random.default_rng(1).integers(4096, size=(40, 64), dtype=np.uint16)
    for file in tmp_path.glob("*.png"):
        Image.fromarray(counts << 4).save(file)
    backend, camera = pylon(pixel_format="Mono12", gain_db=6, exposure_s=2.5e-4)
    with backend:
        about = sk.describe(backend)
        assert (about.bit_depth, about.exposure_s, about.gain_db) == (12, 2.5e-4, pytest.approx(6, abs=0.1))
        assert (camera.PixelFormat.Value, camera.ExposureTime.Value) == ("Mono12", 250)
        assert backend.exposure_range_s == (camera.ExposureTime.Min / 1e6, 1.0)
        np.testing.assert_array_equal(backend.acquire(np.ones((1, 2, 2)))[0], counts[3:10, 5:14])


@pytest.mark.usefixtures("pylon")
def test_the_deepest_format_is_the_default():
    settings = PylonSettings(driver="pylon", transport="emulator", shape=(8, 8))
    with closing(GenICamCamera(PylonTransport(settings), settings)) as camera:
        assert camera.bit_depth == 12


def test_automatic_controls_and_gamma_are_turned_off(pylon):
    backend, camera = pylon()
    with backend:
        camera.ExposureAuto.Value = "Continuous"
        camera.GainAuto.Value = "Continuous"
        camera.Gamma.Value = 0.45
        Features(backend.camera._transport.node).make_linear()
        assert (camera.ExposureAuto.Value, camera.GainAuto.Value, camera.Gamma.Value) == ("Off", "Off", 1)


@pytest.mark.parametrize("trigger", ["software", "hardware"])
def test_a_failed_grab_is_taken_again(pylon, trigger):
    backend, camera = pylon(trigger=trigger, trigger_line="Software", timeout_s=1.5, exposure_s=1e-4)
    with backend:
        backend.acquire(np.ones((1, 2, 2)))
        camera.ForceFailedBufferCount.Value = 1
        camera.ForceFailedBuffer.Execute()
        frames = backend.acquire(np.ones((12, 2, 2)))
    assert len(numbers_of(frames)) == 12
    assert len(set(numbers_of(frames))) >= 6


def test_a_line_with_no_pulses_is_named(pylon):
    backend, camera = pylon(trigger="hardware", trigger_line="Line2", trigger_edge="falling", exposure_s=1e-4)
    backend.slm.play = lambda period_s: None
    backend.settle_s = 5e-5
    with backend:
        with pytest.raises(sk.DeviceError, match="check the wire"):
            backend.acquire(np.ones((1, 2, 2)))
        chosen = [camera.TriggerSelector, camera.TriggerMode, camera.TriggerSource, camera.TriggerActivation]
        assert [node.Value for node in chosen] == ["FrameStart", "On", "Line2", "FallingEdge"]
        assert camera.TriggerDelay.Value == pytest.approx(50)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"serial": "123"}, r"set camera\.serial to one of .*0815-0000"),
        ({"trigger": "hardware", "trigger_line": "Line9"}, "TriggerSource cannot be Line9"),
        ({"pixel_format": "Mono14"}, "PixelFormat cannot be Mono14"),
        ({"gain_db": 60}, "gain of 60 dB, and set 48"),
    ],
)
def test_what_the_pylon_camera_lacks_is_named(pylon, keys, message):
    with pytest.raises(sk.DeviceError, match=message):
        pylon(**keys)


@pytest.fixture
def viky(monkeypatch):
    """It has no trigger, no exposure and no offsets, and draws a moving ball."""
    pytest.importorskip("harvesters", reason="needs the genicam extra")
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(Path(pytest.importorskip("genicam").__file__).parent))
    return {"driver": "genicam", "serial": "0", "exposure_s": 0.01, "shape": [700, 790]}


def test_a_gentl_camera_that_runs_free_gives_fresh_frames(viky):
    with rig(**viky) as backend:
        frames = backend.acquire(np.ones((2, 2, 2)))
        assert (frames.shape, frames.dtype, sk.describe(backend).exposure_s) == ((2, 700, 790), np.uint8, 0.01)
        assert frames[0].std() > 0


def test_a_gentl_cameras_counter_shows_the_frames_that_a_stall_lost(viky):
    with rig(**viky) as backend:
        camera = backend.camera
        camera.arm(2)
        time.sleep(0.5)
        counters = [camera.fetch(5)[1] for _ in range(6)]
        camera.disarm()
    assert np.diff(counters)[0] == 1
    assert np.diff(counters).max() > 1


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"exposure_s": None}, sk.DeviceError, "no feature ExposureTime"),
        ({"trigger": "hardware"}, sk.DeviceError, "no feature TriggerSource"),
        ({"serial": None}, sk.DeviceError, r"set camera\.serial"),
        ({"producer": "/tmp/other.cti"}, ValueError, r"must be one of the files .*viky\.cti"),
    ],
)
def test_what_the_gentl_camera_lacks_is_named(viky, keys, error, message):
    with pytest.raises(error, match=message):
        rig(**viky | keys)


def test_a_window_keeps_the_sensors_steps_and_holds_its_region():
    generator = np.random.default_rng(0)
    sensor = (96, 128)
    for _ in range(200):
        shape = tuple(generator.integers(1, sensor))
        region = Grid(shape, (1, 1), tuple(generator.integers(np.subtract(sensor, shape) + 1)))
        window = region.widened(sensor, step=(2, 16), least=(8, 40))
        assert window.holds(region)
        assert Grid(sensor, (1, 1), (0, 0)).holds(window)
        assert not (np.array([window.shape, window.origin]) % (2, 16)).any()
        assert (np.array(window.shape) >= (8, 40)).all()
