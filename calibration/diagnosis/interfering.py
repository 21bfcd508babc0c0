"""Interfering: the fields of the segments add, and not their intensities.

Without interference a frame is the sum of its segments' own frames. What such a sum leaves unexplained, over what
it would leave behind an ideal medium with as much light, is the square of the visibility.
"""

import math

import numpy as np

from calibration.causes import GREY_TABLE, INCOHERENT, SEVERAL_MODES, SMALL_GRAINS, cause
from calibration.diagnosis.evenly_lit import Beam
from calibration.diagnosis.linear import null_vectors
from calibration.diagnosis.mismatch import TINY
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.verdict import SIGNIFICANT, UNTESTED, Verdict
from optics.rows import Array

_FATAL = 1 / 3  # as with nine modes
_FATAL_IF_LEAK_UNKNOWN = 0.2  # leaked light that is taken for the segments' own lowers the figure
_POOR = 0.55
_NOTABLE = 0.85  # unpolarised light gives 0.71
_FEWEST_SUMS = 4
_FEWEST_PIXELS = 8
_SMALL_GRAIN_CORRELATIONS = 0.04, 0.35  # between neighbours, if a pixel covers about one grain
COHERENT_LIGHT = "use a narrow-line laser, a polariser, and pixels smaller than a speckle grain"
CHECK_THE_PANEL = "check the SLM's signal and the light's polarisation, and run `calibrate greys`"


def interfering(sample: Sample, beam: Beam, model_error: float | None) -> Verdict:
    """The visibility. A ``model_error`` (see `linear`) is no interference, and is taken off."""
    visibility = _visibility(sample, beam, sample.repeatable_rounding if model_error is None else model_error)
    if visibility is None:
        return UNTESTED
    by_chance = math.exp(-2 / math.sqrt(sample.independent))
    if visibility > _NOTABLE * by_chance:
        return Verdict(visibility)

    evidence = f"segments interfere with visibility {visibility:.2f}, not 1"
    phase = sample.shots.about.modulation == "phase"
    if phase and speckle_contrast(sample) > max(0.6, 1.3 * visibility):
        evidence = f"the speckle is sharp, but a turn by π changes it only {visibility:.2f} times as much as it should"
        return Verdict(visibility, cause(GREY_TABLE, evidence, CHECK_THE_PANEL))
    if visibility < _POOR * by_chance:
        limit = _FATAL if phase or beam.dark is not None else _FATAL_IF_LEAK_UNKNOWN
        return Verdict(visibility, cause(INCOHERENT, evidence, COHERENT_LIGHT), visibility < limit * by_chance)
    least, most = _SMALL_GRAIN_CORRELATIONS
    if least < sample.grains.neighbour_correlation < most and sample.shots.stride == (1, 1):
        remedy = "close the iris, or move the camera back, until a grain covers two pixels"
        return Verdict(visibility, cause(SMALL_GRAINS, evidence, remedy))
    return Verdict(visibility, cause(SEVERAL_MODES, evidence, "put a polariser before the camera"))


def speckle_contrast(sample: Sample) -> float:
    """Within single frames, without the noise and the envelope."""
    frames = sample.model_frames
    smooth = frames.mean(axis=2, keepdims=True) * sample.envelope
    first, second = frames - smooth
    return math.sqrt(max(0.0, float(np.mean(first * second))) / (float(np.mean(smooth**2)) + TINY))


def _visibility(sample: Sample, beam: Beam, false_signal: float) -> float | None:
    values = sample.model_patterns.astype(np.float32)
    phase = sample.shots.about.modulation == "phase"
    fields = np.exp(1j * values) if phase else values
    weights = _sums_without_own_frames(fields)
    if not len(weights) or sample.independent < _FEWEST_PIXELS:
        return None
    first, second = weights @ sample.model_frames
    measured = float(np.mean(first * second)) - false_signal

    # Behind a Gaussian medium, two frames have the covariance |overlap of their fields|².
    overlaps = (fields * _interfering_light(beam).astype(np.float32)) @ fields.conj().T
    covariance = np.abs(overlaps).astype(float) ** 2 * np.mean(sample.envelope**2)
    ideal = float(np.mean(np.sum(weights @ covariance * weights, axis=1)))
    error = float(np.mean((first - second) ** 2)) / 2 / math.sqrt(len(weights) * sample.independent)
    if ideal * _POOR**2 <= SIGNIFICANT * error + 1e-6 * covariance.max() + false_signal / 4:
        return None
    return min(1.0, math.sqrt(max(measured, 0.0) / ideal))


def _sums_without_own_frames(fields: Array) -> Array:
    """Sums of frames in which each segment's own frame cancels; or, with too few patterns, only the static light."""
    parts = [fields.real, fields.imag] if np.iscomplexobj(fields) else [fields, fields**2]
    kernel = 1 + sum(part.astype(float) @ part.T.astype(float) for part in parts)
    weights = null_vectors(np.asarray(kernel))
    return weights if len(weights) >= _FEWEST_SUMS else null_vectors(np.ones((len(fields), len(fields))))


def _interfering_light(beam: Beam) -> Array:
    """A dark segment that passes the field l adds 1 - l² of the light when lit, but switches only (1 - l)² of it."""
    dark = max(beam.dark or 0.0, 0.0)
    leak = math.sqrt(dark / (dark + beam.segments.sum() + TINY))
    return beam.segments * (1 - leak) / (1 + leak)
