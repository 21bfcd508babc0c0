"""All that the page shows of the bench. The driving thread replaces a snapshot whole, so readers need no lock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from optics.rows import Array


class Pattern(StrEnum):
    """What the SLM shows."""

    FIXED = "fixed"
    CHANGING = "changing"
    UNIFORM = "uniform"
    GATE = "gate"
    FOCUS = "focus"


class Measurement(StrEnum):
    """By the words on its button."""

    DIAGNOSIS = "Diagnose"
    GATE = "Rank gate"
    FOCUS = "Focus"


@dataclass(frozen=True, eq=False)
class Picture:
    """A pattern, as shares of the SLM's range, and its frame in counts."""

    pattern: Array
    frame: Array
    top: float
    """The count of a clipped pixel, or else of a bright one."""
    taken_s: float
    """On `time.monotonic`. Infinite for a stored frame, which does not age."""
    focus: tuple[int, int] | None = None


@dataclass(frozen=True)
class Figure:
    """One of the large numbers. ``value`` is None if the frames do not tell it."""

    value: float | None = None
    is_bad: bool = False


@dataclass(frozen=True, eq=False)
class Reading:
    """The figures of the latest frames."""

    saturated: Figure
    level: Figure
    contrast: Figure
    grain_px: Figure
    merit: Figure
    """What to maximise: the enhancement of a focus, or else the signal over the noise."""
    best_merit: float | None
    is_focus: bool
    warning: str
    histogram: tuple[Array, Array]
    """Pixels in each bin, and the edges of the bins in counts."""
    drift: tuple[tuple[float, float], ...]
    """(seconds, correlation) against the first frame of this pattern."""


@dataclass(frozen=True)
class Result:
    """How a measurement ended, in words."""

    headline: str
    passed: bool
    lines: tuple[str, ...] = ()
    old_because: str = ""
    """Empty while it holds for the bench as it is."""


@dataclass(frozen=True)
class Progress:
    """How far a long job has come."""

    title: str
    began_s: float
    stage: str = ""
    done: int = 0
    total: int = 0
    """Both count the frames of the present batch. Most jobs decide on the next batch as they go."""
    exposure_s: float | None = None


@dataclass(frozen=True)
class Playback:
    """The place in a recording."""

    position: int
    count: int
    playing: bool


@dataclass(frozen=True)
class Controls:
    """What can be set, and the values that are in use."""

    patterns: tuple[Pattern, ...] = ()
    showing: Pattern | None = None
    exposure_s: float | None = None
    adjustable: bool = False
    measurements: tuple[Measurement, ...] = ()
    knobs: Mapping[str, float] = field(default_factory=dict)
    playback: Playback | None = None


@dataclass(frozen=True, eq=False)
class Snapshot:
    controls: Controls = field(default_factory=Controls)
    picture: Picture | None = None
    reading: Reading | None = None
    progress: Progress | None = None
    diagnosis: Result | None = None
    verdict: Result | None = None
    fault: str = ""
    refusal: str = ""
    """Why the last request was not carried out."""
