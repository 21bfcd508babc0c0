"""Writing a recording that a kill cannot spoil.

HDF5 is not safe against a crash, so it only lays the file out, whole and under another name. After that its
structure never changes: pixels, their checksums and last the count go in as plain writes at known offsets.
"""

import dataclasses
import functools
import json
import math
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import h5py
import numpy as np

from devices.recording.probes import Schedule, usual_interval
from devices.recording.reader import FORMAT_VERSION, Recording, row_blocks, runs
from devices.recording.sameness import check_same_bench
from devices.recording.writer import Writer
from devices.storage import as_attribute, create_hdf5, new_file, versions
from optics.backend import Backend
from optics.bench import describe
from optics.exposure import exposure_for
from optics.rows import Array, Rows, as_rows
from optics.transitional import adjustable
from optics.validation import check_pattern_shape, checked_patterns


def record(
    backend: Backend,
    patterns: Rows,
    path: str | os.PathLike[str],
    *,
    resume: bool = False,
    series: int = 0,
    probe_every: int | None = None,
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
    probe_every
        Frames between probes, which tell when the medium moved. 0 is none. None is 500, where a medium can move.
    progress
        Called with the number of frames that are in the file and would survive a kill.
    """
    path, patterns = Path(path), as_rows(patterns)
    check_pattern_shape(patterns.shape, backend.input_shape)
    if not patterns.shape[0]:
        raise ValueError("there are no patterns to record")
    if not 0 <= series < 2**63:
        raise ValueError(f"series must be from 0 to 2**63 - 1, not {series}")
    if probe_every is not None and probe_every < 0:
        raise ValueError(f"probe_every must be 0 or more, not {probe_every}")
    with _sole_writer(path):
        new = not os.path.lexists(path)
        if new:
            _create(backend, patterns, path, series, probe_every)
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
            writer = Writer(recording)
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


def _create(backend: Backend, patterns: Rows, path: Path, series: int, probe_every: int | None) -> None:
    n, about = patterns.shape[0], describe(backend)
    interval = usual_interval(backend, n) if probe_every is None else min(probe_every, n)
    counts = np.dtype(about.dtype).newbyteorder("<").str
    layout = {
        "count": ((), "<i8"),
        "patterns": ((n, *about.input_shape), "u1" if about.modulation == "binary" else "<f4"),
        "timestamps": ((n,), "<f8"),
        "crc32": ((n,), "<u4"),
        "frames": ((n, *about.frame_shape), counts),
        "probes": ((2 * len(Schedule(n, interval).probed), *about.frame_shape), counts),
    }
    needed = 2**20 + sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values())
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise ValueError(f"{path} needs {needed / 1e6:,.0f} MB, but the disk has {free / 1e6:,.0f} MB free")
    crc32 = _patterns_crc32(backend, patterns)  # which also refuses bad patterns before any is shown
    exposure_s = exposure_for(backend, patterns)
    if adjustable(backend):
        backend.exposure_s = exposure_s
    with new_file(path, "recorder") as draft:
        attributes = _attributes(backend) | {"series": series, "patterns_crc32": crc32, "probe_every": interval}
        offset = _lay_out(draft, layout, attributes)
        with draft.open("r+b") as file:
            if hasattr(os, "posix_fallocate"):  # elsewhere, giving a file its length reserves the space
                os.posix_fallocate(file.fileno(), 0, draft.stat().st_size)
            file.seek(offset)
            file.writelines(block.data for _, block in _stored_patterns(backend, patterns))
            file.flush()
            os.fsync(file.fileno())


def _attributes(backend: Backend) -> dict[str, Any]:
    about = describe(backend)
    checked = {"backend": as_attribute(dataclasses.asdict(about)), "versions": as_attribute(versions())}
    return {"format_version": FORMAT_VERSION, "setup": json.dumps(about.setup)} | checked


def _lay_out(draft: Path, layout: dict[str, Any], attributes: dict[str, Any]) -> int:
    """Make the file with every dataset in place but unwritten, and say where the patterns go."""
    with create_hdf5(draft) as file:
        file.attrs.update(attributes)
        for name, (shape, kind) in layout.items():
            early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            early.set_obj_track_times(False)  # so that one seed gives one file, to the byte
            early.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            h5py.h5d.create(file.id, name.encode(), h5py.h5t.py_create(np.dtype(kind)), _space(shape), early)
        file["count"][()] = 0
        return int(file["patterns"].id.get_offset())


def _space(shape: tuple[int, ...]) -> Any:
    return h5py.h5s.create_simple(shape) if shape else h5py.h5s.create(h5py.h5s.SCALAR)
