"""Laying out a recording that a kill cannot spoil. The format is in docs/recordings.md.

HDF5 is not safe against a crash, so it only lays the file out, whole and under another name. After that its
structure never changes: pixels, their checksums and last the count go in as plain writes at known offsets.
"""

import dataclasses
import json
import math
import os
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from devices.recording.probes import PAIR, Schedule
from devices.storage import as_attribute, create_hdf5, versions
from optics.description import Description
from optics.rows import Array, Rows, block_rows, blocks
from optics.validation import checked_patterns

FORMAT_VERSION = 2

_HEADER_BYTES = 2**20  # more than HDF5's own structures ever take


def checksums(frames: Array) -> NDArray[np.uint32]:
    """The CRC-32 of each frame's bytes."""
    return np.fromiter(map(zlib.crc32, np.ascontiguousarray(frames)), "<u4", len(frames))


def row_blocks(rows: Rows, stop: int | None = None) -> list[slice]:
    """Slices that cover ``rows[:stop]`` in bounded memory."""
    size = block_rows(math.prod(rows.shape[1:]))
    return list(blocks(rows.shape[0] if stop is None else stop, size))


def stored_patterns(patterns: Rows, about: Description) -> Iterator[Array]:
    """Block by block, in the form in which they are stored. What the SLM cannot show is refused."""
    for rows in row_blocks(patterns):
        yield checked_patterns(patterns[rows], about.input_shape, about.modulation)


def patterns_crc32(patterns: Rows, about: Description) -> int:
    crc32 = 0
    for block in stored_patterns(patterns, about):
        crc32 = zlib.crc32(block.data, crc32)
    return crc32


def frame_dtype(about: Description) -> np.dtype[np.generic]:
    return np.dtype(about.dtype).newbyteorder("<")


@dataclass(frozen=True)
class Header:
    """All that is settled before the first frame."""

    description: Description
    schedule: Schedule
    series: int
    patterns_crc32: int
    on_purpose: bool = False
    """Darkness or drift was asked for, and is no fault."""
    imported: bool = False


def _datasets(about: Description, schedule: Schedule) -> dict[str, tuple[tuple[int, ...], str]]:
    """Shape and type of each, in the order in which they lie in the file.

    The frames come last: NTFS fills a file with zeros up to the furthest byte written, so a write behind them would
    stall the run at its start.
    """
    n = schedule.frames
    probes = PAIR * len(schedule.probed)
    counts = frame_dtype(about).str
    shuffling = {} if schedule.order is None else {"exposed": ((), "<i8"), "order": ((n,), "<i8")}
    return {
        "count": ((), "<i8"),
        **shuffling,
        "patterns": ((n, *about.input_shape), "u1" if about.modulation == "binary" else "<f4"),
        "timestamps": ((n,), "<f8"),
        "crc32": ((n,), "<u4"),
        "probe_crc32": ((probes,), "<u4"),
        "probes": ((probes, *about.frame_shape), counts),
        "frames": ((n, *about.frame_shape), counts),
    }


def require_room(path: Path, about: Description, schedule: Schedule) -> None:
    """Refuse a recording that the disk cannot hold."""
    sizes = [math.prod(shape) * np.dtype(kind).itemsize for shape, kind in _datasets(about, schedule).values()]
    needed = _HEADER_BYTES + sum(sizes)
    free = shutil.disk_usage(path.parent).free
    if needed > free:
        raise ValueError(f"{path} needs {needed / 1e6:,.0f} MB, but the disk has {free / 1e6:,.0f} MB free")


def lay_out(draft: Path, header: Header, patterns: Rows) -> None:
    """Make a recording with all its patterns and no frames, and reserve the space for those."""
    patterns_offset = _write_structure(draft, header)
    with draft.open("r+b") as file:
        if hasattr(os, "posix_fallocate"):  # elsewhere, giving a file its length reserves the space
            os.posix_fallocate(file.fileno(), 0, draft.stat().st_size)
        file.seek(patterns_offset)
        for block in stored_patterns(patterns, header.description):
            file.write(block.data)
        if header.schedule.order is not None:
            # Shuffled frames land anywhere. Writing the last byte has NTFS do its filling now, before the run.
            file.seek(-1, os.SEEK_END)
            last_byte = file.read(1)
            file.seek(-1, os.SEEK_END)
            file.write(last_byte)


def _write_structure(draft: Path, header: Header) -> int:
    """Make the file with every dataset in place but unwritten, and say where the patterns go."""
    about = header.description
    with create_hdf5(draft) as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            setup=json.dumps(about.setup),
            backend=as_attribute(dataclasses.asdict(about)),
            versions=as_attribute(versions()),
            series=header.series,
            patterns_crc32=header.patterns_crc32,
            probe_every=header.schedule.interval,
            on_purpose=int(header.on_purpose),
            imported=int(header.imported),
        )
        for name, (shape, kind) in _datasets(about, header.schedule).items():
            _allocate(file, name, shape, kind)
        file["count"][()] = 0
        if header.schedule.order is not None:
            file["exposed"][()] = 0
            file["order"][:] = header.schedule.order
        return int(file["patterns"].id.get_offset())


def _allocate(file: h5py.File, name: str, shape: tuple[int, ...], kind: str) -> None:
    """A contiguous dataset that has its place in the file at once."""
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    options.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    options.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    options.set_obj_track_times(False)  # so that one seed and series give one file, to the byte
    space = h5py.h5s.create_simple(shape) if shape else h5py.h5s.create(h5py.h5s.SCALAR)
    h5py.h5d.create(file.id, name.encode(), h5py.h5t.py_create(np.dtype(kind)), space, options)
