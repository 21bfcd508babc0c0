import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench, rig_setup
from support import random_patterns

import specklekit as sk
from optics.ceiling import find_ceiling
from optics.exposure import exposure_for, search_exposure

PATTERNS = random_patterns(40)
SMALL = {"frame_shape": (16, 32)}


def peak_at(exposure_s, patterns=PATTERNS):
    """The highest count of a healthy bench with the same medium."""
    return AdjustableBench(exposure_s, **SMALL).acquire(patterns).max()


@pytest.mark.parametrize(
    ("flaws", "ceiling"),
    [
        ({"stated_bits": 16}, 4095),
        ({"stated_bits": 16, "stamp_pixels": 4}, 4095),
        ({"ceiling": 2000}, 2000),
        ({"ceiling": 3000, "ceiling_spread": 0.01}, pytest.approx(2950, abs=50)),
        ({"ceiling": 2000, "ceiling_spread": 0.05}, pytest.approx(1650, abs=150)),
        ({"stamp_pixels": 4}, 4095),
        ({"blinking_pixels": 3, "blink_rate": 0.03}, 4095),
        ({"exposure_delay": 3}, 4095),
        ({"lag": 2}, 4095),
    ],
)
def test_the_search_aims_under_the_real_ceiling_whatever_the_camera_does(flaws, ceiling):
    choice = search_exposure(sk.Bench(AdjustableBench(**SMALL, **flaws)), PATTERNS)
    assert choice.ceiling == ceiling
    assert 0.45 < peak_at(choice.exposure_s) / choice.ceiling < 0.85


def test_the_exposure_suits_a_few_bright_patterns_among_many():
    patterns = random_patterns(20_000, lit=0.04)
    patterns[7001:7101] = random_patterns(100, lit=0.8)
    assert 2000 < peak_at(exposure_for(AdjustableBench(**SMALL), patterns), patterns[7001:7101]) < 4095


def test_a_focus_is_not_taken_for_a_bad_pixel():
    bench = AdjustableBench(modulation="phase", **SMALL)
    focusing = -np.angle(bench.matrix[:-1, 0, :3].T).reshape(3, 6, 9)
    bench.exposure_s = exposure_for(bench, focusing)
    assert 0.55 < bench.acquire(focusing).max() / 4095 < 0.85


@pytest.mark.parametrize(("segment_e", "expected_s"), [(1e6, 59e-6), (0, 1.0)])
def test_the_search_stays_in_the_cameras_range(segment_e, expected_s):
    with sk.open_backend(rig_setup(FlawedBench(segment_e=segment_e, shortest_exposure_s=59e-6, **SMALL))) as rig:
        assert exposure_for(rig, PATTERNS) == expected_s


def test_speckle_that_does_not_clip_shows_no_ceiling():
    generator = np.random.default_rng(0)
    for _ in range(500):
        shape = generator.integers(1, 40), generator.choice([16, 128, 2048])
        frames = np.rint(generator.gamma(generator.choice([1, 2, 50]), size=shape) * 10 ** generator.uniform(0, 2))
        assert find_ceiling(frames + generator.choice([0, 20, 300]), 65535) == 65535
