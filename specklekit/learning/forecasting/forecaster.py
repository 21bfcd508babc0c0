"""A fitted forecaster, and what it scored."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import Backend
from optics.rows import Array, block_rows, blocks
from optics.witness import Witness
from readout.model import LinearModel
from specklekit.learning.fit.settings import tell
from specklekit.learning.forecasting.light import Light, Progress
from specklekit.learning.forecasting.loop import Bounds, run_loops
from specklekit.learning.forecasting.trial import Choice
from specklekit.learning.forecasting.windows import Windows, as_table
from specklekit.learning.model.optics import Stage
from specklekit.learning.model.reopening import reopened, watched
from specklekit.learning.model.tabular import InputRange

MOST_FORECAST_VALUES = 10**8  # steps times variables: 800 MB


@dataclass(frozen=True)
class ForecastReport:
    """How a forecaster did on the last fifth of its series, which had no part in choosing or fitting it.

    Attributes
    ----------
    nrmse, linear_nrmse
        The root mean square error ``horizon`` steps ahead, in standard deviations: of the forecaster, and of the
        best linear model of delayed rows.
    valid_steps, linear_valid_steps
        The median number of steps for which a closed loop stayed within 0.4 standard deviations of the truth. None
        where there is no closed loop.
    loop_steps
        The steps after which those loops were stopped. A valid time of that length may be longer.
    rows, held_out_rows
        Of the series that were used, and those of them that gave the scores.
    features
        The pixels that the readout takes. 0 if the optics added nothing, so that the forecaster is the linear model.
    horizon
        How many steps ahead `Forecaster.predict` looks.
    repeats
        The frames that are averaged for each step of a closed loop.
    settings
        What was chosen on held-out rows.
    notes
        What the user should know.
    """

    nrmse: float
    linear_nrmse: float
    valid_steps: int | None
    linear_valid_steps: int | None
    loop_steps: int | None
    rows: int
    held_out_rows: int
    features: int
    horizon: int
    repeats: int
    settings: Choice
    notes: tuple[str, ...]


class HeldOut(NamedTuple):
    """(rows, variables) each, for the rows that gave the scores."""

    truth: Array
    predictions: Array
    linear_predictions: Array


@dataclass(frozen=True, eq=False)
class Seen:
    """What a forecaster keeps of its series."""

    last_rows: Array
    extremes: Array
    """(2, variables): the lowest and the highest values."""
    trending: Array
    is_flat: bool
    """Whether what it predicts came as (rows,), and not as (rows, variables)."""
    has_target: bool


@dataclass(frozen=True, eq=False)
class Forecaster:
    """What `fit_forecaster` returns and `load_forecaster` reads.

    Attributes
    ----------
    report
        The scores and the chosen settings.
    held_out
        The truth and the predictions behind those scores. A file does not keep them.
    stage, witness
        The encoding and the exposure, and frames by which the medium is known again. None without optics.
    windows, readout, seen, input_range, allow_clipping
        How rows become windows, the weights, the end of the series, the range of the windows, and whether a
        saturated camera is accepted.
    """

    report: ForecastReport
    windows: Windows
    stage: Stage | None
    witness: Witness | None
    readout: LinearModel
    seen: Seen
    input_range: InputRange
    allow_clipping: bool
    held_out: HeldOut | None = None

    def forecast(
        self,
        steps: int,
        history: ArrayLike | None = None,
        backend: Backend | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """Continue a series in closed loop: each prediction becomes the next input.

        Parameters
        ----------
        steps
            How many rows to make.
        history
            The series to continue, of which only the last rows matter. None is the one that was fitted.
        backend
            The bench. Only a physical one must be given.
        progress
            Is called with the number of steps made so far.

        Returns
        -------
        ndarray
            (steps, variables), or (steps,) if the fitted series had one axis.
        """
        require_loop(steps, len(self.windows.mean), self.report.horizon, self.seen.has_target)
        known = self.seen.last_rows if history is None else self._table(history)
        recent = known[-self.windows.span :]
        bounds = Bounds.around(np.vstack([self.seen.extremes, recent]), self.seen.trending)
        future = np.empty((steps, known.shape[1]))
        with self._light(backend) as light:
            running = run_loops(self.windows, light, [self.readout], recent[None], bounds, self.report.repeats)
            for step, row in enumerate(itertools.islice(running, steps)):
                future[step] = row[0, 0]
                if progress:
                    progress(step + 1)
        tell(bounds.notes(future) or self._range_notes(np.vstack([recent, future])))
        return future[:, 0] if self.seen.is_flat else future

    def predict(self, series: ArrayLike, backend: Backend | None = None) -> Array:
        """From each row of a series and those before it, predict ``report.horizon`` steps ahead.

        Parameters
        ----------
        series
            (rows,) or (rows, variables), like the series that was fitted.
        backend
            The bench. Only a physical one must be given.

        Returns
        -------
        ndarray
            Row t is the prediction for row t + horizon, of the target if there was one. The first
            ``windows.length`` rows have too little before them, and are NaN.
        """
        table = self._table(series)
        predictions = np.full((len(table), len(self.readout.bias)), np.nan)
        with self._light(backend) as light:
            for part in blocks(len(table), block_rows(len(self.readout.weights)), self.windows.length):
                rows = self.windows(self.windows.recent(table, np.arange(part.start, part.stop)))
                goals = self.readout.scores(light(rows))
                predictions[part] = goals if self.seen.has_target else self.windows.from_goal(goals, table[part])
        tell(self._range_notes(table))
        return predictions[:, 0] if self.seen.is_flat else predictions

    def _table(self, series: ArrayLike) -> Array:
        table = as_table(series)
        variables = len(self.windows.mean)
        if table.shape[1] != variables or len(table) < self.windows.span:
            raise ValueError(
                f"this forecaster needs {self.windows.span} rows or more of {variables} variables, "
                f"and the series has {len(table):,} of {table.shape[1]:,}"
            )
        return table

    def _range_notes(self, table: Array) -> list[str]:
        return self.input_range.notes(self.windows.standardised(table)) if self.stage else []

    @contextmanager
    def _light(self, backend: Backend | None) -> Iterator[Light]:
        if self.stage is None:
            yield Light()
            return
        stages = [self.stage]
        with (
            reopened(stages, self.report.features, self.allow_clipping, backend) as optics,
            watched(optics, stages, self.witness) as (clipping, power),
        ):
            yield Light(optics, clipping, power)


def require_loop(steps: int, variables: int, horizon: int, has_target: bool) -> None:
    """Refuse a closed loop that cannot be run."""
    if has_target:
        raise ValueError("a target cannot be continued in closed loop, since its future inputs are not known")
    if horizon != 1:
        raise ValueError(f"a closed loop needs a horizon of 1, not {horizon}")
    if not 1 <= steps <= MOST_FORECAST_VALUES // variables:
        raise ValueError(f"steps must be from 1 to {MOST_FORECAST_VALUES // variables:,}, not {steps}")
