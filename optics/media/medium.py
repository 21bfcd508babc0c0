"""The settings of a scattering medium and its laser, and the random matrices that stand for one."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from optics.kernels.product import Floats
from optics.rows import Array
from optics.settings import Settings

MAX_MATRIX_ENTRIES = 2**29

_ONLY_FOR = {
    "gaussian": ("grain_px", "decorrelation_s"),
    "screens": ("memory_px",),
    "measured": ("path", "dataset", "index"),
    "gaussian or screens": ("polarisation",),
    "gaussian or measured": ("coherence",),
}


class Medium(Settings):
    """By default a complex Gaussian matrix of unit variance. docs/setup.md gives each effect's closed form."""

    model: Literal["gaussian", "screens", "measured"] = "gaussian"
    coherence: float = Field(default=1.0, ge=0, le=1)
    """Share of the light that interferes. At 0 the segments add in intensity."""
    flux_e_per_s: float = Field(default=5e5, ge=0, le=1e18)
    """Mean electrons a second on one pixel from one fully lit segment."""
    flicker: float = Field(default=0.0, ge=0, le=0.25)
    """Relative standard deviation of the laser's power from frame to frame."""
    polarisation: float = Field(default=1.0, ge=0, le=1)
    reference: float = Field(default=0.0, ge=0, le=1e9)
    """Static laser light that interferes with the SLM's, as bright as this many lit segments."""
    background_e_per_s: float = Field(default=0.0, ge=0, le=1e15)
    """Even light that does not interfere."""
    grain_px: float | None = Field(default=None, ge=1, le=1000)
    decorrelation_s: float | None = Field(default=None, ge=1e-9)
    memory_px: float = Field(default=4.0, ge=0.1, le=1e6)
    path: str | None = None
    dataset: str | None = None
    index: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _fits_model(self) -> Self:
        for models, keys in _ONLY_FOR.items():
            for key in keys:
                if self.model not in models and getattr(self, key) != type(self).model_fields[key].default:
                    raise ValueError(f"{key} is for the {models} model, not for {self.model}")
        if self.model == "measured" and not self.path:
            raise ValueError("the measured model needs the path of its matrix")
        return self


class Measured(NamedTuple):
    """Intensity = |matrix x + reference|² + background. The matrix is (pixels, segments), the others (pixels,)."""

    matrix: Array
    reference: Array | None = None
    background: Array | None = None


def check_matrix_size(inputs: int, pixels: int, copies: int = 1) -> None:
    if (entries := inputs * pixels * copies) > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"a matrix from {inputs:,} segments to {pixels:,} pixels needs {entries * 8e-9:,.1f} GB, and the limit is "
            '4.3 GB: set medium.model = "screens", whose memory grows only with the pixels'
        )


def gaussian_planes(inputs: int, pixels: int, seed: int | Sequence[int]) -> Floats:
    """A unit-variance complex Gaussian matrix, as (inputs, 2, pixels): real parts, then imaginary."""
    check_matrix_size(inputs, pixels)
    planes = np.random.default_rng(seed).standard_normal((inputs, 2, pixels), dtype=np.float32)
    planes *= math.sqrt(0.5)
    return planes


def as_fields(planes: Floats) -> Array:
    """(..., 2, pixels) as complex (..., pixels)."""
    fields = np.empty(planes[..., 0, :].shape, np.complex64)
    fields.real, fields.imag = planes[..., 0, :], planes[..., 1, :]
    return fields


def as_planes(fields: Array) -> Floats:
    """Complex (..., pixels) as (..., 2, pixels)."""
    return np.ascontiguousarray(np.stack([fields.real, fields.imag], axis=-2), np.float32)


def smooth(pictures: Array, half_width: float | Sequence[float]) -> None:
    """Filter white noise in place, keeping its variance, to the correlation 2 ** -(r / half_width)², periodically."""
    shape, spectra = pictures.shape[-2:], []
    for size, width in zip(shape, np.broadcast_to(half_width, 2), strict=True):
        lags = np.arange(size) + size * np.arange(-4, 4)[:, None]
        correlation = np.exp2(-((lags / width) ** 2)).sum(axis=0)
        spectra.append(np.fft.fft(correlation / correlation[0]).real.clip(0) ** 0.5)
    gain = np.outer(*spectra)[:, : shape[1] // 2 + 1].astype(np.float32)
    for picture in pictures.reshape(-1, *shape):
        picture[:] = np.fft.irfft2(np.fft.rfft2(picture) * gain, shape)
