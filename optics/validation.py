"""Refusing patterns that an SLM cannot show, and frames that a camera cannot have given."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from optics.backend import Backend
from optics.description import Modulation
from optics.rows import Array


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
