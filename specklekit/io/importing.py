"""A recording from the files that a lab took with its own scripts."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from devices.recording.importing import write_recording
from devices.storage import require_new
from optics.description import Modulation, Pair
from optics.rows import Array, LazyRows, Rows, as_rows
from specklekit.io.address import Address, Location, locate
from specklekit.io.arrays import StoredArray, choose_array
from specklekit.io.frames import as_stack, open_frames
from specklekit.io.kinds import Kind, kind_of
from specklekit.io.patterns import in_slm_units, open_patterns, sample_of
from specklekit.io.tables import Layout
from specklekit.io.unknown_bench import FrameSurvey, find_black_level, find_modulation


@dataclass(frozen=True)
class Imported:
    """What `import_recording` stored.

    Attributes
    ----------
    count
        The number of patterns, each with its frame.
    input_shape, frame_shape
        Rows and columns of a pattern and of a frame.
    modulation
        "binary", "amplitude" or "phase".
    bit_depth
        Bits of the camera's counts, or None for intensities that are not counts.
    black_level
        Counts with no light.
    notes
        How each value that was not given was found.
    """

    count: int
    input_shape: Pair
    frame_shape: Pair
    modulation: Modulation
    bit_depth: int | None
    black_level: float
    notes: tuple[str, ...]


def import_recording(
    patterns: Location | Rows,
    frames: Location | Rows,
    path: str | os.PathLike[str],
    *,
    modulation: Modulation | None = None,
    bit_depth: int | None = None,
    black_level: float | None = None,
    greys: int | None = None,
    layout: Layout | None = None,
    progress: Callable[[int], None] | None = None,
) -> Imported:
    """Make a recording of patterns and frames that other software took, a block at a time.

    What is left as None is found from the data. Where the data cannot tell, a ValueError asks for it.

    Parameters
    ----------
    patterns, frames
        Arrays of shape (n, rows, columns), in the order of exposure, or the files or folders that hold them.
        ``"FILE:NAME@AXIS"`` names an array and the axis that counts its frames.
    path
        The new recording.
    modulation
        What the patterns hold: "binary", "amplitude" (0 to 1, or greys) or "phase" (radians, or greys).
    bit_depth
        Bits of the camera's counts. Counts that sit in the top of 16-bit words are shifted down.
    black_level
        Counts with no light, in the units of ``frames``.
    greys
        The number of grey levels in the SLM's whole range, or 0 if the patterns are not grey levels.
    layout
        The command line's table options, for patterns in a table. Without it, the layout is found.
    progress
        Called with the number of frames that have been stored.

    Returns
    -------
    Imported
        What was stored, and how it was found.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> patterns = np.random.default_rng(0).random((50, 4, 4)) < 0.5
    >>> frames = np.random.default_rng(1).exponential(300, (50, 8, 8)).astype(np.uint16)
    >>> found = sk.import_recording(patterns, frames, "imported.h5", black_level=0)
    >>> found.modulation, found.bit_depth
    ('binary', 12)
    """
    require_new(Path(path))
    if modulation not in (None, *get_args(Modulation)):
        raise ValueError(f"modulation must be binary, amplitude or phase, not {modulation!r}")
    shown, taken = open_pair(patterns, frames, layout)
    notes: list[str] = []
    source = locate(patterns) if isinstance(patterns, str | os.PathLike) else None
    modulation = modulation or find_modulation(sample_of(shown), notes)
    shown = in_slm_units(_without_signs(shown, modulation), modulation, greys, source)
    survey = FrameSurvey.of(taken)
    counts = survey.as_counts(taken, bit_depth, notes)
    if black_level is None:
        black_level = find_black_level(shown, modulation, taken, survey, notes)
    black_level /= 2**counts.shift
    count = write_recording(
        shown,
        counts.frames,
        path,
        modulation=modulation,
        bit_depth=counts.bit_depth,
        black_level=black_level,
        progress=progress,
    )
    return Imported(count, _size(shown), _size(taken), modulation, counts.bit_depth, black_level, tuple(notes))


def open_pair(patterns: Location | Rows, frames: Location | Rows, layout: Layout | None = None) -> tuple[Rows, Rows]:
    """Both as (n, rows, columns). Each one's count tells which axis of the other counts its frames."""
    if isinstance(patterns, str | os.PathLike):
        shown = _pattern_stack(locate(patterns), layout, _possible_counts(frames))
    else:
        shown = as_rows(patterns)
    if len(shown.shape) == 2:  # a flat row for each
        flat = shown
        shown = LazyRows((flat.shape[0], 1, flat.shape[1]), lambda start, stop: flat[start:stop][:, None])
    taken = open_frames(frames, shown.shape[:1]) if isinstance(frames, str | os.PathLike) else as_rows(frames)
    both = f"the patterns have the shape {tuple(shown.shape)} and the frames {tuple(taken.shape)}"
    if len(shown.shape) != 3 or len(taken.shape) != 3 or 0 in (*shown.shape, *taken.shape):
        raise ValueError(f"{both}, but each must be (n, rows, columns)")
    if shown.shape[0] != taken.shape[0]:
        advice = "each pattern needs one frame"
        if {shown.shape[0], shown.shape[-1]} & {taken.shape[0], taken.shape[-1]}:
            advice += "; if a file counts them along its last axis, write FILE@-1"
        raise ValueError(f"there are {shown.shape[0]:,} patterns and {taken.shape[0]:,} frames ({both}): {advice}")
    return shown, taken


def _pattern_stack(address: Address, layout: Layout | None, counts: tuple[int, ...]) -> Rows:
    stored = open_patterns(address, layout)
    if not isinstance(stored, StoredArray):
        return stored
    if len(stored.shape) == 2 and 1 not in counts:
        return stored.rows(address.axis or 0)
    return as_stack(address, stored, counts)


def _possible_counts(frames: Location | Rows) -> tuple[int, ...]:
    if not isinstance(frames, str | os.PathLike):
        return as_rows(frames).shape[:1]
    address = locate(frames)
    if kind_of(address) is Kind.ARRAY and address.axis is None:
        array = choose_array(address, ["frames"], least_axes=2)
        if array.from_matlab or len(array.shape) == 2:
            return array.shape[0], array.shape[-1]
    return open_frames(address).shape[:1]


def _without_signs(patterns: Rows, modulation: Modulation) -> Rows:
    """Scripts write Hadamard patterns as -1 and +1, and a binary image has the whitest grey for 1."""
    values = set(np.unique(sample_of(patterns)).tolist())
    are_signs = values == {-1, 1}
    is_white_on_black = values == {0, 2**16 - 1} and modulation == "binary"
    if not are_signs and not is_white_on_black:
        return patterns

    def read(start: int, stop: int) -> Array:
        block = patterns[start:stop]
        if not np.isin(block, list(values)).all():
            raise ValueError(f"most patterns hold only {min(values)} and {max(values)}, but some hold other values")
        return np.where(block > 0, 0.0, math.pi) if modulation == "phase" else block > 0

    return LazyRows(patterns.shape, read)


def _size(pictures: Rows) -> Pair:
    _, rows, columns = pictures.shape
    return rows, columns
