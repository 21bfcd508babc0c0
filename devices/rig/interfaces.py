"""What a rig needs of an SLM and a camera, and the further abilities that a driver may offer.

A driver inherits from none of these. It only has to have their members. Pairs are (rows, columns).
"""

from typing import Protocol

from devices.rig.grid import Grid
from optics.rows import Array


class SLM(Protocol):
    """A panel that shows one picture at a time.

    Attributes
    ----------
    shape
        Rows and columns of the panel's pixels.
    levels
        The number of its greys, which run from 0 to ``levels - 1``.
    """

    shape: tuple[int, int]
    levels: int

    def show(self, image: Array, /) -> None:
        """Send integer greys of the panel's ``shape``, and return once it has them. The rig lets them settle."""


class Camera(Protocol):
    """A sensor that takes one frame at a time.

    Attributes
    ----------
    shape
        Rows and columns of the sensor's pixels.
    bit_depth
        Its counts run from 0 to ``2**bit_depth - 1``.
    """

    shape: tuple[int, int]
    bit_depth: int

    def set_exposure(self, seconds: float, /) -> float:
        """Return the exposure that is now in force, in seconds. Outside its range a camera may clamp it, or raise."""

    def expose(self) -> None:
        """Begin an exposure, and return once it has ended."""

    def read(self) -> Array:
        """The counts of the last exposure. This runs on another thread, while the SLM gets its next pattern."""


class SequenceSLM(SLM, Protocol):
    """An `SLM` that stores pictures and plays them by its own clock, as ``camera.trigger = "hardware"`` needs.

    Attributes
    ----------
    capacity
        The most pictures in one load.
    """

    capacity: int

    def load(self, images: Array, /) -> None:
        """Store integer greys of shape (n, *shape) in place of the last load. The rig reuses the array after play."""

    def play(self, period_s: float, /) -> None:
        """Show each picture once, ``period_s`` seconds apart, with a trigger pulse. It may return before the end."""


class TriggeredCamera(Camera, Protocol):
    """A `Camera` that takes a frame for each pulse on its trigger line, as ``camera.trigger = "hardware"`` needs."""

    def arm(self, count: int, /) -> None:
        """Return once the camera is waiting for pulses, with room for ``count`` frames."""

    def fetch(self, timeout_s: float, /) -> tuple[Array, int] | None:
        """The next frame and the camera's own counter, or None if none comes within ``timeout_s`` seconds."""

    def disarm(self) -> None:
        """Stop waiting for pulses, and throw away any frame that was not fetched."""


class Closable(Protocol):
    """A device that holds something until it is closed."""

    def close(self) -> None: ...


class Paced(Protocol):
    """A device that knows how fast a sequence may run."""

    def shortest_period_s(self) -> float:
        """From one pulse to the next. A camera answers for its present exposure."""


class LinkCounts(Protocol):
    name: str
    requests: int
    retries: int


class OnABoard(Protocol):
    """A device behind a serial link that counts its retries."""

    board: LinkCounts


class KnowsItsTurn(Protocol):
    """A phase SLM on which 2π is not all of its greys."""

    levels_per_turn: float


class DrawsSegments(Protocol):
    """An SLM that grows segments into pixels itself. It then gets each segment's index into ``greys``."""

    def arrange(self, grid: Grid, greys: Array, /) -> None: ...


class TakesBits(Protocol):
    """A two-level `SequenceSLM` that takes eight pixels in a byte, which is an eighth of the work."""

    def load_bits(self, pictures: Array, /) -> None:
        """As ``load``, but each row is packed by `numpy.packbits`: its first pixel is the top bit."""


class KnowsItsRange(Protocol):
    """A camera that states its shortest and longest exposure, so that the rig need not try them out."""

    exposure_range_s: tuple[float, float]


class Crops(Protocol):
    """A camera that can send less than its whole sensor. Its frames are then exactly this region."""

    def crop(self, region: Grid, /) -> None: ...


class Amplifies(Protocol):
    """A camera that reports its gain, on which stored results depend."""

    analogue_gain_db: float


class DelaysTrigger(Protocol):
    """A `TriggeredCamera` that can wait after each pulse, so that the picture settles first."""

    def set_trigger_delay(self, seconds: float, /) -> None: ...
