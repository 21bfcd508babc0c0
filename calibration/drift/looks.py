"""A series of looks at the same patterns. Each is two exposures, whose product holds no noise."""

import dataclasses
import enum
import math
from dataclasses import dataclass

import numpy as np

from calibration.envelope import Halo, find_halo, flatten
from calibration.frames import pair_noise
from optics.rows import Array

_WINDOW_PX = 256  # a side. More grains would not sharpen any figure
_BRIGHTEST = 6  # times the envelope. A hot pixel never decorrelates, so it must not outweigh the grains
_LEAST_SIGNAL = 0.1  # of the variance
_MOST_NEGATIVE = 0.3  # of the values. With no light, half of them lie under the black level
_TORN = 10  # times the usual mean square difference of a look's two exposures
_LIT_ROW = 2  # counts


class State(enum.Enum):
    SOUND = enum.auto()
    FEATURELESS = enum.auto()
    """No speckle stands above the noise: the light is gone, or the speckle changes between the two exposures."""
    ZERO = enum.auto()
    """Nothing but zeros, which a camera with no black level also gives in the dark."""
    DAMAGED = enum.auto()


@dataclass(frozen=True, eq=False)
class Look:
    time_s: float
    frame: int | None
    """In a recording or a file: the number of the frame that came next."""
    state: State
    power: float = 0.0
    """The mean light in counts above black."""
    detail: Array | None = None
    """Of a sound look: the fine structure, scaled so that the product of two is the correlation of their speckles."""
    noise_share: float = 0.0
    """The variance of one exposure's noise over that of the speckle."""
    mismatch: float = 0.0
    """The mean square difference of the two exposures, in counts squared."""
    flicker: float = 0.0
    clipped: float = 0.0


class Looks:
    """The first look that shows speckle fixes the part of the frame that is compared, and its halo."""

    def __init__(self, black_level: float, ceiling: float | None, bad_pixels: Array | None) -> None:
        self._black_level = black_level
        self._ceiling = ceiling or math.inf
        self._bad_pixels = bad_pixels
        self._region: tuple[tuple[slice, slice], Halo] | None = None
        self._taken: list[Look] = []

    @property
    def grains(self) -> float:
        """How many independent ones a frame has in the part that is compared."""
        return float(self._region[1].lit.sum()) / self._region[1].grain_area_px if self._region else 1.0

    def add(self, pairs: Array | None, time_s: float, frame: int | None = None) -> Look:
        """``pairs`` is (patterns, 2, rows, columns) counts, or None if they could not be read."""
        if pairs is None or self._has_blank_rows(pairs):
            look = Look(time_s, frame, State.DAMAGED)
        elif not pairs.any():
            look = Look(time_s, frame, State.ZERO)
        else:
            look = self._reduce(pairs, time_s, frame)
        self._taken.append(look)
        return look

    def judged(self) -> list[Look]:
        """All of them, with the damage marked that shows only beside the others."""
        sound = [look for look in self._taken if look.state is State.SOUND]
        if not sound:
            return self._taken
        usual_mismatch = float(np.median([look.mismatch for look in sound]))
        looks = []
        for look in self._taken:
            is_torn = look.mismatch > _TORN * usual_mismatch + (0.1 * sound[0].power) ** 2
            was_zeroed = look.state is State.ZERO and look.time_s < sound[-1].time_s
            looks.append(dataclasses.replace(look, state=State.DAMAGED) if is_torn or was_zeroed else look)
        return looks

    def _has_blank_rows(self, pairs: Array) -> bool:
        """Rows of zeros where the black level or the other exposure says that there were counts."""
        rows = pairs.mean(axis=3)
        expected = np.maximum(rows[:, ::-1], _LIT_ROW * self._black_level)
        is_long = pairs.shape[3] >= 8  # a short row may be dark by chance
        return is_long and bool(((rows == 0) & (expected >= _LIT_ROW) & (expected > 0.1 * rows.max())).any())

    def _reduce(self, pairs: Array, time_s: float, frame: int | None) -> Look:
        window, halo = self._region or self._find_region(pairs)
        counts = pairs[:, :, window[0], window[1]]
        light = np.subtract(counts, self._black_level, dtype=np.float32)
        values = light[:, :, halo.lit]
        is_clipped = counts[:, :, halo.lit] >= self._ceiling
        unclipped = values * ~is_clipped.any(axis=1, keepdims=True)
        look = Look(
            time_s,
            frame,
            State.FEATURELESS,
            power=float(values.mean(dtype=float)),
            mismatch=float(np.square(values[:, 0] - values[:, 1]).mean(dtype=float)),
            flicker=pair_noise(unclipped[:, 0], unclipped[:, 1])[1],
            clipped=float(is_clipped.mean()),
        )
        flat = np.minimum(flatten(light, halo)[0][:, :, halo.lit], _BRIGHTEST)
        flat -= flat.mean(axis=2, keepdims=True)
        first = flat[:, 0].ravel()
        second = flat[:, 1].ravel()
        speckle = float(np.sum(first * second, dtype=float))
        total = float(np.square(flat).sum(dtype=float)) / 2
        least = max(_LEAST_SIGNAL, 4 / math.sqrt(len(first))) * total + 1e-9 * len(first)
        if speckle <= least or np.mean(values < 0) > _MOST_NEGATIVE:
            return look
        self._region = window, halo
        detail = (first + second) / np.float32(2 * math.sqrt(speckle))
        return dataclasses.replace(look, state=State.SOUND, detail=detail, noise_share=max(total / speckle - 1, 0.0))

    def _find_region(self, pairs: Array) -> tuple[tuple[slice, slice], Halo]:
        window = window_on_light(pairs.mean(axis=(0, 1), dtype=np.float32))
        light = np.subtract(pairs[:, 0, window[0], window[1]], self._black_level, dtype=np.float32)
        return window, find_halo(light, None if self._bad_pixels is None else ~self._bad_pixels[window])


def window_on_light(picture: Array) -> tuple[slice, slice]:
    """The rows and the columns that hold the most light."""

    def brightest(profile: Array) -> slice:
        sums = np.convolve(profile, np.ones(min(_WINDOW_PX, len(profile))), "valid")
        start = int(sums.argmax())
        return slice(start, start + _WINDOW_PX)

    return brightest(picture.mean(axis=1)), brightest(picture.mean(axis=0))
