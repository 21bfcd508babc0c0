"""Choosing an exposure that suits all the patterns of a run."""

import logging
import math
from typing import NamedTuple

import numpy as np

from optics.backend import Backend, Series
from optics.bench import Bench
from optics.ceiling import find_ceiling
from optics.description import Description, Modulation
from optics.rows import Array, Rows, block_rows, blocks, spread

logger = logging.getLogger(__name__)

LEAD_IN = 4
"""Frames to discard after a change of exposure. Cameras apply a new one up to this many frames late."""

_SAMPLE = 64  # patterns that a search looks at
_FIRST_TRY_S = 1e-3
_MOST_TRIES = 24
# Shares of the range of counts, for the brightest good pixel. The rest is room for the patterns that were not tried.
_AIM = 0.7
_LEAST = 0.6
_MOST = 0.8
_STEP_WHEN_CLIPPED = 1 / 8  # a clipped frame does not say by how much
_LARGEST_STEP = 100
_FEW_PIXELS = 0.05  # if more than this share misbehave, the light is the reason and not the pixels
_ERRATIC = 0.1  # of the range: no noise is as large at the shortest exposure
_STANDS_OUT = 2  # times the 99th percentile of the pixels' peaks, which speckle seldom reaches
_REPEATS = 6
_NEAR_THE_TOP = 0.7  # of the highest peaks: pixels' own ceilings differ by less
_CLEARLY_LONGER = 1.25
_RISEN = 1.1  # the mean light. An automatic exposure holds it closer than that
_UNCHANGED = 0.96  # the ratio of two counts that differ by no more than noise


class ExposureChoice(NamedTuple):
    """What a search found."""

    exposure_s: float
    ceiling: float
    """The count at which the sensor clips: the stated one, unless the search met a lower one."""


def exposure_for(backend: Backend, patterns: Rows, *, afresh: bool = False) -> float | None:
    """The backend's exposure if it has one, or else one that suits ``patterns``. None if it cannot be set."""
    bench = Bench.of(backend)
    if not bench.adjustable:
        return None
    if bench.exposure_s is not None and not afresh:
        return bench.exposure_s
    return search_exposure(bench, patterns).exposure_s


def search_exposure(bench: Bench, patterns: Rows) -> ExposureChoice:
    """Put the brightest good pixel of the brightest patterns at 60 to 80 % of the sensor's real ceiling."""
    meter = _Meter(bench, telling_patterns(patterns, bench.modulation, math.prod(bench.frame_shape)))
    shortest_s, longest_s = bench.exposure_range_s
    exposure_s = float(np.clip(_FIRST_TRY_S, shortest_s, longest_s))
    safe_s = shortest_s
    too_long_s = math.inf
    for _ in range(_MOST_TRIES):
        meter.measure(exposure_s)
        peaks = meter.peaks()
        peak = peaks[exposure_s]
        logger.debug("An exposure of %g s puts the brightest pixel at %.0f %% of the range", exposure_s, 100 * peak)
        too_long_s = min((tried_s for tried_s in peaks if peaks[tried_s] > _MOST), default=math.inf)
        safe_s = max((tried_s for tried_s in peaks if tried_s < too_long_s), default=shortest_s)
        next_s = float(np.clip(_next_try(exposure_s, peak, safe_s, too_long_s), shortest_s, longest_s))
        if _LEAST <= peak <= _MOST:
            return ExposureChoice(exposure_s, meter.ceiling)
        if next_s in peaks:
            break
        exposure_s = next_s
    return ExposureChoice(safe_s, meter.ceiling)


def telling_patterns(patterns: Rows, modulation: Modulation, pixels: int) -> Array:
    """A few patterns that stand for all: evenly spaced ones, and those that let the most light through."""
    count = min(_SAMPLE, block_rows(pixels))
    if modulation == "phase" or patterns.shape[0] <= count:  # every phase pattern passes all the light
        return spread(patterns, count)
    parts = blocks(patterns.shape[0], block_rows(math.prod(patterns.shape[1:])))
    light = np.concatenate([_light_passed(patterns[rows], modulation) for rows in parts])
    evenly = np.linspace(0, len(light) - 1, count).astype(int)
    half = (count + 1) // 2
    brightest = np.argpartition(light, -half)[-half:]
    brighter = brightest[light[brightest] > np.median(light[evenly])]
    numbers = np.concatenate([brighter, spread(evenly, count - len(brighter))])
    return np.concatenate([patterns[number : number + 1] for number in numbers])


def _light_passed(patterns: Array, modulation: Modulation) -> Array:
    flat = np.asarray(patterns).reshape(len(patterns), -1)
    if modulation == "binary":
        return np.asarray(np.count_nonzero(flat, axis=1))
    return np.asarray(np.einsum("ij,ij->i", flat, flat, dtype=np.float32, casting="unsafe"))


def _next_try(exposure_s: float, peak: float, safe_s: float, too_long_s: float) -> float:
    """In proportion to the light, or else halfway between what is known to be safe and too long."""
    step = _STEP_WHEN_CLIPPED if peak >= 1 else _AIM / max(peak, _AIM / _LARGEST_STEP)
    guess_s = exposure_s * step
    if not safe_s < guess_s < too_long_s:
        guess_s = math.sqrt(safe_s * too_long_s) if too_long_s < math.inf else exposure_s
    return float(f"{guess_s:.3g}")


class _Meter:
    """The brightest good pixel at each exposure tried. It learns the ceiling and the bad pixels as it goes."""

    def __init__(self, bench: Bench, patterns: Array) -> None:
        self._bench = bench
        self._patterns = patterns
        self._brightest: dict[float, Array] = {}  # each pixel's highest count, by exposure
        self._levels: dict[float, float] = {}  # the mean counts above black, by exposure
        self.ceiling = float(bench.describe().saturation or math.inf)

        darkest = self._fill(self._expose(patterns[:1].repeat(_REPEATS, axis=0), bench.exposure_range_s[0]))
        stuck = darkest.min(axis=0) > _MOST
        erratic = np.ptp(darkest, axis=0) > _ERRATIC
        self._bad = if_few(stuck) | if_few(erratic)

    def measure(self, exposure_s: float) -> None:
        frames = self._expose(self._patterns, exposure_s)
        highest = frames.max(axis=0)
        self._find_blinking(frames, highest, exposure_s)
        good_frames = frames[:, ~self._bad] if self._bad.any() else frames
        self.ceiling = find_ceiling(good_frames, self.ceiling) or self.ceiling
        self._find_soft_ceiling(good_frames, exposure_s)
        hot = self._fill(frames.min(axis=0)) > 0.5 * self._fill(highest)  # bright whatever the pattern
        self._brightest[exposure_s] = np.where(if_few(hot), 0, highest)

    def peaks(self) -> dict[float, float]:
        """As shares of the range, by all that is known now."""
        return {tried_s: float(self._fill(counts[~self._bad].max())) for tried_s, counts in self._brightest.items()}

    def _find_soft_ceiling(self, frames: Array, exposure_s: float) -> None:
        """Where each pixel clips at a count of its own there is no heap, but more light leaves the peaks alone."""
        black = self._bench.black_level
        highest = frames.max(axis=0) - float(black)
        level = float(np.median(frames.mean(axis=1))) - black  # which no black frame moves
        blinded = np.median(frames.min(axis=0) - float(black)) > _UNCHANGED * np.median(highest)
        for earlier_s, earlier_level in self._levels.items():
            if exposure_s < _CLEARLY_LONGER * earlier_s or (level < _RISEN * earlier_level and not blinded):
                continue
            earlier = self._brightest[earlier_s][~self._bad] - float(black)
            stalled = (earlier > _UNCHANGED * highest) & (highest > _NEAR_THE_TOP * np.quantile(highest, 0.99))
            stalled &= highest < self.ceiling - black  # these tell nothing new
            if stalled.mean() > _FEW_PIXELS and np.median(highest[stalled]) > _ERRATIC * (self.ceiling - black):
                self.ceiling = min(self.ceiling, math.floor(_UNCHANGED * highest[stalled].min() + black))
        self._levels[exposure_s] = level

    def _find_blinking(self, frames: Array, highest: Array, exposure_s: float) -> None:
        """A pixel that stands out is either a focus or a fault. A focus comes again with its pattern."""
        peaks = self._fill(highest)
        suspects = np.flatnonzero(~self._bad & (peaks > max(_STANDS_OUT * np.quantile(peaks, 0.99), _ERRATIC)))
        for pixel in suspects[np.argsort(-peaks[suspects])][:_SAMPLE]:
            pattern = self._patterns[[frames[:, pixel].argmax()]]
            again = self._fill(self._expose(pattern.repeat(2, axis=0), exposure_s)[:, pixel])
            if again.min() > 0.5 * peaks[pixel]:
                return
            self._bad[pixel] = True

    def _expose(self, patterns: Array, exposure_s: float) -> Array:
        """(n, pixels) counts, once the exposure is surely in force."""
        shown = np.concatenate([patterns[:1].repeat(LEAD_IN, axis=0), patterns])
        frames = self._bench.expose(shown, exposure_s, series=Series.EXPOSURE)
        return frames[LEAD_IN:].reshape(len(patterns), -1)

    def _fill(self, counts: Array) -> Array:
        black = self._bench.black_level
        return np.asarray(np.subtract(counts, black, dtype=np.float32) / (self.ceiling - black))


def if_few(marked: Array) -> Array:
    """A mask of pixels, or an empty one if it marks so many that the fault cannot be theirs."""
    return marked if marked.mean() < _FEW_PIXELS else np.zeros_like(marked)


def black_level_remedy(about: Description, measured: float) -> str:
    """Empty if the stated black level is right. A wrong one would pass for stray light in every calibration."""
    tolerance = max(0.75, 1e-3 * (about.saturation or 0))  # counts: rounding, or a thousandth of the range
    if abs(measured - about.black_level) <= tolerance:
        return ""
    return f"the black level is not {about.black_level:g}: set camera.black_level = {max(measured, 0):.1f}"
