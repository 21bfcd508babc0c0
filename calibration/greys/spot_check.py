"""A quick test of whether an SLM gives the phases that it is asked for."""

import math

import numpy as np

from calibration.causes import GREY_TABLE, cause
from calibration.greys.sweep import halves
from calibration.shots import Shots
from optics.patterns import level_index
from optics.rows import Array, spread

CROSSTALK = "crosstalk"

_EIGHTHS = np.arange(7) * (math.tau / 8)  # up to three quarters of a turn, which is all that stepping needs
_FEWEST_PHASES = 4  # any three fit a + b cos φ + c sin φ
_MOST_MISFIT = 0.025  # rms, of the fringes. A stroke that is 5 % off gives 0.04, and a measured table under 0.015
_WORSE_BY_CROSSTALK = 1.4  # times, on a chequerboard. Chance moves it by a tenth
_BY_FLICKER = 1.0  # times its rms: the most that two passes share of it by chance
_MOST_PIXELS = 4096
_CLEARLY = 5  # standard errors


def wrong_phases(shots: Shots, levels: int | None, good_pixels: Array) -> tuple[str, ...]:
    """The cause, if the frames are clearly not a + b cos φ + c sin φ in the phase that was asked for."""
    phases = np.unique(level_index(_EIGHTHS, "phase", levels)) * (math.tau / levels) if levels else _EIGHTHS
    if len(phases) < _FEWEST_PHASES:
        return ()
    pixels = spread(np.flatnonzero(good_pixels), _MOST_PIXELS)
    shape = shots.bench.input_shape
    misfit = _misfit(shots, halves(shape)[0], phases, pixels)

    # A wrong curve does not care which segments are turned. Crosstalk does, for it acts only along their edges.
    chequered = np.indices(shape).sum(axis=0) % 2 == 0
    if _misfit(shots, chequered, phases, pixels) > max(_MOST_MISFIT, _WORSE_BY_CROSSTALK * misfit):
        evidence = "a segment's phase depends on its neighbours'"
        return (cause(CROSSTALK, evidence, "use larger segments, with slm.segment_px"),)
    if misfit <= _MOST_MISFIT:
        return ()
    evidence = f"the SLM's phases are not those asked for, and fringes are {misfit:.0%} off their cosine"
    return (cause(GREY_TABLE, evidence, "run `specklekit calibrate greys`, and set the slm.grey_table that it gives"),)


def _misfit(shots: Shots, turned: Array, phases: Array, pixels: Array) -> float:
    """The rms share of the fringes that is no cosine when these segments are turned. 0 if it could be noise."""
    generator = np.random.default_rng(5)
    passes = np.empty((3, len(phases), len(pixels)))
    for light in passes:
        order = generator.permutation(len(phases))
        light[order] = shots.light(turned * phases[order, None, None])[:, pixels]
    picture = passes.mean(axis=(0, 1))
    powers = passes @ picture / (picture @ picture or 1)
    passes -= powers[..., None] * picture  # flicker goes with the picture, and only scales the fringes
    flicker = float(np.median(np.abs(powers - np.roll(powers, 1, axis=0))))  # about its rms

    harmonics = np.linalg.qr(np.stack([np.ones(len(phases)), np.cos(phases), np.sin(phases)], axis=1))[0]
    fringes = passes - passes.mean(axis=1, keepdims=True)
    residuals = passes - harmonics @ (harmonics.T @ passes)

    # The product of two passes holds no noise, and of three passes two are free of any one bad frame.
    pairs = (0, 1), (1, 2), (2, 0)
    by_pixel = min(((residuals[a] * residuals[b]).sum(axis=0) for a, b in pairs), key=np.sum)
    fringe_power = float(np.median([np.vdot(fringes[a], fringes[b]) for a, b in pairs]))
    clear = by_pixel.sum() > _CLEARLY * by_pixel.std() * math.sqrt(len(by_pixel))
    misfit = math.sqrt(by_pixel.sum() / fringe_power) if clear and fringe_power > 0 else 0.0
    return min(1.0, misfit) if misfit > _BY_FLICKER * flicker else 0.0
