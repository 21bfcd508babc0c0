"""The rank gate, from the frames to the verdict.

`numpy.linalg.matrix_rank` cannot fail on camera frames, because noise makes any matrix full rank. So every
pattern is exposed twice. The mean of the two is the signal, half their difference is the noise, and the rank is
the number of singular values that stand above the noise's largest.

A camera that clips or is not linear makes rank out of nothing. So the bench is diagnosed first, on the same frames.
"""

import logging
import math

from calibration.causes import LAG, NOT_LINEAR, REPEATED_FRAMES, UNSTEADY, name_of
from calibration.diagnosis import Diagnosis
from calibration.diagnosis.examine import examine
from calibration.diagnosis.live import with_exposure_test
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.shots import Progress
from calibration.rank.causes import Evidence, likely_causes
from calibration.rank.ideal import ideal_spectrum, rank_of_patterns
from calibration.rank.matrix import choose_pixels, signal_and_noise, two_exposures
from calibration.rank.report import RankReport
from calibration.rank.spectra import Spectrum
from calibration.rank.trial import Trial, read_trial, take_trial
from calibration.report import NotApplicable
from optics.backend import Backend
from optics.bench import Bench

logger = logging.getLogger(__name__)

CONDITION_FACTOR = 10.0
_LETTERS = 27
_FAKE_RANK = NOT_LINEAR, REPEATED_FRAMES, LAG, UNSTEADY  # both exposures can share what these add


def check_rank(
    backend: Backend,
    window: int = 2,
    alphabet: int = 27,
    *,
    condition_limit: float | None = None,
    diagnosis: Diagnosis | None = None,
    progress: Progress | None = None,
) -> RankReport:
    """Expose every context twice, and judge whether the frames span all that |Mx|² can.

    The gate fails on missing rank, on a condition number over the limit, and on any flaw that could fake rank.

    Parameters
    ----------
    backend
        A live bench, which gets an exposure for the time of the check if it has none, or a recording. A recording
        that lacks the contexts is judged on whatever patterns it repeats.
    window
        Symbols shown at once.
    alphabet
        Different symbols.
    condition_limit
        The largest condition number that passes. By default it is 10 times that of an ideal medium.
    diagnosis
        An earlier one of this bench, for its ceiling. The gate always diagnoses its own frames too.
    progress
        Called with the number of frames taken so far, out of the length of `gate_patterns`.

    Returns
    -------
    RankReport

    Examples
    --------
    >>> import specklekit as sk
    >>> report = sk.check_rank(sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [32, 64]}}))
    >>> report.passed, report.rank
    (True, 729)
    """
    if condition_limit is not None and not condition_limit >= 1:
        raise ValueError(f"the condition limit must be 1 or more, not {condition_limit}")
    bench = Bench.of(backend)

    # 1. Get two exposures of each pattern.
    if bench.recording:
        trial = read_trial(bench, bench.recording, window, alphabet)
    else:
        trial = take_trial(bench, window, alphabet, progress)
    expected_rank = rank_of_patterns(trial)
    logger.info("Judging %d patterns, of rank %d", len(trial.judged), expected_rank)

    # 2. Find the real ceiling and the bad frames and pixels, and test whether the bench obeys the model.
    sample = Sample.of(trial.shots, diagnosis.ceiling if diagnosis else trial.ceiling)
    diagnosis = examine(sample)
    if trial.exposure_s is not None:
        diagnosis = with_exposure_test(diagnosis, bench, sample, trial.exposure_s)

    # 3. Split what is left into signal and noise.
    present, exposures = two_exposures(trial, sample)
    pixels = choose_pixels(sample, exposures, expected_rank)
    matrices = signal_and_noise(sample, exposures, pixels.kept)

    # 4. Count the singular values above the noise, and compare their spread with an ideal medium's.
    spectrum = Spectrum.of(matrices, rounded=sample.whole_counts or sample.repeatable_rounding > 0)
    ideal = Spectrum(ideal_spectrum(trial, int(pixels.kept.sum())))
    ideal_condition = ideal.condition_number(expected_rank)
    if condition_limit is None and ideal_condition is not None:
        condition_limit = CONDITION_FACTOR * ideal_condition

    evidence = Evidence(
        sample=sample,
        diagnosis=diagnosis,
        contexts=None if trial.contexts is None else trial.contexts[present],
        patterns_lost=int((~present).sum()),
        pixels=pixels,
        matrices=matrices,
        spectrum=spectrum,
        expected_rank=expected_rank,
        ideal_condition=ideal_condition,
        condition_limit=condition_limit,
    )
    return _report(trial, evidence, ideal)


def largest_gate(backend: Backend, diagnosis: Diagnosis | None = None) -> RankReport:
    """Two symbols out of 27, or out of fewer if the SLM has too few segments for that."""
    bench = Bench.of(backend)
    alphabet = math.prod(bench.input_shape) // 2
    if alphabet < 2 and not bench.recording:
        raise NotApplicable("the gate needs an SLM with 4 segments or more")
    if bench.modulation == "phase" and alphabet:  # a Hadamard code needs a power of two
        alphabet = 2 ** math.floor(math.log2(alphabet))
    return check_rank(bench, 2, max(2, min(_LETTERS, alphabet)), diagnosis=diagnosis)


def _report(trial: Trial, seen: Evidence, ideal: Spectrum) -> RankReport:
    spectrum = seen.spectrum
    about = trial.shots.about
    causes = likely_causes(seen)
    false_rank = seen.diagnosis.among(*_FAKE_RANK)
    condition = None if false_rank else spectrum.condition_number(seen.expected_rank)

    notes = [*trial.notes, *seen.diagnosis.notes]
    notes += [f"not enough to fail the gate - {flaw}" for flaw in seen.diagnosis.explain() if not causes]
    if trial.shots.stride != (1, 1):
        down, across = trial.shots.stride
        notes.append(f"read one row in {down} and one column in {across}: every figure is for those pixels")
    if false_rank:
        notes.append(f"the rank is not measured, because of the flaw '{name_of(false_rank[0])}'")
    elif condition is None:
        notes.append("there is no condition number, since nothing stands above the noise")

    return RankReport(
        window=None if trial.contexts is None else trial.contexts.shape[1],
        alphabet=None if trial.contexts is None else int(trial.contexts.max()) + 1,
        rank=None if false_rank else min(spectrum.rank, seen.expected_rank),
        expected_rank=seen.expected_rank,
        condition_number=condition,
        ideal_condition_number=seen.ideal_condition,
        condition_limit=seen.condition_limit,
        noise_floor=spectrum.floor,
        margin=None if condition is None else spectrum.value(seen.expected_rank) / spectrum.floor,
        pixels=about.pixels,
        pixels_kept=int(seen.pixels.kept.sum()),
        saturated_fraction=seen.pixels.saturated_fraction,
        mean_level=float(trial.shots.counts[~trial.shots.in_probe].mean()) - about.black_level,
        flicker=None if seen.diagnosis.flicker is None else seen.matrices.flicker,
        exposure_s=about.exposure_s,
        stride=seen.pixels.stride,
        spectrum=spectrum.values,
        ideal_spectrum=ideal.values,
        visibility=seen.diagnosis.visibility,
        ceiling=seen.sample.ceiling,
        causes=causes,
        notes=tuple(notes),
    )
