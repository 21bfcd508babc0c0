"""The packet codec, shared by host and board. No I/O.

A packet is kind, sequence number, length, payload and CRC-32, byte-stuffed as in SLIP and set between END marks.
The marks show at once where a damaged packet stops, so that neither side has to wait for a time-out.
"""

import binascii
import struct
from collections.abc import Iterator

END = b"\xc0"
ESCAPE = b"\xdb"
_ESCAPED_END = b"\xdb\xdc"
_ESCAPED_ESCAPE = b"\xdb\xdd"

CONFIGURE = ord("C")
SHOW = ord("S")
EXPOSURE = ord("T")
EXPOSE = ord("X")
READ = ord("R")
PART = ord("P")
WHOLE = ord("W")

DONE = ord("d")
FAILED = ord("f")
GARBLED = ord("g")

READY = b"specklekit ready"
CTRL_C = b"\r\x03"  # what any REPL tool sends first
QUIT = ESCAPE + ESCAPE + CTRL_C  # stuffing never gives these bytes, and one damaged byte cannot make them

_HEAD = "<BHH"
_HEAD_BYTES = 5
_CRC_BYTES = 4
_PIECE = 2048  # a board has no room for a stuffed copy of a whole frame


def stuff(data: bytes) -> bytes:
    return data.replace(ESCAPE, _ESCAPED_ESCAPE).replace(END, _ESCAPED_END)


def encode(kind: int, sequence: int, payload: bytes) -> Iterator[bytes]:
    """The bytes of one packet, in pieces. It closes with two marks, in case one is lost."""
    head = struct.pack(_HEAD, kind, sequence, len(payload) & 0xFFFF)  # the marks tell the rest
    crc = binascii.crc32(head)
    out = END + stuff(head)
    for start in range(0, len(payload), _PIECE):
        if start:
            yield out
            out = b""
        piece = bytes(payload[start : start + _PIECE])
        crc = binascii.crc32(piece, crc)
        out += stuff(piece)
    yield out + stuff(struct.pack("<I", crc)) + END + END


def decode(stuffed: bytes) -> tuple[int, int, bytes] | None:
    """(kind, sequence, payload) from the bytes between two marks. None for a stray byte or two."""
    if len(stuffed) < 3:
        return None
    packet = stuffed.replace(_ESCAPED_END, END).replace(_ESCAPED_ESCAPE, ESCAPE)
    body = packet[:-_CRC_BYTES]
    if len(body) >= _HEAD_BYTES and struct.pack("<I", binascii.crc32(body)) == packet[-_CRC_BYTES:]:
        kind, sequence, length = struct.unpack(_HEAD, body[:_HEAD_BYTES])
        if length == (len(body) - _HEAD_BYTES) & 0xFFFF:
            return kind, sequence, body[_HEAD_BYTES:]
    return GARBLED, 0, b""
