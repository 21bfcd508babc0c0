"""Matrices and foci beside OpenWFS, phase retrieval beside the dense fit, and the rank gate beside a bare SVD."""

import time

import numpy as np
from measure import Row, best, compare, product, seconds
from openwfs.algorithms import StepwiseSequential
from openwfs.core import Processor
from openwfs.simulation import SimulatedWFS

import specklekit as sk
from calibration.retrieval.dense import DenseDesign
from calibration.retrieval.fit import fit_pixels

DENSE_PIXELS = 64  # one block of the dense fit, whose time grows in proportion to the pixels


class OurCamera(Processor):
    """Lets OpenWFS look through a specklekit backend."""

    def __init__(self, backend, slm):
        super().__init__(slm.phases, multi_threaded=False)
        self.backend = backend

    @property
    def data_shape(self):
        return self.backend.frame_shape

    def _fetch(self, phases):
        return self.backend.acquire(phases[None])[0].astype(float)


class Timed:
    """A backend that counts its frames and the time that they take, so that the analysis can be told apart."""

    def __init__(self, backend):
        self.backend = backend
        self.input_shape = backend.input_shape
        self.frame_shape = backend.frame_shape
        self.modulation = backend.modulation
        self.bit_depth = backend.bit_depth
        self.black_level = backend.black_level
        self.exposure_range_s = backend.exposure_range_s
        self.exposure_s = None
        self.frames = 0
        self.seconds = 0.0

    def acquire(self, patterns):
        began = time.perf_counter()
        frames = sk.Bench(self.backend).acquire(patterns, self.exposure_s)
        self.seconds += time.perf_counter() - began
        self.frames += len(frames)
        return frames


def measured(side):
    """A true matrix from side² segments to as many pixels, and the set-up that has it."""
    true = np.random.default_rng(0).standard_normal((side**2, 2 * side**2)).view(complex) / 2**0.5
    np.save("true.npy", true)
    return true, {
        "slm": {"shape": [side, side], "modulation": "phase"},
        "medium": {"model": "measured", "path": "true.npy"},
        "camera": {"driver": "ideal", "shape": [side, side]},
    }


def simulated_by_openwfs(true, side, threads=False):
    return SimulatedWFS(t=true.reshape(-1, side, side).astype("c8"), multi_threaded=threads)


def matrix(side, times=None):
    true, setup = measured(side)
    backend = sk.open_backend(setup)
    peers = [simulated_by_openwfs(true, side, threads) for threads in (True, False)]
    theirs = min(best(StepwiseSequential(peer, peer.slm, phase_steps=4, n_x=side).execute, 1) for peer in peers)
    ours = best(lambda: sk.measure_matrix(backend))
    n = side**2
    limit = product(4 * n, 2 * n, 2 * n)
    return compare(f"Measuring a {n} x {n} matrix", ours, ("OpenWFS", theirs), limit, times=times)


def diagnosed_matrix(side):
    """A noiseless matrix that predicts exactly needs no diagnosis. Through a real camera it always has one."""
    _, setup = measured(side)
    backend = sk.open_backend(setup | {"camera": {"shape": [side, side]}})
    whole = best(lambda: sk.measure_matrix(backend))
    backend.exposure_s = sk.measure_matrix(backend).exposure_s
    diagnosis = best(lambda: sk.diagnose(backend, backend.exposure_s))
    work = f"Measuring a {side**2} x {side**2} matrix, 12 bits"
    return Row(work, f"{seconds(whole)}, with a diagnosis of {seconds(diagnosis)}")


def enhancement():
    true, setup = measured(16)
    camera = {"shape": [16, 16], "bit_depth": 8, "full_well_e": 255, "read_noise_e": 1, "exposure_s": 1e-3}
    medium = setup["medium"] | {"reference": 256, "flux_e_per_s": 32 / 512e-3}
    noisy = sk.open_backend(setup | {"medium": medium, "camera": camera})
    slm = simulated_by_openwfs(true, 16).slm
    stepwise = StepwiseSequential(OurCamera(noisy, slm), slm, phase_steps=4, n_x=16).execute().t.reshape(256, 256)
    report = sk.measure_matrix(noisy)

    def reached(phases):
        return np.mean(abs((true * np.exp(1j * phases)).sum(axis=1)) ** 2) / 256

    ours = reached(np.stack([report.focus(pixel).ravel() for pixel in range(256)]))
    theirs = reached(-np.angle(stepwise))
    theory = np.pi / 4 * 255 + 1
    met = ours >= max(2 * theirs, 0.85 * theory)
    peer = f"{ours / theirs:.3g}x OpenWFS"
    limit = f"{100 * ours / theory:.0f} % of theory"
    return Row("Enhancement, 256 segments, 8 bits", f"{ours:.0f}", peer, limit, "2x and 85 %", met)


def large_retrieval(frame_shape=(45, 193)):
    """The analysis alone, beside the dense fit to as many frames of random patterns."""
    backend = sk.open_backend({"slm": {"shape": [32, 32], "contrast": 100}, "camera": {"shape": frame_shape}})
    timed = Timed(backend)
    began = time.perf_counter()
    report = sk.measure_matrix(timed)
    ours = time.perf_counter() - began - timed.seconds
    pixels = len(report.matrix)

    backend.exposure_s = report.exposure_s
    patterns = np.random.default_rng(0).random((12 * 1024, 32, 32)) < 0.5
    frames = backend.acquire(patterns).reshape(len(patterns), pixels)
    design = DenseDesign(patterns.reshape(-1, 1024).astype(np.float32))
    dense = best(lambda: fit_pixels(design, frames[:, :DENSE_PIXELS], backend.black_level), 1) * pixels / DENSE_PIXELS
    yield compare(f"Phase retrieval, 1024 → {pixels:,}, analysis alone", ours, ("the dense fit", dense), times=30)

    seen = frames[:256] - frames[:256].mean(axis=0)
    predicted = report.predict(patterns[:256]).reshape(256, pixels)
    predicted -= predicted.mean(axis=0)
    correlations = (seen * predicted).sum(axis=0) / np.linalg.norm(seen, axis=0) / np.linalg.norm(predicted, axis=0)
    good = np.mean(correlations > 0.98)
    per_segment = timed.frames / 1024
    yield Row("Its frames a segment", f"{per_segment:.1f}", target="16", met=per_segment <= 16)
    yield Row("Its pixels predicted at 0.98", f"{100 * good:.2f} %", target="99 %", met=good >= 0.99)


def rows():
    yield from (matrix(7), matrix(16, times=20), matrix(29), diagnosed_matrix(16), enhancement())
    for side in (4, 8, 14):
        binary = sk.open_backend({"slm": {"shape": [side, side], "contrast": 100}, "camera": {"shape": [32, 64]}})
        yield compare(f"Phase retrieval, {side**2} → 2048", best(lambda b=binary: sk.measure_matrix(b), 1))
    yield from large_retrieval()
    for pixels in (1024, 2048, 20_480):
        bench = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [32, pixels // 32]}})
        frames = np.random.default_rng(0).random((729, pixels))
        bare = "an SVD", best(lambda frames=frames: np.linalg.svd(frames, compute_uv=False))
        yield compare(f"Rank gate, {pixels:,} pixels", best(lambda bench=bench: sk.check_rank(bench)), limit=bare)
