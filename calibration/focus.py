"""Focusing through the medium, and the enhancement beside theory."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from calibration import causes
from calibration.causes import cause
from calibration.estimate import power
from calibration.matrix import MatrixReport
from calibration.matrix.enhancement import enhancements_of, has_false_static, light_beyond_rows
from calibration.matrix.focusing import Targets
from calibration.matrix.measure import typical_patterns
from calibration.matrix.unseen import Trial
from calibration.matrix.usual_light import usual_light
from calibration.report import NotApplicable, Report
from calibration.shots import Shots
from optics.backend import Backend
from optics.bench import Bench
from optics.rows import Array, spread

_FRAMES = 16  # of the focus, and of random patterns in each of two passes
_FILLS = 0.6, 0.2, 0.05  # of the range of counts, for the brightest focus. A noisy row promises less than it gives
_TIES = 0.6  # of a focus's frames at its highest count
_CLEAR_NOISE = 1  # counts between frames. With less, ties come by rounding
_NOISE_PIXELS = 1024
_STILL_HOLDS = 0.9  # of the matrix's own prediction, as a share of what the noise allows
_LEAST_BRIGHTNESS = 0.1  # of the light that the matrix was measured with
_EXPOSURE_TOLERANCE = 0.1  # within this, the stated ratio of two exposures is better than a measured one
_CLEAR_SWING = 2  # counts, rms: rounding and noise bend a smaller one
_MOST_ERROR = 0.125  # the standard error with which an enhancement is still right to 30 %
_LEAST_OF_THEORY = 0.5
_LEAST_OF_EXPECTED = 0.7
_EVEN_BEAM = 0.75  # of the enhancement that an even beam would give


@dataclass(frozen=True, eq=False)
class FocusReport(Report):
    """A focus on one pixel or several. On a failed matrix nothing is shown, and what was not measured is None.

    Attributes
    ----------
    pixel
        (row, column) of the focus, or of the first of several.
    enhancement
        The SLM's light in the focus over its mean light around there for random patterns. For several, their sum.
    theory
        The same for a Gaussian medium behind an evenly lit, perfect SLM.
    pattern
        What was shown, of the SLM's shape.
    frame
        What the camera saw, in counts.
    pixels, weights, enhancements, theories
        For each focus: its (row, column), its share of the light, and its own two figures.
    """

    pixel: tuple[int, int]
    enhancement: float | None
    theory: float
    pattern: Array | None = field(default=None, repr=False)
    frame: Array | None = field(default=None, repr=False)
    pixels: tuple[tuple[int, int], ...] = ()
    weights: tuple[float, ...] = ()
    enhancements: tuple[float, ...] | None = None
    theories: tuple[float, ...] = ()


def theoretical_enhancement(segments: int, modulation: str, levels: int | None = None) -> float:
    """Of one focus. Several share all of it but the 1, which is the speckle that each has anyway."""
    if modulation != "phase":
        return 1 + (segments / 2 - 1) / math.pi
    coarseness = float(np.sinc(1 / levels)) ** 2 if levels else 1.0
    return 1 + math.pi / 4 * (segments - 1) * coarseness


def measure_focus(
    backend: Backend, matrix: MatrixReport, pixel: ArrayLike | None = None, weights: ArrayLike | None = None
) -> FocusReport:
    """Show the matrix's pattern for one pixel or several, at an exposure short enough not to clip.

    Parameters
    ----------
    backend
        The live bench on which the matrix was measured.
    matrix
        From `measure_matrix` or `load_calibration`. If it failed, the focus fails with its causes.
    pixel
        (row, column), or a list of those. By default the centre, or a neighbour if its row was measured badly.
    weights
        For several pixels: how bright each should be, relative to the others. By default all alike.

    Returns
    -------
    FocusReport

    Examples
    --------
    >>> import specklekit as sk
    >>> bench = sk.open_backend({"slm": {"shape": [8, 16], "modulation": "phase"}, "camera": {"shape": [16, 16]}})
    >>> report = sk.measure_focus(bench, sk.measure_matrix(bench), [(4, 4), (10, 12)], weights=[2, 1])
    >>> report.passed, [round(theory) for theory in report.theories]
    (True, [67, 34])
    """
    bench = Bench.of(backend)
    _require_fitting(bench, matrix)
    pixel = _central_pixel(matrix) if pixel is None else pixel
    targets = Targets.of(pixel, weights, matrix.frame_shape)
    planned = _planned(matrix, targets)
    if not matrix.passed:
        return dataclasses.replace(planned, causes=matrix.causes, notes=("no focus: the matrix failed",))
    for place, number in zip(planned.pixels, targets.numbers, strict=True):
        if not matrix.matrix[number].any():
            raise ValueError(f"the pixel {place} is bad, and was left out of the matrix: choose another")

    ceiling = matrix.ceiling or bench.describe().saturation
    shots = Shots(bench, matrix.exposure_s, ceiling)
    usual = _random_trial(shots, matrix)
    brightness, stale = _bench_now(usual, matrix)
    if stale:
        return dataclasses.replace(planned, causes=stale, notes=("no focus: the matrix no longer holds",))

    pattern = matrix.focus(pixel, weights)
    planned_light = matrix.predict(pattern[None]).ravel()[targets.numbers]
    short, frames = _unclipped_frames(shots, pattern, targets, brightness * float(planned_light.max()))
    counts = frames[:, targets.numbers]
    typical = frames[np.argsort(counts[:, 0])[_FRAMES // 2]].reshape(matrix.frame_shape).copy()
    shown = dataclasses.replace(planned, pattern=pattern, frame=typical)
    if _clips(frames, targets, shots.ceiling):
        evidence = f"the focus clips at {counts.max():g} counts"
        clipped = cause(causes.SATURATED, evidence, "attenuate the laser, and measure the matrix again")
        return dataclasses.replace(shown, causes=(clipped,), notes=("no enhancement: the focus clipped",))

    # The light as it would have been at the matrix's own exposure and laser power. A bad frame moves no median.
    light = (np.median(counts, axis=0) - bench.black_level) / _exposure_ratio(short, matrix, usual)
    background = matrix.background[targets.numbers]
    light = (light - background) / brightness + background
    return _judged(shown, matrix, pattern, targets, light, light_beyond_rows(shots, matrix, usual, brightness))


def _judged(
    shown: FocusReport, matrix: MatrixReport, pattern: Array, targets: Targets, light: Array, beyond_rows: float
) -> FocusReport:
    # A phase SLM is never dark, so light that does not interfere cannot be told from its own, and counts as such.
    background = matrix.background if matrix.modulation == "phase" else 0.0
    usual, errors = np.transpose(usual_light(matrix.matrix, background, matrix.frame_shape, targets.numbers))
    usual *= beyond_rows
    planned_light = matrix.predict(pattern[None]).ravel()[targets.numbers]
    enhancements = enhancements_of(matrix, pattern, targets, light, usual)
    expected = enhancements_of(matrix, pattern, targets, planned_light, usual)
    shown = shown.with_cause(
        *_weak_focus(matrix, targets, float(enhancements.sum()), float(expected.sum()), shown.theory)
    )
    if errors.max() > _MOST_ERROR:
        return shown.with_note("no enhancement: too few grains lie around the focus to tell the usual light there")
    return dataclasses.replace(shown, enhancement=float(enhancements.sum()), enhancements=tuple(enhancements.tolist()))


def _require_fitting(bench: Bench, matrix: MatrixReport) -> None:
    if bench.recording:
        raise NotApplicable("focusing needs a live bench: a recording cannot show a new pattern")
    made_for = matrix.modulation, tuple(matrix.input_shape), tuple(matrix.frame_shape)
    present = bench.modulation, tuple(bench.input_shape), tuple(bench.frame_shape)
    if made_for != present:
        raise ValueError(f"the matrix's modulation, SLM and frame are {made_for}, but the bench's are {present}")


def _central_pixel(matrix: MatrixReport) -> int:
    """The centre, or the nearest pixel to it that has a sound row."""
    rows, columns = matrix.frame_shape
    down, across = np.indices(matrix.frame_shape)
    distances = np.hypot(down - rows // 2, across - columns // 2).ravel()
    unsound = ~matrix.matrix.any(axis=1) | has_false_static(matrix)
    return int(np.argmin(distances + (rows + columns) * unsound))


def _planned(matrix: MatrixReport, targets: Targets) -> FocusReport:
    """What is known before anything is shown."""
    places = tuple(divmod(number, matrix.frame_shape[1]) for number in targets.numbers.tolist())
    single = theoretical_enhancement(matrix.matrix.shape[1], matrix.modulation, matrix.levels)
    theories = 1 + targets.shares * (single - 1)
    return FocusReport(
        pixel=places[0],
        enhancement=None,
        theory=float(theories.sum()),
        pixels=places,
        weights=tuple(targets.shares.tolist()),
        theories=tuple(theories.tolist()),
    )


def _random_trial(shots: Shots, matrix: MatrixReport) -> Trial:
    """Random patterns on the bench as it is now, beside the matrix's prediction. Both are without the background."""
    patterns = typical_patterns(shots.bench, matrix.levels, _FRAMES)
    light = shots.light(np.concatenate([patterns, patterns])).reshape(2, _FRAMES, -1)
    predicted = matrix.predict(patterns).reshape(_FRAMES, -1)
    have_rows = np.asarray(matrix.matrix.any(axis=1))
    unclipped = have_rows & (light.max(axis=(0, 1)) < shots.room)
    trial = Trial(light - matrix.background, predicted - matrix.background)
    trial = trial.of_pixels(unclipped if unclipped.any() else have_rows)
    return trial.without_patterns(trial.bad_patterns())


def _bench_now(trial: Trial, matrix: MatrixReport) -> tuple[float, tuple[str, ...]]:
    """Its light over what the matrix expects, and the cause if the matrix no longer predicts it."""
    brightness = float(trial.light.mean() / trial.predicted.mean())
    if brightness < _LEAST_BRIGHTNESS:
        evidence = f"the bench has {max(brightness, 0):.0%} of the light that it had when the matrix was measured"
        return brightness, (cause(causes.TOO_DIM, evidence, "check the laser"),)

    at_first = matrix.prediction / (matrix.prediction_limit or 1)
    if trial.achieved >= _STILL_HOLDS * at_first:
        return brightness, ()
    evidence = f"the matrix predicted random patterns at {matrix.prediction:.2f}, and now at {trial.prediction:.2f}"
    return brightness, (cause(causes.DRIFT, evidence, "measure the matrix again, and keep the bench still"),)


def _unclipped_frames(shots: Shots, pattern: Array, targets: Targets, peak: float) -> tuple[Shots, Array]:
    """The bench at an exposure that suits foci of ``peak`` counts at its usual one, and their frames."""
    short = Shots(shots.bench, shots.exposure_s, shots.ceiling)
    for fill in _FILLS:
        if shots.exposure_s:
            wanted_s = shots.exposure_s * fill * shots.room / peak
            short.exposure_s = float(np.clip(wanted_s, *shots.bench.exposure_range_s))
        frames = short.counts(pattern[None].repeat(_FRAMES, axis=0))
        if not shots.exposure_s or not _clips(frames, targets, shots.ceiling):
            break
    return short, frames


def _clips(frames: Array, targets: Targets, ceiling: float) -> bool:
    """A focus may be the first light to reach a ceiling. It then loses the noise that the dimmer pixels show."""
    counts = frames[:, targets.numbers]
    is_pinned = (counts == counts.max(axis=0)).mean(axis=0) > _TIES
    noise = np.median(np.abs(np.diff(spread(frames.T, _NOISE_PIXELS).astype(np.float32))))
    return bool(counts.max() >= ceiling or (is_pinned.any() and noise >= _CLEAR_NOISE))


def _exposure_ratio(short: Shots, matrix: MatrixReport, usual: Trial) -> float:
    """Of the focus's exposure to the matrix's. A real camera adds an offset to the times that it states."""
    if not (short.exposure_s and matrix.exposure_s):
        return 1.0
    stated = (short.bench.describe(short.exposure_s).exposure_s or short.exposure_s) / matrix.exposure_s
    if stated == 1 or stated * usual.predicted.std(axis=0).mean() < _CLEAR_SWING:
        return stated
    measured = _random_trial(short, matrix).slope() / usual.slope()
    return measured if measured > 0 and abs(measured / stated - 1) > _EXPOSURE_TOLERANCE else stated


def _weak_focus(
    matrix: MatrixReport, targets: Targets, measured: float, expected: float, theory: float
) -> tuple[str, ...]:
    """A pixel may be dim by chance, as the matrix knows. That is no fault of the bench."""
    if measured < _LEAST_OF_EXPECTED * expected:
        evidence = f"the focus has {measured / expected:.0%} of the light that the matrix expects"
        remedy = "run `specklekit doctor`, and measure the matrix again"
        if has_false_static(matrix)[targets.numbers].any():
            remedy = "choose another pixel, as the reference was dark at this one when the matrix was measured"
        return (cause("weak focus", evidence, remedy),)
    amplitudes = np.sqrt(power(matrix.matrix).sum(axis=0))
    evenness = float(amplitudes.mean() ** 2 / np.square(amplitudes).mean())
    if measured < _LEAST_OF_THEORY * theory and evenness < _EVEN_BEAM:
        evidence = f"the beam lights the SLM so unevenly that it allows {evenness:.0%} of the enhancement"
        return (cause(causes.UNEVEN_BEAM, evidence, "widen the beam, or use only the segments that it covers"),)
    return ()
