"""The proof that each frame of a triggered load belongs to its own picture.

A frame that is lost on its way leaves a gap in the camera's counter. A pulse that a busy camera ignores leaves none,
and shows only in the number of frames. So both must be right.
"""

import itertools
from collections.abc import Sequence


def pairing_fault(counters: Sequence[int], pictures: int) -> str | None:
    """What is wrong with the frames that carried these counters, or None if there is one for each picture."""
    if len(counters) != pictures:
        return f"{len(counters):,} frames came for {pictures:,} pictures"
    if not any(counters):  # GigE Vision's sign for a camera that does not count
        return None
    highest = max(counters)
    for before, after in itertools.pairwise(counters):
        if after != before + 1 and not (before == highest and _wraps(before, after)):
            return f"the camera's counter went from {before} to {after}"
    return None


def _wraps(before: int, after: int) -> bool:
    """Counters start again at 0, at 1 on GigE Vision, or at the far end of a signed integer."""
    return after < before and after in (0, 1, -before - 1)
