"""Fitting a forecaster: choose its settings, expose the series once, score it, and fit it on all the rows."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from optics.backend import Backend
from optics.bench import Bench
from optics.settings import Settings
from readout.model import LinearModel
from specklekit.learning.fit.settings import tell
from specklekit.learning.forecasting.forecaster import Forecaster, ForecastReport, HeldOut, Seen
from specklekit.learning.forecasting.light import Progress, is_costly, stand_in
from specklekit.learning.forecasting.loop import VALID_ERROR, nrmse
from specklekit.learning.forecasting.search import MOST_VALUES, WORTHWHILE, Search
from specklekit.learning.forecasting.trial import Choice, Judged, Loops, Problem, Split, Trial
from specklekit.learning.forecasting.windows import as_table
from specklekit.learning.model.tabular import InputRange

logger = logging.getLogger(__name__)

MOST_ROWS = 30_000
"""Of a series, the last so many are used. Their features take half a gigabyte."""

_FEWEST_ROWS = 50
_USUAL_PIXELS = 2048
_MOST_PIXELS = 8192  # with the most rows, their features take 2 GB
_TRIAL_PIXELS = 512
_MANY_VARIABLES = 8  # with more, trials need twice the pixels to hold the products of the variables


class _Effort(NamedTuple):
    """The frames that closed loops may take."""

    repeats: int
    stiffer: tuple[float, ...]
    to_judge: Loops
    to_score: Loops


_COSTLY = _Effort(repeats=4, stiffer=(1,), to_judge=Loops(starts=3, steps=60), to_score=Loops(starts=3, steps=200))
_NOISELESS = _Effort(
    repeats=1, stiffer=(1, 30, 1000), to_judge=Loops(starts=8, steps=200), to_score=Loops(starts=20, steps=1000)
)
_PIXELS_FOR_A_STEP = 2**14  # that a simulated loop reads, over all its repeats, within the next two limits
_FEWEST_REPEATS = 16
_MOST_REPEATS = 64


class _Options(Settings):
    horizon: int = Field(ge=0)
    delays: int | None = Field(ge=1, le=MOST_VALUES)
    features: int | None = Field(ge=1, le=_MOST_PIXELS)
    repeats: int | None = Field(ge=1, le=1024)
    seed: int = Field(ge=0, lt=2**63)


class _Fit(NamedTuple):
    trial: Trial
    judged: Judged


def fit_forecaster(
    series: ArrayLike,
    backend: Backend | None = None,
    *,
    target: ArrayLike | None = None,
    horizon: int | None = None,
    delays: int | None = None,
    features: int | None = None,
    repeats: int | None = None,
    allow_clipping: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
) -> Forecaster:
    """Learn to predict a series from its last few rows, which the optics see all at once.

    The series splits in order into 60, 20 and 20 %: to fit, to choose the settings, and to score. The forecaster that
    is returned has then been fitted on all of it.

    Parameters
    ----------
    series
        (rows,) or (rows, variables) at even steps of time, oldest first. At least 50 rows; the last 30,000 are used.
    backend
        An open simulator or rig. None is ideal optics. A rig is shown each row once, after a simulated stand-in has
        chosen the settings.
    target
        (rows,) or (rows, outputs) that the series drives. It is predicted from the series alone.
    horizon
        How many steps ahead to predict. None is 1, or 0 for a ``target``. A closed loop needs 1.
    delays
        The rows that the SLM shows at once. None chooses them.
    features
        The pixels to read. None is 2048, or all those of a smaller camera.
    repeats
        The frames to average for each step of a closed loop. None is 16 to 64 on a simulator, 4 on a rig or a
        large simulator, and 1 for a camera without noise.
    allow_clipping
        Accept a saturated camera.
    seed
        Draws the encoding, the order of exposure and the ideal medium.
    progress
        Is called with the number of rows exposed so far, once the settings are chosen.

    Returns
    -------
    Forecaster
        Its ``report`` has the scores, beside those of a linear model.

    Examples
    --------
    >>> import specklekit as sk
    >>> series = [0.3]
    >>> while len(series) < 305:
    ...     series.append(3.9 * series[-1] * (1 - series[-1]))
    >>> forecaster = sk.fit_forecaster(series[:300], features=64)
    >>> bool(abs(forecaster.forecast(5) - series[300:]).max() < 0.01)
    True
    """
    if horizon is None:
        horizon = 1 if target is None else 0
    given = {"horizon": horizon, "delays": delays, "features": features, "repeats": repeats, "seed": seed}
    options = _Options.parse(given, "forecast")
    bench = None if backend is None else Bench.of(backend)
    pixels = _pixels(bench, options.features)
    effort = _effort(bench, pixels)
    problem = _problem(series, target, options, options.repeats or effort.repeats, allow_clipping)
    split = _split(problem, options.delays)

    linear_choice, _ = Search(problem, split, options.delays).best()
    linear = _linear_fit(problem, linear_choice, split, effort)
    optical = _optical_fit(problem, split, options.delays, bench, pixels, effort, progress)

    notes = optical.trial.light.clipping.notes()
    if len(problem.series) < np.shape(series)[0]:
        notes.append(f"only the last {MOST_ROWS:,} rows of the series were used")
    best = optical
    # The chosen settings may help a linear model too, and the optics must not take the credit for that.
    unlit = _linear_fit(problem, optical.trial.choice, split, effort)
    rival = min(linear, unlit, key=lambda fit: fit.judged.loss)
    if optical.judged.loss > rival.judged.loss - WORTHWHILE:
        best = rival
        linear = rival
        notes.append("the optics added nothing on held-out rows, so the forecaster is the linear model")
    tell(notes)
    is_flat = np.ndim(series if target is None else target) == 1
    return _finished(best, linear, effort.to_score, is_flat, notes)


def _problem(
    series: ArrayLike, target: ArrayLike | None, options: _Options, repeats: int, allow_clipping: bool
) -> Problem:
    table = as_table(series)
    if table.shape[1] > MOST_VALUES:
        raise ValueError(
            f"the series has {len(table):,} rows of {table.shape[1]:,} variables, and at most {MOST_VALUES:,} "
            "variables can be forecast; time must run down the rows"
        )
    driven = None
    if target is not None:
        driven = as_table(target, "target")
        if len(driven) != len(table):
            raise ValueError(f"the series has {len(table):,} rows, and the target {len(driven):,}")
        driven = driven[-MOST_ROWS:]
    elif options.horizon == 0:
        raise ValueError("without a target, the horizon must be 1 or more")
    return Problem(table[-MOST_ROWS:], driven, options.horizon, repeats, options.seed, allow_clipping)


def _split(problem: Problem, delays: int | None) -> Split:
    rows, variables = problem.series.shape
    # The fitted part loses a window at its start, and a horizon at its end.
    needed = _FEWEST_ROWS + 3 * max(problem.horizon - 1, 0) + 3 * ((delays or 1) - 1)
    if rows < needed:
        raise ValueError(f"the series has {rows:,} rows of {variables:,} variables, and {needed:,} rows are needed")
    if (delays or 1) * variables > MOST_VALUES:
        raise ValueError(f"{delays} delays of {variables} variables are more than {MOST_VALUES:,} values")
    first_held = problem.times * 3 // 5
    first_test = problem.times * 4 // 5
    return Split(range(first_held), range(first_held, first_test), range(first_test, problem.times))


def _pixels(bench: Bench | None, features: int | None) -> int:
    if bench is None:
        return features or _USUAL_PIXELS
    if bench.recording:
        raise ValueError("a forecaster makes its own patterns, so it needs a set-up and not a recording")
    present = bench.describe().pixels
    if features and features > present:
        raise ValueError(f"{features} features were asked for, but the camera has {present} pixels")
    return features or min(present, _USUAL_PIXELS)


def _effort(bench: Bench | None, pixels: int) -> _Effort:
    is_noisy = bench is not None and bench.bit_depth is not None
    if is_costly(bench):
        return _COSTLY if is_noisy else _COSTLY._replace(repeats=1)
    if not is_noisy:
        return _NOISELESS
    repeats = min(max(_PIXELS_FOR_A_STEP // pixels, _FEWEST_REPEATS), _MOST_REPEATS)
    return _NOISELESS._replace(repeats=repeats, stiffer=(1,))  # the noise has stiffened the readout already


def _linear_fit(problem: Problem, choice: Choice, split: Split, effort: _Effort) -> _Fit:
    trial = Trial(problem, choice, split)
    return _Fit(trial, trial.judge(effort.to_judge, effort.stiffer))


def _optical_fit(
    problem: Problem,
    split: Split,
    delays: int | None,
    bench: Bench | None,
    pixels: int,
    effort: _Effort,
    progress: Progress | None,
) -> _Fit:
    has_stand_in = is_costly(bench)
    trial_bench = stand_in(bench, problem.seed) if bench and has_stand_in else bench
    trial_pixels = 2 * _TRIAL_PIXELS if problem.series.shape[1] > _MANY_VARIABLES else _TRIAL_PIXELS
    choice, judged = Search(problem, split, delays, trial_bench, min(pixels, trial_pixels)).best()
    logger.info("Chose %s", choice)

    trial = Trial(problem, choice, split, bench, pixels, progress)
    # The few loops of a costly bench cannot try stiffer readouts, so it gets no less than its stand-in needed.
    least_alpha = judged.alpha if has_stand_in else 0.0
    return _Fit(trial, trial.judge(effort.to_judge, effort.stiffer, least_alpha))


def _finished(best: _Fit, linear: _Fit, loops: Loops, is_flat: bool, notes: list[str]) -> Forecaster:
    """Score on the last rows, and then learn from those too."""
    trial = best.trial
    problem = trial.problem
    optics = trial.light.optics
    test = trial.split.test
    readout = trial.solver(test.start)(best.judged.alpha)
    linear_readout = linear.trial.solver(test.start)(linear.judged.alpha)
    held_out = HeldOut(
        truth=problem.truth[test.start + problem.horizon :],
        predictions=trial.predictions(readout, test),
        linear_predictions=linear.trial.predictions(linear_readout, test),
    )
    report = ForecastReport(
        nrmse=nrmse(held_out.predictions, held_out.truth),
        linear_nrmse=nrmse(held_out.linear_predictions, held_out.truth),
        valid_steps=_median_valid_steps(trial, readout, loops),
        linear_valid_steps=_median_valid_steps(linear.trial, linear_readout, loops),
        loop_steps=loops.steps_within(test) if problem.can_loop else None,
        rows=len(problem.series),
        held_out_rows=len(test),
        features=optics.stack.width if optics else 0,
        horizon=problem.horizon,
        repeats=problem.repeats if optics else 1,
        settings=trial.choice,
        notes=tuple(notes),
    )
    series = problem.series
    extremes = np.stack([series.min(axis=0), series.max(axis=0)])
    return Forecaster(
        report=report,
        windows=trial.windows,
        stage=optics.stages[0] if optics else None,
        witness=optics.witness if optics else None,
        readout=trial.solver(len(series))(best.judged.alpha),
        seen=Seen(series[-trial.windows.span :], extremes, problem.trending, is_flat, problem.target is not None),
        input_range=InputRange.of(trial.windows.standardised(series)),
        allow_clipping=problem.allow_clipping,
        held_out=held_out,
    )


def _median_valid_steps(trial: Trial, readout: LinearModel, loops: Loops) -> int | None:
    """The loops stop as soon as half of them have failed, which spares a rig's frames."""
    if not trial.problem.can_loop:
        return None
    has_failed = np.array(False)
    steps = 0
    for errors in trial.loop_errors([readout], trial.split.test, loops):
        has_failed = has_failed | (errors > VALID_ERROR)
        if has_failed.mean() >= 0.5:
            break
        steps += 1
    return steps
