"""The laws of the [bench] section, and the plan's predictions against the checks themselves."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import write_setup

import specklekit as sk
from specklekit.io.setup import parse_setup, read_setup, without_bench
from specklekit.planning import plan_bench
from specklekit.planning.rehearsal import changed

BENCH = {
    "wavelength_m": 633e-9,
    "power_w": 1e-4,
    "spread_rad": 0.17,
    "iris_m": 2e-3,
    "distance_m": 0.05,
    "pixel_m": 3.45e-6,
    "quantum_efficiency": 0.6,
}
SMALL = {"bench": BENCH, "slm": {"shape": [2, 5]}, "camera": {"shape": [48, 48]}}
PHOTONS_PER_S = 3.187e14  # in 0.1 mW of 633 nm, whose photons have 1.959 eV


def medium_of(keys):
    return parse_setup(changed(SMALL, keys), SMALL).medium


def test_the_grain_is_that_of_speckle_behind_a_round_iris():
    samples_per_m = 200 / BENCH["iris_m"]
    places_m = (np.arange(400) - 199.5) / samples_per_m
    open_in_column = (np.hypot(*np.meshgrid(places_m, places_m)) < BENCH["iris_m"] / 2).sum(axis=0)
    half_grain_m = medium_of({}).grain_px * BENCH["pixel_m"] / 2
    phases = 2 * np.pi * places_m * half_grain_m / (BENCH["wavelength_m"] * BENCH["distance_m"])
    field_correlation = np.average(np.cos(phases), weights=open_in_column)  # by van Cittert and Zernike
    assert field_correlation**2 == pytest.approx(0.5, abs=0.003)


def test_the_flux_over_the_whole_cone_adds_up_to_the_laser_s_photons():
    places_m = np.arange(-20_000, 20_000) * BENCH["pixel_m"]
    along_a_line = np.exp2(-((2 * places_m / (BENCH["spread_rad"] * BENCH["distance_m"])) ** 2)).sum()
    assert medium_of({}).flux_e_per_s * 10 * along_a_line**2 == pytest.approx(0.6 * PHOTONS_PER_S, rel=1e-3)


def test_a_narrow_cone_is_no_brighter_than_the_iris():
    pixels_in_the_iris = np.pi * (BENCH["iris_m"] / 2 / BENCH["pixel_m"]) ** 2
    flux = medium_of({"bench.spread_rad": 1e-4}).flux_e_per_s
    assert flux * 10 * pixels_in_the_iris == pytest.approx(0.6 * PHOTONS_PER_S, rel=1e-3)


def test_a_bench_section_stands_for_its_two_keys():
    content = SMALL | {"medium": {"flicker": 0.01}}
    assert without_bench(content)["medium"].keys() == {"model", "flicker", "grain_px", "flux_e_per_s"}
    assert sk.describe(sk.open_backend(content)) == sk.describe(sk.open_backend(without_bench(content)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"medium.grain_px": 2}, "grain_px follows from the"),
        ({"medium.flux_e_per_s": 2}, "flux_e_per_s follows from the"),
        ({"medium.model": "screens"}, "screens model has no grain_px"),
        ({"bench.iris_m": None}, "bench.iris_m is missing"),
        ({"bench.wavelength_m": 633}, "bench.wavelength_m"),
        ({"bench.distance_m": 50}, "lengths are in metres"),
    ],
)
def test_a_bad_bench_section_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        plan_bench(changed(SMALL, keys))


@pytest.mark.parametrize(
    ("keys", "gate", "matrix"),
    [
        ({}, True, True),
        ({"slm.modulation": "phase", "bench.iris_m": 2.5e-3}, True, True),
        ({"bench.iris_m": 12e-3, "bench.distance_m": 0.04}, True, False),
        ({"bench.iris_m": 2e-4}, False, None),
        ({"bench.power_w": 1e-13}, False, False),
    ],
)
def test_the_predictions_hold_on_another_medium(keys, gate, matrix):
    content = changed(SMALL, keys)
    plan = plan_bench(content, compare=False)
    backend = sk.open_backend(content, seed=1)
    report = sk.check_rank(backend, alphabet=4 if backend.modulation == "phase" else 5)
    assert plan.gate.passed == report.passed == gate
    assert plan.pace.exposure_s == pytest.approx(report.exposure_s, rel=0.4)
    if gate:
        assert plan.gate.margin == pytest.approx(report.margin, rel=0.4)
    if matrix is not None:
        assert plan.matrix.passed == sk.measure_matrix(backend).passed == matrix


def test_real_drivers_are_simulated_and_their_settling_counts():
    keys = {"slm.driver": "monitor", "slm.settle_s": 0.25, "camera.driver": "openmv", "camera.exposure_s": 1e-4}
    pace = plan_bench(changed(SMALL, keys), compare=False).pace
    assert pace.frame_rate_hz == pytest.approx(1 / 0.2501)
    assert pace.seconds == pytest.approx(pace.frames * 0.2501)
    assert pace.frames >= 2 * 5**2

    twin = sk.open_backend(changed(SMALL, {"camera.exposure_s": 1e-4}))
    counts = twin.acquire(sk.gate_patterns(twin, alphabet=5)[:25]) - twin.black_level
    assert pace.electrons == pytest.approx(counts.mean() / twin.camera.gain_counts_per_e, rel=0.1)


@pytest.mark.parametrize(
    ("keys", "action"),
    [
        ({"bench.iris_m": 15e-3, "bench.distance_m": 0.04}, "close the iris"),
        ({"medium.polarisation": 0}, "put a polariser"),
        ({"camera.exposure_s": 0.5}, "let each command choose"),
    ],
)
def test_the_advice_mends_the_bench(keys, action):
    content = changed(SMALL, {"slm.shape": [2, 3], "camera.shape": [32, 32]} | keys)
    plan = plan_bench(content)
    assert not (plan.gate.passed and plan.matrix.passed)
    assert plan.best.change.action.startswith(action)
    mended = sk.open_backend(changed(content, plan.best.change.keys), seed=1)
    assert sk.check_rank(mended, alphabet=3).passed
    assert sk.measure_matrix(mended).passed


def test_a_plan_says_why_a_check_cannot_run():
    plan = plan_bench(changed(SMALL, {"slm.shape": [1, 1]}), compare=False)
    assert (plan.gate.runs, plan.gate.passed, plan.gate.margin, plan.pace) == (False, False, None, None)
    assert plan.gate.cause


def test_the_preset_passes_as_it_is_written():
    plan = plan_bench(read_setup(Path(sk.__file__).parent / "presets" / "hene.toml"), compare=False)
    assert plan.gate.passed
    assert plan.matrix.passed
    assert min(plan.gate.margin, plan.matrix.margin) > 2


def test_the_command_prints_json_and_draws(cli, tmp_path):
    path = write_setup(tmp_path / "s.toml", changed(SMALL, {"slm.shape": [2, 3], "camera.shape": [24, 24]}))
    result = json.loads(cli("plan", path, "--json", "--plot", tmp_path / "iris.svg").stdout)
    assert (result["grain_px"], result["flux_e_per_s"]) == pytest.approx((4.725, 4.633e6), rel=1e-3)
    irises = [point["iris_m"] for point in result["irises"]]
    assert irises == sorted(irises)
    assert irises[0] < BENCH["iris_m"] < irises[-1]
    assert "least margin" in (tmp_path / "iris.svg").read_text("utf-8")
