"""Refusing targets that a readout could learn from when their frames were taken.

A medium drifts and a laser fades, so frames carry a clock. If the targets follow the order of exposure, as sorted
labels do, that clock gives them away. Drift that is far too slight for the probes to see is enough. But a frame can
honestly tell no more than its pattern does, so the same patterns through ideal optics are the control.
"""

import functools
import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from optics.backend import StoredRun
from optics.layers.ideal import IdealMedium
from optics.rows import Array, Rows, block_rows, blocks, spread
from optics.validation import checked_patterns
from readout.ridge import left_out_scores
from specklekit.learning.fit.trials import IDEAL_FEATURES, Trial, as_columns
from specklekit.learning.model.light import evenly_spaced

_BY_CHANCE = 1e-4  # that targets in random order seem to follow it, at one size of block
_ROWS = 1500  # that are compared with the control
_MOST_PIXELS = 4096
_MOST_SEGMENTS = 8192
_CLEARLY = 3  # standard errors
_MATTERS = 0.02  # of the targets' variance
_BINS = 10  # of a quantity, within each of which the time is looked for
_PROBE_ERRORS = 5  # standard errors, by which two probes must differ
_PROBE_FADING = 0.05  # share of the light, beyond what the laser's flicker explains


def require_safe_order(run: StoredRun, numbers: Array, targets: Array) -> None:
    """Refuse unless the frames with these ``numbers`` can tell their ``targets`` only through their patterns."""
    if run.description.still:
        return
    turns = np.argsort(run.order)[numbers]
    in_time = np.argsort(turns)
    if not follow_their_order(targets[in_time]):
        return
    chosen = spread(in_time, _ROWS)
    evidence = _probes_moved(run) or _clock_in_frames(run, numbers[chosen], targets[chosen])
    if evidence:
        raise ValueError(
            f"the targets follow the order in which {run.path} was exposed, and {evidence}, so a score could come from "
            "drift or fading: record the patterns in random order (`specklekit acquire --shuffle`), or give "
            "--assume-still if you know that the bench held still"
        )


def require_safe_replay(run: StoredRun, patterns: Rows, targets: Array) -> None:
    """The same for a replay, which answers each pattern with a frame of the recording, whenever it is asked."""
    if run.description.still:
        return
    stored: dict[bytes, list[int]] = defaultdict(list)
    for number, key in zip(range(run.count), _keys(run, run.patterns), strict=False):
        stored[key].append(number)
    unused = {key: iter(numbers) for key, numbers in stored.items()}
    numbers = np.array([next(unused[key], -1) if key in unused else -1 for key in _keys(run, patterns)])
    if (numbers >= 0).all():  # else the replay will say what it lacks
        require_safe_order(run, numbers, targets)


def require_unordered(targets: Array) -> None:
    """For frames that come without their patterns, where nothing can show that the bench held still."""
    if follow_their_order(targets):
        raise ValueError(
            "the targets follow the order of the frames, so a score could come from drift or fading: give the patterns "
            "too (`specklekit import`), or give --assume-still if you know that the bench held still"
        )


def follow_their_order(targets: Array) -> bool:
    """Whether blocks of neighbouring targets, of any one size, differ from each other by more than chance."""
    columns = as_columns(targets)
    if len(np.unique(columns[:, 0])) > 2:  # quantities go by rank, so that an outlier counts as one row
        columns = as_columns(np.column_stack([_ranks(column) for column in columns.T]))
    covariance = columns.T @ columns / len(columns)
    variance = np.trace(covariance)
    if not variance:
        return False
    independent_columns = variance**2 / np.square(covariance).sum()
    for size in 2 ** np.arange(1, int(math.log2(len(columns)))):
        count = len(columns) // size
        means = columns[: count * size].reshape(count, size, -1).mean(axis=1)
        chi_squared = size * np.square(means).sum() / variance * independent_columns
        if special.chdtrc(count * independent_columns, chi_squared) < _BY_CHANCE:
            return True
    return False


def _ranks(values: Array) -> Array:
    """From 0 to 1. Equal values share one."""
    ordered = np.sort(values)
    return np.asarray(np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / (2 * len(values))


def _keys(run: StoredRun, patterns: Rows) -> Iterator[bytes]:
    about = run.description
    for rows in blocks(patterns.shape[0], block_rows(about.segments)):
        for pattern in checked_patterns(patterns[rows], about.input_shape, about.modulation):
            yield hashlib.blake2b((pattern + 0).tobytes(), digest_size=16).digest()  # adding 0 makes -0.0 into 0.0


def _probes_moved(run: StoredRun) -> str | None:
    """Whether the first and the last pair of probes differ by more than the two frames of a pair do."""
    if len(run.probed) < 2:
        return None
    pairs = np.stack([run.probes[0], run.probes[-1]]).reshape(2, 2, -1) - np.float64(run.description.black_level)
    levels = pairs.mean(axis=2, keepdims=True)
    if not levels.min() > _PROBE_ERRORS * pairs.std() / math.sqrt(pairs.shape[2]):  # too dark to tell
        return None
    first, last = pairs / levels
    change = (first[0] - last[0]) * (first[1] - last[1])  # noise drops out of a product of separate exposures
    moved = change.mean() > _PROBE_ERRORS * change.std() / math.sqrt(change.size)
    flicker = np.ptp(levels, axis=1).mean() / levels.mean()
    fading = abs(levels[1].mean() / levels[0].mean() - 1)
    faded = fading > _PROBE_FADING + _PROBE_ERRORS * flicker
    return "its probes show that the bench changed" if moved or faded else None


def _clock_in_frames(run: StoredRun, numbers: Array, targets: Array) -> str | None:
    """What speaks for a clock in these frames, which are in the order of their exposure."""
    frames = np.concatenate([evenly_spaced(run.frames[number : number + 1], _MOST_PIXELS) for number in numbers])
    columns = as_columns(targets)
    controls = _controls(run, numbers, columns, frames.shape[1])

    by_chance = np.square(columns).sum(axis=1)
    by_frames = _errors(frames, columns)
    by_controls = (_errors(control(), columns) for control in controls)
    accounted_for = (
        _clearly_less(errors, by_chance, by_chance) and not _clearly_less(by_frames, errors, by_chance)
        for errors in by_controls
    )
    if not any(accounted_for):
        return "its patterns do not account for what its frames tell of them"

    # Drift may also add to an honest score. It then tells the early rows of one class from the late ones.
    time = _time_within_groups(targets, columns)
    by_chance = np.square(time).sum(axis=1)
    by_frames = _errors(frames, time)
    if not _clearly_less(by_frames, by_chance, by_chance):
        return None
    if all(_clearly_less(by_frames, _errors(control(), time), by_chance) for control in controls):
        return "its frames tell the time better than its patterns do"
    return None


def _controls(run: StoredRun, numbers: Array, columns: Array, pixels: int) -> list[Callable[[], Array]]:
    """Features of the patterns with no clock in them, the cheapest first. Each is made when it is needed."""
    patterns = np.concatenate([evenly_spaced(run.patterns[number : number + 1], _MOST_SEGMENTS) for number in numbers])
    modulation = run.description.modulation

    @functools.cache
    def intensities() -> Array:
        medium = IdealMedium(patterns.shape[1], max(pixels, IDEAL_FEATURES), modulation=modulation)
        return medium.exact_intensity(patterns)

    @functools.cache
    def with_a_reference() -> Array:  # unmodulated light on the bench may act as one
        fields = np.hstack([np.cos(patterns), np.sin(patterns)]) if modulation == "phase" else patterns
        return Trial(fields, columns, seed=0).best_features()

    return [intensities, lambda: np.sqrt(intensities()), with_a_reference]


def _errors(features: Array, columns: Array) -> Array:
    return np.asarray(np.square(left_out_scores(features, columns) - columns).sum(axis=1))


def _clearly_less(errors: Array, other_errors: Array, by_chance: Array) -> bool:
    gains = other_errors - errors
    standard_error = gains.std() / math.sqrt(len(gains))
    return bool(gains.mean() > max(_CLEARLY * standard_error, _MATTERS * by_chance.mean()))


def _time_within_groups(targets: Array, columns: Array) -> Array:
    """(n, 1): each row's turn, less the mean turn of the rows with a like target."""
    are_classes = len(np.unique(columns[:, 0])) <= 2 and targets.ndim == 1
    likeness = targets if are_classes else np.floor(_BINS * _ranks(columns[:, 0]))
    _, groups, sizes = np.unique(likeness, return_inverse=True, return_counts=True)
    turns = np.arange(len(targets), dtype=float)
    mean_turns = np.bincount(groups, turns) / sizes
    return np.asarray(turns - mean_turns[groups])[:, None]
