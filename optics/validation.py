"""Refusing patterns that an SLM cannot show, and frames that a camera cannot have given."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from optics.backend import Backend
from optics.description import Modulation
from optics.rows import Array

_MOST_RADIANS = 1e6  # beyond this, float32 holds a phase to no better than 0.06 rad
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_BITS_BEYOND_CHANCE = 100  # so many low bits are not all zero by accident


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
        return _checked_binary(values)
    if modulation == "amplitude":
        _require_within(values, 0, 1, "patterns", "amplitudes lie in [0, 1]")
    else:
        _require_within(values, -_MOST_RADIANS, _MOST_RADIANS, "patterns", "phases are radians within ±1e6")
    return np.ascontiguousarray(values, np.float32)


def _checked_binary(values: Array) -> Array:
    lit = np.ascontiguousarray(values != 0)
    if values.dtype.kind != "b" and np.count_nonzero(values != lit):
        allowed = ~lit | (values == 1) | (values == 255)
        _require(values, allowed, "patterns", "a binary SLM shows 0 and 1 (or 0 and 255)")
    return lit.view(np.uint8)


def checked_frames(frames: ArrayLike, count: int, backend: Backend) -> Array:
    """Refuse frames that this backend's camera cannot have produced."""
    values = np.asarray(frames)
    wanted = (count, *backend.frame_shape)
    if values.shape != wanted or values.dtype.kind not in "buif":
        raise ValueError(f"the backend returned {values.dtype} of shape {values.shape}, not numbers of {wanted}")
    if backend.bit_depth is None:
        _require_within(values, -_LARGEST_FLOAT32, _LARGEST_FLOAT32, "frames", "frames must be finite")
    elif values.size:
        _check_counts(values, backend.bit_depth)
    return values


def _check_counts(values: Array, bits: int) -> None:
    top_count = 2**bits - 1
    rule = f"a {bits}-bit camera counts from 0 to {top_count}"
    if values.dtype.kind != "u":
        _require_within(values, 0, top_count, "frames", rule)
        return
    used_bits = int(np.bitwise_or.reduce(values, axis=None))  # one pass tells both the highest and the lowest
    overflows = used_bits > top_count
    spare = 16 - bits
    if values.dtype == np.uint16 and spare > 0 and used_bits % 2**spare == 0:
        # Values that all end in zero bits are shifted, if they overflow or vary too much for that to be chance.
        varied = values.size * spare > _BITS_BEYOND_CHANCE and len(np.unique(values)) > 2
        if overflows or varied:
            raise ValueError(
                f"{rule}, but these values sit in the top of 16-bit words: shift them right by {spare} bits "
                f"(camera.bit_shift = {spare})"
            )
    if overflows:
        _require_within(values, 0, top_count, "frames", rule)


def as_stored(frames: Array, dtype: DTypeLike) -> Array:
    """Frames as C-ordered ``dtype``. Counts that would wrap or lose a fraction are refused."""
    with np.errstate(invalid="ignore"):
        stored = np.ascontiguousarray(frames, dtype)
    if stored.dtype != frames.dtype and stored.dtype.kind == "u":
        _require(frames, stored == frames, "frames", f"they are stored as {stored.dtype}")
    return stored


def _require_within(values: Array, low: float, high: float, name: str, rule: str) -> None:
    """NaN fails too. Only a failure pays for finding the value."""
    if values.size and not low <= float(values.min()) <= float(values.max()) <= high:
        _require(values, (values >= np.float64(low)) & (values <= np.float64(high)), name, rule)


def _require(values: Array, valid: Array, name: str, rule: str) -> None:
    if not valid.all():
        raise ValueError(f"{name} hold the value {values[~valid][0]}, but {rule}")
