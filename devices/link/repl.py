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

_ENTER = b"\r\x01"
_BANNER = b"raw REPL; CTRL-B to exit\r\n>"
_END_OF_TEXT = b"\x04"
_ASK_FOR_PASTE = b"\x05A\x01"
_PASTE_ACCEPTED = b"R\x01"
_PASTE_DECLINED = b"R\x00"
_MORE = b"\x01"

_HOST_ONLY = "devices", "typing", "collections"
_NO_CRC = "no crc32"
_KNOCK_S = 0.3
_STEP_S = 2.0
_UPLOAD_S = 5.0  # for an upload that began just before the board's time was up
_PLAIN_PIECE = 256  # with the pause below, the pace of the makers' own tool
_PLAIN_PAUSE_S = 0.01
_MOST_HEARD = 4096


@functools.cache
def script(name: str) -> bytes:
    """The board script ``name`` as one program, which checks its own CRC since the REPL checks nothing."""
    sources = [files("devices.boards").joinpath(f"{part}.py").read_text("utf-8") for part in ("packets", "serve", name)]
    tree = ast.parse("\n".join([*sources, "serve(handle)"]))
    tree.body = [statement for statement in tree.body if not _is_host_import(statement)]
    source = ast.unparse(tree).replace("    ", " ").encode("ascii")
    lines = [
        "import binascii",
        f"assert hasattr(binascii,'crc32'),{_NO_CRC!r}",
        f"s={source!r}",
        f"assert binascii.crc32(s)=={zlib.crc32(source)}",
        "exec(s)",
    ]
    return "\n".join(lines).encode()


def _is_host_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith(_HOST_ONLY)


class _Lost(Exception):
    """The board did not say what comes next."""


class _Talk:
    def __init__(self, port: Port, deadline: float) -> None:
        self.port = port
        self.deadline = deadline
        self.heard = b""

    def send(self, data: bytes) -> None:
        self.port.write(data, self.deadline)

    def until(self, *marks: bytes, wait_s: float = _STEP_S) -> bytes:
        """Consume and return everything up to the end of the earliest mark."""
        give_up = min(self.port.now() + wait_s, self.deadline)
        while not any(mark in self.heard for mark in marks):
            self._listen(give_up)
        return self.take(min(self.heard.index(mark) + len(mark) for mark in marks if mark in self.heard))

    def take(self, count: int) -> bytes:
        give_up = min(self.port.now() + _STEP_S, self.deadline)
        while len(self.heard) < count:
            self._listen(give_up)
        taken = self.heard[:count]
        self.heard = self.heard[count:]
        return taken

    def _listen(self, give_up: float) -> None:
        if self.port.now() > give_up:
            raise _Lost
        self.heard = self.heard[-_MOST_HEARD:] + self.port.read()


def start(port: Port, name: str, timeout_s: float) -> None:
    """Stop whatever runs, and start a board script. A board that is still booting gets ``timeout_s`` to answer."""
    program = script(name)
    answer_by = port.now() + timeout_s
    complaint = ""
    while port.now() < answer_by:
        talk = _Talk(port, answer_by + _UPLOAD_S)
        try:
            talk.send(INTERRUPT + _ENTER)
            talk.until(_BANNER, wait_s=_KNOCK_S)
            complaint = complaint or "the upload broke off"
            while port.read() and port.now() < answer_by:  # earlier knocks may be answered too
                pass
            talk.heard = b""
            _upload(talk, program)
            output = talk.until(READY, _END_OF_TEXT + b">")
        except _Lost:
            continue
        if output.endswith(READY):
            return
        traceback = output.strip(b"\x04>\r\n").decode(errors="replace")
        complaint = traceback.rpartition("\n")[2]
        if complaint.endswith(_NO_CRC):
            raise DeviceError(f"the board on {port.name} cannot be used: like the ESP8266, it lacks binascii.crc32")
    if complaint:
        raise DeviceError(f"the board on {port.name} could not start its script: {complaint!r}")
    raise DeviceError(
        f"no MicroPython board answers on {port.name} within {timeout_s:g} s: check the port, or reset it"
    )


def _upload(talk: _Talk, program: bytes) -> None:
    talk.send(_ASK_FOR_PASTE)
    reply = talk.take(2)
    if reply == _PASTE_ACCEPTED:
        _paste(talk, program)
        return
    if reply != _PASTE_DECLINED:  # old firmware repeats its banner
        talk.until(b">")
    for at in range(0, len(program), _PLAIN_PIECE):
        talk.send(program[at : at + _PLAIN_PIECE])
        time.sleep(_PLAIN_PAUSE_S)
    talk.send(_END_OF_TEXT)
    talk.until(b"OK")


def _paste(talk: _Talk, program: bytes) -> None:
    """Raw-paste mode has flow control: the board asks for each piece."""
    step = int.from_bytes(talk.take(2), "little") or 1
    for at in range(0, len(program), step):
        if at and talk.take(1) != _MORE:  # the board gives up, and then says why
            talk.send(_END_OF_TEXT)
            return
        talk.send(program[at : at + step])
    talk.send(_END_OF_TEXT)
    talk.until(_END_OF_TEXT)
