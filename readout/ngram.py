"""Counting the n-grams of a sequence, and the add-alpha model that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from readout.samples import Array


@dataclass(frozen=True, eq=False)
class Grams:
    """The distinct runs of ``order`` symbols, as sorted numbers in base ``alphabet``, and how often each occurs."""

    codes: Array
    counts: Array
    order: int
    alphabet: int

    @classmethod
    def count(cls, symbols: Array, order: int, alphabet: int) -> Self:
        if alphabet**order >= 2**63:
            raise ValueError(f"runs of {order} symbols out of {alphabet} do not fit in 63 bits")
        codes: Array = np.zeros(max(0, len(symbols) - order + 1), np.int32 if alphabet**order < 2**31 else np.int64)
        for lag in range(order):
            codes *= alphabet
            codes += symbols[lag : lag + len(codes)]
        distinct, counts = np.unique(codes, return_counts=True)
        return cls(distinct.astype(np.int64), counts, order, alphabet)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def last(self, order: int) -> Grams:
        """The same positions with less context, so that every model is scored on the same symbols."""
        if order == self.order:
            return self
        distinct, place = np.unique(self.codes % self.alphabet**order, return_inverse=True)
        return Grams(distinct, np.bincount(place, self.counts).astype(np.int64), order, self.alphabet)

    def windows(self) -> tuple[Array, Array]:
        """Each distinct context, (n, order - 1), and the counts of the symbols that follow it, (n, alphabet)."""
        contexts, row = np.unique(self.codes // self.alphabet, return_inverse=True)
        counts = np.zeros((len(contexts), self.alphabet), np.float32)
        counts[row, self.codes % self.alphabet] = self.counts
        windows = contexts[:, None] // self.alphabet ** np.arange(self.order - 2, -1, -1) % self.alphabet
        return windows.astype(np.min_scalar_type(self.alphabet)), counts

    def bits_per_symbol(self, scored: Grams, alpha: float = 0.1) -> float:
        """The cost of ``scored`` under these counts plus ``alpha``, with no back-off."""
        before = np.concatenate([[0], np.cumsum(self.counts)])

        def seen(first: Array, width: int) -> Array:
            return np.asarray(before[self.codes.searchsorted(first + width)] - before[self.codes.searchsorted(first)])

        context = seen(scored.codes - scored.codes % self.alphabet, self.alphabet)
        probability = (seen(scored.codes, 1) + alpha) / (context + alpha * self.alphabet)
        return float(-np.sum(scored.counts * np.log2(probability)) / scored.total)
