"""Each effect of a realistic bench against its closed form."""

import h5py
import numpy as np
import pytest
from scipy import io, stats
from support import bench, random_patterns, setup, streamed, write_setup

import specklekit as sk

WIDE = {"driver": "ideal", "shape": [256, 256]}
LIT = np.ones((1, 6, 9))


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.parametrize("grain", [1.5, 4])
def test_grain_is_the_width_of_a_gaussian_autocorrelation(grain):
    frames = bench(medium={"grain_px": grain}, camera=WIDE | {"sampling": "point"}).acquire(
        np.eye(54)[:8].reshape(8, 6, 9)
    )
    assert (frames.mean(), frames.std()) == pytest.approx((1, 1), rel=0.03)
    for lag, axis in ((1, 1), (1, 2), (2, 1), (3, 2)):
        assert correlation(frames, np.roll(frames, lag, axis)) == pytest.approx(
            2 ** -((2 * lag / grain) ** 2), abs=0.015
        )


@pytest.mark.parametrize("model", ["gaussian", "screens"])
@pytest.mark.parametrize("degree", [0, 0.6, 1])
def test_polarisation_sets_the_contrast(model, degree):
    frame = bench(medium={"model": model, "polarisation": degree}, camera=WIDE).acquire(LIT)
    assert (frame.mean(), frame.std() / frame.mean()) == pytest.approx((54, np.sqrt((1 + degree**2) / 2)), rel=0.015)


@pytest.mark.parametrize("model", ["gaussian", "screens"])
def test_static_laser_light_interferes(model):
    backend = bench(slm={"modulation": "phase"}, medium={"model": model, "reference": 18}, camera=WIDE)
    plus, minus = backend.acquire([0 * LIT[0], np.pi * LIT[0]])
    assert plus.mean() == pytest.approx(72, rel=0.015)
    assert correlation(plus, minus) == pytest.approx(((54 - 18) / 72) ** 2, abs=0.015)


def test_background_light_adds_shot_noise_and_no_speckle():
    camera = {"bit_depth": 16, "full_well_e": 65535, "read_noise_e": 0}
    frames = bench(medium={"background_e_per_s": 2e5}, camera=camera).acquire(np.zeros((100, 6, 9)))
    assert (frames.mean(), frames.var()) == pytest.approx((200, 200), rel=0.01)


def test_phase_error_decorrelates_repeats():
    slm = {"shape": [20, 20], "modulation": "phase", "phase_error_rad": 0.5}
    frames = bench(slm=slm, camera=WIDE | {"shape": [64, 64]}).acquire(np.zeros((40, 20, 20)))
    assert correlation(frames[:20], frames[20:]) == pytest.approx(np.exp(-2 * 0.5**2), abs=0.02)


def test_crosstalk_mixes_in_the_four_neighbours():
    one = np.zeros((1, 6, 9))
    one[0, 2, 4] = 1
    blurred = 0.8 * one
    blurred[0, [1, 3, 2, 2], [4, 4, 3, 5]] = 0.05
    wanted = bench(slm={"modulation": "amplitude"}, medium={"precision": "8-bit"}, camera=WIDE).acquire(blurred)
    np.testing.assert_allclose(bench(slm={"crosstalk": 0.2}, camera=WIDE).acquire(one), wanted, rtol=1e-3, atol=1e-5)


def test_hot_and_dead_pixels():
    backend = bench(camera={"hot_pixels": 0.01, "hot_e_per_s": 4e6, "dead_pixels": 0.02, "read_noise_e": 0})
    dark, lit = (backend.acquire(p).mean(axis=0) for p in (np.zeros((50, 6, 9)), random_patterns(50)))
    assert ((dark > 0).sum(), (lit == 0).sum()) == (20, 41)
    assert dark[dark > 0].mean() == pytest.approx(4000 * 4095 / 16000, rel=0.005)


@pytest.mark.parametrize("start_s", [0, 13.7, 1e6])
def test_a_drifting_medium_decorrelates_alike_at_any_time(start_s):
    backend = bench(slm={"shape": [1, 2]}, medium={"decorrelation_s": 10}, camera=WIDE)
    frames = []
    for delay_s in (0, 3, 10, 15, 100):
        backend.clock_s = start_s + delay_s
        frames.append(backend.acquire([[[1, 0]]]))
        assert correlation(frames[0], frames[-1]) == pytest.approx(np.exp(-((delay_s / 10) ** 2)), abs=0.015)
        assert stats.kstest(frames[-1].ravel(), "expon").pvalue > 1e-4


@pytest.mark.parametrize(
    "changes",
    [
        {"slm": {"crosstalk": 0.1, "contrast": 30}},
        {"medium": {"decorrelation_s": 0.002, "polarisation": 0.5, "reference": 3, "coherence": 0.9}},
        {"medium": {"model": "screens"}},
    ],
)
def test_batches_and_resuming_change_no_bit_here_either(changes):
    patterns = random_patterns(200)
    backend = bench(**changes, camera={"shape": [9, 11], "exposure_s": 5e-5})
    whole = streamed(backend, patterns)
    for start in (77, 199):
        np.testing.assert_array_equal(streamed(backend, patterns, start=start), whole[start:])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("memory_px", [3, 10])
def test_screens_have_the_memory_effect(memory_px, axis):
    slm = {"shape": [256, 256], "modulation": "phase"}
    backend = bench(slm=slm, medium={"model": "screens", "memory_px": memory_px}, camera=WIDE | {"shape": [200, 200]})
    shifts = np.array([0, 1, 3, 10, 30])
    frames = backend.acquire(shifts[:, None, None] * 2 * np.pi * np.indices((256, 256))[axis] / 256)
    assert stats.kstest(frames[0].ravel() / 256**2, "expon").pvalue > 1e-3
    for shift, frame in zip(shifts[1:], frames[1:], strict=True):
        assert correlation(np.roll(frames[0], shift, axis)[30:, 30:], frame[30:, 30:]) == pytest.approx(
            np.exp(-((shift / memory_px) ** 2)), abs=0.06
        )
        assert abs(correlation(frames[0], frame)) < 0.03


def test_screens_pass_the_gate():
    assert sk.check_rank(bench(medium={"model": "screens"}, camera={"exposure_s": None})).passed


MATRIX = np.random.default_rng(0).standard_normal((6, 8)).view(complex)


def save_v73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["T"] = np.rec.fromarrays([MATRIX.real.T, MATRIX.imag.T], names=["real", "imag"])
        file["T"].attrs["MATLAB_class"] = np.bytes_("double")
        file["wavelength"] = [[633.0]]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file.update({"run/tm": MATRIX, "run/old": 2 * MATRIX})


@pytest.mark.parametrize(
    ("name", "save", "keys"),
    [
        ("a.npy", lambda path: np.save(path, MATRIX), {}),
        ("b.npz", lambda path: np.savez(path, tm=[2 * MATRIX, MATRIX], x=[1, 2]), {"index": 1}),
        ("c.MAT", lambda path: io.savemat(path, {"T": MATRIX, "n": 3}, appendmat=False), {}),
        ("d.mat", save_v73, {}),
        ("e.h5", save_hdf5, {"dataset": "/run/tm"}),
    ],
)
def test_a_measured_matrix_in_any_format(tmp_path, name, save, keys):
    save(tmp_path / name)
    slm = {"shape": [2, 2], "modulation": "phase"}
    camera = {"driver": "ideal", "shape": [2, 3]}
    path = write_setup(tmp_path / "s.toml", setup(slm, {"model": "measured", "path": name} | keys, camera))
    phases = np.random.default_rng(0).random((5, 4)) * 6
    frames = sk.open_backend(path).acquire(phases.reshape(5, 2, 2))
    np.testing.assert_allclose(frames.reshape(5, 6), abs(np.exp(1j * phases) @ MATRIX.T) ** 2, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.npy", lambda path: np.save(path, MATRIX), r"\(6, 4\), but the set-up has 2048 pixels and 54"),
        ("b.npy", lambda path: np.save(path, [MATRIX, MATRIX]), "needs an index"),
        ("c.npy", lambda path: np.save(path, MATRIX * np.nan), "finite"),
        ("d.h5", save_hdf5, "run/old, run/tm; name one"),
        ("e.mat", lambda path: path.write_bytes(b"junk"), "cannot read"),
        ("f.npy", lambda path: None, "no such file"),
    ],
)
def test_a_matrix_that_does_not_fit_is_refused(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        bench(medium={"model": "measured", "path": str(tmp_path / name)})


def test_a_key_of_another_model_is_refused_and_a_huge_matrix_suggests_screens():
    with pytest.raises(ValueError, match="grain_px is for the gaussian model"):
        bench(medium={"model": "screens", "grain_px": 3})
    with pytest.raises(ValueError, match='"screens"'):
        bench(slm={"shape": [1024, 1024]}, camera={"shape": [1024, 1024]})


LARGE_SLM = {"shape": [10, 13]}
TINY = {"driver": "ideal", "shape": [12, 12]}


@pytest.mark.parametrize(
    ("slm", "medium", "precision"),
    [
        ({}, {}, "8-bit"),
        ({"modulation": "amplitude"}, {}, "float32"),
        ({"modulation": "amplitude"}, {"precision": "8-Bit"}, "8-bit"),
        (LARGE_SLM, {}, "8-bit"),
        (LARGE_SLM | {"contrast": 20}, {"reference": 9, "polarisation": 0.5}, "8-bit"),
        (LARGE_SLM | {"modulation": "phase"}, {}, "8-bit"),
        (LARGE_SLM, {"grain_px": 2}, "float32"),
        (LARGE_SLM, {"decorrelation_s": 1e9}, "float32"),
        (LARGE_SLM | {"zero_order": 0.1}, {}, "float32"),
    ],
)
def test_the_precision_is_resolved_and_the_frames_are_those_of_its_matrix(slm, medium, precision):
    backend = bench(slm=slm, medium=medium, camera=TINY)
    assert sk.describe(backend).setup["medium"]["precision"] == precision
    patterns = random_patterns(40, backend.input_shape)
    optics = backend.linear_optics()
    frames = backend.acquire(patterns)
    squared = (abs(optics.field(optics.drive(patterns))) ** 2).sum(axis=1).reshape(frames.shape)
    np.testing.assert_allclose(frames, squared, atol=1e-3 * squared.mean())
    unrounded = bench(slm=slm, medium=medium | {"precision": "float32"}, camera=TINY).acquire(patterns)
    assert np.array_equal(frames, unrounded) == (precision == "float32")
    assert correlation(frames, unrounded) > 0.999


def test_grains_are_not_rounded():
    with pytest.raises(ValueError, match="cannot go with grain_px"):
        bench(medium={"precision": "8-bit", "grain_px": 2})


@pytest.mark.parametrize(
    ("medium", "section", "stored", "stated"),
    [
        ({}, "medium", {"precision": "float32"}, {"precision": "8-bit"}),
        ({"grain_px": 2}, "camera", {"sampling": "point"}, {"sampling": "area"}),
    ],
)
def test_a_simulator_adopts_only_what_its_set_up_leaves_open(medium, section, stored, stated):
    def opened(keys):
        changes = {"slm": LARGE_SLM, "medium": medium, "camera": TINY}
        return bench(**changes | {section: changes[section] | keys})

    old = sk.describe(opened(stored))
    for keys, adopts in (({}, True), (stated, False)):
        backend = opened(keys)
        assert sk.describe(backend).medium != old.medium
        backend.adopt(old)
        assert (sk.describe(backend) == old) == adopts
