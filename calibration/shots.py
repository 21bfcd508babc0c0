"""Taking the frames of one measurement, and keeping count of what went wrong with them."""

import math
from collections.abc import Callable

import numpy as np

from calibration.causes import SATURATED, cause
from optics.bench import Bench
from optics.exposure import LEAD_IN
from optics.rows import Array

Progress = Callable[[str], object]

_MOST_CLIPPED = 0.01  # of the values. Clipping that many takes 5 % from a speckle's standard deviation
_FAR_OUT = 4  # times the usual misfit. Summed over many pixels, noise alone stays well within this
_MATTERS = 0.1  # of the frames' variance. A torn frame does ten times that, and a laser's flicker far less
_MOST_BAD = 0.1  # of the frames. If more do not fit, the fault is not theirs


def unheard(message: str) -> None:
    """The `Progress` of a caller who does not ask."""


class Shots:
    """A bench at the exposure of one measurement.

    Attributes
    ----------
    ceiling
        The count at which a pixel clips. Infinite if none does.
    clipped
        For each pixel, the number of frames in which it clipped.
    taken, bad_frames
        How many frames there have been, and how many of them were taken again or left out.
    """

    def __init__(
        self, bench: Bench, exposure_s: float | None, ceiling: float | None, progress: Progress = unheard
    ) -> None:
        self.bench = bench
        self.exposure_s = exposure_s if bench.adjustable else None
        self.ceiling = math.inf if ceiling is None else ceiling
        self.progress = progress
        self.segments = math.prod(bench.input_shape)
        self.pixels = math.prod(bench.frame_shape)
        self.clipped = np.zeros(self.pixels, np.int64)
        self.taken = 0
        self.bad_frames = 0

    @property
    def room(self) -> float:
        """The counts from black to the ceiling."""
        return self.ceiling - self.bench.black_level

    def counts(self, patterns: Array) -> Array:
        """The frames of patterns of any shape that holds whole ones, as (n, pixels)."""
        shown = patterns.reshape(-1, *self.bench.input_shape)
        if self.exposure_s is None:
            return self.tally(self.bench.acquire(shown))
        lead_in = shown[:1].repeat(LEAD_IN, axis=0)
        frames = self.bench.acquire(np.concatenate([lead_in, shown]), self.exposure_s)
        return self.tally(frames[LEAD_IN:])

    def light(self, patterns: Array) -> Array:
        """The same above black, as float32."""
        return np.asarray(np.subtract(self.counts(patterns), self.bench.black_level, dtype=np.float32))

    def tally(self, frames: Array) -> Array:
        """Count these frames as taken, and return them as (n, pixels)."""
        frames = frames.reshape(len(frames), self.pixels)
        self.taken += len(frames)
        if self.ceiling < math.inf:
            self.clipped += (frames >= self.ceiling).sum(axis=0, dtype=np.int32)
        return frames

    def saturation(self, bad_pixels: Array) -> tuple[str, ...]:
        """The cause, if too many values of the good pixels have clipped."""
        clipped = self.clipped[~bad_pixels]
        share = float(clipped.sum()) / max(1, self.taken * clipped.size)
        if share <= _MOST_CLIPPED:
            return ()
        evidence = f"{share:.1%} of the values clipped at {self.ceiling:g} counts"
        return (cause(SATURATED, evidence, "shorten the exposure, or attenuate the laser"),)


def misfits(residuals: Array, variance: float) -> Array:
    """The numbers of the few frames that fit far worse than the rest: black, repeated or torn ones.

    ``residuals`` is (frames, pixels), and ``variance`` is how much the pixels vary from frame to frame.
    """
    scores = np.einsum("fp,fp->f", residuals, residuals) / residuals.shape[1]
    if scores.max() <= _MATTERS * variance:
        return np.empty(0, int)
    far_out = np.flatnonzero(scores > _FAR_OUT * np.median(scores) + _MATTERS * variance)
    return far_out if len(far_out) <= max(1, _MOST_BAD * len(scores)) else far_out[:0]
