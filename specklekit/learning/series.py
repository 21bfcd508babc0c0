"""What a reservoir remembers of a series, and how well it predicts one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optics.reservoirs.feedback import DelayBuffer
from optics.rows import Array
from readout.ridge import fit_ridge
from readout.samples import Samples

WARM_UP = 200
_RECALL_ALPHA = 1e-6


@dataclass(frozen=True, eq=False)
class Recall:
    """Scores on the test stream. Entry d is the recall of the input d steps back."""

    r2: list[float]
    mse: list[float]
    xor_accuracy: float
    arrays: dict[str, Array]
    """Inputs, targets, readout weights and test predictions. The last column is the XOR, as ±1."""


def recall(reservoir: Any, delays: int = 16, steps: int = 2000, seed: int = 0) -> Recall:
    """Train a linear readout on one stream of ±1 and score it on another. Each starts from zero and warms up."""
    if not (0 <= delays < WARM_UP and 10 <= steps <= 10**7):
        raise ValueError(f"need under {WARM_UP} delays and 10 to 10,000,000 steps, not {delays} and {steps}")
    streams = np.random.default_rng((seed, 1)).choice([-1.0, 1.0], (2, WARM_UP + steps))
    times = np.arange(WARM_UP, WARM_UP + steps)
    xor = -streams[:, times - 1] * streams[:, times - 2]
    targets = np.concatenate([streams[:, times[:, None] - np.arange(delays + 1)], xor[..., None]], axis=2)
    train, test = (_from_zero(reservoir, stream)[WARM_UP:].astype(float) for stream in streams)
    model = fit_ridge(Samples(train, targets[0], np.ones(steps)), [], _RECALL_ALPHA, classes=False)
    predictions = model.scores(test)
    if isinstance(reservoir, DelayBuffer) and reservoir.units > 2:  # storage computes the XOR; no linear readout could
        predictions[:, -1] = -test[:, 1] * test[:, 2]
    mse = np.square(predictions - targets[1]).mean(axis=0)[:-1]
    arrays = {"train_inputs": streams[0], "test_inputs": streams[1], "train_targets": targets[0]}
    arrays |= {"test_targets": targets[1], "test_predictions": predictions}
    arrays |= {"readout_weights": model.weights, "readout_bias": model.bias}
    accuracy = float(np.mean((predictions[:, -1] > 0) == (xor[1] > 0)))
    return Recall((1 - mse / targets[1].var(axis=0)[:-1]).tolist(), mse.tolist(), accuracy, arrays)


def _from_zero(reservoir: Any, series: Array) -> Array:
    reservoir.reset()
    return np.asarray(reservoir.run(series))


@dataclass(frozen=True, eq=False)
class Forecast:
    """Errors are root mean squares over the standard deviation of the slice."""

    val_nrmse: float
    test_nrmse: float
    targets: Array
    predictions: Array
    """Of the test slice, in the series' own units."""


def forecast(reservoir: Any, series: Array, horizon: int = 1) -> Forecast:
    """Predict ``horizon`` steps ahead. After the warm-up, the series splits in order into 60, 20 and 20 %.

    ``reservoir`` is anything with ``reset()`` and ``run(inputs)``. The inputs are standardised on the training slice.
    """
    values = np.squeeze(np.asarray(series, float))
    if values.ndim != 1 or horizon < 1 or len(values) < 2 * WARM_UP + horizon or not np.isfinite(values).all():
        raise ValueError(f"need a horizon of 1 or more, and one series of over {2 * WARM_UP} finite numbers beyond it")
    times = np.arange(WARM_UP, len(values) - horizon)
    train, val, test = np.split(times, [len(times) * 3 // 5, len(times) * 4 // 5])
    if not all(values[part + horizon].std() > 0 for part in (train, val, test)):
        raise ValueError("the series is constant over a whole slice")
    states = _from_zero(reservoir, ((values - values[train].mean()) / (values[train].std() or 1))[:-horizon, None])
    fitted, held = (Samples(states[t].astype(float), values[t + horizon, None], np.ones(len(t))) for t in (train, val))
    model = fit_ridge(fitted, [(fitted, held)], classes=False)
    predictions = model.scores(states.astype(float))[:, 0]
    val_error, test_error = (
        float(np.sqrt(np.mean((predictions[t] - values[t + horizon]) ** 2)) / values[t + horizon].std())
        for t in (val, test)
    )
    return Forecast(val_error, test_error, values[test + horizon], predictions[test])
