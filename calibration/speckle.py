"""The statistics of the speckle: contrast, modes, grain, and how many pixels are independent."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage, special

from calibration.frames import bad_pixels, pick, repeats
from calibration.report import Report
from optics.backend import Backend, Series
from optics.bench import describe
from optics.exposure import exposure_for
from optics.patterns import random_patterns
from optics.rows import Array, spread
from optics.transitional import expose, exposed, recording_of

_ENVELOPE_PX = 16  # the blur that gives the beam's envelope, unless the grains need a wider one
_VALUES = 2**22  # enough for any figure here
_UNRELATED = 0.1  # the correlation below which two pixels count as independent


@dataclass(frozen=True, eq=False)
class SpeckleReport(Report):
    contrast: float
    """Standard deviation over mean, with the beam's envelope taken out, and the noise if ``noise_removed``."""
    raw_contrast: float
    noise_removed: bool
    modes: float
    gamma_distance: float
    """The largest gap between the intensities' distribution and the gamma law of the same contrast."""
    grain_px: float
    """Full width at half maximum of the intensity's autocorrelation, and at least 1."""
    grain_rows_columns_px: tuple[float, float]
    independent_pixels: int
    pixels: int
    stride: tuple[int, int]
    """``frame[::stride[0], ::stride[1]]`` keeps pixels that are nearly independent."""
    saturated_fraction: float
    frame: Array = field(repr=False)
    quantiles: Array = field(repr=False)
    """Of intensity over envelope, at evenly spaced probabilities."""
    correlation: Array = field(repr=False)
    """(2, lags): along rows, and along columns."""


def measure_speckle(backend: Backend) -> SpeckleReport:
    """Expose random patterns twice each, at an exposure that suits them, or take what a recording holds."""
    about = describe(backend)
    count = max(2, min(64, _VALUES // about.pixels))
    if recording := recording_of(backend):
        groups = repeats(recording)
        lit = [group for group in groups if backend.modulation == "phase" or recording.patterns[group[0]].any()]
        numbers = [group[:2] for group in lit if len(group) > 1] or [group[:1] for group in lit or groups]
        frames = pick(recording, spread(np.array(numbers), count))
    else:
        patterns = random_patterns(backend, count)
        with exposed(backend, exposure_for(backend, patterns, afresh=True)):
            frames = expose(backend, patterns.repeat(2, axis=0), Series.CALIBRATION).reshape(
                count, 2, *about.frame_shape
            )
    return analyse_speckle(frames, about.black_level, about.saturation)


def analyse_speckle(
    frames: Array, black_level: float = 0.0, saturation: float | None = None, gain_counts_per_e: float | None = None
) -> SpeckleReport:
    """Analyse (n, rows, columns), or pairs of exposures, (n, 2, rows, columns).

    The noise is taken out with the pairs, or else, as far as it is shot noise, with the gain.
    """
    frames = np.asarray(frames)
    frames = spread(frames if frames.ndim == 4 else frames[:, None], max(1, _VALUES // math.prod(frames.shape[-2:])))
    if frames[0, 0].size < 16:
        raise ValueError(f"a frame of {frames[0, 0].size} pixels is too small for speckle statistics")
    light, clipped = np.subtract(frames, black_level, dtype=float), float((frames >= (saturation or np.inf)).mean())
    paired, level = light.shape[1] > 1, np.maximum(light.mean(axis=(2, 3)), 1e-30)
    raw = float(np.mean(light.std(axis=(2, 3)) / level))
    if paired and len(light) >= 16:
        light[:, :, np.logical_or(*bad_pixels(light))] = level[:, :, None]
    flat, envelope = flatten(light, blur_px := float(_ENVELOPE_PX))
    if (wide := 6 * max(map(_width, _profiles(autocorrelation(flat[:, 0] - 1, flat[:, -1] - 1))))) > blur_px:
        flat, envelope = flatten(light, blur_px := wide)
    flat /= np.maximum(flat.mean(axis=(2, 3), keepdims=True), 0.5)
    covariance, total = autocorrelation(flat[:, 0] - 1, flat[:, -1] - 1), float(flat.var())
    if gain_counts_per_e and not paired:
        covariance[0, 0] -= gain_counts_per_e * np.mean(flat / envelope)
    variance, profiles = max(float(covariance[0, 0]), 0.0), _profiles(covariance)
    seen = light.mean() > 0 and variance > 0.2 * total
    strides, widths = [_stride(profile) for profile in profiles], [_width(profile) for profile in profiles]
    area = math.prod(2 * profile[: 2 * s - 1].clip(0).sum() - 1 for profile, s in zip(profiles, strides, strict=True))
    # The envelope is made of the same grains, and so takes a share of their variance with it.
    variance *= 1 + (1 + variance) * float(area) * max(3 / (4 * math.pi * blur_px**2), 1 / frames[0, 0].size)
    probabilities = (np.arange(1000) + 0.5) / 1000
    quantiles, shape = np.quantile(flat[:, 0], probabilities), 1 / max(total, 1e-12)
    causes = [
        (
            clipped > 0.01,
            f"saturated: {clipped:.0%} of the values clip, which lowers the contrast; shorten the exposure",
        ),
        (not seen and clipped <= 0.01, "no speckle above the noise: check the laser, and lengthen the exposure"),
        (seen and variance < 0.1, "low contrast: over 10 modes add up; use a narrow-line laser, and close the iris"),
    ]
    return SpeckleReport(
        contrast=math.sqrt(variance) if seen else 0.0,
        raw_contrast=raw if light.mean(axis=(2, 3)).min() > 0 else math.inf,
        noise_removed=paired or bool(gain_counts_per_e),
        modes=1 / variance if seen else math.inf,
        gamma_distance=float(np.abs(special.gammainc(shape, shape * quantiles.clip(0)) - probabilities).max()),
        grain_px=math.sqrt(math.prod(widths)),
        grain_rows_columns_px=(widths[0], widths[1]),
        independent_pixels=round(frames[0, 0].size / area),
        pixels=frames[0, 0].size,
        stride=(strides[0], strides[1]),
        saturated_fraction=clipped,
        frame=frames[0, 0].copy(),
        quantiles=quantiles,
        correlation=np.stack([np.pad(p, (0, max(map(len, profiles)) - len(p))) for p in profiles]),
        causes=tuple(text for applies, text in causes if applies),
    )


def flatten(light: Array, blur_px: float = _ENVELOPE_PX) -> tuple[Array, Array]:
    """Each frame over the beam's envelope, which is its Gaussian blur; and that envelope."""
    envelope = ndimage.gaussian_filter(light, blur_px, axes=(-2, -1))
    envelope = np.maximum(envelope, 1e-3 * np.abs(light).mean() + 1e-30)
    return light / envelope, envelope


def autocorrelation(first: Array, second: Array) -> Array:
    """The mean product of two stacks of pictures at each lag, up to half their size."""
    rows, columns = first.shape[-2:]
    padded = rows + rows // 2, columns + columns // 2
    spectrum = (np.fft.rfft2(first, padded) * np.fft.rfft2(second, padded).conj()).real.mean(axis=0)
    down, across = np.arange(rows // 2 + 1), np.arange(columns // 2 + 1)
    return np.asarray(
        np.fft.irfft2(spectrum, padded)[: len(down), : len(across)] / np.outer(rows - down, columns - across)
    )


def independent_stride(first: Array, second: Array) -> tuple[int, int]:
    """The stride that picks independent pixels, from two exposures of many patterns."""
    down, across = _profiles(autocorrelation(first - first.mean(axis=0), second - second.mean(axis=0)))
    return _stride(down), _stride(across)


def _profiles(covariance: Array) -> list[Array]:
    if not covariance[0, 0] > 0:
        return [np.ones(1), np.ones(1)]
    return [covariance[:, 0] / covariance[0, 0], covariance[0] / covariance[0, 0]]


def _stride(profile: Array) -> int:
    return int(np.argmax(np.append(profile, 0) < _UNRELATED))


def _width(profile: Array) -> float:
    """Between lags the profile is taken as Gaussian, which linear interpolation would widen."""
    profile = np.append(profile, 0)
    after = int(np.argmax(profile < 0.5))
    halvings = -np.log2(profile[after - 1 : after + 1].clip(1 / 16 if after == 1 else 1e-3, 1))
    return 2 * math.sqrt(np.interp(1, halvings, [(after - 1) ** 2, after**2]))
