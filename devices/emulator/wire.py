"""A cable between a pseudo-terminal and a board's process, with the faults of a real one."""

import contextlib
import os
import random
import re
import select
import threading
import time
import tty
from collections.abc import Callable
from pathlib import Path

from devices.emulator.faults import SerialFaults
from devices.rig.clock import wait_until

_PACKET = re.compile(rb"(?:\xc0|\A)[^\xc0]++\xc0\xc0")
_LATE_S = 0.7  # longer than the host waits before it asks again
_SLICE = 512  # a throttled link hands over this much at a time
_MOST_BYTES = 65536
_POLL_S = 0.05
_STALLED_S = 0.5


def raw_terminal() -> tuple[int, int]:
    master, slave = os.openpty()
    tty.setraw(slave)
    return master, slave


def damage(packet: bytes, position: int, how: int, byte: int) -> bytes:
    """Flip (0), drop (1) or insert (2) one byte. ``byte`` is from 1 to 255."""
    middle = [bytes([packet[position] ^ byte]), b"", bytes([byte, packet[position]])][how]
    return packet[:position] + middle + packet[position + 1 :]


def _get(source: int) -> bytes:
    """What has come, or nothing after a short wait."""
    with contextlib.suppress(BlockingIOError):  # select may promise bytes that are not there
        if select.select([source], [], [], _POLL_S)[0]:
            return os.read(source, _MOST_BYTES)
    return b""


class Wire:
    """Carries bytes both ways between the port at ``path`` and the file descriptor ``board``."""

    def __init__(self, path: Path, board: int, faults: SerialFaults, seed: int) -> None:
        self.path = path
        self.packets = 0
        self.damaged = 0
        self._board = board
        self._faults = faults
        self._random = random.Random(seed)
        self._boots_at: float | None = None
        self._booted = not faults.boot_s
        os.set_blocking(board, False)
        self.plug()

    def plug(self) -> None:
        self._host, self._held = raw_terminal()  # holding the port open keeps it alive between hosts
        os.set_blocking(self._host, False)
        self.path.symlink_to(os.ttyname(self._held))
        self._pulled = threading.Event()
        routes = (self._host, self._board, self.on_request), (self._board, self._host, self.on_reply)
        self._threads = [threading.Thread(target=self._carry, args=route, daemon=True) for route in routes]
        for thread in self._threads:
            thread.start()

    def pull(self) -> None:
        if not self._pulled.is_set():
            self._pulled.set()
            for thread in self._threads:
                thread.join()
            self.path.unlink()
            os.close(self._host)
            os.close(self._held)

    def on_request(self, data: bytes) -> bytes:
        if not self._booted:
            self._boots_at = self._boots_at or time.monotonic() + self._faults.boot_s
            if time.monotonic() < self._boots_at:
                return b""
            self._booted = True
            self._put(self._host, b"boot: mounting the file system\r\nMicroPython\r\n>>> ")
        return _PACKET.sub(self.tamper, data)

    def on_reply(self, data: bytes) -> bytes:
        if _PACKET.search(data) and self._random.random() < self._faults.late_rate:
            time.sleep(_LATE_S)
        return _PACKET.sub(self.tamper, data)

    def tamper(self, match: re.Match[bytes]) -> bytes:
        self.packets += 1
        if self._random.random() >= self._faults.fault_rate:
            return match[0]
        self.damaged += 1
        position = self._random.randrange(len(match[0]))
        how = self._random.randrange(3)
        return damage(match[0], position, how, self._random.randrange(1, 256))

    def _carry(self, source: int, target: int, change: Callable[[bytes], bytes]) -> None:
        rate = self._faults.bytes_per_s
        with contextlib.suppress(OSError):  # the board's process has ended
            while not self._pulled.is_set():
                if not (data := _get(source)):
                    continue
                data = change(data)
                began = time.perf_counter()
                step = _SLICE if rate else _MOST_BYTES
                for at in range(0, len(data), step):
                    if rate:
                        wait_until(began + min(at + step, len(data)) / rate)
                    self._put(target, data[at : at + step])

    def _put(self, target: int, data: bytes) -> None:
        """Like a board, give up on a reader that takes nothing for half a second."""
        while data and not self._pulled.is_set() and select.select([], [target], [], _STALLED_S)[1]:
            with contextlib.suppress(BlockingIOError):
                data = data[os.write(target, data) :]
