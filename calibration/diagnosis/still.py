"""Still: the same pattern gives the same frame, but for the noise of the light and the camera.

That noise is as large between neighbouring repeats as between distant ones, differs from pixel to pixel, and is
no larger than the counts allow. Drift grows with the gap. Bands and vibration move many pixels together.
"""

import math
from typing import NamedTuple

import numpy as np

from calibration.causes import DRIFT, UNSTEADY, cause
from calibration.diagnosis.mismatch import FLOAT_NOISE, TINY, mean_product, slope_and_error
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.verdict import SIGNIFICANT, UNTESTED, Verdict
from optics.rows import Array

_FATAL_DRIFT = 0.02  # of the speckle's variance
_NOTABLE_DRIFT = 1e-4
_DRIFT_OVER_WOBBLE = 3  # a vibration goes no farther in a long time than in a short one
_FATAL_WOBBLE = 0.015  # rms, of the light: half the shot noise of a well-exposed frame
_NOTABLE_WOBBLE = 0.002
_LEVEL_OVER_SWING = 2  # both rms: about what they are without leakage
_SMALLEST_WELL_E = 500  # no camera has a smaller full well, so none has more shot noise than such a one
_NOTABLE_FLICKER = 0.05
_FATAL_FADE = 0.1
_NOTABLE_FADE = 0.02
_SOME_LIGHT = 0.005  # of the range
_FEWEST_PAIRS = 8
_UNEVEN_NOISE = 3.5  # bright grains hold most of the shot noise, so fewer pixels count: half, and room to spare
_SMOOTH_NOISE = 1.0  # counts²
_GRAINS_IN_A_LINE = 4
_MOSTLY_BANDS = 0.55  # of the difference between repeats
_SETTLED_FRAMES = 32
_HOLD_STILL = "let the bench warm up, shield it from draughts, or take the frames faster"
_DAMP = "damp vibrations, and block the SLM's zero order"


class SettledNoise(NamedTuple):
    """The variance between frames of one pattern in a row."""

    white: float
    structured: float
    """What lies in a few directions, beyond chance."""
    total: float


def settled_noise(sample: Sample) -> SettledNoise | None:
    """White noise spreads evenly over the eigenvalues of the frames' deviations. Structured noise lifts a few."""
    deviations: list[Array] = []
    for burst in sample.bursts:
        frames = sample.light[burst[1:][sample.usable[burst[1:]]][:_SETTLED_FRAMES]].astype(float)
        if len(frames) > 1 and sum(len(part) for part in deviations) < _SETTLED_FRAMES:
            mean = frames.mean(axis=0)
            power = mean_product(frames, mean) / (mean_product(mean, mean) + TINY)
            deviations.append(frames - power[:, None] * mean)
    freedom = sum(map(len, deviations)) - len(deviations)
    if freedom < 5:
        return None
    stacked = np.concatenate(deviations)
    eigenvalues = np.linalg.eigvalsh(stacked @ stacked.T / stacked.shape[1])[-freedom:]
    total = float(eigenvalues.mean())
    white = float(np.median(eigenvalues))
    if sample.noisy_pixels < 2 * freedom:  # then some eigenvalues are small whatever the noise
        return SettledNoise(total, 0.0, total)
    aspect = freedom / sample.noisy_pixels
    in_the_mean = total - white * (1 + 3 / math.sqrt(sample.noisy_pixels) + 4 * aspect)
    edge = white * (1 + math.sqrt(_UNEVEN_NOISE * aspect)) ** 2  # where the Marchenko-Pastur law ends
    over_the_edge = float(np.clip(eigenvalues - edge, 0, None).mean())
    if white < _SMOOTH_NOISE:  # rounding then makes it rare and large, and the law does not hold
        over_the_edge = 0.0
    return SettledNoise(white, max(in_the_mean, over_the_edge), total)


def bands(sample: Sample) -> Verdict:
    """A rolling shutter turns flicker into bands: repeats differ by a factor that changes from row to row."""
    differences = sample.compare(sample.model_pairs[:64])
    rest = differences.rest.astype(float)
    mean = differences.mean.astype(float)
    depth = 0.0
    rows_and_columns = np.divmod(sample.pixels, sample.bad_pixels.shape[1])  # the camera may lie on its side
    for lines, grain in zip(rows_and_columns, reversed(sample.grains.stride), strict=True):
        members = (lines[:, None] == np.unique(lines)).astype(float)
        line_length = len(lines) / members.shape[1]
        if members.shape[1] < 2 or line_length < _GRAINS_IN_A_LINE * grain:
            continue
        line_power = mean**2 @ members + TINY
        explained = float(np.sum((rest * mean @ members) ** 2 / line_power))
        by_chance = float(np.sum((rest * mean) ** 2 @ members / line_power))
        # Drift moves a grain's pixels together, so with large grains more is explained by chance.
        if explained > min(3 * by_chance * math.prod(sample.grains.stride), _MOSTLY_BANDS * float(np.sum(rest**2))):
            depth = max(depth, math.sqrt(max(explained - by_chance, 0) / 2 / (np.sum(mean**2) + TINY)))
    if depth < _NOTABLE_WOBBLE or not _above_noise(sample):
        return Verdict(depth)
    evidence = f"bands of {depth:.1%} rms roll over the frames"
    remedy = "switch off flickering lamps, and expose for whole periods of the mains or of the SLM's refresh"
    return Verdict(depth, cause(UNSTEADY, evidence, remedy), depth > _FATAL_WOBBLE)


def drift(sample: Sample) -> Verdict:
    """The share of the speckle that changes between the first frames and the last."""
    shares = [share for share in (_drift_between_bursts(sample), _drift_with_gap(sample)) if share is not None]
    if not shares:
        return UNTESTED
    share = min(max(shares), 1.0)
    if share < _NOTABLE_DRIFT:
        return Verdict(share)
    evidence = f"the speckle changed by {100 * share:.{3 if share > 0.99 else 2}g} % while these frames were taken"
    return Verdict(share, cause(DRIFT, evidence, _HOLD_STILL), share > _FATAL_DRIFT)


def wobble(sample: Sample) -> Verdict:
    """Changes from one frame to the next that are not the noise of light, as a share of the light."""
    settled = settled_noise(sample)
    if settled is None:
        return _unexplained_noise(sample, "may be drift or vibration")
    level = math.sqrt(float(np.mean(sample.light[sample.bursts[0][-1]] ** 2))) + TINY
    depth = math.sqrt(settled.structured) / _modulated_light(sample, level)
    if _beyond_shot_noise(sample, settled.white, level):
        return _unexplained_noise(sample, "changes from frame to frame")
    if depth < _NOTABLE_WOBBLE or not _above_noise(sample):
        return Verdict(depth)
    evidence = f"many pixels change together from frame to frame, by {depth:.1%} rms"
    return Verdict(depth, cause(UNSTEADY, evidence, _DAMP), depth > _FATAL_WOBBLE)


def flicker(sample: Sample) -> Verdict:
    """The rms change of the light from frame to frame. It scales whole frames, so it never fails a bench."""
    if not _above_noise(sample):
        return UNTESTED
    depth = sample.flicker
    if depth < _NOTABLE_FLICKER:
        return Verdict(depth)
    return Verdict(
        depth, cause(UNSTEADY, f"the light flickers by {depth:.0%}", "let the laser warm up, or stabilise it")
    )


def fading(sample: Sample) -> Verdict:
    """The usual change of the light from one exposure of a pattern to its next."""
    if len(sample.far_pairs) < _FEWEST_PAIRS:
        return UNTESTED
    differences = sample.compare(sample.far_pairs)
    was_lit = np.median(differences.mean.var(axis=0)) > np.median(differences.noise)  # the probe comes last
    if not was_lit and not _above_noise(sample):
        return UNTESTED
    gains = differences.gain
    low, change, high = np.quantile(gains, [0.16, 0.5, 0.84])
    error = (high - low) / 2 / math.sqrt(len(gains))
    if abs(change) < max(_NOTABLE_FADE, SIGNIFICANT * error):
        return Verdict(float(change))
    evidence = f"the light {'rose' if change > 0 else 'fell'} by about {abs(change):.0%} between repeats"
    text = cause(UNSTEADY, evidence, "let the laser warm up, and check its supply")
    return Verdict(float(change), text, bool(abs(change) > _FATAL_FADE))


def _modulated_light(sample: Sample, level: float) -> float:
    """Light that leaks adds to the ``level`` and not to the signal, so up to two thirds of it do not count."""
    if sample.swing <= sample.noise:
        return level
    return float(np.clip(_LEVEL_OVER_SWING * math.sqrt(sample.swing), level / 3, level))


def _above_noise(sample: Sample) -> bool:
    """Whether there is light to be unsteady. Row noise and a wandering black level are not."""
    bright = sample.level > max(math.sqrt(sample.noise), _SOME_LIGHT * (sample.span or 0))
    return bright or sample.swing > sample.noise


def _drift_between_bursts(sample: Sample) -> float | None:
    settled = settled_noise(sample)
    if settled is None:
        return None
    shown = sample.shots.shown
    alike = [
        burst[1:][sample.usable[burst[1:]]] for burst in sample.bursts if shown[burst[0]] == shown[sample.bursts[0][0]]
    ]
    alike = [burst[:8] for burst in alike if len(burst)]
    if len(alike) < 2:
        return None
    pairs = np.stack(np.meshgrid(alike[0], alike[-1]), axis=-1).reshape(-1, 2)
    excess = float(sample.compare(pairs).noise.mean()) - settled.total
    frames = sample.light[alike[0]]
    variance = float(np.var(frames - frames.mean(axis=1, keepdims=True) * sample.envelope)) - settled.white
    by_chance = 4 * settled.total / math.sqrt(sample.independent) + FLOAT_NOISE * sample.level**2
    if excess <= by_chance + _DRIFT_OVER_WOBBLE * settled.structured or variance <= 0:
        return 0.0
    return excess / variance


def _drift_with_gap(sample: Sample) -> float | None:
    """Fit the noise of distant repeats as a part that is fixed, one that grows with light, and one with the gap."""
    pairs = sample.far_pairs[~sample.shots.in_probe[sample.far_pairs].any(axis=1)]
    gaps = np.diff(sample.shots.places[pairs], axis=1)[:, 0]
    if len(pairs) < 2 * _FEWEST_PAIRS or gaps.max() < 2 * gaps.min():
        return None
    differences = sample.compare(pairs)
    others = np.column_stack([np.ones(len(pairs)), differences.mean.mean(axis=1)])
    both = np.column_stack([differences.noise, differences.mean.var(axis=1) * gaps / gaps.max()])
    noise, moved = (both - others @ np.linalg.lstsq(others, both)[0]).T
    share, error = slope_and_error(noise[:, None], moved[:, None])
    return share if share > SIGNIFICANT * error else 0.0


def _beyond_shot_noise(sample: Sample, noise: float, level: float) -> bool:
    if sample.span is None:
        return False
    rounding = 0.25  # counts²
    return level > 0.01 * sample.span and noise - rounding > level * sample.span / _SMALLEST_WELL_E


def _unexplained_noise(sample: Sample, how: str) -> Verdict:
    """Noise that looks white, and yet is too large to come from the light."""
    if not _beyond_shot_noise(sample, sample.noise, sample.level):
        return UNTESTED
    depth = math.sqrt(sample.noise) / sample.level
    evidence = f"repeats differ by {depth:.0%} of the light, far more than its noise, and this {how}"
    wholly_new = sample.noise > 0.25 * float(sample.model_frames.var(axis=2).mean())
    if wholly_new or not sample.bursts:
        return Verdict(depth, cause(DRIFT, evidence, _HOLD_STILL), wholly_new)
    return Verdict(depth, cause(UNSTEADY, evidence, "damp vibrations, steady the SLM, or lower the camera's gain"))
