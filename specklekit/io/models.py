"""Models on disk: one HDF5 file of arrays and JSON. The format is in docs/data.md."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from devices.storage import as_attribute, create_hdf5, new_file, versions
from optics.description import read_description
from optics.layers.encoding import Centred, Scaled, ValueCode
from optics.layers.table_code import TableCode
from optics.layers.window_code import WindowCode
from optics.witness import Witness
from readout.model import LinearModel
from specklekit.io.stored import stored_result
from specklekit.learning.model.model import LearntNoise, Model
from specklekit.learning.model.optics import Stage
from specklekit.learning.model.tabular import Columns, InputRange

FORMAT_VERSION = 2

_ENCODINGS = Centred, Scaled, TableCode, ValueCode, WindowCode
_PARTS: dict[str, type] = {kind.__name__: kind for kind in (*_ENCODINGS, Columns, InputRange, LinearModel, Witness)}
"""The only classes that a file can name."""


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model to a new HDF5 file, which appears whole or not at all.

    Parameters
    ----------
    model
        From `fit_model`.
    path
        A name that is free. No file is ever overwritten.
    """
    with new_file(Path(path)) as draft, create_hdf5(draft) as file:
        write_model(file, model)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model of any format version. No code in the file is run, and no device is opened.

    Parameters
    ----------
    path
        A file that `save_model` or ``specklekit fit`` wrote.

    Returns
    -------
    Model

    Examples
    --------
    >>> import specklekit as sk
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> sk.save_model(sk.fit_model(X, y), "iris.h5")
    >>> sk.load_model("iris.h5").predict(X[:2]).tolist()
    [0, 0]
    """
    with stored_result(Path(path), "model", FORMAT_VERSION) as file:
        return read_model(file)


def write_model(file: Any, model: Model) -> None:
    """Into an open HDF5 file, which may hold more."""
    file.attrs.update(format_version=FORMAT_VERSION, model=as_attribute(_about(model)))
    parts: dict[str, Any] = {
        "readout": model.readout,
        "witness": model.witness,
        "table": model.table,
        "input_range": model.input_range,
    }
    parts |= {f"encoding{number}": stage.code for number, stage in enumerate(model.stages)}
    for name, part in parts.items():
        if part is not None:
            write_part(file.create_group(name), part)


def read_model(file: Any) -> Model:
    """What `write_model` put into an open HDF5 file."""
    about = json.loads(file.attrs["model"])
    parts = {name: read_part(group, _PARTS) for name, group in file.items() if "part" in group.attrs}
    stages = [
        Stage(parts[f"encoding{number}"], stage["exposure_s"], stage["root"], read_description(stage["bench"]))
        for number, stage in enumerate(about["stages"])
    ]
    if file.attrs["format_version"] == 1 and stages:
        parts["input_range"] = _format1_range(parts["encoding0"])
    noise = about.get("learnt_noise")
    return Model(
        stages=stages,
        bench=None if about["bench"] is None else read_description(about["bench"]),
        witness=parts.get("witness"),
        readout=parts["readout"],
        classes=None if about["classes"] is None else np.array(about["classes"]),
        columns=about["columns"],
        target_column=about["target_column"],
        facts=about["facts"],
        table=parts.get("table"),
        input_range=parts.get("input_range"),
        learnt_noise=LearntNoise(*noise) if noise else None,
    )


def _about(model: Model) -> dict[str, Any]:
    """All that is not an array."""
    stages = [
        {"exposure_s": stage.exposure_s, "root": stage.root, "bench": dataclasses.asdict(stage.bench)}
        for stage in model.stages
    ]
    return {
        "stages": stages,
        "bench": None if model.bench is None else dataclasses.asdict(model.bench),
        "facts": model.facts,
        "versions": versions(),
        "classes": None if model.classes is None else model.classes.tolist(),
        "columns": model.columns,
        "target_column": model.target_column,
        "learnt_noise": model.learnt_noise,
    }


def write_part(group: Any, part: Any) -> None:
    """A dataclass, with its arrays as datasets and its other fields as JSON."""
    fields = {}
    for name, value in dataclasses.asdict(part).items():
        if isinstance(value, np.ndarray):
            group.create_dataset(name, data=value, fletcher32=value.size > 0)
        else:
            fields[name] = value
    group.attrs.update(part=np.bytes_(type(part).__name__), fields=as_attribute(fields))


def read_part(group: Any, kinds: Mapping[str, type]) -> Any:
    """What `write_part` wrote, if it is one of these ``kinds``."""
    kind = kinds[group.attrs["part"].decode()]
    arrays = {name: dataset[()] for name, dataset in group.items()}
    return kind(**json.loads(group.attrs["fields"]), **arrays)


def _format1_range(code: ValueCode) -> InputRange:
    """Format 1 kept the range only in the encoding. Where that has thresholds, they and the span bound the range."""
    first_segments = np.flatnonzero(np.diff(code.columns, prepend=-1))
    span = code.span[first_segments]
    lowest = np.minimum.reduceat(code.low, first_segments)
    highest = np.maximum.reduceat(code.low, first_segments)
    has_thresholds = code.kind in ("threshold", "thermometer")
    return InputRange(highest - span if has_thresholds else lowest, lowest + span)
