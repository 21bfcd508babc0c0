"""The shots made ready for the tests: a few thousand pixels, without what is bad or has clipped."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration.diagnosis.bad_frames import find_bad_frames
from calibration.diagnosis.bad_pixels import find_bad_pixels
from calibration.diagnosis.grains import Grains, measure_grains
from calibration.diagnosis.mismatch import TINY, Mismatch, flicker_depth, mismatch
from calibration.diagnosis.shots import BLANK, Shots, stride_for
from calibration.diagnosis.sums import sorkin_weights
from calibration.envelope import find_halo
from optics.ceiling import find_ceiling
from optics.exposure import if_few
from optics.rows import Array, spread

_PIXELS = 2048  # enough for every figure to about 2 %
_FEWEST_UNCLIPPED = 32
_OVEREXPOSED = 0.02  # if this share of the pixels clip, one that stays at the ceiling is not stuck but blinded
_MODEL_PATTERNS = 400
_MOST_PATTERN_VALUES = 2**25
_FAR_PAIRS = 256
_GRAIN_PATTERNS = 24
_GRAIN_REGION = 96  # pixels each way, in the middle of the frame
_HALO_PATTERNS = 40
_FEWEST_LIT = 8  # pixels
_ROUNDING_VARIANCE = 1 / 12
_DITHERED = 0.25  # counts²: noise that is enough to make the rounding differ from frame to frame


@dataclass(frozen=True, eq=False)
class Sample:
    """Shots, and what is known to be wrong with them.

    Attributes
    ----------
    shots
        What it was made from.
    bad_frames, bad_pixels
        (n,) and (rows, columns) masks over the shots.
    ceiling
        The count at which the sensor clips, as far as is known.
    clipped_pixels
        (rows, columns) the good pixels that reached it in a usable frame.
    pixels
        (k,) the numbers of the pixels in ``light``.
    light
        (n, k) counts above black.
    clips
        Whether ``light`` holds clipped values, because hardly any pixel has none.
    """

    shots: Shots
    bad_frames: Array
    bad_pixels: Array
    ceiling: float | None
    clipped_pixels: Array
    pixels: Array
    light: Array
    clips: bool

    @classmethod
    def of(cls, shots: Shots, ceiling: float | None) -> Sample:
        shape = shots.frames.shape[1], shots.frames.shape[2]
        down, across = stride_for(shape, _PIXELS)
        grid = np.arange(math.prod(shape)).reshape(shape)[::down, ::across].ravel()
        light = np.subtract(shots.counts[:, grid], shots.about.black_level, dtype=np.float32)

        bad_frames = find_bad_frames(shots, light)
        usable = ~bad_frames & ~shots.lead_in
        bad_pixels = find_bad_pixels(shots, usable)
        good = ~bad_pixels.ravel()
        highest = shots.counts.max(axis=0, where=usable[:, None], initial=0)
        lowest = shots.counts.min(axis=0, where=usable[:, None], initial=highest.max())
        ceiling = find_ceiling(np.stack([lowest[good], highest[good]]), ceiling)
        at_ceiling = highest >= (math.inf if ceiling is None else ceiling)
        if (good & at_ceiling).mean() > _OVEREXPOSED:
            good |= at_ceiling & (2 * lowest.astype(float) > highest)
            bad_pixels = ~good.reshape(shape)
        clipped = good & at_ceiling

        # A ceiling that only a pixel or two have reached shows no heap, and would pass for a bent camera.
        may_have_clipped = (highest == highest.max(where=good, initial=0)) & (len(grid) > 2 * _FEWEST_UNCLIPPED)
        chosen = (good & ~clipped & ~if_few(may_have_clipped))[grid]
        clips = bool(chosen.sum() < min(_FEWEST_UNCLIPPED, len(grid) / 2))
        if clips:
            chosen = good[grid] if good[grid].any() else np.ones_like(chosen)
        if not chosen.all():
            light = light.compress(chosen, axis=1)
        return cls(shots, bad_frames, bad_pixels, ceiling, clipped.reshape(shape), grid[chosen], light, clips)

    @cached_property
    def usable(self) -> Array:
        return np.asarray(~self.bad_frames & ~self.shots.lead_in)

    @property
    def span(self) -> float | None:
        """Counts from black to the ceiling. None for an ideal camera."""
        if self.ceiling is None or self.shots.about.bit_depth is None:
            return None
        return self.ceiling - self.shots.about.black_level

    @cached_property
    def bursts(self) -> list[Array]:
        """The numbers of each three or more frames in a row that show one pattern."""
        shots = self.shots
        breaks = (np.diff(shots.shown) != 0) | (np.diff(shots.places) != 1)
        edges = np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(shots.shown)]])
        long_runs = np.flatnonzero(np.diff(edges) >= 3)[:_FAR_PAIRS]
        return [np.arange(edges[run], edges[run + 1]) for run in long_runs]

    @cached_property
    def far_pairs(self) -> Array:
        """(m, 2) repeats with other frames between them. There may be none."""
        pairs = self.shots.repeats(self.usable)
        gaps = np.diff(self.shots.places[pairs], axis=1)[:, 0]
        return spread(pairs[gaps > 1], _FAR_PAIRS)

    @cached_property
    def model_pairs(self) -> Array:
        """(patterns, 2) one repeat of each pattern on which the model is tested: the probe's, if there is one."""
        shots = self.shots
        pairs = shots.repeats(self.usable & shots.in_probe if shots.in_probe.any() else self.usable)
        pairs = pairs[np.unique(shots.shown[pairs[:, 0]], return_index=True)[1]]
        return spread(pairs, max(40, min(_MODEL_PATTERNS, _MOST_PATTERN_VALUES // shots.about.segments)))

    @cached_property
    def model_patterns(self) -> Array:
        """(patterns, segments)"""
        return self.shots.patterns_of(self.model_pairs[:, 0])

    @cached_property
    def model_frames(self) -> Array:
        """(2, patterns, k) float64"""
        return self.light[self.model_pairs.T].astype(float)

    @cached_property
    def sorkin_weights(self) -> Array | None:
        """(sums, patterns) those whose sums of frames vanish on a linear camera."""
        return sorkin_weights(self.model_patterns)

    @cached_property
    def level(self) -> float:
        """The mean counts above black of the model's patterns."""
        return float(self.model_frames.mean())

    @cached_property
    def noise(self) -> float:
        """The variance of one of their pixels between exposures, without flicker."""
        return float(self.compare(self.model_pairs).noise.mean())

    @cached_property
    def flicker(self) -> float:
        """The rms change of their light from frame to frame, relative to its mean."""
        return flicker_depth(self.compare(self.model_pairs))

    @cached_property
    def swing(self) -> float:
        """The variance of one of their pixels between patterns, without the noise."""
        first, second = self.model_frames - self.model_frames.mean(axis=1, keepdims=True)
        return max(0.0, float(np.mean(first * second)))

    @cached_property
    def whole_counts(self) -> bool:
        return self.shots.about.bit_depth is not None and not (self.shots.counts[self.model_pairs[:8]] % 1).any()

    @cached_property
    def blank(self) -> Array:
        """The numbers of the usable frames whose pattern is all zeros."""
        return np.flatnonzero((self.shots.shown == BLANK) & self.usable)

    @property
    def repeatable_rounding(self) -> float:
        """The variance of rounding errors that come out the same in every exposure, and so look like signal."""
        about = self.shots.about
        if about.bit_depth is None or self.noise * about.average > _DITHERED:
            return 0.0
        return _ROUNDING_VARIANCE

    @cached_property
    def envelope(self) -> Array:
        """(k,) the halo at the sample's pixels, over their mean light. It is 0 where they are hardly lit."""
        flat: Array = np.ones(len(self.pixels))
        if self.level < math.sqrt(self.noise):  # a halo would be fitted to the noise
            return flat
        frames = self.shots.frames[spread(self.model_pairs[:, 0], _HALO_PATTERNS)]
        down, across = stride_for(self.bad_pixels.shape, _PIXELS)
        light = np.subtract(frames[:, ::down, ::across], self.shots.about.black_level, dtype=np.float32)
        halo = find_halo(light, ~self.bad_pixels[::down, ::across])
        rows, columns = np.divmod(self.pixels, self.bad_pixels.shape[1])
        envelope = (halo.profile * halo.lit)[rows // down, columns // across].astype(float)
        picture = self.model_frames.mean(axis=(0, 1)).clip(0) + TINY
        lit = envelope > 0
        if lit.sum() < _FEWEST_LIT:
            return flat
        return np.asarray(envelope / envelope.mean() * picture[lit].sum() / picture.sum())

    def levelled(self, frames: Array) -> Array:
        """(..., k) frames over the envelope, at the pixels that are lit."""
        lit = self.envelope > 0
        return np.asarray(frames[..., lit] / self.envelope[lit])

    @cached_property
    def grains(self) -> Grains:
        rows, columns = (
            slice(max(0, (size - _GRAIN_REGION) // 2), (size + _GRAIN_REGION) // 2) for size in self.bad_pixels.shape
        )
        good = ~self.bad_pixels[rows, columns]
        pairs = spread(self.model_pairs, _GRAIN_PATTERNS)
        first, second = self.shots.frames[:, rows, columns][pairs.T].astype(np.float32) * good
        return measure_grains(first, second)

    @cached_property
    def lit_grains(self) -> float:
        """About how many independent values a levelled frame holds."""
        in_frame = self.bad_pixels.size / self.grains.area_px
        return max(1.0, min(len(self.pixels), in_frame) * float(np.mean(self.envelope > 0)))

    @cached_property
    def independent(self) -> float:
        """The same for a frame as it is, in which the brightest part of the halo outweighs the rest."""
        lit = self.envelope[self.envelope > 0]
        return max(1.0, self.lit_grains * float(np.mean(lit**2) ** 2 / np.mean(lit**4)))

    @cached_property
    def noisy_pixels(self) -> float:
        """About how many independent values its shot noise holds. However large a grain, each pixel has its own."""
        picture = self.model_frames.mean(axis=(0, 1)).clip(0) + math.sqrt(self.noise) + TINY
        by_halo, by_picture = (float(each.sum() ** 2 / np.square(each).sum()) for each in (self.envelope, picture))
        return min(by_halo, 2 * by_picture)  # a small frame may not show its halo. Speckle alone halves the count

    def compare(self, pairs: Array) -> Mismatch:
        return mismatch(self.light[pairs[:, 0]], self.light[pairs[:, 1]])
