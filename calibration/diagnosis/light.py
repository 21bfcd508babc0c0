"""Enough light, and not too much: the patterns stand out from the noise, and stay under the ceiling."""

import math

import numpy as np

from calibration.causes import GREY_TABLE, INCOHERENT, LARGE_GRAINS, NO_MODULATION, SATURATED, TOO_DIM, cause
from calibration.diagnosis.interfering import CHECK_THE_PANEL, COHERENT_LIGHT, speckle_contrast
from calibration.diagnosis.mismatch import FLOAT_NOISE, TINY
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.verdict import SIGNIFICANT, UNTESTED, Verdict
from calibration.grains import LEAST_GRAINS
from optics.rows import spread

_FATAL_CLIPPING = 0.01  # of the values: it lowers the contrast by 5 %
_NOTABLE_CLIPPED_PIXELS = 0.1
_BRIGHT = 0.02  # of the range: more than a black level that nobody has stated
_NOTABLE_SIGNAL = 5  # the patterns' rms effect over the rms noise
_LARGE_GRAIN_PX = 8  # in area. Smaller ones are well sampled, and it is the camera that is small
_SHARP = 0.5  # the contrast of speckle that has a few modes at most


def clipping(sample: Sample) -> Verdict:
    """The share of the values that are at the ceiling."""
    if sample.ceiling is None:
        return Verdict(0.0)
    counts = sample.shots.counts[spread(np.flatnonzero(sample.usable), 128)]
    clipped = sample.clipped_pixels.ravel()
    share = int(np.count_nonzero(counts[:, clipped] >= sample.ceiling)) / counts.size
    if share <= _FATAL_CLIPPING and clipped.mean() <= _NOTABLE_CLIPPED_PIXELS and not sample.clips:
        return Verdict(share)
    evidence = f"{share:.1%} of the values, in {clipped.mean():.0%} of the pixels, clip at {sample.ceiling:g} counts"
    remedy = "shorten the exposure, or attenuate the laser"
    if sample.ceiling != sample.shots.about.saturation:
        remedy += f", and set camera.saturation = {sample.ceiling:g}"
    return Verdict(share, cause(SATURATED, evidence, remedy), bool(share > _FATAL_CLIPPING or sample.clips))


def signal(sample: Sample) -> Verdict:
    """The rms change that the patterns make, over the rms noise."""
    about = sample.shots.about
    if len(sample.model_pairs) < 2 or (about.modulation == "phase" and about.segments == 1):
        return UNTESTED
    variance = sample.swing
    noise = sample.noise + sample.repeatable_rounding + FLOAT_NOISE * sample.level**2 + TINY
    ratio = math.sqrt(variance / noise)
    if ratio >= _NOTABLE_SIGNAL:
        return Verdict(ratio)

    seen = variance > SIGNIFICANT * noise / math.sqrt(len(sample.model_pairs) * sample.independent)
    bright = sample.level > _BRIGHT * (sample.span or 0) and sample.level > _NOTABLE_SIGNAL * math.sqrt(noise)
    if bright and (text := _bright_but_unmoved(sample)):
        return Verdict(ratio, text, True) if ratio < 1 else Verdict(ratio)
    if seen:
        evidence = f"at {sample.level:.3g} counts the patterns change a pixel by only {ratio:.2g} times its noise"
        remedy = "use more light or more bits" if sample.repeatable_rounding else "use more light or a longer exposure"
        return Verdict(ratio, cause(TOO_DIM, evidence, remedy), ratio < 1)
    remedy = "see that the laser and the SLM are on, and then use a longer exposure"
    return Verdict(ratio, cause(TOO_DIM, "the patterns make no difference above the noise", remedy), True)


def grains(sample: Sample) -> Verdict:
    """How many a frame holds. With few, an uneven beam or poor interference could hide behind their chance."""
    count = sample.lit_grains
    if count >= LEAST_GRAINS or sample.grains.area_px < _LARGE_GRAIN_PX:
        return Verdict(count)
    evidence = f"a frame holds only about {count:.0f} of them, too few to test the beam and the interference"
    return Verdict(count, cause(LARGE_GRAINS, evidence, "open the iris, or read a larger region"), True)


def _bright_but_unmoved(sample: Sample) -> str | None:
    """None if the light may well be the room's, and not the laser's."""
    phase = sample.shots.about.modulation == "phase"
    if speckle_contrast(sample) > _SHARP:
        evidence = "the speckle is bright, but the patterns hardly change it"
        if phase:
            return cause(GREY_TABLE, evidence, CHECK_THE_PANEL)
        return cause(NO_MODULATION, evidence, "check the SLM's signal, and mask the light that goes past it")
    if phase:
        evidence = f"the camera sees {sample.level:,.0f} counts, but no speckle that follows the phases"
        return cause(INCOHERENT, evidence, f"if that is the laser's light, {COHERENT_LIGHT}")
    return None
