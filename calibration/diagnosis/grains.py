"""How far apart pixels must be to see different grains."""

from typing import NamedTuple

import numpy as np

from calibration.diagnosis.mismatch import TINY
from optics.description import Pair
from optics.rows import Array

_UNRELATED = 0.1  # the correlation below which two pixels count as independent


class Grains(NamedTuple):
    stride: Pair
    """The steps down and across between pixels that are nearly independent."""
    neighbour_correlation: float
    area_px: float
    """Pixels for each independent one."""


def measure_grains(first: Array, second: Array) -> Grains:
    """From two exposures of several patterns, each (patterns, rows, columns), with zeros at the bad pixels.

    Static light and each frame's overall brightness would tie all the pixels together, so both are taken out.
    """
    first = _speckle_alone(first)
    second = _speckle_alone(second)
    variance = float(np.mean(first * second))
    noise = float(np.mean((first - second) ** 2)) / 2
    if variance <= 10 * noise / np.sqrt(first.size) + TINY:
        return Grains((1, 1), 0.0, 1.0)
    down = _correlations(first, second, variance)
    across = _correlations(first.swapaxes(1, 2), second.swapaxes(1, 2), variance)
    return Grains((len(down), len(across)), (down[0] + across[0]) / 2, _extent(down) * _extent(across))


def _extent(correlations: list[float]) -> float:
    """The sum over both sides of the peak. Unlike a stride, it does not jump by chance."""
    return 1 + 2 * sum(max(each, 0.0) for each in correlations)


def _speckle_alone(frames: Array) -> Array:
    changes = frames - frames.mean(axis=0)
    brightness = changes.mean(axis=(1, 2), dtype=float)
    follows = np.tensordot(brightness / (brightness @ brightness + TINY), changes, 1)
    return np.asarray(changes - brightness[:, None, None] * follows, np.float32)


def _correlations(first: Array, second: Array, variance: float) -> list[float]:
    """At shifts of 1, 2, ... rows, up to the first that is unrelated."""
    correlations = []
    for shift in range(1, first.shape[1] // 2 + 1):
        correlations.append(float(np.mean(first[:, shift:] * second[:, :-shift])) / variance)
        if correlations[-1] < _UNRELATED:
            break
    return correlations or [0.0]
