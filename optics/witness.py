"""Knowing a physical medium again, by its frames."""

import dataclasses
import math
from typing import Self

import numpy as np

from optics.backend import Series, StoredRun
from optics.bench import Bench
from optics.description import Modulation
from optics.rows import Array, spread


@dataclasses.dataclass(frozen=True)
class Likeness:
    """How far later frames agree with a witness. Each figure has its standard error, which is infinite if unknown."""

    medium: float
    """1 on the same medium, and 0 on another."""
    medium_error: float
    power: float
    """The laser's power, over what it was."""
    power_error: float

    def medium_below(self, least: float = 0.5) -> bool:
        """Whether the medium has clearly changed by more than that."""
        return self.medium + 4 * self.medium_error < least

    def power_off_by(self, share: float) -> bool:
        """Whether the power has clearly changed by more than this share."""
        return abs(self.power - 1) - 4 * self.power_error > share


@dataclasses.dataclass(frozen=True, eq=False)
class Witness:
    """A few patterns and their frames, by which a physical medium is known again, even from other patterns.

    On one medium, two frames correlate as the squared overlap of their fields. On two media they do not.
    """

    patterns: Array
    frames: Array
    modulation: Modulation

    @classmethod
    def of_recording(cls, run: StoredRun) -> Self:
        numbers = spread(np.arange(run.count), 128)
        patterns, frames = (np.concatenate([rows[n : n + 1] for n in numbers]) for rows in (run.patterns, run.frames))
        return cls(patterns, frames, run.description.modulation)

    @classmethod
    def take(cls, bench: Bench, patterns: Array, exposure_s: float | None = None) -> Self:
        """Show these patterns now."""
        return cls(patterns, bench.expose(patterns, exposure_s, series=Series.PROBE), bench.modulation)

    def again(self, bench: Bench, exposure_s: float | None = None) -> "Witness":
        """The same patterns, on the bench as it is now."""
        return Witness.take(bench, self.patterns[:32], exposure_s)

    def compare(self, other: "Witness", black_level: float) -> Likeness:
        even, odd = (Witness(self.patterns[k::2], self.frames[k::2], self.modulation) for k in (0, 1))
        (usual, doubt), (found, error) = even._slope(odd), self._slope(other)
        power = (other.frames.mean() - black_level) / (self.frames[: len(other.frames)].mean() - black_level)
        return Likeness(found / (usual or 1), (error + doubt) / abs(usual or 1), float(power), 0.01)

    def check(self, other: "Witness") -> None:
        """Refuse frames that clearly follow the overlaps less than half as closely as these do among themselves."""
        even, odd = (Witness(self.patterns[k::2], self.frames[k::2], self.modulation) for k in (0, 1))
        (usual, doubt), (found, error) = even._slope(odd), self._slope(other)
        if found + 4 * error < (usual - 4 * doubt) / 2:
            raise ValueError("the model does not hold for this bench: the medium has changed, as its frames show")

    def _slope(self, other: "Witness") -> tuple[float, float]:
        """Of the frames' correlations against the overlaps, and its standard error."""

        def unit(rows: Array, centred: bool) -> Array:
            rows = rows.reshape(len(rows), -1) * 1.0
            rows = rows - rows.mean(axis=1, keepdims=True) if centred else rows
            return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))

        a, b = (
            unit(np.exp(1j * w.patterns) if self.modulation == "phase" else w.patterns, False) for w in (self, other)
        )
        pairs = np.stack([abs(a @ b.conj().T) ** 2, unit(self.frames, True) @ unit(other.frames, True).T])
        pairs -= pairs.mean(axis=1, keepdims=True)  # the beam's envelope is common to all
        overlaps, correlations = pairs
        power = float(np.sum(overlaps**2))
        if power < 1e-9:
            return 0.0, math.inf
        slope = float(np.sum(overlaps * correlations)) / power
        return slope, float(np.std(correlations - slope * overlaps)) / math.sqrt(power)
