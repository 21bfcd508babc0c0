"""How well a matrix predicts patterns that its fit has not seen, and what those frames say besides."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration.envelope import find_halo
from calibration.estimate import power
from calibration.shots import misfits
from optics.exposure import if_few
from optics.rows import Array

NEARLY_PERFECT = 0.99
"""Of the correlation that the noise allows."""

_GOOD = 0.95  # of the correlation that the noise allows
_MOSTLY_NOISE = 0.5  # a limit under this: three quarters of the frames' variance is noise
_LEAST_UNEXPLAINED = 1e-3  # that the unseen patterns can resolve
_REPEATS_WELL = 0.97  # a limit
_UNPREDICTED = 0.5  # of a pixel's variance
_STANDS_OUT = 30  # times the usual pixel's squared error
_MIXING = 0.25  # of the segments reach a pixel. A Gaussian medium has a half, by the participation ratio
_MIXING_PIXELS = 256  # that are looked at
_FEWEST_FOR_CONTRAST = 200  # pixels
_STRETCHES = 12
_MOST_MODES_ERROR = 0.1  # relative standard error


def predicts(prediction: float, limit: float | None) -> bool:
    """Whether this correlation is as good as a matrix must be."""
    return not mostly_noise(limit) and prediction >= _GOOD * (limit or 1)


def margin(prediction: float, limit: float | None) -> float:
    """By what factor the prediction's error, or the noise, could grow before `predicts` fails."""
    unexplained = max(1 - prediction / (limit or 1), _LEAST_UNEXPLAINED)
    by_error = (1 - _GOOD) / unexplained
    if limit is None or limit >= 1:
        return by_error
    return min(by_error, _signal_to_noise(limit) / _signal_to_noise(_MOSTLY_NOISE))


def _signal_to_noise(limit: float) -> float:
    return limit**2 / (1 - limit**2)


def mostly_noise(limit: float | None) -> bool:
    return limit is not None and limit < _MOSTLY_NOISE


@dataclass(frozen=True, eq=False)
class Trial:
    """Frames of unseen patterns beside their prediction, in counts above black.

    ``light`` is (1 or 2 passes, patterns, pixels), and ``predicted`` (patterns, pixels).
    """

    light: Array
    predicted: Array

    @property
    def residuals(self) -> Array:
        return np.asarray(self.light - self.predicted)

    def bad_pixels(self, suspects: Array) -> Array:
        """Those that the matrix fails on, if they were suspected or are far less steady than the rest."""
        error = self.residuals.var(axis=(0, 1))
        unsteadiness = np.square(self.light[0] - self.light[1]).mean(axis=0) if len(self.light) == 2 else error
        unpredicted = error >= _UNPREDICTED * self.light.var(axis=(0, 1))
        standing_out = unpredicted & (unsteadiness > _STANDS_OUT * np.median(unsteadiness) + _UNPREDICTED * error)
        return np.asarray((unpredicted & suspects) | if_few(standing_out))

    def bad_patterns(self) -> Array:
        """The numbers of those with a bad frame in either pass."""
        misfit = self.light[0] - (self.light[1] if len(self.light) == 2 else self.predicted)
        return misfits(misfit, float(self.predicted.var(axis=0).mean()))

    def of_pixels(self, kept: Array) -> Trial:
        return self if kept.all() else Trial(self.light[:, :, kept], self.predicted[:, kept])

    def without_patterns(self, numbers: Array) -> Trial:
        return Trial(np.delete(self.light, numbers, axis=1), np.delete(self.predicted, numbers, axis=0))

    @cached_property
    def prediction(self) -> float:
        return _correlation(self.light[0], self.predicted)

    @property
    def achieved(self) -> float:
        """The prediction as a share of its limit."""
        return self.prediction / (self.limit or 1)

    @property
    def repeats_well(self) -> bool:
        """If not, fields that differ between the passes may lower the contrast just as several modes do."""
        return self.limit is None or self.limit > _REPEATS_WELL

    def slope(self) -> float:
        """Of the frames against their prediction. No offset affects it."""
        swing = self.predicted - self.predicted.mean(axis=0, dtype=float)
        return float(np.vdot(self.light.mean(axis=0), swing) / (np.vdot(swing, swing) or 1))

    def unexplained(self) -> float:
        """The share of the frames' variance that is neither predicted nor noise. A wrong scale counts too."""
        first, second = self.light - self.light.mean(axis=1, keepdims=True, dtype=float)
        residuals = self.residuals.astype(float)
        variance = np.vdot(first, second)
        return float(np.vdot(residuals[0], residuals[1]) / variance) if variance > 0 else 0.0

    @cached_property
    def limit(self) -> float | None:
        """What a perfect matrix would reach. It takes two passes to know."""
        return math.sqrt(max(_correlation(*self.light), 0)) if len(self.light) == 2 else None


def _correlation(first: Array, second: Array) -> float:
    first = first - first.mean(axis=0, dtype=float)
    second = second - second.mean(axis=0, dtype=float)
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def mixes(matrix: Array) -> bool:
    """Whether each pixel hears many segments. A fibre in its mode basis does not, and its frames are no speckle."""
    entries = power(matrix[:: max(1, len(matrix) // _MIXING_PIXELS)]).astype(float)
    entries /= entries.mean(axis=0) + 1e-300  # the beam's profile is another matter
    heard = np.square(entries.sum(axis=1)) / (np.square(entries).sum(axis=1) + 1e-300)
    return bool(np.median(heard) > _MIXING * entries.shape[1])


def count_modes(trial: Trial, background: Array, good_pixels: Array) -> float | None:
    """1 / contrast², if that is known to a tenth. ``good_pixels`` has the frame's shape."""
    if np.count_nonzero(good_pixels) < _FEWEST_FOR_CONTRAST:
        return None
    # A background is room light only if the rest is explained. Otherwise the fit has put other modes there.
    room_light = background[good_pixels.ravel()] if trial.achieved >= NEARLY_PERFECT else 0
    frames = np.zeros((*trial.light.shape[:2], *good_pixels.shape), np.float32)
    frames[:, :, good_pixels] = trial.light - room_light
    halo = find_halo(frames[0], good_pixels)
    first, last = (light[:, halo.lit] / halo.profile[halo.lit].astype(float) for light in (frames[0], frames[-1]))
    if first.shape[1] < _FEWEST_FOR_CONTRAST // 2:
        return None

    # The product of two passes holds no noise.
    first_means = first.mean(axis=1, keepdims=True)
    last_means = last.mean(axis=1, keepdims=True)
    mean_squared = float(np.vdot(first_means, last_means))
    if mean_squared <= 0:
        return None
    by_pixel = np.einsum("fp,fp->p", first - first_means, last - last_means) / mean_squared
    contrast_squared = float(by_pixel.mean()) + halo.absorbed

    # Neighbours share their grains, so the error comes from the scatter between whole stretches of the frame.
    brightness = (first * last_means).sum(axis=0) / mean_squared
    influence = by_pixel - 2 * contrast_squared * brightness
    error = np.std([stretch.mean() for stretch in np.array_split(influence, _STRETCHES)]) / math.sqrt(_STRETCHES - 1)
    return 1 / contrast_squared if error < _MOST_MODES_ERROR * contrast_squared else None
