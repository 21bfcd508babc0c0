"""How bright a frame should be, learnt from the run itself, and how many frames have clipped."""

import math

import numpy as np
from numpy.typing import NDArray

from devices.recording.defects import Figures
from optics.description import Description
from optics.rows import Array

CLEARLY = 4
"""Standard errors."""
CLIPPED_SHARE = 0.01
"""A frame has clipped if more of its pixels than this are saturated. Fewer may be hot pixels."""

_GROUPS_AN_OCTAVE = 4  # so that the energies in a group differ by under 19 %
_GROUPS = 24 * _GROUPS_AN_OCTAVE  # down to one lit segment in 16 million. The last group is that of no light
_LEARNT_FRAMES = 256  # of each group. Later ones are not learnt from, or a slow fade would become the norm
_USUAL_FRAMES = 32  # the first of those, whose median is the usual light
_DIM_BELOW = 0.75  # of the usual light: five times a poor laser's flicker
_DIM_BELOW_IN_SPREAD = 0.5  # the spread of one speckle varies more than its mean
_RARE_SHARE = 0.005  # patterns that are rightly dim lower the limit once they are commoner than this
_BELOW_THE_DIMMEST = 0.8

_LEAST_HEAP = 8  # pixels on the very highest count, where a sensor clips below what it states
_LEAST_HEAP_HEIGHT = 32  # counts above the frame's mean. Nearer to it, equal counts are common


def group_of(energy: Array) -> NDArray[np.intp]:
    """Patterns that light about the same share of the SLM form a group. Group 0 lights all of it."""
    octaves = -np.log2(np.maximum(energy, 2.0 ** (-_GROUPS / _GROUPS_AN_OCTAVE)))
    return np.asarray(octaves * _GROUPS_AN_OCTAVE + 0.5).astype(np.intp)


class Brightness:
    """For each group of patterns, the usual level and spread of their frames, and the least that is no cause for doubt.

    No law of the bench is assumed, but that more lit segments never give less light, and half of them at least half.
    Where even that fails, the frames are taken again, prove to be right, and are learnt from.
    """

    def __init__(self) -> None:
        self._known = [np.empty((0, 2)) for _ in range(_GROUPS + 1)]
        self._seen = np.zeros(_GROUPS + 1, np.int64)
        self._usual = np.zeros((_GROUPS + 1, 2))
        self._least = np.zeros((_GROUPS + 1, 2))
        self._has_frames = np.zeros(_GROUPS + 1, bool)
        self._limits = np.full((_GROUPS + 1, 2), -np.inf)

    def too_dim(self, figures: Figures) -> NDArray[np.bool_]:
        limits = self._limits[group_of(figures.energy)]
        doubt = CLEARLY * figures.error
        return np.asarray((figures.level + doubt < limits[:, 0]) | (figures.spread + doubt < limits[:, 1]))

    def share_of_usual(self, figures: Figures) -> Array:
        """Each frame's light over the usual. NaN where too little is usual to tell by."""
        usual = self._usual[group_of(figures.energy), 0]
        return np.asarray(figures.level / np.where(usual > figures.error, usual, np.nan))

    def learn(self, figures: Figures, rightly_dim: NDArray[np.bool_] | None = None) -> None:
        """From frames that are sound."""
        groups = group_of(figures.energy)
        wanted = self._seen[groups] < _LEARNT_FRAMES
        self._seen += np.bincount(groups, minlength=_GROUPS + 1)
        if rightly_dim is None:
            rightly_dim = np.zeros(len(groups), bool)
        wanted |= rightly_dim
        if not wanted.any():
            return
        values = np.column_stack([figures.level, figures.spread])
        for group in np.unique(groups[wanted]):
            in_group = wanted & (groups == group)
            before = len(self._known[group])
            self._known[group] = np.concatenate([self._known[group], values[in_group]])
            has_doubled = len(self._known[group]).bit_length() > before.bit_length()
            if has_doubled or rightly_dim[in_group].any():
                self._sum_up(group)
        self._extend_limits()

    def _sum_up(self, group: int) -> None:
        known = self._known[group]
        first = np.sort(known[:_USUAL_FRAMES], axis=0)
        usual = first[(len(first) - 1) // 2]
        rare = min(int(_RARE_SHARE * self._seen[group]), len(known) - 1)
        dimmest = np.partition(known, rare, axis=0)[rare]
        self._usual[group] = usual
        self._least[group] = np.minimum(usual * [_DIM_BELOW, _DIM_BELOW_IN_SPREAD], _BELOW_THE_DIMMEST * dimmest)
        self._least[group, self._least[group] <= 0] = -np.inf
        self._has_frames[group] = True

    def _extend_limits(self) -> None:
        """A group with no frames yet gets its limit from the others."""
        known = np.flatnonzero(self._has_frames)
        octaves_dimmer = np.maximum(np.arange(_GROUPS + 1)[:, None] - known, 0) / _GROUPS_AN_OCTAVE
        scaled = 2.0 ** -octaves_dimmer[:, :, None] * self._least[known]
        self._limits = scaled.max(axis=1)
        self._limits[_GROUPS] = -np.inf
        self._limits[known] = self._least[known]


class Clipping:
    """Counts the frames that have clipped, be it at the stated saturation or at a lower ceiling of the sensor's own."""

    def __init__(self, about: Description) -> None:
        self._about = about
        self._highest = -math.inf
        self._values = 0
        self._clipped_values = 0
        self.frames = 0

    @property
    def share(self) -> float:
        """Of all the values."""
        return self._clipped_values / max(self._values, 1)

    @property
    def warning(self) -> str | None:
        if not self.frames:
            return None
        return (
            f"{self.frames:,} frames are saturated in over {CLIPPED_SHARE:.0%} of their pixels, and {self.share:.2%} "
            "of all values are; a shorter exposure avoids that (exposure_s)"
        )

    def count(self, frames: Array) -> None:
        saturation = self._about.saturation
        self._values += frames.size
        if saturation is None or not frames.size:
            return
        flat = frames.reshape(len(frames), -1)
        peak = flat.max()
        if peak < min(self._highest, saturation):
            return
        if self._highest < min(peak, saturation):  # what seemed to be a ceiling was none
            self.frames = 0
            self._clipped_values = 0
            self._highest = min(float(peak), saturation)
        at_top = flat[flat.max(axis=1) >= self._highest]
        clipped = np.count_nonzero(at_top >= self._highest, axis=1)
        if self._highest < saturation:
            is_heap = (clipped >= _LEAST_HEAP) & (self._highest - at_top.mean(axis=1) >= _LEAST_HEAP_HEIGHT)
            clipped = clipped[is_heap]
        self._clipped_values += int(clipped.sum())
        self.frames += int(np.count_nonzero(clipped > CLIPPED_SHARE * flat.shape[1]))
