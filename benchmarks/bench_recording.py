"""Simulating and recording, beside h5py with a flush a frame."""

import os
from pathlib import Path

import h5py
import numpy as np
from measure import best, compare

import specklekit as sk


def flushing(path, frames):
    with h5py.File(path, "x") as file:
        shape = frames.shape[1:]
        stored = file.create_dataset("frames", (0, *shape), "u2", maxshape=(None, *shape), chunks=(16, *shape))
        for number, frame in enumerate(frames):
            stored.resize(number + 1, axis=0)
            stored[number] = frame
            file.flush()
        os.fsync(file.id.get_vfd_handle())


def plain(path, frames):
    with path.open("wb") as file:
        file.write(frames.data)
        os.fsync(file.fileno())


def timed(write, repeats=2):
    return best(lambda: (Path("run.h5").unlink(missing_ok=True), write(Path("run.h5"))), repeats)


def recording(count, shape, times=None):
    """All three simulate the frames first."""
    backend = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": shape}})
    patterns = np.random.default_rng(0).random((count, 6, 9)) < 0.5
    ours, frames = timed(lambda path: sk.record(backend, patterns, path)), backend.acquire(patterns)
    peer = "h5py, a flush a frame", timed(lambda path: flushing(path, backend.acquire(patterns)), 1)
    limit = "a plain write", timed(lambda path: plain(path, backend.acquire(patterns)))
    return compare(f"{count:,} frames of {frames[0].nbytes / 1e3:.3g} kB", ours, peer, limit, times=times)


def rows():
    yield recording(500, [16, 32])
    yield recording(50_000, [16, 32], times=10)
    yield recording(500_000, [16, 32])
    yield recording(1001, [255, 257])
