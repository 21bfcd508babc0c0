"""Evenly lit: every part of the SLM sends about as much light to the camera."""

import math
from typing import NamedTuple

import numpy as np

from calibration.causes import LEAKAGE, UNEVEN_BEAM, cause
from calibration.diagnosis.mismatch import TINY, mean_product
from calibration.diagnosis.probe import TILES, tile_of_segments
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.verdict import UNTESTED, Verdict
from optics.rows import Array

_FATAL = 0.4  # the dimmest tile over the brightest. A Gaussian beam with 1/e² at the edge gives about 0.2
_NOTABLE = 0.7
_KNOWN_TO = 0.15  # the error, relative to the mean, within which a profile counts as measured
_SOLVING_STEPS = 20
_LARGEST_SHARE = 0.9
_LEAKY = 0.5  # share of the light that stays on. A 100:1 SLM has 0.2 to 0.3 with two segments of 54 lit


class Beam(NamedTuple):
    """The light on the SLM, in mean counts on the camera."""

    segments: Array
    """(segments,) what each one adds. It is even where the patterns do not tell."""
    measured: bool
    dark: float | None
    """What remains with every segment dark. None if no pattern shows that."""


def measure_beam(sample: Sample) -> Beam:
    """Fit how much each tile changes the frame: its mean if the SLM dims, and its speckle if it turns phases."""
    return _phase_beam(sample) if sample.shots.about.modulation == "phase" else _dimming_beam(sample)


def _dimming_beam(sample: Sample) -> Beam:
    dark = float(sample.light[sample.blank].mean()) if len(sample.blank) else None
    added = sample.model_frames.mean(axis=(0, 2)) - (dark or 0.0)
    lit = np.square(sample.model_patterns, dtype=np.float32)
    profile = _fit_tiles(sample, lit, added)
    if profile is not None:
        return Beam(profile, True, dark)
    per_segment = max(0.0, float(added.sum() / (lit.sum() + TINY)))
    return Beam(np.full(lit.shape[1], per_segment), False, dark)


def _phase_beam(sample: Sample) -> Beam:
    """Turning one tile by π changes the frame's speckle in proportion to its light, times that of all the others."""
    turned = (sample.model_patterns != 0).astype(np.float32)
    profile = None
    if sample.shots.in_probe.any() and len(sample.blank):
        tiles = tile_of_segments(sample.shots.about.input_shape)
        one_tile = np.array([len(np.unique(tiles[pattern > 0])) == 1 for pattern in turned])
        first, second = sample.model_frames[:, one_tile]
        changes = mean_product(first - sample.light[sample.blank[0]], second - sample.light[sample.blank[-1]])
        if changes.sum() > sample.noise:
            profile = _fit_tiles(sample, turned[one_tile], _shares_of_light(changes))
    shares = np.ones(turned.shape[1]) if profile is None else profile
    return Beam(max(sample.level, 0) * shares / shares.sum(), profile is not None, None)


def _shares_of_light(changes: Array) -> Array:
    """Solve changes ∝ p (1 - p) for the shares p, which sum to 1."""
    changes = changes.clip(TINY)
    shares = changes / changes.sum()
    for _ in range(_SOLVING_STEPS):
        shares = changes / (1 - shares.clip(max=_LARGEST_SHARE))
        shares /= shares.sum()
    return np.asarray(shares)


def evenly_lit(sample: Sample, beam: Beam) -> Verdict:
    """The light of the dimmest tile over that of the brightest. One alone may hold a dead segment, so it takes two."""
    if not beam.measured:
        return UNTESTED
    tiles = tile_of_segments(sample.shots.about.input_shape)
    ordered = np.sort(beam.segments[np.unique(tiles, return_index=True)[1]])
    evenness = float(ordered[1 if len(ordered) == TILES else 0] / ordered[-1])
    by_chance = math.exp(-(10 if sample.shots.about.modulation == "phase" else 6) / math.sqrt(sample.independent))
    if evenness > _NOTABLE * by_chance or sample.independent < 32:
        return Verdict(evenness)
    evidence = f"the dim parts of the SLM get {evenness:.0%} of the light of the brightest"
    remedy = "widen and centre the beam, or use only the middle of the panel"
    return Verdict(evenness, cause(UNEVEN_BEAM, evidence, remedy), evenness < _FATAL * by_chance)


def leakage(sample: Sample, beam: Beam) -> Verdict:
    """The share of the light that stays on. It may be a reference beam, so it never fails a bench."""
    if beam.dark is None or sample.level <= math.sqrt(sample.noise):
        return UNTESTED
    share = float(np.clip(beam.dark / sample.level, 0, 1))
    if share <= _LEAKY:
        return Verdict(share)
    remedy = "mask the unused part of the beam, raise the SLM's contrast, or shield the camera"
    return Verdict(share, cause(LEAKAGE, f"{share:.0%} of the light remains with every segment dark", remedy))


def _fit_tiles(sample: Sample, switched: Array, responses: Array) -> Array | None:
    """(segments,) each one's response, equal within a tile. None if the noise hides it."""
    tiles = tile_of_segments(sample.shots.about.input_shape)
    design = np.column_stack([switched[:, tiles == tile].sum(axis=1) for tile in range(tiles.max() + 1)]).astype(float)
    if not design.any(axis=0).all():
        return None
    inverse = np.linalg.pinv(design)
    per_segment = inverse @ responses
    freedom = len(design) - np.linalg.matrix_rank(design)
    scatter = math.sqrt(float(np.sum((responses - design @ per_segment) ** 2)) / max(freedom, 1))
    error = scatter * float(np.linalg.norm(inverse, axis=1).max())
    if per_segment.mean() <= error / _KNOWN_TO:
        return None
    return np.asarray(per_segment.clip(error + 1e-3 * per_segment.max())[tiles])
