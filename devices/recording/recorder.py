"""Showing patterns, and storing their frames."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np

from devices.errors import DeviceError
from devices.recording.filling import Run
from devices.recording.layout import Header, lay_out, patterns_crc32, require_room
from devices.recording.probes import Schedule, probe_pattern, shuffled_order, usual_interval
from devices.recording.reader import Recording
from devices.recording.resuming import check_same_run, places_to_resume
from devices.storage import clear_dead_drafts, new_file, require_folder_of
from optics.backend import Backend
from optics.bench import Bench
from optics.exposure import LEAD_IN, exposure_for
from optics.rows import Rows, as_rows
from optics.validation import check_pattern_shape

_SERIES_BITS = 48  # too many for two recordings to meet, and few enough for JSON readers to keep exact


@dataclass(frozen=True)
class _Options:
    """As `record` explains them."""

    series: int | None
    shuffle: bool
    guard: bool
    probe_every: int | None


def record(
    backend: Backend,
    patterns: Rows,
    path: str | os.PathLike[str],
    *,
    resume: bool = False,
    series: int | None = None,
    shuffle: bool = False,
    guard: bool = True,
    probe_every: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> int:
    """Show every pattern, and store its frame in a new HDF5 file.

    Parameters
    ----------
    backend
        Any `Backend`. One with no exposure yet gets one here, which it keeps.
    patterns
        (n, *input_shape): an array, or anything with a shape and row slices.
    path
        The new file. An existing one is never overwritten.
    resume
        Complete the file if it exists: expose the frames that it lacks, and any that are damaged.
    series
        Selects the simulator's noise and the shuffled order. None draws a new one, which the file stores.
    shuffle
        Expose the patterns in a random order, so that drift cannot follow their labels. They are stored in yours.
    guard
        Take dark, frozen or torn frames again, and stop with a `DeviceError` if the light or the medium is gone.
        False stores whatever comes, to record darkness or drift on purpose.
    probe_every
        Frames between probes, which tell when the medium moved. 0 is none. None is 500, where a medium can move.
    progress
        Called with the number of frames that are in the file and would survive a kill. It falls if the guard
        finds that the last of them were spoiled.

    Returns
    -------
    int
        The number of frames that this call exposed.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> backend = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [8, 16]}})
    >>> sk.record(backend, np.random.default_rng(0).random((100, 6, 9)) < 0.5, "hundred.h5", shuffle=True)
    100
    """
    bench = Bench.of(backend)
    path = Path(path)
    patterns = as_rows(patterns)
    options = _Options(series, shuffle, guard, probe_every)
    _check_arguments(bench, patterns, options)
    progress = progress or (lambda count: None)
    with _sole_writer(path):
        if not os.path.lexists(path):
            return _begin(bench, patterns, path, options, progress)
        if not resume:
            raise ValueError(f"{path} exists and is never overwritten: choose another name, or resume it")
        return _resume(bench, patterns, path, options, progress)


def _begin(bench: Bench, patterns: Rows, path: Path, options: _Options, progress: Callable[[int], None]) -> int:
    lacked_exposure = _lacks_exposure(bench)
    _create(bench, patterns, path, options)
    try:
        with Recording(path) as recording:
            Run(bench, patterns, recording, [range(recording.planned)], options.guard).complete(progress)
    except ValueError:
        if _is_empty(path):  # refused at the first frame: leave the name free
            path.unlink()
        raise
    except DeviceError:
        if lacked_exposure and _is_empty(path):  # the exposure may have been chosen in the dark
            bench.keep_exposure(None)
        raise
    return recording.planned


def _resume(bench: Bench, patterns: Rows, path: Path, options: _Options, progress: Callable[[int], None]) -> int:
    with Recording(path) as recording:
        check_same_run(recording, patterns, options.series, options.shuffle)
        guard = options.guard and not recording.on_purpose and bench.recording is None
        if recording.exposed or not _lacks_exposure(bench):
            wanted = places_to_resume(bench, recording, guard)
            Run(bench, patterns, recording, wanted, guard).complete(progress)
            return sum(map(len, wanted))
    # It has no frame to lose, and its exposure may have been chosen in the dark. So it begins again.
    path.unlink()
    stored = _Options(recording.series, recording.shuffled, guard, recording.schedule.interval)
    return _begin(bench, patterns, path, stored, progress)


def _check_arguments(bench: Bench, patterns: Rows, options: _Options) -> None:
    check_pattern_shape(patterns.shape, bench.input_shape)
    if not patterns.shape[0]:
        raise ValueError("there are no patterns to record")
    if options.series is not None and not 0 <= options.series < 2**63:
        raise ValueError(f"series must be from 0 to 2**63 - 1, not {options.series}")
    if options.probe_every is not None and options.probe_every < 0:
        raise ValueError(f"probe_every must be 0 or more, not {options.probe_every}")
    if options.shuffle and bench.recording is not None:
        raise ValueError(f"the frames of {bench.recording.path} are exposed already: only a live bench can shuffle")


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    clear_dead_drafts(path.parent)  # also where the run is only resumed
    require_folder_of(path)
    real = path.resolve()
    lock = real.with_name(f".{real.name}.lock")
    try:
        held = filelock.FileLock(lock, blocking=False).acquire()
    except filelock.Timeout:
        raise ValueError(f"{path} is being written by another run") from None
    try:
        with held:
            yield
    finally:
        if not real.exists():
            lock.unlink(missing_ok=True)


def _create(bench: Bench, patterns: Rows, path: Path, options: _Options) -> None:
    frames = patterns.shape[0]
    about = bench.describe()
    interval = usual_interval(bench, frames) if options.probe_every is None else min(options.probe_every, frames)
    require_room(path, about, Schedule(frames, interval))
    crc32 = patterns_crc32(patterns, about)  # which also refuses bad patterns before any is shown

    if _lacks_exposure(bench):
        bench.keep_exposure(exposure_for(bench, patterns))
        if about.medium is None:  # a camera applies it late, and the guard goes by the very first frames
            bench.acquire(np.stack([probe_pattern(patterns)] * LEAD_IN))
    series = secrets.randbits(_SERIES_BITS) if options.series is None else options.series
    schedule = Schedule(frames, interval, shuffled_order(frames, series) if options.shuffle else None)
    with new_file(path) as draft:
        lay_out(draft, Header(bench.describe(), schedule, series, crc32, on_purpose=not options.guard), patterns)


def _lacks_exposure(bench: Bench) -> bool:
    return bench.adjustable and bench.exposure_s is None


def _is_empty(path: Path) -> bool:
    with Recording(path) as recording:
        return not recording.exposed
