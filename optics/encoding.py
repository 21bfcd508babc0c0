"""From data to what an SLM can show."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field

from optics.backend import Backend, Modulation
from optics.rows import Array
from optics.settings import Settings

Encoding = Callable[[Array], Array]
"""(n, ...) data -> (n, *input_shape) patterns."""


class Emphasis(Settings):
    """How bright each symbol of a window is shown, as a field amplitude. The newest has 1."""

    dimming: float = Field(default=1.0, ge=0, le=1)
    """The factor for each step into the past."""
    word_dimming: float = Field(default=1.0, ge=0, le=1)
    """A further factor for whatever lies before a symbol 0, which in text is the space."""
    reference: float = Field(default=0.0, ge=0, le=1)
    """The segments that no slot uses, as a static beam."""

    def amplitudes(self, windows: Array) -> Array:
        later_spaces = np.cumsum(windows[:, ::-1] == 0, axis=1)[:, ::-1] - (windows == 0)
        by_age = self.dimming ** np.arange(windows.shape[1])[::-1]
        return np.asarray(by_age * np.where(later_spaces, self.word_dimming, 1), np.float32)


class WindowCode:
    """Shows windows of symbols, (n, window) integers below ``alphabet``, with a slot of the SLM for each place.

    A binary or amplitude SLM lights one group of segments in each slot. The groups are as large as will fit,
    since dark segments leak. A phase SLM has no "off", so its slots show rows of a Hadamard matrix as 0 and π.

    ``emphasis`` takes the keys of `Emphasis`. To dim a symbol, a binary SLM lights fewer segments of its group, and a
    phase SLM turns by less than π.
    """

    def __init__(
        self, window: int, alphabet: int, shape: tuple[int, int], modulation: Modulation, **emphasis: float
    ) -> None:
        if window < 1 or alphabet < 2:
            raise ValueError(f"need a window of 1 or more and an alphabet of 2 or more, not {window} and {alphabet}")
        self.window, self.alphabet, self.shape, self.modulation = window, alphabet, shape, modulation
        self.emphasis = Emphasis.parse(emphasis, "encoding")
        segments, slot = math.prod(shape), self.slot(alphabet, modulation)
        if segments < window * slot:
            raise ValueError(
                f"a window of {window} symbols out of {alphabet} needs {window * slot} {modulation} segments "
                f"({slot} a slot), but the SLM has {segments}"
            )
        symbols = np.arange(alphabet, dtype=np.uint32)[:, None]
        if modulation == "phase":
            places = np.arange(segments // window, dtype=np.uint32) % slot
            self._codes = np.bitwise_count(symbols & places) % 2 * np.float32(np.pi)
        else:
            self._codes = np.eye(alphabet, dtype=np.uint8).repeat(segments // (window * alphabet), axis=1)

    @staticmethod
    def slot(alphabet: int, modulation: Modulation) -> int:
        """The fewest segments that show one symbol."""
        return 1 << (alphabet - 1).bit_length() if modulation == "phase" else alphabet

    def checked(self, windows: Array) -> Array:
        windows = np.asarray(windows)
        if windows.shape[1:] != (self.window,) or windows.dtype.kind not in "ui":
            raise ValueError(f"windows must be integers of shape (n, {self.window}), not {windows.shape}")
        if windows.size and not 0 <= windows.min() <= windows.max() < self.alphabet:
            raise ValueError(f"symbols must run from 0 to {self.alphabet - 1}")
        return windows

    def __call__(self, windows: Array) -> Array:
        windows, used = self.checked(windows), self.window * self._codes.shape[1]
        slots, spare = self._codes[windows], np.ones(math.prod(self.shape) - used, np.float32)
        if self.emphasis.dimming * self.emphasis.word_dimming < 1:
            slots = self._dimmed(slots, self.emphasis.amplitudes(windows)[..., None])
        grey = self.modulation == "amplitude" and self.emphasis.reference
        patterns = np.zeros((len(windows), math.prod(self.shape)), np.float32 if grey else slots.dtype)
        patterns[:, :used] = slots.reshape(len(windows), used)
        if self.emphasis.reference and self.modulation != "phase":  # on a phase SLM they are lit anyway
            patterns[:, used:] = self._dimmed(spare, np.float32(self.emphasis.reference))
        return patterns.reshape(len(windows), *self.shape)

    def _dimmed(self, codes: Array, amplitude: Any) -> Array:
        if self.modulation == "binary":
            lit = codes.cumsum(axis=-1, dtype=np.float32)
            return np.asarray(codes * (lit - 0.5 < amplitude**2 * lit[..., -1:]))
        return np.asarray(codes * (amplitude if self.modulation == "amplitude" else np.arcsin(amplitude) * 2 / np.pi))


@dataclass(frozen=True, eq=False)
class ValueCode:
    """Shows real-valued rows, with each segment standing for one column.

    A binary SLM lights the values above their column's threshold. The others show the column's training range
    as amplitudes from 0 to 1, or as phases from 0 to π, and clip what lies outside it. If they have segments to
    spare, up to a quarter stay lit as a reference: without one, a camera sees only differences between phases.
    """

    shape: tuple[int, int]
    modulation: Modulation
    columns: Array
    """The column that each segment shows. The segments after these are the reference."""
    low: Array
    span: Array

    @classmethod
    def fit(cls, data: Array, backend: Backend, *, subsample: bool = False) -> Self:
        """Learn from training rows. With ``subsample``, a small SLM shows an even choice of the columns."""
        data, segments = _table(data), math.prod(backend.input_shape)
        if data.shape[1] > segments and not subsample:
            raise ValueError(f"the data have {data.shape[1]} columns, but the SLM has only {segments} segments")
        if backend.modulation != "binary":
            segments -= min(segments // 4, max(0, segments - data.shape[1]))
        columns = np.arange(segments) * data.shape[1] // segments
        low, high = data.min(axis=0).astype(float), data.max(axis=0).astype(float)
        span = np.where(high > low, high - low, 1.0)
        if backend.modulation == "binary":  # the median, unless it is an end of the range and splits nothing
            median = np.median(data, axis=0)
            low = np.where((low < median) & (median < high), median, (low + high) / 2)
        return cls(backend.input_shape, backend.modulation, columns, low[columns], span[columns])

    def __call__(self, data: Array) -> Array:
        excess = _table(data)[:, self.columns] - self.low
        if self.modulation == "binary":
            return np.asarray(excess > 0).reshape(-1, *self.shape)
        share = np.ones((len(excess), math.prod(self.shape)), np.float32)
        share[:, : len(self.columns)] = np.clip(excess / self.span, 0, 1)
        return (share * np.pi if self.modulation == "phase" else share).reshape(-1, *self.shape)


@dataclass(frozen=True)
class Scaled:
    """Real-valued rows as field amplitudes for an ideal medium: scaled, and neither centred nor clipped."""

    factor: float = 1.0

    def __call__(self, data: Array) -> Array:
        return np.multiply(_table(data), self.factor, dtype=np.float32)[:, None, :]


def _table(data: Array) -> Array:
    data = np.asarray(data)
    if data.ndim < 2 or data.dtype.kind not in "buif" or not np.isfinite(data).all():
        raise ValueError("data must be rows of finite real numbers")
    return data.reshape(len(data), math.prod(data.shape[1:]))


def show_levels(levels: Array, modulation: Modulation) -> Array:
    """Levels from 0 to 1, clipped, as amplitudes, as phases from 0 to π, or as lit above one half."""
    if modulation == "binary":
        return np.asarray(levels > 0.5)
    shown = np.minimum(np.maximum(levels, 0), 1, dtype=np.float32)
    return np.asarray(shown * np.float32(np.pi) if modulation == "phase" else shown)
