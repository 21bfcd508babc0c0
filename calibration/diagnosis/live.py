"""Diagnosing a backend: taking or reading the frames, and adding the tests that need a live bench."""

import dataclasses
import logging
import math

import numpy as np

from calibration.causes import DRIFT, EXPOSURE, NOT_LINEAR, SATURATED, TOO_DIM, UNEVEN_BEAM, UNSTEADY
from calibration.diagnosis.examine import ceiling_note, examine
from calibration.diagnosis.exposure import black_level, exposure_applied, overexposed_ceiling
from calibration.diagnosis.probe import TILES, probe_patterns
from calibration.diagnosis.report import Diagnosis
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.shots import Contents, take_shots
from optics.backend import Backend, Series, StoredRun
from optics.bench import Bench
from optics.ceiling import find_ceiling
from optics.exposure import LEAD_IN, search_exposure
from optics.patterns import random_patterns
from optics.rows import spread

logger = logging.getLogger(__name__)

CEILING_NOT_REACHED = "the ceiling was not measured, as the light never reached it: the stated one is taken"

_SEARCH_PATTERNS = 8
_MOST_VALUES = 2**26  # that are read of a recording
_MOST_FRAMES = 2048
_FEWEST_FRAMES = 64
_CLIPPED_SHARE = 1e-3


def diagnose(backend: Backend, exposure_s: float | None = None) -> Diagnosis:
    """Test whether a bench is linear, interfering, still, paired and evenly lit, in about 200 frames.

    Parameters
    ----------
    backend
        A live bench, or a recording, which is tested as far as its frames allow.
    exposure_s
        The exposure in seconds. By default one is found that suits half-lit patterns, if the backend lets it be set.

    Returns
    -------
    Diagnosis
        The flaws, likeliest first, with the real ceiling, the bad pixels and the figures behind them.

    Examples
    --------
    >>> import specklekit as sk
    >>> setup = {"slm": {"shape": [6, 9]}, "medium": {"coherence": 0}, "camera": {"shape": [16, 32]}}
    >>> sk.diagnose(sk.open_backend(setup)).causes[0].split(":")[0]
    'incoherent'
    """
    bench = Bench.of(backend)
    if bench.recording:
        return _diagnose_recording(bench.recording)
    exposure_s = exposure_s if bench.adjustable else None
    ceiling = bench.describe().saturation
    per_tile = None
    if bench.adjustable and exposure_s is None:
        half_lit = random_patterns(bench, _SEARCH_PATTERNS)
        of_probe = spread(probe_patterns(bench.input_shape, bench.modulation), _SEARCH_PATTERNS)
        exposure_s, ceiling = search_exposure(bench, np.concatenate([half_lit, of_probe]))
    elif bench.modulation != "phase" and ceiling is not None:
        per_tile, ceiling = _segments_that_fit(bench, exposure_s, ceiling)

    probe = probe_patterns(bench.input_shape, bench.modulation, per_tile)
    logger.info("Diagnosing the bench with %d frames", len(probe))
    sample = Sample.of(take_shots(bench, probe, exposure_s, len(probe)), ceiling)
    diagnosis = examine(sample)
    if exposure_s is None:
        return diagnosis
    diagnosis = with_exposure_test(diagnosis, bench, sample, exposure_s)
    return _with_black_and_ceiling(diagnosis, bench, sample, exposure_s)


def with_exposure_test(diagnosis: Diagnosis, bench: Bench, sample: Sample, exposure_s: float) -> Diagnosis:
    """Add whether the camera applies its exposure. If it does not, that is why the light is wrong, too."""
    diagnosis = dataclasses.replace(diagnosis, exposure_s=exposure_s)
    of_the_light = diagnosis.among(TOO_DIM, SATURATED, UNEVEN_BEAM)
    others = tuple(text for text in diagnosis.causes if text not in of_the_light)
    if others:
        return diagnosis
    verdict = exposure_applied(bench, sample, exposure_s)
    if verdict.cause:
        return dataclasses.replace(diagnosis, causes=(verdict.cause, *diagnosis.causes))
    if verdict.figure is None:
        return diagnosis
    delay = int(verdict.figure)
    notes = (f"a new exposure is in force only after {delay} frame(s)",) if delay else ()
    return dataclasses.replace(diagnosis, exposure_delay=delay, notes=diagnosis.notes + notes)


def _with_black_and_ceiling(diagnosis: Diagnosis, bench: Bench, sample: Sample, exposure_s: float) -> Diagnosis:
    notes = diagnosis.notes
    ceiling, reached = overexposed_ceiling(bench, sample, exposure_s)
    if ceiling != sample.ceiling:
        notes = (*(note for note in notes if note != ceiling_note(sample.ceiling)), ceiling_note(ceiling))
    if not reached:
        notes += (CEILING_NOT_REACHED,)
    linearity_unknown = diagnosis.nonlinearity is None and not diagnosis.passed
    may_hide_a_gamma = diagnosis.gamma is None and diagnosis.among(DRIFT, UNSTEADY)  # which lifts dark frames too
    black = None
    if not (may_hide_a_gamma or diagnosis.among(NOT_LINEAR, EXPOSURE)):
        black = black_level(bench, sample, exposure_s, only_if_dark=linearity_unknown)
    if black is None:
        notes += ("the black level could not be extrapolated: to measure it, block the beam",)
    return dataclasses.replace(diagnosis, ceiling=ceiling, black_level=black, notes=notes)


def _segments_that_fit(bench: Bench, exposure_s: float | None, ceiling: float) -> tuple[int, float]:
    """How many segments of a tile can be lit at an exposure that is fixed, and the ceiling that this revealed."""
    per_tile = math.ceil(math.prod(bench.input_shape) / TILES)
    while per_tile > 1:
        anchors = probe_patterns(bench.input_shape, bench.modulation, per_tile)[: LEAD_IN + 2]
        frames = bench.expose(anchors, exposure_s, series=Series.EXPOSURE)[LEAD_IN:]
        ceiling = find_ceiling(frames, ceiling) or ceiling
        if np.count_nonzero(frames >= ceiling) <= _CLIPPED_SHARE * frames.size + 8:  # a few may be bad pixels
            break
        per_tile = max(1, per_tile // 3)
    return per_tile, ceiling


def _diagnose_recording(recording: StoredRun) -> Diagnosis:
    """By all of it if it is small, or else by its probe and its first repeats."""
    contents = Contents.of(recording)
    about = recording.description
    most = int(np.clip(_MOST_VALUES // about.pixels, _FEWEST_FRAMES, _MOST_FRAMES))
    places = np.arange(len(contents.shown))
    if len(places) > most:
        repeated = np.flatnonzero(np.bincount(contents.shown) > 1)
        chosen = np.isin(contents.shown, repeated[: most // 2]) & ~contents.in_probe
        places = contents.first_exposures(chosen, max(2, most // len(repeated))) if len(repeated) else places[:most]
        places = np.union1d(places, np.flatnonzero(contents.in_probe))
    return examine(Sample.of(contents.read(places), about.saturation))
