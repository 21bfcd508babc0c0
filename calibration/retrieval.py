"""The transmission matrix from intensities alone: fit |Mx + b|² + c to each pixel.

Alternating projections with momentum, from a spectral start. All pixels share the patterns, so each step is two
matrix products. The few pixels that end in a wrong minimum start again.
"""

import numpy as np

from calibration.estimate import Estimate
from optics.rows import Array, blocks

FRAMES_PER_UNKNOWN = 8
"""The fewest frames that a fit takes, for each segment."""

_MOMENTUM, _ROUND, _MOST_ROUNDS, _RESTARTS = 0.85, 15, 12, 4


def retrieve(fields: Array, light: Array, black_level: float, gains: Array) -> Estimate:
    """``fields`` is (n, segments), ``light`` (n, pixels) in counts, and ``gains`` each frame's relative exposure."""
    design = np.hstack([fields, np.ones((len(fields), 1), np.float32)]) * np.sqrt(gains, dtype=np.float32)[:, None]
    basis, triangle = np.linalg.qr(design)
    spread = np.abs(triangle.diagonal())
    if len(design) < FRAMES_PER_UNKNOWN * fields.shape[1] or spread.min() < 1e-4 * spread.max():
        raise ValueError(
            f"a matrix for {fields.shape[1]} segments needs at least {FRAMES_PER_UNKNOWN * fields.shape[1]:,} frames "
            "of random patterns, in which every segment and the total light vary"
        )
    generator, parts = np.random.default_rng(0), []
    for pixels in blocks(light.shape[1], max(64, 2**18 // len(design))):
        counts = np.subtract(light[:, pixels], black_level, dtype=np.float32)
        parts.append(_fit(basis, counts, gains.astype(np.float32)[:, None], generator))
    points, background, misfit = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    # Only one quadrature of each frame is seen, so each of the two carries twice the variance of a linear fit.
    noise = generator.standard_normal(points.shape, np.float32) * 2 * np.sqrt(misfit)
    rows, error = (np.linalg.solve(triangle, values).T for values in (points, noise))
    return Estimate(rows[:, :-1].copy(), rows[:, -1].copy(), error[:, :-1], "phase retrieval", background)


def _times(matrix: Array, values: Array) -> Array:
    """A product with complex values, at half the cost if the matrix is real."""
    if np.iscomplexobj(matrix):
        return np.asarray(matrix @ values)
    return np.asarray((matrix @ np.ascontiguousarray(values).view(np.float32)).view(np.complex64))


def _fit(basis: Array, counts: Array, gains: Array, generator: np.random.Generator) -> tuple[Array, Array, Array]:
    points, background, misfit = _descend(basis, counts, gains, _start(basis, counts, generator, 20))
    for _ in range(_RESTARTS):
        relative = misfit / np.maximum(np.abs(counts).mean(axis=0), 1e-30)
        stuck = np.flatnonzero((misfit > 2 * np.median(misfit)) & (relative > 1e-5))
        if not stuck.size:
            break
        again = _descend(basis, counts[:, stuck], gains, _start(basis, counts[:, stuck], generator, 2))
        better = again[2] < misfit[stuck]
        for best, other in zip((points, background, misfit), again, strict=True):
            best[..., stuck[better]] = other[..., better]
    return points, background, misfit


def _start(basis: Array, counts: Array, generator: np.random.Generator, steps: int) -> Array:
    """The directions along which bright frames lie, by power iteration. A real basis has two: Re and Im."""
    ratio = counts.clip(0) / np.square(np.abs(basis)).sum(axis=1, keepdims=True)
    ratio /= np.maximum(ratio.mean(axis=0), 1e-30)
    weights = ratio / (ratio + 1)
    weights -= 0.6 * weights.mean(axis=0)
    points = generator.standard_normal((basis.shape[1], 2 * counts.shape[1]), np.float32).view(np.complex64)
    for _ in range(steps):
        points = _times(basis.conj().T, weights * _times(basis, points))
        if not np.iscomplexobj(basis):
            first = points.real / (np.linalg.norm(points.real, axis=0) + 1e-30)
            second = points.imag - first * (first * points.imag).sum(axis=0)
            points = first + 1j * second / (np.linalg.norm(second, axis=0) + 1e-30)
        points /= np.linalg.norm(points, axis=0) + 1e-30
    return np.asarray(points * np.sqrt(counts.clip(0).sum(axis=0)), np.complex64)


def _descend(basis: Array, counts: Array, gains: Array, points: Array) -> tuple[Array, Array, Array]:
    """The fitted points, each pixel's background, and its mean squared misfit in amplitude."""
    back, previous = basis.conj().T.copy(), points
    background, misfit = np.zeros(counts.shape[1], np.float32), np.full(counts.shape[1], np.inf, np.float32)
    tiny = np.float32(1e-6) * np.sqrt(np.abs(counts).mean(axis=0)) + np.float32(1e-15)
    for _ in range(_MOST_ROUNDS):
        amplitudes = np.sqrt((counts - gains * background).clip(0))
        for _ in range(_ROUND):
            field = _times(basis, points + _MOMENTUM * (points - previous))
            size = np.abs(field)
            size += tiny
            field *= amplitudes / size
            previous, points = points, _times(back, field)
        before, misfit = misfit, np.square(size - amplitudes).mean(axis=0)
        # Light that does not interfere shows best where the rest is dark.
        trust = gains / (size**2 + 0.1 * np.mean(size**2, axis=0)) ** 2 * np.mean(size**2, axis=0) ** 2
        background = ((trust * (counts - size**2)).sum(axis=0) / (trust * gains).sum(axis=0)).clip(0)
        if np.mean((misfit < 0.97 * before) & (misfit > 1e4 * tiny**2)) < 0.01:
            break
    return points, background, misfit
