"""The transmission matrix of a phase SLM, by four-step interferometry in a Hadamard basis.

Every segment is modulated in every frame, so each measurement carries all the light. If no static light serves as
the reference, each half of the SLM is measured against the other.
"""

import math
from typing import NamedTuple

import numpy as np

from calibration.estimate import Estimate, power
from calibration.retrieval.hadamard import is_negative, order_for, transform
from calibration.shots import Shots, misfits
from optics.patterns import random_patterns
from optics.rows import Array, block_rows, blocks, spread

STEPS_RAD = np.arange(4, dtype=np.float32) * np.float32(math.pi / 2)

_FINE_LEVELS = 32  # with more, the nearest levels are close enough to quarter turns
_ENOUGH_STATIC = 0.3  # of the SLM's light. With less, the other half of the SLM is the better reference
_NO_FRINGES = 0.01  # of the usual fringe power: the beam was blocked, or the camera froze
_ROOM_LIGHT_PIXELS = 256  # whose median tells the room light
_LEAST_ROOM_LIGHT = 0.02  # of the level. Less changes no figure
_CLEARLY = 4  # standard errors
_CLOSE_ROOTS = 0.25  # of the level, either side of its half
_TINY = 1e-20


class Fringes(NamedTuple):
    """What the four steps of each pattern give, (patterns, pixels) each."""

    fringe: Array
    """conj(reference) times the stepped field."""
    level: Array
    """The mean of the four."""
    closure: Array
    """Even steps less odd ones: zero, but for noise and wrong steps. Its noise is as large as that of the others."""

    @classmethod
    def of(cls, light: Array) -> Fringes:
        """From the counts of |reference + exp(i step) field|², (4 patterns, pixels)."""
        zero, quarter, half, three_quarters = light.reshape(-1, 4, light.shape[-1]).swapaxes(0, 1)
        fringe = np.empty(zero.shape, np.complex64)
        fringe.real = (zero - half) / 4
        fringe.imag = (three_quarters - quarter) / 4
        even = (zero + half) / 4
        odd = (quarter + three_quarters) / 4
        return cls(fringe, even + odd, even - odd)


class _Part(NamedTuple):
    """The columns of some segments, with the phase of all other light taken as zero."""

    matrix: Array
    error: Array
    rest: Array
    """The amplitude of all other light."""
    room_light: float


def has_quarter_turns(levels: int | None) -> bool:
    """Whether a phase SLM with this many levels can show the four steps."""
    return not levels or levels % 4 == 0 or levels > _FINE_LEVELS


def step_phases(shots: Shots) -> Estimate:
    if shots.segments == 1 or _has_static_light(shots):
        whole = _against_the_rest(shots, slice(0, shots.segments))
        return Estimate(
            matrix=whole.matrix,
            reference=whole.rest.astype(np.complex64),
            background=np.full(shots.pixels, whole.room_light, np.float32),
            error=whole.error,
            method="phase stepping against static light",
        )

    middle = shots.segments // 2
    first = _against_the_rest(shots, slice(0, middle))
    second = _against_the_rest(shots, slice(middle, shots.segments))
    # Each half took its own reference as real. Both know the field of the flat pattern, which aligns them.
    flat_by_first = first.rest + first.matrix.sum(axis=1)
    flat_by_second = second.rest + second.matrix.sum(axis=1)
    turn = np.exp(1j * np.angle(flat_by_first * flat_by_second.conj()))
    aligned = second.matrix * turn[:, None]
    return Estimate(
        matrix=np.hstack([first.matrix, aligned]),
        reference=first.rest - aligned.sum(axis=1),
        background=np.full(shots.pixels, (first.room_light + second.room_light) / 2, np.float32),
        error=np.hstack([first.error, second.error]),
        method="phase stepping of each half against the other",
    )


def _has_static_light(shots: Shots) -> bool:
    """Turning all phases together makes fringes only against static light."""
    patterns = random_patterns(shots.bench, 2)[:, None] + STEPS_RAD[:, None, None]
    seen = Fringes.of(shots.light(patterns))
    static_times_own = power(seen.fringe).mean() - np.square(seen.closure).mean()
    own_squared = np.square(seen.level[0] - seen.level[1]).mean() / 2  # a speckle's variance is its mean squared
    return bool(static_times_own > _ENOUGH_STATIC * own_squared)


def _against_the_rest(shots: Shots, stepped: slice) -> _Part:
    fringe, level, closure = _hadamard_fringes(shots, stepped)
    noise_power = np.einsum("fp,fp->p", closure, closure) / len(closure)
    fringe_power = power(fringe)
    room_light = _room_light(fringe_power, level, noise_power)
    level -= room_light
    rest_power = _rest_power(fringe_power - noise_power, level)

    # Where the reference is dark, its fringes are noise. No row can hold more light than the frames did.
    own_power = np.maximum(level.mean(axis=0) - rest_power, 1e-6 * rest_power)
    least_rest = fringe_power.mean(axis=0) / own_power
    scale = 1 / (len(fringe) * np.sqrt(np.maximum(rest_power, least_rest)))
    transform(fringe.view(np.float32))
    transform(closure)
    count = stepped.stop - stepped.start
    return _Part((fringe[:count] * scale).T, (closure[:count] * scale).T, np.sqrt(rest_power), room_light)


def _hadamard_fringes(shots: Shots, stepped: slice) -> Fringes:
    """For each row of a Hadamard matrix on the stepped segments, with bad frames taken again."""
    columns = np.arange(stepped.stop - stepped.start)
    every_row = np.arange(order_for(len(columns)))
    seen = Fringes(*(np.empty((len(every_row), shots.pixels), kind) for kind in ("complex64", "float32", "float32")))

    def take(rows: Array) -> None:
        patterns = np.zeros((len(rows), 4, shots.segments), np.float32)
        signs_rad = is_negative(rows[:, None], columns) * np.float32(math.pi)
        patterns[:, :, stepped] = signs_rad[:, None] + STEPS_RAD[:, None]
        for whole, part in zip(seen, Fringes.of(shots.light(patterns)), strict=True):
            whole[rows] = part

    for rows in blocks(len(every_row), max(1, block_rows(shots.segments, shots.pixels) // 4)):
        take(every_row[rows])
        shots.progress(f"Stepped {rows.stop:,} of {len(every_row):,} patterns")
    if (bad := _bad_rows(seen)).size:
        take(bad)
        shots.bad_frames += bad.size

    # Wrong steps shift the closure of every row alike. That is no noise, and would pile up in the first column.
    if (count := len(every_row)) > 1:
        seen.closure[:] -= seen.closure.mean(axis=0)
        seen.closure[:] *= math.sqrt(count / (count - 1))
    return seen


def _bad_rows(seen: Fringes) -> Array:
    floats = seen.fringe.view(np.float32)
    fringe_power = np.einsum("fp,fp->f", floats, floats) / seen.fringe.shape[1]
    usual = float(np.median(fringe_power))
    unclosed = misfits(seen.closure - seen.closure.mean(axis=0), usual / 4)
    return np.union1d(unclosed, np.flatnonzero(fringe_power < _NO_FRINGES * usual))


def _room_light(fringe_power: Array, level: Array, noise_power: Array) -> float:
    """The light that interferes with nothing, taken as the same for all pixels.

    level = room light + rest + |fringe|² / rest, so the slope of |fringe|² against the level is the rest's power.
    """
    pixels = spread(np.arange(level.shape[1]), _ROOM_LIGHT_PIXELS)
    usual_level = float(np.abs(level[0]).mean()) + _TINY
    level = level[:, pixels].astype(float) / usual_level
    noise_power = noise_power[pixels].astype(float) / usual_level**2
    fringe_power = fringe_power[:, pixels].astype(float) / usual_level**2 - noise_power

    swing = level - level.mean(axis=0)
    variance = np.square(swing).mean(axis=0) - noise_power
    covariance = (swing * fringe_power).mean(axis=0)
    telling = (variance > noise_power) & (covariance > 0)
    if telling.mean() < 0.5:
        return 0.0
    rest = covariance[telling] / variance[telling]
    each = level.mean(axis=0)[telling] - rest - fringe_power.mean(axis=0)[telling] / rest
    low, typical, high = np.sort(each)[np.array([1, 2, 3]) * len(each) // 4]  # quartiles
    error = (high - low) / math.sqrt(len(each))
    return float(typical * usual_level) if typical > max(_LEAST_ROOM_LIGHT, _CLEARLY * error) else 0.0


def _rest_power(fringe_power: Array, level: Array) -> Array:
    """Solve level = rest + |fringe|² / rest. The means give two roots, and the scatter about them picks one."""
    scale = np.abs(level).mean(axis=0)
    scale = np.maximum(scale, 1e-6 * scale.max() + _TINY)
    level = level / scale
    fringe_power = fringe_power / scale / scale

    half_gap = np.sqrt(np.maximum(0.25 - fringe_power.mean(axis=0), 0))
    low = np.maximum(0.5 - half_gap, 1e-6)
    high = np.minimum(0.5 + half_gap, 1)
    low_misfit, high_misfit = (np.square(level - root - fringe_power / root).mean(axis=0) for root in (low, high))
    rest = np.where(low_misfit < high_misfit, low, high)

    # Roots that lie close together are uncertain, and there the scatter says more: two Gauss-Newton steps.
    for _ in range(2):
        slope = 1 - fringe_power / rest**2
        residual = level - rest - fringe_power / rest
        step = np.einsum("fp,fp->p", residual, slope) / (np.einsum("fp,fp->p", slope, slope) + 1e-6)
        rest = np.where(half_gap < _CLOSE_ROOTS, (rest + step).clip(0.1, 1), rest)
    return np.asarray(rest * scale, np.float32)
