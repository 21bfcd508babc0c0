"""Stacks of frames, reduced one at a time to what photon transfer needs of them."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibration.camera.lines import UNKNOWN, Estimate
from calibration.camera.pixels import BadPixels, PixelSearch, offset_pattern
from optics.rows import Array, Rows, as_rows, block_rows, blocks

_SAMPLE_PIXELS = 2**14  # one pair of frames then gives a variance to 1 %, and memory does not grow with the sensor
_GLITCH = 4  # times the usual change between two frames
_GLITCH_PIXELS = 256  # are enough to see one
_ERRATIC = 8  # times the variance that 98 % of the pixels stay under, which chance gives to one pixel in 1e10
_MOST_FLICKER = 0.25  # of a pixel's variance
_LEAST_TO_FOLLOW = 32  # unclipped pixels, to tell the flicker by


class Exposures(NamedTuple):
    """Two or more frames of one scene, for `analyse_camera`.

    Attributes
    ----------
    frames
        (n, rows, columns) counts, in the order of their exposure.
    bright
        False if no light was meant to reach the camera.
    dose
        Anything proportional to the light, such as the exposure time. None if it is unknown.
    """

    frames: Rows
    bright: bool
    dose: float | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    """One scene at the sampled pixels. Its arrays are (pixels,)."""

    mean: Array
    variance: Array
    """Half the mean square change from one frame to the next, less what the flicker of whole frames adds."""
    change: Array
    """The first of those changes."""
    steady: Array
    """False where a pixel jumps about far more than the others, or flicker drove it into the ceiling."""
    offset: Array
    """The part of the mean that is the pixel's own black level less the common one. It is 0 where that is unknown."""
    depth: int
    dose: float | None
    motion: Estimate
    """At most this share of the variance comes from speckle that moves. It is 0 where two frames cannot tell."""
    power_error: float
    """How well the laser's flicker lets these frames tell their mean light, as a share of it."""
    shared_error: float
    """Of the mean variance, from how it differs between frames. More pixels do not lessen what they all share."""

    @property
    def evened(self) -> Array:
        """The mean, as if all the pixels had one black level."""
        return np.asarray(self.mean - self.offset)

    @property
    def variance_error(self) -> float:
        """The relative standard error of one pixel's variance. Neighbouring changes share a frame."""
        changes = self.depth - 1
        return math.sqrt(3 * changes - 1) / changes

    def only(self, pixels: Array) -> Scene:
        return dataclasses.replace(
            self,
            mean=self.mean[pixels],
            variance=self.variance[pixels],
            change=self.change[pixels],
            steady=self.steady[pixels],
            offset=self.offset[pixels],
        )


@dataclass(frozen=True, eq=False)
class Scenes:
    """All the scenes at the good pixels of the sample, and whole-frame masks of the bad ones."""

    darks: list[Scene]
    brights: list[Scene]
    hot: Array
    dead: Array
    pixels: int
    """How many good pixels each scene has."""
    dose_error: float | None = None
    """If the speckle or the laser changed between the scenes: the share by which that may shift their mean light."""

    def without_darkness(self) -> Scenes:
        """With the dark scenes taken as the dimmest lit ones."""
        return dataclasses.replace(self, darks=[], brights=self.darks + self.brights)


def reduce_scenes(
    exposures: Iterable[Exposures], black_level: float, suspects: Array | None = None, known: BadPixels | None = None
) -> Scenes:
    """``suspects`` masks the pixels that a diagnosis found to be bad. ``known`` takes the place of any search."""
    darks: list[Scene] = []
    brights: list[Scene] = []
    search = None
    offsets: Array | float = 0.0
    for given, bright, dose in exposures:
        frames = as_rows(given)
        if len(frames.shape) != 3 or frames.shape[0] < 2:
            raise ValueError(f"photon transfer needs two or more exposures of each scene, not the shape {frames.shape}")
        if search is None:
            search = PixelSearch(frames.shape[1:], suspects)
            sample = _sample(search.suspects)
        if frames.shape[1:] != search.shape:
            raise ValueError(f"one scene has frames of {search.shape}, and another of {frames.shape[1:]}")
        picture, values, suspect_values = _read(frames, sample, search.suspects)
        scene = _scene(values, black_level if bright else None, offsets if bright else 0.0, dose)
        if not (bright or darks):
            offsets = offset_pattern(values, black_level)
        if bright:
            search.add_lit(picture, suspect_values)
        else:
            search.add_dark(picture, dose or 0.0, math.sqrt(np.median(scene.variance)))
        (brights if bright else darks).append(scene)
    if search is None or not brights:
        raise ValueError("photon transfer needs two or more exposures of each of some lit scenes")

    hot, dead = known or search.result(black_level)
    if not hot.shape == dead.shape == search.shape:
        raise ValueError(f"the masks of bad pixels must have the shape of a frame, {search.shape}")
    good = ~(hot | dead).ravel()[sample]
    for scenes in (darks, brights):
        for number, scene in enumerate(scenes):  # in place, so that memory does not double
            scenes[number] = scene.only(good)
    return Scenes(darks, brights, hot, dead, int(good.sum()))


def _sample(suspects: Array) -> Array:
    """Drawn at random, since a stride could fall in step with a sensor's columns."""
    pixels = np.flatnonzero(~suspects)
    return np.sort(np.random.default_rng(0).choice(pixels, min(len(pixels), _SAMPLE_PIXELS), replace=False))


def _read(frames: Rows, sample: Array, suspects: Array) -> tuple[Array, Array, Array]:
    """The mean picture, and the (n, pixels) counts of the sample and of the suspects."""
    count = frames.shape[0]
    total = np.zeros(suspects.shape, np.float32)
    values = np.empty((count, len(sample)), np.float32)
    suspect_values = np.empty((count, suspects.sum()), np.float32)
    for rows in blocks(count, block_rows(suspects.size)):
        block = np.asarray(frames[rows])
        total += block.sum(axis=0, dtype=np.float32)
        values[rows] = block.reshape(len(block), -1)[:, sample]
        suspect_values[rows] = block[:, suspects]
    if not np.isfinite(total).all():
        raise ValueError("the frames must hold finite numbers")
    return total / count, values, suspect_values


def _scene(values: Array, black_level: float | None, offsets: Array | float, dose: float | None) -> Scene:
    """``values`` is (n, pixels). Flicker is taken out if there is a ``black_level`` to tell the light by."""
    values = _without_glitches(values)
    mean = values.mean(axis=0, dtype=float).astype(np.float32)
    deviations = values - mean
    steady = _steady(mean, np.square(deviations).mean(axis=0))
    unclipped = steady & (values < values[:, steady].max()).all(axis=0)
    power_error = 0.0
    offset = np.asarray(offsets * unclipped, np.float32)
    light = (mean - offset - np.float32(black_level or 0)).clip(0) * unclipped
    if black_level is not None and np.count_nonzero(light > 1) > _LEAST_TO_FOLLOW:
        flicker = deviations[:, unclipped].sum(axis=1) / light.sum()
        deviations -= np.outer(flicker, light)
        deviations /= np.sqrt(1 - light / light.sum())  # each pixel's own noise was in the flicker, and lost this much
        power_error = float(flicker.std(ddof=1)) / math.sqrt(len(values))
        # A pixel that reached the top keeps its flicker, which would pass for noise wherever it is the larger.
        of_flicker = (mean - black_level) ** 2 * flicker.var()
        of_noise = (mean - black_level) * float(np.square(deviations[:, unclipped]).mean(axis=0).sum() / light.sum())
        is_blinded = values.min(axis=0) == values.max(axis=0)
        steady &= unclipped | is_blinded | (of_flicker < _MOST_FLICKER * of_noise)
    changes = np.diff(deviations, axis=0)
    halved_squares = np.square(changes) / 2
    variance = halved_squares.mean(axis=0)
    by_frame = halved_squares[:, steady].mean(axis=1)
    shared_error = float(by_frame.std()) * math.sqrt(2 / len(by_frame))
    return Scene(
        mean=mean,
        variance=variance,
        change=changes[0].copy(),
        steady=steady,
        offset=offset,
        depth=len(values),
        dose=dose,
        motion=_motion(deviations[:, unclipped], variance[unclipped], shared_error),
        power_error=power_error,
        shared_error=shared_error,
    )


def _without_glitches(values: Array) -> Array:
    """Leave out a frame that is black, torn, or a copy of the one before."""
    if len(values) < 4:
        return values
    some = values[:, :: max(1, values.shape[1] // _GLITCH_PIXELS)]
    distances = np.abs(some - np.median(some, axis=0)).mean(axis=1)
    steps = np.abs(np.diff(some, axis=0)).mean(axis=1)
    is_far = distances > _GLITCH * np.median(steps) + 1
    is_copy = np.append(False, steps < np.median(steps) / _GLITCH)
    kept = ~(is_far | is_copy)
    return values[kept] if kept.sum() > len(values) / 2 else values


def _steady(mean: Array, variance: Array) -> Array:
    """False for the pixels that blink, or hold a time stamp."""
    level = mean - np.quantile(mean, 0.01)
    per_count = variance / (level + level.mean() + 1)
    is_erratic = per_count > _ERRATIC * np.quantile(per_count, 0.98)
    return np.asarray(~is_erratic | (variance < 1))  # a count up or down is only the rounding


def _motion(deviations: Array, variance: Array, shared_error: float) -> Estimate:
    """Noise is the same between distant frames as between neighbours. Motion grows at least in step with the gap."""
    gap = (len(deviations) + 1) // 2
    if gap < 2 or not variance.any():
        return UNKNOWN
    distant = np.square(deviations[gap:] - deviations[:-gap]).mean(axis=0) / 2
    growth = distant - variance
    error = max(float(growth.std()) / math.sqrt(len(growth)), math.sqrt(2) * shared_error)
    scale = (gap - 1) * float(variance.mean())
    return Estimate(float(growth.mean()) / scale, error / scale)
