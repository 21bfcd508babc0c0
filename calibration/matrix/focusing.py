"""The pattern that focuses on given pixels."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibration.estimate import fields, power
from optics.description import Modulation
from optics.patterns import level_index
from optics.rows import Array

_STARTS = 128  # phases of the foci that are tried
_BALANCING_STEPS = 60
_BALANCING_GAIN = 0.15  # how hard each step pulls a focus towards its share. More makes a mask swing to and fro
_TINY = 1e-30


class Targets(NamedTuple):
    """Pixels to focus on: their rows of the matrix, and their shares of the light, which sum to 1."""

    numbers: Array
    shares: Array

    @classmethod
    def of(cls, pixel: ArrayLike, weights: ArrayLike | None, frame_shape: tuple[int, int]) -> Targets:
        numbers = _pixel_numbers(pixel, frame_shape)
        if len(np.unique(numbers)) < len(numbers):
            raise ValueError("a pixel is named twice: name it once, with a larger weight")
        given = np.ones(len(numbers)) if weights is None else np.atleast_1d(weights)
        if given.shape != numbers.shape:
            raise ValueError(f"{len(numbers)} pixels need as many weights, not {given.size}")
        if given.dtype.kind not in "iuf" or not (np.isfinite(given) & (given > 0)).all():
            raise ValueError(f"weights must be numbers above 0, not {given.tolist()}")
        relative = given / given.max()
        return cls(numbers, relative / relative.sum())


def _pixel_numbers(pixel: ArrayLike, frame_shape: tuple[int, int]) -> Array:
    try:
        places = np.asarray(pixel)
        if places.ndim == 0:
            return np.atleast_1d(np.ravel_multi_index((places,), (math.prod(frame_shape),)))
        rows, columns = np.atleast_2d(places).T
        if rows.ndim == 1 and rows.size:
            return np.asarray(np.ravel_multi_index((rows, columns), frame_shape))
    except ValueError, TypeError:
        pass
    raise ValueError(f"the pixel {pixel!r} is not in a frame of {frame_shape}: give (row, column), or a list of those")


def focusing_pattern(rows: Array, static: Array, shares: Array, modulation: Modulation, levels: int | None) -> Array:
    """``rows`` is (foci, segments), and ``static`` each focus's static field. Returns (segments,).

    Given the phase that each focus should have, the best pattern follows from the conjugated rows. Those phases
    are free, so several are tried. Then the weighted Gerchberg-Saxton method brings each focus to its share.
    """
    norms = np.maximum(np.linalg.norm(rows, axis=1), _TINY)
    unit_rows = rows / norms[:, None]
    pull = np.sqrt(shares) * norms.min() / norms  # a dim pixel needs more of the SLM

    def attempt(wanted: Array) -> tuple[Array, Array]:
        """For each row of wanted fields at the foci: the pattern, and the fields that it gives."""
        patterns = _nearest_patterns(wanted @ unit_rows.conj(), modulation, levels)
        return patterns, fields(patterns, modulation) @ rows.T + static

    def merit(reached: Array) -> Array:
        return np.asarray((power(reached) / shares).min(axis=-1))

    offsets_rad = np.random.default_rng(0).uniform(0, math.tau, (_STARTS, len(rows)))
    offsets_rad[:, 0] = np.linspace(0, math.tau, _STARTS, endpoint=False)
    offsets_rad[0] = 0  # in phase with the static light
    continuous_single = len(rows) == 1 and modulation == "phase" and not levels  # then the first start is the best
    starts = pull * np.exp(1j * (np.angle(static) + offsets_rad[: 1 if continuous_single else None]))
    patterns, reached = attempt(starts)
    first = int(merit(reached).argmax())
    best = patterns[first]
    best_merit = merit(reached[first])

    latest = reached[first]
    for _ in range(_BALANCING_STEPS if len(rows) > 1 else 0):
        surplus = (power(latest) + _TINY) / shares
        pull = pull * (surplus.mean() / surplus).clip(0.1, 10) ** _BALANCING_GAIN
        pull /= pull.max()
        (pattern,), (latest,) = attempt((pull * np.exp(1j * np.angle(latest)))[None])
        if merit(latest) > best_merit:
            best = pattern
            best_merit = merit(latest)
    return np.asarray(best)


def _nearest_patterns(ideal: Array, modulation: Modulation, levels: int | None) -> Array:
    """What the SLM can show that overlaps most with these complex fields."""
    if modulation != "phase":
        return np.asarray(ideal.real > 0, np.uint8)
    phases = np.angle(ideal) % math.tau
    if levels:
        phases = level_index(phases, "phase", levels) * (math.tau / levels)
    return np.asarray(phases, np.float32)
