"""Singular values, and what they say of a matrix."""

import math
from dataclasses import dataclass, field

import numpy as np

from calibration.report import Report
from optics.rows import Array, blocks

GUARD = 1.1  # two draws of the same noise differ by far less in their largest singular value

_FLOAT32_FLOOR = 4 * float(np.finfo(np.float32).eps)  # of the largest singular value
_MOST_ERROR_POWER = 0.05  # of the smallest singular value squared: it lifts that by 2.5 %, and chance as much again
_SMALL = 1000  # rows or columns, under which every singular value costs no more than the largest alone


@dataclass(frozen=True, eq=False)
class MatrixSpectrum(Report):
    """The singular values of a matrix, from `analyse_matrix`. ``notes`` says why a figure is None.

    Attributes
    ----------
    rank
        Singular values above the error of the measurement, or above float32 rounding if that is unknown.
    full_rank
        The smaller of the numbers of rows and columns.
    condition_number
        The largest singular value over the smallest. None unless the error moves it by under 5 %.
    marchenko_pastur_distance
        The largest gap between the distribution of ``eigenvalues`` and that law. Near 0 for a Gaussian medium.
    aspect
        The shorter side of the matrix over the longer, which is the law's one parameter.
    eigenvalues
        The squared singular values of the matrix with its rows normalised, rising, and scaled to mean 1.
    """

    rank: int | None
    full_rank: int
    condition_number: float | None
    marchenko_pastur_distance: float | None
    aspect: float
    eigenvalues: Array = field(repr=False)


def analyse_matrix(matrix: Array, error: Array | None = None) -> MatrixSpectrum:
    """The rank, condition number and spectrum of a matrix that you have.

    Parameters
    ----------
    matrix
        (pixels, segments), real or complex.
    error
        A sample of its noise, of the same shape. None takes the matrix as exact.

    Returns
    -------
    MatrixSpectrum
        It fails if the rank is not full.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> spectrum = sk.analyse_matrix(np.diag([4.0, 2.0, 1.0]))
    >>> spectrum.rank, spectrum.condition_number
    (3, 4.0)
    """
    matrix = np.asarray(matrix)
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"a matrix has two axes and finite entries, and this has the shape {matrix.shape}")
    if error is not None and np.shape(error) != matrix.shape:
        raise ValueError(f"the error has the shape {np.shape(error)}, and the matrix {matrix.shape}")

    values = singular_values(matrix)
    rank = _count_above(values, 0.0) if error is None else _rank_above_error(matrix, error)
    error_power = 0.0 if error is None else float(np.linalg.norm(error)) ** 2 / len(values)
    resolved = rank == len(values) and error_power < _MOST_ERROR_POWER * values[-1] ** 2
    eigenvalues, aspect = _normalised_eigenvalues(matrix)
    missing = f"rank deficient: {len(values) - rank} directions carry no light; look for dead or coupled segments"
    return MatrixSpectrum(
        rank=rank,
        full_rank=len(values),
        condition_number=float(values[0] / values[-1]) if resolved else None,
        marchenko_pastur_distance=_distance_from_law(eigenvalues, aspect) if rank else None,
        aspect=aspect,
        eigenvalues=eigenvalues,
        causes=(missing,) if rank < len(values) else (),
        notes=() if resolved else ("no condition number: the smallest singular value is not clear of the error",),
    )


def _count_above(values: Array, floor: float) -> int:
    return int(np.count_nonzero(values > max(floor, _FLOAT32_FLOOR * values[0])))


def _rank_above_error(matrix: Array, error: Array) -> int:
    """Scaling rows to equal error leaves the rank alone, and keeps the noisiest from setting the floor."""
    rounding = 1e-6 * np.linalg.norm(matrix, axis=1, keepdims=True) + 1e-30
    noise = np.linalg.norm(error, axis=1, keepdims=True) + rounding
    return _count_above(singular_values(matrix / noise), GUARD * largest_singular_value(error / noise))


def _normalised_eigenvalues(matrix: Array) -> tuple[Array, float]:
    """With the aspect. Each row carries its reference's speckle or its pixel's gain, which the law leaves out."""
    norms = np.linalg.norm(matrix, axis=1)
    lit = norms > 0
    rows = matrix[lit] / norms[lit, None] if lit.any() else matrix
    eigenvalues = singular_values(rows)[::-1] ** 2
    return eigenvalues / (eigenvalues.mean() or 1), min(rows.shape) / max(rows.shape)


def _distance_from_law(eigenvalues: Array, aspect: float) -> float:
    """Kolmogorov and Smirnov's."""
    expected = np.interp(eigenvalues, *marchenko_pastur(aspect))
    share_below = np.arange(len(eigenvalues)) / len(eigenvalues)
    share_up_to = share_below + 1 / len(eigenvalues)
    return float(np.maximum(expected - share_below, share_up_to - expected).max())


def marchenko_pastur(aspect: float) -> tuple[Array, Array]:
    """Eigenvalues from edge to edge of the law, and the probability below each."""
    angles = np.linspace(0, math.pi, 2001)
    points = 1 + aspect - 2 * math.sqrt(aspect) * np.cos(angles)
    middles = (angles[1:] + angles[:-1]) / 2
    below = np.cumsum(np.sin(middles) ** 2 / (1 + aspect - 2 * math.sqrt(aspect) * np.cos(middles)))
    return points, np.append(0, below / below[-1])


def matrix_overlap(first: Array, second: Array) -> float:
    """How alike two matrices are.

    Parameters
    ----------
    first, second
        Matrices of the same shape.

    Returns
    -------
    float
        |<A, B>| / (|A| |B|): 1 for the same matrix up to a factor, and near 0 for unrelated ones.
    """
    if np.shape(first) != np.shape(second):
        raise ValueError(f"matrices of shapes {np.shape(first)} and {np.shape(second)} cannot be compared")
    return float(abs(np.vdot(first, second)) / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def singular_values(matrix: Array) -> Array:
    """Largest first. Squaring in float64 loses nothing that float32 frames hold, and is far faster than an SVD."""
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    kind = np.promote_types(matrix.dtype, float)
    gram = np.zeros((len(wide), len(wide)), kind)
    for columns in blocks(wide.shape[1], max(4096, len(wide))):
        part = wide[:, columns].astype(kind, copy=False)
        gram += part @ part.conj().T
    return np.asarray(np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0)))


def largest_singular_value(matrix: Array) -> float:
    if min(matrix.shape) < _SMALL or not matrix.any():
        return float(singular_values(matrix).max(initial=0))
    from scipy.sparse.linalg import svds  # slow to import

    start = np.ones(min(matrix.shape))
    return float(svds(matrix, k=1, tol=0.03, v0=start, return_singular_vectors=False)[0])
