"""Frames on their way from the bench, in blocks of a size that is cheap to judge and to store."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from devices.errors import DeviceError
from optics.backend import Block

_GATHER_S = 0.01  # a frame waits about this long for company
_MOST_GATHERED = 16
_SINGLY_AT_FIRST = 32  # frames, so that a run is seen to start


def counted(blocks: Iterator[Block], first: int, total: int) -> Iterator[Block]:
    """The blocks from turn ``first`` on, which must end at exactly ``total``."""
    done = first
    for block in blocks:
        done += len(block.frames)
        if done > total:
            raise DeviceError("the backend gave more frames than it was shown patterns")
        if len(block.frames):
            yield block
    if done < total:
        raise DeviceError(f"the backend stopped after {done} of {total} frames")


def gathered(blocks: Iterator[Block]) -> Iterator[Block]:
    """Join single frames that come fast. A block costs nearly the same to judge and store whatever its length."""
    waiting: list[Block] = []
    handed_over_s = time.monotonic()
    try:
        for number, block in enumerate(blocks):
            is_single = len(block.frames) == 1 and number >= _SINGLY_AT_FIRST
            is_early = time.monotonic() - handed_over_s < _GATHER_S
            if is_single and is_early and len(waiting) + 1 < _MOST_GATHERED:
                waiting.append(Block(block.frames.copy(), block.timestamps.copy()))  # a backend may reuse its arrays
                continue
            whole = _joined([*waiting, block])
            waiting.clear()
            handed_over_s = time.monotonic()
            yield whole
    except Exception:
        if waiting:  # the frames from before a fault are kept
            yield _joined(waiting)
        raise
    if waiting:
        yield _joined(waiting)


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    frames, timestamps = zip(*blocks, strict=True)
    return Block(np.concatenate(frames), np.concatenate(timestamps))


def one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Compute the next block in another thread, while this one is judged and stored."""
    with ThreadPoolExecutor(1) as worker:
        block = next(blocks, None)
        while block is not None:
            coming = worker.submit(next, blocks, None)
            yield block
            block = coming.result()
