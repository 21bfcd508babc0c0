"""What an ideal medium and camera would make of the same patterns."""

import numpy as np

from calibration.rank.patterns import expected_rank
from calibration.rank.trial import Trial
from calibration.spectrum import singular_values
from optics.patterns import level_index
from optics.rows import Array, blocks

_NULL = 1e-10  # of the largest eigenvalue: singular values of 1e-5, which is near float32 rounding
_SEED = 729
_BLOCK = 4096


def rank_of_patterns(trial: Trial) -> int:
    """How many directions |Mx|² can span on these patterns, for any M: the rank of the products x xᴴ."""
    if trial.contexts is not None:
        return expected_rank(trial.contexts.shape[1], int(trial.contexts.max()) + 1)
    eigenvalues = np.linalg.eigvalsh(np.abs(_overlaps(trial)) ** 2)
    return int(np.count_nonzero(eigenvalues > _NULL * eigenvalues[-1]))


def ideal_spectrum(trial: Trial, pixels: int) -> Array:
    """The singular values of noiseless frames behind a Gaussian medium. Contexts are shown one-hot."""
    fields = _one_hot(trial.contexts) if trial.contexts is not None else _equivalent_fields(_overlaps(trial))
    generator = np.random.default_rng(_SEED)
    frames = np.empty((len(fields), max(pixels, 1)), np.float32)
    for columns in blocks(frames.shape[1], _BLOCK):
        parts = generator.standard_normal((fields.shape[1], columns.stop - columns.start, 2), np.float32)
        medium = parts.view(np.complex64)[..., 0]
        frames[:, columns] = np.abs(fields @ medium) ** 2 / 2
    return singular_values(frames)


def _one_hot(contexts: Array) -> Array:
    symbols = np.arange(contexts.max() + 1)
    return np.asarray((contexts[:, :, None] == symbols).reshape(len(contexts), -1), np.complex64)


def _overlaps(trial: Trial) -> Array:
    """(patterns, patterns) the inner products of the fields, at the levels that the SLM has."""
    shots = trial.shots
    about = shots.about
    numbers, first_frames = np.unique(shots.shown, return_index=True)
    patterns = shots.patterns_of(first_frames[np.searchsorted(numbers, trial.judged)])
    overlaps: Array = np.zeros((len(patterns), len(patterns)))
    for segments in blocks(about.segments, _BLOCK):
        values = patterns[:, segments].astype(float)
        if about.levels and about.modulation != "binary":
            step = 2 * np.pi / about.levels if about.modulation == "phase" else 1 / (about.levels - 1)
            values = level_index(values, about.modulation, about.levels) * step
        fields = np.exp(1j * values) if about.modulation == "phase" else values
        overlaps = overlaps + fields @ fields.conj().T
    return overlaps


def _equivalent_fields(overlaps: Array) -> Array:
    """The fewest segments with these overlaps. A Gaussian medium cannot tell them from the patterns themselves."""
    eigenvalues, vectors = np.linalg.eigh(overlaps)
    kept = eigenvalues > _NULL * eigenvalues[-1]
    return np.asarray(vectors[:, kept] * np.sqrt(eigenvalues[kept]), np.complex64)
