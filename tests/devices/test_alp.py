"""The ALP driver on the real ALP4lib, over a stand-in for ViALUX's own library that keeps the rules of its header."""

import ctypes
from collections import deque

import numpy as np
import pytest

import specklekit as sk

ALP4 = pytest.importorskip("ALP4", reason="needs the alp extra")

PATTERNS = np.random.default_rng(0).random((25, 3, 5)) < 0.5
OK, NOT_ONLINE, NOT_IDLE, INVALID, MEMORY_FULL, IN_USE = 0, 1001, 1002, 1005, 1007, 1008
ROW_BYTES = {1024: (128, 0), 1400: (176, 1), 1920: (256, 0)}  # in all, and those that are ignored at the start


class Library:
    """It holds ten pictures, and is also the camera that sees each mirror."""

    bit_depth = 8
    set_exposure = float

    def __init__(self, width):
        self.shape = (6, width)
        self.sequences = {}
        self.running = None
        self.is_allocated = False
        self.frames = deque()
        self.pulses = 0

    def AlpDevAlloc(self, number, flags, device):
        self.is_allocated = not isinstance(number, int) or number == 77
        return OK if self.is_allocated else NOT_ONLINE

    def AlpDevInquire(self, device, what, answer):
        free = 10 - sum(sequence["count"] for sequence in self.sequences.values())
        answer._obj.value = {2021: 4, 2057: self.shape[0], 2058: self.shape[1], 2003: free}[what]
        return OK

    def AlpSeqAlloc(self, device, bit_planes, count, identifier):
        if count.value + sum(sequence["count"] for sequence in self.sequences.values()) > 10:
            return MEMORY_FULL
        assert bit_planes.value == 1
        identifier._obj.value = max(self.sequences, default=0) + 1
        self.sequences[identifier._obj.value] = {"count": count.value, "picture_us": 33_334}
        return OK

    def AlpSeqControl(self, device, identifier, what, value):
        self.sequences[identifier.value][what] = value.value
        return OK

    def AlpSeqInquire(self, device, identifier, what, answer):
        answer._obj.value = {2211: 44}[what]
        return OK

    def AlpSeqPut(self, device, identifier, offset, count, data):
        if self.running == identifier.value:
            return IN_USE
        sequence = self.sequences[identifier.value]
        is_packed = sequence.get(2110) == 2
        row_bytes, ignored = ROW_BYTES[self.shape[1]] if is_packed else (self.shape[1], 0)
        shape = (sequence["count"], self.shape[0], row_bytes)
        values = np.frombuffer(ctypes.string_at(data, int(np.prod(shape))), np.uint8).reshape(shape)
        sequence["mirrors"] = np.unpackbits(values[..., ignored:], 2, self.shape[1]) if is_packed else values >> 7
        return OK

    def AlpSeqTiming(self, device, identifier, lit_us, picture_us, delay_us, pulse_us, trigger_us):
        self.sequences[identifier.value] |= {"picture_us": picture_us.value, "pulse_us": pulse_us.value}
        return OK if 44 <= picture_us.value <= 10**7 else INVALID

    def AlpProjStart(self, device, identifier):
        sequence = self.sequences[identifier.value]
        assert sequence[2104] == 2106, "a dark gap would cut into the exposure"
        assert 0 < sequence["pulse_us"] < sequence["picture_us"]
        self.running = identifier.value
        self.frames.extend(sequence["mirrors"])
        return OK

    def AlpProjStartCont(self, device, identifier):
        self.running = identifier.value
        return OK

    def AlpDevHalt(self, device):
        self.running = None
        return OK

    def AlpProjWait(self, device):
        return INVALID if self.running else OK

    def AlpSeqFree(self, device, identifier):
        return IN_USE if self.running == identifier.value else self.sequences.pop(identifier.value) and OK

    def AlpDevFree(self, device):
        self.is_allocated = bool(self.running)
        return NOT_IDLE if self.running else OK

    def expose(self):
        (self.frame,) = self.sequences[self.running]["mirrors"]

    def read(self):
        return self.frame

    def arm(self, count):
        self.frames.clear()

    def fetch(self, timeout_s):
        if not self.frames:
            return None
        self.pulses += 1
        return self.frames.popleft(), self.pulses

    def disarm(self):
        pass


def setup_on(library, monkeypatch, trigger="hardware", **slm):
    monkeypatch.setattr(ALP4.ct, "CDLL", lambda path: library if "libalp" in str(path) else ctypes.PyDLL(path))
    camera = {"driver": library, "shape": library.shape, "trigger": trigger, "exposure_s": 1e-5, "lag_frames": 0}
    return {
        "slm": {"driver": "alp", "shape": [3, 5], "segment_px": [2, 3], "origin": [0, 1001]} | slm,
        "camera": camera,
    }


@pytest.mark.parametrize("trigger", ["hardware", "software"])
@pytest.mark.parametrize("width", [1024, 1280, 1400, 1920])
def test_every_mirror_is_right_and_nothing_is_printed(width, trigger, monkeypatch, capsys):
    library = Library(width)
    wanted = np.zeros((25, 6, width))
    wanted[:, :, 1001:1016] = PATTERNS.repeat(2, axis=1).repeat(3, axis=2)
    with sk.open_backend(setup_on(library, monkeypatch, trigger)) as backend:
        np.testing.assert_array_equal(backend.acquire(PATTERNS), wanted)
    assert not library.is_allocated
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("exposure_s", "picture_us"), [(1e-5, 44), (5e-4, 510)])
def test_the_picture_time_follows_the_exposure_down_to_the_devices_shortest(exposure_s, picture_us, monkeypatch):
    library = Library(1024)
    with sk.open_backend(setup_on(library, monkeypatch)) as backend:
        sk.Bench(backend).acquire(PATTERNS, exposure_s)
        assert library.sequences[library.running]["picture_us"] == picture_us


def test_what_cannot_work_is_named(monkeypatch):
    with pytest.raises(sk.DeviceError, match="ALP DMD failed: The specified ALP device has not been found"):
        sk.open_backend(setup_on(Library(1024), monkeypatch, serial=5))
    with pytest.raises(ValueError, match="cannot show phase"):
        sk.open_backend(setup_on(Library(1024), monkeypatch, modulation="phase"))
