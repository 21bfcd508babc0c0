"""Every route to |offset + x W|², against the complex product in float64."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optics.kernels import product
from optics.kernels.dot import PROCESSOR, Processor
from optics.kernels.integers import GRID, IntegerMatrix, round_to_grid
from optics.media.medium import as_fields, gaussian_planes

needs_integers = pytest.mark.skipif(not PROCESSOR.bits, reason="needs a processor with AVX2")


def medium(inputs, pixels, seed, on_grid=True):
    planes, offset = gaussian_planes(inputs, pixels, seed), gaussian_planes(1, pixels, seed + 1)[0]
    if on_grid:
        round_to_grid(planes)
    product.snap(planes, offset)
    return planes, offset


def through(route, x, planes, offset):
    out = np.full((len(x), planes.shape[2]), np.nan, np.float32)
    if route == "integers":
        assert IntegerMatrix(planes, offset).intensity(x, out)
    elif route == "blas":
        product.Product(planes, offset)._through_blas(x, out)
    else:
        product.Product(planes, offset, in_order=route == "gather", on_grid=True).intensity(x, out)
    return out


def complex_product(x, planes, offset):
    return abs(x.astype(complex) @ (planes[:, 0] + 1j * planes[:, 1]) + offset[0] + 1j * offset[1]) ** 2


ROUTES = ["gather", "blas", "cheapest"] + ["integers"] * (PROCESSOR.bits > 0)
INPUTS = st.integers(1, 300) | st.sampled_from([511, 512, 513, 1100])
SIZES = st.integers(1, 40), INPUTS, st.sampled_from([1, 7, 15, 16, 17, 200, 1025]), st.integers(0, 99)


@given(*SIZES, st.floats(0, 1), st.sampled_from([np.uint8, np.float32]))
def test_every_route_gives_the_same_bits_for_binary_patterns(n, inputs, pixels, seed, lit, dtype):
    x = (np.random.default_rng(seed).random((n, inputs)) < lit).astype(dtype)
    first, *others = (through(route, x, *medium(inputs, pixels, seed)) for route in ROUTES)
    np.testing.assert_allclose(first, complex_product(x, *medium(inputs, pixels, seed)), rtol=1e-6)
    for other in others:
        np.testing.assert_array_equal(first, other)


@given(*SIZES, st.sampled_from(["gather", "blas"]))
def test_real_patterns_match_the_complex_product_at_full_precision(n, inputs, pixels, seed, route):
    x = np.random.default_rng(seed).standard_normal((n, inputs), dtype=np.float32)
    matrix = medium(inputs, pixels, seed, on_grid=False)
    np.testing.assert_allclose(through(route, x, *matrix), complex_product(x, *matrix), rtol=1e-4, atol=1e-5 * inputs)


@given(*SIZES)
def test_complex_inputs_match_the_complex_product_at_full_precision(n, inputs, pixels, seed):
    x = np.exp(7j * np.random.default_rng(seed).random((n, inputs), np.float32))
    matrix, out = medium(inputs, pixels, seed, on_grid=False), np.empty((n, pixels), np.float32)
    product.Product(*map(as_fields, matrix)).intensity(x, out)
    np.testing.assert_allclose(out, complex_product(x, *matrix), rtol=1e-4, atol=1e-5 * inputs)


KINDS = {
    "amplitudes": lambda uniform: uniform,
    "256 levels": lambda uniform: np.rint(255 * uniform) / 255,
    "signed and tiny": lambda uniform: 1e-9 * (uniform - 0.3),
    "phases": lambda uniform: np.exp(7j * uniform),
    "one bright input": lambda uniform: np.where(np.arange(uniform.shape[1]), uniform, 500),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "inputs"), [(1, 33), (7, 513), (26, 1030)])
def test_continuous_inputs_on_the_grid_agree_with_float64_to_a_ten_thousandth(kind, n, inputs):
    x = KINDS[kind](np.random.default_rng(0).random((n, inputs), np.float32))
    planes, _ = medium(inputs, 301, 0)
    offset, out = np.zeros((2, 301), np.float32), np.empty((n, 301), np.float32)
    matrix = map(as_fields, (planes, offset)) if kind == "phases" else (planes, offset)
    product.Product(*matrix, on_grid=True).intensity(x, out)
    wanted = complex_product(x, planes, offset)
    errors = abs(out - wanted) / wanted.mean()
    assert np.sqrt(np.mean(errors**2)) < 1e-4
    assert kind == "one bright input" or np.quantile(errors, 0.999) < 1e-4


@needs_integers
@pytest.mark.parametrize("weight", [127, -127])
def test_the_largest_weights_and_inputs_overflow_nothing(weight):
    planes, offset = np.full((2049, 2, 3), weight * GRID, np.float32), np.zeros((2, 3), np.float32)
    bits = np.ones((13, 2049), np.float32)
    levels, words = bits.copy(), bits.copy()
    levels[:, 0], words[:, 0] = 1 / 255, -1
    for x in (bits, levels, words):
        np.testing.assert_allclose(through("integers", x, planes, offset), complex_product(x, planes, offset), 1e-6)


def test_the_worst_subset_of_a_large_medium_still_sums_exactly():
    planes, offset = medium(20_000, 4, 0, on_grid=False)
    x = np.stack([planes[:, 0, 0] > 0, planes[:, 1, 3] < 0]).astype(np.uint8)
    np.testing.assert_array_equal(through("blas", x, planes, offset), through("gather", x, planes, offset))
    assert abs(planes - gaussian_planes(20_000, 4, 0)).max() < 5e-4


def test_the_grid_keeps_a_gaussian_of_unit_variance():
    planes, _ = medium(1000, 1000, 0)
    intensity = np.square(planes).sum(axis=1, dtype=float)
    assert (intensity.mean(), intensity.std()) == pytest.approx((1, 1), abs=0.005)


def test_features_choose_the_instructions():
    assert Processor.of("+neon") == Processor.of("+avx,-avx2") == Processor(0, False)
    assert Processor.of("+avx2,-avxvnni,-avx512bw") == Processor(256, False)
    assert Processor.of("+avx2,+avx512bw,+avx512vnni") == Processor(512, True)


@needs_integers
@pytest.mark.parametrize(("bits", "vnni"), [(256, False), (256, True), (512, False), (512, True)])
def test_other_processors_get_the_same_frames(bits, vnni, tmp_path):
    script = Path(__file__).with_name("other_processor.py")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, script, str(bits), str(int(vnni))], env=environment, check=True)
