"""What several calibrations ask of frames: the repeats in a recording, and the noise between two exposures."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike

from calibration.diagnosis.shots import pattern_keys
from optics.backend import StoredRun
from optics.rows import Array

_MOST_FRAMES = 2**20
_BOTH_LIT = 4  # if one total is more times the other than this, they are noise, and say nothing of the laser


def repeats(recording: StoredRun, most: int = _MOST_FRAMES) -> list[list[int]]:
    """The numbers of a recording's first frames, grouped by their pattern."""
    if not recording.count:
        raise ValueError(f"{recording.path} holds no frames yet")
    groups = defaultdict(list)
    keys = pattern_keys(recording.patterns, min(recording.count, most), recording.description)
    for number, key in enumerate(keys):
        groups[key].append(number)
    return list(groups.values())


def pick(recording: StoredRun, numbers: ArrayLike) -> Array:
    """The frames with these numbers, in the shape of ``numbers``."""
    frames = [recording.frames[int(number)] for number in np.ravel(numbers)]
    return np.reshape(frames, np.shape(numbers) + frames[0].shape)


def pair_noise(first: Array, second: Array) -> tuple[Array, float]:
    """Half the difference of each pair of rows, brought to equal total light, and the rms flicker so removed."""
    first_total = first.sum(axis=1, dtype=float)
    second_total = second.sum(axis=1, dtype=float)
    total = first_total + second_total
    lit = (first_total < _BOTH_LIT * second_total) & (second_total < _BOTH_LIT * first_total)
    imbalance = np.divide(first_total - second_total, total, out=np.zeros_like(total), where=lit)
    noise = first / (2 + 2 * imbalance[:, None])
    noise -= second / (2 - 2 * imbalance[:, None])
    if not lit.any():
        return noise, 0.0

    from_pixels = 4 * np.einsum("ij,ij->i", noise, noise)[lit] / total[lit] ** 2
    imbalance_variance = max(0.0, float(np.mean(imbalance[lit] ** 2 - from_pixels)))
    return noise, math.sqrt(2 * imbalance_variance)
