"""Recording beside h5py with a flush a frame, and memory at ten times the frames."""

import itertools
import tempfile
from pathlib import Path

import h5py
import numpy as np
from measure import Row, best, command, seconds, versus

import specklekit as sk

SETUP = "[slm]\nshape = [6, 9]\n[camera]\nshape = [16, 32]\n"


def flushing(path, frames):
    with h5py.File(path, "x") as file:
        stored = file.create_dataset("frames", (0, 16, 32), "u2", maxshape=(None, 16, 32), chunks=(64, 16, 32))
        for number, frame in enumerate(frames):
            stored.resize(number + 1, axis=0)
            stored[number] = frame
            file.flush()


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder, patterns = Path(name), np.random.default_rng(0).random((1_000_000, 6, 9), np.float32) < 0.5
        paths, setup = (folder / f"{number}.h5" for number in itertools.count()), folder / "setup.toml"
        setup.write_text(SETUP)
        backend = sk.open_backend(setup)
        ours = best(lambda: sk.record(backend, patterns[:50_000], next(paths)), 3)
        frames = backend.acquire(patterns[:50_000])
        theirs = best(lambda: flushing(next(paths), frames), 1)
        yield versus("Simulating and recording 50,000 frames of 1 KB", ours, "h5py, a flush a frame", theirs, 10)

        peaks = []
        for n in (100_000, 1_000_000):
            np.save(folder / "patterns.npy", patterns[:n])
            peaks.append(command("acquire", setup, folder / "patterns.npy", "-o", next(paths))[1])
        small, large = peaks
        beside = f"100,000 frames: {small:.2f} GB"
        yield Row("Memory of `acquire`, 1,000,000 frames", f"{large:.2f} GB", beside, "", "flat", large < 1.15 * small)

        for arguments, limit in ((["--help"], 0.5), (["demo", "--out", folder / "demo"], 30)):
            took = min(command(*arguments)[0] for _ in range(2))
            yield Row(f"`{arguments[0]}`", seconds(took), target=f"{limit} s", met=took < limit)
