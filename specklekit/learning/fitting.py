"""Fitting a `Model` on a user's rows or recording, and scoring it beside a linear model without optics."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from devices.recording.reader import Recording
from optics.backend import Backend
from optics.bench import Bench
from optics.rows import Array, LazyRows, block_rows, blocks, spread
from optics.transitional import recording_of
from optics.witness import Witness
from readout.estimators import LogisticReadout, RidgeReadout, RidgeRegressor
from readout.scratch import scratch_array
from specklekit.learning.estimators import OpticalFeatures
from specklekit.learning.model import FitSettings, Model, as_table, stages_of

_HELD_OUT = 0.2
_MOST_CLASSES = 32  # whole numbers with more distinct values than this are taken for quantities
_IDEAL_FEATURES = 2048


def fit_model(
    data: Any,
    targets: Any,
    backend: Backend | None = None,
    *,
    seed: int = 0,
    columns: list[str] | None = None,
    progress: Callable[[int], object] = lambda done: None,
    **settings: Any,
) -> Model:
    """Fit on four fifths of ``data``, and score on the rest. ``settings`` are the options of ``specklekit fit``."""
    chosen, recorded = FitSettings.parse(settings, "fit"), isinstance(data, Recording)
    if recorded and (
        backend or chosen.model_dump(include={"features", "depth", "encoding", "root"}, exclude_defaults=True)
    ):
        raise ValueError("a recording's frames are the features already, so no set-up or optical setting applies")
    inputs: Any = (
        LazyRows((data.count, *data.patterns.shape[1:]), lambda a, b: data.patterns[a:b])
        if recorded
        else as_table(data)
    )
    y, task = _checked_targets(targets, len(inputs), chosen)
    order = _order(y, task, chosen.series, seed)
    train = order[: len(order) - max(2, round(_HELD_OUT * len(order)))]
    if recorded:
        stages, bench, features = [], data.description, data.frames
        witness = None if bench.medium else Witness.of_recording(data)
    else:
        if hasattr(data, "columns") and all(isinstance(name, str) for name in data.columns):
            columns = list(data.columns)
        stack = _stack(inputs[train], backend, chosen, seed)
        stages, first, features = stages_of(stack.layers), stack.layers[0], scratch_array(len(y), stack.width)
        bench, live = stages[0].bench, not recording_of(backend)
        witness = (
            Witness.take(Bench.of(first.backend), first.encoding(spread(inputs, 64)), first.exposure_s)
            if live and not bench.medium
            else None
        )
        for rows in blocks(
            len(y), block_rows(stack.width)
        ):  # in shuffled order, or drift could tell sorted labels apart
            features[order[rows]] = stack.transform(inputs[order[rows]])
            progress(rows.stop * len(stages))
    (readout, score), (_, linear) = (_fit(x, y, order, len(train), task, chosen, seed) for x in (features, inputs))
    facts: dict[str, Any] = {
        "score": score,
        "linear_score": linear,
        "metric": "accuracy" if task == "classification" else "r2",
    }
    facts |= {"n_samples": len(y), "n_inputs": int(np.prod(inputs.shape[1:])), "n_held_out": len(y) - len(train)}
    facts |= chosen.model_dump() | {"task": task, "features": len(readout.model_.weights), "seed": seed}
    facts |= {"encoding": stages[0].code.kind if stages else None, "converged": readout.model_.converged}
    return Model(stages, bench, witness, readout.model_, getattr(readout, "classes_", None), columns, None, facts)


def _checked_targets(targets: Any, rows: int, chosen: FitSettings) -> tuple[Array, str]:
    y = np.asarray(targets)
    y = y.astype(str) if y.dtype.kind in "OS" else y
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.shape[:1] != (rows,) or y.ndim > 2 or rows < 10:
        raise ValueError(
            f"need 10 rows or more and a target for each, not {rows:,} rows and targets of shape {y.shape}"
        )
    words = y.dtype.kind == "U"
    if not words and not np.isfinite(y).all():
        raise ValueError(f"the target of row {np.argwhere(~np.isfinite(y))[0, 0] + 1} is not a finite number")
    whole, distinct = not words and not (y % 1).any() and np.abs(y * 1.0).max() < 2**53, len(np.unique(y))
    few = whole and y.ndim == 1 and distinct <= min(_MOST_CLASSES, rows // 3)
    task = chosen.task or ("classification" if words or few else "regression")
    if distinct < 2:
        raise ValueError(f"every target is {y.flat[0]}, so there is nothing to learn")
    if task == "regression":
        if words or chosen.readout == "logistic":
            raise ValueError("a regression needs numbers as targets, and the ridge readout")
        return y.astype(float), task
    if y.ndim > 1 or 2 * distinct > rows:
        raise ValueError(f"classes need one column of labels that recur, and there are {distinct:,} in {rows:,} rows")
    return y.astype(np.int64 if whole else str), task


def _order(y: Array, task: str, series: bool, seed: int) -> Array:
    """The rows, with those to be held out last. Each class is spread evenly, from one of its rows at the start."""
    if not 0 <= seed < 2**32:
        raise ValueError(f"the seed must be from 0 to 2**32 - 1, not {seed}")
    order = np.arange(len(y)) if series else np.random.default_rng(seed).permutation(len(y))
    if series or task == "regression":
        return order
    _, labels, counts = np.unique(y[order], return_inverse=True, return_counts=True)
    place = np.empty(len(y))
    place[np.argsort(labels, kind="stable")] = np.concatenate([np.arange(count) / count for count in counts])
    return order[np.argsort(place, kind="stable")]


def _stack(rows: Array, backend: Backend | None, chosen: FitSettings, seed: int) -> Any:
    width = chosen.features or (min(int(np.prod(backend.frame_shape)), 8192) if backend else _IDEAL_FEATURES)
    encoding = chosen.encoding or (None if backend else "amplitude")
    return OpticalFeatures(width, chosen.depth, backend, seed, encoding=encoding, root=chosen.root).fit(rows).stack_


def _fit(x: Any, y: Array, order: Array, trained: int, task: str, chosen: FitSettings, seed: int) -> tuple[Any, float]:
    """The held-out rows have weight zero, so that a recording is read in order and never copied."""
    kind = RidgeRegressor if task == "regression" else RidgeReadout if chosen.readout == "ridge" else LogisticReadout
    fitted, tuning, held = np.split(order, [trained - max(1, round(_HELD_OUT * trained)), trained])
    readout = kind(cv=[(fitted, tuning)]).fit(x, y, np.isin(np.arange(len(y)), held, invert=True))
    return readout, float((r2_score if task == "regression" else accuracy_score)(y[held], readout.predict(x)[held]))
