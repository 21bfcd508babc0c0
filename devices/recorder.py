"""Writing a recording that a kill cannot spoil.

HDF5 is not safe against a crash, so it only lays the file out, whole and under another name. After that its
structure never changes: pixels, their checksums and last the count go in as plain writes at known offsets.
"""

import dataclasses
import functools
import importlib.metadata
import json
import math
import os
import platform
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import h5py
import numpy as np

from devices.errors import DeviceError
from devices.recording import FORMAT_VERSION, Recording, checksums, row_blocks, runs
from devices.sameness import check_same_bench
from optics.backend import Backend, Block, as_stored, check_pattern_shape, checked_patterns, describe, stream
from optics.exposure import adjustable, exposure_for
from optics.rows import Array, LazyRows, Rows, as_rows

_SYNC_EVERY_S = 1.0


@functools.cache
def versions() -> dict[str, str]:
    """The software that a result depends on."""
    names = "specklekit", "numpy", "scipy", "numba", "h5py"
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in names}


def record(
    backend: Backend,
    patterns: Rows,
    path: str | os.PathLike[str],
    *,
    resume: bool = False,
    series: int = 0,
    progress: Callable[[int], None] | None = None,
) -> int:
    """Show every pattern and store its frame in a new HDF5 file. Returns the number of frames exposed.

    A backend with no exposure yet gets one here, which it keeps.

    Parameters
    ----------
    resume
        Complete the file if it exists: expose the frames that it lacks, and any that fail their checksum.
    series
        Selects the simulator's noise. Recordings of one seed and series share it, frame for frame.
    progress
        Called with the number of frames that are in the file and would survive a kill.
    """
    path, patterns = Path(path), as_rows(patterns)
    check_pattern_shape(patterns.shape, backend.input_shape)
    if not patterns.shape[0]:
        raise ValueError("there are no patterns to record")
    if not 0 <= series < 2**63:
        raise ValueError(f"series must be from 0 to 2**63 - 1, not {series}")
    with _sole_writer(path):
        new = not os.path.lexists(path)
        if new:
            _create(backend, patterns, path, series)
        elif not resume:
            raise ValueError(f"{path} exists and is never overwritten: choose another name, or resume it")
        with Recording(path) as recording:
            damaged = recording.damaged()
            if not new:
                if (
                    patterns.shape[0] != recording.planned
                    or _patterns_crc32(backend, patterns) != recording.patterns_crc32
                ):
                    raise ValueError(f"cannot resume {path}: it was started with other patterns")
                check_same_bench(backend, recording, damaged)
            wanted = [*runs(damaged), range(recording.count, recording.planned)]
            writer = _Writer(recording)
        try:
            writer.fill(backend, patterns, wanted, progress or (lambda count: None))
        except ValueError:
            if new and not writer.count:  # refused at the first frame: leave the name free
                path.unlink()
            raise
    return sum(map(len, wanted))


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")
    real = path.resolve()
    try:
        with filelock.FileLock(real.with_name(f".{real.name}.lock"), blocking=False):
            yield
    except filelock.Timeout:
        raise ValueError(f"{path} is being written by another run") from None


def _stored_patterns(backend: Backend, patterns: Rows) -> Iterator[tuple[slice, Array]]:
    for rows in row_blocks(patterns):
        yield rows, checked_patterns(patterns[rows], backend.input_shape, backend.modulation)


def _patterns_crc32(backend: Backend, patterns: Rows) -> int:
    return functools.reduce(lambda crc, block: zlib.crc32(block[1].data, crc), _stored_patterns(backend, patterns), 0)


def _create(backend: Backend, patterns: Rows, path: Path, series: int) -> None:
    n, about = patterns.shape[0], describe(backend)
    layout = {
        "count": ((), "<i8"),
        "patterns": ((n, *about.input_shape), "u1" if about.modulation == "binary" else "<f4"),
        "timestamps": ((n,), "<f8"),
        "crc32": ((n,), "<u4"),
        "frames": ((n, *about.frame_shape), np.dtype(about.dtype).newbyteorder("<").str),
    }
    needed = 2**20 + sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values())
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise ValueError(f"{path} needs {needed / 1e6:,.0f} MB, but the disk has {free / 1e6:,.0f} MB free")
    crc32 = _patterns_crc32(backend, patterns)  # which also refuses bad patterns before any is shown
    exposure_s = exposure_for(backend, patterns)
    if adjustable(backend):
        backend.exposure_s = exposure_s
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.unlink(missing_ok=True)
        attributes = _attributes(backend) | {"series": series, "patterns_crc32": crc32}
        offset = _lay_out(draft, layout, attributes)
        with draft.open("r+b") as file:
            if hasattr(os, "posix_fallocate"):  # elsewhere, giving a file its length reserves the space
                os.posix_fallocate(file.fileno(), 0, draft.stat().st_size)
            file.seek(offset)
            file.writelines(block.data for _, block in _stored_patterns(backend, patterns))
            file.flush()
            os.fsync(file.fileno())
        _publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _attributes(backend: Backend) -> dict[str, Any]:
    about = dataclasses.asdict(describe(backend))
    texts = {"setup": about.pop("setup"), "backend": about, "versions": versions()}
    return {"format_version": FORMAT_VERSION} | {name: json.dumps(value) for name, value in texts.items()}


def _lay_out(draft: Path, layout: dict[str, Any], attributes: dict[str, Any]) -> int:
    """Make the file with every dataset in place but unwritten, and say where the patterns go."""
    with h5py.File(draft, "x") as file:
        file.attrs.update(attributes)
        for name, (shape, kind) in layout.items():
            early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            early.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            h5py.h5d.create(file.id, name.encode(), h5py.h5t.py_create(np.dtype(kind)), _space(shape), early)
        file["count"][()] = 0
        return int(file["patterns"].id.get_offset())


def _space(shape: tuple[int, ...]) -> Any:
    return h5py.h5s.create_simple(shape) if shape else h5py.h5s.create(h5py.h5s.SCALAR)


def _publish(draft: Path, path: Path) -> None:
    try:
        path.hardlink_to(draft)  # unlike a rename, this never replaces a file
    except OSError:  # the name has just been taken, or the file system has no links, as on FAT
        if os.path.lexists(path):
            raise ValueError(f"{path} exists and is never overwritten") from None
        draft.rename(path)


class _Writer:
    """Puts frames into a file that is laid out already."""

    def __init__(self, recording: Recording) -> None:
        self.count, self._path, self._series = recording.count, recording.path, recording.series
        self._offsets, self._dtype = (recording.offsets(), np.dtype(recording.description.dtype).newbyteorder("<"))

    def fill(self, backend: Backend, patterns: Rows, wanted: list[range], progress: Callable[[int], None]) -> None:
        with self._path.open("r+b") as self._file:
            synced = time.monotonic()
            progress(self.count)
            for rows in filter(None, wanted):
                row, head = rows.start, LazyRows((rows.stop, *patterns.shape[1:]), lambda a, b: patterns[a:b])
                for block in stream(backend, head, row, self._series):
                    if row + len(block.frames) > rows.stop or block.frames.shape[1:] != tuple(backend.frame_shape):
                        raise DeviceError(f"the backend gave frames of shape {block.frames.shape} at frame {row}")
                    row = self._write(row, block)
                    progress(self.count)
                    if time.monotonic() - synced > _SYNC_EVERY_S:
                        os.fsync(self._file.fileno())
                        synced = time.monotonic()
                if row < rows.stop:
                    raise DeviceError(f"the backend stopped after {row} of {rows.stop} frames")
            os.fsync(self._file.fileno())

    def _write(self, row: int, block: Block) -> int:
        frames = as_stored(block.frames, self._dtype)
        self._put("frames", row, frames)
        self._put("timestamps", row, np.ascontiguousarray(block.timestamps, "<f8"))
        self._put("crc32", row, checksums(frames).astype("<u4", copy=False))
        self.count = max(self.count, row + len(frames))
        self._put("count", 0, np.array([self.count], "<i8"))
        return row + len(frames)

    def _put(self, name: str, row: int, values: Array) -> None:
        self._file.seek(self._offsets[name] + row * (values.nbytes // len(values)))
        self._file.write(values.data)
        self._file.flush()
