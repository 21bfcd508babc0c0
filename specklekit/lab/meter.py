"""Reading the large figures off the latest frames."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from calibration import causes
from calibration.focus import FocusReport
from calibration.speckle import SpeckleReport, analyse_speckle
from optics.ceiling import find_ceiling
from optics.rows import Array
from specklekit.lab.state import Figure, Reading

_QUICK_PX = 128  # a side of the middle of the frame, which is all that most readings need
_WIDE_PX = 1024
_MOST_SATURATED = 1e-3  # of the pixels. A well exposed speckle clips a hundredth of that
_LEAST_SIGNAL_TO_NOISE = 5.0  # below which the diagnosis, too, remarks on dim light
_LEAST_OF_FOCUS = 0.5  # of the enhancement that was measured at first
_AROUND_FOCUS_PX = 8  # each way, over which the usual light is taken
_ENVELOPE_PX = 33  # slower changes of brightness are the beam's, and outlast any drift
_BRIGHT = 8  # times the mean, which one pixel of speckle in 3,000 exceeds
_BINS = 64
_DRIFT_POINTS = 240


class Look(NamedTuple):
    """The frames of one reading, in counts."""

    frames: Array
    """(exposures, rows, columns) of the pattern that is shown. Two tell the noise, and a recording gives one."""
    other: Array | None = None
    """The frame of another, random pattern."""
    time_s: float | None = None
    """Given if the pattern is the same from look to look, so that drift shows."""


def full_scale(frame: Array, ceiling: float | None) -> float:
    """The count that is drawn brightest."""
    return ceiling or _BRIGHT * float(frame.mean()) or 1.0


class Meter:
    """It remembers earlier looks, so a new pattern, exposure or bench needs a new meter."""

    def __init__(self, black_level: float, focus: FocusReport | None = None) -> None:
        self._black_level = black_level
        self._focus = focus
        self._best_merit: float | None = None
        self._first: tuple[float, Array] | None = None
        self._drift = deque[tuple[float, float]](maxlen=_DRIFT_POINTS)
        self._light_near_focus = 0.0
        self._light_everywhere = 0.0

    def read(self, look: Look, ceiling: float | None) -> Reading:
        """``ceiling`` is the count at which the camera is known to clip. The frames may show a lower one."""
        frame = look.frames[0]
        if ceiling is not None:
            ceiling = find_ceiling(_middle(look.frames, _QUICK_PX), ceiling)
        saturated = 0.0 if ceiling is None else float(np.mean(frame >= ceiling))
        clips = saturated > _MOST_SATURATED

        # A focus is no speckle, so it has no contrast or grain to give.
        speckle = SpeckleReport() if self._focus else self._speckle(look.frames, ceiling)
        is_dark = bool(causes.named(speckle.causes, causes.TOO_DIM))
        if self._focus:
            merit = self._enhancement(look, self._focus, ceiling)
        else:
            merit = Figure(is_bad=True) if clips else self._signal_to_noise(look)
        if merit.value is not None:
            self._best_merit = max(merit.value, self._best_merit or 0.0)
        if look.time_s is not None and (speckle.contrast or self._focus):
            self._follow_drift(look.frames, look.time_s)

        return Reading(
            saturated=Figure(saturated, clips),
            level=Figure(float(frame.mean()) - self._black_level, is_dark or clips),
            contrast=Figure(speckle.contrast, not speckle.passed),
            grain_px=Figure(speckle.grain_px, not speckle.passed and speckle.grain_px is None),
            merit=merit,
            best_merit=self._best_merit,
            is_focus=self._focus is not None,
            warning=self._warning(speckle, merit, clips),
            histogram=np.histogram(frame, _BINS, (0, full_scale(frame, ceiling))),
            drift=tuple(self._drift),
        )

    def _speckle(self, frames: Array, ceiling: float | None) -> SpeckleReport:
        report = analyse_speckle(_middle(frames, _QUICK_PX)[None], self._black_level, ceiling)
        middle_misleads = causes.named(report.causes, causes.TOO_DIM, causes.LARGE_GRAINS, causes.NOT_SPECKLE)
        if middle_misleads and max(frames.shape[1:]) > _QUICK_PX:
            return analyse_speckle(_middle(frames, _WIDE_PX)[None], self._black_level, ceiling)
        return report

    def _signal_to_noise(self, look: Look) -> Figure:
        """The rms change that another pattern makes in a pixel, over the rms change that the same one makes."""
        if look.other is None:
            return Figure()
        light = np.subtract([*look.frames, look.other], self._black_level, dtype=np.float32)
        levels = light.mean(axis=(1, 2), keepdims=True)
        if levels.min() > np.std(light[0] - light[1]):  # with light to go by, take out the laser's flicker
            light /= levels
        first, again, other = light
        noise = float(np.var(first - again))
        signal = max(0.0, float(np.var(first - other)) - noise)
        if not noise:
            return Figure(math.inf) if signal else Figure(0.0, is_bad=True)
        ratio = math.sqrt(signal / noise)
        return Figure(ratio, ratio < _LEAST_SIGNAL_TO_NOISE)

    def _enhancement(self, look: Look, focus: FocusReport, ceiling: float | None) -> Figure:
        """The light in the focus, over what random patterns put around there."""
        assert look.other is not None
        row, column = focus.pixel
        counts = look.frames[:, row, column]
        random_light = np.subtract(look.other, self._black_level, dtype=np.float32)
        level = float(random_light.mean())
        rows = slice(max(0, row - _AROUND_FOCUS_PX), row + _AROUND_FOCUS_PX + 1)
        columns = slice(max(0, column - _AROUND_FOCUS_PX), column + _AROUND_FOCUS_PX + 1)

        # Few grains lie around the focus, so their share of the frame's light is averaged over all looks.
        self._light_near_focus += float(random_light[rows, columns].mean())
        self._light_everywhere += level
        level_error = float(random_light.std()) / math.sqrt(random_light.size)
        is_dark = min(level - 4 * level_error, self._light_near_focus, self._light_everywhere) <= 0
        if is_dark or counts.max() >= (ceiling or math.inf):
            return Figure(is_bad=True)
        usual = level * self._light_near_focus / self._light_everywhere
        enhancement = max(0.0, float(counts.mean()) - self._black_level) / usual
        return Figure(enhancement, enhancement < _LEAST_OF_FOCUS * (focus.enhancement or 0))

    def _follow_drift(self, frames: Array, time_s: float) -> None:
        """Every product is of two different exposures, so noise does not pass for drift."""
        middle = _middle(frames, _QUICK_PX).astype(np.float32)
        detail = middle - ndimage.uniform_filter(middle, (1, _ENVELOPE_PX, _ENVELOPE_PX))
        variance = float(np.mean(detail[0] * detail[1]))
        if variance <= 0:
            return
        detail /= math.sqrt(variance)
        if self._first is None:
            self._first = time_s, detail[1]
        began_s, first = self._first
        self._drift.append((time_s - began_s, float(np.mean(first * detail[0]))))

    def _warning(self, speckle: SpeckleReport, merit: Figure, clips: bool) -> str:
        if clips:
            return "Saturated: shorten the exposure, or attenuate the light"
        if causes.named(speckle.causes, causes.TOO_DIM):
            return f"No speckle above the noise: {causes.remedy_of(speckle.causes[0])}"
        if speckle.causes:
            return sentence(speckle.causes[0])
        if not merit.is_bad:
            return ""
        if self._focus is None:
            return "The patterns change the frame too little: check the light, and that it passes the SLM"
        if merit.value is None:
            return "The focus clips, or the light around it is lost in the noise: try Auto exposure"
        return "The focus has faded: press Focus to measure the matrix again"


def sentence(text: str) -> str:
    """With a capital first letter."""
    return text[:1].upper() + text[1:]


def _middle(frames: Array, side_px: int) -> Array:
    rows, columns = (slice(max(0, size - side_px) // 2, (size + side_px) // 2) for size in frames.shape[1:])
    return frames[:, rows, columns]
