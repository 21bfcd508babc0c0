"""Forecasts with no options, beside a ReservoirPy network with as many units as the optics have pixels.

The network gets the forecaster's own preprocessing and readout: the same standardised windows beside its state, the
same root, differences and jitter, and the same choice of the ridge penalty. Its three settings are walked on the same
held-out rows, by the same loss. Both are scored on rows that come after all that they were given.
"""

import math
import time
from dataclasses import dataclass

import known_series
import numpy as np
from measure import DATA, Row
from reservoirpy.nodes import Reservoir
from scipy import linalg

import specklekit as sk
from specklekit.learning.forecasting.loop import Bounds, errors_of, nrmse
from specklekit.learning.forecasting.search import WORTHWHILE
from specklekit.learning.forecasting.trial import loss_of

STARTS = 20
WARM_UP = 100
LADDERS = {"input_scaling": (0.03, 0.1, 0.3, 1.0, 3.0), "sr": (0.01, 0.1, 0.4, 0.9, 1.2), "lr": (1.0, 0.5)}
ALPHAS = 10.0 ** np.arange(-14, 1, 2)
TRIAL_UNITS = 512


@dataclass
class Task:
    """Row t of ``truth`` is what must be told from the ``series`` up to its row t."""

    series: np.ndarray
    truth: np.ndarray
    given: int
    is_driven: bool = False


class Network:
    """ReservoirPy's reservoir in the place of the optics."""

    def __init__(self, task, forecaster, units, settings):
        self.task = task
        self.windows = forecaster.windows
        variables = task.series.shape[1]
        self.times = np.arange(self.windows.length, len(task.truth))
        rows = self.windows(self.windows.recent(task.series, self.times))
        generator = np.random.default_rng(0)
        fitted = rows[: task.given * 3 // 5]
        fitted += generator.normal(0, forecaster.report.settings.jitter, fitted.shape)

        # Without a bias, a tanh network computes only odd functions.
        scaled = settings | {"input_scaling": settings["input_scaling"] / math.sqrt(variables)}
        bias = generator.uniform(-1, 1, units)
        self.node = Reservoir(units, input_connectivity=1.0, rc_connectivity=10 / units, bias=bias, seed=0, **scaled)
        self.states = self.node.run(rows[:, :variables])
        self.features = np.hstack([rows, self.states, np.ones((len(rows), 1))])
        truth = task.truth[self.times]
        self.goals = truth if task.is_driven else self.windows.to_goal(truth, task.series[self.times])

    def readouts(self, stop, alphas):
        """For those alphas that are not lost in the rounding."""
        fitted = slice(WARM_UP, stop - self.times[0])
        features = self.features[fitted]
        gram = features.T @ features / len(features)
        cross = features.T @ self.goals[fitted] / len(features)
        for alpha in alphas:
            try:
                yield alpha, linalg.cho_solve(linalg.cho_factor(gram + alpha * np.eye(len(gram))), cross)
            except linalg.LinAlgError:
                continue

    def nrmse(self, weights, times):
        goals = self.features[times - self.times[0]] @ weights
        predictions = goals if self.task.is_driven else self.windows.from_goal(goals, self.task.series[times])
        return nrmse(predictions, self.task.truth[times])

    def loops(self, weights, starts, steps):
        """(steps, starts, variables). The node steps one state at a time, so its rule is applied here to all."""
        node = self.node
        series = self.task.series
        variables = series.shape[1]
        bounds = Bounds.around(series, np.zeros(variables, bool))
        recent = self.windows.recent(series, starts)
        states = self.states[starts - 1 - self.times[0]]
        future = []
        for _ in range(steps):
            rows = self.windows(recent)
            drive = (node.W @ states.T + node.Win @ rows[:, :variables].T).T + node.bias
            states = (1 - node.lr) * states + node.lr * np.tanh(drive)
            goals = np.hstack([rows, states, np.ones((len(rows), 1))]) @ weights
            future.append(np.clip(self.windows.from_goal(goals, recent[:, -1]), bounds.low, bounds.high))
            recent = np.concatenate([recent[:, 1:], future[-1][:, None]], axis=1)
        return np.array(future)

    def judge(self, steps=128):
        """The least loss on the held-out fifth, and its alpha."""
        series = self.task.series
        held = np.arange(self.task.given * 3 // 5, self.task.given * 4 // 5)
        starts = np.linspace(held[0], held[-1] - steps, 16).astype(int)
        followed = series[starts + np.arange(1, steps + 1)[:, None]]
        judged = []
        for alpha, weights in self.readouts(held[0], ALPHAS):
            errors = None
            if not self.task.is_driven:
                errors = errors_of(self.loops(weights, starts, steps), followed, series.std(axis=0))
            judged.append((loss_of(self.nrmse(weights, held), errors), alpha))
        return min(judged)


def best_network(task, forecaster):
    """The network and its readout, after a walk along each setting's ladder."""
    units = forecaster.report.features
    losses = {}

    def loss(settings):
        key = tuple(settings.values())
        if key not in losses:
            trial_units = min(units, TRIAL_UNITS * (2 if task.series.shape[1] > 8 else 1))
            losses[key] = Network(task, forecaster, trial_units, settings).judge()[0]
        return losses[key]

    best = {"input_scaling": 0.3, "sr": 0.4, "lr": 1.0}
    for name, ladder in 2 * list(LADDERS.items()):
        for direction in (-1, 1):
            while 0 <= (place := ladder.index(best[name]) + direction) < len(ladder):
                candidate = best | {name: ladder[place]}
                if loss(candidate) > loss(best) - WORTHWHILE:
                    break
                best = candidate
    network = Network(task, forecaster, units, best)
    alpha = network.judge()[1]
    return network, next(network.readouts(task.given, ALPHAS[alpha <= ALPHAS]))[1]


def noisy_bench(pixels):
    return sk.open_backend({"slm": {"shape": [16, 16], "modulation": "phase"}, "camera": {"shape": [16, pixels // 16]}})


def timed_fit(task, pixels):
    target = task.truth[: task.given] if task.is_driven else None
    began = time.perf_counter()
    forecaster = sk.fit_forecaster(task.series[: task.given], noisy_bench(pixels) if pixels else None, target=target)
    return forecaster, f"fitted in {time.perf_counter() - began:.0f} s"


def one_step(name, task, most):
    forecaster, took = timed_fit(task, 256)
    later = np.arange(task.given, len(task.truth))
    ours = nrmse(forecaster.predict(task.series)[later], task.truth[later])
    network, weights = best_network(task, forecaster)
    peer = f"ReservoirPy {network.nrmse(weights, later):.3f}"
    return Row(f"{name}, NRMSE, 256 noisy pixels", f"{ours:.3f}, {took}", peer, "", f"{most}", ours <= most)


def closed_loop(name, task, pixels, lyapunov_steps, longest, least):
    """``longest`` and ``least`` are in Lyapunov times."""
    forecaster, took = timed_fit(task, pixels)
    series = task.series
    steps = round(longest * lyapunov_steps)
    starts = np.linspace(task.given, len(series) - steps - 1, STARTS).astype(int)

    def valid_time(futures):
        pairs = zip(futures, starts, strict=True)
        valid = [
            known_series.valid_steps(rows, series[start + 1 :][:steps], series.std(axis=0)) for rows, start in pairs
        ]
        return np.median(valid) / lyapunov_steps

    ours = valid_time(forecaster.forecast(steps, series[: start + 1]) for start in starts)
    network, weights = best_network(task, forecaster)
    theirs = valid_time(network.loops(weights, starts, steps).swapaxes(0, 1))
    optics = f"{pixels:,} noisy pixels" if pixels else "2,048 ideal pixels"
    work = f"{name}, valid Lyapunov times, {optics}"
    return Row(work, f"{ours:.1f}, {took}", f"ReservoirPy {theirs:.1f}", "", f"{least}", ours >= least)


def autonomous(series, given):
    return Task(series, series[1:], given)


def rows():
    laser = np.load(DATA / "laser" / "santafe_laser.npy").reshape(-1, 1).astype(float)
    yield one_step("Santa Fe laser", autonomous(laser, 8000), 0.09)
    inputs, target = known_series.narma10(6000)
    yield one_step("NARMA10", Task(inputs[:, None], target[:, None], 5000, is_driven=True), 0.25)
    lorenz = autonomous(known_series.lorenz(12_000), 6000)
    yield closed_loop("Lorenz", lorenz, 2048, known_series.LORENZ_LYAPUNOV_STEPS, 7, 3)
    yield closed_loop("Lorenz", lorenz, None, known_series.LORENZ_LYAPUNOV_STEPS, 18, 8)
    flame = autonomous(known_series.kuramoto_sivashinsky(15_000), 10_000)
    yield closed_loop("Kuramoto-Sivashinsky", flame, None, known_series.KS_LYAPUNOV_STEPS, 8, 3)
