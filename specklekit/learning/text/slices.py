"""Cutting a corpus into training, validation and test slices, and a slice into the windows that are shown."""

import itertools
from typing import NamedTuple

import numpy as np

from optics.rows import Array
from readout.ngram import Grams

Span = tuple[int, int]

MAX_FRAMES = 10**8
_SLICE_NAMES = "train", "val", "test"
_KNOWN_SPANS: dict[str, tuple[Span, ...]] = {
    "the funhouse study's": ((0, 2_000_000), (90_000_000, 95_000_000), (95_000_000, 100_000_000)),
    "stand-in": ((0, 2_000_000), (2_500_000, 7_500_000), (7_500_000, 12_500_000)),
}


class Windows(NamedTuple):
    """The windows of a slice in the order in which they are shown, and the counts of the symbols that follow each."""

    windows: Array
    counts: Array


def shuffled_windows(grams: Grams, window: int, repeats: int, seed: int) -> Windows:
    """Each distinct window ``repeats`` times. In sorted order, slow drift would name the context."""
    windows, counts = grams.last(window + 1).windows()
    frames = len(windows) * repeats
    if frames > MAX_FRAMES:
        raise ValueError(f"a slice needs {frames:,} frames; the limit is {MAX_FRAMES:,}")
    frozen = np.random.RandomState(seed)  # NumPy never changes this stream, so old recordings stay usable
    order = frozen.permutation(frames) % len(windows)
    return Windows(windows[order], counts[order] / np.float32(repeats))


def spans_of(length: int, given: tuple[Span | None, ...], shortest: int) -> dict[str, Span]:
    """The three slices of a text of this length: those that are given, and the usual ones for the rest."""
    fitting = [known for known in _KNOWN_SPANS.values() if known[-1][1] <= length]
    tenths = [(length * start // 10, length * stop // 10) for start, stop in ((0, 8), (8, 9), (9, 10))]
    usual = fitting[0] if fitting else tenths
    spans = {name: own or default for name, own, default in zip(_SLICE_NAMES, given, usual, strict=True)}
    for name, (start, stop) in spans.items():
        if start < 0 or stop > length:
            raise ValueError(f"the {name} slice {start}:{stop} lies outside the text, which has {length:,} symbols")
        if stop - start < shortest:
            raise ValueError(
                f"the {name} slice {start}:{stop} is too short: it needs {shortest} symbols, of the text's {length:,}"
            )
    for (name, (start, stop)), (other, (other_start, other_stop)) in itertools.combinations(spans.items(), 2):
        if start < other_stop and other_start < stop:
            raise ValueError(
                f"the {name} slice {start}:{stop} and the {other} slice {other_start}:{other_stop} overlap"
            )
    return spans


def name_of(spans: dict[str, Span]) -> str:
    """Whose slices these are."""
    names = [name for name, known in _KNOWN_SPANS.items() if known == tuple(spans.values())]
    return names[0] if names else "own"
