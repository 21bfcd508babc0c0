import dataclasses
import json

import h5py
import known_series
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Plain, bright, write_setup

import specklekit as sk
from optics.layers.projection import ProjectionCode
from specklekit.learning.fit.settings import Note
from specklekit.learning.forecasting.light import Light
from specklekit.learning.forecasting.windows import Windows, has_trend


def phase_setup(side=16, **camera):
    return {"slm": {"shape": [side, side], "modulation": "phase"}, "camera": {"shape": [side, side], **camera}}


def henon(rows):
    """One variable of the Hénon map, so that the next value is a quadratic function of the last two."""
    x = [0.1, 0.1]
    for _ in range(rows + 48):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x[50:])


def driven(rows):
    """Inputs, and a target that no linear model can tell from them."""
    inputs = np.random.default_rng(0).uniform(-1, 1, rows)
    return inputs, inputs * np.roll(inputs, 1)


def nrmse(predictions, truth):
    return np.sqrt(np.mean(np.square(predictions - truth))) / truth.std()


def median_valid_steps(forecaster, series, fitted, steps, starts):
    """Of loops from rows that the forecaster has never seen."""
    valid = []
    for start in np.linspace(fitted, len(series) - steps, starts).astype(int):
        future = forecaster.forecast(steps, series[:start])
        valid.append(known_series.valid_steps(future, series[start : start + steps], series.std(axis=0)))
    return np.median(valid)


@pytest.fixture(scope="module")
def ideal():
    return sk.fit_forecaster(henon(400), features=64)


def test_the_laser_is_predicted_through_a_noisy_camera(shared_data):
    series = np.load(shared_data("laser/santafe_laser.npy")).ravel().astype(float)
    forecaster = sk.fit_forecaster(series[:8000], sk.open_backend(phase_setup()), delays=6)
    assert nrmse(forecaster.predict(series)[7999:-1], series[8000:]) < 0.09
    assert forecaster.report.linear_nrmse > 0.3


def test_narma10_is_predicted_through_a_noisy_camera():
    inputs, target = known_series.narma10(5000)
    forecaster = sk.fit_forecaster(inputs[:4000], sk.open_backend(phase_setup()), target=target[:4000])
    error = nrmse(forecaster.predict(inputs)[4000:], target[4000:])
    assert error < 0.25
    assert forecaster.report.nrmse == pytest.approx(error, rel=0.25)
    assert forecaster.report.linear_nrmse == pytest.approx(0.4, abs=0.06)


def test_ideal_optics_follow_lorenz_for_eight_lyapunov_times():
    series = known_series.lorenz(4500)
    forecaster = sk.fit_forecaster(series[:3000], features=256, delays=1)
    assert median_valid_steps(forecaster, series, 3000, 500, 5) > 8 * known_series.LORENZ_LYAPUNOV_STEPS
    assert forecaster.report.valid_steps == forecaster.report.loop_steps
    assert forecaster.report.linear_valid_steps < known_series.LORENZ_LYAPUNOV_STEPS


def test_a_noisy_camera_follows_lorenz_for_three_lyapunov_times():
    series = known_series.lorenz(8000)
    forecaster = sk.fit_forecaster(series[:5000], sk.open_backend(phase_setup()), delays=1)
    assert median_valid_steps(forecaster, series, 5000, 170, 20) > 3 * known_series.LORENZ_LYAPUNOV_STEPS


def test_repeats_average_out_the_rounding_of_the_slm():
    def frames(repeats, **levels):
        slm = {"shape": [8, 8], "modulation": "phase", **levels}
        bench = sk.Bench(sk.open_backend({"slm": slm, "camera": {"shape": [8, 8], "driver": "ideal"}}))
        windows = np.linspace(-1, 1, 20)[:, None]
        return Light.on(bench, ProjectionCode.draw(bench, np.ones(1), 0), 64, False, windows, False)(windows, repeats)

    smooth = frames(1)
    assert nrmse(frames(16, levels=256), smooth) < 0.2 * nrmse(frames(1, levels=256), smooth)


def test_the_loop_follows_the_map_and_stays_on_its_attractor(ideal):
    future = ideal.forecast(2000)
    np.testing.assert_allclose(future[:10], henon(410)[400:], atol=0.01)
    np.testing.assert_allclose(future[2:], 1 - 1.4 * future[1:-1] ** 2 + 0.3 * future[:-2], atol=0.01)


def test_a_prediction_uses_no_later_row_and_is_the_first_step_of_a_loop(ideal):
    series = henon(500)
    predictions = ideal.predict(series)
    assert np.flatnonzero(np.isnan(predictions)).tolist() == list(range(ideal.windows.length))
    assert ideal.predict(series[:450])[-1] == pytest.approx(predictions[449], abs=1e-4)
    assert ideal.forecast(1, series[:450])[0] == pytest.approx(predictions[449], abs=1e-4)


def test_a_horizon_is_predicted_directly():
    series = henon(700)
    forecaster = sk.fit_forecaster(series[:600], horizon=2, features=128)
    assert nrmse(forecaster.predict(series)[600:-2], series[602:]) < 0.02
    with pytest.raises(ValueError, match="horizon of 1"):
        forecaster.forecast(5)


@pytest.mark.parametrize(("modulation", "worst"), [("binary", 0.3), ("amplitude", 0.1), ("phase", 0.1)])
def test_every_kind_of_slm_learns_a_product(modulation, worst):
    inputs, target = driven(1500)
    bench = sk.open_backend({"slm": {"shape": [9, 9], "modulation": modulation}, "camera": {"shape": [16, 16]}})
    report = sk.fit_forecaster(inputs, bench, target=target).report
    assert report.nrmse < worst
    assert report.linear_nrmse > 0.95


@pytest.mark.parametrize("trend", [lambda t: 0.05 * t, lambda t: -1e-4 * t**2, lambda t: np.exp(t / 150)])
@pytest.mark.filterwarnings("ignore::specklekit.learning.fit.settings.Note")
def test_a_trend_is_followed_beyond_the_training_range(trend):
    times = np.arange(750)
    series = np.sin(0.4 * times) + trend(times)
    future = sk.fit_forecaster(series[:600], features=32).forecast(150)
    np.testing.assert_allclose(future, series[600:], atol=0.2)


def test_chaos_on_a_trend_is_learnt_through_the_optics():
    series = 0.05 * np.arange(1000) + np.cumsum(henon(1000))
    forecaster = sk.fit_forecaster(series[:-5], features=64)
    assert forecaster.report.settings.differences
    np.testing.assert_allclose(forecaster.forecast(5), series[-5:], atol=0.02)


def test_rows_beyond_the_range_and_a_runaway_are_told(ideal):
    with pytest.warns(Note, match="beyond the training range"):
        ideal.predict(2 * henon(100))
    pushed = dataclasses.replace(ideal.readout, bias=ideal.readout.bias + 10)
    with pytest.warns(Note, match="at step 1 and was held"):
        future = dataclasses.replace(ideal, readout=pushed).forecast(200)
    assert abs(future).max() < 3


def test_with_the_laser_off_the_optics_add_nothing():
    like = sk.open_backend(phase_setup(8))
    noise = np.random.default_rng(0)
    dark = Plain(like, lambda patterns: noise.poisson(7, (len(patterns), 8, 8)).astype(np.uint16))
    with pytest.warns(Note, match="the optics added nothing"):
        report = sk.fit_forecaster(henon(600), dark, delays=2).report
    assert report.features == 0
    assert report.nrmse == report.linear_nrmse > 0.8


@pytest.mark.filterwarnings("ignore:the optics added nothing")
def test_noise_gets_no_score():
    assert sk.fit_forecaster(np.random.default_rng(0).random(1000), features=32).report.nrmse > 0.97


def test_a_saturated_camera_is_refused():
    with pytest.raises(ValueError, match="saturated"):
        sk.fit_forecaster(henon(200), sk.open_backend(phase_setup(8, exposure_s=1.0)))


def test_a_physical_bench_takes_few_frames_and_is_known_again(tmp_path):
    shown = []

    def physical(seed, power=1.0):
        simulator = sk.open_backend(
            phase_setup(8, exposure_s=5e-5) | {"seed": seed, "medium": {"flux_e_per_s": 5e5 * power}}
        )

        def acquire(patterns):
            shown.append(len(patterns))
            return simulator.acquire(patterns)

        return Plain(simulator, acquire)

    series = henon(1100)
    sk.save_forecaster(sk.fit_forecaster(series[:1000], physical(0), delays=2), tmp_path / "rig.h5")
    assert sum(shown) < 2000
    loaded = sk.load_forecaster(tmp_path / "rig.h5")
    with pytest.warns(Note, match="70 % of its power"):
        assert nrmse(loaded.predict(series, physical(0, power=0.7))[1000:-1], series[1001:]) < 0.15
    with pytest.raises(ValueError, match="medium has changed"):
        loaded.forecast(3, backend=physical(1))
    with pytest.raises(ValueError, match="give its set-up"):
        loaded.forecast(3)


def test_it_runs_on_the_serial_rig():
    inputs, target = driven(400)
    with sk.emulate(bright(lag_frames=0)) as (rig, _), sk.open_backend(rig) as backend:
        assert sk.fit_forecaster(inputs, backend, target=target, delays=2).report.nrmse < 0.7


def test_a_saved_forecaster_gives_the_same_forecast(ideal, tmp_path):
    path = tmp_path / "forecaster.h5"
    sk.save_forecaster(ideal, path)
    loaded = sk.load_forecaster(path)
    assert loaded.report == ideal.report
    np.testing.assert_array_equal(loaded.forecast(50), ideal.forecast(50))
    with pytest.raises(ValueError, match="is a forecaster"):
        sk.load_model(path)
    with h5py.File(path, "r+") as file:
        del file["windows"]
    with pytest.raises(ValueError, match=r"forecaster\.h5"):
        sk.load_forecaster(path)


@given(st.booleans(), st.lists(st.booleans(), min_size=2, max_size=2), st.integers(0, 100))
def test_a_goal_leads_back_to_the_series(root, differenced, seed):
    table = np.random.default_rng(seed).normal(size=(20, 2))
    windows = Windows.fit(table, 3, root, np.array(differenced))
    goals = windows.to_goal(table[1:], table[:-1])
    np.testing.assert_allclose(windows.from_goal(goals, table[:-1]), table[1:], atol=1e-12)


def test_chance_seldom_passes_for_a_trend():
    noise = np.random.default_rng(0).normal(size=(200, 1000))
    assert has_trend(noise).mean() < 0.03
    assert has_trend(noise + np.linspace(0, 5, 200)[:, None]).all()


@pytest.mark.parametrize(
    ("series", "options", "cause"),
    [
        (np.arange(10), {}, "50 rows are needed"),
        (np.ones((3, 5000)), {}, "down the rows"),
        (np.ones((100, 2, 2)), {}, "shape"),
        (np.append(np.ones(99), np.nan), {}, "row 100 of the series is missing"),
        (np.ones(100), {"target": np.ones(99)}, "the target 99"),
        (np.ones(100), {"horizon": 0}, "1 or more"),
        (np.ones(100), {"horizon": 90}, "rows are needed"),
        (np.ones(100), {"delays": 90}, "rows are needed"),
        (np.ones(100), {"features": 10**7}, "features"),
    ],
)
def test_bad_input_is_refused(series, options, cause):
    with pytest.raises(ValueError, match=cause):
        sk.fit_forecaster(series, **options)


def test_the_command_fits_plots_saves_and_goes_on_from_another_history(cli, tmp_path):
    series = henon(500)
    lines = [f"2020-01-01T{time // 60:02}:{time % 60:02},{value}" for time, value in enumerate(series)]
    (tmp_path / "past.csv").write_text("\n".join(["time,x", *lines[:400]]))
    (tmp_path / "later.csv").write_text("\n".join(["time,x", *lines[400:]]))
    np.save(tmp_path / "longer.npy", series[:490])
    setup = write_setup(tmp_path / "setup.toml", phase_setup(8))

    fit = ["forecast", "past.csv", "--drop", "time", "--setup", setup, "--delays", 2, "--save", "f.h5"]
    done = cli(*fit, "--steps", 30, "-o", "future.npy", "--truth", "later.csv", "--plot", "f.png", "--json")
    result = json.loads(done.stdout)
    future = np.load(tmp_path / "future.npy")
    assert future.shape == (30, 1)
    assert result["truth_valid_steps"] == known_series.valid_steps(future, series[400:430, None], series[:400].std())
    assert result["truth_valid_steps"] >= 3
    assert result["nrmse"] < 0.2 * result["linear_nrmse"]
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")

    done = cli("forecast", "longer.npy", "--model", "f.h5", "--steps", 1, "-o", "next.csv")
    assert "linear, without optics" in done.stdout
    np.testing.assert_allclose(np.loadtxt(tmp_path / "next.csv"), series[490], atol=0.1)


def test_the_command_predicts_a_driven_target(cli, tmp_path):
    inputs, target = driven(300)
    np.savetxt(tmp_path / "run.csv", np.column_stack([inputs, target]), delimiter=",", header="u,y", comments="")
    cli("forecast", "run.csv", "--target", "y", "--features", 32, "-o", "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy")[100:], target[100:], atol=0.01)
    assert "closed loop" in cli("forecast", "run.csv", "--target", "y", "--steps", 5, status=2).stderr
