"""From frames to two matrices, signal and noise, with a row for each pattern and a column for each pixel."""

import math
from dataclasses import dataclass

import numpy as np

from calibration.diagnosis.mismatch import flicker_depth, mismatch
from calibration.diagnosis.sample import Sample
from calibration.rank.trial import Trial
from optics.description import Pair
from optics.rows import Array

_PIXELS_A_DIRECTION = 3  # with as many independent pixels, the ones between them are not needed


@dataclass(frozen=True, eq=False)
class Pixels:
    """Which pixels of the shots the gate keeps, and what became of the others."""

    kept: Array
    """(pixels,) mask"""
    clipped: int
    independent: int
    stride: Pair
    """Between independent pixels, on the whole frame."""
    saturated_fraction: float


@dataclass(frozen=True, eq=False)
class Matrices:
    signal: Array
    noise: Array
    flicker: float


def two_exposures(trial: Trial, sample: Sample) -> tuple[Array, Array]:
    """Which of the judged patterns have a good frame, and (those, 2) the numbers of their first two.

    Where only one is good, it stands in both places.
    """
    shots = trial.shots
    good = np.flatnonzero(sample.usable & ~shots.in_probe)
    good = good[np.argsort(shots.shown[good], kind="stable")]
    starts = np.searchsorted(shots.shown[good], trial.judged, side="left")
    stops = np.searchsorted(shots.shown[good], trial.judged, side="right")
    present = stops > starts
    places = np.column_stack([starts, np.minimum(starts + 1, stops - 1)])
    return present, good[places[present]]


def choose_pixels(sample: Sample, exposures: Array, expected_rank: int) -> Pixels:
    """Clipping is repeatable and would add false rank, so a pixel that clipped even once is left out."""
    shots = sample.shots
    good = ~sample.bad_pixels.ravel()
    suspects = np.flatnonzero(sample.clipped_pixels)
    at_ceiling = shots.counts[np.ix_(exposures.ravel(), suspects)] >= (sample.ceiling or math.inf)
    clipped = suspects[at_ceiling.any(axis=0)]
    good[clipped] = False

    down, across = sample.grains.stride
    apart = np.zeros(sample.bad_pixels.shape, bool)
    apart[::down, ::across] = True
    independent = good & apart.ravel()
    return Pixels(
        kept=independent if independent.sum() >= _PIXELS_A_DIRECTION * expected_rank else good,
        clipped=len(clipped),
        independent=int(apart.sum()),
        stride=(down * shots.stride[0], across * shots.stride[1]),
        saturated_fraction=int(at_ceiling.sum()) / max(1, exposures.size * good.size),
    )


def signal_and_noise(sample: Sample, exposures: Array, kept: Array) -> Matrices:
    """The mean of the two exposures above black, and half their difference at equal laser power.

    Flicker scales whole frames, which cannot change the rank, so it must not raise the floor.
    """
    counts = sample.shots.counts if kept.all() else sample.shots.counts.compress(kept, axis=1)
    black = sample.shots.about.black_level
    first = np.subtract(counts[exposures[:, 0]], black, dtype=np.float32)
    second = np.subtract(counts[exposures[:, 1]], black, dtype=np.float32)
    differences = mismatch(first, second)
    flicker = flicker_depth(differences)
    noise = differences.rest
    noise /= 2

    # A single exposure is √2 times as noisy as a mean of two. Another pattern's noise, shifted, stands in for it.
    single = exposures[:, 0] == exposures[:, 1]
    if single.any() and not single.all():
        stand_ins = np.resize(np.flatnonzero(~single), single.sum())
        noise[single] = math.sqrt(2) * np.roll(noise[stand_ins], 1, axis=1)
    return Matrices(differences.mean, noise, flicker)
