"""Finding hot and dead pixels in the scenes of photon transfer."""

from typing import NamedTuple

import numpy as np

from calibration.envelope import find_halo
from optics.rows import Array

FLAT_CONTRAST = 0.1
"""The contrast below which light counts as a flat field."""

_ROUNDING_NOISE = 0.3  # counts rms
_HOT_OVER_NOISE = 10  # standard deviations
_HOT_OVER_SPECKLE = 50  # times the neighbours' median, where the exponential tail of leaked speckle has long ended
_DEAD = 0.25  # of the neighbours' response to a flat field
_UNMOVED = 0.001  # of the mean response
_JUMP = 0.02  # of the highest count, and more than the noise of any camera
_MOST_CANDIDATES = 2**16
_LEAST_FLOOR = 0.1  # of the mean light
_MOSTLY_OWN = 0.75  # below this share from the SLM, a bench has static light
_TOO_LITTLE_OWN = 0.35  # of the usual
_MOST_LIGHT = 0.5  # in a dark frame, over its spread. Speckle or a halo gives 1 or more
_FARTHEST_OFFSET = 5  # times that spread
_CLEAR_PATTERN = 3  # times the variance that noise leaves in the mean of the dark frames
_LEAST_PATTERN = 0.25  # counts²


class BadPixels(NamedTuple):
    """Masks in the shape of a frame."""

    hot: Array
    dead: Array


class PixelSearch:
    """Keeps only two whole pictures: the sum of the lit scenes, and the longest dark one.

    A dark scene shows hot pixels, and a flat field dead ones. In speckle a dead pixel looks like a dark grain. So there
    a diagnosis, which tries many patterns, names the ``suspects``, and these scenes tell which are dead or erratic.
    """

    def __init__(self, shape: tuple[int, ...], suspects: Array | None) -> None:
        self.shape = shape
        self.suspects = np.zeros(shape, bool) if suspects is None else suspects
        self._light = np.zeros(shape)
        self._jumps: list[Array] = []
        self._dark: Array | None = None
        self._dark_dose = -np.inf
        self._dark_noise = 1.0

    def add_lit(self, picture: Array, suspect_values: Array) -> None:
        self._light += picture
        shot_noise = np.sqrt(suspect_values.mean(axis=0).clip(0))
        self._jumps.append(np.ptp(suspect_values, axis=0) > _HOT_OVER_NOISE * shot_noise + _JUMP * picture.max())

    def add_dark(self, picture: Array, dose: float, noise: float) -> None:
        if dose > self._dark_dose:
            self._dark = picture
            self._dark_dose = dose
            self._dark_noise = noise + _ROUNDING_NOISE

    def result(self, black_level: float) -> BadPixels:
        light = self._light / len(self._jumps)
        is_erratic = np.zeros(self.shape, bool)
        is_erratic[self.suspects] = np.mean(self._jumps, axis=0) > 0.25
        hot = self._hot_in_the_dark()
        response = light - (black_level if self._dark is None else self._dark)
        is_unmoved = np.abs(response) < _UNMOVED * response.mean() + self._dark_noise / 2
        dead = self.suspects & ~hot & is_unmoved & (light - black_level < _DEAD * (light.mean() - black_level))
        if response.std() < 3 * FLAT_CONTRAST * response.mean():  # a flat field, whose dead pixels add contrast
            weak = response < 2 * _DEAD * response.mean()
            dead |= _where(weak, response[weak] < _DEAD * _around(response, weak)) & ~hot
        return BadPixels(hot & ~is_erratic, dead & ~is_erratic)

    def _hot_in_the_dark(self) -> Array:
        if self._dark is None:
            return np.zeros(self.shape, bool)
        excess = self._dark - np.quantile(self._dark, 0.05)
        noise = self._dark_noise

        def limit(usual: Array) -> Array:
            return np.asarray(_HOT_OVER_SPECKLE * (usual - 1.5 * noise).clip(0) + _HOT_OVER_NOISE * noise)

        raised = excess > limit(np.median(excess))
        if raised.sum() > _MOST_CANDIDATES:  # then it is light
            return np.zeros(self.shape, bool)
        return _where(raised, excess[raised] > limit(_around(excess, raised)))


def never_dark(light: Array) -> Array:
    """The hot pixels behind a phase SLM, which has no dark scene. ``light`` answers many different patterns.

    Over n patterns, speckle brings every other pixel down to about an nth of its mean.
    """
    halo = find_halo(light)
    even = light[:, halo.lit] / halo.profile[halo.lit]
    level = even.mean(axis=0)
    floor = np.partition(even, 1, axis=0)[1]  # the second darkest, since one frame may be black
    floor -= np.quantile(floor, 0.05)
    is_hot = floor > _HOT_OVER_SPECKLE / 2 * np.median(floor) + _LEAST_FLOOR * np.median(level)
    # Static laser light also lifts a pixel's floor, but it interferes, and so widens the swing. If the lift were
    # such light, this would be the SLM's own part of the level.
    own = level - np.sqrt((level**2 - even.var(axis=0)).clip(0))
    if np.median(own) < _MOSTLY_OWN * np.median(level):
        is_hot &= own < _TOO_LITTLE_OWN * np.median(own)
    return _where(halo.lit, is_hot)


def _around(picture: Array, pixels: Array) -> Array:
    """The median of the 5 x 5 pixels about each of these."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(picture, 2, "symmetric"), (5, 5))
    return np.asarray(np.median(windows[pixels].reshape(-1, 25), axis=1))


def _where(candidates: Array, confirmed: Array) -> Array:
    mask = np.zeros_like(candidates)
    mask[candidates] = confirmed
    return mask


def offset_pattern(dark: Array, black_level: float) -> Array | float:
    """Each pixel's own black level less the common one, from (n, ...) counts that are meant to be dark.

    It is 0 if the frames hold light, or no pattern above their noise.
    """
    picture = dark.mean(axis=0, dtype=float)
    low, high = np.quantile(picture, [0.16, 0.84])  # no bad pixel moves them
    spread = (high - low) / 2
    noise = float(np.median(dark.var(axis=0, ddof=1))) / len(dark)
    is_dark = abs((low + high) / 2 - black_level) < _MOST_LIGHT * spread
    if not is_dark or spread**2 < _CLEAR_PATTERN * noise + _LEAST_PATTERN:
        return 0.0
    unlit = np.abs(picture - black_level) < _FARTHEST_OFFSET * spread  # the rest are hot, or lie in a small spot
    return np.asarray((picture - picture[unlit].mean()) * unlit)
