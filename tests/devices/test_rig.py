"""The rig on a user's own drivers, where the light is the picture itself."""

import time
from collections import deque

import numpy as np
import pytest

import specklekit as sk
from devices.rig.sensor import EXPOSURE_LAG

PATTERNS = np.random.default_rng(0).random((20, 3, 5)) < 0.5


class Panel:
    shape, levels, closed = (8, 12), 256, False

    def __init__(self, settle_s=0.0):
        self.settle_s, self.history = settle_s, [(0.0, np.zeros(self.shape))]

    def show(self, image):
        self.history.append((time.perf_counter() + self.settle_s, image))

    def glass(self):
        return next(image for ready, image in reversed(self.history) if ready <= time.perf_counter())

    def close(self):
        self.closed = True


class Eye:
    """Sees the panel pixel for pixel, ``lag`` frames late, through one reused buffer."""

    shape, bit_depth = (8, 12), 12

    def __init__(self, panel, lag=0, queued=0):
        self.panel, self.buffer = panel, np.zeros(self.shape, np.uint16)
        self.line, self.queued = deque([np.zeros(self.shape)] * lag), queued

    def set_exposure(self, seconds):
        return seconds

    def expose(self):
        self.line.append(self.panel.glass())

    def read(self):
        self.queued -= 1
        self.buffer[:] = self.line.popleft() + 999.0 * (self.queued >= 0)
        return self.buffer


def rig(panel, eye, slm=(), camera=()):
    slm = {"driver": panel, "shape": [3, 5], "settle_s": 0} | dict(slm)
    return sk.open_backend({"slm": slm, "camera": {"driver": eye, "shape": [6, 10], "lag_frames": 0} | dict(camera)})


def test_segments_grow_into_centred_macro_pixels_and_both_devices_close():
    panel = Panel()
    with rig(panel, Eye(panel)) as backend:
        np.testing.assert_array_equal(backend.acquire(PATTERNS), 255 * PATTERNS.repeat(2, 1).repeat(2, 2))
    assert panel.closed
    assert panel.glass().sum() == 4 * 255 * PATTERNS[-1].sum()


@pytest.mark.parametrize(
    ("slm", "pattern", "greys"),
    [
        ({"modulation": "amplitude"}, np.arange(15) / 255, np.arange(15)),
        ({"modulation": "amplitude", "grey_table": [9, 50, 200]}, [0, 0.2, 0.3, 0.7, 1] * 3, [9, 9, 50, 50, 200] * 3),
        ({"modulation": "phase"}, np.pi * np.array([0, 0.5, 1, 2, -0.5] * 3), [0, 64, 128, 0, 192] * 3),
        ({"modulation": "phase", "levels": 2}, np.pi * np.array([0, 0.4, 1, 2, -0.9] * 3), [0, 0, 128, 0, 128] * 3),
        ({"grey_table": [200, 7]}, [0, 1, 1] * 5, [200, 7, 7] * 5),
    ],
)
def test_values_go_through_the_grey_table_to_the_chosen_corner(slm, pattern, greys):
    panel, place = Panel(), {"origin": [5, 2], "shape": [3, 5]}
    with rig(panel, Eye(panel), slm | place | {"segment_px": [1, 1]}, place) as backend:
        np.testing.assert_array_equal(backend.acquire(np.reshape(pattern, (1, 3, 5))).ravel(), greys)


@pytest.mark.parametrize(("settle_s", "right"), [(0.02, True), (0, False)])
def test_a_frame_waits_for_its_own_pattern_to_settle(settle_s, right):
    panel = Panel(settle_s=0.02)
    with rig(panel, Eye(panel), {"settle_s": settle_s}) as backend:
        assert np.array_equal(backend.acquire(PATTERNS)[:, ::2, ::2] > 0, PATTERNS) == right


@pytest.mark.parametrize(("lag", "queued"), [(0, 0), (1, 0), (2, 0), (6, 0), (0, 3), (2, 3)])
def test_lag_is_found_and_cleared(lag, queued):
    panel = Panel()
    with rig(panel, Eye(panel, lag, queued), camera={"lag_frames": None}) as backend:
        np.testing.assert_array_equal(backend.acquire(PATTERNS)[:, ::2, ::2], 255 * PATTERNS)
        assert backend.lag_frames == lag


@pytest.mark.parametrize("lag", [7, 8, 12])
def test_a_lag_too_long_to_measure_is_a_fault(lag):
    panel = Panel()
    with (
        rig(panel, Eye(panel, lag), camera={"lag_frames": None}) as backend,
        pytest.raises(sk.DeviceError, match="late"),
    ):
        backend.acquire(PATTERNS)


def test_a_pixel_that_clipped_once_reads_as_saturated_in_the_average():
    eye, values = Eye(Panel()), iter([(0, 0)] * EXPOSURE_LAG + [(1, 1), (2, 4095), (2, 1), (2, 1)])
    eye.read = lambda: np.resize(np.array(next(values), np.uint16), eye.shape)
    with rig(Panel(), eye, camera={"average": 4}) as backend:
        frame = backend.acquire(PATTERNS[:1])[0]
    assert frame.dtype == np.float32
    assert set(frame.ravel()) == {1.75, 4095}


def test_values_in_the_top_of_their_words_are_refused_until_shifted():
    panel = Panel()
    eye = Eye(panel)
    eye.read = lambda: Eye.read(eye) * 256
    with rig(panel, eye) as backend, pytest.raises(ValueError, match="bit_shift = 4"):
        backend.acquire(PATTERNS)
    with rig(panel, eye, camera={"bit_shift": 4}) as backend:
        assert backend.acquire(PATTERNS).max() == 255 * 16


def test_a_wrong_shape_is_refused_before_anything_is_shown():
    panel = Panel()
    with rig(panel, Eye(panel)) as backend, pytest.raises(ValueError, match="shape"):
        backend.acquire(PATTERNS.swapaxes(1, 2))
    assert len(panel.history) == 1


def test_an_exposure_that_the_camera_ignores_is_a_fault():
    eye = Eye(Panel())
    eye.set_exposure = lambda seconds: 0.03
    with rig(Panel(), eye) as backend, pytest.raises(sk.DeviceError, match=r"set 0\.03 s"):
        backend.acquire(PATTERNS)


def test_the_slm_is_closed_when_the_camera_cannot_be_used():
    panel = Panel()
    with pytest.raises(ValueError, match="lacks shape"):
        rig(panel, object())
    assert panel.closed


def test_frames_taken_before_a_fault_are_kept(tmp_path):
    panel = Panel()
    eye, left = Eye(panel), iter(range(EXPOSURE_LAG + 7))

    def expose():
        if next(left, None) is None:
            raise sk.DeviceError("unplugged")
        Eye.expose(eye)

    eye.expose = expose
    with rig(panel, eye, camera={"exposure_s": 1e-3}) as backend, pytest.raises(sk.DeviceError):
        sk.record(backend, PATTERNS, tmp_path / "run.h5")
    with sk.Recording(tmp_path / "run.h5") as run:
        np.testing.assert_array_equal(run.frames[:][:, ::2, ::2], 255 * PATTERNS[:7])


def test_a_slow_disk_holds_the_camera_back_and_loses_nothing(tmp_path):
    panel = Panel()

    def slow(count):
        assert len(panel.history) <= count + 3
        time.sleep(0.005)

    with rig(panel, Eye(panel), camera={"exposure_s": 1e-3}) as backend:
        sk.record(backend, PATTERNS, tmp_path / "run.h5", progress=slow)
    with sk.Recording(tmp_path / "run.h5") as run:
        np.testing.assert_array_equal(run.frames[:][:, ::2, ::2], 255 * PATTERNS)
