"""Triggered sequences on devices that have the two protocols' members and no others.

The camera looks straight at the panel, and each pattern spells its own number, so any mispairing shows.
"""

import itertools
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import specklekit as sk
from devices.rig.pairing import pairing_fault
from devices.rig.sensor import EXPOSURE_LAG

EXPOSURE_S = 1e-4


def numbered(count, first=0):
    bits = np.arange(first, first + count)[:, None] >> np.arange(20) & 1
    return bits.reshape(count, 4, 5).astype(np.uint8)


def numbers_in(frames):
    return ((frames.reshape(len(frames), 20) > 0) @ (1 << np.arange(20))).tolist()


class Dmd:
    shape = (4, 5)
    levels = 2

    def __init__(self, camera, capacity=64):
        self.camera = camera
        self.capacity = capacity
        self.loads = []
        self.periods = []

    def show(self, image):
        raise AssertionError("a triggered rig only plays")

    def load(self, images):
        assert images.shape[1:] == self.shape
        assert 1 <= len(images) <= self.capacity
        self.images = images
        self.loads.append(len(images))

    def play(self, period_s):
        self.periods.append(period_s)
        for number, image in enumerate(self.images):
            self.camera.pulse(image, number * period_s)


class Eye:
    """A lit pixel counts the microseconds of its exposure. ``mishaps`` maps a pulse's number to what befalls it."""

    shape = (4, 5)
    bit_depth = 12

    def __init__(self, mishaps=(), counters=None, busy_s=0.0, exposure_lag=0):
        self.mishaps = dict(mishaps)
        self.counters = counters or itertools.count(1)
        self.busy_s = busy_s
        self.exposures = deque([0.0] * exposure_lag)
        self.pulses = 0
        self.armed = False
        self.queue = deque()
        self.on_its_way = []
        self.buffer = np.zeros(self.shape, np.uint16)

    def set_exposure(self, seconds):
        self.exposure_s = seconds
        return seconds

    def arm(self, count):
        self.armed = True
        self.free_at = 0.0

    def disarm(self):
        self.armed = False

    def pulse(self, image, moment_s):
        assert self.armed
        mishap = self.mishaps.get(self.pulses)
        self.pulses += 1
        if mishap == "unplugged":
            raise sk.DeviceError("unplugged")
        if moment_s == 0:  # a frame that was late for its own load comes at the head of the next
            self.queue.extend(self.on_its_way)
            self.on_its_way.clear()
        if mishap == "ignored" or moment_s < self.free_at:
            return
        self.free_at = moment_s + self.busy_s
        for _ in range(2 if mishap == "doubled" else 1):
            self.exposures.append(self.exposure_s)
            frame = image[:4, :5] * np.uint16(round(self.exposures.popleft() * 1e6)), next(self.counters)
            if mishap != "lost":
                (self.on_its_way if mishap == "late" else self.queue).append(frame)

    def fetch(self, timeout_s):
        if not self.queue:
            return None
        self.buffer[:], counter = self.queue.popleft()
        return self.buffer, counter


def rig(eye, dmd=None, slm=(), **camera):
    slm = {"driver": dmd or Dmd(eye), "shape": [4, 5]} | dict(slm)
    camera = {"driver": eye, "shape": [4, 5], "trigger": "hardware", "exposure_s": EXPOSURE_S} | camera
    return sk.open_backend({"slm": slm, "camera": camera})


def test_blocks_are_whole_loads_played_at_the_pace_of_the_exposure():
    with rig(Eye()) as backend:
        blocks = list(backend.stream(numbered(200), start=5))
    assert [len(block.frames) for block in blocks] == [64, 64, 64, 3]
    assert numbers_in(np.concatenate([block.frames for block in blocks])) == list(range(5, 200))
    assert backend.slm.loads[1:] == [64, 64, 64, 3]  # after the one that lets the exposure take hold
    assert all(EXPOSURE_S < period < 1.2 * EXPOSURE_S for period in backend.slm.periods)
    assert (np.diff(np.concatenate([block.timestamps for block in blocks])) > 0).all()


def test_the_period_has_room_for_settling_and_for_the_stated_frame_time():
    for keys, least_s in (({"slm": {"settle_s": 0.002}}, 0.002 + EXPOSURE_S), ({"frame_time_s": 0.004}, 0.004)):
        with rig(Eye(), **keys) as backend:
            backend.acquire(numbered(3))
        assert least_s <= backend.slm.periods[-1] < 1.1 * least_s


@pytest.mark.parametrize("mishap", ["lost", "ignored", "late", "doubled"])
def test_a_mishap_at_any_place_of_a_load_spoils_no_pairing(mishap):
    for pulse in range(30):
        eye = Eye({pulse: mishap})
        with rig(eye, Dmd(eye, capacity=9)) as backend:
            assert numbers_in(backend.acquire(numbered(27))) == list(range(27))


@pytest.mark.parametrize("stray_at", [10, 30])
def test_a_lost_frame_and_a_stray_one_do_not_cancel(stray_at):
    with rig(Eye({20: "lost", stray_at: "doubled"})) as backend:
        assert numbers_in(backend.acquire(numbered(64))) == list(range(64))


def test_an_old_frame_does_not_stand_in_for_an_ignored_pulse():
    with rig(eye := Eye({20: "ignored"})) as backend:
        backend.acquire(numbered(1))
        eye.queue.append((np.zeros(eye.shape), next(eye.counters)))
        assert numbers_in(backend.acquire(numbered(30, first=1))) == list(range(1, 31))


def test_100000_frames_with_one_in_5000_lost_or_ignored():
    generator = np.random.default_rng(0)
    pulses = generator.choice(200_000, 40, replace=False).tolist()
    mishaps = zip(pulses, itertools.cycle(["lost", "ignored"]), strict=False)
    eye = Eye(mishaps, counters=(count % 65535 + 1 for count in itertools.count(40_000)))
    with rig(eye, Dmd(eye, capacity=10_000)) as backend:
        frames = sk.Bench(backend).expose(numbered(100_000))
    assert numbers_in(frames) == list(range(100_000))
    assert eye.pulses > 120_000


@pytest.mark.parametrize(
    ("counters", "whole"),
    [
        ([65534, 65535, 1, 2], True),
        ([254, 255, 0, 1], True),
        ([2**64 - 2, 2**64 - 1, 0, 1], True),
        ([32766, 32767, -32768, -32767], True),
        ([0, 0, 0, 0], True),
        ([7, 8, 10, 11], False),
        ([7, 9, 8, 10], False),
        ([7, 7, 7, 7], False),
        ([65534, 65535, 2, 3], False),
        ([0, 1, 1, 2], False),
        ([1, 2, 3], False),
        ([1, 2, 3, 4, 5], False),
    ],
)
def test_counters_may_start_anywhere_and_wrap_but_not_skip(counters, whole):
    assert (pairing_fault(counters, 4) is None) == whole


@pytest.mark.parametrize("busy_s", [1.3e-4, 5e-4, 2e-2])
def test_the_pace_of_a_camera_that_does_not_state_it_is_found(busy_s):
    with rig(Eye(busy_s=busy_s)) as backend:
        assert numbers_in(backend.acquire(numbered(1000))) == list(range(1000))
    assert busy_s <= backend.slm.periods[-1] < 1.06 * busy_s


def test_many_chance_losses_do_not_slow_the_pace():
    with rig(Eye(dict.fromkeys(range(0, 20_000, 17), "ignored"))) as backend:
        assert numbers_in(backend.acquire(numbered(1000))) == list(range(1000))
    assert max(backend.slm.periods) < 1.2 * EXPOSURE_S


def test_one_picture_may_be_unlucky_several_times():
    with rig(Eye(dict.fromkeys(range(8, 13), "lost"))) as backend:
        assert numbers_in(backend.acquire(numbered(1, first=5))) == [5]


@pytest.mark.parametrize(("mishap", "message"), [("ignored", "check the wire"), ("doubled", "20 loads in a row")])
def test_a_pair_that_never_agrees_is_a_fault(mishap, message):
    with rig(eye := Eye(dict.fromkeys(range(10_000), mishap))) as backend, pytest.raises(sk.DeviceError, match=message):
        backend.acquire(numbered(100))
    assert not eye.armed


def test_devices_that_cannot_play_sequences_are_refused_by_name():
    class Still:
        shape = (4, 5)
        levels = 2

    with pytest.raises(ValueError, match=r"Still lacks capacity, load, play, which camera\.trigger"):
        rig(Eye(), Still())


def test_a_run_that_was_cut_off_resumes(tmp_path):
    patterns = np.random.default_rng(0).random((300, 4, 5)) < 0.5
    with rig(Eye({200: "unplugged"})) as backend, pytest.raises(sk.DeviceError, match="unplugged"):
        sk.record(backend, patterns, tmp_path / "run.h5")
    with rig(Eye()) as backend:
        assert 0 < sk.record(backend, patterns, tmp_path / "run.h5", resume=True) < 300
    with sk.Recording(tmp_path / "run.h5") as run:
        np.testing.assert_array_equal(run.frames[:], 100 * patterns)


def test_averages_pair_too():
    with rig(eye := Eye({70: "lost"}), average=3) as backend:
        frames = backend.acquire(numbered(100))
    assert frames.dtype == np.float32
    np.testing.assert_array_equal(frames, 100 * numbered(100))
    assert eye.pulses > 300


def test_threads_get_their_own_frames_at_their_own_exposure():
    eye = Eye(dict.fromkeys(range(50, 20_000, 301), "lost"), exposure_lag=EXPOSURE_LAG)
    with rig(eye, Dmd(eye, capacity=16)) as backend:
        bench = sk.Bench(backend)

        def job(number):
            patterns = numbered(100, first=1000 * number)
            microseconds = 20 + number
            take = bench.expose if number % 2 else bench.acquire
            np.testing.assert_array_equal(take(patterns, microseconds / 1e6), microseconds * patterns)
            assert bench.describe(microseconds / 1e6).exposure_s == microseconds / 1e6

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(job, range(24)))
        assert backend.exposure_s == EXPOSURE_S


def test_large_pictures_take_flat_memory_and_are_not_redrawn_while_they_play():
    eye = Eye()
    dmd = Dmd(eye, capacity=40)
    dmd.shape = (768, 1024)
    tracemalloc.start()
    with rig(eye, dmd, slm={"segment_px": [1, 1], "origin": [0, 0]}) as backend:
        assert numbers_in(backend.acquire(numbered(600))) == list(range(600))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2.5 * 40 * 768 * 1024


def test_raw_greys_set_the_table_aside_for_a_while():
    eye = Eye()
    dmd = Dmd(eye)
    dmd.levels = 8
    phases = np.resize(np.arange(8) * np.pi / 4, (1, 4, 5))
    with rig(eye, dmd, slm={"modulation": "phase", "grey_table": [1, 5]}) as backend:
        with backend.raw_greys() as greys:
            assert (greys, backend.describe().levels, backend.describe().grey_table) == (8, 8, None)
            np.testing.assert_array_equal(backend.acquire(phases), 100 * np.resize(np.arange(8), (1, 4, 5)))
        assert set(backend.acquire(phases).ravel()) == {100, 500}
        assert (backend.describe().levels, backend.describe().grey_table) == (2, (1, 5))


def test_the_gate_and_the_doctor_pass_on_the_emulated_pair():
    content = {"slm": {"shape": [6, 9]}, "camera": {"shape": [32, 64], "trigger": "hardware"}}
    with sk.emulate(content, lost_rate=5e-4, ignored_rate=5e-4) as (setup, bench), sk.open_backend(setup) as backend:
        report = sk.check_rank(backend)
        findings = {finding.name: finding for finding in backend.self_test(8e-5)}
    assert (report.rank, report.passed) == (729, True)
    assert bench.pair.lost + bench.pair.ignored > 0
    assert (findings["camera lag"].value, findings["settling"].value) == (0, 0)
    assert findings["link"].value > 0


def test_the_emulator_refuses_what_its_devices_lack():
    content = {"slm": {"shape": [6, 9]}, "camera": {"shape": [8, 8], "trigger": "hardware"}}
    with (
        pytest.raises(ValueError, match="with a trigger: unknown key 'stale_frames'"),
        sk.emulate(content, stale_frames=1),
    ):
        pass
    with sk.emulate(content) as (setup, _):
        pass
    with pytest.raises(sk.DeviceError, match="no emulator serves"):
        sk.open_backend(setup)
