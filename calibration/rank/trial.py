"""The frames that the gate judges, taken from a live bench or read from a recording."""

import math
from dataclasses import dataclass

import numpy as np

from calibration.diagnosis.shots import BLANK, Contents, Progress, Shots, pattern_keys, stride_for, take_shots
from calibration.rank.patterns import (
    context_patterns,
    expected_rank,
    gate_contexts,
    gate_patterns,
    gate_probe,
    window_code,
)
from calibration.report import NotApplicable
from optics.backend import StoredRun
from optics.bench import Bench
from optics.description import Pair
from optics.exposure import search_exposure
from optics.layers.window_code import WindowCode
from optics.rows import Array, spread

_USUAL_VALUES = 2**25  # patterns times pixels, at about 24 bytes each. A larger frame is thinned out to this
_MOST_VALUES = 2**28
_PIXELS_A_DIRECTION = 4  # thinning stops here, however large the rank
_MOST_OWN_PATTERNS = 2048
_MOST_PATTERN_VALUES = 2**27
_EXPOSURES_READ = 3  # two, and one in case either is bad


@dataclass(frozen=True, eq=False)
class Trial:
    """Frames to judge.

    Attributes
    ----------
    shots
        All the frames, with those of the probe.
    judged
        (patterns,) the patterns whose frames make the matrix, numbered as in ``shots.shown``.
    contexts
        (patterns, window) their symbols. None for a recording's own patterns.
    ceiling
        The count at which the sensor clips, as far as was known beforehand.
    exposure_s
        The exposure that the gate held, if it could set one.
    """

    shots: Shots
    judged: Array
    contexts: Array | None
    ceiling: float | None
    exposure_s: float | None = None
    notes: tuple[str, ...] = ()


def take_trial(bench: Bench, window: int, alphabet: int, progress: Progress | None) -> Trial:
    code = window_code(bench, window, alphabet)
    contexts = gate_contexts(window, alphabet)
    stride = _thinning(bench.frame_shape, len(contexts), expected_rank(window, alphabet))
    exposure_s = bench.exposure_s
    ceiling = bench.describe().saturation
    if bench.adjustable and exposure_s is None:
        exposure_s, ceiling = search_exposure(bench, context_patterns(code, contexts))
    patterns = gate_patterns(bench, window, alphabet)
    shots = take_shots(bench, patterns, exposure_s, len(gate_probe(code)), stride, progress)
    return Trial(shots, shots.shown[: len(contexts)], contexts, ceiling, exposure_s)


def read_trial(bench: Bench, recording: StoredRun, window: int, alphabet: int) -> Trial:
    """The contexts, if the recording holds each twice. Otherwise whatever patterns it repeats."""
    if recording.count < recording.patterns.shape[0]:
        planned = recording.patterns.shape[0]
        raise ValueError(
            f"{recording.path} holds {recording.count:,} of {planned:,} frames. Resume this unfinished run"
        )
    contents = Contents.of(recording)
    exposures = np.bincount(contents.shown[~contents.in_probe], minlength=contents.shown.max() + 1)
    contexts, judged = _find_contexts(bench, contents, window, alphabet)
    notes: tuple[str, ...] = ()
    if contexts is None or (exposures[judged] < 2).any():
        contexts = None
        judged, notes = _repeated_patterns(recording, exposures)
    rank = len(judged) if contexts is None else expected_rank(window, alphabet)

    wanted = np.isin(contents.shown, [*judged, BLANK]) & ~contents.in_probe
    places = np.union1d(contents.first_exposures(wanted, _EXPOSURES_READ), np.flatnonzero(contents.in_probe))
    shots = contents.read(places, _thinning(bench.frame_shape, len(judged), rank))
    return Trial(shots, judged, contexts, recording.description.saturation, notes=notes)


def _find_contexts(bench: Bench, contents: Contents, window: int, alphabet: int) -> tuple[Array | None, Array]:
    """The contexts and the numbers of their patterns, or None if the recording lacks any."""
    missing = None, np.zeros(0, np.intp)
    segments_needed = window * WindowCode.slot(max(alphabet, 1), bench.modulation)
    if segments_needed > math.prod(bench.input_shape):
        return missing
    code = window_code(bench, window, alphabet)
    contexts = gate_contexts(window, alphabet)
    numbers = dict(zip(contents.keys, contents.shown, strict=True))
    keys = pattern_keys(context_patterns(code, contexts), len(contexts), contents.recording.description)
    if not all(key in numbers for key in keys):
        return missing
    return contexts, np.array([numbers[key] for key in keys])


def _repeated_patterns(recording: StoredRun, exposures: Array) -> tuple[Array, tuple[str, ...]]:
    """The numbers of the patterns to judge, and a note that says which they are."""
    repeated = np.flatnonzero(exposures >= 2)
    if len(repeated) < 2:
        raise NotApplicable(
            f"the gate needs 2 stored exposures of each pattern to tell signal from noise, and {recording.path} "
            "has 1 of nearly all. Record the patterns twice, or record `gate_patterns`"
        )
    most = max(2, min(_MOST_OWN_PATTERNS, _MOST_PATTERN_VALUES // recording.description.segments))
    judged = spread(repeated, most)
    which = f"{len(judged):,} of the {len(repeated):,}" if len(judged) < len(repeated) else f"the {len(judged):,}"
    return judged, (f"judged {which} patterns that the recording repeats, which also set the expected rank",)


def _thinning(frame_shape: Pair, patterns: int, rank: int) -> Pair:
    """The steps between the pixels that are read. Beyond a few times the rank, more pixels only cost memory."""
    pixels = math.prod(frame_shape)
    room = _MOST_VALUES // patterns
    if room < min(pixels, 2 * rank):
        raise ValueError(
            f"the gate has room for {room:,} pixels of its {patterns:,} patterns, too few for rank {rank:,}: "
            "use a smaller window or alphabet"
        )
    return stride_for(frame_shape, min(room, max(_USUAL_VALUES // patterns, _PIXELS_A_DIRECTION * rank)))
