"""Evenly lit: every part of the SLM sends about as much light to the camera."""

import math
from typing import NamedTuple

import numpy as np

from calibration.causes import LEAKAGE, UNEVEN_BEAM, cause
from calibration.diagnosis.mismatch import TINY, mean_product
from calibration.diagnosis.probe import TILES, tile_of_segments
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.verdict import UNTESTED, Verdict
from calibration.grains import LEAST_GRAINS
from optics.rows import Array

_FATAL = 0.4  # the dimmest tile over the brightest. A Gaussian beam with 1/e² at the edge gives about 0.2
_NOTABLE = 0.7
_KNOWN_TO = 0.3  # the noise, relative to the mean, within which a profile counts as measured
_ROUGHEST = 0.35  # the same with the chance of few grains. Beyond it, an even beam is not shown to be so
_DIMMING_SCATTER = 1  # the relative variance of what one grain tells of a lit tile
_PHASE_SCATTER = 3  # and of a turned one
_BEYOND_CHANCE = 36  # χ² of nine tiles, which an even beam reaches once in 50,000 times
_FEWEST_SEEN = 0.7  # of the tiles. A bad frame may have cost a tile its only pattern
_SOLVING_STEPS = 20
_LARGEST_SHARE = 0.9
_LEAKY = 0.5  # share of the light that stays on. A 100:1 SLM has 0.2 to 0.3 with two segments of 54 lit


class Beam(NamedTuple):
    """The light on the SLM, in mean counts on the camera."""

    segments: Array
    """(segments,) what each one adds. It is even where the patterns do not tell."""
    error: float
    """The relative standard error of a tile's light. It is infinite where the patterns do not tell."""
    dark: float | None
    """What remains with every segment dark. None if no pattern shows that."""


def measure_beam(sample: Sample) -> Beam:
    """Fit how much each tile changes the frame: its mean if the SLM dims, and its speckle if it turns phases."""
    return _phase_beam(sample) if sample.shots.about.modulation == "phase" else _dimming_beam(sample)


def _dimming_beam(sample: Sample) -> Beam:
    blank = sample.light[sample.blank].mean(axis=0) if len(sample.blank) else np.zeros(len(sample.pixels))
    dark = float(blank.mean()) if len(sample.blank) else None
    added = sample.model_frames.mean(axis=0) - blank
    lit = np.square(sample.model_patterns, dtype=np.float32)
    pictures = sample.levelled(added)
    profile, error = _fit_tiles(sample, lit, pictures.mean(axis=1))
    per_share = max(0.0, float(added.mean(axis=1).sum() / (np.sum(lit @ profile) + TINY)))
    lit_segments = lit.sum(axis=1)
    dimmest = (lit_segments > 0) & (lit_segments <= np.quantile(lit_segments, 1 / 4))  # of the probe: single tiles
    by_chance = _chance(sample, pictures[dimmest], _DIMMING_SCATTER)
    return Beam(per_share * profile, math.hypot(error, by_chance), dark)


def _phase_beam(sample: Sample) -> Beam:
    """Turning one tile by π changes the frame's speckle in proportion to its light, times that of all the others."""
    turned = (sample.model_patterns != 0).astype(np.float32)
    shares = np.ones(turned.shape[1])
    error = math.inf
    if sample.shots.in_probe.any() and len(sample.blank) and sample.swing > sample.noise / TILES:
        tiles = tile_of_segments(sample.shots.about.input_shape)
        one_tile = np.array([len(np.unique(tiles[pattern > 0])) == 1 for pattern in turned])
        frames = _at_equal_power(sample, sample.model_frames[:, one_tile])
        blanks = _at_equal_power(sample, sample.light[sample.blank[[0, -1], None]])
        # A pixel that is bright by chance changes most, whatever the tile, and would outweigh many others.
        changes = (frames - blanks) / np.sqrt(1 + blanks.mean(axis=0).clip(0))
        shares, error = _fit_tiles(sample, turned[one_tile], _shares_of_light(mean_product(*changes)))
        even_share = min(1 / (tiles.max() + 1), 0.49)
        magnified = (1 - even_share) / (1 - 2 * even_share)  # by solving for the shares
        error = math.hypot(error, magnified * _chance(sample, changes[0] * changes[1], _PHASE_SCATTER))
    return Beam(max(sample.level, 0) * shares / shares.sum(), error, None)


def _chance(sample: Sample, pictures: Array, least_scatter: float) -> float:
    """The relative error that chance gives to the mean of each picture. Noise and a reference beam raise it."""
    scatter = pictures.var(axis=1).sum() / (np.square(pictures.mean(axis=1)).sum() + TINY)
    return math.sqrt(max(float(scatter), least_scatter) / sample.lit_grains)


def _at_equal_power(sample: Sample, frames: Array) -> Array:
    """A phase SLM passes all the light, so a frame's mean is the laser's power at that moment."""
    levelled = sample.levelled(frames)
    return np.asarray(levelled / levelled.mean(axis=-1, keepdims=True).clip(math.sqrt(sample.noise) + TINY))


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
    if beam.error == math.inf or sample.lit_grains < LEAST_GRAINS:
        return UNTESTED
    tiles = tile_of_segments(sample.shots.about.input_shape)
    logs = np.sort(np.log(beam.segments[np.unique(tiles, return_index=True)[1]] + TINY))
    # A rough figure may come near zero by chance, and its logarithm would then stand out.
    deviations = logs if beam.error < _ROUGHEST else np.exp(logs) / np.exp(logs).mean()
    chi_squared = len(logs) * float(deviations.var()) / beam.error**2
    real_share = max(0.0, 1 - (len(logs) - 1) / (chi_squared + TINY))  # of their variance. The rest is chance
    evenness = math.exp(math.sqrt(real_share) * (logs[1 if len(logs) == TILES else 0] - logs[-1]))
    if evenness > _NOTABLE or chi_squared < _BEYOND_CHANCE:
        return Verdict(evenness if beam.error < _ROUGHEST else None)
    evidence = f"the dim parts of the SLM get {evenness:.0%} of the light of the brightest"
    remedy = "widen and centre the beam, or use only the middle of the panel"
    return Verdict(evenness, cause(UNEVEN_BEAM, evidence, remedy), evenness < _FATAL)


def leakage(sample: Sample, beam: Beam) -> Verdict:
    """The share of the light that stays on. It may be a reference beam, so it never fails a bench."""
    if beam.dark is None or sample.level <= math.sqrt(sample.noise):
        return UNTESTED
    share = float(np.clip(beam.dark / sample.level, 0, 1))
    if share <= _LEAKY:
        return Verdict(share)
    remedy = "mask the unused part of the beam, raise the SLM's contrast, or shield the camera"
    return Verdict(share, cause(LEAKAGE, f"{share:.0%} of the light remains with every segment dark", remedy))


def _fit_tiles(sample: Sample, switched: Array, responses: Array) -> tuple[Array, float]:
    """(segments,) each one's response, equal within a tile, and its error over their mean. Ones if noise hides it."""
    tiles = tile_of_segments(sample.shots.about.input_shape)
    unknown = np.ones(len(tiles)), math.inf
    design = np.column_stack([switched[:, tiles == tile].sum(axis=1) for tile in range(tiles.max() + 1)]).astype(float)
    seen = design.any(axis=0)
    if seen.mean() < _FEWEST_SEEN:
        return unknown
    inverse = np.linalg.pinv(design)
    per_segment = inverse @ responses
    per_segment[~seen] = np.median(per_segment[seen])
    freedom = len(design) - np.linalg.matrix_rank(design)
    scatter = math.sqrt(float(np.sum((responses - design @ per_segment) ** 2)) / max(freedom, 1))
    error = scatter * float(np.linalg.norm(inverse, axis=1).max())
    if per_segment.mean() <= error / _KNOWN_TO:
        return unknown
    return per_segment.clip(error + 1e-3 * per_segment.max())[tiles], error / float(per_segment.mean())
