import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import Plain, bench, random_patterns, setup, small_bench, streamed

import optics
from optics.exposure import exposure_for

IDEAL = {"driver": "ideal", "shape": [300, 300]}
ONE_HOT = np.eye(54).reshape(54, 6, 9)


def test_ideal_speckle_is_exponential_with_unit_mean_per_segment():
    frames = bench(camera=IDEAL).acquire(np.stack([ONE_HOT[0], np.ones((6, 9))]))
    assert frames.dtype == np.float32
    for frame, lit in zip(frames, (1, 54), strict=True):
        assert stats.kstest(frame.ravel() / lit, "expon").pvalue > 1e-3


def test_intensity_kernel():
    x = np.random.default_rng(0).random((2, 54)) ** 3
    a, b = bench(slm={"modulation": "amplitude"}, camera=IDEAL).acquire(x.reshape(2, 6, 9))
    assert (a * b).mean() == pytest.approx((x[0] @ x[0]) * (x[1] @ x[1]) + (x[0] @ x[1]) ** 2, rel=0.03)


def test_phase_patterns_correlate_as_their_fields_overlap():
    phases = np.random.default_rng(0).normal(0, 0.6, (2, 6, 9))
    a, b, turned = bench(slm={"modulation": "phase"}, camera=IDEAL).acquire([*phases, phases[0] + 1.0])
    overlap = abs(np.exp(1j * (phases[0] - phases[1])).mean()) ** 2
    assert np.corrcoef(a.ravel(), b.ravel())[0, 1] == pytest.approx(overlap, abs=0.015)
    np.testing.assert_allclose(turned, a, rtol=1e-3, atol=1e-3)


def test_incoherent_segments_give_the_gamma_law():
    frame = bench(medium={"coherence": 0}, camera=IDEAL).acquire(ONE_HOT[:4].sum(0, keepdims=True))
    assert stats.kstest(frame.ravel(), stats.gamma(4).cdf).pvalue > 1e-3


@pytest.mark.parametrize("slm", [{"modulation": "amplitude", "contrast": 20}, {"modulation": "phase"}])
def test_coherence_moves_no_light_and_mixes_linearly(slm):
    x = np.random.default_rng(0).random((1, 6, 9))
    none, part, full = (bench(slm=slm, medium={"coherence": c}, camera=IDEAL).acquire(x) for c in (0, 0.3, 1))
    assert none.mean() == pytest.approx(full.mean(), rel=0.015)
    np.testing.assert_allclose(part, 0.3 * full + 0.7 * none, rtol=1e-5)


def test_dark_segments_leak_the_inverse_of_the_contrast():
    dark, lit = bench(slm={"contrast": 100}, camera=IDEAL).acquire([np.zeros((6, 9)), np.ones((6, 9))])
    np.testing.assert_allclose(100 * dark, lit, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(("modulation", "step"), [("amplitude", 1 / 3), ("phase", np.pi / 2)])
def test_levels_round_to_the_nearest(modulation, step):
    levels = np.random.default_rng(0).integers(1, 3, (3, 6, 9))
    near = (levels + np.random.default_rng(1).uniform(-0.45, 0.45, levels.shape)) * step
    stepped, smooth = (bench(slm={"modulation": modulation, "levels": n}, camera=IDEAL) for n in (4, None))
    np.testing.assert_allclose(stepped.acquire(near), smooth.acquire(levels * step), rtol=1e-3, atol=1e-3)


def test_flicker_scales_whole_frames():
    frames = bench(medium={"flicker": 0.02}, camera=IDEAL | {"shape": [1, 4]}).acquire(np.ones((20_000, 6, 9)))[:, 0]
    gains = frames / frames.mean(0, dtype=float)
    assert stats.kstest(gains[:, 0], stats.norm(1, 0.02).cdf).pvalue > 1e-3
    assert np.ptp(gains, axis=1).max() < 1e-5


def test_averaging_divides_the_noise():
    lit = np.ones((300, 6, 9))
    one, four = (small_bench(average=n).acquire(lit) for n in (1, 4))
    assert four.dtype == np.float32
    assert one.var(axis=0).sum() / four.var(axis=0).sum() == pytest.approx(4, rel=0.15)


def test_flux_and_exposure_give_the_mean_electrons():
    backend = bench(camera={"exposure_s": 2e-3})
    assert backend.acquire(ONE_HOT).mean() - backend.black_level == pytest.approx(1000 * 4095 / 16000, rel=0.01)


def test_every_way_of_writing_a_binary_pattern_gives_the_same_light():
    backend = bench(camera={"driver": "ideal"})
    lit = random_patterns(6)
    mixed = lit * np.array([1, 255] * 3)[:, None, None]
    for form in (lit * 1, lit * 1.0, lit.astype(np.uint8) * 255, mixed, lit.tolist(), np.asfortranarray(lit)):
        np.testing.assert_array_equal(backend.acquire(form), backend.acquire(lit))
    np.testing.assert_array_equal(backend.acquire(lit.repeat(2, axis=2)[:, :, ::2]), backend.acquire(lit))
    assert backend.acquire(lit[:0]).shape == (0, 32, 64)


@pytest.mark.parametrize(
    ("modulation", "patterns", "message"),
    [
        ("binary", np.zeros((2, 9, 6)), r"\(n, 6, 9\)"),
        ("binary", np.zeros((6, 9)), r"pattern\[None\]"),
        ("binary", np.full((1, 6, 9), 0.5), "0.5"),
        ("binary", np.full((1, 6, 9), np.nan), "nan"),
        ("amplitude", np.full((1, 6, 9), 255), r"255.*\[0, 1\]"),
        ("amplitude", np.full((1, 6, 9), 1j), "real"),
        ("phase", np.full((1, 6, 9), np.inf), "inf"),
    ],
)
def test_bad_patterns_are_refused(modulation, patterns, message):
    with pytest.raises(ValueError, match=message):
        bench(slm={"modulation": modulation}).acquire(patterns)


ROUGH = {"slm": {"shape": [20, 20], "contrast": 50}, "medium": {"coherence": 0.8, "flicker": 0.02}, "seed": 5}
ROUGH["camera"] = {"shape": [15, 21], "exposure_s": 1e-6, "gain_spread": 0.01}


def test_batch_size_and_resuming_change_no_bit():
    patterns = np.concatenate([random_patterns(4500, (20, 20)), random_patterns(500, (20, 20), lit=0.01)])
    backend = bench(**ROUGH)
    pieces = [backend.acquire(piece) for piece in np.split(patterns, [1, 2, 30, 4500, 4600])]
    np.testing.assert_array_equal(np.concatenate(pieces), bench(**ROUGH).acquire(patterns))
    np.testing.assert_array_equal(streamed(backend, patterns, start=4321), streamed(backend, patterns)[4321:])


def test_real_valued_patterns_get_the_same_draws_in_any_batch():
    x = np.random.default_rng(0).random((200, 6, 9))
    changes = {"slm": {"modulation": "amplitude"}}
    singly = bench(**changes)
    gap = np.concatenate([singly.acquire(one[None]) for one in x]).astype(int) - bench(**changes).acquire(x)
    assert abs(gap).max() <= 1
    assert (gap != 0).mean() < 0.002


def frames_hash_in_new_process(**environment):
    script = (
        "import hashlib, numpy as np, specklekit as sk\n"
        f"frames = sk.open_backend({setup(**ROUGH)!r}).acquire(np.random.default_rng(0).random((3000, 20, 20)) < 0.5)\n"
        "print(hashlib.sha256(frames).hexdigest())"
    )
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("threads", ["1", "3"])
def test_another_process_and_thread_count_change_no_bit(threads):
    here = hashlib.sha256(bench(**ROUGH).acquire(random_patterns(3000, (20, 20)))).hexdigest()
    assert frames_hash_in_new_process(NUMBA_NUM_THREADS=threads, OPENBLAS_NUM_THREADS=threads) == here


def test_each_call_series_seed_and_thread_has_its_own_noise():
    backend = small_bench()
    patterns = random_patterns(20)
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(backend.acquire, [patterns] * 16))
    frames += [streamed(backend, patterns, series=series) for series in (0, 1)]
    assert len({f.tobytes() for f in frames}) == len(frames)
    assert bench(seed=1).describe().medium != bench(seed=0).describe().medium


@pytest.mark.skipif(sys.platform != "linux", reason="uses the XDG cache folder")
def test_kernels_are_cached_when_the_install_is_read_only(tmp_path):
    shutil.copytree(Path(optics.__file__).parent, tmp_path / "optics", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "optics" / "kernels" / "__pycache__").touch()  # a file in the way stops even root
    script = "from optics.kernels.noise import _invert_poisson as f, np; f(*np.ones((3, 1)))\n"
    script += "print(len(f.stats.cache_hits))"

    def hits(cache):
        environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | {"XDG_CACHE_HOME": str(cache)}
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment))

    assert [hits(tmp_path / "cache"), hits(tmp_path / "cache")] == [0, 1]
    assert hits(tmp_path / "optics" / "kernels" / "__pycache__") == 0  # nowhere to write: it still runs


@pytest.mark.parametrize("flux", [1e3, 5e5, 1e11])
def test_the_exposure_search_puts_the_brightest_pixel_under_80_percent(flux):
    backend = bench(medium={"flux_e_per_s": flux}, camera={"exposure_s": None})
    patterns = random_patterns(50)
    seconds = exposure_for(backend, patterns)
    assert backend.exposure_s is None
    backend.exposure_s = seconds
    assert 0.58 < backend.acquire(patterns).max() / 4095 < 0.82


def test_the_exposure_search_passes_over_a_stuck_pixel_and_leaves_a_given_exposure():
    healthy, stuck = (bench(camera={"exposure_s": None}) for _ in range(2))
    stream = stuck.stream
    patterns = random_patterns(50)

    def with_stuck_pixel(*arguments, **options):
        for block in stream(*arguments, **options):
            block.frames[:, 0, 0] = 4095
            yield block

    stuck.stream = with_stuck_pixel
    assert exposure_for(stuck, patterns) == exposure_for(healthy, patterns)
    assert exposure_for(bench(), patterns) == 1e-3
    assert exposure_for(Plain(healthy), patterns) is None
