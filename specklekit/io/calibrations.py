"""Calibrations on disk: one HDF5 file each, apart from raw frames, with the bench that they hold for."""

import dataclasses
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np

from calibration.report import Report
from devices.storage import as_attribute, create_hdf5, new_file, versions
from optics.backend import Backend
from optics.bench import Bench
from optics.capability import offered
from optics.description import Description, difference, read_description
from optics.exposure import LEAD_IN, exposure_for
from optics.patterns import random_patterns
from optics.rows import Array
from optics.witness import Witness
from specklekit.checks import check_of, each_check
from specklekit.checks.record import Check
from specklekit.io.stored import stored_result

FORMAT_VERSION = 2

_WITNESS_PATTERNS = 16


class _Predicting(Protocol):
    """A result that can say what frames its medium gave, as a matrix can."""

    exposure_s: float | None

    def predict(self, patterns: Array, /) -> Array: ...


@dataclass(frozen=True)
class _Testimony:
    witness: Witness
    exposure_s: float | None


def save_calibration(report: Report, path: str | os.PathLike[str], backend: Backend | None = None) -> None:
    """Write the result of a check to a new HDF5 file.

    Parameters
    ----------
    report
        What a check returned.
    path
        The file. One that exists is never overwritten.
    backend
        The one that was measured. With it, the file knows which bench it holds for. If the result depends on a
        physical medium, 16 more frames are taken and stored, by which that medium is known again.
    """
    check = check_of(report)
    bench = None if backend is None else Bench.of(backend)
    about = bench.describe() if bench else None
    summary = report.summary()
    try:
        attributes = {"summary": as_attribute(_finite(summary))}
    except TypeError as error:
        raise ValueError(f"the result of the check {check.name!r} cannot be stored: {error}") from error
    attributes["backend"] = as_attribute(about and dataclasses.asdict(about))
    attributes["versions"] = as_attribute(versions())
    attributes["check"] = np.bytes_(check.name.lower())
    attributes["calibration"] = np.bytes_(type(report).__name__.encode())

    with new_file(Path(path)) as draft, create_hdf5(draft) as file:
        file.attrs.update(attributes, format_version=FORMAT_VERSION)
        _write_arrays(file, report.arrays())
        if bench and about and _needs_witness(check, about):
            testimony = _take_testimony(bench)
            group = file.create_group("witness")
            group.attrs["exposure_s"] = as_attribute(testimony.exposure_s)
            _write_arrays(group, {"shown": testimony.witness.patterns, "seen": testimony.witness.frames})


def load_calibration(path: str | os.PathLike[str], backend: Backend | None = None) -> Any:
    """Read what `save_calibration` or ``specklekit calibrate`` wrote.

    Parameters
    ----------
    path
        The file.
    backend
        The bench that the result is wanted for. The result is refused if a setting that it depends on has changed, or
        if it depends on a physical medium that has been replaced. Telling that takes 32 frames.

    Returns
    -------
    Report
        Of the class that the check returned.

    Examples
    --------
    >>> import specklekit as sk
    >>> backend = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [32, 32]}})
    >>> sk.save_calibration(sk.measure_speckle(backend), "speckle.h5", backend)
    >>> sk.load_calibration("speckle.h5", backend).passed
    True
    """
    with stored_result(Path(path), "calibration", FORMAT_VERSION) as file:
        check = _check_for(file)
        report = _read_report(file, check)
        about = json.loads(file.attrs["backend"])
        stored = read_description(about) if about else None
        testimony = _read_testimony(file["witness"], stored) if stored and "witness" in file else None
    if backend is None:
        return report
    if stored is None:
        raise ValueError(f"{path} does not say which bench it was made on")
    bench = Bench.of(backend)
    bench.adopt(stored)
    change = _changed_setting(check, stored, bench.describe())
    if change is None and _needs_witness(check, stored):
        change = _changed_medium(testimony or _predicted_testimony(report, bench), bench)
    if change:
        raise ValueError(f"{path} does not hold for this bench: {change}")
    return report


def _finite(value: Any) -> Any:
    """With None for NaN and infinity, which format 1 used for a figure that was not measured; and lists as tuples."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(_finite(item) for item in value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_arrays(group: Any, arrays: dict[str, Array]) -> None:
    for name, values in arrays.items():
        if values.dtype.kind not in "buifc":
            raise ValueError(f"{name} cannot be stored: an array must hold numbers, and not {values.dtype}")
        group.create_dataset(name, data=values, fletcher32=values.size > 0 and values.ndim > 0)


def _check_for(file: Any) -> Check[Any]:
    """Among those that are registered. A file never names code to import."""
    kind = file.attrs["calibration"].decode()
    name = file.attrs["check"].decode() if "check" in file.attrs else None  # format 1 has only the kind
    for check in each_check():
        if check.report.__name__ == kind and name in (None, check.name.lower()):
            return check
    raise ValueError(f"it comes from the check {name or kind!r}; load the plug-in that has it first")


def _read_report(file: Any, check: Check[Any]) -> Report:
    values = _finite(json.loads(file.attrs["summary"]))
    values |= {name: np.asarray(item[()]) for name, item in file.items() if isinstance(item, h5py.Dataset)}
    names = [field.name for field in dataclasses.fields(check.report) if field.init and field.name in values]
    report: Report = check.report(**{name: values[name] for name in names})
    return report


def _changed_setting(check: Check[Any], stored: Description, present: Description) -> str | None:
    def narrowed(about: Description) -> Description:
        physics = {key: value for key, value in about.physics.items() if key.startswith(check.simulated_keys)}
        return dataclasses.replace(about, physics=physics)

    return difference(narrowed(stored), narrowed(present), check.depends_on)


def _needs_witness(check: Check[Any], about: Description) -> bool:
    return "medium" in check.depends_on and about.medium is None


def _take_testimony(bench: Bench) -> _Testimony:
    if bench.recording:
        return _Testimony(Witness.of_recording(bench.recording), bench.recording.description.exposure_s)
    patterns = random_patterns(bench, _WITNESS_PATTERNS)
    exposure_s = exposure_for(bench, patterns, afresh=True)
    return _Testimony(Witness.take(bench, patterns, exposure_s), exposure_s)


def _read_testimony(group: Any, stored: Description) -> _Testimony:
    witness = Witness(group["shown"][()], group["seen"][()], stored.modulation)
    count = len(witness.patterns)
    if (witness.patterns.shape, witness.frames.shape) != ((count, *stored.input_shape), (count, *stored.frame_shape)):
        raise ValueError("its witness frames are damaged")
    return _Testimony(witness, json.loads(group.attrs["exposure_s"]))


def _predicted_testimony(report: Report, bench: Bench) -> _Testimony | None:
    """Format 1 stored no frames, but a matrix that passed tells what they would have been."""
    model = offered(report, _Predicting)
    if model is None or not report.passed:
        return None
    patterns = random_patterns(bench, _WITNESS_PATTERNS)
    frames = model.predict(patterns) + bench.black_level
    return _Testimony(Witness(patterns, frames, bench.modulation), model.exposure_s)


def _changed_medium(testimony: _Testimony | None, bench: Bench) -> str | None:
    if testimony is None:
        return None
    if bench.recording:
        now = Witness.of_recording(bench.recording)
    else:
        exposure_s = testimony.exposure_s if bench.adjustable else None
        bench.acquire(testimony.witness.patterns[:1].repeat(LEAD_IN, axis=0), exposure_s)  # in which it takes hold
        now = testimony.witness.again(bench, exposure_s)
    likeness = testimony.witness.compare(now, bench.black_level)
    if likeness.power < 1 and likeness.power_off_by(0.9):
        return "there is no light to know its medium by; is the laser on?"
    if likeness.medium_below():
        return "the medium has been replaced or has moved, as its frames show; measure it again"
    return None
