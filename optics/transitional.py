"""Helpers that `Bench` replaces, for callers that have yet to move to it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeGuard

from optics.backend import Adjustable, Backend, Block
from optics.bench import Bench
from optics.rows import Array, Rows


def recording_of(backend: Backend | None) -> Any:
    return None if backend is None else Bench.of(backend).recording


def stream(backend: Backend, patterns: Rows, start: int = 0, series: int = 0) -> Iterator[Block]:
    return Bench.of(backend).stream(patterns, start, series)


def expose(backend: Backend, patterns: Rows, series: int) -> Array:
    return Bench.of(backend).expose(patterns, series=series)


def adjustable(backend: Any) -> TypeGuard[Adjustable]:
    return backend is not None and Bench.of(backend).adjustable


def exposed(backend: Backend, exposure_s: float | None) -> AbstractContextManager[None]:
    return Bench.of(backend)._holding(exposure_s)
