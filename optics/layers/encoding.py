"""From rows of real values to what an SLM can show. Windows of symbols are in `window_code`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from optics.backend import Backend
from optics.description import Modulation
from optics.rows import Array

Encoding = Callable[[Array], Array]
"""(n, ...) data -> (n, *input_shape) patterns."""

ValueEncoding = Literal["amplitude", "phase", "threshold", "thermometer", "bit-planes"]
Cuts = Literal["quantiles", "mean", "range"]
"""Where a segment lights up: at quantiles of its own column, or on one scale for all columns, as suits the pixels of
images. That scale is centred on the mean of all values, or on the middle of their range."""

_GREY_KINDS = "amplitude", "phase"
_CUT_KINDS = "threshold", "thermometer"
_BITS = 8
_MOST_REFERENCE = 0.25  # share of the segments
_COLUMNS_PER_IDEAL_REFERENCE = 16


class Panel(NamedTuple):
    """As much of a backend as an encoding needs."""

    input_shape: tuple[int, int]
    modulation: Modulation

    @classmethod
    def ideal(cls, columns: int, kind: ValueEncoding) -> Panel:
        """Just the segments that an encoding needs: with a reference, or with 8 a column where they differ."""
        if kind in _GREY_KINDS:
            reference = 1 + columns // _COLUMNS_PER_IDEAL_REFERENCE
            return cls((1, columns + reference), "phase" if kind == "phase" else "amplitude")
        return cls((1, columns if kind == "threshold" else _BITS * columns), "binary")


@dataclass(frozen=True, eq=False)
class ValueCode:
    """Shows real-valued rows, with each segment standing for one column. `fit` makes one from training rows.

    ``amplitude`` and ``phase`` show a column's range as 0 to 1 or as 0 to π. If there are segments to spare, up to
    a quarter stay lit as a reference: without one, a camera sees only differences between phases. The other kinds
    light a segment or not: ``threshold`` above the median, ``thermometer`` above evenly spaced quantiles, one for
    each of the column's segments, and ``bit-planes`` by the bits of its place in the range. A value beyond the
    training range is shown as the end of that range.

    Attributes
    ----------
    shape, modulation
        Of the SLM.
    kind
        One of those five.
    columns
        The column that each segment shows. The segments after these are the reference.
    low, span
        For each of those segments, the lowest training value of its column and their range. For ``threshold`` and
        ``thermometer``, ``low`` is the value above which the segment is lit.
    bit
        For ``bit-planes``, the bit that each segment shows.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> backend = sk.open_backend({"slm": {"shape": [1, 4]}, "camera": {"shape": [4, 4]}})
    >>> code = sk.ValueCode.fit(np.arange(11.0)[:, None], backend, "thermometer")
    >>> code([[5.0]]).astype(int).tolist()
    [[[1, 1, 0, 0]]]
    """

    shape: tuple[int, int]
    modulation: Modulation
    kind: ValueEncoding
    columns: Array
    low: Array
    span: Array
    bit: Array

    @classmethod
    def fit(
        cls,
        data: Array,
        slm: Panel | Backend,
        kind: ValueEncoding | None = None,
        *,
        subsample: bool = False,
        cuts: Cuts = "quantiles",
    ) -> Self:
        """Learn the ranges and the thresholds.

        Parameters
        ----------
        data
            (n, ...) training rows, each of which is flattened.
        slm
            A backend. Only its ``input_shape`` and ``modulation`` are read.
        kind
            None is the SLM's own, or a thermometer if it is binary.
        subsample
            Let an SLM with fewer segments than there are columns show an even choice of them.
        cuts
            The thresholds of ``threshold`` and ``thermometer``. "quantiles" are each column's own. "mean" and "range"
            are the same for all columns, and centred on the mean of all values or on the middle of their range.

        Returns
        -------
        ValueCode
        """
        data = _table(data)
        kind = _checked_kind(kind, slm.modulation)
        columns = _columns_of_segments(data.shape[1], math.prod(slm.input_shape), kind, subsample)
        place = np.arange(len(columns)) - np.searchsorted(columns, columns)  # among its column's segments
        places = np.bincount(columns)[columns]

        low = data.min(axis=0).astype(float)[columns]
        high = data.max(axis=0).astype(float)[columns]
        span = np.where(high > low, high - low, 1.0)
        if kind in _CUT_KINDS:
            shares = (place + 1) / (places + 1) if kind == "thermometer" else np.full(len(columns), 0.5)
            low = _quantile_cuts(data, columns, shares) if cuts == "quantiles" else _common_cuts(data, shares, cuts)
        bit = _BITS - 1 - place % _BITS
        return cls(slm.input_shape, slm.modulation, kind, columns, low, span, bit)

    def __call__(self, data: Array) -> Array:
        """(n, *shape) patterns for (n, ...) rows."""
        values = _table(data)
        if not np.array_equal(self.columns, np.arange(values.shape[1])):
            values = values.take(self.columns, axis=1)
        return show_levels(self._levels(values), self.modulation).reshape(-1, *self.shape)

    def _levels(self, values: Array) -> Array:
        if self.kind in _CUT_KINDS:
            return np.asarray(values > self.low)
        within_range = (values - self.low) / self.span
        if self.kind == "bit-planes":
            steps = np.clip(within_range * 2**_BITS, 0, 2**_BITS - 1).astype(np.uint8)
            return np.asarray((steps >> self.bit.astype(np.uint8)) & 1)
        levels = np.ones((len(values), math.prod(self.shape)), np.float32)
        levels[:, : len(self.columns)] = np.clip(within_range, 0, 1)
        return levels


def _checked_kind(kind: ValueEncoding | None, modulation: Modulation) -> ValueEncoding:
    if kind is None:
        return "thermometer" if modulation == "binary" else modulation
    if kind not in get_args(ValueEncoding):
        raise ValueError(f"the encoding must be one of {', '.join(get_args(ValueEncoding))}, not {kind!r}")
    if kind in _GREY_KINDS and kind != modulation:
        raise ValueError(f"an SLM with {modulation} modulation cannot show the {kind} encoding")
    return kind


def _columns_of_segments(columns: int, segments: int, kind: ValueEncoding, subsample: bool) -> Array:
    """The column of each segment that is not kept as a reference."""
    if columns > segments and not subsample:
        raise ValueError(f"the data have {columns} columns, but the SLM has only {segments} segments")
    if kind in _GREY_KINDS:
        spare = max(0, segments - columns)
        segments -= min(math.ceil(_MOST_REFERENCE * segments), spare)
    return np.arange(segments) * columns // segments


def _quantile_cuts(data: Array, columns: Array, shares: Array) -> Array:
    """A quantile that is an end of its column's range would split nothing, and gives way to a share of that range."""
    ordered = np.sort(data, axis=0)
    places = shares * (len(data) - 1)
    below = ordered[np.floor(places).astype(int), columns]
    above = ordered[np.ceil(places).astype(int), columns]
    quantiles = below / 2 + above / 2
    low = ordered[0, columns].astype(float)
    high = ordered[-1, columns].astype(float)
    splits = (low < quantiles) & (quantiles < high)
    return np.asarray(np.where(splits, quantiles, low + shares * (high - low)))


def _common_cuts(data: Array, shares: Array, cuts: Cuts) -> Array:
    low = float(data.min())
    high = float(data.max())
    middle = float(data.mean(dtype=float)) if cuts == "mean" else (low + high) / 2
    return np.asarray(np.interp(shares, [0, 0.5, 1], [low, middle, high]))


@dataclass(frozen=True)
class Scaled:
    """Real-valued rows as field amplitudes for an ideal medium: scaled, and neither centred nor clipped."""

    factor: float = 1.0

    def __call__(self, data: Array) -> Array:
        return np.multiply(_table(data), self.factor, dtype=np.float32)[:, None, :]


@dataclass(frozen=True, eq=False)
class Centred:
    """Real-valued rows as signed field amplitudes of mean power 1, for an ideal medium. Nothing is clipped.

    The medium needs a reference beam, or x and -x would give the same frame.
    """

    mean: Array
    factor: Array

    @classmethod
    def fit(cls, data: Array) -> Self:
        """A column's unit is the geometric mean of its standard deviation and its range.

        The deviation alone would blow up a column that is seldom lit, such as the edge of an image. The range alone
        would let one outlier mute a column.
        """
        data = _table(data).astype(float)
        mean = data.mean(axis=0)
        span = np.ptp(data, axis=0)
        varies = span > 0
        span[~varies] = 1
        # In its own unit, a column's variance is its deviation over its range.
        variance = np.where(varies, ((data - mean) / span).std(axis=0), 0)
        factor = np.zeros(len(mean))
        factor[varies] = 1 / (span * np.sqrt(variance * variance.sum()))[varies]
        return cls(mean, factor)

    def __call__(self, data: Array) -> Array:
        amplitudes = _table(data) - self.mean
        amplitudes *= self.factor
        with np.errstate(over="ignore"):  # the layer refuses what does not fit
            return np.asarray(amplitudes, np.float32)[:, None, :]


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
