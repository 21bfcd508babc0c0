"""The rig beside what its devices allow: serial links, and triggered sequences."""

import itertools
import math
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tomli_w
from measure import Row, compare, seconds

import specklekit as sk

EXPOSURE_S = 0.001
FRAME_TIME_S = 1 / 2000
UPLOAD_BYTES_PER_S = 4e8
PICTURE_BYTES = 1024 * 768 / 8


@contextmanager
def emulated(slm, camera, *options):
    """The emulator runs in another process, so that this one's processor time is the host's alone."""
    with tempfile.TemporaryDirectory() as name:
        source = Path(name, "setup.toml")
        written = Path(name, "rig.toml")
        source.write_text(tomli_w.dumps({"slm": slm, "camera": camera}))
        command = [sys.executable, "-m", "specklekit", "emulate", source, "--write-setup", written, *options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as emulator:
            try:
                while not written.exists() and emulator.poll() is None:
                    time.sleep(0.05)
                with sk.open_backend(written) as backend:
                    backend.acquire(np.zeros((2, *backend.input_shape)))
                    yield backend
            finally:
                emulator.terminate()


def recorded(backend, patterns):
    """Seconds for each frame: of the whole call, between the frames' timestamps, and of processor time."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        began_processor = time.process_time()
        sk.record(backend, patterns, Path(folder, "run.h5"))
        wall_s = (time.perf_counter() - began) / len(patterns)
        processor_s = (time.process_time() - began_processor) / len(patterns)
        with sk.Recording(Path(folder, "run.h5")) as run:
            return wall_s, np.diff(run.timestamps).mean(), processor_s


def random_patterns(backend, count, lit=0.5):
    return np.random.default_rng(0).random((count, *backend.input_shape)) < lit


def serial_rows():
    fixed = {"exposure_s": EXPOSURE_S, "lag_frames": 0}
    for rate in (11_500, 92_000):
        for segments, pixels, settle_s in (([6, 9], [32, 64], 0.0), ([32, 32], [16, 32], 0.05)):
            upload_s = math.ceil(math.prod(segments) / 8) / rate
            download_s = math.prod(pixels) / rate
            limit_s = EXPOSURE_S + max(upload_s + settle_s, download_s)
            slm = {"shape": segments, "settle_s": settle_s}
            with emulated(slm, {"shape": pixels} | fixed, "--bytes-per-s", str(rate)) as backend:
                _, took_s, _ = recorded(backend, random_patterns(backend, round(5 / limit_s), lit=0.05))
            name = f"Rig at {rate / 1e3:g} kB/s, {math.prod(segments)} → {math.prod(pixels)}, settling {settle_s:g} s"
            yield compare(f"{name}, a frame", took_s, limit=("link rate", limit_s), share=0.9)
    with emulated({"shape": [6, 9]}, {"shape": [32, 64]} | fixed) as backend:
        _, _, host_s = recorded(backend, random_patterns(backend, 3000, lit=0.05))
    yield Row("Host's processor time, unthrottled", f"{seconds(host_s)} a frame", target="1 ms", met=host_s < 1e-3)


class InstantPair:
    """An SLM and a camera in one, which take no time. A frame is its own picture on a background, with noise."""

    shape = (32, 32)
    levels = 2
    capacity = 1000
    bit_depth = 12
    set_exposure = float

    def __init__(self, mishap_rate=0.0):
        self.random = np.random.default_rng(0)
        self.noise = self.random.poisson(100, (2 * self.capacity, *self.shape)).astype(np.uint16)
        self.mishap_rate = mishap_rate
        self.mishaps = 0
        self.counters = (count % 65535 + 1 for count in itertools.count())
        self.queue = deque()

    def load(self, images):
        self.images = images

    def play(self, period_s):
        noise = self.noise[self.random.choice(len(self.noise), len(self.images), replace=False)]
        for frame, chance in zip(self.images * np.uint16(2000) + noise, self.random.random(len(noise)), strict=True):
            if chance >= self.mishap_rate:
                self.queue.append((frame, next(self.counters)))
                continue
            self.mishaps += 1
            if self.mishaps % 2:  # lost after it was counted. The others are pulses that were ignored
                next(self.counters)

    def arm(self, count):
        pass

    def fetch(self, timeout_s):
        return self.queue.popleft() if self.queue else None

    def disarm(self):
        self.queue.clear()

    def rig(self):
        camera = {"driver": self, "shape": self.shape, "trigger": "hardware", "exposure_s": 1e-4}
        return sk.open_backend({"slm": {"driver": self, "shape": self.shape}, "camera": camera})


def instant_rows():
    with InstantPair().rig() as backend:
        patterns = random_patterns(backend, 100_000)
        wall_s, _, _ = recorded(backend, patterns)
    rate = f"{1 / wall_s:,.0f} frames a second"
    yield Row("Triggered, instant devices, 32 x 32 to disk", rate, target="20,000", met=wall_s <= 1 / 20_000)

    pair = InstantPair(mishap_rate=1 / 5000)
    with pair.rig() as backend, tempfile.TemporaryDirectory() as folder:
        sk.record(backend, patterns, Path(folder, "run.h5"))
        with sk.Recording(Path(folder, "run.h5")) as run:
            right = int(((run.frames[:] > 1000) == patterns).all(axis=(1, 2)).sum())
    name = f"Triggered, 100,000 frames with {pair.mishaps} lost or ignored"
    yield Row(name, f"{len(patterns) - right} wrong or missing", target="0", met=right == len(patterns))


def with_bytes_for_pixels(backend):
    """The same devices, but the SLM has no more than the protocol asks, so that it takes whole pictures."""
    dmd = backend.slm
    plain = SimpleNamespace(shape=dmd.shape, levels=2, capacity=dmd.capacity, load=dmd.load, play=dmd.play)
    setup = sk.describe(backend).setup
    return sk.open_backend(
        {"slm": setup["slm"] | {"driver": plain}, "camera": setup["camera"] | {"driver": backend.camera}}
    )


def memory_row(backend):
    peaks = []
    tracemalloc.start()
    for count in (4000, 16_000):
        recorded(backend, random_patterns(backend, count))
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    text = ", ".join(f"{peak / 1e6:.0f} MB" for peak in peaks)
    name = "Triggered at 2 kHz, peak memory for 4,000 and 16,000 frames"
    return Row(name, text, target="flat", met=peaks[1] < 1.1 * peaks[0])


def pace_row(backend, pictures):
    wall_s, _, _ = recorded(backend, random_patterns(backend, 12_000))
    limit = ("upload and play", FRAME_TIME_S + PICTURE_BYTES / UPLOAD_BYTES_PER_S)
    return compare(f"Triggered at 2 kHz, 1024 x 768 pictures as {pictures}, a frame", wall_s, limit=limit, share=0.9)


def two_kilohertz_rows():
    slm = {"shape": [6, 9]}
    camera = {"shape": [32, 64], "trigger": "hardware", "frame_time_s": FRAME_TIME_S, "exposure_s": 8e-5}
    upload = "--bytes-per-s", str(UPLOAD_BYTES_PER_S)
    with emulated(slm, camera, *upload) as backend:
        yield memory_row(backend)
        yield pace_row(backend, "bits")
        with with_bytes_for_pixels(backend) as plain:
            yield pace_row(plain, "bytes")

    camera["exposure_s"] = 4e-4  # the gate lights few segments
    sk.check_rank(sk.open_backend({"slm": slm, "camera": camera}))  # loads the code
    with emulated(slm, camera, *upload) as backend:
        began = time.perf_counter()
        passed = sk.check_rank(backend).passed
        gate_s = time.perf_counter() - began
    yield Row("Rank gate at 2 kHz", seconds(gate_s), target="3 s", met=passed and gate_s < 3)


def rows():
    yield from serial_rows()
    yield from instant_rows()
    yield from two_kilohertz_rows()
