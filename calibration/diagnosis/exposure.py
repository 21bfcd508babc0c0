"""The tests that change the exposure: whether it is applied, where the sensor clips, and the black level."""

import math
from typing import NamedTuple

import numpy as np

from calibration.causes import EXPOSURE, NOT_LINEAR, cause
from calibration.diagnosis.linear import SWITCH_OFF, means_are_pinned
from calibration.diagnosis.mismatch import TINY, mismatch
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.verdict import SIGNIFICANT, UNTESTED, Verdict
from optics.backend import Series
from optics.bench import Bench
from optics.ceiling import find_ceiling
from optics.exposure import LEAD_IN
from optics.rows import Array

_STEP_FRAMES = 8
_STEP = 3  # the factor by which the exposure is changed: large against any flicker
_FOLLOWS = 0.3  # of that step, as a logarithm. A gamma of 0.45 follows by 0.45
_SURELY_APPLIED_S = 2e-3  # longer than any camera's shortest exposure
_SHORTEST_LIKELY_S = 1e-6
_FEWEST_UNCLIPPED = 0.25  # of the pixels
_LEAST_CONTRAST = 0.1
_BLACK_ERROR = 0.3  # counts: the largest standard error with which a black level is given
_BLACK_ERROR_SHARE = 1.2e-4  # of the range, if that is more
_CUT_OFF = 0.15  # of the values at zero: with fewer, the mean gains under a tenth of the noise
_CLEAR = 4  # the speckle's variance over the noise's
_FAR_OUT = 5  # times the span of the middle 80 % of the pixels
_FEWEST_PIXELS = 8
_OVEREXPOSURE = 16  # brings the mean of well-exposed speckle to the ceiling
_DARK_FRAMES = 4
_SECOND_DARK = 0.25  # of the usual exposure


def exposure_applied(bench: Bench, sample: Sample, exposure_s: float) -> Verdict:
    """Step the exposure and watch the light follow. The figure is how many frames late it does."""
    # The longer steps are for a camera that is at its shortest already, or has a shortest that it does not state.
    far_s = max(_STEP**3 * exposure_s, _SURELY_APPLIED_S)
    out_of_saturation_s = exposure_s / _STEP**5
    steps_s = np.clip([exposure_s / _STEP, exposure_s * _STEP, far_s, out_of_saturation_s], *bench.exposure_range_s)
    steps_s = steps_s[np.abs(np.log(steps_s / exposure_s)) > math.log(_STEP / 2)]
    speckle = _anchor_speckle(sample)
    if speckle is None or not len(steps_s):
        return UNTESTED

    anchor = _anchor(sample)
    down, across = sample.shots.stride
    usual_mean = abs(float(np.median(sample.light[sample.bursts[-1]].mean(axis=1)))) + TINY
    moved_at_first = False
    for other_s in map(float, steps_s):
        frames = bench.expose(anchor.repeat(_STEP_FRAMES, axis=0), other_s, series=Series.PROBE)
        light = frames[:, ::down, ::across].reshape(_STEP_FRAMES, -1)[:, sample.pixels] - float(bench.black_level)
        # Offsets hide a change from the mean, and clipping may hide it from the speckle.
        brightness = np.stack([light @ speckle, light.mean(axis=1) / usual_mean])
        followed = np.abs(np.log(brightness.clip(TINY))).max(axis=0) > _FOLLOWS * math.log(_STEP)
        if followed[-3:].sum() >= 2:
            delay = int(followed.argmax())
            if delay:  # so that the next caller gets its own exposure from its first frame
                bench.expose(anchor.repeat(delay, axis=0), exposure_s, series=Series.PROBE)
            return Verdict(delay)
        moved_at_first |= bool(followed[0])

    if moved_at_first or means_are_pinned(sample):
        return Verdict(None, cause(NOT_LINEAR, "the frames keep their brightness at any exposure", SWITCH_OFF), True)
    evidence = "the frames are as bright at any exposure, though the camera says that it took it"
    remedy = "put the camera in its manual, timed exposure mode, and check the driver's set_exposure"
    return Verdict(None, cause(EXPOSURE, evidence, remedy), True)


def _anchor(sample: Sample) -> Array:
    """The probe's last pattern, (1, *input_shape)."""
    return sample.shots.patterns[len(sample.light) - 1 :]


def _anchor_speckle(sample: Sample) -> Array | None:
    """Weights for the pixels that give 1 for the anchor's frame, and ignore offsets. None if it is lost in noise."""
    last = sample.bursts[-1][sample.usable[sample.bursts[-1]]][-3:]
    if not len(last) or not len(sample.blank) or len(sample.pixels) < _FEWEST_PIXELS:
        return None
    frame = sample.light[last].mean(axis=0, dtype=float)
    weights = frame - sample.light[sample.blank].mean(axis=0)
    weights -= weights.mean()
    strength = float(frame @ weights)
    noise = sample.noise + sample.repeatable_rounding + TINY
    return weights / strength if strength > _CLEAR * noise * len(weights) else None


def overexposed_ceiling(bench: Bench, sample: Sample, exposure_s: float) -> tuple[float | None, bool]:
    """Overexpose on purpose, and look for the heap. Also returns whether the light reached the ceiling at all."""
    longer_s = min(_OVEREXPOSURE * exposure_s, bench.exposure_range_s[1])
    frames = _settled(bench, _anchor(sample), longer_s, 2)[:, ~sample.bad_pixels.ravel()]
    ceiling = find_ceiling(frames, sample.ceiling)
    return ceiling, ceiling is None or bool(sample.clipped_pixels.any() or (frames >= ceiling).any())


class _Dark(NamedTuple):
    exposure_s: float
    halves: Array
    """(2, pixels) means of separate frames, so that their noises are independent."""
    lift: float
    """What the mean gains because the camera cuts its noise off at zero counts."""


def black_level(bench: Bench, sample: Sample, exposure_s: float, only_if_dark: bool) -> float | None:
    """Counts at no exposure, by extrapolation from two short ones, since a phase SLM is never dark.

    Whatever speckle the extrapolation leaves shows that the camera's shortest exposure is longer than it says, or
    that the laser flickered. So the light that goes with that speckle is taken off too.

    ``only_if_dark`` is for a bench whose light cannot be extrapolated, as when the last pattern lingers on the SLM.
    """
    darks = _two_darks(bench, sample, exposure_s)
    if darks is None:
        return None
    short, longer = darks
    share = short.exposure_s / (longer.exposure_s - short.exposure_s)
    kept = longer.halves.max(axis=0) < (sample.ceiling or math.inf)
    kept &= ~_stand_out(short.halves.max(axis=0))  # a pixel may blink here for the first time
    if kept.mean() < _FEWEST_UNCLIPPED:
        return None
    base = short.halves[:, kept]
    growth = longer.halves[:, kept] - base

    correction, error = _speckle_left(base - share * growth, growth)
    doubtful_share = 1 if only_if_dark else error
    if doubtful_share * abs(growth.mean()) > max(_BLACK_ERROR, _BLACK_ERROR_SHARE * (sample.span or 0)):
        return None
    return float(base.mean() - (share + correction) * growth.mean()) - short.lift


def _stand_out(counts: Array) -> Array:
    low, middle, high = np.quantile(counts, [0.1, 0.5, 0.9])
    return np.asarray(counts > middle + _FAR_OUT * (high - low + 1))


def _speckle_left(black: Array, growth: Array) -> tuple[float, float]:
    """The share of ``growth`` that is still in ``black``, and its error. Zeros if none stands out.

    Both are (2, pixels). Each half is compared with the other's, whose noise is independent.
    """
    speckle = (growth - growth.mean(axis=1, keepdims=True))[::-1]
    variance = float(np.mean(speckle[0] * speckle[1]))
    noise = float(mismatch(speckle[:1], speckle[1:]).noise[0])
    if variance <= max(_CLEAR * noise, (_LEAST_CONTRAST * growth.mean()) ** 2):
        return 0.0, 0.0
    pattern = black - black.mean(axis=1, keepdims=True)
    share = float(np.mean(pattern * speckle)) / variance
    rest = np.mean((pattern - share * speckle[::-1]) * speckle, axis=0)
    error = float(rest.std()) / math.sqrt(len(rest)) / variance
    return (share, error) if abs(share) > SIGNIFICANT / 2 * error else (0.0, 0.0)


def _two_darks(bench: Bench, sample: Sample, exposure_s: float) -> tuple[_Dark, _Dark] | None:
    """The shortest exposure, and one that is longer in fact. None if the camera has none."""
    shortest_s, longest_s = bench.exposure_range_s
    short = _dark(bench, sample, shortest_s)
    pattern = short.halves - short.halves.mean(axis=1, keepdims=True)
    static_rms = math.sqrt(max(0.0, float(np.mean(pattern[0] * pattern[1]))))
    longer_s = max(_SECOND_DARK * exposure_s, _STEP * shortest_s)
    while True:
        longer = _dark(bench, sample, min(longer_s, longest_s))
        # A pattern in the short frame may be light. Then the longer one must add enough of it to tell.
        enough = static_rms < 1 or (longer.halves - short.halves).mean() > 0.5 * static_rms
        if enough or longer_s >= min(_SURELY_APPLIED_S, longest_s):
            return (short, longer) if longer.exposure_s >= 1.5 * short.exposure_s else None
        longer_s = max(2 * longer_s, _SHORTEST_LIKELY_S)


def _dark(bench: Bench, sample: Sample, exposure_s: float) -> _Dark:
    frames = _settled(bench, np.zeros((1, *bench.input_shape), np.uint8), exposure_s, _DARK_FRAMES)
    frames = frames[:, sample.pixels].astype(float)
    # One black or repeated frame must not count: the one whose mean is farthest from the rest is left out.
    means = frames.mean(axis=1)
    kept = frames[np.argsort(np.abs(means - np.median(means)))[:-1]]
    halves = np.stack([kept[::2].mean(axis=0), kept[1::2].mean(axis=0)])
    lift = float(kept.mean() - np.median(kept)) if np.mean(kept == 0) > _CUT_OFF else 0.0
    return _Dark(bench.describe(exposure_s).exposure_s or exposure_s, halves, lift)


def _settled(bench: Bench, pattern: Array, exposure_s: float, count: int) -> Array:
    """(count, pixels), once the exposure is surely in force."""
    frames = bench.expose(pattern.repeat(LEAD_IN + count, axis=0), exposure_s, series=Series.PROBE)
    return frames[LEAD_IN:].reshape(count, -1)
