"""Each flaw of a real bench against its law."""

import dataclasses

import numpy as np
import pytest
from scipy import integrate, stats
from support import bench, random_patterns, streamed

import specklekit as sk

IDEAL = {"driver": "ideal", "shape": [8, 12]}
WIDE = {"driver": "ideal", "shape": [128, 160]}
QUIET = {"bit_depth": 16, "full_well_e": 1e12, "read_noise_e": 0, "black_level": 100, "shape": [8, 12]}
BLINDING = {"flux_e_per_s": 1e12}  # with QUIET, shot noise is far below a count
ONE_HOT = np.eye(54).reshape(54, 6, 9)
LIT = np.ones((1, 6, 9))
UNROUNDED = {"precision": "float32"}  # the medium that a bench keeps when a flaw takes it off the grid
PHASE = {"modulation": "phase"}


def uniform(top, count=5):
    return np.random.default_rng(0).uniform(0, top, (count, 6, 9))


def assert_same_light(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4 * np.mean(b))


def gaussian(shape, radius):
    rows, columns = (np.linspace(-1, 1, 2 * size + 1)[1::2] for size in shape)
    profile = np.exp(-2 * (rows[:, None] ** 2 + columns**2) / radius**2)
    return profile / profile.mean()


def pixel_overlap(grain, lag):
    """The intensity correlation along one axis, integrated over two pixels ``lag`` apart."""
    return integrate.quad(lambda r: (1 - abs(r)) * 2 ** -((2 * (r + lag) / grain) ** 2), -1, 1, points=[0])[0]


@pytest.mark.parametrize(
    ("grain", "behind_an_iris"), [(0.25, None), (0.515, 0.44), (1, 0.71), (1.545, 0.85), (3.09, 0.96)]
)
def test_pixels_integrate_the_grains_over_their_area(grain, behind_an_iris):
    backend = bench(slm={"shape": [2, 4]}, medium={"grain_px": grain}, camera=WIDE)
    frames = backend.acquire(np.eye(8).reshape(8, 2, 4))
    assert frames.mean() == pytest.approx(1, rel=0.015)
    assert frames.std() / frames.mean() == pytest.approx(pixel_overlap(grain, 0), abs=0.012)
    if behind_an_iris:
        assert frames.std() / frames.mean() == pytest.approx(behind_an_iris, abs=0.02)
    for axis in (1, 2):
        neighbours = np.corrcoef(frames.ravel(), np.roll(frames, 1, axis).ravel())[0, 1]
        assert neighbours == pytest.approx(pixel_overlap(grain, 1) / pixel_overlap(grain, 0), abs=0.03)


def test_sampling_matters_only_where_there_are_grains():
    area, point = (bench(camera=IDEAL | {"sampling": way}) for way in ("area", "point"))
    np.testing.assert_array_equal(area.acquire(LIT), point.acquire(LIT))


@pytest.mark.parametrize(
    ("changes", "identity", "total"),
    [
        ({"medium": {"grain_px": 2, "reference": 3, "flicker": 0.02}}, "65f7bfbf6141ee2d", 1661490),
        (
            {"slm": {"contrast": 50}, "medium": {"decorrelation_s": 0.001, "polarisation": 0.5}},
            "3f9b3211f8a5ada0",
            1829866,
        ),
    ],
)
def test_point_sampling_gives_the_first_release_its_medium(changes, identity, total):
    changes = changes | {"camera": {"shape": [9, 11], "exposure_s": 5e-5, "sampling": "point"}}
    backend = bench(**changes)
    assert sk.describe(backend).medium == identity
    assert backend.acquire(random_patterns(100)).sum() == total


@pytest.mark.parametrize("medium", [UNROUNDED, {"model": "screens"}])
def test_the_beam_weights_each_segment(medium):
    even, uneven = (bench(slm={"beam_radius": r}, medium=medium, camera=IDEAL) for r in (None, 0.8))
    assert_same_light(uneven.acquire(ONE_HOT), even.acquire(ONE_HOT) * gaussian((6, 9), 0.8).reshape(54, 1, 1))


def test_a_halo_weights_each_pixel():
    even, uneven = (bench(medium={"halo_radius": r}, camera=IDEAL).acquire(LIT) for r in (None, 0.7))
    assert_same_light(uneven, even * gaussian((8, 12), 0.7))


def test_the_stroke_and_the_bend_act_on_the_wrapped_phase():
    asked = uniform(20) - 7
    u = asked % (2 * np.pi) / (2 * np.pi)
    flawed = bench(slm=PHASE | {"stroke_turns": 1.3, "grey_bend": -0.4}, camera=IDEAL)
    made = 2 * np.pi * 1.3 * (u - 0.4 * u * (1 - u))
    assert_same_light(flawed.acquire(asked), bench(slm=PHASE, camera=IDEAL).acquire(made))


def test_the_bend_acts_on_amplitudes_too():
    u = uniform(1)
    bent, straight = (bench(slm={"modulation": "amplitude", "grey_bend": b}, camera=IDEAL) for b in (0.5, 0))
    assert_same_light(bent.acquire(u), straight.acquire(u + 0.5 * u * (1 - u)))


def test_a_grey_table_mends_a_stroke_and_raw_greys_set_it_aside():
    asked = np.random.default_rng(0).integers(128, size=(5, 6, 9)) * 2 * np.pi / 128
    healthy = bench(slm=PHASE, camera=IDEAL)
    mended = bench(slm=PHASE | {"stroke_turns": 2, "grey_table": list(range(128))}, camera=IDEAL)
    with mended.raw_greys() as greys:
        assert (greys, sk.describe(mended).levels, sk.describe(mended).grey_table) == (256, 256, None)
        assert_same_light(mended.acquire(asked), healthy.acquire(2 * asked))
    assert (sk.describe(mended).levels, sk.describe(mended).grey_table) == (128, tuple(range(128)))
    assert_same_light(mended.acquire(asked), healthy.acquire(asked))


@pytest.mark.parametrize("model", ["gaussian", "screens"])
@pytest.mark.parametrize("slm", [PHASE, {"modulation": "amplitude", "contrast": 25}])
def test_the_zero_order_adds_to_every_segment(slm, model):
    x = uniform(1).reshape(5, 54)
    modulated = np.exp(1j * x) if slm is PHASE else 0.2 + 0.8 * x
    clear = bench(slm=PHASE, medium={"model": model}, camera=IDEAL).linear_optics()
    wanted = abs(clear.field(np.sqrt(0.9) * modulated + np.sqrt(0.1))) ** 2
    flawed = bench(slm=slm | {"zero_order": 0.1}, medium={"model": model}, camera=IDEAL)
    assert_same_light(flawed.acquire(x.reshape(5, 6, 9)).ravel(), wanted.ravel())


@pytest.mark.parametrize(
    ("slm", "medium", "pattern"),
    [({}, UNROUNDED, 1), ({}, {"model": "screens"}, 1), ({}, {"decorrelation_s": 1e9}, 1), (PHASE, {}, 0)],
)
def test_a_vibrating_zero_order_makes_fringes_of_its_phase(slm, medium, pattern):
    """With every segment alike, the whole frame is scaled by |√(1 - z) + √z exp(iθ)|², which gives |θ| away."""
    shown = np.full((1000, 6, 9), pattern)
    steady = bench(slm=slm, medium=medium, camera=IDEAL).acquire(shown[:1])
    flawed = bench(slm=slm | {"zero_order": 0.2, "zero_order_jitter_rad": 0.6}, medium=medium, camera=IDEAL)
    cosines = (flawed.acquire(shown).sum(axis=(1, 2)) / steady.sum() - 1) / (2 * np.sqrt(0.2 * 0.8))
    assert stats.kstest(np.arccos(cosines.clip(-1, 1)), stats.halfnorm(scale=0.6).cdf).pvalue > 1e-3


@pytest.mark.parametrize("ghost", [0.3, 1])
@pytest.mark.parametrize(("modulation", "top"), [("amplitude", 1), ("phase", 6)])
def test_a_ghost_mixes_in_the_pattern_before(modulation, top, ghost):
    x = uniform(top)
    before = np.concatenate([0 * x[:1], x[:-1]])
    flawed, healthy = (bench(slm={"modulation": modulation, "ghost": g}, camera=IDEAL) for g in (ghost, 0))
    assert_same_light(flawed.acquire(x), healthy.acquire((1 - ghost) * x + ghost * before))


def test_a_laser_fades_exponentially_in_simulated_time():
    backend = bench(medium={"fade_s": 20}, camera=IDEAL)
    first = backend.acquire(LIT)
    backend.clock_s = 30
    assert_same_light(backend.acquire(LIT), first * np.exp(-1.5))
    assert not sk.describe(backend).still


@pytest.mark.parametrize("gamma", [0.45, 2.2])
def test_gamma_bends_the_signal_above_black(gamma):
    linear, bent = (bench(medium=BLINDING, camera=QUIET | {"gamma": g}).acquire(LIT) for g in (1, gamma))
    bright = linear > 2000
    assert bright.sum() > 40
    np.testing.assert_allclose(bent[bright], 100 + 65435 * ((linear[bright] - 100) / 65435) ** gamma, atol=3)


@pytest.mark.parametrize("also", [{}, {"offset_pattern": 1e-9}])
def test_a_ceiling_clips_under_the_top_count(also):
    free, capped = (bench(camera=also | {"ceiling": top}).acquire(random_patterns(3)) for top in (None, 3000))
    assert (free > 3000).any()
    np.testing.assert_array_equal(capped, np.minimum(free, 3000))


def test_a_shorter_exposure_than_the_shortest_is_not_taken():
    def frames(exposure_s, shortest_s):
        return bench(camera={"exposure_s": exposure_s, "shortest_exposure_s": shortest_s}).acquire(LIT)

    np.testing.assert_array_equal(frames(1e-6, 5.9e-5), frames(5.9e-5, 0))
    np.testing.assert_array_equal(frames(1e-4, 5.9e-5), frames(1e-4, 0))


def test_the_offset_pattern_is_fixed_and_has_its_rms():
    camera = QUIET | {"shape": [64, 64], "offset_pattern": 7}
    one, other = bench(camera=camera).acquire(np.zeros((2, 6, 9)))
    np.testing.assert_array_equal(one, other)
    assert (one.mean(), one.std()) == pytest.approx((100, 7), abs=0.3)


def test_bands_are_a_sine_down_the_rows_at_a_random_phase():
    camera = QUIET | {"shape": [24, 8]}
    steady, banded = (
        bench(medium=BLINDING, camera=camera | {"bands": b}).acquire(LIT.repeat(400, 0)) for b in (0, 0.05)
    )
    gains = (banded - 100.0).sum(axis=2) / (steady - 100.0).sum(axis=2) - 1
    spectra = np.fft.rfft(gains) / 12
    np.testing.assert_allclose(abs(spectra), np.eye(13)[[3] * 400] * 0.05, atol=1e-3)
    assert stats.kstest(np.angle(spectra[:, 3]), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("share", "count"), [(1e-6, 1), (0.05, 5)])
def test_blinking_pixels_jump_by_half_the_range_in_half_the_frames(share, count):
    frames = bench(camera=QUIET | {"blinking_pixels": share}).acquire(np.zeros((2000, 6, 9)))
    up = frames[:, frames.max(axis=0) > 100] > 100
    assert up.shape[1] == count
    assert np.unique(frames).tolist() == [100, 100 + 2**15]
    np.testing.assert_allclose(up.mean(axis=0), 0.5, atol=0.04)
    np.testing.assert_allclose(np.cov(up.T), np.eye(count) / 4, atol=0.02)


ALL_FLAWS = {
    "slm": {"beam_radius": 1.2, "zero_order": 0.02, "zero_order_jitter_rad": 1, "ghost": 0.2},
    "medium": {"halo_radius": 1.5, "fade_s": 1},
    "camera": {"gamma": 0.8, "ceiling": 3500, "shortest_exposure_s": 6e-5, "offset_pattern": 2, "bands": 0.1},
}
ALL_FLAWS["camera"] |= {"blinking_pixels": 0.02}
SMALL = {"shape": [9, 11], "exposure_s": 2.0**-14}


@pytest.mark.parametrize("more", [{}, {"grain_px": 0.8, "coherence": 0.7}, {"decorrelation_s": 3e-3, "grain_px": 2}])
def test_batches_and_resuming_change_no_bit_whatever_the_flaws(more):
    changes = ALL_FLAWS | {"medium": ALL_FLAWS["medium"] | more, "camera": ALL_FLAWS["camera"] | SMALL}
    patterns = random_patterns(200)
    backend = bench(**changes)
    pieces = [backend.acquire(piece) for piece in np.split(patterns, [1, 1, 2, 30, 199])]
    np.testing.assert_array_equal(np.concatenate(pieces), bench(**changes).acquire(patterns))
    whole = streamed(backend, patterns)
    for start in (199, 77, 1):
        np.testing.assert_array_equal(streamed(backend, patterns, start=start), whole[start:])


def test_a_ghost_crosses_from_one_block_of_frames_to_the_next():
    patterns = random_patterns(4100)
    late, prompt = (bench(slm={"ghost": ghost}, camera=IDEAL) for ghost in (1, 0))
    np.testing.assert_array_equal(late.acquire(patterns)[1:], prompt.acquire(patterns)[:-1])
    np.testing.assert_array_equal(streamed(late, patterns)[1:], prompt.acquire(patterns)[:-1])


def test_no_flaw_is_announced():
    flawed = sk.describe(bench(**ALL_FLAWS | {"camera": ALL_FLAWS["camera"] | SMALL | {"exposure_s": 1e-6}}))
    healthy = sk.describe(bench(camera=SMALL | {"exposure_s": 1e-6}))
    provenance = {name: getattr(healthy, name) for name in ("setup", "physics", "medium", "still")}
    assert dataclasses.replace(flawed, **provenance) == healthy
