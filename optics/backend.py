"""The one interface between patterns and frames, and the fallbacks for a backend that offers only that."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from optics.rows import Array, Rows, block_rows

Modulation = Literal["binary", "amplitude", "phase"]


class Backend(Protocol):
    """Anything that turns SLM patterns into camera frames. Any object with these members will do.

    Patterns are 0/1 (binary), field amplitudes in [0, 1] (amplitude) or radians (phase).
    """

    input_shape: tuple[int, int]
    frame_shape: tuple[int, int]
    modulation: Modulation
    bit_depth: int | None
    """None for noiseless float intensities."""
    black_level: float
    """Counts with no light."""

    def acquire(self, patterns: Array, /) -> Array:
        """(n, *input_shape) -> (n, *frame_shape)."""


class Closing:
    """Makes ``close`` run at the end of a ``with`` block."""

    def close(self) -> None:
        """Release whatever is held."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Series(IntEnum):
    """Independent streams of simulated noise. Zero and up belong to recordings."""

    ACQUIRE = -1
    EXPOSURE = -2
    PROBE = -3
    CALIBRATION = -4


class Block(NamedTuple):
    """Consecutive frames, and the time of each in seconds."""

    frames: Array
    timestamps: NDArray[np.float64]


@dataclass(frozen=True)
class Description:
    """What a backend is, in plain values that go into JSON."""

    input_shape: tuple[int, int]
    frame_shape: tuple[int, int]
    modulation: Modulation
    bit_depth: int | None
    black_level: float
    saturation: float | None
    """A pixel at or above this count has clipped. None if nothing clips."""
    dtype: str
    exposure_s: float | None = None
    medium: str | None = None
    """Equal for two backends only if their medium is the same. None if that cannot be told."""
    setup: dict[str, Any] = field(default_factory=dict)

    @property
    def pixels(self) -> int:
        return math.prod(self.frame_shape)

    @classmethod
    def of(cls, backend: Backend, **known: Any) -> Self:
        """Describe a backend from its five attributes, and whatever else is ``known``."""
        bits = None if backend.bit_depth is None else int(backend.bit_depth)
        (height, width), (rows, columns) = backend.input_shape, backend.frame_shape
        shapes = (int(height), int(width)), (int(rows), int(columns))
        inferred: dict[str, Any] = {
            "saturation": None if bits is None else 2**bits - 1,
            "dtype": "float32" if bits is None else np.min_scalar_type(2**bits - 1).name,
            "setup": {
                "slm": {"shape": list(shapes[0]), "modulation": backend.modulation},
                "camera": {"shape": list(shapes[1]), "bit_depth": bits},
            },
        }
        return cls(*shapes, backend.modulation, bits, float(backend.black_level), **inferred | known)


class OpenBackend(Backend, Protocol):
    """A backend that holds something until it is closed."""

    def close(self) -> None: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...


def describe(backend: Backend) -> Description:
    """The backend's own description, or what its attributes tell."""
    own: Description | None = backend.describe() if hasattr(backend, "describe") else None
    return own or Description.of(backend)


def recording_of(backend: Backend | None) -> Any:
    """The recording behind a replay, whose patterns and exposure must be taken as they are. None if it is live."""
    return getattr(backend, "recording", None)


def stream(backend: Backend, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
    """Frames for ``patterns[start:]``, in order, in blocks of bounded size."""
    if hasattr(backend, "stream"):
        yield from backend.stream(patterns, start=start, series=series)
        return
    size, most = 1, block_rows(math.prod(backend.input_shape), math.prod(backend.frame_shape))
    while start < patterns.shape[0]:
        shown = checked_patterns(patterns[start : start + size], backend.input_shape, backend.modulation)
        began = time.time()
        frames = checked_frames(backend.acquire(shown), len(shown), backend)
        ended = time.time()
        yield Block(frames, np.linspace(began, ended, len(shown) + 1)[1:])
        start += len(shown)
        if ended - began < 0.1:  # short blocks, so that an interrupted run loses little
            size = min(2 * size, most)


def expose(backend: Backend, patterns: Rows, series: int) -> Array:
    """All of `stream` as one array."""
    return np.concatenate([block.frames for block in stream(backend, patterns, series=series)])


def check_pattern_shape(shape: tuple[int, ...], input_shape: tuple[int, int]) -> None:
    if tuple(shape[1:]) != tuple(input_shape):
        hint = "; for one pattern, pass pattern[None]" if tuple(shape) == tuple(input_shape) else ""
        rows, columns = input_shape
        raise ValueError(f"patterns have shape {tuple(shape)}, but the SLM needs (n, {rows}, {columns}){hint}")


def checked_patterns(patterns: ArrayLike, input_shape: tuple[int, int], modulation: Modulation) -> Array:
    """Patterns in their one stored form: C-ordered, uint8 0/1 if binary and float32 otherwise."""
    values = np.asarray(patterns)
    check_pattern_shape(values.shape, input_shape)
    if values.dtype.kind not in "buif":
        raise ValueError(f"patterns must be real numbers, not {values.dtype}")
    if modulation == "binary":
        lit = np.ascontiguousarray(values != 0)
        if values.dtype.kind != "b" and np.count_nonzero(values != lit):
            _require(values, ~lit | (values == 1) | (values == 255), "a binary SLM shows 0 and 1 (or 0 and 255)")
        return lit.view(np.uint8)
    low, high = (0, 1) if modulation == "amplitude" else (-1e6, 1e6)
    if values.size and not low <= float(values.min()) <= float(values.max()) <= high:
        rule = "amplitudes lie in [0, 1]" if modulation == "amplitude" else "phases are radians within ±1e6"
        _require(values, (values >= np.float64(low)) & (values <= np.float64(high)), rule)
    return np.ascontiguousarray(values, np.float32)


def checked_frames(frames: ArrayLike, count: int, backend: Backend) -> Array:
    """Refuse frames that this backend's camera cannot have produced."""
    values, bits = np.asarray(frames), backend.bit_depth
    if values.shape != (count, *backend.frame_shape) or values.dtype.kind not in "buif":
        wanted = (count, *backend.frame_shape)
        raise ValueError(f"the backend returned {values.dtype} of shape {values.shape}, not numbers of {wanted}")
    if bits is None:
        _require(values, np.abs(values) <= np.finfo(np.float32).max, "frames must be finite", "frames")
    elif values.size:
        rule, spare = f"a {bits}-bit camera counts from 0 to {2**bits - 1}", 16 - bits
        inside = 0 <= float(values.min()) <= float(values.max()) < 2**bits
        # Values that all end in zero bits are shifted, if they overflow or vary too much for that to be chance.
        shifted = values.dtype == np.uint16 and spare > 0 and not np.bitwise_or.reduce(values, None) % 2**spare
        if shifted and (not inside or (values.size * spare > 100 and len(np.unique(values)) > 2)):
            raise ValueError(
                f"{rule}, but these values sit in the top of 16-bit words: shift them right by {spare} bits "
                f"(camera.bit_shift = {spare})"
            )
        if not inside:
            _require(values, (values >= 0) & (values < np.float64(2**bits)), rule, "frames")
    return values


def as_stored(frames: Array, dtype: DTypeLike) -> Array:
    """Frames as C-ordered ``dtype``. Counts that would wrap or lose a fraction are refused."""
    with np.errstate(invalid="ignore"):
        stored = np.ascontiguousarray(frames, dtype)
    if stored.dtype != frames.dtype and stored.dtype.kind == "u":
        _require(frames, stored == frames, f"they are stored as {stored.dtype}", "frames")
    return stored


def _require(values: Array, valid: Array, rule: str, name: str = "patterns") -> None:
    if not valid.all():
        raise ValueError(f"{name} hold the value {values[~valid][0]}, but {rule}")
