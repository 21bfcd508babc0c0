"""The rig on a user's own drivers, where the light is the picture itself."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import specklekit as sk
from devices.rig.findings import settling_finding
from devices.rig.lag import BURST
from devices.rig.sensor import EXPOSURE_LAG
from devices.rig.stepped import Stepped

PATTERNS = np.random.default_rng(0).random((20, 3, 5)) < 0.5


class Panel:
    shape = (8, 12)
    levels = 256
    closed = False

    def __init__(self, settle_s=0.0):
        self.settle_s = settle_s
        self.history = [(0.0, np.zeros(self.shape))]

    def show(self, image):
        self.history.append((time.perf_counter() + self.settle_s, image))

    def glass(self):
        return next(image for ready, image in reversed(self.history) if ready <= time.perf_counter())

    def close(self):
        self.closed = True


class Eye:
    """Sees the panel pixel for pixel, ``lag`` frames late, through one reused buffer."""

    shape = (8, 12)
    bit_depth = 12

    def __init__(self, panel, lag=0, queued=0):
        self.panel = panel
        self.buffer = np.zeros(self.shape, np.uint16)
        self.line = deque([np.zeros(self.shape)] * lag)
        self.queued = queued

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
    panel = Panel()
    place = {"origin": [5, 2], "shape": [3, 5]}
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


@pytest.mark.usefixtures("no_wait_for_lag")
@pytest.mark.parametrize("lag", [7, 8, 12])
def test_a_lag_too_long_to_measure_is_a_fault(lag):
    panel = Panel()
    with (
        rig(panel, Eye(panel, lag), camera={"lag_frames": None}) as backend,
        pytest.raises(sk.DeviceError, match="late"),
    ):
        backend.acquire(PATTERNS)


def test_a_pixel_that_clipped_once_reads_as_saturated_in_the_average():
    eye = Eye(Panel())
    values = iter([(0, 0)] * EXPOSURE_LAG + [(1, 1), (2, 4095), (2, 1), (2, 1)])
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
    eye = Eye(panel)
    left = iter(range(EXPOSURE_LAG + 7))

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


class Meter(Eye):
    """A lit pixel counts tens of microseconds. An exposure takes hold ``late`` frames after it was set."""

    def __init__(self, panel, limits=(0, 1), raises=False, late=0):
        super().__init__(panel)
        self.limits = limits
        self.raises = raises
        self.exposures = deque([0.0] * late)

    def set_exposure(self, seconds):
        taken_s = float(np.clip(seconds, *self.limits))
        if self.raises and taken_s != seconds:
            raise RuntimeError("OutOfRangeException")
        self.exposure_s = taken_s
        return taken_s

    def expose(self):
        self.exposures.append(self.exposure_s)
        self.line.append((self.panel.glass() > 0) * min(round(self.exposures.popleft() * 1e5), 4095))


@pytest.mark.parametrize("raises", [False, True])
@pytest.mark.parametrize("limits", [(35e-6, 1.0), (178e-6, 0.2), (80e-6, 8.3e-3), (2e-3, 0.5)])
def test_the_range_of_exposures_is_found_out_and_respected(limits, raises):
    panel = Panel()
    with rig(panel, Meter(panel, limits, raises)) as backend:
        shortest, longest = backend.exposure_range_s
        assert limits[0] <= shortest < 1.03 * limits[0]
        assert limits[1] / 1.03 < longest <= limits[1]
        bench = sk.Bench(backend)
        for exposure_s in (None, shortest, longest):
            assert bench.acquire(PATTERNS, exposure_s).any()
        with pytest.raises(ValueError, match=r"choose camera\.exposure_s from"):
            bench.acquire(PATTERNS, 2 * limits[1])


def test_threads_get_their_own_frames_even_if_an_exposure_is_applied_late():
    panel = Panel()
    with rig(panel, Meter(panel, late=EXPOSURE_LAG)) as backend:
        bench = sk.Bench(backend)

        def job(number):
            patterns = np.roll(PATTERNS, number, axis=0)
            take = bench.expose if number % 2 else bench.acquire
            np.testing.assert_array_equal(take(patterns, number * 1e-5)[:, ::2, ::2], number * patterns)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(job, range(1, 13)))


@pytest.fixture
def no_wait_for_lag(monkeypatch):
    """These panels change at once."""
    monkeypatch.setattr("devices.rig.stepped._LAG_SETTLE_S", 0)


@pytest.mark.usefixtures("no_wait_for_lag")
def test_lag_that_was_measured_in_the_dark_is_measured_again():
    panel = Panel()
    eye = Eye(panel, lag=5)
    eye.read = lambda: 0 * Eye.read(eye)
    with rig(panel, eye, camera={"lag_frames": None}) as backend:
        assert not backend.acquire(PATTERNS).any()
        del eye.read
        np.testing.assert_array_equal(backend.acquire(PATTERNS)[:, ::2, ::2], 255 * PATTERNS)
        assert backend.lag_frames == 5


@pytest.mark.usefixtures("no_wait_for_lag")
@pytest.mark.parametrize("counts", [0.002, 0.02, 0.2, 2, 20])
def test_dim_light_is_never_taken_for_lag(counts):
    panel = Panel()
    eye = Eye(panel)
    generator = np.random.default_rng(0)
    eye.read = lambda: generator.poisson(counts * Eye.read(eye) / 255)
    for _ in range(10):
        with rig(panel, eye, camera={"lag_frames": None}) as backend:
            assert backend.lag_frames in ((0,) if counts == 20 else (0, BURST - 1))


@pytest.mark.usefixtures("no_wait_for_lag")
@pytest.mark.parametrize("lag_frames", [None, 0])
def test_a_frame_that_comes_after_its_time_out_shifts_no_pairing(lag_frames):
    def time_out():
        del eye.read
        raise sk.DeviceError("timed out")

    panel = Panel()
    eye = Eye(panel)
    with rig(panel, eye, camera={"lag_frames": lag_frames}) as backend:
        backend.acquire(PATTERNS)
        eye.read = time_out
        with pytest.raises(sk.DeviceError, match="timed out"):
            backend.acquire(PATTERNS)
        np.testing.assert_array_equal(backend.acquire(PATTERNS)[:, ::2, ::2], 255 * PATTERNS)


@pytest.mark.parametrize("slm", [{}, {"levels": 256}, {"grey_table": [0, 1]}])
def test_a_two_level_phase_panel_says_so(slm):
    panel = Panel()
    panel.levels = 2
    with rig(panel, Eye(panel), {"modulation": "phase"} | slm) as backend:
        assert backend.describe().levels == 2


@pytest.mark.usefixtures("no_wait_for_lag")
def test_the_settling_time_is_the_worst_of_many_trials(monkeypatch):
    """Like a monitor, this panel is often quick. It goes by the wait that the rig allows, so load cannot sway it."""
    monkeypatch.setattr("devices.rig.settling._SETTLED_S", 0)
    generator = np.random.default_rng(0)
    panel = Panel()
    eye = Eye(panel)

    def expose():
        is_new = len(panel.history) != eye.seen
        eye.seen = len(panel.history)
        too_early = is_new and backend.settle_s < generator.choice([0.001, 0.017], p=[0.85, 0.15])
        eye.line.append(panel.history[-2 if too_early else -1][1])

    eye.seen = 1
    eye.expose = expose
    with rig(panel, eye, {"settle_s": 0.017}) as backend:
        lag, _ = backend.self_test(None)
        assert (lag.passed, lag.value) == (True, 0)
        backend.settle_s = 0.006
        settling = settling_finding(backend, Stepped.settling_waits_s)
        assert (settling.passed, settling.value, settling.remedy) == (False, 0.02, "set slm.settle_s = 0.024")
        assert backend.settle_s == 0.006
