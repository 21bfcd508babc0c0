"""What a medium is, and the matrices that stand for one.

A matrix is kept as "planes": float32 of (inputs, 2, points), the real parts and then the imaginary ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from optics.rows import Array, Floats

MAX_MATRIX_ENTRIES = 2**29
_BYTES_PER_ENTRY = 8

MEDIUM_SEED = 0
REFERENCE_SEED = 3
"""What a set-up's seed is used for. The camera has the numbers between."""


class Medium(Protocol):
    """A linear map from the complex field on the SLM's segments to that on the camera's pixels.

    Segments and pixels are counted row by row. For the flux to keep its meaning, one segment of amplitude 1 should
    give a mean intensity of 1. ``times_s``, (n,), is the simulated time of each row, which a still medium ignores.
    """

    def field(self, inputs: Array, times_s: Array, /) -> Array:
        """Complex (n, pixels) from complex (n, segments)."""

    def adjoint(self, fields: Array, times_s: Array, /) -> Array:
        """The conjugate transpose of `field`: complex (n, segments) from complex (n, pixels)."""


@dataclass(frozen=True)
class Layout:
    """What a medium is built for.

    Attributes
    ----------
    input_shape, frame_shape
        Rows and columns of the SLM's segments, and of the camera's pixels.
    seed
        The set-up's seed.
    mode
        0, or 1 for the independent speckle of the crossed polarisation.
    area_sampling
        Whether pixels integrate over their area. It matters only to a medium that has grains.
    """

    input_shape: tuple[int, int]
    frame_shape: tuple[int, int]
    seed: int = 0
    mode: int = 0
    area_sampling: bool = True

    @property
    def segments(self) -> int:
        return math.prod(self.input_shape)

    @property
    def pixels(self) -> int:
        return math.prod(self.frame_shape)

    def generator(self) -> np.random.Generator:
        """Random numbers that belong to this seed and mode."""
        return np.random.default_rng((self.seed, MEDIUM_SEED, self.mode))


class MatrixMedium:
    """The medium of a complex transmission matrix, (pixels, segments)."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    def field(self, inputs: Array, times_s: Array) -> Array:
        return np.asarray(inputs @ self.matrix.T)

    def adjoint(self, fields: Array, times_s: Array) -> Array:
        return np.asarray(np.conj(np.conj(fields) @ self.matrix))  # which spares a conjugated copy of the matrix


class Measured(NamedTuple):
    """Intensity = |matrix x + reference|² + background. The matrix is (pixels, segments), the others (pixels,)."""

    matrix: Array
    reference: Array | None = None
    background: Array | None = None


def check_matrix_size(inputs: int, pixels: int, copies: int = 1) -> None:
    """Refuse a matrix before its memory is taken."""
    entries = inputs * pixels * copies
    if entries > MAX_MATRIX_ENTRIES:
        gigabytes = entries * _BYTES_PER_ENTRY / 1e9
        raise ValueError(
            f"a matrix from {inputs:,} segments to {pixels:,} pixels needs {gigabytes:,.1f} GB, and the limit is "
            '4.3 GB: set medium.model = "screens", whose memory grows only with the pixels'
        )


def gaussian_planes(inputs: int, pixels: int, seed: int | Sequence[int]) -> Floats:
    """The planes of a complex Gaussian matrix of unit variance."""
    check_matrix_size(inputs, pixels)
    planes = np.random.default_rng(seed).standard_normal((inputs, 2, pixels), dtype=np.float32)
    planes *= math.sqrt(0.5)
    return planes


def as_fields(planes: Floats) -> Array:
    """(..., 2, pixels) as complex (..., pixels)."""
    fields = np.empty(planes[..., 0, :].shape, np.complex64)
    fields.real = planes[..., 0, :]
    fields.imag = planes[..., 1, :]
    return fields


def as_planes(fields: Array) -> Floats:
    """Complex (..., pixels) as (..., 2, pixels)."""
    return np.ascontiguousarray(np.stack([fields.real, fields.imag], axis=-2), np.float32)


def medium_of(planes: Floats) -> MatrixMedium:
    return MatrixMedium(as_fields(planes).T)
