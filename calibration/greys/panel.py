"""Reaching a panel's own greys, past any table that its set-up has."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from optics.backend import Block
from optics.bench import Bench
from optics.capability import offered
from optics.description import Description
from optics.patterns import level_index
from optics.rows import Array, LazyRows, Rows

_USUAL_GREYS = 256


class RawGreys(Protocol):
    """A backend that turns phases into greys by a table, which it can set aside."""

    def raw_greys(self) -> AbstractContextManager[int]:
        """Gives the panel's number of greys, G. Until it ends, the phase 2π g / G shows grey g."""


def raw_greys(bench: Bench) -> AbstractContextManager[int]:
    """As in `RawGreys`. Any other backend's greys are its levels, or else 256 steps of a turn."""
    panel = offered(bench.backend, RawGreys)
    return panel.raw_greys() if panel else nullcontext(bench.describe().levels or _USUAL_GREYS)


class TabledBench(Bench):
    """A bench that shows raw greys, as it would be with this table in its set-up."""

    def __init__(self, raw: Bench, table: tuple[int, ...], greys: int) -> None:
        super().__init__(raw)
        self._raw = raw
        self._table = table
        self._raw_rad = np.array(table) * (math.tau / greys)

    def describe(self, exposure_s: float | None = None) -> Description:
        return dataclasses.replace(self._raw.describe(exposure_s), levels=len(self._table), grey_table=self._table)

    def acquire(self, patterns: ArrayLike, exposure_s: float | None = None) -> Array:
        return self._raw.acquire(self._looked_up(np.asarray(patterns)), exposure_s)

    def stream(
        self, patterns: Rows, start: int = 0, series: int = 0, *, exposure_s: float | None = None
    ) -> Iterator[Block]:
        looked_up = LazyRows(patterns.shape, lambda first, stop: self._looked_up(patterns[first:stop]))
        return self._raw.stream(looked_up, start, series, exposure_s=exposure_s)

    def _looked_up(self, patterns: Array) -> Array:
        return np.asarray(self._raw_rad[level_index(patterns, "phase", len(self._table))])
