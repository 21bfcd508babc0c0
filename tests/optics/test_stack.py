import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline
from support import Plain, bench

import specklekit as sk
from optics.layers.encoding import Scaled
from specklekit.learning.text.pairs import PairTabledStack, with_pair_table

WINDOWS = np.random.default_rng(0).integers(27, size=(600, 2))


def code_for(backend):
    return sk.WindowCode(2, 27, backend.input_shape, backend.modulation)


def test_a_window_lights_one_group_a_slot():
    assert np.flatnonzero(sk.WindowCode(2, 27, (6, 9), "binary")([[3, 5]])).tolist() == [3, 32]
    assert np.flatnonzero(sk.WindowCode(2, 3, (1, 13), "binary")([[0, 2]])).tolist() == [0, 1, 10, 11]


def test_phase_codes_are_orthogonal_and_need_32_segments_a_slot():
    fields = np.exp(1j * sk.WindowCode(1, 27, (4, 8), "phase")(np.arange(27)[:, None])).reshape(27, 32)
    np.testing.assert_allclose(fields @ fields.conj().T, 32 * np.eye(27), atol=1e-4)
    with pytest.raises(ValueError, match="needs 64 phase segments"):
        sk.WindowCode(2, 27, (6, 9), "phase")


@pytest.mark.parametrize("windows", [[[0, 27]], [[-1, 0]], [[0.5, 1]], [[1, 2, 3]]])
def test_bad_windows_are_refused(windows):
    with pytest.raises(ValueError, match=r"symbols|windows"):
        sk.WindowCode(2, 27, (6, 9), "binary")(windows)


@pytest.mark.parametrize(
    ("modulation", "shown"), [("binary", [0, 1, 1]), ("amplitude", [0, 0.75, 1]), ("phase", [0, 0.75 * np.pi, np.pi])]
)
def test_values_are_shown_against_their_training_range(modulation, shown):
    backend = bench(slm={"shape": [1, 3], "modulation": modulation})
    code = sk.ValueCode.fit(np.arange(5.0)[:, None] * [1, 10, 100], backend)
    np.testing.assert_allclose(code(np.array([[-7, 30, 900]]))[0, 0], shown, rtol=1e-6)
    with pytest.raises(ValueError, match="4 columns"):
        sk.ValueCode.fit(np.ones((2, 4)), backend)


def test_columns_that_are_binary_already_are_shown_as_they_are():
    data = np.random.default_rng(0).random((50, 54)) < np.linspace(0.1, 0.9, 54)
    np.testing.assert_array_equal(sk.ValueCode.fit(data, bench())(data).reshape(50, 54), data)


def test_ideal_layers_are_independent_and_see_scaled_uncentred_intensity():
    stack = sk.Stack.ideal(code_for(bench()), WINDOWS, features=54, depth=3)
    first, second = stack.layers[:2]
    probe = np.eye(54, dtype=np.float32)[:, None]
    assert abs(np.corrcoef(first.backend.acquire(probe).ravel(), second.backend.acquire(probe).ravel())[0, 1]) < 0.1
    light = first(WINDOWS)
    ratio = second.encoding(light)[:, 0] / light
    assert np.ptp(ratio) < 1e-6 * ratio.mean()
    assert stack.transform(WINDOWS).mean() == pytest.approx(1, rel=0.2)


def test_intensities_that_overflow_are_refused():
    model = sk.Stack.ideal(Scaled(), np.ones((2, 3)), 8, depth=4)
    with pytest.raises(ValueError, match="overflow"):
        model.transform(np.full((1, 3), 1e3))


@pytest.mark.parametrize("modulation", ["binary", "amplitude", "phase"])
def test_layers_on_one_bench_each_freeze_an_exposure_that_does_not_clip(modulation):
    backend = bench(slm={"shape": [8, 8], "modulation": modulation}, camera={"exposure_s": None})
    stack = sk.Stack.on(backend, code_for(backend), WINDOWS, features=512, depth=3)
    values = WINDOWS
    for layer in stack.layers:
        values = layer(values)
        assert layer.backend is backend
        assert values.max() > 0.5 * 4095
        assert (values + backend.black_level >= 4095).mean() < 1e-4
    assert stack.transform(WINDOWS).shape == (600, 512)
    assert backend.exposure_s is None


def test_a_given_exposure_holds_for_the_first_layer_only():
    backend = bench()
    first, second = sk.Stack.on(backend, code_for(backend), WINDOWS, depth=2).layers
    assert first.exposure_s == backend.exposure_s == 1e-3
    assert second.exposure_s < 2e-4


def test_a_stack_runs_on_any_object_with_acquire_and_never_wraps_below_black():
    backend = Plain(bench(medium={"flux_e_per_s": 0}))
    features = sk.Stack.on(backend, code_for(backend), WINDOWS, depth=2).transform(WINDOWS)
    assert -10 < features.min() < 0 < features.max() < 10


def test_a_pipeline_through_a_noisy_camera_solves_what_no_line_can():
    x, y = make_circles(600, noise=0.05, factor=0.5, random_state=0)
    backend = bench(slm={"modulation": "phase"}, camera={"exposure_s": None})
    model = clone(make_pipeline(sk.OpticalFeatures(256, backend=backend), sk.RidgeReadout()))
    assert model[0].backend is backend
    assert model.fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.9
    assert sk.RidgeReadout().fit(x[:400], y[:400]).score(x[400:], y[400:]) < 0.7


@pytest.mark.parametrize(("window", "emphasis"), [(2, {}), (3, {"dimming": 0.5, "reference": 0.7}), (5, {})])
def test_the_table_of_pairs_gives_what_the_layers_give(window, emphasis):
    windows = np.random.default_rng(0).integers(5, size=(600, window))
    code = sk.WindowCode(window, 5, (1, 5 * window + 1), "amplitude", **emphasis)
    stack = with_pair_table(sk.Stack.ideal(code, windows, 203, 3), code, len(windows))
    assert isinstance(stack, PairTabledStack)
    np.testing.assert_allclose(stack.transform(windows), sk.Stack(stack.layers).transform(windows), 2e-3, 1e-4)


@pytest.mark.parametrize("modulation", ["binary", "amplitude", "phase"])
def test_every_kind_of_slm_dims_older_symbols_and_earlier_words_alike(modulation):
    code = sk.WindowCode(3, 4, (3, 1024), modulation, dimming=0.5, word_dimming=0.5)
    shown = code(np.array([[1, 2, 3], [1, 0, 3]])).astype(float)
    power = np.exp(1j * shown).var(axis=2) if modulation == "phase" else np.square(shown).sum(axis=2)
    np.testing.assert_allclose(np.sqrt(power[0] / power[0, 2]), [0.25, 0.5, 1], atol=1e-6)
    assert np.sqrt(power[1, 0] / power[1, 2]) == pytest.approx(0.125)


def test_layers_that_fit_one_by_one_but_not_together_are_refused_at_once():
    with pytest.raises(ValueError, match="64 layers of 16,384 features"):
        sk.OpticalFeatures(16384, depth=64).fit(np.ones((3, 2)))
