"""The packet codec, shared by host and board. No I/O.

A packet is kind, sequence number, length, payload and CRC-32, byte-stuffed as in SLIP and set between END marks.
The marks show at once where a damaged packet stops, so that neither side has to wait for a time-out.
"""

import binascii
import struct
from collections.abc import Iterator

END = b"\xc0"
CONFIGURE, SHOW, EXPOSURE, EXPOSE, READ = b"CSTXR"
DONE, FAILED, GARBLED = b"dfg"
READY = b"specklekit ready"
CTRL_C = b"\r\x03"  # what any REPL tool sends first
QUIT = b"\xdb\xdb" + CTRL_C  # stuffing never gives these bytes, and one damaged byte cannot make them

_HEAD = "<BHH"
_PIECE = 2048  # a board has no room for a stuffed copy of a whole frame


def _stuffed(data: bytes) -> bytes:
    return data.replace(b"\xdb", b"\xdb\xdd").replace(END, b"\xdb\xdc")


def encode(kind: int, sequence: int, payload: bytes) -> Iterator[bytes]:
    """The bytes of one packet, in pieces. It closes with two marks, in case one is lost."""
    head = struct.pack(_HEAD, kind, sequence, len(payload) & 0xFFFF)  # the marks tell the rest
    crc, out = binascii.crc32(head), END + _stuffed(head)
    for start in range(0, len(payload), _PIECE):
        if start:
            yield out
            out = b""
        piece = bytes(payload[start : start + _PIECE])
        crc, out = binascii.crc32(piece, crc), out + _stuffed(piece)
    yield out + _stuffed(struct.pack("<I", crc)) + END + END


def decode(stuffed: bytes) -> tuple[int, int, bytes] | None:
    """(kind, sequence, payload) from the bytes between two marks. None for a stray byte or two."""
    if len(stuffed) < 3:
        return None
    body = stuffed.replace(b"\xdb\xdc", END).replace(b"\xdb\xdd", b"\xdb")
    if len(body) >= 9 and struct.pack("<I", binascii.crc32(body[:-4])) == body[-4:]:
        kind, sequence, length = struct.unpack(_HEAD, body[:5])
        if length == (len(body) - 9) & 0xFFFF:
            return kind, sequence, body[5:-4]
    return GARBLED, 0, b""
