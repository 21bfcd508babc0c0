"""Forecasters on disk: one HDF5 file of arrays and JSON. The format is in docs/forecasting.md."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from devices.storage import as_attribute, create_hdf5, new_file, versions
from optics.description import read_description
from optics.layers.projection import ProjectionCode
from optics.witness import Witness
from readout.model import LinearModel
from specklekit.io.models import read_part, write_part
from specklekit.io.stored import stored_result
from specklekit.learning.forecasting.forecaster import Forecaster, ForecastReport, Seen
from specklekit.learning.forecasting.windows import Windows
from specklekit.learning.model.optics import Stage
from specklekit.learning.model.tabular import InputRange

FORMAT_VERSION = 2

_PARTS: dict[str, type] = {
    kind.__name__: kind for kind in (InputRange, LinearModel, ProjectionCode, Seen, Windows, Witness)
}
"""The only classes that a file can name."""


def save_forecaster(forecaster: Forecaster, path: str | os.PathLike[str]) -> None:
    """Write a forecaster to a new HDF5 file, which appears whole or not at all.

    Parameters
    ----------
    forecaster
        From `fit_forecaster`.
    path
        A name that is free. No file is ever overwritten.
    """
    about: dict[str, Any] = {
        "report": dataclasses.asdict(forecaster.report),
        "allow_clipping": forecaster.allow_clipping,
        "stage": None,
        "versions": versions(),
    }
    parts: dict[str, object] = {
        "windows": forecaster.windows,
        "readout": forecaster.readout,
        "seen": forecaster.seen,
        "input_range": forecaster.input_range,
        "witness": forecaster.witness,
    }
    if stage := forecaster.stage:
        about["stage"] = {"exposure_s": stage.exposure_s, "root": stage.root, "bench": dataclasses.asdict(stage.bench)}
        parts["encoding"] = stage.code
    with new_file(Path(path)) as draft, create_hdf5(draft) as file:
        file.attrs.update(format_version=FORMAT_VERSION, forecaster=as_attribute(about))
        for name, part in parts.items():
            if part is not None:
                write_part(file.create_group(name), part)


def load_forecaster(path: str | os.PathLike[str]) -> Forecaster:
    """Read a forecaster. No code in the file is run, and no device is opened.

    Parameters
    ----------
    path
        A file that `save_forecaster` or ``specklekit forecast --save`` wrote.

    Returns
    -------
    Forecaster
    """
    with stored_result(Path(path), "forecaster", FORMAT_VERSION) as file:
        about = json.loads(file.attrs["forecaster"])
        parts = {name: read_part(group, _PARTS) for name, group in file.items()}
        stage = None
        if layer := about["stage"]:
            stage = Stage(parts["encoding"], layer["exposure_s"], layer["root"], read_description(layer["bench"]))
        return Forecaster(
            report=TypeAdapter(ForecastReport).validate_python(about["report"]),
            windows=parts["windows"],
            stage=stage,
            witness=parts.get("witness"),
            readout=parts["readout"],
            seen=parts["seen"],
            input_range=parts["input_range"],
            allow_clipping=about["allow_clipping"],
        )
