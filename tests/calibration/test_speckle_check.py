"""Contrast and grain against their laws, under halos and flaws, and on frames that are not speckle."""

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench
from scipy import ndimage
from sklearn.datasets import load_sample_image
from support import bench, random_patterns

import specklekit as sk
from calibration.causes import name_of
from specklekit.io.frames import read_frames


def auto(medium=(), **camera):
    return bench(medium=medium, camera={"exposure_s": None} | camera)


@pytest.mark.parametrize(
    ("medium", "modes", "grain"),
    [
        ({}, 1, 1),
        ({"grain_px": 1.5}, 1, 1.5),
        ({"grain_px": 5}, 1, 5),
        ({"polarisation": 0}, 2, 1),
        ({"polarisation": 0.5, "grain_px": 2.5}, 1.6, 2.5),
        ({"flux_e_per_s": 0.3}, 1, 1),
    ],
)
def test_speckle_gives_modes_and_grain(medium, modes, grain):
    report = sk.measure_speckle(auto(medium, shape=[96, 128], dead_pixels=0.001, sampling="point"))
    assert (report.modes, report.grain_px) == pytest.approx((modes, grain), rel=0.05)
    assert report.passed
    assert report.independent_pixels == pytest.approx(96 * 128 / (1.133 * grain**2 if grain > 1 else 1), rel=0.1)
    dim = "flux_e_per_s" in medium
    assert (report.raw_contrast > 1.1 * report.contrast) == dim
    assert dim or report.gamma_distance < 0.02


def test_pixels_as_large_as_the_grains_lower_the_contrast_and_are_named():
    report = sk.measure_speckle(auto({"grain_px": 1}))
    assert report.contrast == pytest.approx(0.71, abs=0.02)
    assert name_of(report.notes[0]) == "small grains"


@pytest.mark.parametrize(
    "flaws",
    [
        {"halo": 1},
        {"halo": 0.3},
        {"halo": 0.7, "grain_px": 2},
        {"halo": 0.5, "modulation": "phase"},
        {"exposure_delay": 3},
        {"stated_black": 0, "offset_pattern": 4},
        {"hot_pixels": 10, "blinking_pixels": 3, "black_frames": range(400, 2000, 41)},
    ],
    ids=str,
)
def test_one_mode_has_contrast_one_whatever_else_is_wrong(flaws):
    report = sk.measure_speckle(AdjustableBench(**flaws))
    assert report.passed, report.causes
    assert report.contrast == pytest.approx(1, abs=0.04)


def test_fewer_segments_are_lit_where_the_exposure_cannot_be_shortened():
    assert sk.measure_speckle(FlawedBench()).contrast == pytest.approx(1, abs=0.02)


def test_the_envelope_and_the_shot_noise_are_taken_out_of_single_frames():
    generator = np.random.default_rng(0)
    beam = np.exp(-(np.linspace(-1, 1, 512)[:, None] ** 2 + np.linspace(-1, 1, 512) ** 2))
    frames = 3 * generator.poisson(20 * beam * generator.gamma(4, 1 / 4, (2, 512, 512))) + 100
    report = sk.analyse_speckle(frames, black_level=100, gain_counts_per_e=3)
    assert report.contrast == pytest.approx(0.5, rel=0.01)
    assert report.raw_contrast > 0.65


def test_the_dark_surround_of_a_fibre_does_not_count():
    generator = np.random.default_rng(0)
    core = np.hypot(*np.ogrid[-60:68, -64:64]) < 40
    report = sk.analyse_speckle(generator.poisson(core * generator.exponential(300, (2, 128, 128))))
    assert report.contrast == pytest.approx(1, abs=0.03)
    assert report.independent_pixels == pytest.approx(core.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("flaws", "name"),
    [
        ({"segment_e": 0}, "too dim"),
        ({"segment_e": 0, "offset_pattern": 3}, "too dim"),
        ({"gamma": 0.45}, "not linear"),
        ({"ghost": 0.3, "gamma": 0.9}, "lag"),
        ({"frame_shape": (4, 8)}, "too few pixels"),
        ({"grain_px": 20}, "large grains"),
        ({"decorrelation_s": 0.005}, "drift"),
    ],
    ids=str,
)
def test_a_flaw_that_would_bend_the_figures_withholds_them(flaws, name):
    report = sk.measure_speckle(AdjustableBench(**flaws))
    assert name_of(report.causes[0]) == name
    assert (report.contrast, report.modes, report.grain_px) == (None, None, None)
    assert len(sk.plot(report).axes) == 3


def test_incoherent_light_fails_with_the_contrast_of_its_lit_segments():
    report = sk.measure_speckle(AdjustableBench(coherence=0, halo=0.7))
    assert report.causes[0].startswith("incoherent: low contrast")
    assert report.contrast == pytest.approx(27**-0.5, rel=0.05)


@pytest.mark.parametrize("ceiling", [None, 3000])
def test_a_clipped_recording_is_saturated_and_not_of_several_modes(tmp_path, ceiling):
    backend = bench(camera={"exposure_s": 4.5e-4, "ceiling": ceiling})
    sk.record(backend, random_patterns(30).repeat(2, axis=0), tmp_path / "run.h5", series=1)
    with sk.open_backend(tmp_path / "run.h5") as replay:
        report = sk.measure_speckle(replay)
    assert (name_of(report.causes[0]), report.modes) == ("saturated", None)
    assert report.saturated_fraction > 0.05


def spots(count, background):
    generator = np.random.default_rng(count)
    picture = np.zeros((128, 128))
    picture[tuple(generator.integers(128, size=(2, count)))] = 2e4
    return generator.poisson(ndimage.gaussian_filter(picture, 1.5) + background)


@pytest.mark.parametrize(
    "picture",
    [
        lambda: spots(1, 0),
        lambda: spots(12, 2),
        lambda: spots(12, 100),
        lambda: spots(150, 5),
        lambda: load_sample_image("china.jpg").mean(axis=2),
        lambda: load_sample_image("flower.jpg")[:, :, 0],
        lambda: spots(0, 500 * (1 + np.sin(np.add.outer(np.arange(128) / 9, np.arange(128) / 2)))),
    ],
)
def test_spots_photographs_and_fringes_are_not_speckle(picture):
    report = sk.analyse_speckle(picture()[None])
    assert (name_of(report.causes[0]), report.contrast, report.modes) == ("not speckle", None, None)


def test_the_real_speckle_has_the_listed_contrast(shared_data):
    frames = read_frames(shared_data("speckle/letter_E.npy"))
    for report in map(sk.analyse_speckle, [frames, *frames[:, None]]):
        assert report.passed
        assert 0.90 <= round(report.raw_contrast, 2) <= 0.93
        assert 0.71 <= round(report.contrast, 2) <= 0.74


def test_the_gate_takes_the_stride_and_names_large_grains():
    roomy = sk.check_rank(auto({"grain_px": 2}, shape=[96, 96], sampling="point"))
    assert (roomy.passed, roomy.stride, roomy.pixels_kept) == (True, (2, 2), pytest.approx(48 * 48, abs=3))
    assert sk.check_rank(auto({"grain_px": 5})).causes[0].startswith("large grains")


@pytest.mark.parametrize("frames", [np.ones((9, 9)), np.ones((0, 9, 9)), np.full((1, 9, 9), np.nan)])
def test_what_is_no_stack_of_frames_is_refused(frames):
    with pytest.raises(ValueError, match="frames must"):
        sk.analyse_speckle(frames)
