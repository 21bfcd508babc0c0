"""From a camera's frames to a readout's features, with an eye on clipping."""

import math
from dataclasses import dataclass

import numpy as np

from optics.backend import StoredRun
from optics.ceiling import find_ceiling
from optics.description import Description
from optics.rows import Array, LazyRows, Rows, block_rows, blocks
from specklekit.learning.model.bench import power_notes

# Shares of the pixels. Speckle that clips on one of them also loses that share of its light.
_MOST_OF_ALL = 0.02
_MOST_OF_A_FRAME = 0.1
_WORTH_A_NOTE = 1e-3
_STUCK_PIXELS = 0.05  # up to this share may be at the top in every frame without the light being the reason
_ENOUGH_FRAMES = 32  # to tell a stuck pixel from a bright one, and to speak of all the frames
_BRIGHTEST = 64  # frames of a block in which an unstated ceiling is looked for


def evenly_spaced(rows: Array, most: int) -> Array:
    """(n, at most ``most``) values of each flattened row. `Stack` chooses its pixels in the same way."""
    flat = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    width = flat.shape[1]
    return flat if width <= most else flat[:, np.arange(most) * width // most]


def as_features(light: Array, power: float, root: bool) -> Array:
    """float32 counts above black, as they would be at the laser's power during training. ``light`` is used up."""
    if power != 1:
        light /= np.float32(power)
    if root:
        np.maximum(light, 0, out=light)
        np.sqrt(light, out=light)
    return light


def thinned(rows: Rows, width: int) -> LazyRows:
    """Evenly spaced values of rows that are read a few at a time, however large each is."""
    size = block_rows(math.prod(rows.shape[1:]))

    def read(start: int, stop: int) -> Array:
        slices = list(blocks(stop, size, start)) or [slice(0, 0)]
        parts = [evenly_spaced(rows[part], width) for part in slices]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return LazyRows((rows.shape[0], width), read)


@dataclass
class Clipping:
    """Counts the pixels that reach the sensor's ceiling, be that the stated one or a lower one."""

    frames: int = 0
    clipped: float = 0.0
    """The sum over the frames of their shares of clipped pixels."""
    worst: float = 0.0

    def add(self, values: Array, about: Description, black_level: float = 0.0) -> None:
        """``values`` are (n, pixels) counts, less ``black_level``."""
        self.frames += len(values)
        if about.saturation is None or not values.size:
            return
        peaks = values.max(axis=1)
        brightest = np.argsort(peaks)[-_BRIGHTEST:]
        ceiling = find_ceiling(values[brightest] + np.float32(black_level), about.saturation) or about.saturation
        top = ceiling - black_level - 0.01  # counts: float32 may have rounded the difference down
        at_top = values[peaks >= top] >= top
        if not at_top.size:
            return
        stuck = at_top.all(axis=0)
        if len(at_top) == len(values) >= _ENOUGH_FRAMES and stuck.mean() < _STUCK_PIXELS:
            at_top = at_top[:, ~stuck]
        shares = at_top.mean(axis=1)
        self.clipped += float(shares.sum())
        self.worst = max(self.worst, float(shares.max()))

    @property
    def share(self) -> float:
        return self.clipped / max(self.frames, 1)

    @property
    def too_much(self) -> bool:
        return self.worst > _MOST_OF_A_FRAME or (self.frames >= _ENOUGH_FRAMES and self.share > _MOST_OF_ALL)

    def __str__(self) -> str:
        return (
            f"the camera is saturated: {100 * self.share:.2g} % of the pixels clipped, "
            f"and {100 * self.worst:.0f} % in the worst frame"
        )

    def notes(self) -> list[str]:
        return [str(self)] if self.too_much or self.share > _WORTH_A_NOTE else []


class RecordedFeatures:
    """Evenly spaced pixels of a recording, as they would be at the training's power and ``black_level``.

    ``rows`` are counts, or with ``root`` the roots of the light in them. Once all have been read in order,
    ``clipping`` is complete, so that it needs no pass of its own.
    """

    def __init__(self, run: StoredRun, width: int, root: bool, power: float, black_level: float) -> None:
        self._about = run.description
        self._counts = thinned(run.frames, width)
        self._root = root
        self._power = power
        self._black_level = black_level
        self._looked_at = 0
        self.clipping = Clipping()

    @property
    def rows(self) -> LazyRows:
        return LazyRows(self._counts.shape, self._read)

    def notes(self) -> list[str]:
        return power_notes(self._power) + self.clipping.notes()

    def _read(self, start: int, stop: int) -> Array:
        counts = self._counts[start:stop]
        if start <= self._looked_at < stop:
            self.clipping.add(counts[self._looked_at - start :], self._about)
            self._looked_at = stop
        if not self._root and self._power == 1 and self._black_level == self._about.black_level:
            return counts
        light = np.subtract(counts, self._about.black_level, dtype=np.float32)
        features = as_features(light, self._power, self._root)
        return features if self._root else features + np.float32(self._black_level)
