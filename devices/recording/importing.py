"""A recording made of patterns and frames that other software took."""

import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from devices.recording.brightness import Clipping
from devices.recording.layout import Header, lay_out, patterns_crc32, require_room, row_blocks
from devices.recording.probes import Schedule
from devices.recording.reader import MAX_ROW_VALUES, Recording
from devices.recording.writer import Writer
from devices.storage import new_file
from optics.backend import Block
from optics.description import Description, Modulation
from optics.rows import Array, Rows, as_rows
from optics.validation import checked_frames

logger = logging.getLogger(__name__)

_MOST_BITS = 16


@dataclass
class _OtherBench:
    """What is known of the bench, in the form of a `Backend`."""

    input_shape: tuple[int, int]
    frame_shape: tuple[int, int]
    modulation: Modulation
    bit_depth: int | None
    black_level: float

    def acquire(self, patterns: Array, /) -> Array:
        raise ValueError("the bench of an imported recording is not at hand")


def write_recording(
    patterns: Rows,
    frames: Rows,
    path: str | os.PathLike[str],
    *,
    modulation: Modulation,
    bit_depth: int | None,
    black_level: float = 0.0,
    progress: Callable[[int], None] | None = None,
) -> int:
    """Store patterns and their frames as a finished recording, block by block. It appears whole, or not at all.

    Its medium, exposure and timestamps are unknown, and its rows are taken to be in the order of exposure.

    Parameters
    ----------
    patterns, frames
        (n, rows, columns) each: arrays, or anything with a shape and row slices.
    path
        The new file.
    modulation
        What the patterns hold, as in `Backend`.
    bit_depth
        Bits of the camera's counts, or None for intensities that do not clip. Float frames are stored as float32.
    black_level
        Counts with no light.
    progress
        Called with the number of frames that are done.

    Returns
    -------
    int
        The number of frames.
    """
    patterns = as_rows(patterns)
    frames = as_rows(frames)
    _check_shapes(patterns.shape, frames.shape)
    _check_camera(bit_depth, black_level)
    bench = _OtherBench(_row_shape(patterns), _row_shape(frames), modulation, bit_depth, black_level)
    about = Description.of(bench)
    if np.asarray(frames[:1]).dtype.kind == "f":  # such as the mean of several exposures
        about = replace(about, dtype="float32")
    schedule = Schedule(frames.shape[0], interval=0)
    clipping = Clipping(about)

    with new_file(Path(path)) as draft:
        require_room(Path(path), about, schedule)
        header = Header(about, schedule, series=0, patterns_crc32=patterns_crc32(patterns, about), imported=True)
        lay_out(draft, header, patterns)
        with Recording(draft) as recording, Writer(recording) as writer:
            for rows in row_blocks(frames):
                block = checked_frames(frames[rows], rows.stop - rows.start, bench)
                clipping.count(block)
                writer.write(rows.start, Block(block, np.full(len(block), np.nan)))
                writer.acknowledge(rows.stop)
                if progress:
                    progress(rows.stop)
    if clipping.warning:
        logger.warning("%s: %s", path, clipping.warning)
    return schedule.frames


def _row_shape(rows: Rows) -> tuple[int, int]:
    _, height, width = rows.shape
    return height, width


def _check_shapes(patterns: tuple[int, ...], frames: tuple[int, ...]) -> None:
    both = f"the patterns have the shape {tuple(patterns)} and the frames {tuple(frames)}"
    if len(patterns) != 3 or len(frames) != 3 or 0 in (*patterns, *frames):
        raise ValueError(f"{both}, but each must be (n, rows, columns)")
    if patterns[0] != frames[0]:
        raise ValueError(f"there are {patterns[0]:,} patterns and {frames[0]:,} frames: each pattern needs one frame")
    if max(math.prod(patterns[1:]), math.prod(frames[1:])) > MAX_ROW_VALUES:
        raise ValueError(f"{both}, but one picture may have at most {MAX_ROW_VALUES:,} values")


def _check_camera(bit_depth: int | None, black_level: float) -> None:
    if bit_depth is not None and not 1 <= bit_depth <= _MOST_BITS:
        raise ValueError(f"the bit depth must be from 1 to {_MOST_BITS}, not {bit_depth}")
    top_count = math.inf if bit_depth is None else 2**bit_depth - 1
    if not 0 <= black_level < top_count:
        raise ValueError(f"the black level must be 0 or more, and below the top count, not {black_level:g}")
