"""From the light in a focus to its enhancement."""

import numpy as np

from calibration.envelope import typical_level
from calibration.estimate import fields, power
from calibration.matrix.focusing import Targets
from calibration.matrix.report import MatrixReport
from calibration.matrix.unseen import Trial
from calibration.shots import Shots
from optics.rows import Array

_NO_STATIC = 0.02  # static light over the SLM's, in the median pixel
_FALSE_STATIC = 10  # times the median, which one speckle grain in a thousand would reach
_ONE_MODE = 0.998  # of the prediction that the noise allows. A second mode with 5 % of the light costs more
_GROUPS = 8  # of segments, which are lit in turn


def enhancements_of(matrix: MatrixReport, pattern: Array, targets: Targets, light: Array, usual: Array) -> Array:
    """``light`` is what each focus holds, in counts. The static light is no merit of the SLM's, and is taken out."""
    background = matrix.background[targets.numbers]
    own_direction = np.exp(1j * np.angle(matrix.matrix[targets.numbers] @ fields(pattern[None], matrix.modulation)[0]))
    static = np.where(has_false_static(matrix), 0, matrix.reference)[targets.numbers] / own_direction
    own = np.sqrt((light - background - static.imag**2).clip(0)) - static.real  # solves |own + static|² = light

    if matrix.modulation != "phase":
        return np.asarray(own**2 / (usual * max(float(pattern.mean()), 1 / pattern.size)))
    return np.asarray((own**2 + background) / usual)


def has_false_static(matrix: MatrixReport) -> Array:
    """Rows with static light on a bench that has none. Their reference was dark by chance, so they are mostly error."""
    row_powers = power(matrix.matrix).sum(axis=1)
    share = power(matrix.reference) / np.maximum(row_powers, 1e-30)
    usual = float(np.median(share[row_powers >= typical_level(row_powers)]))  # outside a halo, all is noise
    return np.asarray((share > max(_NO_STATIC, _FALSE_STATIC * usual)) & (usual < _NO_STATIC))


def light_beyond_rows(shots: Shots, matrix: MatrixReport, usual: Trial, brightness: float) -> float:
    """The segments' light over what the rows hold of it. A fit to half-lit patterns puts a second mode elsewhere."""
    if matrix.modulation == "phase" or usual.achieved > _ONE_MODE:
        return 1.0
    groups = np.arange(shots.segments) % _GROUPS == np.arange(_GROUPS)[:, None]
    patterns = np.concatenate([groups, np.zeros_like(groups[:1])]).astype(np.uint8)
    have_rows = matrix.matrix.any(axis=1)
    passes = shots.light(np.concatenate([patterns] * 3))[:, have_rows].mean(axis=1).reshape(3, -1)
    predicted = matrix.predict(patterns.reshape(-1, *matrix.input_shape)).reshape(len(patterns), -1)
    measured = _added_to_last(np.median(passes, axis=0)) / brightness  # a bad frame moves no median
    expected = _added_to_last(predicted[:, have_rows].mean(axis=1))
    return max(1.0, measured / expected) if expected > 0 else 1.0


def _added_to_last(levels: Array) -> float:
    """What all the groups add to the dark frame, which comes last."""
    return float((levels[:-1] - levels[-1]).sum())
