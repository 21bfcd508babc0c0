"""The transmission matrix of a phase SLM, by four-step interferometry in a Hadamard basis.

Every segment is modulated in every frame, so each measurement carries all the light. If no static light serves as
the reference, each half of the SLM is measured against the other.
"""

import math

import numpy as np
from scipy.linalg import hadamard

from calibration.estimate import Estimate
from optics.backend import Backend
from optics.patterns import random_patterns
from optics.rows import Array, block_rows, blocks

_STEPS = np.arange(4, dtype=np.float32) * np.float32(math.pi / 2)


def step_phases(backend: Backend) -> Estimate:
    segments = math.prod(backend.input_shape)
    if segments == 1 or _has_reference(backend):
        matrix, error, reference = _against_rest(backend, slice(0, segments))
        return Estimate(matrix, reference.astype(np.complex64), error, "phase stepping against static light")
    (one, one_error, one_rest), (two, two_error, two_rest) = (
        _against_rest(backend, half) for half in (slice(0, segments // 2), slice(segments // 2, segments))
    )
    # Each half took its own reference as real. Both know the field of the flat pattern, which aligns them.
    turn = np.exp(1j * np.angle((one_rest + one.sum(axis=1)) * np.conj(two_rest + two.sum(axis=1))))[:, None]
    two *= turn
    matrix, error = np.hstack([one, two]), np.hstack([one_error, two_error])
    return Estimate(matrix, one_rest - two.sum(axis=1), error, "phase stepping of each half against the other")


def _has_reference(backend: Backend) -> bool:
    """Whether static light is about a third of the SLM's or more, from the fringes that turning all phases makes."""
    light = _light(backend, random_patterns(backend, 2)[:, None] + _STEPS[:, None, None])
    fringe, noise = _fringe(light), (light[:, 0] + light[:, 2] - light[:, 1] - light[:, 3]) / 4
    own = np.mean(np.diff(light.mean(axis=1), axis=0) ** 2) / 2  # the square of the SLM's mean light
    return bool(np.mean(np.abs(fringe) ** 2) - np.mean(noise**2) > 0.3 * own)


def _light(backend: Backend, patterns: Array) -> Array:
    frames = backend.acquire(patterns.reshape(-1, *backend.input_shape))
    return np.asarray(np.subtract(frames, backend.black_level, dtype=np.float32).reshape(len(patterns), 4, -1))


def _fringe(light: Array) -> Array:
    """conj(reference) times the stepped field, from |reference + exp(i step) field|²."""
    return np.asarray((light[:, 0] - light[:, 2] + 1j * (light[:, 3] - light[:, 1])) / 4)


def _against_rest(backend: Backend, stepped: slice) -> tuple[Array, Array, Array]:
    """The columns of the stepped segments, a sample of their error, and the amplitude of all other light."""
    count, (segments, pixels) = stepped.stop - stepped.start, map(math.prod, (backend.input_shape, backend.frame_shape))
    basis = hadamard(1 << (count - 1).bit_length(), np.int8)[:, :count]
    fringes, level, noise = (np.empty((len(basis), pixels), kind) for kind in (np.complex64, np.float32, np.float32))
    for rows in blocks(len(basis), max(1, block_rows(segments, pixels) // 4)):
        patterns = np.zeros((rows.stop - rows.start, 4, segments), np.float32)
        patterns[:, :, stepped] = (basis[rows, None] < 0) * np.float32(math.pi) + _STEPS[:, None]
        light = _light(backend, patterns)
        even, odd = light[:, 0] + light[:, 2], light[:, 1] + light[:, 3]  # equal, but for noise
        fringes[rows], level[rows], noise[rows] = _fringe(light), (even + odd) / 4, (even - odd) / 4
    amplitude = np.sqrt(_reference_power(fringes, level, np.mean(noise**2, axis=0)))
    # Where the reference is dark, its fringes are noise. No row can hold more light than the frames did.
    own = np.maximum(level.mean(axis=0) - amplitude**2, 1e-6 * amplitude**2)
    scale = np.maximum(amplitude, np.sqrt(np.mean(np.abs(fringes) ** 2, axis=0) / own))
    unmix = basis.T / np.float32(len(basis))
    return (((unmix @ fringes.view(np.float32)).view(np.complex64) / scale).T, (unmix @ noise / scale).T, amplitude)


def _reference_power(fringes: Array, level: Array, noise_power: Array) -> Array:
    """Solve level = r + |fringe|² / r for r. The means give two roots, and the scatter about them picks one."""
    scale = np.maximum(np.abs(level).mean(axis=0), 1e-20)
    level, power = level / scale, (np.abs(fringes) / scale) ** 2 - noise_power / scale / scale
    root = np.sqrt(np.maximum(0.25 - power.mean(axis=0), 0))
    low, high = np.maximum(0.5 - root, 1e-6), np.minimum(0.5 + root, 1)
    misfit = [np.square(level - r - power / r).mean(axis=0) for r in (low, high)]
    r = np.where(misfit[0] < misfit[1], low, high)
    for _ in range(2):  # Gauss-Newton, since the roots are uncertain where they lie close together
        slope = 1 - power / r**2
        step = ((level - r - power / r) * slope).sum(axis=0) / (np.square(slope).sum(axis=0) + 1e-6)
        r = np.where(root < 0.25, (r + step).clip(0.1, 1), r)
    return np.asarray(r * scale, np.float32)
