"""Whether a bench is still the one that a recording was begun on, or a model fitted on."""

import dataclasses
import math
from typing import Self

import numpy as np

from devices.recording.reader import Recording
from optics.backend import Backend, Description, Modulation, Series, describe, expose, recording_of
from optics.exposure import adjustable, exposed
from optics.layers.stack import Layer
from optics.rows import Array, spread
from optics.settings import dotted

_WITNESSES = 16  # stored frames that are exposed again
_TOLERATED = 0.1  # of the change that another medium would make


def check_same_bench(backend: Backend, recording: Recording, damaged: Array) -> None:
    """Give the backend the recorded exposure if it has none, and refuse any other difference."""
    stored = recording.description
    if adjustable(backend) and backend.exposure_s is None:
        backend.exposure_s = stored.setup.get("camera", {}).get("exposure_s")
    change = difference(stored, describe(backend))
    unfinished = damaged.size or recording.count < recording.planned
    if not change and unfinished and stored.medium is None and not recording_of(backend):
        change = _medium_change(backend, recording, damaged)
    if change:
        raise ValueError(f"cannot resume {recording.path}: {change}")


def difference(stored: Description, present: Description) -> str | None:
    """Name the first field in which two descriptions differ."""
    old, new = (dotted(about.setup) | dotted(dataclasses.asdict(about) | {"setup": {}}) for about in (stored, present))
    for key in old | new:
        if old.get(key) != new.get(key):
            return f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
    return None


def _medium_change(backend: Backend, recording: Recording, damaged: Array) -> str | None:
    """A real medium has no identity to compare, so the last stored patterns are shown again, twice."""
    numbers = np.setdiff1d(np.arange(recording.count), damaged)[-_WITNESSES:]
    if not numbers.size:
        return None
    patterns, stored = (
        np.concatenate([rows[n : n + 1] for n in numbers]) for rows in (recording.patterns, recording.frames)
    )
    first, second = np.split(expose(backend, np.concatenate([patterns, patterns]), Series.PROBE).astype(float), 2)
    noise, gap = float(np.mean((first - second) ** 2)), float(np.mean((first - stored) ** 2))
    # Across patterns, the beam's envelope drops out. Where they are all alike, only the picture itself is left.
    alike = (patterns == patterns[0]).all()
    unrelated = 2 * float(stored.var(dtype=float) if alike else stored.var(axis=0, ddof=1, dtype=float).mean())
    if gap - noise <= _TOLERATED * unrelated + 10 * noise / math.sqrt(stored.size):
        return None
    return "the medium or the light has changed: its last patterns no longer give the frames that it holds"


@dataclasses.dataclass(frozen=True, eq=False)
class Witness:
    """A few patterns and their frames, by which a physical medium is known again, even from other patterns.

    On one medium, two frames correlate as the squared overlap of their fields. On two media they do not.
    """

    patterns: Array
    frames: Array
    modulation: Modulation

    @classmethod
    def of_recording(cls, run: Recording) -> Self:
        numbers = spread(np.arange(run.count), 128)
        patterns, frames = (np.concatenate([rows[n : n + 1] for n in numbers]) for rows in (run.patterns, run.frames))
        return cls(patterns, frames, run.description.modulation)

    @classmethod
    def of_layer(cls, layer: Layer, patterns: Array) -> Self:
        with exposed(layer.backend, layer.exposure_s):
            return cls(patterns, expose(layer.backend, patterns, Series.PROBE), layer.backend.modulation)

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
