"""From data to what an SLM can show."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import Field

from optics.backend import Backend
from optics.description import Modulation
from optics.rows import Array
from optics.settings import Settings

Encoding = Callable[[Array], Array]
"""(n, ...) data -> (n, *input_shape) patterns."""


ValueEncoding = Literal["amplitude", "phase", "threshold", "thermometer", "bit-planes"]
_GREY, _BITS = ("amplitude", "phase"), 8


class Panel(NamedTuple):
    """As much of a backend as an encoding needs."""

    input_shape: tuple[int, int]
    modulation: Modulation

    @classmethod
    def ideal(cls, columns: int, kind: ValueEncoding) -> "Panel":
        """Just the segments that an encoding needs: with a reference, or with 8 a column where they differ."""
        if kind in _GREY:
            return cls((1, columns + 1 + columns // 16), "phase" if kind == "phase" else "amplitude")
        return cls((1, columns if kind == "threshold" else _BITS * columns), "binary")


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
    """Shows real-valued rows, with each segment standing for one column. All it knows comes from the training rows.

    ``amplitude`` and ``phase`` show a column's range as 0 to 1 or as 0 to π, and clip the rest. If there are
    segments to spare, up to a quarter stay lit as a reference: without one, a camera sees only differences between
    phases. The other kinds light a segment or not: ``threshold`` above the median, ``thermometer`` above evenly spaced
    quantiles, one for each of the column's segments, and ``bit-planes`` by the bits of its place in the range.
    """

    shape: tuple[int, int]
    modulation: Modulation
    kind: ValueEncoding
    columns: Array
    """The column that each segment shows. The segments after these are the reference."""
    low: Array
    span: Array
    bit: Array

    @classmethod
    def fit(
        cls, data: Array, slm: Panel | Backend, kind: ValueEncoding | None = None, *, subsample: bool = False
    ) -> Self:
        """By default the SLM's own kind, or a thermometer if it is binary.

        With ``subsample``, a small SLM shows an even choice of the columns.
        """
        data, segments = _table(data), math.prod(slm.input_shape)
        kind = kind or ("thermometer" if slm.modulation == "binary" else slm.modulation)
        if kind not in get_args(ValueEncoding):
            raise ValueError(f"the encoding must be one of {', '.join(get_args(ValueEncoding))}, not {kind!r}")
        if kind in _GREY and kind != slm.modulation:
            raise ValueError(f"an SLM with {slm.modulation} modulation cannot show the {kind} encoding")
        if data.shape[1] > segments and not subsample:
            raise ValueError(f"the data have {data.shape[1]} columns, but the SLM has only {segments} segments")
        if kind in _GREY:
            segments -= min(-(-segments // 4), max(0, segments - data.shape[1]))
        columns = np.arange(segments) * data.shape[1] // segments
        place, places = np.arange(segments) - np.searchsorted(columns, columns), np.bincount(columns)[columns]
        low, high = data.min(axis=0).astype(float)[columns], data.max(axis=0).astype(float)[columns]
        span = np.where(high > low, high - low, 1.0)
        if kind in ("threshold", "thermometer"):  # a quantile, unless it is an end of the range and splits nothing
            share = (place + 1) / (places + 1) if kind == "thermometer" else np.full(segments, 0.5)
            at, ordered = share * (len(data) - 1), np.sort(data, axis=0)
            cut = ordered[np.floor(at).astype(int), columns] / 2 + ordered[np.ceil(at).astype(int), columns] / 2
            low = np.where((low < cut) & (cut < high), cut, low + share * (high - low))
        return cls(slm.input_shape, slm.modulation, kind, columns, low, span, _BITS - 1 - place % _BITS)

    def __call__(self, data: Array) -> Array:
        values = _table(data)
        if not np.array_equal(self.columns, np.arange(values.shape[1])):
            values = values.take(self.columns, axis=1)
        if self.kind in _GREY:
            levels: Array = np.ones((len(values), math.prod(self.shape)), np.float32)
            levels[:, : len(self.columns)] = np.clip((values - self.low) / self.span, 0, 1)
        elif self.kind == "bit-planes":
            steps = np.clip((values - self.low) / self.span * 2**_BITS, 0, 2**_BITS - 1).astype(np.uint8)
            levels = steps >> self.bit.astype(np.uint8) & 1
        else:
            levels = values > self.low
        return show_levels(levels, self.modulation).reshape(-1, *self.shape)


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
