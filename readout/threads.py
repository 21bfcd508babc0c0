"""Keeping BLAS's threads out of the way.

NumPy and SciPy each bring a pool whose idle threads spin, so that turning from one to the other can cost 0.1 s.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import threadpoolctl

_TURN = threading.RLock()  # the limit is the whole process's, so two fits must not restore it out of order


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(matrix: Any) -> Iterator[int]:
    """Hold BLAS to one thread, unless work on this square matrix repays waking more. Yields how many it had."""
    with _TURN:
        before = max((library.num_threads for library in _libraries().lib_controllers), default=os.cpu_count() or 1)
        with _libraries().limit(limits=1 if len(matrix) < 4096 else None):
            yield before
