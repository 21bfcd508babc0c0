"""One lock for each backend, by which threads take turns at it."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager

# The locks are kept here, and not on the backends, so that a user's own backend gets one too and a simulator can
# be pickled. A forked child starts afresh: it inherits a lock that is held, but not the thread that would free it.
_locks: dict[int, AbstractContextManager[object]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def turn_at(backend: object) -> AbstractContextManager[object]:
    """The backend's lock. A thread that holds it may take it again."""
    key = id(backend)
    if key not in _locks:
        _locks.setdefault(key, threading.RLock())
        if type(backend).__weakrefoffset__:
            weakref.finalize(backend, _locks.pop, key, None)
    return _locks[key]


def in_turns[Step](backend: object, steps: Iterator[Step]) -> Iterator[Step]:
    """Take each step under the backend's lock, and let other threads in between the steps."""
    while True:
        with turn_at(backend):
            step = next(steps, None)
        if step is None:
            return
        yield step


class ExposureControl:
    """What our own backends share to be `Adjustable`.

    The exposure is read under the lock, so no thread sees one that a `Bench` holds for another.
    """

    exposure_range_s = (1e-12, 1.0)
    _exposure_s: float | None = None

    @property
    def exposure_s(self) -> float | None:
        """In seconds. None until someone has chosen it."""
        with turn_at(self):
            return self._exposure_s

    @exposure_s.setter
    def exposure_s(self, seconds: float | None) -> None:
        if seconds is not None and not 0 < seconds <= 3600:
            raise ValueError(f"exposure_s must be above 0 and at most 3600, not {seconds}")
        with turn_at(self):
            self._exposure_s = None if seconds is None else float(seconds)

    @property
    def effective_exposure_s(self) -> float:
        """What `acquire` uses: the chosen exposure, or 1 ms while there is none."""
        return self._exposure_s or 1e-3
