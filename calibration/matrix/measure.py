"""Taking the frames for a matrix by the method that suits the bench, and putting its report together."""

import functools
import logging
import math
from collections.abc import Callable

import numpy as np

from calibration import causes
from calibration.diagnosis import Diagnosis, diagnose
from calibration.estimate import Estimate, fields
from calibration.matrix.report import CONJUGATION_NOTE, FAILURE_NOTE, ROW_PHASE, ROW_PHASE_AND_CONJUGATION, MatrixReport
from calibration.matrix.unseen import Trial, count_modes, mixes, mostly_noise, predicts
from calibration.matrix.verdict import BEYOND_ANY_METHOD, MIXED_LIGHT, POOR_PREDICTION, Evidence, judge
from calibration.report import NotApplicable
from calibration.retrieval import dense, live
from calibration.shots import Progress, Shots, unheard
from calibration.stepping import STEPS_RAD, has_quarter_turns, step_phases
from optics.backend import Backend, StoredRun
from optics.bench import Bench
from optics.description import Description
from optics.exposure import exposure_for, if_few
from optics.media.medium import MAX_MATRIX_ENTRIES
from optics.patterns import random_patterns
from optics.rows import Array
from optics.witness import Likeness, Witness

logger = logging.getLogger(__name__)

MAX_SEGMENTS = 16384
MAX_FRAME_VALUES = 2**31

_UNSEEN = 32  # patterns on which the matrix is judged
_WITNESSES = 16  # of those are also shown before the measurement, to tell drift
_RECORDED_PER_SEGMENT = 32  # frames of a recording that are used. More would only cost time
_FEWEST_RECORDED = 2048
_OFTEN_CLIPPED = 0.05  # of a pixel's frames
_MUCH_BACKGROUND = 0.2  # of the mean light
_FAR_OFF = 0.6  # a stepped prediction as low as that of two equal modes
_LITTLE_ERROR = 0.995  # of the prediction that the noise allows: too little to hide a direction
_EXACT = 0.9999  # a noiseless bench that is predicted this well has nothing left to diagnose


def measure_matrix(
    backend: Backend, *, diagnosis: Diagnosis | None = None, progress: Progress = unheard
) -> MatrixReport:
    """Measure the transmission matrix, and test it on patterns that the fit has not seen.

    A phase SLM is stepped, at the set-up's exposure if it gives one. Any other SLM, and a recording, gets phase
    retrieval from intensities alone.

    Parameters
    ----------
    backend
        A live bench, or a recording of at least 8 random patterns for each segment, plus 32.
    diagnosis
        That of this bench, if it has been made already.
    progress
        Takes a line of text that says what is being done.

    Returns
    -------
    MatrixReport

    Examples
    --------
    >>> import specklekit as sk
    >>> bench = sk.open_backend({"slm": {"shape": [4, 4], "modulation": "phase"}, "camera": {"shape": [16, 16]}})
    >>> report = sk.measure_matrix(bench)
    >>> report.passed, report.matrix.shape, report.rank
    (True, (256, 16), 16)
    """
    bench = Bench.of(backend)
    about = bench.describe()
    stepping = _can_step(about) and not bench.recording
    if not _fits(about, len(STEPS_RAD) if stepping else live.FRAMES_PER_SEGMENT):
        raise NotApplicable(
            f"a matrix of {about.pixels:,} x {about.segments:,} is too large to measure: use a smaller region"
        )
    if bench.recording:
        return _from_recording(bench, bench.recording, diagnosis or diagnose(bench), progress)
    return _from_live_bench(bench, about, diagnosis, progress)


def _can_step(about: Description) -> bool:
    return about.modulation == "phase" and has_quarter_turns(about.levels)


def _fits(about: Description, frames_per_segment: int) -> bool:
    most_entries = min(MAX_MATRIX_ENTRIES, MAX_FRAME_VALUES // frames_per_segment)
    return about.segments <= MAX_SEGMENTS and about.segments * about.pixels <= most_entries


def _from_live_bench(bench: Bench, about: Description, diagnosis: Diagnosis | None, progress: Progress) -> MatrixReport:
    stepping = _can_step(about)
    patterns = typical_patterns(bench, about.levels, _UNSEEN)
    exposure_s = exposure_for(bench, patterns, afresh=not stepping)
    diagnosed = functools.cache(lambda: diagnosis or diagnose(bench, exposure_s))
    ceiling = None if bench.bit_depth is None else diagnosed().ceiling

    def measure_by(method: Callable[[Shots], Estimate]) -> MatrixReport:
        shots = Shots(bench, exposure_s, ceiling, progress)
        before = shots.light(patterns[:_WITNESSES])
        estimate = method(shots)
        light = shots.light(np.concatenate([patterns, patterns])).reshape(2, _UNSEEN, -1)
        trial = Trial(light, estimate.predict(fields(patterns, bench.modulation)))
        if bench.bit_depth is None and diagnosis is None and stepping and trial.prediction > _EXACT:
            return _report(shots, estimate, trial, None, None)
        return _report(shots, estimate, trial, diagnosed(), _likeness(bench, patterns, before, light))

    retrieve = functools.partial(live.retrieve_live, levels=about.levels)
    report = measure_by(step_phases if stepping else retrieve)
    if stepping and _retrieval_may_help(report, about):
        progress("Stepping falls short on this bench, so phase retrieval is tried")
        return max(report, measure_by(retrieve), key=lambda each: (each.passed, each.prediction))
    return report


def _retrieval_may_help(stepped: MatrixReport, about: Description) -> bool:
    """Stepping is noisy wherever its reference is dark, and in room light. Retrieval is not, at thrice the frames."""
    if not _fits(about, live.FRAMES_PER_SEGMENT):
        return False
    if stepped.passed:
        return stepped.prediction < _EXACT and _spectrum_in_doubt(stepped, about)
    name = causes.name_of(stepped.causes[0])
    if name in BEYOND_ANY_METHOD or mostly_noise(stepped.prediction_limit):
        return False
    if name == causes.GREY_TABLE and stepped.rank is not None:
        return False
    far_off = mixes(stepped.matrix) and stepped.prediction < _FAR_OFF and name not in (POOR_PREDICTION, causes.TOO_DIM)
    return not far_off


def _spectrum_in_doubt(stepped: MatrixReport, about: Description) -> bool:
    """A few rows without a reference hardly lower the prediction, but they can hide a direction."""
    if not mixes(stepped.matrix):
        return stepped.condition_number is None
    tall = about.pixels >= 2 * about.segments  # a square matrix has small singular values of its own
    noisy = stepped.prediction < _LITTLE_ERROR * (stepped.prediction_limit or 1)
    return tall and noisy and stepped.rank != about.segments


def _likeness(bench: Bench, patterns: Array, before: Array, after: Array) -> Likeness:
    """Of the light of the first patterns before the measurement, and in two passes after it."""
    shown = patterns[: len(before)]
    earlier = Witness(shown, before, bench.modulation)
    later = Witness(np.concatenate([shown, shown]), np.concatenate(after[:, : len(before)]), bench.modulation)
    return earlier.compare(later, black_level=0.0)


def typical_patterns(bench: Bench, levels: int | None, count: int) -> Array:
    """Segments lit by the toss of a coin, or random phases on the SLM's own levels."""
    if bench.modulation != "phase":
        return np.asarray(np.random.default_rng(1).random((count, *bench.input_shape)) < 0.5, np.uint8)
    patterns = random_patterns(bench, count, seed=1)
    return np.asarray(np.floor(patterns / math.tau * levels) * (math.tau / levels), np.float32) if levels else patterns


def _from_recording(bench: Bench, run: StoredRun, diagnosis: Diagnosis, progress: Progress) -> MatrixReport:
    shots = Shots(bench, None, diagnosis.ceiling, progress)
    count = min(run.count, max(_RECORDED_PER_SEGMENT * shots.segments, _FEWEST_RECORDED))
    count = min(count, MAX_FRAME_VALUES // shots.pixels)
    if not count:
        raise NotApplicable(f"{run.path} holds no frames yet")
    shown = fields(run.patterns[:count], bench.modulation)
    frames = shots.tally(run.frames[:count])

    # Every repeat of a held-out pattern is held out with it.
    kinds = np.unique(shown, axis=0, return_inverse=True)[1].ravel()
    held_out = np.isin(kinds, np.random.default_rng(0).permutation(kinds.max() + 1)[:_UNSEEN])
    estimate = dense.retrieve_recorded(shots, shown[~held_out], frames[~held_out])
    light = np.subtract(frames[held_out], bench.black_level, dtype=np.float32)
    return _report(shots, estimate, Trial(light[None], estimate.predict(shown[held_out])), diagnosis, None)


def _report(
    shots: Shots, estimate: Estimate, trial: Trial, diagnosis: Diagnosis | None, likeness: Likeness | None
) -> MatrixReport:
    """There is no ``diagnosis`` if a noiseless bench was predicted exactly."""
    about = shots.bench.describe(shots.exposure_s)
    known_bad = diagnosis.bad_pixels.ravel() if diagnosis else np.zeros(shots.pixels, bool)
    estimate, trial, left_out = _without_faults(shots, estimate, trial, known_bad)
    mixing = mixes(estimate.matrix)
    is_speckle = mixing and (trial.repeats_well or predicts(trial.prediction, trial.limit))
    modes = None
    if is_speckle and diagnosis is None:  # only a single mode is predicted exactly
        modes = 1.0
    elif is_speckle and diagnosis and not diagnosis.among(causes.LARGE_GRAINS):
        modes = count_modes(trial, estimate.background, ~left_out.reshape(about.frame_shape))

    evidence = Evidence(shots, about, estimate, trial, left_out, modes, mixing, likeness)
    verdict = judge(evidence, diagnosis) if diagnosis else ()
    if verdict and causes.name_of(verdict[0]) not in MIXED_LIGHT:  # other flaws change the contrast, too
        modes = None
    logger.info("The matrix predicts unseen patterns with a correlation of %.4f", trial.prediction)
    return MatrixReport(
        method=estimate.method,
        undetermined=ROW_PHASE_AND_CONJUGATION if estimate.conjugation_open else ROW_PHASE,
        modulation=about.modulation,
        levels=about.levels,
        input_shape=about.input_shape,
        frame_shape=about.frame_shape,
        exposure_s=about.exposure_s,
        prediction=trial.prediction,
        prediction_limit=trial.limit,
        modes=modes,
        matrix=np.ascontiguousarray(estimate.matrix, np.complex64),
        reference=np.asarray(estimate.reference, np.complex64),
        background=estimate.background,
        error=_honest_error(estimate, 1 if mostly_noise(trial.limit) else 1 - trial.achieved),
        ceiling=diagnosis.ceiling if diagnosis else None,
        causes=verdict,
        notes=_notes(evidence, modes, failed=bool(verdict)),
    )


def _without_faults(shots: Shots, estimate: Estimate, trial: Trial, known_bad: Array) -> tuple[Estimate, Trial, Array]:
    """Leave out the bad pixels and the unseen patterns with a bad frame. Also returns which pixels those were."""
    often_clipped = if_few(shots.clipped > _OFTEN_CLIPPED * shots.taken)
    suspects = known_bad | often_clipped
    # Bad pixels make frames look bad, and bad frames pixels. So the pixels are judged again without those frames.
    likely_good = ~trial.bad_pixels(suspects)
    bad_patterns = trial.of_pixels(likely_good).bad_patterns() if likely_good.any() else np.empty(0, int)
    shots.bad_frames += bad_patterns.size
    if bad_patterns.size:
        trial = trial.without_patterns(bad_patterns)
    left_out = trial.bad_pixels(suspects) if bad_patterns.size else ~likely_good
    if left_out.all():
        left_out = ~left_out
    if left_out.any():
        estimate = estimate._replace(
            matrix=estimate.matrix * ~left_out[:, None],
            reference=estimate.reference * ~left_out,
            background=np.where(left_out, trial.light.mean(axis=(0, 1)).clip(0), estimate.background),
            error=estimate.error * ~left_out[:, None],
        )
    return estimate, trial.of_pixels(~left_out), left_out


def _honest_error(estimate: Estimate, unexplained: float) -> Array:
    """A fit to pure noise looks precise to itself. Its error is at least what the unseen patterns show."""
    claimed = float(np.linalg.norm(estimate.error))
    shown = math.sqrt(max(unexplained, 0)) * float(np.linalg.norm(estimate.matrix))
    return np.asarray(estimate.error * (shown / claimed if shown > claimed > 0 else 1.0))


def _notes(seen: Evidence, modes: float | None, failed: bool) -> tuple[str, ...]:
    notes = []
    if seen.left_out.any():
        notes.append(f"bad pixels were left out, and their rows are zero: {np.count_nonzero(seen.left_out):,}")
    if seen.shots.bad_frames:
        notes.append(f"bad frames were taken again or left out: {seen.shots.bad_frames:,}")
    if failed:
        return (*notes, FAILURE_NOTE)
    if seen.estimate.conjugation_open:
        notes.append(CONJUGATION_NOTE)
    if modes is None:
        notes.append("no number of modes: the frames are too noisy, too small, or not fully mixed speckle")
    elif (stray := float(np.median(seen.estimate.background) / seen.trial.predicted.mean())) > _MUCH_BACKGROUND:
        notes.append(f"{stray:.0%} of the light does not interfere: room light, or a laser that is partly incoherent")
    return tuple(notes)
