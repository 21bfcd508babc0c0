"""Models on disk: one HDF5 file of arrays and JSON. The format is in docs/data.md."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from devices.storage import as_attribute, create_hdf5, new_file, versions
from optics.description import read_description
from optics.layers.encoding import Scaled, ValueCode
from optics.witness import Witness
from readout.model import LinearModel
from specklekit.io.files import stored_result
from specklekit.learning.model import Model, Stage

FORMAT_VERSION = 1
_PARTS: dict[str, Any] = {kind.__name__: kind for kind in (LinearModel, Scaled, ValueCode, Witness)}


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a new file, which appears whole or not at all."""
    stages = [{"exposure_s": s.exposure_s, "root": s.root, "bench": dataclasses.asdict(s.bench)} for s in model.stages]
    about = {"stages": stages, "bench": dataclasses.asdict(model.bench), "facts": model.facts, "versions": versions()}
    classes = None if model.classes is None else model.classes.tolist()
    labels = {"classes": classes, "columns": model.columns, "target_column": model.target_column}
    parts = {"readout": model.readout, "witness": model.witness}
    with new_file(Path(path)) as draft, create_hdf5(draft) as file:
        file.attrs.update(format_version=FORMAT_VERSION, model=as_attribute(about | labels))
        for name, part in (parts | {f"encoding{n}": stage.code for n, stage in enumerate(model.stages)}).items():
            if part is not None:
                group, fields = file.create_group(name), dataclasses.asdict(part)
                for key in [key for key, value in fields.items() if isinstance(value, np.ndarray)]:
                    group.create_dataset(key, data=fields.pop(key), fletcher32=True)
                group.attrs.update(part=np.bytes_(type(part).__name__), fields=as_attribute(fields))


def load_model(path: str | os.PathLike[str]) -> Model:
    with stored_result(Path(path), "model", FORMAT_VERSION) as file:
        about, bench = json.loads(file.attrs["model"]), read_description
        parts = {
            name: _PARTS[group.attrs["part"].decode()](
                **json.loads(group.attrs["fields"]), **{k: v[()] for k, v in group.items()}
            )
            for name, group in file.items()
        }
        stages = [
            Stage(parts[f"encoding{n}"], stage["exposure_s"], stage["root"], bench(stage["bench"]))
            for n, stage in enumerate(about["stages"])
        ]
        classes = None if about["classes"] is None else np.array(about["classes"])
        labels = classes, about["columns"], about["target_column"], about["facts"]
        return Model(stages, bench(about["bench"]), parts.get("witness"), parts["readout"], *labels)
