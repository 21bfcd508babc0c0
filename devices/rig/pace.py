"""Finding how fast a camera can be triggered, from the pulses that it ignores."""

import math

TELLING_LOAD = 8
"""The fewest pictures from which a busy camera can be told from bad luck."""

_BUSY_SHARE = 0.6  # a camera that is still busy at the next pulse takes every second one at most
_MOST_SLOWING = 8  # in one step
_MOST_READOUT_S = 0.5  # a camera that misses pulses which are this much further apart is not busy, but faulty
_WORTH_A_TRY = 32  # pictures. In shorter loads, a failed try at a faster pace costs more than it can gain
_CLOSE_ENOUGH = 1.05


class Pace:
    """The time between pulses at one exposure. It starts at what the devices state.

    If the camera turns out too slow for that, the period grows until it is safe, and is then narrowed by bisection.
    """

    def __init__(self, stated_s: float) -> None:
        self.safe_s = stated_s
        self._longest_s = stated_s + _MOST_READOUT_S
        self._too_short_s = stated_s
        self._was_busy = False

    def period_s(self, pictures: int) -> float:
        if pictures >= _WORTH_A_TRY and self.safe_s > _CLOSE_ENOUGH * self._too_short_s:
            return math.sqrt(self.safe_s * self._too_short_s)
        return self.safe_s

    def learn(self, period_s: float, pictures: int, frames: int) -> bool:
        """Take note of a load, and say whether the pace is to blame for frames that it lacks."""
        if pictures < TELLING_LOAD or not frames:
            return False
        busy = frames <= _BUSY_SHARE * pictures and period_s < self._longest_s
        if not busy:
            self.safe_s = period_s
        elif period_s < self.safe_s:
            self._too_short_s = period_s
        elif self._was_busy:  # once may be a stall of the computer
            self._too_short_s = period_s
            slowing = min(math.ceil(pictures / frames), _MOST_SLOWING)
            self.safe_s = min(slowing * period_s, self._longest_s)
        self._was_busy = busy
        return busy
