"""The rank gate: do the frames of a window of symbols span every pairwise interaction?

`numpy.linalg.matrix_rank` cannot fail on camera frames, because noise makes any matrix full rank. So every
context is exposed twice. The mean of the two is the signal, half their difference is the noise, and the rank is
the number of singular values that stand above the noise's largest.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse.linalg import svds

from calibration.causes import Evidence, likely_causes
from optics.backend import Backend, Description, Series, describe, expose
from optics.encoding import WindowCode
from optics.exposure import exposed, exposure_for
from optics.rows import Array, LazyRows
from optics.stack import IdealMedium

CONDITION_FACTOR = 10.0
MAX_RANK = 20_000
MAX_VALUES = 2**28  # contexts times pixels
_GUARD = 1.1  # two draws of the same noise differ by far less in their largest singular value
_COVER = 2  # showings of each pair of symbols, where the contexts are too many to show them all


@dataclass(frozen=True, eq=False)
class RankReport:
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
    causes: tuple[str, ...]
    """Why the gate failed, likeliest first. Empty if it passed."""
    spectrum: Array = field(repr=False)
    ideal_spectrum: Array = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.causes

    def summary(self) -> dict[str, Any]:
        """Everything but the spectra."""
        return {"passed": self.passed} | {k: v for k, v in vars(self).items() if not isinstance(v, np.ndarray)}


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


def singular_values(matrix: Array) -> Array:
    """Largest first. Squaring in float64 loses nothing that float32 frames hold, and is far faster than an SVD."""
    matrix = np.asarray(matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T, float)
    return np.asarray(np.sqrt(np.maximum(np.linalg.eigvalsh(matrix @ matrix.T)[::-1], 0)))


def _largest_singular_value(matrix: Array) -> float:
    if min(matrix.shape) < 1000 or not matrix.any():
        return _nth(singular_values(matrix), 1)
    start = np.ones(min(matrix.shape))
    return float(svds(matrix, k=1, tol=0.03, v0=start, return_singular_vectors=False)[0])


def _analyse(
    frames: Array, dark: Array | None, contexts: Array, alphabet: int, about: Description, limit: float | None
) -> RankReport:
    window, expected = contexts.shape[1], expected_rank(contexts.shape[1], alphabet)
    clipped = frames >= (about.saturation or math.inf)
    kept = np.asarray(~clipped.any(axis=(0, 1)))
    first, second = (np.subtract(exposure[:, kept], about.black_level, dtype=float) for exposure in frames)
    signal = (first + second) / 2
    noise, flicker = _noise(first, second)
    spectrum, noise_norm = singular_values(signal), _largest_singular_value(noise)
    whole_counts = about.bit_depth is not None and (frames.dtype.kind != "f" or not (frames % 1).any())
    rounding = sum(map(math.sqrt, signal.shape)) / math.sqrt(12) if whole_counts else 0.0
    rounding = max(rounding, float(np.finfo(np.float32).eps) * _nth(spectrum, 1))
    floor = _GUARD * max(noise_norm, rounding)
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
        exposure_s=about.exposure_s,
        causes=likely_causes(evidence),
        spectrum=spectrum,
        ideal_spectrum=ideal_spectrum,
    )


def _noise(first: Array, second: Array) -> tuple[Array, float]:
    """Half the difference of each pair, brought to equal total light, and the laser flicker so removed.

    Flicker scales whole frames, which cannot change the rank, so it must not raise the floor.
    """
    a, b = first.sum(axis=1), second.sum(axis=1)
    lit = (a < 4 * b) & (b < 4 * a)  # otherwise the totals are noise, and say nothing of the laser
    imbalance = np.divide(a - b, a + b, out=np.zeros_like(a), where=lit)
    noise = (first / (1 + imbalance[:, None]) - second / (1 - imbalance[:, None])) / 2
    if not lit.any():
        return noise, 0.0
    from_pixels = 4 * np.square(noise[lit]).sum(axis=1) / (a + b)[lit] ** 2
    return noise, math.sqrt(2 * max(0.0, float(np.mean(imbalance[lit] ** 2 - from_pixels))))


def _ideal_frames(contexts: Array, alphabet: int, pixels: int) -> Array:
    medium = IdealMedium(contexts.shape[1] * alphabet, pixels, seed=729)
    return medium.acquire(WindowCode(contexts.shape[1], alphabet, medium.input_shape, "binary")(contexts))[:, 0]


def _nth(spectrum: Array, n: int) -> float:
    return float(spectrum[n - 1]) if 0 < n <= len(spectrum) else 0.0


def _condition(spectrum: Array, rank: int) -> float:
    return _nth(spectrum, 1) / _nth(spectrum, rank) if _nth(spectrum, rank) else math.inf
