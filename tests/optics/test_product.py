import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optics.kernels import product
from optics.media.medium import as_fields, gaussian_planes

ROUTES = "_GATHER_NS", "_LOOKUP_NS", "_PRODUCT_NS"


def through(route, x, planes, offset):
    out = np.full((len(x), planes.shape[2]), np.nan, np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(product, route, -1.0)  # the cheapest route is the one taken
        product.squared_product(x, planes, offset, out)
    return out


def medium(inputs, pixels, seed):
    planes, offset = gaussian_planes(inputs, pixels, seed), gaussian_planes(1, pixels, seed + 1)[0]
    product.snap(planes, offset)
    return planes, offset


def complex_product(x, planes, offset):
    return abs(x.astype(complex) @ (planes[:, 0] + 1j * planes[:, 1]) + offset[0] + 1j * offset[1]) ** 2


sizes = st.integers(1, 40), st.integers(1, 300), st.sampled_from([1, 7, 63, 64, 65, 200, 1025]), st.integers(0, 99)


@given(*sizes, st.floats(0, 1), st.sampled_from([np.uint8, np.float32]))
def test_every_route_gives_the_same_bits_for_binary_patterns(n, inputs, pixels, seed, lit, dtype):
    x = (np.random.default_rng(seed).random((n, inputs)) < lit).astype(dtype)
    first, *others = (through(route, x, *medium(inputs, pixels, seed)) for route in ROUTES)
    np.testing.assert_allclose(first, complex_product(x, *medium(inputs, pixels, seed)), rtol=1e-6)
    for other in others:
        np.testing.assert_array_equal(first, other)


@given(*sizes, st.sampled_from(ROUTES))
def test_real_patterns_match_the_complex_product(n, inputs, pixels, seed, route):
    x = np.random.default_rng(seed).standard_normal((n, inputs), dtype=np.float32)
    x[0] = 1  # a binary first row must not send the rest through the tables
    wanted = complex_product(x, *medium(inputs, pixels, seed))
    np.testing.assert_allclose(through(route, x, *medium(inputs, pixels, seed)), wanted, rtol=1e-4, atol=1e-5 * inputs)


@given(*sizes)
def test_complex_inputs_match_the_complex_product(n, inputs, pixels, seed):
    x, out = np.exp(7j * np.random.default_rng(seed).random((n, inputs), np.float32)), np.empty((n, pixels), np.float32)
    product.squared_product(x, *map(as_fields, medium(inputs, pixels, seed)), out)
    np.testing.assert_allclose(out, complex_product(x, *medium(inputs, pixels, seed)), rtol=1e-4, atol=1e-5 * inputs)


def test_the_worst_subset_of_a_large_medium_still_sums_exactly():
    planes, offset = medium(20_000, 4, 0)
    x = np.stack([planes[:, 0, 0] > 0, planes[:, 1, 3] < 0]).astype(np.uint8)
    for route in ROUTES[1:]:
        np.testing.assert_array_equal(through(route, x, planes, offset), through(ROUTES[0], x, planes, offset))
    assert abs(planes - gaussian_planes(20_000, 4, 0)).max() < 5e-4
