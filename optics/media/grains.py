"""Speckle whose grains have a size, and the points within a pixel at which it is sampled.

A pixel integrates the intensity over its area. The mean over a small square of points stands for that integral.
Their spacing is chosen to give the integral's contrast exactly, so two points a side do for grains of a pixel or more.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from optics.rows import Array, Floats

SMALLEST_GRAIN_PX = 0.1
LARGEST_GRAIN_PX = 1000

_POINT_LIKE_CONTRAST = 0.99  # above this one point a pixel is right within 1 %
_SPARE_POINTS = 1.3  # n independent points a side give the contrast 1 / n: with fewer to spare they lie too far apart
_BISECTIONS = 40
_PERIODS = np.arange(-4, 4)[:, None]  # the frame is periodic, so the correlation of these copies of it adds up
_GAIN_STEP = 2.0**-16  # gains are rounded, so that the medium does not depend on the last bits of LAPACK
_NO_POWER = 1e-9  # eigenvalues below this are rounding errors


def pixel_contrast(grain_px: float) -> float:
    """The contrast on square pixels of speckle whose intensity correlation is a Gaussian of this full width."""
    rate = 4 * math.log(2) / grain_px**2
    return math.sqrt(math.pi / rate) * math.erf(math.sqrt(rate)) + math.expm1(-rate) / rate


@functools.lru_cache
def sample_offsets(grain_px: float) -> tuple[float, ...]:
    """Where the points lie along one side of a pixel, in pixels."""
    wanted = pixel_contrast(grain_px)
    if wanted > _POINT_LIKE_CONTRAST:
        return (0.0,)
    steps = np.arange(math.ceil(_SPARE_POINTS / wanted))
    gaps = np.subtract.outer(steps, steps)
    too_close, too_far = 0.0, 1.0
    for _ in range(_BISECTIONS):
        spacing = (too_close + too_far) / 2
        contrast = np.exp2(-((2 * gaps * spacing / grain_px) ** 2)).mean()
        if contrast > wanted:
            too_close = spacing
        else:
            too_far = spacing
    return tuple((steps * too_close).tolist())


def smooth(pictures: Array, half_width: float | Sequence[float]) -> None:
    """Filter white noise in place, keeping its variance, to the correlation 2 ** -(r / half_width)², periodically."""
    shape = pictures.shape[-2:]
    spectra = []
    for size, width in zip(shape, np.broadcast_to(half_width, 2), strict=True):
        correlation = _correlation(size, width)
        spectra.append(np.fft.fft(correlation / correlation[0]).real.clip(0) ** 0.5)
    gain = np.outer(*spectra)[:, : shape[1] // 2 + 1].astype(np.float32)
    for picture in pictures.reshape(-1, *shape):
        picture[:] = np.fft.irfft2(np.fft.rfft2(picture) * gain, shape)


def give_grains(planes: Floats, frame_shape: tuple[int, int], grain_px: float, offsets: Sequence[float]) -> None:
    """Turn white noise into speckle fields, in place. A row holds one whole frame for each point of a pixel."""
    half_width = grain_px / math.sqrt(2)  # the intensity correlation is the square of the field's
    side = len(offsets)
    if side == 1:
        smooth(planes.reshape(-1, *frame_shape), half_width)
        return
    down = _mixing(frame_shape[0], half_width, offsets)[:, :, None, :, None]
    across = _mixing(frame_shape[1], half_width, offsets)[:, :, None, :]
    for real, imaginary in planes.reshape(-1, 2, side, side, *frame_shape):
        spectra = real + 1j * imaginary  # the spectrum of white noise is white noise
        spectra = np.asarray(sum(down[:, k] * spectra[k] for k in range(side)))
        spectra = np.asarray(sum(across[:, k] * spectra[:, k, None] for k in range(side)))
        fields = np.fft.ifft2(spectra, norm="ortho")
        real[:] = fields.real
        imaginary[:] = fields.imag


def _correlation(size: int, half_width: float, shift: float = 0) -> Array:
    lags = np.arange(size) + size * _PERIODS + shift
    return np.asarray(np.exp2(-((lags / half_width) ** 2)).sum(axis=0))


def _mixing(size: int, half_width: float, offsets: Sequence[float]) -> Array:
    """(points, points, size): at each frequency, the square root of the points' cross-spectrum along one axis."""
    correlations = np.array([[_correlation(size, half_width, one - other) for other in offsets] for one in offsets])
    cross_spectra = np.fft.fft(correlations / correlations[0, 0, 0]).transpose(2, 0, 1)
    powers, vectors = np.linalg.eigh(cross_spectra)
    amplitudes = np.sqrt(np.where(powers > _NO_POWER, powers, 0))
    roots = (vectors * amplitudes[:, None, :]) @ vectors.conj().swapaxes(1, 2)
    rounded = np.round(roots / _GAIN_STEP) * _GAIN_STEP
    return np.ascontiguousarray(rounded.transpose(1, 2, 0), np.complex64)
