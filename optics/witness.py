"""Knowing a physical medium again. It has no identity to compare, so its frames must tell."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from optics.backend import StoredRun
from optics.bench import Bench
from optics.description import Modulation
from optics.patterns import phasors
from optics.rows import Array, spread

_KEPT_FRAMES = 128  # of a recording: enough pairs to tell a medium by, even from other patterns
_SHOWN_AGAIN = 16  # patterns, each twice: ten seconds on a slow rig
_MOST_PIXELS = 2**14  # that are compared. More would cost memory, and decide nothing
_CLEARLY = 4  # standard errors


@dataclass(frozen=True)
class Likeness:
    """How far later frames agree with a witness. Each figure has its standard error, which is infinite if unknown."""

    medium: float
    """1 on the same medium, and 0 on another."""
    medium_error: float
    power: float
    """The laser's power, over what it was."""
    power_error: float

    def medium_below(self, least: float = 0.5) -> bool:
        """Whether the medium has clearly changed by more than that."""
        return self.medium + _CLEARLY * self.medium_error < least

    def power_off_by(self, share: float) -> bool:
        """Whether the power has clearly changed by more than this share."""
        return abs(self.power - 1) - _CLEARLY * self.power_error > share


class _Figure(NamedTuple):
    value: float
    error: float


_UNKNOWN = _Figure(1.0, math.inf)


@dataclass(frozen=True, eq=False)
class Witness:
    """A few patterns, (n, *input_shape), and their frames, (n, *frame_shape)."""

    patterns: Array
    frames: Array
    modulation: Modulation

    @classmethod
    def take(cls, bench: Bench, patterns: Array, exposure_s: float | None = None) -> Self:
        """Show these patterns now."""
        return cls(patterns, bench.acquire(patterns, exposure_s), bench.modulation)

    @classmethod
    def of_recording(cls, run: StoredRun) -> Self:
        """Frames from all through a recording."""
        numbers = spread(np.arange(run.count), _KEPT_FRAMES)
        patterns = np.concatenate([run.patterns[number : number + 1] for number in numbers])
        return cls(patterns, run.frames[numbers], run.description.modulation)

    def again(self, bench: Bench, exposure_s: float | None = None) -> Witness:
        """Some of the same patterns on the bench as it is now. Each is shown twice, which tells the noise."""
        chosen = spread(self.patterns, _SHOWN_AGAIN)
        return Witness.take(bench, np.concatenate([chosen, chosen]), exposure_s)

    def compare(self, later: Witness, black_level: float, later_black_level: float | None = None) -> Likeness:
        """Frames from `again` are compared one to one. Those of other patterns tell less, by their overlaps."""
        chosen = spread(self.patterns, _SHOWN_AGAIN)
        before = _light(self.frames, black_level)
        now = _light(later.frames, black_level if later_black_level is None else later_black_level)
        if np.array_equal(later.patterns, np.concatenate([chosen, chosen])):
            before = spread(before, _SHOWN_AGAIN)
            power = _power_of_repeats(before, now)
            medium = _medium_of_repeats(before * power.value, *np.split(now, 2))
        else:
            fields_before = self._fields()
            fields_now = later._fields()
            power = _power_by_energy(fields_before, before, fields_now, now)
            medium = _medium_by_overlaps(fields_before, before, fields_now, now)
        return Likeness(*medium, *power)

    def _fields(self) -> Array:
        flat = self.patterns.reshape(len(self.patterns), -1).astype(np.float32)
        return phasors(flat) if self.modulation == "phase" else flat


def _light(frames: Array, black_level: float) -> Array:
    """(n, pixels) counts above black."""
    flat = frames.reshape(len(frames), -1)
    stride = math.ceil(flat.shape[1] / _MOST_PIXELS)
    return np.asarray(np.subtract(flat[:, ::stride], black_level, dtype=float))


def _power_of_repeats(before: Array, twice_now: Array) -> _Figure:
    totals_before = np.tile(before.mean(axis=1), 2)
    totals_now = twice_now.mean(axis=1)
    spread_of_noise = before.std() / math.sqrt(before.size)
    if not totals_before.mean() > _CLEARLY * spread_of_noise:  # the witness itself saw no light
        return _UNKNOWN
    power = totals_now.mean() / totals_before.mean()
    scatter = np.std(totals_now - power * totals_before, ddof=1)
    return _Figure(float(power), float(scatter / math.sqrt(len(before)) / totals_before.mean()))


def _medium_of_repeats(before: Array, first: Array, second: Array) -> _Figure:
    """How the old frames covary with the new, over how the new ones' two exposures do. Neither holds any noise.

    What differs from pattern to pattern is free of the beam's envelope and of hot pixels, which outlast a medium.
    Only where the patterns are too much alike for that is the picture itself taken.
    """
    for detail_of in (_without_mean_picture, _without_mean_level):
        old, one, two = detail_of(before), detail_of(first), detail_of(second)
        speckle = one * two
        rounding = 1e-9 * np.sum(first * first)
        if speckle.sum() > _CLEARLY * _error_of_sum(speckle - speckle.mean(), by_frames=False) + rounding:
            shared = old * (one + two) / 2
            likeness = shared.sum() / speckle.sum()
            error = _error_of_sum(shared - likeness * speckle, by_frames=True) / speckle.sum()
            return _Figure(float(likeness), float(error))
    return _UNKNOWN


def _without_mean_picture(light: Array) -> Array:
    """Each frame loses its own multiple of the mean picture, so that the laser's flicker goes with it."""
    picture = light.mean(axis=0)
    multiples = light @ picture / (picture @ picture or 1.0)
    return np.asarray(light - np.outer(multiples, picture))


def _without_mean_level(light: Array) -> Array:
    return np.asarray(light - light.mean(axis=1, keepdims=True))


def _error_of_sum(residuals: Array, by_frames: bool) -> float:
    """Of (frames, pixels) terms about zero. Those of one pixel hang together, and under flicker those of a frame."""
    by_pixel = np.linalg.norm(residuals.sum(axis=0))
    by_frame = np.linalg.norm(residuals.sum(axis=1)) if by_frames else 0.0
    return float(max(by_pixel, by_frame))


def _power_by_energy(fields_before: Array, before: Array, fields_now: Array, now: Array) -> _Figure:
    """A frame's mean light is a straight line in its pattern's energy. The old line predicts the new frames."""

    def design(fields: Array) -> Array:
        energy = np.square(np.abs(fields), dtype=float).mean(axis=1)
        return np.stack([energy, np.ones(len(energy))], axis=1)

    totals_before = before.mean(axis=1)
    totals_now = now.mean(axis=1)
    if min(len(before), len(now)) < 4:
        return _UNKNOWN
    fit = np.linalg.pinv(design(fields_before), rcond=1e-6)
    predicted = design(fields_now) @ fit @ totals_before
    scatter_before = np.std(totals_before - design(fields_before) @ fit @ totals_before, ddof=2)
    line_error = scatter_before * np.linalg.norm(design(fields_now).mean(axis=0) @ fit)
    energies_differ = not np.allclose(design(fields_now) @ fit @ design(fields_before), design(fields_now), atol=1e-3)
    if energies_differ or not predicted.mean() > _CLEARLY * line_error:  # no line, or no light
        return _UNKNOWN
    power = totals_now.mean() / predicted.mean()
    error_now = np.std(totals_now - power * predicted, ddof=1) / math.sqrt(len(now))
    return _Figure(float(power), float(math.hypot(error_now, power * line_error) / predicted.mean()))


def _medium_by_overlaps(fields_before: Array, before: Array, fields_now: Array, now: Array) -> _Figure:
    """On one medium, two frames correlate as the squared overlap of their fields. On two media they do not."""
    if len(before) < 4:
        return _UNKNOWN
    usual = _overlap_slope(fields_before[0::2], before[0::2], fields_before[1::2], before[1::2])
    found = _overlap_slope(fields_before, before, fields_now, now)
    if not usual.value > _CLEARLY * usual.error:
        return _UNKNOWN
    likeness = found.value / usual.value
    return _Figure(likeness, (found.error + max(likeness, 0.5) * usual.error) / usual.value)


def _overlap_slope(fields_a: Array, light_a: Array, fields_b: Array, light_b: Array) -> _Figure:
    """Of the frames' correlations against their patterns' squared overlaps."""
    overlaps = np.abs(_unit_rows(fields_a) @ _unit_rows(fields_b).conj().T).astype(float) ** 2
    correlations = _unit_rows(_without_mean_level(light_a)) @ _unit_rows(_without_mean_level(light_b)).T
    overlaps -= overlaps.mean(axis=0)
    correlations -= correlations.mean(axis=0)  # the beam's envelope is common to all
    leverage = float(np.sum(overlaps**2))
    if leverage < 1e-9:
        return _Figure(0.0, math.inf)
    slope = float(np.sum(overlaps * correlations)) / leverage
    return _Figure(slope, float(np.std(correlations - slope * overlaps)) / math.sqrt(leverage))


def _unit_rows(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))
