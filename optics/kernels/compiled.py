"""How kernels are compiled, and the one way in which work is shared among the cores.

Kernels release the GIL and run on plain threads. numba's own parallel layer is avoided: depending on what is
installed it aborts after a fork or under two calling threads, and its idle workers compete with BLAS.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import numba

THREADS: int = numba.config.NUMBA_NUM_THREADS
_WORTH_A_THREAD_NS = 200_000  # handing work to a sleeping thread, and waiting for it, takes about half of this


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk: beside the source, or else in the user's cache folder.

    There is no fast-math, so a result never depends on how a loop was vectorised. The cache notices edits to
    the kernel's own file only, so keep a kernel and its helpers in one file.
    """
    return _cached(function)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` whose sums may be taken in any order. They then vectorise, and differ in their last bits."""
    return _cached(function, fastmath={"reassoc", "contract"})


def borrowing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that makes no arrays, and so counts no references. Threads would fight over each slice's count."""
    return _cached(function, _nrt=False)


def _cached[Function: Callable[..., Any]](function: Function, **options: object) -> Function:
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # no folder at all can be written
        compiled.enable_caching()
    return cast(Function, compiled)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper into the kernels that call it, so that their loops vectorise."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix=f"specklekit-{process_id}")


def in_parallel(work: Callable[..., None], count: int, cost_ns: float, *arguments: object) -> None:
    """Call ``work(start, stop, *arguments)`` over ``range(count)``, on as many threads as the cost repays."""
    parts = min(THREADS, count, int(cost_ns / _WORTH_A_THREAD_NS))
    if parts < 2:
        work(0, count, *arguments)
        return
    edges = [count * part // parts for part in range(parts + 1)]
    own_range, *other_ranges = itertools.pairwise(edges)
    others = [_pool(os.getpid()).submit(work, start, stop, *arguments) for start, stop in other_ranges]
    work(*own_range, *arguments)
    for other in others:
        other.result()
