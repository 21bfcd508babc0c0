"""The rank gate: do the frames of a window of symbols span every pairwise interaction?

`numpy.linalg.matrix_rank` cannot fail on camera frames, because noise makes any matrix full rank. So every
context is exposed twice. The mean of the two is the signal, half their difference is the noise, and the rank is
the number of singular values that stand above the noise's largest.
"""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from calibration.frames import pair_noise
from calibration.rank_causes import Evidence, likely_causes
from calibration.report import Report
from calibration.speckle import independent_stride
from calibration.spectrum import GUARD, largest_singular_value, singular_values
from optics.backend import Backend, Series
from optics.bench import describe
from optics.description import Description
from optics.exposure import exposure_for
from optics.layers.encoding import WindowCode
from optics.layers.stack import IdealMedium
from optics.rows import Array, LazyRows
from optics.transitional import expose, exposed, recording_of

CONDITION_FACTOR = 10.0
MAX_RANK = 20_000
MAX_VALUES = 2**28  # contexts times pixels
_COVER = 2  # showings of each pair of symbols, where the contexts are too many to show them all


@dataclass(frozen=True, eq=False)
class RankReport(Report):
    """The gate's verdict, and the figures behind it."""

    window: int
    alphabet: int
    rank: int
    """Singular values above the noise floor."""
    expected_rank: int
    condition_number: float
    """Of the raw intensities, over the expected directions, or over those found if they are fewer."""
    ideal_condition_number: float
    """The same for an ideal medium with as many pixels as were kept."""
    condition_limit: float
    noise_floor: float
    margin: float
    """The last expected singular value over the noise floor. It must exceed 1."""
    pixels: int
    pixels_kept: int
    """Those that clipped in no exposure. Clipping is repeatable, and would add false rank."""
    saturated_fraction: float
    mean_level: float
    flicker: float
    exposure_s: float | None
    stride: tuple[int, int]
    """Between independent pixels. The gate uses only those, if they number three times the rank."""
    spectrum: Array = field(repr=False)
    ideal_spectrum: Array = field(repr=False)


def expected_rank(window: int, alphabet: int) -> int:
    """The dimension of the quadratic forms on one-hot windows."""
    return 1 + window * (alphabet - 1) + math.comb(window, 2) * (alphabet - 1) ** 2


def gate_contexts(window: int, alphabet: int) -> Array:
    """Every window; or, if that is more, each pair of symbols in each pair of slots, among random others."""
    pairs = list(itertools.combinations(range(window), 2))
    if window < 3 or alphabet**window <= _COVER * len(pairs) * alphabet**2:
        return np.indices((alphabet,) * window).reshape(window, -1).T
    frozen = np.random.RandomState(0)  # NumPy never changes this stream, so old recordings stay usable
    contexts = frozen.randint(alphabet, size=(_COVER * len(pairs), alphabet**2, window), dtype=np.int32)
    for block, slots in zip(contexts, pairs * _COVER, strict=True):
        block[:, slots] = gate_contexts(2, alphabet)
    return contexts.reshape(-1, window)


def gate_patterns(backend: Backend, window: int = 2, alphabet: int = 27) -> LazyRows:
    """What the gate shows, in order: every context, every context again, then darkness if the SLM has it."""
    if (rank := expected_rank(max(window, 0), alphabet)) > MAX_RANK:
        raise ValueError(f"a window of {window} out of {alphabet} has rank {rank:,}; the limit is {MAX_RANK:,}")
    code = WindowCode(window, alphabet, backend.input_shape, backend.modulation)
    contexts, pixels = gate_contexts(window, alphabet), math.prod(backend.frame_shape)
    if len(contexts) * pixels > MAX_VALUES:
        raise ValueError(
            f"the gate takes at most {MAX_VALUES // len(contexts):,} pixels for its {len(contexts):,} contexts, "
            f"and the camera has {pixels:,}: use a smaller region"
        )

    def read(start: int, stop: int) -> Array:
        numbers = np.arange(start, stop)
        patterns = code(contexts[numbers % len(contexts)])
        patterns[numbers >= 2 * len(contexts)] = 0
        return patterns

    return LazyRows((2 * len(contexts) + (backend.modulation != "phase"), *backend.input_shape), read)


def check_rank(
    backend: Backend, window: int = 2, alphabet: int = 27, *, condition_limit: float | None = None
) -> RankReport:
    """Expose every context twice and judge the frames.

    The gate fails on missing rank, or on a condition number over ``condition_limit``, which by default is 10 times
    that of an ideal medium. A backend with no exposure gets one for the time of the check.
    """
    if condition_limit is not None and not condition_limit >= 1:
        raise ValueError(f"the condition limit must be 1 or more, not {condition_limit}")
    patterns, contexts = gate_patterns(backend, window, alphabet), gate_contexts(window, alphabet)
    lit = LazyRows((2 * len(contexts), *backend.input_shape), patterns.read)
    with exposed(backend, exposure_for(backend, lit)):
        description, frames = describe(backend), expose(backend, lit, Series.CALIBRATION)
        try:
            dark = expose(backend, patterns[len(lit) :], Series.PROBE) if len(patterns) > len(lit) else None
        except LookupError:  # a recording without it: the dark frame only sharpens the diagnosis
            dark = None
    return _analyse(frames.reshape(2, len(contexts), -1), dark, contexts, alphabet, description, condition_limit)


def largest_gate(backend: Backend) -> RankReport:
    """Two symbols out of 27, or out of fewer if the SLM has too few segments for that."""
    slot = math.prod(backend.input_shape) // 2
    slot = 1 << slot.bit_length() >> 1 if backend.modulation == "phase" else slot
    return check_rank(backend, 2, 27 if recording_of(backend) else min(27, slot))


def _analyse(
    frames: Array, dark: Array | None, contexts: Array, alphabet: int, about: Description, limit: float | None
) -> RankReport:
    window, expected = contexts.shape[1], expected_rank(contexts.shape[1], alphabet)
    clipped = frames >= (about.saturation or math.inf)
    unclipped = np.asarray(~clipped.any(axis=(0, 1)))
    sample = frames[:, :: max(1, len(contexts) // 16)].astype(float).reshape(2, -1, *about.frame_shape)
    stride, independent = independent_stride(*sample), np.zeros(about.frame_shape, bool)
    independent[:: stride[0], :: stride[1]] = True
    kept = unclipped & independent.ravel()
    kept = kept if kept.sum() >= 3 * expected else unclipped
    first, second = (np.subtract(exposure[:, kept], about.black_level, dtype=np.float32) for exposure in frames)
    signal = (first + second) / 2
    noise, flicker = pair_noise(first, second)
    del first, second
    spectrum, noise_norm = singular_values(signal), largest_singular_value(noise)
    whole_counts = about.bit_depth is not None and (frames.dtype.kind != "f" or not (frames % 1).any())
    rounding = sum(map(math.sqrt, signal.shape)) / math.sqrt(12) if whole_counts else 0.0
    rounding = max(rounding, float(np.finfo(np.float32).eps) * _nth(spectrum, 1))
    floor = GUARD * max(noise_norm, rounding)
    rank = int((spectrum > floor).sum())

    ideal_frames = _ideal_frames(contexts, alphabet, max(1, int(kept.sum())))
    ideal_spectrum = singular_values(ideal_frames)
    condition = _condition(spectrum, min(rank, expected))
    ideal_condition = _condition(ideal_spectrum, min(len(ideal_spectrum), expected))
    limit = limit or CONDITION_FACTOR * ideal_condition
    evidence = Evidence(
        contexts=contexts,
        signal=signal,
        noise=noise,
        ideal=ideal_frames,
        dark_level=float(dark.reshape(-1)[kept].mean()) - about.black_level if dark is not None and rank else 0.0,
        repeated=whole_counts and rank > 1 and (frames[0] == frames[1])[:, kept].all(axis=1).mean() > 0.5,
        pixels=len(kept),
        clipped=int((~unclipped).sum()),
        independent=int(independent.sum()),
        rank=rank,
        expected=expected,
        condition=condition,
        limit=limit,
        ideal_margin=_nth(spectrum, 1) / ideal_condition / floor if floor else 0.0,
        rounding_limited=rounding > 0.9 * noise_norm,
    )
    return RankReport(
        window=window,
        alphabet=alphabet,
        rank=0 if evidence.repeated else rank,
        expected_rank=expected,
        condition_number=condition,
        ideal_condition_number=ideal_condition,
        condition_limit=limit,
        noise_floor=floor,
        margin=_nth(spectrum, expected) / floor if floor else 0.0,
        pixels=len(kept),
        pixels_kept=int(kept.sum()),
        saturated_fraction=float(clipped.mean()),
        mean_level=float(frames.mean(dtype=float)) - about.black_level,
        flicker=flicker,
        stride=stride,
        exposure_s=about.exposure_s,
        causes=likely_causes(evidence),
        spectrum=spectrum,
        ideal_spectrum=ideal_spectrum,
    )


def _ideal_frames(contexts: Array, alphabet: int, pixels: int) -> Array:
    medium = IdealMedium(contexts.shape[1] * alphabet, pixels, seed=729)
    return medium.acquire(WindowCode(contexts.shape[1], alphabet, medium.input_shape, "binary")(contexts))[:, 0]


def _nth(spectrum: Array, n: int) -> float:
    return float(spectrum[n - 1]) if 0 < n <= len(spectrum) else 0.0


def _condition(spectrum: Array, rank: int) -> float:
    return _nth(spectrum, 1) / _nth(spectrum, rank) if _nth(spectrum, rank) else math.inf
