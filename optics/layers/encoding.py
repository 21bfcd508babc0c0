"""From data to what an SLM can show."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from optics.backend import Backend
from optics.description import Modulation
from optics.layers.window_code import Emphasis as Emphasis
from optics.layers.window_code import WindowCode as WindowCode
from optics.rows import Array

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
