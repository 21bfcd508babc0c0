"""Starting a script on stock MicroPython firmware, over its raw REPL."""

import ast
import functools
import time
import zlib
from importlib.resources import files

from devices.boards.packets import END, QUIT, READY
from devices.errors import DeviceError
from devices.link.port import Port

INTERRUPT = END + QUIT
"""Stops our script or any other, and clears a half-typed line."""
LEAVE = b"\r\x02"

_BANNER = b"raw REPL; CTRL-B to exit\r\n>"
_HOST_ONLY = "devices", "typing", "collections"
_KNOCK_S, _STEP_S = 0.3, 2.0


@functools.cache
def script(name: str) -> bytes:
    """The board script ``name`` as one program, which checks its own CRC since the REPL checks nothing."""
    sources = (files("devices.boards").joinpath(f"{part}.py").read_text("utf-8") for part in ("packets", "serve", name))
    tree = ast.parse("\n".join([*sources, "serve(handle)"]))
    tree.body = [
        n for n in tree.body if not (isinstance(n, ast.ImportFrom) and (n.module or "").startswith(_HOST_ONLY))
    ]
    source = ast.unparse(tree).replace("    ", " ").encode("ascii")
    return f"import binascii\ns={source!r}\nassert binascii.crc32(s)=={zlib.crc32(source)}\nexec(s)".encode()


class _Lost(Exception):
    """The board did not say what comes next."""


class _Talk:
    def __init__(self, port: Port, deadline: float) -> None:
        self.port, self.deadline, self.heard = port, deadline, b""

    def send(self, data: bytes) -> None:
        self.port.write(data, self.deadline)

    def until(self, *marks: bytes, wait_s: float = _STEP_S) -> bytes:
        """Consume and return everything up to the end of the earliest mark."""
        give_up = min(self.port.now() + wait_s, self.deadline)
        while not (ends := [self.heard.index(mark) + len(mark) for mark in marks if mark in self.heard]):
            if self.port.now() > give_up:
                raise _Lost
            self.heard = self.heard[-4096:] + self.port.read()
        taken, self.heard = self.heard[: min(ends)], self.heard[min(ends) :]
        return taken

    def take(self, count: int) -> bytes:
        give_up = min(self.port.now() + _STEP_S, self.deadline)
        while len(self.heard) < count:
            if self.port.now() > give_up:
                raise _Lost
            self.heard += self.port.read()
        taken, self.heard = self.heard[:count], self.heard[count:]
        return taken


def start(port: Port, name: str, timeout_s: float) -> None:
    """Stop whatever runs, and start a board script. A board that is still booting gets ``timeout_s`` to answer."""
    program, answer_by, complaint = script(name), port.now() + timeout_s, ""
    while port.now() < answer_by:
        talk = _Talk(port, answer_by + 5)
        try:
            talk.send(INTERRUPT + b"\r\x01")
            talk.until(_BANNER, wait_s=_KNOCK_S)
            complaint = complaint or "the upload broke off"
            while port.read() and port.now() < answer_by:  # earlier knocks may be answered too
                pass
            talk.heard = b""
            _upload(talk, program)
            output = talk.until(READY, b"\x04>")
        except _Lost:
            continue
        if output.endswith(READY):
            return
        complaint = output.strip(b"\x04>\r\n").decode(errors="replace").rpartition("\n")[2]
    if complaint:
        raise DeviceError(f"the board on {port.name} could not start its script: {complaint!r}")
    raise DeviceError(
        f"no MicroPython board answers on {port.name} within {timeout_s:g} s: check the port, or reset it"
    )


def _upload(talk: _Talk, program: bytes) -> None:
    talk.send(b"\x05A\x01")
    reply = talk.take(2)
    if reply != b"R\x01":  # no raw-paste mode, so no flow control: go at the pace of the makers' own tool
        if reply != b"R\x00":
            talk.until(b">")
        for at in range(0, len(program), 256):
            talk.send(program[at : at + 256])
            time.sleep(0.01)
        talk.send(b"\x04")
        talk.until(b"OK")
        return
    step = int.from_bytes(talk.take(2), "little") or 1
    for at in range(0, len(program), step):
        if at and talk.take(1) != b"\x01":  # the board gives up, and then says why
            talk.send(b"\x04")
            return
        talk.send(program[at : at + step])
    talk.send(b"\x04")
    talk.until(b"\x04")
