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
    path = Path("run.h5")

    def afresh():
        path.unlink(missing_ok=True)
        write(path)

    return best(afresh, repeats)


def half_lit(count):
    return np.random.default_rng(0).random((count, 6, 9)) < 0.5


def recording(count, shape, times=None):
    """All three simulate the frames first."""
    backend = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": shape}})
    patterns = half_lit(count)
    ours = timed(lambda path: sk.record(backend, patterns, path))
    peer = timed(lambda path: flushing(path, backend.acquire(patterns)), repeats=1)
    limit = timed(lambda path: plain(path, backend.acquire(patterns)))
    work = f"{count:,} frames of {backend.acquire(patterns[:1]).nbytes / 1e3:.3g} kB"
    return compare(work, ours, ("h5py, a flush a frame", peer), ("a plain write", limit), times=times)


class Instant:
    """A physical bench that takes no time: its frames lie ready, and come in loads of 1,000."""

    input_shape = (6, 9)
    frame_shape = (32, 32)
    modulation = "binary"
    bit_depth = 12

    def __init__(self, patterns):
        setup = {"slm": {"shape": [6, 9]}, "camera": {"shape": [32, 32], "exposure_s": 3e-5}}
        self._simulator = sk.open_backend(setup)
        self.black_level = self._simulator.black_level
        self.frames = self._simulator.acquire(patterns)

    def acquire(self, patterns):
        return self._simulator.acquire(patterns)

    def stream(self, patterns, start=0, series=0):
        for first in range(start, len(self.frames), 1000):
            frames = self.frames[first : first + 1000]
            yield frames, np.zeros(len(frames))


def guarded(count):
    patterns = half_lit(count)
    backend = Instant(patterns)
    ours = timed(lambda path: sk.record(backend, patterns, path))
    peer = timed(lambda path: flushing(path, backend.frames), repeats=1)
    limit = timed(lambda path: plain(path, backend.frames))
    work = f"{count:,} ready frames of 32 x 32, guards on"
    return compare(work, ours, ("h5py, a flush a frame", peer), ("a plain write", limit))


def rows():
    yield recording(500, [16, 32])
    yield recording(50_000, [16, 32], times=10)
    yield recording(500_000, [16, 32])
    yield recording(1001, [255, 257])
    yield guarded(20_000)
