"""A stand-in for the bench while an encoding is trained: its matrix, and its camera's noise and ceiling."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from optics.bench import Bench
from optics.exposure import exposure_for
from optics.layers.encoding import show_levels
from optics.layers.table_code import level_of_each_segment
from optics.rows import Array
from specklekit.torch.optics import MatrixOptics

_FEATURE_SCALE = 2.0  # the root mean square feature of a fully lit SLM
_ROOT_FLOOR = 1e-4  # of that SLM's intensity. At zero, the root's slope is infinite
# Patterns like those that training arrives at on text8: a third of the levels lit, and dimly.
_TRAINED_SHARE = 1 / 3
_TRAINED_LEVEL = 0.2
_TRIAL_PATTERNS = 32


class _Noise(NamedTuple):
    """The variance of a pixel's counts is ``gain`` times their mean above black, plus ``dark``."""

    gain: float
    dark: float


class TrainingMedium:
    """From the sums of the tables to the roots of ``pixels`` evenly spaced pixels.

    The exposure is fixed before training. The tables then learn how much light it takes to rise above the noise
    without clipping.
    """

    def __init__(self, bench: Bench, levels: int, pixels: int, seed: int) -> None:
        if bench.recording or bench.modulation == "binary":
            raise ValueError("a trained encoding needs a live bench with grey levels: an amplitude or a phase SLM")
        about = bench.describe()
        groups = level_of_each_segment(levels, about.segments)
        lit = np.random.default_rng(seed).random((_TRIAL_PATTERNS, levels)) < _TRAINED_SHARE
        patterns = show_levels(_TRAINED_LEVEL * lit[:, groups], bench.modulation).reshape(-1, *bench.input_shape)
        self.exposure_s = exposure_for(bench, patterns)

        self._optics = MatrixOptics.of(bench, self.exposure_s)
        self._optics.keep_pixels(np.arange(pixels) * about.pixels // pixels)
        self._optics.join_segments(groups)
        self._full_light = self._optics.mean_full_light()
        if not self._full_light > 0:
            raise ValueError("no light reaches the camera, so there is nothing to train through")
        self._radians = math.pi if bench.modulation == "phase" else 1.0
        self._top = math.inf if about.saturation is None else about.saturation - about.black_level
        self._noise = None if about.bit_depth is None else _measure_noise(bench, patterns, self.exposure_s)
        self._random = torch.Generator().manual_seed(seed + 1)

    @property
    def feature_scale(self) -> float:
        """`features` are this times the roots of the counts above black."""
        return _FEATURE_SCALE / math.sqrt(self._full_light)

    def features(self, sums: Tensor) -> Tensor:
        counts = self._optics(self._radians * sums.clamp(0, 1))
        if self._noise is None:
            return self.feature_scale * torch.sqrt(counts + _ROOT_FLOOR * self._full_light)
        roots = torch.sqrt(counts.clamp(0, self._top) + self._noise.gain + self._noise.dark)
        with torch.no_grad():  # the camera's root takes the place of the smooth one, which keeps the gradient
            spread = torch.sqrt(self._noise.gain * counts.clamp(min=0) + self._noise.dark)
            read = counts + spread * torch.randn(counts.shape, generator=self._random)
            correction: Tensor = read.clamp(0, self._top).sqrt() - roots
        return self.feature_scale * (roots + correction)


def _measure_noise(bench: Bench, patterns: Array, exposure_s: float | None) -> _Noise:
    """A straight line through the variance of pairs of exposures, against their mean."""
    first = bench.acquire(patterns, exposure_s).astype(float).ravel()
    second = bench.acquire(patterns, exposure_s).astype(float).ravel()
    means = (first + second) / 2 - bench.black_level
    dim = means <= np.quantile(means, 0.9)  # the brightest may have clipped
    design = np.stack([means[dim], np.ones(dim.sum())], axis=1)
    gain, dark = np.linalg.lstsq(design, (first - second)[dim] ** 2 / 2)[0]
    return _Noise(max(float(gain), 0.0), max(float(dark), 1 / 12))  # rounding errs by 1/12 even where pairs agree
