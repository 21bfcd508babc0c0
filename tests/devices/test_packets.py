import struct
import zlib

from hypothesis import example, given
from hypothesis import strategies as st

from devices.boards.packets import END, GARBLED, SHOW, decode, encode

payloads = st.binary(max_size=50) | st.lists(st.sampled_from(b"\xc0\xdb\xdc\xdd\x03"), max_size=50).map(bytes)


def packets_in(stream):
    return [packet for packet in map(decode, stream.split(END)) if packet]


def test_the_bytes_are_those_of_the_manual():
    body = bytes.fromhex("53 0201 0200 c0db")
    assert zlib.crc32(body) == struct.unpack("<I", bytes.fromhex("76b00b8f"))[0]
    assert b"".join(encode(SHOW, 258, b"\xc0\xdb")) == bytes.fromhex("c0 53 0201 0200 dbdc dbdd 76b00b8f c0 c0")


@given(st.integers(0, 65535), payloads, st.sampled_from([1, 41, 2048]))
@example(1, b"\xc0", 640 * 480)  # longer than the length field counts
def test_any_payload_makes_the_round_trip(sequence, payload, times):
    assert packets_in(b"".join(encode(SHOW, sequence, payload * times))) == [(SHOW, sequence, payload * times)]


@given(st.binary(max_size=300), payloads)
def test_junk_is_never_a_packet_and_never_spoils_the_next(junk, payload):
    *before, last = packets_in(junk + b"".join(encode(SHOW, 7, payload)))
    assert last == (SHOW, 7, payload)
    assert all(packet[0] == GARBLED for packet in before)
