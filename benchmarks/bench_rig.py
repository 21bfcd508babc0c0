"""The serial rig on the emulator, beside the rate that its links allow."""

import math
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tomli_w
from measure import Row, compare, seconds

import specklekit as sk

EXPOSURE_S = 0.001


@contextmanager
def rig(slm, camera, *options):
    """The emulator runs in another process, so that this one's processor time is the host's alone."""
    with tempfile.TemporaryDirectory() as name:
        source, written = Path(name, "setup.toml"), Path(name, "rig.toml")
        source.write_text(tomli_w.dumps({"slm": slm, "camera": camera | {"exposure_s": EXPOSURE_S, "lag_frames": 0}}))
        command = [sys.executable, "-m", "specklekit", "emulate", source, "--write-setup", written, *options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as emulator:
            try:
                while not written.exists() and emulator.poll() is None:
                    time.sleep(0.05)
                with sk.open_backend(written) as backend:
                    backend.acquire(np.zeros((2, *backend.input_shape)))
                    yield backend, Path(name)
            finally:
                emulator.terminate()


def per_frame(backend, folder, count):
    """Seconds of wall clock and of processor, for each recorded frame."""
    patterns = np.random.default_rng(0).random((count, *backend.input_shape)) < 0.05
    began = time.process_time()
    sk.record(backend, patterns, folder / "run.h5")
    with sk.Recording(folder / "run.h5") as run:
        return np.diff(run.timestamps).mean(), (time.process_time() - began) / count


def rows():
    for rate in (11_500, 92_000):
        for segments, pixels, settle_s in (([6, 9], [32, 64], 0.0), ([32, 32], [16, 32], 0.05)):
            upload_s, download_s = math.ceil(math.prod(segments) / 8) / rate, math.prod(pixels) / rate
            limit_s = EXPOSURE_S + max(upload_s + settle_s, download_s)
            slm, camera = {"shape": segments, "settle_s": settle_s}, {"shape": pixels}
            with rig(slm, camera, "--bytes-per-s", str(rate)) as opened:
                took = per_frame(*opened, round(5 / limit_s))[0]
            name = f"Rig at {rate / 1e3:g} kB/s, {math.prod(segments)} → {math.prod(pixels)}, settling {settle_s:g} s"
            yield compare(f"{name}, a frame", took, limit=("link rate", limit_s), share=0.9)
    with rig({"shape": [6, 9]}, {"shape": [32, 64]}) as opened:
        host = per_frame(*opened, 3000)[1]
    yield Row("Host's processor time, unthrottled", f"{seconds(host)} a frame", target="1 ms", met=host < 1e-3)
