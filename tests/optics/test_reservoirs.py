import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Plain, bench, bright

import specklekit as sk

SERIES = np.random.default_rng(0).standard_normal((300, 3))


def loop(backend=None, **settings):
    return sk.OpticalReservoir(backend or sk.open_backend(small("phase")), **settings)


def small(modulation):
    return {"slm": {"shape": [8, 16], "modulation": modulation}, "camera": {"shape": [8, 16]}}


def test_the_echo_state_network_steps_as_reservoirpy_does():
    nodes = pytest.importorskip("reservoirpy.nodes")
    ours = sk.EchoStateNetwork(203, 3, leak=0.7, input_scale=3)
    peer = nodes.Reservoir(W=ours.matrix, Win=ours.input_weights.T, bias=ours.bias, lr=0.7)
    np.testing.assert_allclose(ours.run(SERIES), peer.run(SERIES), atol=3e-6)


@pytest.mark.parametrize(("units", "fan_in"), [(1, 10), (50, 3), (400, 10)])
def test_the_spectral_radius_is_the_one_asked_for(units, fan_in):
    matrix = sk.EchoStateNetwork(units, spectral_radius=0.8, fan_in=fan_in).matrix
    assert abs(np.linalg.eigvals(matrix)).max() == pytest.approx(0.8, rel=3e-3)


def test_symbols_are_one_hot_inputs():
    symbols = np.random.default_rng(0).integers(3, size=50)
    one, other = (sk.EchoStateNetwork(20, 3).run(series) for series in (symbols, np.eye(3)[symbols]))
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("build", [sk.EchoStateNetwork, sk.Bank, sk.DelayBuffer])
def test_a_series_in_pieces_gives_the_same_states(build):
    reservoir, series = build(16), SERIES[:, 0]
    whole = reservoir.run(series)
    reservoir.reset()
    np.testing.assert_array_equal(np.concatenate([reservoir.run(part) for part in np.split(series, [0, 7])]), whole)


symbols = st.integers(0, 26)


@given(st.lists(symbols, max_size=40), st.lists(symbols, min_size=7, max_size=7))
def test_the_max_plus_state_is_exactly_a_function_of_the_last_seven_symbols(past, last):
    one, other = (sk.MaxPlusReservoir().run(np.array(series))[-1] for series in (past + last, last))
    np.testing.assert_array_equal(one, other)


def test_six_symbols_do_not_settle_the_max_plus_state():
    reservoir, windows = sk.MaxPlusReservoir(), np.random.default_rng(0).integers(27, size=(100, 7))
    changed = (windows + np.eye(7, dtype=int)[0]) % 27
    assert any((reservoir.run(a)[-1] != reservoir.run(b)[-1]).any() for a, b in zip(windows, changed, strict=True))


@pytest.mark.parametrize(
    "call",
    [
        lambda: sk.EchoStateNetwork(10**9),
        lambda: sk.EchoStateNetwork(leak=0),
        lambda: sk.EchoStateNetwork(spectral_radius=np.nan),
        lambda: sk.EchoStateNetwork(5, 2).run([0, 2]),
        lambda: sk.EchoStateNetwork(5).run([np.nan]),
        lambda: sk.MaxPlusReservoir().run(np.eye(27)),
        lambda: sk.Bank(beta=1, linear=True),
        lambda: sk.forecast(sk.Bank(), np.ones(1000)),
        lambda: sk.forecast(sk.Bank(), SERIES),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(ValueError, match=r"units|leak|finite|symbols|stable|constant"):
        call()


@given(st.integers(0, 1), st.floats(-1, 1), st.integers(0, 1000))
def test_the_bit_is_written_from_any_state_and_holds_under_noise(bit, start, seed):
    cell = sk.SineBit(1.2, 0.02, seed)
    cell.kick(start)
    cell.write(bit)
    cell.hold(300)
    assert min(np.multiply(cell.trace[2:], 2 * bit - 1)) >= 0.3
    assert cell.read() == bit


def test_enough_noise_loses_the_bit_and_the_middle_is_undecided():
    cell = sk.SineBit(1.2, 0.9)
    assert cell.read() is None
    cell.write(1)
    cell.hold(300)
    assert min(cell.trace) < -0.3


def test_the_bank_follows_its_equation():
    bank, state, inputs = sk.Bank(beta=0.7, gamma=0.4), np.zeros(32), np.sign(SERIES[:, 0])
    for value, row in zip(inputs, bank.run(inputs), strict=True):
        state = np.sin(bank.biases + 0.7 * state + 0.4 * bank.weights * value)
        np.testing.assert_allclose(row, state, atol=1e-12)


def test_recall_meets_the_closed_form_of_one_linear_unit_and_only_the_sine_bank_learns_xor():
    scores = sk.recall(sk.Bank(1, beta=0.6, linear=True), delays=3, steps=50_000)
    np.testing.assert_allclose(scores.r2, (1 - 0.36) * 0.36 ** np.arange(4), atol=0.01)
    np.testing.assert_allclose(scores.mse, 1 - np.array(scores.r2), atol=1e-3)
    assert sk.recall(sk.Bank()).xor_accuracy > 0.9 > 0.55 > sk.recall(sk.Bank(linear=True)).xor_accuracy


@pytest.mark.parametrize("modulation", ["binary", "amplitude", "phase"])
def test_the_optical_loop_remembers_only_with_feedback(modulation):
    backend = sk.open_backend(small(modulation))
    closed, opened = (sk.recall(loop(backend, feedback=gain), 2, 1000).r2 for gain in (0.5, 0))
    assert closed[1] > 0.8
    assert opened[0] > 0.99 > 0.02 > opened[1]


def test_the_optical_loop_runs_on_a_plain_backend_and_on_the_serial_rig():
    assert sk.recall(loop(Plain(bench(camera={"exposure_s": 8e-5, "shape": [8, 16]}))), 1, 500).r2[1] > 0.8
    with sk.emulate(bright(lag_frames=0)) as (rig, _), sk.open_backend(rig) as backend:
        assert sk.recall(loop(backend), 1, 300).r2[1] > 0.7


def test_the_optical_loop_predicts_the_laser_far_better_than_a_linear_filter(shared_data):
    series = np.load(shared_data("laser/santafe_laser.npy"))
    assert sk.forecast(loop(), series).test_nrmse < 0.6 * sk.forecast(sk.DelayBuffer(), series).test_nrmse


def test_noise_cannot_be_forecast():
    assert sk.forecast(sk.EchoStateNetwork(100), np.random.default_rng(0).random(3000)).test_nrmse > 0.98
