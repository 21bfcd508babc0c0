"""Calibrations on disk: one HDF5 file each, apart from raw frames, with the settings that they hold for."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from calibration.report import Report
from devices.storage import as_attribute, create_hdf5, new_file, versions
from optics.backend import Backend
from optics.bench import describe
from optics.description import difference, read_description
from specklekit.checks import each_check
from specklekit.io.files import stored_result

FORMAT_VERSION = 1


def save_calibration(report: Report, path: str | os.PathLike[str], backend: Backend | None = None) -> None:
    """Write a new file. With the ``backend`` that was measured, the file knows what it holds for."""
    with new_file(Path(path)) as draft, create_hdf5(draft) as file:
        for name, values in report.arrays().items():
            file.create_dataset(name, data=values, fletcher32=values.size > 0)
        about = dataclasses.asdict(describe(backend)) if backend else None
        texts = {"summary": report.summary(), "backend": about, "versions": versions()}
        file.attrs.update({name: as_attribute(value) for name, value in texts.items()})
        file.attrs.update(calibration=np.bytes_(type(report).__name__), format_version=FORMAT_VERSION)


def load_calibration(path: str | os.PathLike[str], backend: Backend | None = None) -> Any:
    """Read a calibration. With a ``backend``, refuse one that was made with other settings."""
    with stored_result(Path(path), "calibration", FORMAT_VERSION) as file:
        kind: Any = {check.report.__name__: check.report for check in each_check()}[file.attrs["calibration"].decode()]
        summary, about = json.loads(file.attrs["summary"]), json.loads(file.attrs["backend"])
        values = {key: tuple(value) if isinstance(value, list) else value for key, value in summary.items()}
        values |= {name: item[()] for name, item in file.items()}
        report = kind(**{field.name: values[field.name] for field in dataclasses.fields(kind) if field.name in values})
        stored = read_description(about) if about else None
    if backend and not stored:
        raise ValueError(f"{path} does not say which bench it was made on")
    if backend and stored and (change := difference(stored, describe(backend))):
        raise ValueError(f"{path} does not hold for this bench: {change}")
    return report
