"""Predicting a laser's intensity with an optical reservoir, beside a ReservoirPy network of the same size."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from devices.drivers.extras import import_extra
from optics.backend import Backend
from optics.bench import Bench
from optics.reservoirs.reservoir import OpticalReservoir
from optics.rows import Array
from specklekit.learning.series import Forecast, forecast
from specklekit.reports.page import Section
from specklekit.reports.plots import plot_traces
from specklekit.studies.store import Say

BENCH = {"slm": {"shape": [16, 16], "modulation": "phase"}, "camera": {"shape": [16, 16]}}

_TITLE = "An optical reservoir"
_STEPS_DRAWN = 150


class Entry(NamedTuple):
    settings: dict[str, float]
    result: Forecast


class Contest(NamedTuple):
    section: Section
    results: dict[str, Any]
    """For result.json."""
    arrays: dict[str, Array]
    """For export.npz."""


def contest(backend: Backend, series: Array | None, trials: int, seed: int, say: Say) -> Contest:
    """What needs ReservoirPy is left out, with the reason, where that is not installed."""
    try:
        series = santa_fe() if series is None else series
    except ValueError as error:
        section = Section(_TITLE, f"Not run. Give --series FILE, or get the Santa Fe series: {error}")
        return Contest(section, {"skipped": str(error)}, {})
    about = Bench.of(backend).describe()
    text = (
        "Each frame is fed back into the next pattern, and a ridge readout predicts the series one step ahead. Both "
        f"reservoirs have {about.pixels} units, the same readout, and the best on validation of {trials} random "
        "settings."
    )
    say(f"Tuning the optical reservoir: {trials} trials of {len(series):,} frames")
    entries = {"optical": optical(backend, series, trials, seed)}
    try:
        entries["ReservoirPy"] = reservoirpy(about.pixels, series, trials, seed)
    except ValueError as error:
        text += f" ReservoirPy was not run: {error}."

    results: dict[str, Any] = {"units": about.pixels, "trials": trials, "setup": about.setup}
    arrays = {"laser.test_targets": entries["optical"].result.targets}
    for name, (settings, result) in entries.items():
        results[name] = {"val_nrmse": result.val_nrmse, "test_nrmse": result.test_nrmse, "settings": settings}
        arrays[f"laser.{name}.test_predictions"] = result.predictions
    return Contest(_section(text, entries), results, arrays)


def _section(text: str, entries: dict[str, Entry]) -> Section:
    table = [("model", "validation NRMSE", "test NRMSE", "settings")]
    traces = {"measured": entries["optical"].result.targets[:_STEPS_DRAWN]}
    for name, (settings, result) in entries.items():
        chosen = ", ".join(f"{key} {value}" for key, value in settings.items())
        table.append((name, f"{result.val_nrmse:.4f}", f"{result.test_nrmse:.4f}", chosen))
        traces[f"error, {name}"] = (result.predictions - result.targets)[:_STEPS_DRAWN]
    figure = plot_traces(traces, "step of the test slice", "series")
    caption = "The start of the test slice, and by how much each prediction misses it."
    return Section(_TITLE, text, figure, table, caption=caption, header=True)


def santa_fe() -> Array:
    """The laser series of the Santa Fe competition (Weigend and Gershenfeld), which ReservoirPy ships."""
    return np.asarray(import_extra("reservoirpy.datasets", "peers").santafe_laser())


def optical(backend: Backend, series: Array, trials: int, seed: int) -> Entry:
    ranges = {"feedback": (0.05, 2.0), "input_scale": (0.02, 1.0), "leak": (0.3, 1.0)}
    return _search(functools.partial(OpticalReservoir, backend, seed=seed), ranges, series, trials, seed)


def reservoirpy(units: int, series: Array, trials: int, seed: int) -> Entry:
    """With a bias, without which a tanh network computes only odd functions."""
    nodes = import_extra("reservoirpy.nodes", "peers")

    def build(**settings: float) -> Any:
        bias = np.random.default_rng(seed).uniform(-1, 1, units)
        network = nodes.Reservoir(units, input_connectivity=1.0, bias=bias, seed=seed, **settings)
        network.initialize(np.zeros((1, 1)))
        return network

    return _search(build, {"sr": (0.1, 2.0), "input_scaling": (0.05, 2.5), "lr": (0.3, 1.0)}, series, trials, seed)


def _search(
    build: Callable[..., Any], ranges: dict[str, tuple[float, float]], series: Array, trials: int, seed: int
) -> Entry:
    """The best on validation of ``trials`` log-uniform draws."""
    generator = np.random.default_rng(seed)

    def trial() -> Entry:
        settings = {}
        for name, (low, high) in ranges.items():
            settings[name] = round(math.exp(generator.uniform(math.log(low), math.log(high))), 3)
        return Entry(settings, forecast(build(**settings), series))

    return min((trial() for _ in range(trials)), key=lambda entry: entry.result.val_nrmse)
