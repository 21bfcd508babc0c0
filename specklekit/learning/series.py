"""Two scores for a reservoir: what it remembers of a series, and how well it predicts one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from optics.rows import Array
from readout.ridge import fit_ridge
from readout.samples import Samples

WARM_UP = 200
"""Steps in which a reservoir forgets that it started from zero. They are neither fitted nor scored."""

_RECALL_ALPHA = 1e-6  # only keeps the solve stable, so that the score is the reservoir's and not the penalty's
_FEWEST_STEPS = 10
_MOST_STEPS = 10**7


class Stateful(Protocol):
    """One of our reservoirs, or another library's."""

    def reset(self) -> object: ...

    def run(self, series: Array, /) -> ArrayLike: ...


@dataclass(frozen=True, eq=False)
class Recall:
    """What `recall` returns: scores on the test stream.

    Attributes
    ----------
    r2, mse
        Entry d is for the input d steps back.
    xor_accuracy
        The share of steps at which the XOR of the inputs one and two steps back was right.
    arrays
        The inputs, targets, readout weights and test predictions. The last column is the XOR, as ±1.
    """

    r2: list[float]
    mse: list[float]
    xor_accuracy: float
    arrays: dict[str, Array]


def recall(reservoir: Stateful, delays: int = 16, steps: int = 2000, seed: int = 0) -> Recall:
    """Fit a linear readout to recall a stream of ±1, and score it on another. Each starts from zero and warms up.

    Parameters
    ----------
    reservoir
        Anything with ``reset()`` and ``run(inputs)``, for one input.
    delays
        The furthest step back to recall, below 200.
    steps
        The length of each stream, after its warm-up.
    seed
        Draws the streams.

    Returns
    -------
    Recall

    Examples
    --------
    >>> import specklekit as sk
    >>> [round(r2) for r2 in sk.recall(sk.DelayBuffer(3), delays=4).r2]
    [1, 1, 1, 0, 0]
    """
    if not (0 <= delays < WARM_UP and _FEWEST_STEPS <= steps <= _MOST_STEPS):
        raise ValueError(
            f"need under {WARM_UP} delays and {_FEWEST_STEPS} to {_MOST_STEPS:,} steps, not {delays} and {steps}"
        )
    train_inputs, test_inputs = np.random.default_rng((seed, 1)).choice([-1.0, 1.0], (2, WARM_UP + steps))
    train_targets = _to_recall(train_inputs, delays)
    test_targets = _to_recall(test_inputs, delays)
    train_states = _states_from_zero(reservoir, train_inputs)[WARM_UP:]
    test_states = _states_from_zero(reservoir, test_inputs)[WARM_UP:]

    readout = fit_ridge(Samples(train_states, train_targets, np.ones(steps)), [], _RECALL_ALPHA, classes=False)
    predictions = readout.scores(test_states)
    mse = np.square(predictions - test_targets).mean(axis=0)[:-1]
    r2 = 1 - mse / test_targets.var(axis=0)[:-1]
    xor_is_right = (predictions[:, -1] > 0) == (test_targets[:, -1] > 0)
    arrays = {
        "train_inputs": train_inputs,
        "test_inputs": test_inputs,
        "train_targets": train_targets,
        "test_targets": test_targets,
        "test_predictions": predictions,
        "readout_weights": readout.weights,
        "readout_bias": readout.bias,
    }
    return Recall(r2.tolist(), mse.tolist(), float(xor_is_right.mean()), arrays)


def _to_recall(stream: Array, delays: int) -> Array:
    """For each step after the warm-up: the inputs 0 to ``delays`` steps back, and then the XOR."""
    times = np.arange(WARM_UP, len(stream))
    delayed = stream[times[:, None] - np.arange(delays + 1)]
    xor = -stream[times - 1] * stream[times - 2]
    return np.column_stack([delayed, xor])


def _states_from_zero(reservoir: Stateful, series: Array) -> Array:
    reservoir.reset()
    return np.asarray(reservoir.run(series), float)


@dataclass(frozen=True, eq=False)
class Forecast:
    """What `forecast` returns.

    Attributes
    ----------
    val_nrmse, test_nrmse
        The root mean square error on each slice, over that slice's standard deviation.
    targets, predictions
        (steps,) of the test slice, in the series' own units.
    """

    val_nrmse: float
    test_nrmse: float
    targets: Array
    predictions: Array


def forecast(reservoir: Stateful, series: ArrayLike, horizon: int = 1) -> Forecast:
    """Score a reservoir by how well a linear readout of its state alone predicts a series.

    After the warm-up, the series splits in order into 60, 20 and 20 %, to fit, to choose the penalty and to test.
    To predict a series as well as possible, or beyond its end, use `fit_forecaster`.

    Parameters
    ----------
    reservoir
        Anything with ``reset()`` and ``run(inputs)``, for one input. That is standardised on the training slice.
    series
        (steps,) numbers, of which there must be over 400.
    horizon
        How many steps ahead to predict.

    Returns
    -------
    Forecast

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> sk.forecast(sk.EchoStateNetwork(50), np.sin(0.3 * np.arange(1000))).test_nrmse < 0.01
    True
    """
    values = np.squeeze(np.asarray(series, float))
    if values.ndim != 1 or horizon < 1 or len(values) < 2 * WARM_UP + horizon or not np.isfinite(values).all():
        raise ValueError(f"need a horizon of 1 or more, and one series of over {2 * WARM_UP} finite numbers beyond it")
    inputs = values[:-horizon]
    targets = values[horizon:]
    times = np.arange(WARM_UP, len(inputs))
    train, val, test = np.split(times, [len(times) * 3 // 5, len(times) * 4 // 5])
    if any(targets[part].std() == 0 for part in (train, val, test)):
        raise ValueError("the series is constant over a whole slice")

    standardised = (inputs - inputs[train].mean()) / (inputs[train].std() or 1)
    states = _states_from_zero(reservoir, standardised[:, None])
    fitted = Samples(states[train], targets[train, None], np.ones(len(train)))
    held_out = Samples(states[val], targets[val, None], np.ones(len(val)))
    readout = fit_ridge(fitted, [(fitted, held_out)], classes=False)
    predictions = readout.scores(states)[:, 0]

    def nrmse(part: Array) -> float:
        mean_square = np.mean(np.square(predictions[part] - targets[part]))
        return float(np.sqrt(mean_square) / targets[part].std())

    return Forecast(nrmse(val), nrmse(test), targets[test], predictions[test])
