"""Measuring matrices and focusing beside OpenWFS, and phase screens beside their own FFTs."""

import tempfile
from pathlib import Path

import numpy as np
import tomli_w
from measure import Row, best, command, seconds, versus
from openwfs.algorithms import StepwiseSequential
from openwfs.core import Processor
from openwfs.simulation import SimulatedWFS
from scipy import fft

import specklekit as sk
from optics.compiled import THREADS

PHASE = {"shape": [16, 16], "modulation": "phase"}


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


def matrices(folder):
    true = np.random.default_rng(0).standard_normal((256, 512)).view(complex) / 2**0.5
    np.save(folder / "true.npy", true)
    medium = {"model": "measured", "path": str(folder / "true.npy")}
    ideal = sk.open_backend({"slm": PHASE, "medium": medium, "camera": {"driver": "ideal", "shape": [16, 16]}})
    peers = [SimulatedWFS(t=true.reshape(256, 16, 16).astype("c8"), multi_threaded=flag) for flag in (True, False)]
    theirs = min(best(StepwiseSequential(peer, peer.slm, phase_steps=4, n_x=16).execute, 3) for peer in peers)
    yield versus("Measuring a 256 x 256 matrix", best(lambda: sk.measure_matrix(ideal), 9), "OpenWFS", theirs, 20)

    camera = {"shape": [16, 16], "bit_depth": 8, "full_well_e": 255, "read_noise_e": 1, "exposure_s": 1e-3}
    medium |= {"reference": 256, "flux_e_per_s": 32 / 512e-3}
    noisy, slm = sk.open_backend({"slm": PHASE, "medium": medium, "camera": camera}), peers[1].slm
    stepwise = StepwiseSequential(OurCamera(noisy, slm), slm, phase_steps=4, n_x=16).execute().t.reshape(256, 256)
    report = sk.measure_matrix(noisy)
    patterns = np.stack([report.focus(pixel).ravel() for pixel in range(256)]), -np.angle(stepwise)
    ours, theirs = (np.mean(abs((true * np.exp(1j * phases)).sum(axis=1)) ** 2) / 256 for phases in patterns)
    text, met = f"{ours:.0f}, {ours / 201.3:.0%} of theory", ours >= max(2 * theirs, 0.85 * 201.3)
    yield Row(
        "Enhancement, 256 segments, 8 bits", text, f"OpenWFS: {theirs:.0f}", f"{ours / theirs:.3g}", "2; 85 %", met
    )


def screens():
    shape = [1024, 1024]
    light = {"model": "screens", "flux_e_per_s": 1}
    backend = sk.open_backend({"slm": {"shape": shape}, "medium": light, "camera": {"shape": shape}})
    camera = sk.open_backend({"slm": {"shape": [1, 1]}, "camera": {"shape": shape}})
    pattern, field = np.random.default_rng(0).random((1, *shape)) < 0.5, np.ones(backend._modes[0].grid, np.complex64)
    bare = 3 * best(lambda: fft.fft2(field, overwrite_x=True, norm="ortho", workers=THREADS), 20)
    intensity, counts = np.random.default_rng(0).exponential(size=(1, 2**20)).astype("f4"), np.empty((1, 2**20), "u2")
    maps = np.full(2**20, 500, "f4"), np.zeros(2**20, "f4")
    bare += best(lambda: camera.camera.read(intensity, *maps, np.uint64(0), 0, counts), 20)
    ours = best(lambda: backend.acquire(pattern), 20)
    return versus("A megapixel through `screens`", ours, "its FFTs and the detector", bare, 0.667)


def rows():
    with tempfile.TemporaryDirectory() as name:
        yield from matrices(Path(name))
        binary = sk.open_backend({"slm": {"shape": [8, 8], "contrast": 100}, "camera": {"shape": [32, 64]}})
        took = best(lambda: sk.measure_matrix(binary), 2)
        yield Row("Phase retrieval, 64 → 2048", seconds(took), target="seconds", met=took < 10)
        yield screens()
        large = {"slm": PHASE | {"shape": [32, 32]}, "camera": {"shape": [128, 128]}}
        Path(name, "large.toml").write_text(tomli_w.dumps(large))
        took, peak = command("calibrate", "matrix", Path(name, "large.toml"))
        yield Row("`calibrate matrix`, 1024 → 16,384", f"{peak:.2f} GB, {seconds(took)}", target="2 GB", met=peak < 2)
