"""What several calibrations ask of frames: the stored ones, the repeats among them, and the bad pixels."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from optics.rows import Array, block_rows, blocks


def repeats(recording: Any, most: int = 2**20) -> list[list[int]]:
    """The numbers of a recording's first frames, grouped by their pattern."""
    groups, patterns = defaultdict(list), recording.patterns
    for rows in blocks(min(recording.count, most), block_rows(int(np.prod(patterns.shape[1:])))):
        for number, pattern in enumerate(patterns[rows], rows.start):
            groups[hash(pattern.tobytes())].append(number)
    if not groups:
        raise ValueError(f"{recording.path} holds no frames yet")
    return list(groups.values())


def pick(recording: Any, numbers: Any) -> Array:
    """The frames with these numbers, in the shape of ``numbers``."""
    frames = [recording.frames[int(number)] for number in np.ravel(numbers)]
    return np.reshape(frames, np.shape(numbers) + frames[0].shape)


def hot_pixels(floor: Array, noise: float) -> Array:
    """Those whose lowest level stands out from the noise, and from the exponential tail of any static speckle."""
    excess = floor - np.quantile(floor, 0.05)
    return np.asarray(excess > 30 * max(np.median(excess) - 1.5 * noise, 0) + 10 * noise + 1e-12 * np.abs(floor).max())


def dead_pixels(response: Array) -> Array:
    """Those that respond far less than their eight neighbours."""
    edged = np.pad(response, 1, "reflect" if min(response.shape) > 1 else "edge")
    around = np.median(np.lib.stride_tricks.sliding_window_view(edged, (3, 3)), axis=(2, 3))
    return np.asarray(response < 0.25 * around)


def bad_pixels(light: Array) -> tuple[Array, Array]:
    """(hot, dead) masks from pairs of exposures of many patterns, (patterns, 2, rows, columns), above black."""
    mean, gaps = light.mean(axis=1), np.abs(light[:, 0] - light[:, 1])
    deviations = light - light.mean(axis=0)
    swing = np.sqrt((deviations[:, 0] * deviations[:, 1]).mean(axis=0).clip(0))
    floor, level = mean.min(axis=0), mean.mean(axis=0)
    noise = float(np.take_along_axis(gaps, mean.argmin(axis=0)[None], 0).mean())
    # Static laser light also lifts a pixel's floor, but it interferes. If that were all, the SLM's share of the
    # light would be `own`, and the darkest of the frames would be near `expected`.
    own = level - np.sqrt((level**2 - swing**2).clip(0))
    expected = own * np.exp(np.minimum(level / np.maximum(own, 1e-30) - 1, 50)) / len(light)
    hot = hot_pixels(floor, noise)
    if noise < np.median(own) < 0.75 * np.median(level):
        hot &= (own < 0.35 * np.median(own)) | (floor > 20 * expected)
    clear = np.median(swing) > 3 * np.median(gaps)  # otherwise a weak response could be chance
    return hot, dead_pixels(swing) & ~hot & clear


def pair_noise(first: Array, second: Array) -> tuple[Array, float]:
    """Half the difference of each pair, brought to equal total light, and the laser flicker so removed.

    Flicker scales whole frames, which cannot change the rank, so it must not raise the floor.
    """
    a, b = first.sum(axis=1, dtype=float), second.sum(axis=1, dtype=float)
    lit = (a < 4 * b) & (b < 4 * a)  # otherwise the totals are noise, and say nothing of the laser
    imbalance = np.divide(a - b, a + b, out=np.zeros_like(a), where=lit)
    noise = first / (2 + 2 * imbalance[:, None])
    noise -= second / (2 - 2 * imbalance[:, None])
    if not lit.any():
        return noise, 0.0
    from_pixels = 4 * np.einsum("ij,ij->i", noise, noise)[lit] / (a + b)[lit] ** 2
    return noise, math.sqrt(2 * max(0.0, float(np.mean(imbalance[lit] ** 2 - from_pixels))))
