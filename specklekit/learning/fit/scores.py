"""Fitting a readout on the training rows, and scoring it on the rows that were held out."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from optics.rows import Array, Rows
from readout.estimators import LogisticReadout, RidgeReadout, RidgeRegressor
from readout.model import LinearModel
from readout.samples import MAX_FEATURES
from specklekit.learning.fit.settings import Facts, FitSettings, Task
from specklekit.learning.fit.targets import HELD_OUT, for_task, task_of
from specklekit.learning.model.light import thinned
from specklekit.learning.model.optics import USUAL_PIXELS


class Scored(NamedTuple):
    readout: LinearModel
    classes: Array | None
    score: float
    training_score: float


@dataclass(frozen=True, eq=False)
class Problem:
    """The targets of all rows, and which of the rows are for training."""

    targets: Array
    task: Task
    train: Array
    held: Array
    tuning: list[Array]
    """The training rows in two parts, of which the second is a fifth: the end of a series, or a share of each class."""
    settings: FitSettings
    seed: int

    @classmethod
    def of(cls, inputs: Rows, targets: Array, train: Array, held: Array, settings: FitSettings, seed: int) -> Self:
        task = task_of(inputs, targets, settings, seed)
        tuning = np.split(train, [len(train) - max(1, round(HELD_OUT * len(train)))])
        return cls(for_task(targets, task, settings), task, np.sort(train), np.sort(held), tuning, settings, seed)

    def scored(self, features: Any, added: Array | None = None) -> Scored:
        """``added`` is what a regression adds to the readout's (rows, targets) values. With ``refit``, the readout that
        is returned has then learnt from the held-out rows too."""
        offsets = 0.0 if added is None else added.reshape(self.targets.shape)
        targets = self.targets if added is None else self.targets - offsets
        # The alpha of a series must suit a forecast. Otherwise the readout chooses as it would in a pipeline.
        fold = self.tuning if self.settings.series else None
        estimator = self._fitted(features, targets, self.train, fold)
        predictions = estimator.predict(features) if added is None else estimator.predict(features) + offsets
        if self.settings.refit:
            fold = [self.train, self.held] if self.settings.series else None
            estimator = self._fitted(features, targets, np.arange(len(targets)), fold)
        classes = estimator.classes_ if self.task == "classification" else None
        return Scored(
            estimator.model_, classes, self._score(predictions, self.held), self._score(predictions, self.train)
        )

    def linear(self, inputs: Rows) -> tuple[LinearModel, float, list[str]]:
        """The same readout without optics, its score, and a note if it could not take every input."""
        width = math.prod(inputs.shape[1:])
        notes = []
        if width > MAX_FEATURES:
            # With few rows, the readout works between them and width costs little.
            most = MAX_FEATURES if len(self.train) <= USUAL_PIXELS else USUAL_PIXELS
            inputs = thinned(inputs, most)
            notes.append(f"the linear model reads {most:,} evenly spaced inputs of the {width:,}")
        estimator = self._fitted(inputs, self.targets, self.train, self.tuning)
        return estimator.model_, self._score(estimator.predict(inputs), self.held), notes

    def facts(self, scored: Scored, linear_score: float | None, inputs: int, notes: list[str]) -> Facts:
        """As for features that are given. A fit through optics puts its own encoding and root in."""
        settings = self.settings
        return Facts(
            score=scored.score,
            linear_score=linear_score,
            metric="accuracy" if self.task == "classification" else "r2",
            n_samples=len(self.targets),
            n_inputs=inputs,
            n_held_out=len(self.held),
            task=self.task,
            readout=settings.readout,
            features=len(scored.readout.weights),
            depth=settings.depth,
            encoding=None,
            root=bool(settings.root),
            reference=0.0,
            series=settings.series,
            refit=settings.refit,
            allow_clipping=settings.allow_clipping,
            seed=self.seed,
            converged=scored.readout.converged,
            notes=notes,
        )

    def _fitted(self, features: Any, targets: Array, rows: Array, fold: list[Array] | None) -> Any:
        """The other rows have weight zero, so that a recording is read in order and never copied."""
        weights = np.zeros(len(targets))
        weights[rows] = 1
        return self._kind()(cv=[fold] if fold else None).fit(features, targets, weights)

    def _kind(self) -> Any:
        if self.task == "regression":
            return RidgeRegressor
        return RidgeReadout if self.settings.readout == "ridge" else LogisticReadout

    def _score(self, predictions: Array, rows: Array) -> float:
        metric = r2_score if self.task == "regression" else accuracy_score
        return float(metric(self.targets[rows], predictions[rows]))
