"""Camera frames that users already have, from any file of arrays or images."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from optics.rows import Array, LazyRows
from specklekit.io.address import Address, Location, locate
from specklekit.io.arrays import MAX_LOADED_VALUES, StoredArray, choose_array
from specklekit.io.kinds import ARRAYS_AND_IMAGES, Kind, kind_of, require_kind
from specklekit.io.pictures import as_grey, open_pictures

_CHANNELS = 1, 3, 4  # grey, colour, and colour with transparency
# Sensors and their regions are seldom over twice as long as wide, and hardly ever over four times.
_USUAL_ELONGATION = 2
_UNLIKELY_ELONGATION = 4

logger = logging.getLogger(__name__)


def holds_frames(location: Location) -> bool:
    """As opposed to a set-up or a recording."""
    return kind_of(location) in (*ARRAYS_AND_IMAGES, Kind.EMVA)


def open_frames(location: Location, counts: Sequence[int] = ()) -> LazyRows:
    """(n, rows, columns), read as they are sliced. The ``counts`` that are expected help to find the frame axis."""
    address = locate(location)
    if require_kind(address, *ARRAYS_AND_IMAGES, needed="frames, as arrays or images") is Kind.ARRAY:
        pictures = as_stack(address, choose_array(address, ["frames"], least_axes=2), counts)
    else:
        pictures = open_pictures(address).rows()
    if not math.prod(pictures.shape):
        raise ValueError(f"{address} is empty: its shape is {pictures.shape}")

    def read(start: int, stop: int) -> Array:
        frames = pictures[start:stop]
        if frames.dtype.kind not in "buif":
            raise ValueError(f"{address} holds {frames.dtype}, and frames are real numbers")
        if frames.dtype.kind == "f" and not np.isfinite(frames).all():
            number = start + np.argmin(np.isfinite(frames).all(axis=(1, 2)))
            raise ValueError(f"{address}: frame {number} holds values that are not finite")
        return frames

    read(0, 1)  # refuse the wrong kind of values before any work
    return LazyRows(pictures.shape, read)


def read_frames(location: Location) -> Array:
    """All of them at once."""
    frames = open_frames(location)
    if math.prod(frames.shape) > MAX_LOADED_VALUES:
        raise ValueError(f"frames of shape {frames.shape} are over the limit of {MAX_LOADED_VALUES:,} values")
    return frames[:]


def as_stack(address: Address, array: StoredArray, counts: Sequence[int] = ()) -> LazyRows:
    """(n, rows, columns) from a stack of grey pictures, from one alone, or from a flat row for each."""
    shape = array.shape
    if not 2 <= len(shape) <= 4:
        raise ValueError(f"{address} holds an array of {shape}, and not (n, rows, columns)")
    is_one_picture = len(shape) == 2 or (len(shape) == 3 and shape[-1] == 1)
    if is_one_picture and address.axis is None and shape[0] not in counts:
        return LazyRows((1, *shape[:2]), lambda start, stop: array.whole().reshape(1, *shape[:2])[start:stop])
    rows = array.rows(frame_axis(address, array, counts))
    if len(rows.shape) == 2:
        return LazyRows((len(rows), 1, rows.shape[1]), lambda start, stop: rows[start:stop][:, None])
    if len(rows.shape) == 4 and rows.shape[-1] not in _CHANNELS:
        raise ValueError(f"{address} holds an array of {shape}, and not (n, rows, columns)")
    return LazyRows(rows.shape[:3], lambda start, stop: as_grey(rows[start:stop], address.file))


def frame_axis(address: Address, array: StoredArray, counts: Sequence[int] = ()) -> int:
    """The first, unless the address says otherwise. In a .mat file it may also be the last, as is MATLAB's habit."""
    if address.axis is not None:
        return address.axis
    if not array.from_matlab or len(array.shape) < 3:
        return 0
    first_fits = array.shape[0] in counts
    last_fits = array.shape[-1] in counts
    if first_fits != last_fits:
        return 0 if first_fits else -1
    axis = _axis_by_elongation(array.shape)
    if axis is None:
        raise ValueError(
            f"{address} holds an array of {array.shape}, and either end could count the frames: "
            f"write {address}@0 for the first axis, or {address}@-1 for the last"
        )
    logger.info("%s: its %s axis counts the frames", address, "last" if axis else "first")
    return axis


def _axis_by_elongation(shape: tuple[int, ...]) -> int | None:
    """The axis that leaves frames of a usual shape, where the other would not."""
    if len(shape) == 4:  # MATLAB's own order is (rows, columns, channels, n)
        return -1 if shape[2] in _CHANNELS else 0
    if_first = _elongation(shape[1:])
    if_last = _elongation(shape[:2])
    if if_last <= _USUAL_ELONGATION and if_first > _UNLIKELY_ELONGATION:
        return -1
    if if_first <= _USUAL_ELONGATION and if_last > _UNLIKELY_ELONGATION:
        return 0
    return None


def _elongation(size: tuple[int, ...]) -> float:
    return max(size) / max(1, min(size))
