"""Finding the damaged and the spoiled frames of a stored recording.

Nothing can be taken again here to settle a doubt, as the guard does. So the limits are wider than the guard's, and
a dim frame is excused if its own segments are dim all through the run.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from devices.recording.brightness import CLEARLY, Clipping, group_of
from devices.recording.defects import Fault, Screen
from devices.recording.layout import checksums, patterns_crc32
from devices.recording.probes import PAIR, Numbers, probe_pattern, take
from devices.recording.reader import Recording
from optics.rows import Array, block_rows, blocks
from optics.witness import Witness

_SPOILED_BELOW = 0.65  # of the light in the run's best stretch. The guard stops before that
_MOVED_BELOW = 0.8  # the correlation of a probe with the first
_STRETCH = 16  # frames, whose median a single odd one cannot move
_BRIGHT_QUANTILE = 0.95  # of a group's frames, so that a laser that died early still sets the norm
_BEYOND_SCATTER = 7  # standard deviations, which a million frames do not reach by chance
_MOST_ZONES = 256  # of the SLM, each with a brightness of its own
_FRAMES_A_ZONE = 6  # with fewer, the fit would explain a dark frame away
_LEAST_FITTED = 0.25  # of the group's bright frames. Below it, the fit's own error is as large as a fault
_REFITS = 3
_MAD_OF_A_STEP = 0.954  # the median step between two independent normal values, in standard deviations
_DARK_TEST_FRAMES = 16  # light that so many frames together do not show is none
_NATURAL_SHARE = 0.9  # a row that is odd in so many of the frames is the sensor's nature


@dataclass(frozen=True, eq=False)
class Spoiled:
    """Frames that are stored whole, but do not show what their patterns should have given."""

    culprit: str
    """It is "light", "camera" or "medium"."""
    cause: str
    frames: Numbers = field(repr=False)


@dataclass(frozen=True, eq=False)
class Inspection:
    damaged: Numbers
    """The frames that fail their checksum."""
    damaged_probes: Numbers
    """The frames that have a damaged probe before them."""
    patterns_hold: bool
    spoiled: list[Spoiled]
    mean_level: float | None
    """Counts above black. None if there is no whole frame."""
    clipping: Clipping


def is_on_purpose(run: Recording) -> bool:
    """Whether darkness and drift were asked for: by an option, or by a simulator's set-up."""
    about = run.description
    return run.on_purpose or (about.medium is not None and not about.still)


@dataclass(frozen=True, eq=False)
class _Survey:
    """One value for each whole frame, in the order of exposure."""

    rows: Numbers
    energy: Array
    level: Array
    error: Array
    faults: NDArray[np.int8]


def inspect(run: Recording) -> Inspection:
    """Read every frame once, in flat memory but for a few numbers a frame."""
    screen = Screen(run.description, repeatable=True)
    survey, odd_rows, clipping = _survey(run, screen)
    natural_rows = odd_rows > _NATURAL_SHARE * len(survey.rows)
    if natural_rows.any() and not natural_rows.all():
        screen = Screen(run.description, repeatable=True)
        screen.ignored_rows = natural_rows
        survey, _, clipping = _survey(run, screen)

    spoiled = [
        Spoiled("camera", Fault(fault).cause, survey.rows[survey.faults == fault])
        for fault in np.unique(survey.faults[survey.faults != Fault.NONE])
    ]
    damaged_probes = run.damaged_probes()
    spoiled += _lost_light(run, survey)
    spoiled += _moved_medium(run, damaged_probes)
    return Inspection(
        damaged=np.setdiff1d(run.schedule.rows(0, run.exposed), survey.rows),
        damaged_probes=damaged_probes,
        patterns_hold=_patterns_hold(run),
        spoiled=spoiled,
        mean_level=float(survey.level.mean()) if len(survey.rows) else None,
        clipping=clipping,
    )


def _patterns_hold(run: Recording) -> bool:
    try:
        return patterns_crc32(run.patterns, run.description) == run.patterns_crc32
    except ValueError:  # they hold what no SLM shows
        return False


def _in_blocks(run: Recording, count: int) -> Iterator[slice]:
    return blocks(count, block_rows(run.description.pixels, run.description.segments))


def _survey(run: Recording, screen: Screen) -> tuple[_Survey, Array, Clipping]:
    """Also how often each row of the sensor was odd, and the clipping."""
    about = run.description
    clipping = Clipping(about)
    odd_rows = np.zeros(about.frame_shape[0], np.int64)
    stored_checksums = run.stored("crc32")[:]
    parts = [(np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0), np.empty(0, np.int8))]
    for places in _in_blocks(run, run.exposed):
        rows = run.schedule.rows(places.start, places.stop)
        frames = take(run.stored("frames"), rows)
        patterns = take(run.patterns, rows)
        is_whole = checksums(frames) == stored_checksums[rows]
        if not is_whole.all():
            rows, patterns, frames = rows[is_whole], patterns[is_whole], frames[is_whole]
        figures = screen.look(patterns, frames)
        clipping.count(frames)
        odd_rows += figures.bad_rows.sum(axis=0)
        parts.append((rows, figures.energy, figures.level, figures.error, figures.faults))
    return _Survey(*map(np.concatenate, zip(*parts, strict=True))), odd_rows, clipping


def _lost_light(run: Recording, survey: _Survey) -> list[Spoiled]:
    is_lit = (survey.faults == Fault.NONE) & (survey.energy > 0)
    rows = survey.rows[is_lit]
    level = survey.level[is_lit]
    error = survey.error[is_lit]
    if not rows.size:
        return []
    if abs(level.mean()) <= CLEARLY * error.mean() / math.sqrt(min(len(rows), _DARK_TEST_FRAMES)):
        is_simulated = run.description.medium is not None
        return [] if is_simulated else [Spoiled("light", "no light reached the camera", rows)]

    is_dim = level + CLEARLY * error < _SPOILED_BELOW * _bright_for_its_group(survey.energy[is_lit], level)
    if is_dim.any():
        expected = _fitted_level(run, rows, level, np.ones(len(rows), bool))
        is_dim &= _falls_short(level, error, expected)
        is_dim &= expected > _LEAST_FITTED * _bright_for_its_group(survey.energy[is_lit], expected)
    if not is_dim.any():
        return []
    for _ in range(_REFITS):  # the spoiled frames have bent the fit, which hides some of their kind
        is_dim |= _falls_short(level, error, _fitted_level(run, rows, level, ~is_dim))
    are_zeros = not np.any(level[is_dim] + run.description.black_level)  # with no black level, either gives those
    cause = f"the light was lost, or {Fault.ZEROS.cause}" if are_zeros else "the light was lost or had faded"
    return [Spoiled("light", cause, rows[is_dim])]


def _bright_for_its_group(energy: Array, level: Array) -> Array:
    groups = group_of(energy)
    bright = np.zeros(groups.max() + 1)
    for group in np.unique(groups):
        bright[group] = np.quantile(level[groups == group], _BRIGHT_QUANTILE)
    return np.asarray(bright[groups])


def _fitted_level(run: Recording, rows: Numbers, level: Array, trusted: NDArray[np.bool_]) -> Array:
    """What each frame's level should be, by least squares on the light in zones of the SLM. A beam is seldom even."""
    about = run.description
    zones = min(about.segments, _MOST_ZONES, max(1, int(trusted.sum()) // _FRAMES_A_ZONE))
    zone_starts = np.arange(zones) * about.segments // zones

    def design(part: slice) -> Array:
        patterns = take(run.patterns, rows[part]).reshape(-1, about.segments)
        light = np.ones(patterns.shape, np.float32) if about.modulation == "phase" else np.square(patterns)
        return np.column_stack([np.add.reduceat(light, zone_starts, axis=1, dtype=float), np.ones(len(light))])

    gram = np.zeros((zones + 1, zones + 1))
    moments = np.zeros(zones + 1)
    for part in _in_blocks(run, len(rows)):
        block = design(part) * trusted[part, None]
        gram += block.T @ block
        moments += block.T @ level[part]
    weights = np.linalg.lstsq(gram, moments, rcond=1e-10)[0]
    return np.concatenate([design(part) @ weights for part in _in_blocks(run, len(rows))])


def _falls_short(level: Array, error: Array, expected: Array) -> NDArray[np.bool_]:
    """Which frames lie far below the run's best stretch, and further than its flicker explains."""
    is_short = np.zeros(len(level), bool)
    telling = np.flatnonzero(expected > CLEARLY * error)
    if len(telling) < 2:
        return is_short
    share = level[telling] / expected[telling]
    at_most = share + CLEARLY * error[telling] / expected[telling]

    stretches = np.array_split(share, max(1, len(share) // _STRETCH))
    medians = np.array([np.median(stretch) for stretch in stretches])
    own_stretch = np.repeat(medians, [len(stretch) for stretch in stretches])
    best = np.quantile(medians, _BRIGHT_QUANTILE)
    if best <= 0:
        return is_short
    steps = np.abs(np.diff(share, prepend=share[1]))
    scatter = np.median(steps[own_stretch >= _SPOILED_BELOW * best]) / _MAD_OF_A_STEP
    scatter_of_a_stretch = 2 * scatter / math.sqrt(_STRETCH)  # a median's own, and as much again for the best one's
    beyond_flicker = best - share > _BEYOND_SCATTER * scatter
    beyond_flicker |= best - own_stretch > _BEYOND_SCATTER * scatter_of_a_stretch
    is_short[telling] = (at_most < _SPOILED_BELOW * best) & beyond_flicker
    return is_short


def _moved_medium(run: Recording, damaged_probes: Numbers) -> list[Spoiled]:
    """The frames on both sides of each probe that is unlike the first."""
    places = run.schedule.probed[run.schedule.probed < run.exposed]
    whole = np.flatnonzero(~np.isin(run.schedule.rows_at(places), damaged_probes))
    if len(whole) < 2:
        return []
    about = run.description
    probes = run.stored("probes")
    twice = np.stack([probe_pattern(run.patterns)] * PAIR)
    first = Witness(twice[:1], probes[PAIR * whole[0] : PAIR * whole[0] + 1], about.modulation)
    edges = [*places[whole], run.exposed]
    in_doubt = np.zeros(run.exposed, bool)
    for index, number in enumerate(whole[1:], 1):
        pair = Witness(twice, probes[PAIR * number : PAIR * (number + 1)], about.modulation)
        likeness = first.compare(pair, about.black_level)
        if likeness.medium_below(_MOVED_BELOW) and not likeness.power_off_by(1 - _SPOILED_BELOW):
            in_doubt[edges[index - 1] : edges[index + 1]] = True
    rows = run.schedule.rows_at(np.flatnonzero(in_doubt))
    return [Spoiled("medium", "the medium moved", rows)] if rows.size else []
