"""How long a panel takes to change, as the worst of many trials.

One trial is not enough. A monitor changes at its next refresh, so the same wait is sometimes enough and sometimes not.
"""

import time
from collections.abc import Sequence

import numpy as np

from devices.rig.timing import Controls
from optics.patterns import random_patterns
from optics.rows import Array

_TRIALS = 24  # of two changes each. A wait that is too short for one change in ten passes them once in 150 times
_REFRESH_S = 1 / 50  # trials begin at random moments within this, the slowest refresh of a monitor
_SETTLED_S = 1.0
_REFERENCE_FRAMES = 6
_LEFT_OVER = 0.03  # the share of the old pattern that a settled frame may still hold
_SIGMAS = 5  # of noise on top of that, so that none of the trials fails by chance


class SettlingTrials:
    """Switches between two patterns, and measures how much of the old one is left in each frame.

    It changes the rig's ``settle_s``, which the caller restores.
    """

    def __init__(self, rig: Controls) -> None:
        self._rig = rig
        self._pair = random_patterns(rig, 2, seed=1)
        if rig.modulation != "phase":
            self._pair[0] = 1 - self._pair[1]  # so that every segment changes
        self._moments = np.random.default_rng(0)

        references = np.stack([self._settled_frames(pattern) for pattern in self._pair])
        self._settled = references.mean(axis=1)
        self._change = self._settled[1] - self._settled[0]
        variance = references.var(axis=1, ddof=1).max(axis=0)
        self.can_tell = bool(np.sum(self._change**2) > np.sum(variance))
        """Whether the two patterns differ by more than the noise."""
        if self.can_tell:
            noise = np.sqrt(np.sum(variance * self._change**2)) / np.sum(self._change**2)
            self._limit = _LEFT_OVER + _SIGMAS * noise

    def shortest_wait(self, waits_s: Sequence[float]) -> float | None:
        """The first of these that is enough in every trial."""
        for wait_s in waits_s:
            self._rig.settle_s = wait_s
            if all(self._settles() for _ in range(_TRIALS)):
                return wait_s
        return None

    def _settles(self) -> bool:
        time.sleep(self._moments.uniform(0, _REFRESH_S))
        departures = self._frames(self._pair) - self._settled
        left_over = np.abs(departures @ self._change) / np.sum(self._change**2)
        return bool(left_over.max() < self._limit)

    def _settled_frames(self, pattern: Array) -> Array:
        self._rig.acquire(pattern[None])
        time.sleep(_SETTLED_S)
        return self._frames(pattern[None].repeat(1 + _REFERENCE_FRAMES, axis=0))[1:]

    def _frames(self, patterns: Array) -> Array:
        """Flat, and each over its own mean, so that a flickering laser is not taken for an unsettled panel."""
        light = self._rig.acquire(patterns).reshape(len(patterns), -1).astype(float) - self._rig.black_level
        least_mean = 1e-3  # counts, for a dark frame
        return np.asarray(light / np.maximum(light.mean(axis=1, keepdims=True), least_mean))
