"""Pixels that do not report the light: erratic ones (blinking, or holding a time stamp), and hot or dead ones."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from calibration.diagnosis.mismatch import FLOAT_NOISE, TINY, mismatch
from calibration.diagnosis.shots import Shots
from optics.rows import Array, block_rows, blocks, spread

_NOISIER = 8  # times the noise power of pixels as bright. From about 7, one pixel raises the gate's noise floor
_RANDOM = 0.1  # noise power over the level squared
_FAR_NOISIER = 20  # times the noise power that 98 % of the pixels stay under
_WILD = 30  # times the squared change that nine pixels in ten stay under
_SAMPLE = 4096  # pixels that tell that change
_BRIGHTNESS_GROUPS = 16
_GROUP_PIXELS = 32
_ROUNDING_NOISE = 0.25  # counts²: the most that rounding makes of a steady level
_HOT_OVER_SPECKLE = 30  # times the usual floor, where the exponential tail of static speckle has long ended
_HOT_OVER_NOISE = 10  # standard deviations
_DEAD = 0.003  # of the neighbours' variance between patterns
_AROUND = 7  # pixels across the neighbourhood with which one is compared
_ENOUGH_PATTERNS = 16  # with fewer, a pixel may be dark or bright in all of them by chance
_ENOUGH_SETTLED = 10
_MOST_SETTLED = 32
_FEW = 0.1  # if more than this share look bad, the light is the reason and not the pixels


class _Tallies(NamedTuple):
    """For each pixel, over pairs of frames above black."""

    noise: Array
    level: Array
    """The mean of the darker of each pair, which a blink does not raise."""
    floor: Array
    swing: Array
    """The variance between patterns."""


def find_bad_pixels(shots: Shots, usable: Array) -> Array:
    """(rows, columns) whether each pixel of the shots is bad, by the ``usable`` frames."""
    shape = shots.frames.shape[1:]
    pairs = shots.repeats(usable)
    if len(pairs) < 3 or shots.counts.shape[1] < 16:
        return np.zeros(shape, bool)
    tallies = _tally(shots, pairs)
    rounded = shots.about.bit_depth is not None
    kinds = [_erratic(tallies, len(pairs), rounded=rounded).reshape(shape)]
    settled = _settled_pairs(shots, pairs)
    if len(settled) >= _ENOUGH_SETTLED:  # lag or drift makes all the other pairs differ, but not these
        in_bursts = _tally(shots, settled)
        beyond_speckle = in_bursts.noise > 2 * np.mean(in_bursts.level) ** 2  # a grain that jumps moves by less
        kinds.append((beyond_speckle & _erratic(in_bursts, len(settled), rounded=rounded)).reshape(shape))
    if len(np.unique(shots.shown[pairs])) >= _ENOUGH_PATTERNS and rounded:
        kinds += [_hot(tallies, shape), _dead(tallies, shape)]
    bad = np.zeros(shape, bool)
    for kind in kinds:
        if kind.mean() <= _FEW or kind.sum() <= 4:
            bad |= kind
    return bad


def _settled_pairs(shots: Shots, pairs: Array) -> Array:
    """Some of the pairs that end three frames in a row of one pattern."""
    before = shots.neighbour(pairs[:, 0], -1)
    in_a_row = (before >= 0) & (shots.neighbour(pairs[:, 0], 1) == pairs[:, 1])
    return spread(pairs[in_a_row & (shots.shown[before] == shots.shown[pairs[:, 0]])], _MOST_SETTLED)


def _tally(shots: Shots, pairs: Array) -> _Tallies:
    pixels = shots.counts.shape[1]
    noise, raw_noise, level, total, squares = np.zeros((5, pixels))
    floor = np.full(pixels, np.inf)
    for rows in blocks(len(pairs), max(1, block_rows(pixels) // 16)):
        first, second = np.subtract(shots.counts[pairs[rows].T], shots.about.black_level, dtype=np.float32)
        change = second - first
        changed = np.einsum("ij,ij->j", change, change) / 2
        raw_noise += changed
        # In dim light a few wild pixels would pass for flicker, and so make all the others seem noisy.
        wild = changed > _WILD * np.quantile(spread(changed, _SAMPLE), 0.9)
        differences = mismatch(first, second, ignored=np.flatnonzero(wild))
        noise += np.einsum("ij,ij->j", differences.rest, differences.rest) / 2
        level += np.minimum(first, second).sum(axis=0)
        floor = np.minimum(floor, differences.mean.min(axis=0))
        total += differences.mean.sum(axis=0)
        squares += np.einsum("ij,ij->j", differences.mean, differences.mean)
    count = len(pairs)
    noise = np.minimum(noise, raw_noise)  # a pixel that clips does not follow the laser's flicker
    return _Tallies(noise / count, level / count, floor, squares / count - (total / count) ** 2)


def _erratic(tallies: _Tallies, pairs: int, *, rounded: bool) -> Array:
    """Far noisier than the pixels that are about as bright."""
    noise = tallies.noise
    level = tallies.level
    groups = np.array_split(np.argsort(level), np.clip(len(level) // _GROUP_PIXELS, 1, _BRIGHTNESS_GROUPS))
    group_levels = np.array([np.median(level[group]) for group in groups])
    group_noises = np.array([np.median(noise[group]) for group in groups])
    usual = np.interp(level, group_levels, group_noises)
    # Beyond the brightest group, the part that comes with the light grows at most as drift does: with the square.
    of_light = max(group_noises[-1] - group_noises[0], 0.1 * group_noises[-1])
    brightest = max(group_levels[-1], np.sqrt(group_noises[-1]), TINY)
    usual += of_light * (np.clip(level / brightest, 1, None) ** 2 - 1)
    usual = np.maximum(usual, np.median(noise))
    least = _ROUNDING_NOISE if rounded else FLOAT_NOISE * float(np.max(level**2)) + TINY
    excess = noise / (usual + least)
    by_chance = _NOISIER * (1 + 10 / pairs)
    by_restless_light = 4 * np.quantile(excess, 0.9) ** 2  # drift and vibration give all the pixels a long tail
    # A time stamp is bright as well, and hides in that tail. But unlike a bright grain it hardly repeats at all.
    is_random = (noise > _RANDOM * level**2) & (noise > _FAR_NOISIER * (np.quantile(noise, 0.98) + least))
    return np.asarray(is_random | (excess > max(by_chance, by_restless_light)))


def _hot(tallies: _Tallies, shape: tuple[int, ...]) -> Array:
    """Bright in every frame, by far more than its neighbours."""
    floor = (tallies.floor - np.quantile(tallies.floor, 0.05)).clip(0).reshape(shape)
    typical = np.maximum(_neighbours(floor), np.median(floor))
    noise = np.sqrt(np.median(tallies.noise) + _ROUNDING_NOISE)
    unmoved = np.sqrt(tallies.swing.clip(0)).reshape(shape) < 0.5 * floor
    return np.asarray(unmoved & (floor > _HOT_OVER_SPECKLE * typical + _HOT_OVER_NOISE * noise))


def _dead(tallies: _Tallies, shape: tuple[int, ...]) -> Array:
    """The same whatever the pattern, though its neighbours clearly change."""
    swing = tallies.swing.clip(0).reshape(shape)
    around = _neighbours(swing)
    noise = float(np.median(tallies.noise)) + _ROUNDING_NOISE
    return np.asarray((swing < _DEAD * around) & (around > _NOISIER * noise))


def _neighbours(picture: Array) -> Array:
    """The geometric mean around each pixel, which one wild pixel hardly moves."""
    least = 1e-3 * float(np.median(picture)) + TINY
    return np.asarray(np.exp(ndimage.uniform_filter(np.log(picture + least), _AROUND)))
