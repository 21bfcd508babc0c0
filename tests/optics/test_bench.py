"""The seam between any backend and everything else."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import Plain, bench, random_patterns, small_bench

import specklekit as sk
from optics.description import GEOMETRY, difference
from optics.rows import LazyRows
from optics.witness import Witness

PATTERNS = random_patterns(64)


class OwnBench:
    """A lab's backend with an exposure and a clock, which shares nothing with the simulator."""

    input_shape, frame_shape, modulation, bit_depth, black_level = (6, 9), (12, 12), "binary", 12, 10.0
    exposure_range_s = (1e-6, 1.0)

    def __init__(self, medium=0, power=1.0, turned=0.0, flicker=0.0):
        self.exposure_s, self.clock_s, self.power, self.flicker = None, 0.0, power, flicker
        first, other = np.random.default_rng(medium).normal(size=(2, 54, 144, 2)) @ [1, 1j]
        self.matrix, self.noise = np.cos(turned) * first + np.sin(turned) * other, np.random.default_rng(7)
        self.halo = np.exp(-np.sum((np.indices((12, 12)) - 5.5) ** 2, axis=0) / 30).ravel()

    def acquire(self, patterns):
        light = abs(patterns.reshape(len(patterns), 54) @ self.matrix) ** 2 * self.halo * self.power
        light *= 1 + self.flicker * self.noise.uniform(-1, 1, (len(light), 1))
        counts = self.noise.poisson(light * 3e3 * (self.exposure_s or 1e-3)) + 10
        return counts.clip(0, 4095).astype(np.uint16).reshape(-1, 12, 12)


@pytest.mark.parametrize("make", [lambda: small_bench(shape=[12, 12]), OwnBench])
def test_threads_get_their_own_exposure_and_leave_the_backends_alone(make):
    backend, lit = make(), np.ones((2, 6, 9))
    own_s, exposures = backend.exposure_s, [1e-5, 1e-4, None] * 100
    alone = {s: sk.Bench(backend).acquire(lit, s).mean() for s in exposures[:3]}
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(6) as pool:
            shared = list(pool.map(lambda s: sk.Bench(backend).expose(lit, s).mean(), exposures))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_allclose(shared, [alone[s] for s in exposures], rtol=0.1)
    assert backend.exposure_s == own_s


@pytest.mark.parametrize("value", [True, "a label", lambda: "Our bench", lambda seconds, to: None])
@pytest.mark.parametrize("name", ["stream", "recording", "describe"])
def test_an_attribute_that_only_shares_a_name_is_no_capability(name, value):
    backend = Plain(small_bench())
    setattr(backend, name, value)
    ours = sk.Bench(backend)
    assert ours.recording is None
    assert ours.describe().frame_shape == (3, 5)
    assert ours.expose(PATTERNS).shape == (64, 3, 5)


def test_a_capability_may_be_annotated_with_names_that_only_a_type_checker_imports():
    class Annotated(Plain):
        def describe(self) -> NeverImported:  # noqa: F821
            return sk.describe(small_bench())

    assert sk.Bench(Annotated(small_bench())).describe().medium == sk.describe(small_bench()).medium


def test_an_own_backend_offers_its_exposure_and_its_clock():
    own = OwnBench()
    ours = sk.Bench(own)
    ours.wait_until(3600)
    assert (ours.adjustable, own.clock_s, ours.describe(0.25).exposure_s, own.exposure_s) == (True, 3600, 0.25, None)
    with pytest.raises(ValueError, match="no exposure that can be set"):
        sk.Bench(Plain(own)).acquire(PATTERNS, 0.25)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda f: f << 4, "shift them right"), (lambda f: f * np.nan, "nan"), (lambda f: f[:, 1:], "shape")],
)
def test_frames_are_checked_on_every_route(spoil, message):
    honest = small_bench(shape=[8, 8])
    backend = Plain(honest, lambda patterns: spoil(honest.acquire(patterns)))
    for route in (sk.Bench(backend).acquire, sk.Bench(backend).expose):
        with pytest.raises(ValueError, match=message):
            route(PATTERNS)
    backend.stream = lambda patterns, start=0, series=0: [(backend.acquire(patterns), np.zeros(len(patterns)))]
    with pytest.raises(ValueError, match=message):
        sk.Bench(backend).expose(PATTERNS)


def test_only_the_fields_that_a_result_depends_on_are_compared():
    stored = sk.describe(small_bench())
    assert difference(stored, sk.describe(small_bench(read_noise_e=5.0))) is None  # the default, spelled out
    assert difference(stored, sk.describe(small_bench(exposure_s=1e-4)), GEOMETRY) is None
    assert "camera.exposure_s was 5e-05" in difference(stored, sk.describe(small_bench(exposure_s=1e-4)))
    assert "camera.shape was [3, 5]" in difference(stored, sk.describe(bench()), GEOMETRY)
    assert "gain_spread was its default and is now 0.1" in difference(stored, sk.describe(small_bench(gain_spread=0.1)))


@pytest.mark.parametrize("flicker", [0, 0.3])
@pytest.mark.parametrize(
    ("later", "medium", "power"),
    [({}, 1, 1), ({"power": 0.8}, 1, 0.8), ({"turned": 0.6}, np.cos(0.6) ** 2, 1), ({"medium": 1}, 0, 1)],
)
def test_a_witness_tells_the_medium_from_the_power(later, medium, power, flicker):
    witness = Witness.take(sk.Bench(OwnBench(flicker=flicker)), PATTERNS)
    now = sk.Bench(OwnBench(**later, flicker=flicker))
    again = witness.compare(witness.again(now), 10)
    assert again.medium == pytest.approx(medium, abs=0.15)
    assert again.power == pytest.approx(power, abs=0.15 if flicker or medium < 1 else 0.005)
    others = witness.compare(Witness.take(now, random_patterns(64, seed=1)), 10)
    assert [again.medium_below(), others.medium_below()] == [medium == 0] * 2
    if medium == 1:
        assert not again.medium_below(0.9)
        assert flicker or [again.power_off_by(0.03), others.power_off_by(0.03)] == [power < 1] * 2


def test_a_witness_of_one_pattern_still_tells_and_one_in_the_dark_says_that_it_cannot():
    one = Witness.take(sk.Bench(OwnBench()), PATTERNS[[0] * 8])
    assert one.compare(one.again(sk.Bench(OwnBench(medium=1))), 10).medium_below(0.9)
    assert not one.compare(one.again(sk.Bench(OwnBench())), 10).medium_below(0.9)
    dark = one.compare(one.again(sk.Bench(OwnBench(power=0))), 10)
    assert (dark.medium_error, dark.power_off_by(0.5)) == (np.inf, True)


@pytest.mark.parametrize(
    "key",
    [3, -1, np.s_[2:5], np.s_[::-2], [4, 1, 1], np.arange(7) > 3, np.s_[[5, 0], ...], np.s_[1:, 0], np.s_[..., 1], []],
    ids=str,
)
def test_lazy_rows_take_any_index(key):
    values = np.arange(42).reshape(7, 2, 3)
    np.testing.assert_array_equal(LazyRows(values.shape, lambda a, b: values[a:b])[key], values[key], strict=True)


def test_a_bench_pickles_with_its_simulator():
    ours = sk.Bench(small_bench())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).acquire(PATTERNS), ours.acquire(PATTERNS))
