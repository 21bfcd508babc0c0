"""Finding how many frames late a camera is.

A *burst* is `BURST` frames of one pattern, taken straight after it replaced another.
"""

from collections.abc import Callable

import numpy as np

from devices.errors import DeviceError
from optics.rows import Array

MOST_LAG = 6
BURST = MOST_LAG + 2
"""The last two frames must be fresh."""

_CLEARLY = 8  # times the noise, by which the frames of two patterns must differ
_ROUNDING = 1 / 6  # counts², between two rounded values. Very dim frames can repeat exactly, and show no noise
_TRIES = 3  # one spoiled frame can make the bursts disagree


def measure_lag(burst_of: Callable[[int], Array]) -> int | None:
    """The most frames that still showed the old pattern after a change, or None if the patterns look alike.

    ``burst_of(k)`` shows pattern k, which is 0 or 1, and returns its burst.
    """
    for _ in range(_TRIES):
        first, second, third = (burst_of(which) for which in (0, 1, 0))
        if not (differ(first, second) or differ(second, third)):
            return None
        lag = max(_stale_frames(first, second), _stale_frames(second, third))
        change = min(_gap(first[-1], second[-1]), _gap(second[-1], third[-1]))
        came_back = _gap(first[-1], third[-1]) < change / 2
        if came_back and lag <= MOST_LAG:
            return lag
    raise DeviceError(
        f"frames do not follow the patterns: the camera is over {MOST_LAG} frames late, or the light is unsteady. "
        "Give it a single buffer, or set camera.lag_frames"
    )


def differ(earlier: Array, later: Array) -> bool:
    """Whether two bursts end on frames that differ by clearly more than the noise of the noisier one."""
    noise = max(_noise(earlier), _noise(later))
    return bool(_gap(earlier[-1], later[-1]) > _CLEARLY * noise)


def _gap(a: Array, b: Array) -> Array:
    """The mean square difference between frames."""
    return np.asarray(np.mean(np.subtract(a, b, dtype=float) ** 2, axis=(-2, -1)))


def _noise(burst: Array) -> float:
    """The median passes over the one step from the old pattern to the new."""
    return max(float(np.median(_gap(burst[1:], burst[:-1]))), _ROUNDING)


def _stale_frames(old: Array, new: Array) -> int:
    is_stale = _gap(new, old[-1]) < _gap(new, new[-1])
    return int(np.flatnonzero(is_stale).max(initial=-1)) + 1
