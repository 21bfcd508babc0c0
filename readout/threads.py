"""Keeping BLAS's threads out of the way.

NumPy and SciPy each bring a pool whose idle threads spin, so that turning from one to the other can cost 0.1 s.
"""

import functools
import threading
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Any

import threadpoolctl

_TURN = threading.RLock()  # the limit is the whole process's, so two fits must not restore it out of order
_WORTH_WAKING = 4096  # rows of a square matrix whose factorisation takes far longer than that 0.1 s


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(matrix: Sized) -> Iterator[None]:
    """Hold BLAS to one thread, unless work on this square matrix repays waking more."""
    most = 1 if len(matrix) < _WORTH_WAKING else None
    with _TURN, _libraries().limit(limits=most):
        yield
