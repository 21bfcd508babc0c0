"""Predicting a laser's intensity with an optical reservoir, beside a ReservoirPy network of the same size."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from devices.drivers.extras import import_extra
from optics.backend import Backend
from optics.reservoirs.reservoir import OpticalReservoir
from optics.rows import Array
from specklekit.learning.series import Forecast, forecast

BENCH = {"slm": {"shape": [16, 16], "modulation": "phase"}, "camera": {"shape": [16, 16]}}


class Entry(NamedTuple):
    settings: dict[str, float]
    result: Forecast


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
    draws = [
        {name: round(math.exp(generator.uniform(*np.log(ends))), 3) for name, ends in ranges.items()}
        for _ in range(trials)
    ]
    entries = (Entry(settings, forecast(build(**settings), series)) for settings in draws)
    return min(entries, key=lambda entry: entry.result.val_nrmse)
