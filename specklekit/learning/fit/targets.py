"""Whether targets are classes or quantities, and which rows are held out."""

import math
from typing import Any

import numpy as np

from optics.rows import Array, Rows, spread
from readout.ridge import left_out_scores
from specklekit.learning.fit.settings import FitSettings, Task
from specklekit.learning.fit.trials import MOST_CLASSES, Trial, are_whole

HELD_OUT = 0.2
_LEAST_ROWS = 10
_LEAST_ROWS_A_CLASS = 3  # whole numbers that recur less are taken for quantities

# Whole numbers are quantities if a classifier's errors are mostly small ones.
_FEWEST_QUANTITIES = 4  # among fewer values, every error is a small one
_FEW_MISTAKES = 0.1  # share of the rows: a usual number of classes then serves well, whatever they mean
_NEAR_MISSES = 0.7  # correlation of the wrong answers with the right ones
_CLEARLY = 4  # standard errors of a lesser correlation
_USUAL_CLASSES = 10  # with more, a lesser correlation is a reason to ask


def checked_targets(targets: Any, rows: int) -> Array:
    """(rows,) words or finite numbers, or (rows, targets) numbers."""
    values = np.asarray(targets)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.shape[:1] != (rows,) or values.ndim > 2:
        raise ValueError(f"there are {rows:,} rows, which need a target for each, not targets of shape {values.shape}")
    if values.dtype.kind == "O":
        import pandas as pd  # slow to import

        _refuse_first(pd.isna(values), "is missing")
        values = np.array(values.tolist())
    if values.dtype.kind in "OSU":
        return values.astype(str)
    if values.dtype.kind not in "buif":
        raise ValueError(f"the targets must be words or real numbers, not {values.dtype}")
    _refuse_first(~np.isfinite(values), "is not a finite number")
    return values


def _refuse_first(bad: Array, reason: str) -> None:
    if bad.any():
        raise ValueError(f"the target of row {np.argwhere(bad)[0, 0] + 1} {reason}")


def require_enough(targets: Array) -> None:
    if len(targets) < _LEAST_ROWS:
        raise ValueError(f"a fit needs {_LEAST_ROWS} rows or more and a target for each, not {len(targets)}")
    if (targets == targets.flat[0]).all():
        raise ValueError(f"every target is {targets.flat[0]}, so there is nothing to learn")


def seeming_task(targets: Array) -> Task:
    """Words are classes, and so may be a few whole numbers that recur."""
    if targets.dtype.kind == "U":
        return "classification"
    most = min(MOST_CLASSES, len(targets) // _LEAST_ROWS_A_CLASS)
    few_whole_numbers = targets.ndim == 1 and are_whole(targets) and len(np.unique(targets)) <= most
    return "classification" if few_whole_numbers else "regression"


def task_of(inputs: Rows, targets: Array, settings: FitSettings, seed: int) -> Task:
    """What was asked for, or else what the training rows show."""
    if settings.task:
        return settings.task
    seeming = seeming_task(targets)
    if seeming == "regression" or targets.dtype.kind == "U" or settings.readout == "logistic":
        return seeming
    distinct = len(np.unique(targets))
    trial = Trial.of(inputs, targets, seed) if distinct >= _FEWEST_QUANTITIES else None
    if trial is None:
        return "classification"
    correlation, mistakes = _correlation_of_mistakes(trial, spread(targets, len(trial.rows)))
    if mistakes <= 3 or correlation < math.tanh(_CLEARLY / math.sqrt(mistakes - 3)):  # Fisher's test
        return "classification"
    if correlation > _NEAR_MISSES:
        return "regression"
    if distinct > _USUAL_CLASSES:
        raise ValueError(
            f"the targets are {distinct} whole numbers, which may be classes or quantities: "
            "give --task classification or --task regression"
        )
    return "classification"


def _correlation_of_mistakes(trial: Trial, targets: Array) -> tuple[float, int]:
    """Between the ranks of a classifier's wrong answers and of the right ones, and the number of those."""
    _, truth, counts = np.unique(targets, return_inverse=True, return_counts=True)
    scores = left_out_scores(trial.best_features(), trial.targets)
    answers = (scores + counts / len(targets)).argmax(axis=1)
    wrong = answers != truth
    serves_well = wrong.mean() < _FEW_MISTAKES and len(counts) <= _USUAL_CLASSES
    if serves_well or not wrong.any() or not np.ptp(answers[wrong]) or not np.ptp(truth[wrong]):
        return 0.0, 0
    return float(np.corrcoef(answers[wrong], truth[wrong])[0, 1]), int(wrong.sum())


def for_task(targets: Array, task: Task, settings: FitSettings) -> Array:
    """As floats for a regression, and as whole numbers or words for classes."""
    are_words = targets.dtype.kind == "U"
    if task == "regression":
        if are_words or settings.readout == "logistic":
            raise ValueError("a regression needs numbers as targets, and the ridge readout")
        return targets.astype(float)
    distinct = len(np.unique(targets))
    if targets.ndim > 1 or 2 * distinct > len(targets):
        raise ValueError(
            f"classes need one column of labels that recur, and there are {distinct:,} in {len(targets):,} rows"
        )
    return targets.astype(np.int64 if not are_words and are_whole(targets) else str)


def split(targets: Array, settings: FitSettings, seed: int) -> tuple[Array, Array]:
    """The numbers of the rows to train on and of those to hold out. Unless they are a series, they are shuffled."""
    count = len(targets)
    order = np.arange(count)
    if not settings.series:
        order = np.random.default_rng(seed).permutation(count)
        if (settings.task or seeming_task(targets)) == "classification" and targets.ndim == 1:
            order = order[_each_class_evenly(targets[order])]
    trained = count - max(2, round(HELD_OUT * count))
    return order[:trained], order[trained:]


def _each_class_evenly(labels: Array) -> Array:
    """An order in which each class is spread evenly, from one of its rows at the start."""
    _, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
    place = np.empty(len(labels))
    place[np.argsort(numbers, kind="stable")] = np.concatenate([np.arange(count) / count for count in counts])
    return np.argsort(place, kind="stable")
