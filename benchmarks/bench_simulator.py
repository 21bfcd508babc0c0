"""The simulator beside NumPy. abs(x @ M) ** 2 in complex64 is what lightonml's simulated device runs."""

import numpy as np
from measure import best, versus

import specklekit as sk

RANDOM = np.random.default_rng(0)


def timed(x, pixels, modulation="binary", repeats=9, **camera):
    camera = {"shape": [1, pixels]} | (camera or {"driver": "ideal"})
    backend = sk.open_backend({"slm": {"shape": [1, x.shape[1]], "modulation": modulation}, "camera": camera})
    return best(lambda: backend.acquire(x[:, None]), repeats)


def complex_product(x, pixels, repeats=3):
    matrix = RANDOM.standard_normal((x.shape[1], 2 * pixels), np.float32).view(np.complex64)
    return best(lambda: np.abs(np.dot(x, matrix)) ** 2, repeats)


def rows():
    windows = sk.WindowCode(3, 27, (1, 81), "binary")(RANDOM.integers(27, size=(20_000, 3)))[:, 0]
    name = "One-hot windows, 20,000 x 81 → 1024"
    yield versus(name, timed(windows, 1024), "complex product", complex_product(windows, 1024), 6)
    for electrons, target in ((1000, 15), (5, 5)):
        light = RANDOM.exponential(electrons, (len(windows), 1024))
        noise = best(lambda light=light: RANDOM.poisson(light) + RANDOM.normal(0, 5, light.shape), 2)
        ours = timed(windows, 1024, exposure_s=electrons / 3 / 5e5)
        yield versus(f"The same through the camera, {electrons} e-", ours, "`poisson` + `normal` alone", noise, target)

    for n, inputs, pixels, lit, target in (
        (4000, 784, 4096, 0.5, 3),
        (3001, 1237, 3003, 0.01, None),
        (200, 784, 4096, 0.5, None),
        (1, 81, 1024, 0.04, None),
    ):
        x, repeats = (RANDOM.random((n, inputs)) < lit).astype(np.uint8), 5 if n > 1000 else 100
        name = f"Binary, {lit:.0%} lit, {n:,} x {inputs} → {pixels}"
        ours = timed(x, pixels, repeats=repeats)
        yield versus(name, ours, "complex product", complex_product(x, pixels, repeats), target)

    x, matrix = RANDOM.random((4000, 1024), np.float32), RANDOM.random((1024, 8192), np.float32)
    name = "Real-valued, 4,000 x 1024 → 4096"
    yield versus(name, timed(x, 4096, "amplitude"), "bare real product", best(lambda: x @ matrix, 9), 0.85)
