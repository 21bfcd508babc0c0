"""The one interface between patterns and frames, and the capabilities that a backend may add to it.

No other code asks what a backend can do: `optics.bench.Bench` does that once.
"""

from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from optics.description import Description, Modulation
from optics.rows import Array, LazyRows, Rows


class Backend(Protocol):
    """Anything that turns SLM patterns into camera frames. Any object with these members will do.

    It may also have the members of `Streaming`, `Described`, `Adjustable`, `Clocked` or `Replaying`.

    Attributes
    ----------
    input_shape
        Rows and columns of the SLM's segments.
    frame_shape
        Rows and columns of the camera's pixels.
    modulation
        What a pattern holds: 0 and 1 for "binary", field amplitudes from 0 to 1 for "amplitude", radians for "phase".
    bit_depth
        Bits of the camera's counts, or None for noiseless float intensities.
    black_level
        Counts with no light.
    """

    input_shape: tuple[int, int]
    frame_shape: tuple[int, int]
    modulation: Modulation
    bit_depth: int | None
    black_level: float

    def acquire(self, patterns: Array, /) -> Array:
        """One fresh frame for each pattern: (n, *input_shape) gives (n, *frame_shape)."""


class Block(NamedTuple):
    """Consecutive frames, and the time of each in seconds."""

    frames: Array
    timestamps: NDArray[np.float64]


class Series(IntEnum):
    """Independent streams of simulated noise. Zero and up belong to recordings."""

    ACQUIRE = -1
    EXPOSURE = -2
    PROBE = -3
    CALIBRATION = -4


class Streaming(Protocol):
    """A backend that hands over its frames as they come."""

    def stream(self, patterns: Rows, /, start: int = 0, series: int = 0) -> Iterator[Block]:
        """Blocks of ``(frames, timestamps)`` for ``patterns[start:]``. ``series`` selects simulated noise."""


class Described(Protocol):
    """A backend that knows more of itself than its five attributes tell."""

    def describe(self) -> Description:
        """What it is, at its present exposure."""


class Adjustable(Protocol):
    """A backend whose exposure can be set. Jobs then find an exposure for it, and long recordings probe for drift.

    Attributes
    ----------
    exposure_s
        The exposure of the next frame in seconds, or None while nobody has chosen one. `Bench` assigns to it.
    exposure_range_s
        The shortest and the longest that a search may choose.
    """

    exposure_s: float | None
    exposure_range_s: tuple[float, float]


class Clocked(Protocol):
    """A backend with a time of its own, so that nobody has to wait for its medium to drift.

    Attributes
    ----------
    clock_s
        The time of the next frame in seconds. Assigning a later one lets that time pass.
    """

    clock_s: float


class Adopting(Protocol):
    """A simulator, whose default way of drawing its medium may differ from the one behind a stored file."""

    def adopt(self, stored: Description, /) -> None:
        """Take the stored choices that the set-up leaves open."""


class StoredRun(Protocol):
    """What checks read of a recording."""

    path: Path
    description: Description
    count: int
    probed: Array

    @property
    def patterns(self) -> Rows: ...

    @property
    def frames(self) -> LazyRows: ...

    @property
    def probes(self) -> LazyRows: ...

    @property
    def timestamps(self) -> NDArray[np.float64]: ...

    @property
    def order(self) -> NDArray[np.intp]:
        """The rows, in the order in which they were exposed."""


class Replaying(Protocol):
    """A backend that answers from a recording, whose patterns and exposure must be taken as they are."""

    def stored_run(self) -> StoredRun:
        """The recording."""


class OpenBackend(Backend, Protocol):
    """A backend that holds something until it is closed."""

    def close(self) -> None: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...


class Closing:
    """Makes ``close`` run at the end of a ``with`` block."""

    def close(self) -> None:
        """Release whatever is held."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
