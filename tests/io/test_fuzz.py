"""Mangled input is read or refused: one line, quickly, in bounded memory."""

import multiprocessing
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specklekit as sk
from devices.boards.packets import END, GARBLED, SHOW, decode, encode

STORED = Path(__file__).parents[1] / "format1"
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=4)


def edited(data, edits):
    data = bytearray(data)
    for place, removed, added in edits:
        data[place % len(data) : place % len(data) + removed] = added
    return bytes(data)


def refused(work):
    try:
        work()
    except ValueError as error:
        assert str(error) and "\n" not in str(error)
        return True
    return False


@settings(max_examples=500)
@given(st.binary(min_size=10, max_size=60), EDITS)
def test_a_mangled_packet_never_decodes_as_another(payload, edits):
    stream = edited(b"".join(encode(SHOW, 9, payload)), edits)
    assert set(map(decode, stream.split(END))) <= {None, (GARBLED, 0, b""), (SHOW, 9, payload)}


def read_recording(path):
    with sk.open_backend(path) as replay:
        replay.acquire(replay.recording.patterns[:])


READERS = {
    "recording": read_recording,
    "matrix": lambda path: sk.load_calibration(path).summary(),
    "model": lambda path: sk.load_model(path).predict(np.ones((2, 3))),
}


@pytest.mark.parametrize("name", READERS)
def test_truncated_empty_foreign_newer_and_huge_files_are_refused(tmp_path, name):
    whole, path = (STORED / f"{name}.h5").read_bytes(), tmp_path / "bad.h5"
    others = [(STORED / f"{other}.h5").read_bytes() for other in READERS if other != name]
    for content in [*(whole[: len(whole) * tenth // 10] for tenth in range(10)), *others]:
        path.write_bytes(content)
        assert refused(lambda: READERS[name](path))
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        dataset = {"recording": "frames", "matrix": "matrix", "model": "readout/weights"}[name]
        del file[dataset]
        file.create_dataset(dataset, (2**20, 2**20), "f4", chunks=(16, 16))
    assert refused(lambda: READERS[name](path))
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match="upgrade specklekit"):
        READERS[name](path)


def read_damaged(name, path, trials):
    import resource

    READERS[name](STORED / f"{name}.h5")
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)
    whole, generator = np.fromfile(STORED / f"{name}.h5", np.uint8), np.random.default_rng(0)
    for place in generator.choice(np.flatnonzero(whole), trials):
        damaged = whole.copy()
        damaged[place + generator.integers(-1, 1)] = generator.integers(256)
        damaged.tofile(path)
        refused(lambda: READERS[name](path))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize("name", READERS)
def test_a_file_with_a_damaged_byte_is_read_or_refused_within_a_cap_on_memory_and_time(tmp_path, name):
    process = multiprocessing.get_context("spawn").Process(target=read_damaged, args=(name, tmp_path / "bad.h5", 300))
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0
