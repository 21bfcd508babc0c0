"""Singular values, and what they say of a matrix."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.linalg import svds

from calibration.report import Report
from optics.rows import Array, blocks

GUARD = 1.1  # two draws of the same noise differ by far less in their largest singular value


@dataclass(frozen=True, eq=False)
class MatrixSpectrum(Report):
    rank: int
    """Singular values above the error of the measurement, or above float32 rounding if that is unknown."""
    full_rank: int
    condition_number: float
    marchenko_pastur_distance: float
    """The largest gap between the distribution of ``eigenvalues`` and that law. Near 0 for a Gaussian medium."""
    aspect: float
    eigenvalues: Array = field(repr=False)
    """Of the matrix with its rows normalised, scaled to mean 1."""


def analyse_matrix(matrix: Array, error: Array | None = None) -> MatrixSpectrum:
    """``matrix`` is (pixels, segments), and ``error`` a sample of its noise."""
    matrix = np.asarray(matrix)
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"a matrix has two axes and finite entries, and this has the shape {matrix.shape}")
    values, powers = singular_values(matrix), np.linalg.norm(matrix, axis=1, keepdims=True)
    judged, floor = values, 0.0
    if error is not None:  # scaling rows leaves the rank alone, and keeps the noisiest from setting the floor
        noise = np.linalg.norm(error, axis=1, keepdims=True) + 1e-6 * powers + 1e-30
        judged, floor = singular_values(matrix / noise), GUARD * largest_singular_value(error / noise)
    rank = int((judged > max(floor, 4 * float(np.finfo(np.float32).eps) * judged[0])).sum())
    # Each row carries the speckle of its reference, or its pixel's gain, which the law does not allow for.
    eigenvalues = singular_values(matrix / np.where(powers > 0, powers, 1))[::-1] ** 2
    eigenvalues, aspect = eigenvalues / (eigenvalues.mean() or 1), min(matrix.shape) / max(matrix.shape)
    expected, steps = np.interp(eigenvalues, *marchenko_pastur(aspect)), np.arange(len(values)) / len(values)
    return MatrixSpectrum(
        rank=rank,
        full_rank=len(values),
        condition_number=float(values[0] / values[-1]) if values[-1] > 0 else math.inf,
        marchenko_pastur_distance=float(np.maximum(expected - steps, steps + 1 / len(values) - expected).max()),
        aspect=aspect,
        eigenvalues=eigenvalues,
        causes=(f"rank deficient: {len(values) - rank} directions carry no light",) if rank < len(values) else (),
    )


def marchenko_pastur(aspect: float) -> tuple[Array, Array]:
    """Eigenvalues from edge to edge of the law, and the probability below each."""
    angles = np.linspace(0, math.pi, 2001)
    points = 1 + aspect - 2 * math.sqrt(aspect) * np.cos(angles)
    middles = (angles[1:] + angles[:-1]) / 2
    below = np.cumsum(np.sin(middles) ** 2 / (1 + aspect - 2 * math.sqrt(aspect) * np.cos(middles)))
    return points, np.append(0, below / below[-1])


def matrix_overlap(first: Array, second: Array) -> float:
    """|<A, B>| / (|A| |B|): 1 for the same matrix up to a factor."""
    if np.shape(first) != np.shape(second):
        raise ValueError(f"matrices of shapes {np.shape(first)} and {np.shape(second)} cannot be compared")
    return float(abs(np.vdot(first, second)) / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def singular_values(matrix: Array) -> Array:
    """Largest first. Squaring in float64 loses nothing that float32 frames hold, and is far faster than an SVD."""
    wide, kind = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T, np.promote_types(matrix.dtype, float)
    gram = np.zeros((len(wide), len(wide)), kind)
    for columns in blocks(wide.shape[1], max(4096, len(wide))):
        part = wide[:, columns].astype(kind, copy=False)
        gram += part @ part.conj().T
    return np.asarray(np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0)))


def largest_singular_value(matrix: Array) -> float:
    if min(matrix.shape) < 1000 or not matrix.any():
        return float(singular_values(matrix).max(initial=0))
    start = np.ones(min(matrix.shape))
    return float(svds(matrix, k=1, tol=0.03, v0=start, return_singular_vectors=False)[0])
