"""How the tabs' threads ask the driving thread for a change."""

import threading
from collections.abc import Callable, Iterator

Action = Callable[[], None]


class Requests:
    """A queue in which a later request for the same control replaces an earlier one, as when a slider is dragged."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[str, Action] = {}
        self._serving = False

    @property
    def settled(self) -> bool:
        """Whether every request has been carried out or refused."""
        with self._lock:
            return not (self._waiting or self._serving)

    def put(self, control: str, action: Action) -> None:
        with self._lock:
            self._waiting.pop(control, None)
            self._waiting[control] = action

    def serve(self) -> Iterator[Action]:
        """Those that wait now. They count as unsettled until the loop over them has ended."""
        with self._lock:
            actions = list(self._waiting.values())
            self._waiting.clear()
            self._serving = bool(actions)
        try:
            yield from actions
        finally:
            self._serving = False
