"""The detector against the law that it claims: Poisson electrons plus Gaussian read noise, then rounding."""

import numpy as np
import pytest
from scipy import stats
from support import bench, streamed

from optics.kernels.noise import EXACT_BELOW_E
from optics.simulator.detector import Detector
from optics.simulator.sensor import Sensor


def read(mean_e, frames=1000, pixels=2000, key=1, **settings):
    detector = Detector(shape=(1, pixels), **settings)
    out = np.empty((frames, pixels), np.uint16)
    light = np.full(out.shape, mean_e, np.float32)
    Sensor(detector, seed=0, flux_e_per_s=1).read(light, 1.0, np.uint64(key), 0, out)
    return out


def fit_to_law(counts, mean_e, gain, read_noise_e, black):
    """The p-value of a chi-squared test over every count, with thin tails pooled."""
    electrons = np.arange(stats.poisson.ppf(1e-12, mean_e), stats.poisson.isf(1e-12, mean_e) + 1)
    edges = np.arange(int(counts.min()), int(counts.max())) + 0.5
    levels = (edges[:, None] - black) / gain - electrons
    below = stats.norm.cdf(levels / read_noise_e) if read_noise_e else levels > 0
    cdf = below @ stats.poisson.pmf(electrons, mean_e)
    usable = (counts.size * np.minimum(cdf, 1 - cdf) > 10) & (np.diff(cdf, prepend=0) > 0)
    seen = np.bincount(np.searchsorted(edges[usable], counts.ravel()))
    return stats.chisquare(seen, counts.size * np.diff(cdf[usable], prepend=0, append=1)).pvalue


@pytest.mark.parametrize("read_noise_e", [0, 3])
@pytest.mark.parametrize("mean_e", [0.1, 1, 5, EXACT_BELOW_E - 0.01, EXACT_BELOW_E, 40, 1000, 3e4, 1e6])
def test_counts_follow_the_poisson_plus_read_noise_law(mean_e, read_noise_e):
    gain = 1 if mean_e < 6e4 else 1 / 17
    counts = read(mean_e, bit_depth=16, full_well_e=65535 / gain, read_noise_e=read_noise_e, black_level=100)
    assert fit_to_law(counts, mean_e, gain, read_noise_e, 100) > 1e-3


def test_the_law_test_tells_a_rounded_gaussian_from_poisson():
    gaussian = np.rint(np.random.default_rng(0).normal(1000, 1000**0.5, 2_000_000)).astype(int)
    assert fit_to_law(gaussian, 1000, 1, 0, 0) < 1e-9


@pytest.mark.parametrize("mean_e", [0.5, 8, 500])
def test_noise_is_independent_between_pixels_frames_and_keys(mean_e):
    one, other = (read(mean_e, 1024, 1024, key, bit_depth=16, full_well_e=65535, read_noise_e=1) for key in (1, 2))
    for power in (1, 2):
        a, b = (stats.zscore((c - c.mean()) ** power, axis=None) for c in (one, other))
        for partner, first_lag in ((a, 1), (b, 0)):  # every lag across frames and pixels at once
            correlation = np.fft.irfft2(np.fft.rfft2(a) * np.fft.rfft2(partner).conj()).ravel() / a.size
            assert abs(correlation[first_lag:]).max() < 6 / 1024


def test_photon_transfer():
    counts = read(4000, full_well_e=4 * 4095, read_noise_e=3, black_level=20)
    assert counts.mean() == pytest.approx(1020, abs=0.05)  # truncation would be half a count low
    assert counts.var() == pytest.approx((4000 + 9) / 16 + 1 / 12, rel=0.004)


@pytest.mark.parametrize("bits", range(1, 17))
def test_counts_clip_at_both_ends_and_never_wrap(bits):
    for light in (17_000, 1e12, np.inf):
        assert (read(light, 2, 50, bit_depth=bits) == 2**bits - 1).all()
    assert np.median(read(0, 2, 500, bit_depth=bits, black_level=0)) <= 1


def test_dark_current_grows_with_exposure_and_carries_shot_noise():
    camera = {"bit_depth": 16, "full_well_e": 65535, "read_noise_e": 0, "dark_current_e_per_s": 300, "exposure_s": 0.1}
    frames = bench(camera=camera).acquire(np.zeros((200, 6, 9)))
    assert (frames.mean(), frames.var()) == pytest.approx((30, 30), rel=0.01)


def test_gain_spread_is_fixed_per_pixel():
    patterns = np.ones((400, 6, 9))
    camera = {"full_well_e": 1e6, "bit_depth": 16, "black_level": 0}
    even, spread = (streamed(bench(camera=camera | {"gain_spread": s}), patterns).mean(0) for s in (0, 0.05))
    assert (spread / even)[even > 100].std() == pytest.approx(0.05, rel=0.06)
