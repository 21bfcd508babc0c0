"""Frames that are black, torn or copies of the one before: far less like their repeat than all the others are."""

import numpy as np

from calibration.diagnosis.mismatch import FLOAT_NOISE, TINY, mean_product, mismatch
from calibration.diagnosis.shots import Shots
from optics.rows import Array

_NOISIER = 10  # times the usual noise power. Shot noise spans a factor of about 3 between dim and bright patterns
_LEAST_JUMP = 0.25  # in brightness. Anything smaller counts as flicker
_JUMP_OVER_FLICKER = 12  # times the median jump, which is 8 standard deviations
_NOISIEST_SHARE = 0.02  # of the pixels are set aside, since the bad ones are not known yet
_ERRATIC = 5  # times the median pixel's noise: all such are set aside too
_NEVER_ALIKE = 20  # with this much noise power, summed over the pixels, no two frames agree by chance
_TEACHERS = 768  # frames from which another pattern's frame is predicted
_MOST_PATTERN_VALUES = 2**25
_RIDGE = 1e-3


def find_bad_frames(shots: Shots, light: Array) -> Array:
    """(n,) whether each frame is bad. ``light`` is (n, pixels) above black, for some of the pixels."""
    bad = np.zeros(len(light), bool)
    pairs = shots.repeats(~shots.lead_in)
    if len(pairs) < 3:
        return bad
    spoilt, usual_noise = _spoilt_pairs(shots, light, pairs)
    if usual_noise * light.shape[1] > _NEVER_ALIKE and shots.about.bit_depth is not None:
        bad[1:] = (light[1:] == light[:-1]).all(axis=1)
    suspects = pairs[spoilt & ~bad[pairs].any(axis=1)]
    if len(suspects):
        trusted = np.setdiff1d(pairs[~spoilt], np.flatnonzero(bad))
        expected = _predict(shots, light, trusted, suspects[:, 0])
        errors = light[suspects] - expected[:, None]
        worse = mean_product(errors, errors).argmax(axis=1)
        bad[suspects[np.arange(len(suspects)), worse]] = True
    return bad & ~shots.lead_in


def _spoilt_pairs(shots: Shots, light: Array, pairs: Array) -> tuple[Array, float]:
    """Whether each pair holds a bad frame, and the usual noise power."""
    first, second = light[pairs[:, 0]], light[pairs[:, 1]]
    pixel_noise = np.abs(second - first).mean(axis=0)
    erratic = np.count_nonzero(pixel_noise > _ERRATIC * np.median(pixel_noise))
    set_aside = max(erratic, 4 + int(_NOISIEST_SHARE * len(pixel_noise)))
    noisiest = np.argsort(pixel_noise)[::-1][: min(set_aside, len(pixel_noise) // 4)]
    first[:, noisiest] = second[:, noisiest] = 0
    differences = mismatch(first, second)
    noise = differences.noise
    power = mean_product(differences.mean, differences.mean)

    # Drift and ghosts spare neighbouring frames, so what is usual is learnt from the others.
    apart = np.diff(shots.places[pairs], axis=1)[:, 0] > 1
    usual = apart if apart.sum() >= 3 else np.ones_like(apart)
    brightness = np.sqrt(power) + 0.5 * np.median(np.sqrt(power)) + TINY
    expected_noise = brightness * np.median((noise / brightness)[usual]) + FLOAT_NOISE * power.max()
    if shots.about.bit_depth is not None:
        expected_noise += 1 / light.shape[1]  # a single count in a single pixel
    few_pixels = 1 + 16 / light.shape[1]
    noisy = noise > _NOISIER * few_pixels * expected_noise

    jumps = np.abs(differences.gain)
    lit = power > _NOISIER * few_pixels * expected_noise
    usual_jump = np.median(jumps[lit & usual]) if (lit & usual).any() else np.inf
    jumped = lit & (jumps > max(_LEAST_JUMP, _JUMP_OVER_FLICKER * usual_jump))
    return noisy | jumped, float(np.median(noise[usual]))


def _predict(shots: Shots, light: Array, trusted: Array, wanted: Array) -> Array:
    """What the ``wanted`` frames should look like: kernel regression, with the kernel of |Mx|²."""
    most = max(1, min(_TEACHERS, _MOST_PATTERN_VALUES // shots.about.segments))
    teachers = trusted[np.unique(shots.shown[trusted], return_index=True)[1]]
    same_pattern = np.isin(shots.shown[teachers], shots.shown[wanted])
    teachers = teachers[np.argsort(~same_pattern, kind="stable")][:most]
    taught = _fields(shots, teachers)
    kernel = np.abs(taught @ taught.conj().T).astype(float) ** 2
    kernel[np.diag_indices_from(kernel)] += _RIDGE * kernel.diagonal().mean() + TINY
    likeness = np.abs(taught @ _fields(shots, wanted).conj().T) ** 2
    return np.asarray(np.linalg.solve(kernel, likeness).T @ light[teachers])


def _fields(shots: Shots, numbers: Array) -> Array:
    """With one more segment that is always lit, for whatever light is static."""
    values = shots.patterns_of(numbers).astype(np.float32)
    fields = np.exp(1j * values) if shots.about.modulation == "phase" else values
    return np.column_stack([fields, np.ones(len(fields), np.float32)])
