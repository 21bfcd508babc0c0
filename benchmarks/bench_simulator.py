"""The simulator beside lightonml's simulated OPU and getframes' camera."""

import getframes
import numpy as np
import onnxruntime
from lightonml import OPU
from measure import best, compare, copy, product
from onnx import TensorProto, helper, numpy_helper
from scipy import fft

import specklekit as sk
from optics.kernels.compiled import THREADS

RANDOM = np.random.default_rng(0)


def timed(x, pixels, modulation="binary", **camera):
    camera = {"shape": [1, pixels]} | (camera or {"driver": "ideal"})
    backend = sk.open_backend({"slm": {"shape": [1, x.shape[1]], "modulation": modulation}, "camera": camera})
    return best(lambda: backend.acquire(x[:, None]))


def lightonml(x, pixels, depth=1, phase=False):
    """Its public `transform` for one binary pattern. All else goes straight to its device, which is quicker."""
    first, later = (
        OPU(n_components=pixels, simulated=True, max_n_features=n) for n in (x.shape[1], pixels * (depth > 1) or 1)
    )
    first.fit1d(n_features=x.shape[1])

    def run():
        if len(x) == 1 and x.dtype == np.uint8:
            return first.transform(x)
        frames = first.device.transform1(np.exp(1j * x) if phase else x)
        for _ in range(depth - 1):
            frames = later.device.transform1(np.sqrt(frames))
        return frames

    return "lightonml", best(run, 2)


def binary(n, inputs, pixels, lit, times=None):
    x = (RANDOM.random((n, inputs)) < lit).astype(np.uint8)
    name, limit = f"Binary, {lit * 100:.0f} % lit, {n:,} x {inputs} → {pixels}", product(n, inputs, 2 * pixels)
    return compare(name, timed(x, pixels), lightonml(x, pixels), limit, times=times)


def grey(n, inputs, pixels, modulation, dtype=np.float32, times=None, levels=None):
    x, phase = RANDOM.random((n, inputs)).astype(dtype), modulation == "phase"
    x = np.rint(x * (levels - 1)) / (levels - 1) if levels else x
    name = f"{modulation.capitalize()}, {f'{levels} levels' if levels else x.dtype}, {n:,} x {inputs} → {pixels}"
    limit = product(n, inputs, pixels, np.complex64) if phase else product(n, inputs, 2 * pixels)
    return compare(name, timed(x, pixels, modulation), lightonml(x, pixels, phase=phase), limit, times=times)


def beside_onnxruntime(n, inputs, pixels, top):
    """Its bare product of uint8 and int8, without the squaring. Ours is the whole `acquire`."""
    x = RANDOM.integers(top + 1, size=(n, inputs), dtype=np.uint8)
    weights = numpy_helper.from_array(RANDOM.integers(-63, 64, (inputs, 2 * pixels), np.int8), "w")
    ports = [
        helper.make_tensor_value_info(*port, None) for port in (("x", TensorProto.UINT8), ("y", TensorProto.INT32))
    ]
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])], "", ports[:1], ports[1:], [weights]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    theirs = best(lambda: session.run(None, {"x": x}))
    ours = timed(x, pixels) if top == 1 else timed(x / np.float32(top), pixels, "amplitude")
    return compare(f"{top + 1} levels, {n:,} x {inputs} → {pixels}", ours, limit=("onnxruntime's product", theirs))


def windows(n):
    return sk.WindowCode(3, 27, (1, 81), "binary")(RANDOM.integers(27, size=(n, 3)))[:, 0]


def one_hot(n, times=None):
    x = windows(n)
    return compare(f"One-hot, {n:,} x 81 → 1024", timed(x, 1024), lightonml(x, 1024), copy(n * 4096), times=times)


def camera(n, electrons, times=None):
    """Ours makes the speckle too. getframes is given it, in float32 and as one tall frame."""
    sensor = {"pixel_size_um": 5, "quantum_efficiency": 1, "full_well_e": 16000, "bit_depth": 12}
    sensor |= {"gain_e_per_adu": 3.9, "bias_offset_adu": 7, "read_noise_e": 5, "dark_current_e_per_s": 0}
    config = getframes.CameraConfig(name="plain", sensor_type=getframes.SensorType.CMOS, resolution=(n, 1024), **sensor)
    peer, light = getframes.Camera(config, seed=0, precision="float32"), RANDOM.exponential(electrons, (n, 1024))
    theirs = best(lambda light=light.astype("f4"): peer.expose(light, 1.0, include_truth=False), 2)  # noqa: B008
    ours = timed(windows(n), 1024, exposure_s=electrons / 3 / 5e5)
    name = f"Noisy camera, {electrons} e-, {n:,} x 81 → 1024"
    return compare(name, ours, ("getframes", theirs), copy(n * 2048), times=times)


def stack(n, features, depth):
    x = RANDOM.random((n, 101), np.float32)
    layers = sk.OpticalFeatures(features, depth, encoding="raw", root=True).fit(x)
    limit = product(n, 101 + (depth - 1) * features, 2 * features)
    name = f"{depth} layers of {features}, {n:,} x 101"
    return compare(name, best(lambda: layers.transform(x)), lightonml(x, features, depth), limit, times=3)


def screens(side, share=None):
    shape, pixels = [side, side], side**2
    light = {"model": "screens", "flux_e_per_s": 1}
    backend = sk.open_backend({"slm": {"shape": shape}, "medium": light, "camera": {"shape": shape}})
    pattern, field = RANDOM.random((1, *shape)) < 0.5, np.ones(backend.light.paths[0].screens.grid, np.complex64)
    bare = 3 * best(lambda: fft.fft2(field, overwrite_x=True, norm="ortho", workers=THREADS), 20)
    intensity, counts = RANDOM.exponential(size=(1, pixels)).astype("f4"), np.empty((1, pixels), "u2")
    bare += best(lambda: backend.sensor.read(intensity, 500.0, np.uint64(0), 0, counts), 20)
    ours = best(lambda: backend.acquire(pattern), 20)
    return compare(f"`screens`, {side} x {side} in and out", ours, limit=("FFTs and detector", bare), share=share)


def rows():
    yield from (one_hot(1), one_hot(200), one_hot(20_000, times=6), one_hot(200_000))
    yield from (camera(1, 1000), camera(20_000, 1000, times=15), camera(20_000, 5, times=5), camera(20_000, 0.1))
    yield from (binary(n, 784, 4096, 0.5, times) for n, times in ((1, 4), (37, 8), (400, 8), (4000, 10)))
    yield from (binary(40_000, 784, 4096, 0.5), binary(3001, 1237, 3003, 0.01))
    yield grey(1000, 1024, 4096, "amplitude", times=6, levels=256)
    yield from (grey(n, 1024, 4096, "amplitude", times=4) for n in (1, 400, 4000))
    yield grey(3001, 333, 1777, "amplitude", np.float64, times=4)
    yield from (grey(1, 256, 1024, "phase"), grey(3001, 333, 1777, "phase"))
    yield grey(30_001, 64, 1024, "phase", np.float64)
    yield from (beside_onnxruntime(n, 784, 4096, top) for n, top in ((1, 1), (400, 1), (400, 255)))
    yield from (stack(501, 333, 3), stack(5001, 1024, 6))
    yield from (screens(301), screens(1024, share=2 / 3), screens(3001))
