"""Finding how many frames late a camera is."""

from collections.abc import Callable

import numpy as np

from devices.errors import DeviceError
from optics.rows import Array

BURST = 8
"""Frames taken after each change of pattern. The last two must be fresh, so lags up to 6 can be found."""


def count_stale(burst: Callable[[int], Array]) -> int | None:
    """The most frames that still showed the old pattern after a change, or None if the patterns look alike.

    ``burst(k)`` shows pattern k, 0 or 1, lets it settle, and returns `BURST` frames.
    """
    first, second, third = bursts = [burst(k).reshape(BURST, -1).astype(float) for k in (0, 1, 0)]

    def gap(a: Array, b: Array) -> Array:
        return np.asarray(np.mean((a - b) ** 2, axis=-1))

    noise = float(np.median([gap(frames[1:], frames[:-1]) for frames in bursts]))
    there, back = gap(first[-1], second[-1]), gap(second[-1], third[-1])
    if max(there, back) <= 8 * noise:
        return None
    stale = [gap(new, old[-1]) < gap(new, new[-1]) for old, new in ((first, second), (second, third))]
    lag = int(np.flatnonzero(np.any(stale, axis=0)).max(initial=-1)) + 1
    if lag > BURST - 2 or gap(first[-1], third[-1]) > 0.5 * min(there, back):
        raise DeviceError(
            f"frames do not follow the patterns: the camera is over {BURST - 2} frames late, or the light is unsteady. "
            "Give it a single buffer, or set camera.lag_frames"
        )
    return lag
