"""One choice of settings, fitted on the first rows of a series and judged on later ones."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from optics.bench import Bench
from optics.layers.encoding import Panel
from optics.layers.projection import ProjectionCode
from optics.rows import Array
from readout.model import LinearModel, choose_alpha
from readout.moments import Moments
from readout.samples import Samples
from specklekit.learning.forecasting.light import IDEAL_SLM, Light, Progress
from specklekit.learning.forecasting.loop import Bounds, errors_of, nrmse, run_loops
from specklekit.learning.forecasting.windows import Windows, deviations, has_trend

_ALPHA_UNIT = 1e-5  # moves the range of `choose_alpha` down to 1e-15, which ideal optics can use
_LEAST_GAIN = 0.005  # share of the held-out error, for which a smaller alpha is taken
_LOST = 2.0  # standard deviations. A loop that is further off is no more wrong
_EXACT = 1e-9  # standard deviations. Smaller errors are rounding, and no reason to prefer a choice
_GOOD_STEP = 0.02  # NRMSE. Once one step is better than this, the closed loop decides
_WEIGHT_OF_LOOPS = 0.12  # beside one step, whose error is far less a matter of luck


@dataclass(frozen=True)
class Choice:
    """The settings that a search chooses.

    Attributes
    ----------
    delays
        The rows of the series that the SLM shows at once.
    memory
        The readout also takes ``memory * delays`` rows directly.
    scale
        How strongly the standardised rows drive the segments. More makes the frames less linear in them.
    fade
        The weight on the SLM of the oldest row, over that of the newest.
    jitter
        Noise that is added to the training windows, in standard deviations. It teaches a loop to correct itself.
    smoothing
        The readout is fitted to running means over about so many steps. The camera's noise then averages out in
        training, as it does along a loop.
    root_of_light, root_of_series
        Whether square roots are taken of the frames, and of the series.
    differences
        Whether variables with a trend are replaced by their steps.
    """

    delays: int = 1
    memory: int = 1
    scale: float = 0.2
    fade: float = 1.0
    jitter: float = 0.0
    smoothing: int = 1
    root_of_light: bool = False
    root_of_series: bool = False
    differences: bool = False

    @property
    def length(self) -> int:
        """The rows in a window."""
        return self.memory * self.delays


class Loops(NamedTuple):
    """How many closed loops are run on held-out rows, and for how many steps at most."""

    starts: int
    steps: int

    def steps_within(self, held: range) -> int:
        return min(self.steps, len(held) // 2)


@dataclass(frozen=True, eq=False)
class Problem:
    """Row t + ``horizon`` of the ``target``, or else of the ``series``, is to be told from the series up to row t."""

    series: Array
    target: Array | None
    horizon: int
    repeats: int
    seed: int
    allow_clipping: bool

    @property
    def truth(self) -> Array:
        return self.series if self.target is None else self.target

    @property
    def can_loop(self) -> bool:
        return self.target is None and self.horizon == 1

    @property
    def times(self) -> int:
        """The rows that have a truth to predict."""
        return len(self.series) - self.horizon

    @functools.cached_property
    def trending(self) -> Array:
        return has_trend(self.series)


class Judged(NamedTuple):
    loss: float
    alpha: float


class Split(NamedTuple):
    """The times to fit on, those that judge the fit, and those that are kept for the final score."""

    fitted: range
    held: range
    test: range


class Trial:
    """The features of every time in a split under one choice, each exposed once. With no ``pixels`` it is linear."""

    def __init__(
        self,
        problem: Problem,
        choice: Choice,
        split: Split,
        bench: Bench | None = None,
        pixels: int = 0,
        progress: Progress | None = None,
    ) -> None:
        self.problem = problem
        self.choice = choice
        self.split = split
        known = problem.series[split.fitted.start : split.fitted.stop]
        differenced = problem.trending & choice.differences
        self.windows = Windows.fit(known, choice.length, choice.root_of_series, differenced)
        self.times = np.arange(max(split.fitted.start, choice.length), split.test.stop)
        self.rows = self.windows(self.windows.recent(problem.series, self.times))
        if choice.jitter:
            fitted = self.rows[: split.fitted.stop - self.times[0]]
            fitted += np.random.default_rng(problem.seed).normal(0, choice.jitter, fitted.shape)

        self.light = self._light(bench, pixels) if pixels else Light()
        self._features = self.light.in_random_order(self.rows, problem.seed, progress)

    def _light(self, bench: Bench | None, pixels: int) -> Light:
        root = self.choice.root_of_light
        if bench is None:
            return Light.ideal(self._code(IDEAL_SLM), pixels, root, self.problem.seed)
        code = self._code(Panel(bench.input_shape, bench.modulation))
        return Light.on(bench, code, pixels, root, self.rows, self.problem.allow_clipping)

    def _code(self, slm: Panel) -> ProjectionCode:
        by_age = np.geomspace(1, self.choice.fade, self.choice.delays)
        emphasis = np.repeat(by_age, self.problem.series.shape[1])
        emphasis *= self.choice.scale / np.linalg.norm(emphasis)
        return ProjectionCode.draw(slm, emphasis, self.problem.seed)

    def solver(self, stop: int) -> Callable[[float], LinearModel]:
        """Ridge readouts at any alpha, from the rows whose truth is known at the time ``stop``."""
        problem = self.problem
        times = self.times[self.times + problem.horizon <= stop]
        goals = problem.truth[times + problem.horizon]
        if problem.target is None:
            goals = self.windows.to_goal(goals, problem.series[times])
        smoothing = self.choice.smoothing
        features = _running_mean(self._features[: len(times)], smoothing)
        samples = Samples(features, _running_mean(goals, smoothing), np.ones(len(times)))
        moments = _favouring(Moments.of(samples, precise=True), self.rows.shape[1])

        @functools.cache
        def solve(alpha: float) -> LinearModel:
            solution = linalg.cho_solve((moments.cholesky(alpha), True), moments.cross, check_finite=False)
            return LinearModel(*moments.unscaled(solution, moments.target_mean), alpha)

        return solve

    def predictions(self, readout: LinearModel, held: range) -> Array:
        first = held.start - self.times[0]
        goals = self._features[first : first + len(held)] @ readout.weights + readout.bias
        if self.problem.target is not None:
            return np.asarray(goals)
        return self.windows.from_goal(goals, self.problem.series[held.start : held.stop])

    def nrmse(self, readout: LinearModel, held: range) -> float:
        truth = self.problem.truth[self.problem.horizon :][held.start : held.stop]
        return nrmse(self.predictions(readout, held), truth)

    def loop_errors(self, readouts: Sequence[LinearModel], held: range, loops: Loops) -> Iterator[Array]:
        """Step by step, (readouts, starts) errors of closed loops that start all through ``held``."""
        series = self.problem.series
        steps = loops.steps_within(held)
        starts = np.unique(np.linspace(held.start, held.stop - steps, loops.starts).astype(int))
        bounds = Bounds.around(series[: held.start], self.problem.trending)
        recent = self.windows.recent(series, starts)
        repeats = self.problem.repeats if self.light.optics else 1
        running = run_loops(self.windows, self.light, readouts, recent, bounds, repeats)
        unit = deviations(series)
        for step in range(1, steps + 1):
            yield errors_of(next(running), series[starts + step], unit)

    def judge(self, loops: Loops | None, stiffer: Sequence[float] = (1,), least_alpha: float = 0.0) -> Judged:
        """The best alpha on the held-out times, and its loss: a logarithm of the errors, for comparing choices.

        A loop meets rows that are a little off the series, so it may do better at an alpha that is some times
        ``stiffer`` than the best for one step.
        """
        held = self.split.held
        solve = self.solver(held.start)

        def error(alpha: float) -> float:
            try:
                return max(self.nrmse(solve(alpha), held), _EXACT)
            except linalg.LinAlgError:  # this alpha is lost in the rounding
                return math.inf

        in_units = choose_alpha(lambda alpha: error(_ALPHA_UNIT * alpha), _LEAST_GAIN, first=1.0, stride=2)
        best = max(_ALPHA_UNIT * in_units, least_alpha)
        if loops is None or not self.problem.can_loop:
            return Judged(loss_of(error(best)), best)

        alphas = [best * factor for factor in stiffer]
        errors = np.array(list(self.loop_errors([solve(alpha) for alpha in alphas], held, loops)))
        return min(Judged(loss_of(error(alpha), errors[:, place]), alpha) for place, alpha in enumerate(alphas))


def loss_of(step_error: float, loop_errors: Array | None = None) -> float:
    """From the NRMSE of one step, and the (steps, starts) errors of closed loops if there are any.

    Loops count by the mean logarithm of their error so far, in their later half. Under chaos that falls as the valid
    time grows, and it varies far less from start to start.
    """
    if loop_errors is None:
        return math.log(step_error)
    squares = np.square(np.clip(loop_errors, _EXACT, _LOST))
    counts = np.arange(1, len(squares) + 1)[:, None]
    so_far = np.sqrt(np.cumsum(squares, axis=0) / counts)
    late = so_far[len(so_far) // 2 :]
    return math.log(max(step_error, _GOOD_STEP)) + _WEIGHT_OF_LOOPS * float(np.log(late).mean())


def _running_mean(rows: Array, steps: int) -> Array:
    """An exponential mean, which silences no period. A linear relation between rows holds between their means too."""
    if steps == 1:
        return rows
    means = rows / steps
    means[0] = rows[0]
    for time in range(1, len(rows)):
        means[time] += (1 - 1 / steps) * means[time - 1]
    return means


def _favouring(moments: Moments, values: int) -> Moments:
    """Give the first ``values`` features, the window itself, as much weight together as all the pixels have.

    Otherwise an alpha that tames thousands of noisy pixels would also shrink the few inputs that have no noise.
    """
    pixels = len(moments.mean) - values
    gain = np.ones(len(moments.mean))
    gain[:values] = math.sqrt(max(1, pixels / values))
    return dataclasses.replace(
        moments,
        inverse_scale=moments.inverse_scale * gain,
        correlation=moments.correlation * gain * gain[:, None],
        cross=moments.cross * gain[:, None],
    )
