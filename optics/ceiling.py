"""The count at which a sensor really clips, which is often below the one that its driver states.

The brightest values of speckle thin out towards the top. Clipping piles them up instead, so a ceiling is a heap.
"""

import math

import numpy as np

from optics.rows import Array

_LOWEST_CEILING = 200  # counts: an 8-bit camera that is said to have 16 bits still lies above this
_LOWEST_SHARE = 0.25  # of the stated saturation, for cameras with fewer counts than that
_LEAST_SPAN = 8  # counts: within fewer, dark noise ties at its top value too
_TIES_OVER_NEXT = 4  # a hard ceiling holds this many times the pixels of any of the next values below it
_BAND = 0.08  # of the span: the width of the heap where each pixel clips at a count of its own
_STRAY_SHARE = 0.005  # of the pixels may lie above the heap, because they are stuck or hold a time stamp


def find_ceiling(frames: Array, stated: float | None) -> float | None:
    """The count at or above which these frames have clipped, or ``stated`` if they show no lower ceiling.

    ``frames`` is (n, ...) in counts. Only a ceiling that about six pixels have reached can be seen.
    """
    if not frames.size:
        return stated
    peaks = np.sort(frames.max(axis=0), axis=None).astype(float)
    darkest = float(frames.min())
    lowest = 0.0 if stated is None else min(_LOWEST_CEILING, _LOWEST_SHARE * stated)
    for strays in (0, 4 + int(_STRAY_SHARE * len(peaks))):
        heap = _heap(peaks[: max(1, len(peaks) - strays)], darkest, strays)
        if heap is not None and heap > lowest:
            return heap if stated is None else min(heap, stated)
    return stated


def _heap(peaks: Array, darkest: float, strays: int) -> float | None:
    """The lower edge of a heap at the top of the sorted ``peaks``. It must outnumber the strays above it."""
    top = float(peaks[-1])
    span = top - darkest
    if 0 < span < _LEAST_SPAN:
        return None
    counts = np.unique(peaks, return_counts=True)[1]
    if counts[-1] >= _TIES_OVER_NEXT * counts[-4:-1].max(initial=1) + 2 * (1 + strays):
        return top

    band = peaks[peaks > top - _BAND * span]
    next_band = np.count_nonzero(peaks > top - 2 * _BAND * span) - len(band)
    by_chance = 2 * next_band + 8 * math.sqrt(next_band + 1)
    if len(band) > by_chance + 2 * strays:
        return float(np.quantile(band, 0.01))
    return None
