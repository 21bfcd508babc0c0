"""Interfering: the fields of the segments add, and not their intensities.

Without interference a frame is the sum of its segments' own frames. What such a sum leaves unexplained, over what
it would leave behind an ideal medium with as much light, is the square of the visibility.
"""

import math

import numpy as np

from calibration.causes import GREY_TABLE, INCOHERENT, SEVERAL_MODES, SMALL_GRAINS, cause
from calibration.diagnosis.evenly_lit import Beam
from calibration.diagnosis.linear import SWITCH_OFF, Curve
from calibration.diagnosis.mismatch import TINY
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.sums import FEWEST_SUMS, null_vectors
from calibration.diagnosis.verdict import SIGNIFICANT, UNTESTED, Verdict
from optics.rows import Array

_FATAL = 1 / 3  # as with nine modes
_FLOAT_ROUNDING = 1e-5  # of the level squared
_ONLY_A_CURVE = 0.7  # of `Curve.explained`. Incoherent light behind any gamma gives about 0.9
_NO_TURN = 0.04  # a reference beam lowers the visibility as a wrong stroke does, but none is 25 times as bright
_POOR = 0.55
_NOTABLE = 0.85  # unpolarised light gives 0.71
_FEWEST_PIXELS = 8
_SMALL_GRAIN_CORRELATIONS = 0.04, 0.35  # between neighbours, if a pixel covers about one grain
COHERENT_LIGHT = "use a narrow-line laser, a polariser, and pixels smaller than a speckle grain"
CHECK_THE_PANEL = "check the SLM's signal and the light's polarisation, and run `calibrate greys`"


def interfering(sample: Sample, beam: Beam, model_error: float | None, curve: Curve | None) -> Verdict:
    """The visibility. A ``model_error`` (see `linear`) is no interference, and is taken off."""
    visibility = _visibility(sample, beam, sample.repeatable_rounding if model_error is None else model_error)
    if visibility is None:
        return UNTESTED
    by_chance = math.exp(-2 / math.sqrt(sample.independent))
    if curve and visibility > _FATAL / 2 and curve.explained * by_chance > _ONLY_A_CURVE:
        evidence = "what looks like interference is only a curve that the camera applies to the summed intensities"
        return Verdict(None, cause(INCOHERENT, evidence, f"{COHERENT_LIGHT}, and {SWITCH_OFF}"), True)
    if visibility > _NOTABLE * by_chance:
        return Verdict(visibility)

    evidence = f"segments interfere with visibility {visibility:.2f}, not 1"
    phase = sample.shots.about.modulation == "phase"
    if phase and speckle_contrast(sample) > max(0.6, 1.3 * visibility):
        evidence = f"the speckle is sharp, but a turn by π changes it only {visibility:.2f} times as much as it should"
        return Verdict(visibility, cause(GREY_TABLE, evidence, CHECK_THE_PANEL), visibility < _NO_TURN)
    if visibility < _POOR * by_chance:
        return Verdict(visibility, cause(INCOHERENT, evidence, COHERENT_LIGHT), visibility < _FATAL * by_chance)
    least, most = _SMALL_GRAIN_CORRELATIONS
    if least < sample.grains.neighbour_correlation < most and sample.shots.stride == (1, 1):
        remedy = "close the iris, or move the camera back, until a grain covers two pixels"
        return Verdict(visibility, cause(SMALL_GRAINS, evidence, remedy))
    return Verdict(visibility, cause(SEVERAL_MODES, evidence, "put a polariser before the camera"))


def speckle_contrast(sample: Sample) -> float:
    """Within single frames, without the noise and the envelope."""
    frames = sample.levelled(sample.model_frames)
    smooth = frames.mean(axis=2, keepdims=True)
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
    ideal, without_interference = _expected_powers(sample, beam, fields, weights)
    measured -= without_interference
    ideal -= without_interference
    error = float(np.mean((first - second) ** 2)) / 2 / math.sqrt(len(weights) * sample.independent)
    if ideal * _POOR**2 <= SIGNIFICANT * error + _FLOAT_ROUNDING * sample.level**2 + false_signal / 4:
        return None
    return min(1.0, math.sqrt(max(measured, 0.0) / ideal))


def _expected_powers(sample: Sample, beam: Beam, fields: Array, weights: Array) -> tuple[float, float]:
    """The mean square of the sums behind an ideal medium, and the part of it that incoherent light would give too.

    Behind a Gaussian medium, two frames have the covariance |overlap of their fields|².
    """
    light = _interfering_light(beam).astype(np.float32)
    overlaps = (fields * light) @ fields.conj().T
    covariance = np.abs(overlaps).astype(float) ** 2
    of_speckle = np.mean(np.sum(weights @ covariance * weights, axis=1))
    own_frames = weights @ (np.abs(fields) ** 2 * light)
    of_own_speckle = np.mean(np.sum(own_frames**2, axis=1))
    of_means = np.mean(own_frames.sum(axis=1) ** 2)
    halo = np.mean(sample.envelope**2)
    return float(halo * (of_speckle + of_means)), float(halo * (of_own_speckle + of_means))


def _sums_without_own_frames(fields: Array) -> Array:
    """Sums of frames in which each segment's own frame cancels; or, with too few patterns, only the static light."""
    parts = [fields.real, fields.imag] if np.iscomplexobj(fields) else [fields, fields**2]
    kernel = 1 + sum(part.astype(float) @ part.T.astype(float) for part in parts)
    weights = null_vectors(np.asarray(kernel))
    return weights if len(weights) >= FEWEST_SUMS else null_vectors(np.ones((len(fields), len(fields))))


def _interfering_light(beam: Beam) -> Array:
    """A dark segment that passes the field l adds 1 - l² of the light when lit, but switches only (1 - l)² of it."""
    dark = max(beam.dark or 0.0, 0.0)
    leak = math.sqrt(dark / (dark + beam.segments.sum() + TINY))
    return beam.segments * (1 - leak) / (1 + leak)
