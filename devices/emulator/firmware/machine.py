"""MicroPython's ``machine``, as far as a panel needs it. Pin changes and SPI bytes go to the virtual bench."""

from bench_link import ask

_events: list[bytes] = []


class Pin:
    OUT = 1

    def __init__(self, name: int | str, mode: int = 0, value: int | None = None) -> None:
        self._name = str(name).encode()
        self._level = -1
        self._selects = ask(b"?", self._name) == b"cs"
        if value is not None:
            self.value(value)

    def value(self, level: int) -> None:
        if level != self._level:
            self._level = level
            _note(b"H" if level else b"L", self._name)
            if self._selects and level:  # the end of a transfer
                ask(b"W", b"".join(_events))
                _events.clear()


class SPI:
    def __init__(self, bus: int, baudrate: int, polarity: int, phase: int, **wires: Pin) -> None:
        if polarity or phase:
            raise ValueError("the panels need SPI mode 0")

    def write(self, data: bytes) -> None:
        _note(b"B", bytes(data))


def _note(kind: bytes, data: bytes) -> None:
    _events.append(kind + len(data).to_bytes(4, "little") + data)
