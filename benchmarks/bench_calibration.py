"""Measuring matrices and focusing beside OpenWFS, and the rank gate beside a bare SVD."""

import numpy as np
from measure import Row, best, compare, product
from openwfs.algorithms import StepwiseSequential
from openwfs.core import Processor
from openwfs.simulation import SimulatedWFS

import specklekit as sk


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


def measured(side):
    """A true matrix from side² segments to as many pixels, and the set-up that has it."""
    true = np.random.default_rng(0).standard_normal((side**2, 2 * side**2)).view(complex) / 2**0.5
    np.save("true.npy", true)
    slm, medium = {"shape": [side, side], "modulation": "phase"}, {"model": "measured", "path": "true.npy"}
    return true, {"slm": slm, "medium": medium, "camera": {"driver": "ideal", "shape": [side, side]}}


def simulated_by_openwfs(true, side, threads=False):
    return SimulatedWFS(t=true.reshape(-1, side, side).astype("c8"), multi_threaded=threads)


def matrix(side, times=None):
    true, setup = measured(side)
    backend, peers = sk.open_backend(setup), [simulated_by_openwfs(true, side, flag) for flag in (True, False)]
    theirs = min(best(StepwiseSequential(peer, peer.slm, phase_steps=4, n_x=side).execute, 1) for peer in peers)
    ours, n = best(lambda: sk.measure_matrix(backend)), side**2
    return compare(
        f"Measuring a {n} x {n} matrix", ours, ("OpenWFS", theirs), product(4 * n, 2 * n, 2 * n), times=times
    )


def enhancement():
    true, setup = measured(16)
    camera = {"shape": [16, 16], "bit_depth": 8, "full_well_e": 255, "read_noise_e": 1, "exposure_s": 1e-3}
    medium = setup["medium"] | {"reference": 256, "flux_e_per_s": 32 / 512e-3}
    noisy, slm = sk.open_backend(setup | {"medium": medium, "camera": camera}), simulated_by_openwfs(true, 16).slm
    stepwise = StepwiseSequential(OurCamera(noisy, slm), slm, phase_steps=4, n_x=16).execute().t.reshape(256, 256)
    report = sk.measure_matrix(noisy)
    patterns = np.stack([report.focus(pixel).ravel() for pixel in range(256)]), -np.angle(stepwise)
    ours, theirs = (np.mean(abs((true * np.exp(1j * phases)).sum(axis=1)) ** 2) / 256 for phases in patterns)
    met = ours >= max(2 * theirs, 0.85 * 201.3)
    peer, limit = f"{ours / theirs:.3g}x OpenWFS", f"{ours / 2.013:.0f} % of theory"
    return Row("Enhancement, 256 segments, 8 bits", f"{ours:.0f}", peer, limit, "2x and 85 %", met)


def rows():
    yield from (matrix(7), matrix(16, times=20), matrix(29), enhancement())
    for side in (4, 8, 14):
        binary = sk.open_backend({"slm": {"shape": [side, side], "contrast": 100}, "camera": {"shape": [32, 64]}})
        yield compare(f"Phase retrieval, {side**2} → 2048", best(lambda b=binary: sk.measure_matrix(b), 1))
    for pixels in (1024, 2048, 20_480):
        bench = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [32, pixels // 32]}})
        frames = np.random.default_rng(0).random((729, pixels))
        bare = "an SVD", best(lambda frames=frames: np.linalg.svd(frames, compute_uv=False))
        yield compare(f"Rank gate, {pixels:,} pixels", best(lambda bench=bench: sk.check_rank(bench)), limit=bare)
