"""Whether a measured matrix can be believed, and if not, why."""

import math
from dataclasses import dataclass

import numpy as np

from calibration import causes
from calibration.causes import cause
from calibration.diagnosis import Diagnosis
from calibration.diagnosis.linear import ALL_AS_BRIGHT
from calibration.estimate import Estimate, fields
from calibration.greys.spot_check import CROSSTALK, wrong_phases
from calibration.matrix.unseen import NEARLY_PERFECT, Trial, mostly_noise, predicts
from calibration.shots import Shots
from optics.description import Description
from optics.exposure import black_level_remedy
from optics.patterns import level_index
from optics.rows import Array
from optics.witness import Likeness

POOR_PREDICTION = "poor prediction"

# With any of these, a matrix may predict the bench's frames and still not be the medium's.
_BREAK_THE_MODEL = (
    causes.NOT_LINEAR,
    causes.DRIFT,
    causes.UNSTEADY,
    causes.LAG,
    causes.EXPOSURE,
    causes.BAD_FRAMES,
    causes.REPEATED_FRAMES,
    causes.BLACK_LEVEL,
)
BEYOND_ANY_METHOD = (*_BREAK_THE_MODEL, causes.SATURATED, CROSSTALK)
MIXED_LIGHT = causes.INCOHERENT, causes.SEVERAL_MODES, causes.SMALL_GRAINS
_NO_SIGNAL = causes.TOO_DIM, causes.NO_MODULATION, causes.GREY_TABLE

_PHASES_ARE_RIGHT = 0.998  # of the prediction that the noise allows. A stroke that is 3 % off already costs more
_MOST_MODES = 1.2
_MOST_MODES_IF_PREDICTED = 1.5  # the figure's error must not fail a matrix that is nearly perfect
_BLACK_ERRORS = -0.15, 0.03  # stated less true, over the mean light. Too low a one is fitted as background
_NEIGHBOURS_OF_SMALL_GRAINS = 0.04, 0.45  # their correlation, for grains of about a half to two pixels
_MOST_POWER_CHANGE = 0.1  # during the measurement. It scales the columns by half of that
_STILL_MEDIUM = 0.95  # likeness of the first frames and the last
_OTHER_PATTERNS = 16
_MOST_UNEXPLAINED = 0.05  # of their variance, beyond three times what is unexplained in half-lit patterns
_EXACTLY_EXPLAINED = 0.003  # of the variance, with the noise taken out
_DIM = 0.03  # of the range of counts. A well-exposed speckle has a mean of about 0.07
_DARK = 0.002  # likewise
_MORE_LIGHT = "check the laser, and use more power or a longer exposure"
_NOISE_INTO_FIT = 3  # a fit's error is at most this many times the noise's share of one frame's variance


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a measurement saw. ``trial`` holds the good pixels only, and ``likeness`` is None for a recording."""

    shots: Shots
    about: Description
    estimate: Estimate
    trial: Trial
    left_out: Array
    modes: float | None
    mixing: bool
    likeness: Likeness | None


def judge(seen: Evidence, diagnosis: Diagnosis) -> tuple[str, ...]:
    """The causes, the likeliest first. Empty if the matrix holds."""
    trial = seen.trial

    # Clipping, a curve or a lag spoils every test after it, so nothing more is said.
    clipped = seen.shots.saturation(seen.left_out | diagnosis.bad_pixels.ravel())
    if broken := clipped + diagnosis.among(*_BREAK_THE_MODEL) + _fading(seen):
        # Crosstalk between phases looks like a bent camera, too.
        bent = causes.name_of(broken[0]) == causes.NOT_LINEAR and broken[0] != ALL_AS_BRIGHT
        may_be_crosstalk = bent and not mostly_noise(trial.limit)
        return (causes.named(_wrong_phases(seen), CROSSTALK) if may_be_crosstalk else ()) or broken
    if trial.achieved < _PHASES_ARE_RIGHT and (wrong := _wrong_phases(seen)):
        return wrong
    if not predicts(trial.prediction, trial.limit):
        return _why_not_predicted(seen, diagnosis)

    return (
        _modes_in_spite_of_prediction(seen, diagnosis)
        or _incoherent(seen, diagnosis)
        or _wrong_black(seen, diagnosis)
        or _wrong_amplitudes(seen)
    )


def _modes_in_spite_of_prediction(seen: Evidence, diagnosis: Diagnosis) -> tuple[str, ...]:
    """With few segments, one mode can mimic two rather well, but its rows and its focus are then wrong."""
    suspected = diagnosis.explain(causes.SEVERAL_MODES, causes.SMALL_GRAINS) if seen.mixing else ()
    imperfect = seen.trial.achieved < NEARLY_PERFECT
    if seen.modes is None:
        untested = diagnosis.explain(causes.INCOHERENT, causes.LARGE_GRAINS) if seen.mixing else ()
        return (suspected or untested) if imperfect else ()
    return _several_modes(seen, diagnosis, _MOST_MODES if imperfect or suspected else _MOST_MODES_IF_PREDICTED)


def _why_not_predicted(seen: Evidence, diagnosis: Diagnosis) -> tuple[str, ...]:
    found = (
        diagnosis.among(*_NO_SIGNAL, *MIXED_LIGHT)
        or _drift(seen)
        or _several_modes(seen, diagnosis)
        or diagnosis.explain(causes.DRIFT, causes.UNSTEADY, causes.LAG, causes.NOT_LINEAR)
        or _too_noisy(seen, diagnosis)
        or diagnosis.explain(*MIXED_LIGHT)
    )
    evidence = f"unseen patterns correlate at only {seen.trial.prediction:.2f} with what the matrix expects"
    remedy = "run `specklekit doctor`, and try larger segments"
    if seen.shots.bench.recording:
        remedy = "check that each frame answers its own pattern, and run `specklekit doctor` on the bench itself"
    return found or (cause(POOR_PREDICTION, evidence, remedy),)


def _fading(seen: Evidence) -> tuple[str, ...]:
    if seen.likeness is None or not seen.likeness.power_off_by(_MOST_POWER_CHANGE):
        return ()
    evidence = f"the light went to {seen.likeness.power:.0%} of what it was while the matrix was measured"
    return (cause(causes.UNSTEADY, evidence, "let the laser warm up, and check its supply"),)


def _drift(seen: Evidence) -> tuple[str, ...]:
    if seen.likeness is None or not seen.likeness.medium_below(_STILL_MEDIUM):
        return ()
    evidence = f"the speckle kept a correlation of {max(seen.likeness.medium, 0):.2f} while the matrix was measured"
    return (cause(causes.DRIFT, evidence, "enclose the bench and let it settle, or use fewer segments"),)


def _several_modes(seen: Evidence, diagnosis: Diagnosis, most: float = _MOST_MODES) -> tuple[str, ...]:
    if seen.modes is None or seen.modes <= most:
        return ()
    evidence = f"about {seen.modes:.1f} speckle patterns add in intensity, and one matrix cannot predict them"
    name = causes.SEVERAL_MODES
    remedy = "put a polariser before the camera, and use a narrow-line laser"
    least, most = _NEIGHBOURS_OF_SMALL_GRAINS
    if least < _neighbour_correlation(seen) < most:
        name = causes.SMALL_GRAINS
        remedy = "close the iris, or move the camera back, until a grain covers three pixels"
    if seen.trial.limit is None and diagnosis.nonlinearity is None:
        remedy += ". A camera with a gamma curve looks the same in a recording without repeats"
    return diagnosis.explain(causes.INCOHERENT) or (cause(name, evidence, remedy),)


def _neighbour_correlation(seen: Evidence) -> float:
    """Between pixels that lie side by side, in what changes from pattern to pattern."""
    light = seen.trial.light
    changes = light - light.mean(axis=1, keepdims=True)
    changes -= changes.mean(axis=2, keepdims=True)
    frames = np.zeros((len(light), light.shape[1], seen.about.pixels))
    frames[:, :, ~seen.left_out] = changes
    first, last = frames[[0, -1]].reshape(2, -1, *seen.about.frame_shape)
    down = np.sum(first[:, 1:] * last[:, :-1])
    across = np.sum(first[:, :, 1:] * last[:, :, :-1])
    return float((down + across) / 2 / (np.vdot(first, last) or 1))


def _too_noisy(seen: Evidence, diagnosis: Diagnosis) -> tuple[str, ...]:
    limit = seen.trial.limit
    level = float(seen.trial.light.mean())
    if limit is None:  # a recording's noise is unknown, so only darkness is plain
        evidence = f"the frames average {level:.3g} counts above black"
        return (cause(causes.TOO_DIM, evidence, _MORE_LIGHT),) if level < _DARK * seen.shots.room < math.inf else ()
    noise_share = 1 - limit**2
    if not mostly_noise(limit) and 1 - seen.trial.achieved > _NOISE_INTO_FIT * noise_share:
        return ()
    evidence = f"{noise_share:.0%} of the frames' variation is noise, at {level:.3g} counts above black"
    if level <= 0 or level < _DIM * seen.shots.room < math.inf or diagnosis.explain(causes.TOO_DIM):
        return (cause(causes.TOO_DIM, evidence, _MORE_LIGHT),)
    if mostly_noise(limit):
        unmoved = cause(causes.NO_MODULATION, evidence, "check the SLM's signal, and the light's polarisation")
        return diagnosis.explain(*_NO_SIGNAL, causes.INCOHERENT) or (unmoved,)
    return (cause(causes.UNSTEADY, evidence, "look for phase noise in the SLM, or raise camera.average"),)


def _incoherent(seen: Evidence, diagnosis: Diagnosis) -> tuple[str, ...]:
    """Segments also fail to interfere where the medium keeps them apart, and then the matrix is right.

    A fit takes incoherent light for a strong reference, and comes close. But it is never exact, least of all for
    patterns that are less than half lit.
    """
    found = diagnosis.among(causes.INCOHERENT)
    if not found or seen.mixing or seen.shots.bench.recording:
        return found
    if seen.about.modulation == "phase":
        return ()
    if seen.trial.unexplained() > _EXACTLY_EXPLAINED:
        return found
    quarter_lit = np.random.default_rng(4).random((_OTHER_PATTERNS, seen.about.segments)) < 0.25
    return found if _unexplained_beyond_usual(seen, quarter_lit) > _MOST_UNEXPLAINED else ()


def _wrong_black(seen: Evidence, diagnosis: Diagnosis) -> tuple[str, ...]:
    """A correlation does not notice an offset, but the rows' sizes and every enhancement do."""
    if diagnosis.black_level is None or not black_level_remedy(seen.about, diagnosis.black_level):
        return ()
    error = seen.about.black_level - diagnosis.black_level
    least, most = np.multiply(_BLACK_ERRORS, float(seen.trial.light.mean()) + error)
    if least < error < most:
        return ()
    evidence = f"the camera reads {diagnosis.black_level:.1f} counts with no light, not {seen.about.black_level:g}"
    return (cause(causes.BLACK_LEVEL, evidence, f"set camera.black_level = {max(diagnosis.black_level, 0):.1f}"),)


def _wrong_phases(seen: Evidence) -> tuple[str, ...]:
    if seen.about.modulation != "phase" or seen.shots.bench.recording:
        return ()
    return wrong_phases(seen.shots, seen.about.levels, ~seen.left_out)


def _wrong_amplitudes(seen: Evidence) -> tuple[str, ...]:
    """The matrix was measured with dark and lit segments, but it must also hold for the greys between."""
    about = seen.about
    if about.modulation != "amplitude" or about.levels == 2 or seen.shots.bench.recording:
        return ()
    greys = np.random.default_rng(4).random((_OTHER_PATTERNS, about.segments))
    if about.levels:
        greys = level_index(greys, "amplitude", about.levels) / (about.levels - 1)
    unexplained = _unexplained_beyond_usual(seen, greys)
    if unexplained <= _MOST_UNEXPLAINED:
        return ()
    evidence = f"dark and lit segments are predicted, but {min(unexplained, 1):.0%} of what greys do is not"
    return (cause(causes.GREY_TABLE, evidence, "set slm.grey_table to greys of evenly spaced field amplitudes"),)


def _unexplained_beyond_usual(seen: Evidence, patterns: Array) -> float:
    light = seen.shots.light(np.concatenate([patterns, patterns])).reshape(2, len(patterns), -1)
    trial = Trial(light, seen.estimate.predict(fields(patterns, seen.about.modulation))).of_pixels(~seen.left_out)
    return trial.without_patterns(trial.bad_patterns()).unexplained() - 3 * seen.trial.unexplained()
