"""What the gate shows."""

import itertools
import math

import numpy as np

from calibration.diagnosis.probe import probe_patterns
from optics.backend import Backend
from optics.layers.window_code import WindowCode
from optics.rows import Array, LazyRows

MAX_RANK = 20_000
_COVER = 2  # showings of each pair of symbols, where the contexts are too many to show them all


def expected_rank(window: int, alphabet: int) -> int:
    """The dimension of the quadratic forms on one-hot windows."""
    return 1 + window * (alphabet - 1) + math.comb(window, 2) * (alphabet - 1) ** 2


def window_code(backend: Backend, window: int, alphabet: int) -> WindowCode:
    """How this SLM shows the contexts. Refuses a gate that is too large, for the SLM or for us."""
    rank = expected_rank(max(window, 0), alphabet)
    if rank > MAX_RANK:
        raise ValueError(f"a window of {window} out of {alphabet} has rank {rank:,}; the limit is {MAX_RANK:,}")
    return WindowCode(window, alphabet, backend.input_shape, backend.modulation)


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


def context_patterns(code: WindowCode, contexts: Array) -> LazyRows:
    return LazyRows((len(contexts), *code.shape), lambda start, stop: code(contexts[start:stop]))


def gate_probe(code: WindowCode) -> LazyRows:
    """The diagnosis' probe, with its triples about as bright as a context, so that one exposure suits both."""
    if code.modulation == "phase":
        return probe_patterns(code.shape, code.modulation)
    lit = np.count_nonzero(code(np.zeros((1, code.window), int)))
    return probe_patterns(code.shape, code.modulation, per_tile=max(1, int(lit) // 3))


def gate_patterns(backend: Backend, window: int = 2, alphabet: int = 27) -> LazyRows:
    """What the gate shows: every context, every context again in another order, then the diagnosis' probe.

    Record these, and `check_rank` gives the same verdict on the recording as on the bench.

    Parameters
    ----------
    backend
        The bench whose SLM is to show them.
    window
        Symbols shown at once.
    alphabet
        Different symbols.

    Returns
    -------
    LazyRows
        (n, *input_shape) patterns, made as they are sliced.

    Examples
    --------
    >>> import specklekit as sk
    >>> sk.gate_patterns(sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [32, 64]}})).shape
    (1571, 6, 9)
    """
    code = window_code(backend, window, alphabet)
    contexts = gate_contexts(window, alphabet)
    # In the same order, a ghost of the pattern before would come again, and so count as signal.
    shuffled = contexts[np.random.RandomState(1).permutation(len(contexts))]
    passes = context_patterns(code, np.concatenate([contexts, shuffled]))
    probe = gate_probe(code)

    def read(start: int, stop: int) -> Array:
        of_probe = probe[max(0, start - len(passes)) : max(0, stop - len(passes))]
        return np.concatenate([passes[start:stop], of_probe])

    return LazyRows((len(passes) + len(probe), *code.shape), read)
