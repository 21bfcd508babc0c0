"""Whether a bench is still the one that a recording was begun on, or a model fitted on."""

import math

import numpy as np

from devices.recording.reader import Recording
from optics.backend import Backend, Series
from optics.bench import describe
from optics.description import difference
from optics.rows import Array
from optics.transitional import adjustable, expose, recording_of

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
