"""Fitting a `Model` on a user's rows or recording, and scoring it beside a linear model without optics."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from devices.recording.reader import Recording
from optics.backend import Backend
from optics.rows import Array, LazyRows, Rows
from optics.witness import Witness
from readout.samples import MAX_FEATURES
from readout.scratch import scratch_array
from specklekit.learning.fit.order import require_safe_order, require_unordered
from specklekit.learning.fit.scores import Problem
from specklekit.learning.fit.settings import FitSettings, ReadoutKind, RowEncoding, Task, tell
from specklekit.learning.fit.targets import checked_targets, require_enough, split
from specklekit.learning.model.bench import power_in_recording, require_frames
from specklekit.learning.model.light import Clipping, RecordedFeatures, evenly_spaced
from specklekit.learning.model.model import LearntNoise, Model
from specklekit.learning.model.optics import USUAL_PIXELS, Optics
from specklekit.learning.model.tabular import Columns, cells_of, column_names

logger = logging.getLogger(__name__)

_LEARNT_BY_HEART = 0.2  # the training rows score so much more than the held-out ones

Progress = Callable[[int], object]


def fit_model(
    data: Any,
    targets: Any,
    backend: Backend | None = None,
    *,
    test: tuple[Any, Any] | None = None,
    refit: bool = False,
    series: bool = False,
    task: Task | None = None,
    readout: ReadoutKind = "ridge",
    features: int | None = None,
    depth: int = 1,
    encoding: RowEncoding | None = None,
    root: bool | None = None,
    reference: float | None = None,
    optics: bool = True,
    allow_clipping: bool = False,
    assume_still: bool = False,
    seed: int = 0,
    columns: list[str] | None = None,
    progress: Progress | None = None,
) -> Model:
    """Fit a readout on four fifths of the rows, and score it on the rest beside the same readout without optics.

    Parameters
    ----------
    data
        (n, ...) numbers, or a table that may have words and missing values. Or a `Recording`, whose frames are the
        features.
    targets
        (n,) labels or values, or (n, targets) values.
    backend
        An open backend. None is ideal optics.
    test
        ``(data, targets)`` to score on. All of ``data`` is then for training.
    refit
        After scoring, fit the readout again on all the rows, the held-out ones too.
    series
        The rows are in time order: hold out the last fifth.
    task
        "classification" or "regression". None goes by the targets.
    readout
        "ridge" or "logistic".
    features, depth, encoding, root, reference, allow_clipping
        As in `OpticalFeatures`, where ``features`` is ``n_components``. Measured frames take only ``features`` and
        ``root``: by default all their pixels if those are at most 32,768, and no root.
    optics
        False takes the rows themselves for the features, as suits frames that were measured elsewhere.
    assume_still
        Accept targets that follow the order of exposure, though nothing shows that the bench held still.
    seed
        Draws the split, the order of exposure and the ideal medium.
    columns
        Names for the columns. A data frame brings its own.
    progress
        Called with the number of frames so far, which ends at the rows times ``depth``.

    Returns
    -------
    Model
        Its ``facts`` hold the scores, and ``facts["notes"]`` repeats the warnings.

    Examples
    --------
    >>> import specklekit as sk
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    >>> facts = sk.fit_model(X, y).facts
    >>> facts["score"] > 0.95 > 0.7 > facts["linear_score"]
    True
    """
    optical = {"features": features, "depth": depth, "encoding": encoding, "root": root, "reference": reference}
    learning = {"task": task, "readout": readout, "series": series, "refit": refit, "optics": optics}
    guards = {"allow_clipping": allow_clipping, "assume_still": assume_still}
    settings = FitSettings.parse(optical | learning | guards, "fit")
    if not 0 <= seed < 2**32:
        raise ValueError(f"the seed must be from 0 to 2**32 - 1, not {seed}")
    if test is not None and (len(test) != 2 or isinstance(test[0], Recording) != isinstance(data, Recording)):
        raise ValueError("the test set must be (data, targets), and a recording only if the training data are one")
    if isinstance(data, Recording) or not optics:
        _require_no_optics(backend, settings)

    if isinstance(data, Recording):
        model = _fit_recording(data, targets, test, settings, seed)
    else:
        names = column_names(data) or columns
        model = _fit_rows(data, targets, test, names, backend, settings, seed, progress or (lambda frames: None))
    tell(model.facts["notes"])
    return model


def _require_no_optics(backend: Backend | None, settings: FitSettings) -> None:
    if backend or settings.depth != 1 or settings.encoding or settings.reference is not None:
        raise ValueError("measured frames are the features already, so no set-up, encoding, depth or reference applies")


def _split(
    targets: Any, rows: int, test: tuple[Any, Any] | None, test_rows: int, settings: FitSettings, seed: int
) -> tuple[Array, Array, Array]:
    """All targets with those of a test set last, and the numbers of the rows to train on and to hold out."""
    own = checked_targets(targets, rows)
    require_enough(own)
    if test is None:
        return own, *split(own, settings, seed)
    others = checked_targets(test[1], test_rows)
    if test_rows < 2 or others.shape[1:] != own.shape[1:] or (others.dtype.kind == "U") != (own.dtype.kind == "U"):
        raise ValueError("the test set needs two rows or more, with targets of the same kind as the training rows'")
    every_row = np.concatenate(split(own, settings, seed))
    return np.concatenate([own, others]), every_row, rows + np.arange(test_rows)


def _fit_rows(
    data: Any,
    targets: Any,
    test: tuple[Any, Any] | None,
    names: list[str] | None,
    backend: Backend | None,
    settings: FitSettings,
    seed: int,
    progress: Progress,
) -> Model:
    cells = cells_of(data)
    test_cells = cells[:0] if test is None else cells_of(test[0], names)
    if test_cells.shape[1] != cells.shape[1]:
        raise ValueError(f"the test set has {test_cells.shape[1]} columns, and the training rows {cells.shape[1]}")
    targets, train, held = _split(targets, len(cells), test, len(test_cells), settings, seed)
    if test is not None:
        cells = np.concatenate([cells, test_cells])

    table = Columns.fit(cells, train)
    inputs, filling_notes = table(cells, names)
    notes = table.notes(names) + filling_notes
    problem = Problem.of(inputs, targets, train, held, settings, seed)
    if settings.optics:
        model = _through_optics(inputs, problem, backend, notes, progress)
    else:
        model = _without_optics(inputs, problem, len(cells) - len(test_cells), notes)
    model.facts["n_inputs"] = cells.shape[1]
    return dataclasses.replace(model, columns=names, table=table)


def _through_optics(
    inputs: Array, problem: Problem, backend: Backend | None, notes: list[str], progress: Progress
) -> Model:
    """Whatever may be refused comes before the long pass through the optics."""
    settings = problem.settings
    train = problem.train
    optics = Optics.fit(inputs[train], problem.targets[train], backend, settings, problem.seed, to_be_shown=inputs)
    if not settings.assume_still:
        optics.require_safe_order(inputs, problem.targets)
    features = scratch_array(len(inputs), optics.stack.width)
    linear, linear_score, linear_notes = problem.linear(inputs)

    logger.info("Exposing %d rows", len(inputs))
    order = np.concatenate([optics.shuffled(rows, problem.seed) for rows in (train, problem.held)])
    clipping = Clipping()
    done = 0
    for row_numbers, block in optics.features(inputs, order, clipping):
        features[row_numbers] = block
        done += len(block)
        progress(done * settings.depth)

    notes = notes + linear_notes + clipping.notes()
    input_range = optics.input_range
    added = None
    if input_range and problem.task == "regression" and len(linear.weights) == inputs.shape[1]:
        input_range = dataclasses.replace(input_range, slopes=linear.weights)
        added = np.asarray(input_range.continuation(inputs))
    if input_range:
        notes += input_range.notes(inputs[problem.held])

    logger.info("Fitting the readout on %d features", optics.stack.width)
    scored = problem.scored(features, added)
    facts = problem.facts(scored, linear_score, inputs.shape[1], notes)
    first = optics.stages[0]
    facts.update({"encoding": optics.encoding, "root": first.root, "reference": optics.reference})
    return Model(
        optics.stages, first.bench, optics.witness, scored.readout, scored.classes, None, None, facts, None, input_range
    )


def _without_optics(frames: Array, problem: Problem, own_rows: int, notes: list[str]) -> Model:
    """``own_rows`` come before those of a test set."""
    if problem.settings.root:
        raise ValueError("the root of measured frames needs their black level: bring them in with `specklekit import`")
    if not problem.settings.assume_still:
        require_unordered(problem.targets[:own_rows])
    scored = problem.scored(evenly_spaced(frames, _pixels_read(frames.shape[1], problem.settings)))
    facts = problem.facts(scored, None, frames.shape[1], notes)
    return Model([], None, None, scored.readout, scored.classes, None, None, facts)


def _fit_recording(
    run: Recording, targets: Any, test: tuple[Recording, Any] | None, settings: FitSettings, seed: int
) -> Model:
    require_frames(run)
    about = run.description
    width = _pixels_read(about.pixels, settings)
    targets, train, held = _split(targets, run.count, test, test[0].count if test else 0, settings, seed)
    witness = Witness.of_recording(run)
    patterns = [_recorded_patterns(run)]
    features = [RecordedFeatures(run, width, bool(settings.root), 1.0, about.black_level)]
    if test:
        other = test[0]
        power = power_in_recording(about, witness, other)
        if _has_simulated_noise(run) and other.series == run.series:
            raise ValueError(f"{other.path} repeats the simulated noise of {run.path}: record it with another --series")
        patterns.append(_recorded_patterns(other))
        features.append(RecordedFeatures(other, width, bool(settings.root), power, about.black_level))

    problem = Problem.of(_joined(patterns), targets, train, held, settings, seed)
    if not settings.assume_still:
        require_safe_order(run, np.arange(run.count), problem.targets[: run.count])
    _, linear_score, notes = problem.linear(_joined(patterns))
    scored = problem.scored(_joined([each.rows for each in features]))
    notes += [note for each in features for note in each.notes()]
    facts = problem.facts(scored, linear_score, about.segments, notes)
    by_heart = _has_simulated_noise(run) and scored.training_score - scored.score > _LEARNT_BY_HEART
    noise = LearntNoise(run.series, run.patterns_crc32) if by_heart else None
    return Model([], about, witness, scored.readout, scored.classes, None, None, facts, learnt_noise=noise)


def _pixels_read(pixels: int, settings: FitSettings) -> int:
    if settings.features and settings.features > pixels:
        raise ValueError(f"{settings.features} features were asked for, but the frames have {pixels} pixels")
    return settings.features or (pixels if pixels <= MAX_FEATURES else USUAL_PIXELS)


def _has_simulated_noise(run: Recording) -> bool:
    return run.description.medium is not None and run.description.bit_depth is not None


def _recorded_patterns(run: Recording) -> LazyRows:
    """Flat, and only those that have a frame."""
    segments = run.description.segments
    return LazyRows((run.count, segments), lambda start, stop: run.patterns[start:stop].reshape(-1, segments))


def _joined(parts: list[LazyRows]) -> Rows:
    """The rows of the training recording, then those of a test recording if there is one."""
    if len(parts) == 1:
        return parts[0]
    first, second = parts

    def read(start: int, stop: int) -> Array:
        past_first = slice(max(0, start - len(first)), max(0, stop - len(first)))
        return np.concatenate([first[start:stop], second[past_first]])

    return LazyRows((len(first) + len(second), *first.shape[1:]), read)
