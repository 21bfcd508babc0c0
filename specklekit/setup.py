"""Set-up files, and opening the backend that one describes."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import h5py
from pydantic import Field, ValidationError, field_validator

from devices.replay import Replay
from optics.backend import OpenBackend
from optics.detector import Detector, IdealCamera
from optics.medium import Medium
from optics.modulator import Modulator
from optics.settings import Settings
from optics.simulator import Simulator

Source = str | os.PathLike[str] | Mapping[str, Any]

MAX_SETUP_BYTES = 2**20


class Setup(Settings):
    """A whole bench. The keys are listed in docs/setup.md."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    slm: Modulator
    medium: Medium = Medium()
    camera: Annotated[Detector | IdealCamera, Field(discriminator="driver")]

    @field_validator("camera", mode="before")
    @classmethod
    def _default_driver(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        if section.get("driver") == "ideal":  # so that one changed line takes the noise out of a set-up
            unused = Detector.model_fields.keys() - IdealCamera.model_fields.keys()
            return {key: value for key, value in section.items() if key not in unused}
        return {"driver": "simulated"} | section


def load_setup(source: Source) -> Setup:
    """Read a TOML file, or the same content as a dict."""
    name = "set-up" if isinstance(source, Mapping) else os.fspath(source)
    try:
        return Setup.model_validate(dict(source) if isinstance(source, Mapping) else _read_toml(Path(source)))
    except ValidationError as error:
        raise ValueError(f"{name}: {_explain(error)}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_SETUP_BYTES:
        raise ValueError(f"{path} is neither a recording nor a set-up file, which is at most 1 MB of TOML")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is neither a recording nor a set-up file in UTF-8 TOML: {error}") from None


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    names = [part for part in first["loc"] if isinstance(part, str)]
    tagged = names and Setup.model_fields.get(names[0], Field()).discriminator
    where = ".".join(names[:1] + names[2:] if tagged else names)  # a union's tag stands second
    if where.endswith("shape") and first["type"] in ("missing", "too_long", "tuple_type"):
        return f"{where} must be given as [rows, columns]"
    if first["type"] == "missing":
        return f"{where} is missing"
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] == "union_tag_invalid":
        context = first["ctx"]
        message = f"{context['discriminator']} must be one of {context['expected_tags']}, not {context['tag']!r}"
    elif first["type"] != "value_error":
        message = f"{message[0].lower()}{message[1:]}, not {first['input']!r:.60}"
    return f"{where}: {message}" if where else message


def open_backend(source: Source, *, seed: int | None = None) -> OpenBackend:
    """Open a set-up file, the same content as a dict, or a recording. Use the result in a ``with`` block.

    ``seed`` takes the place of the set-up's own.
    """
    if not isinstance(source, Mapping):
        if not Path(source).is_file():
            raise ValueError(f"{source}: no such set-up file or recording")
        if h5py.is_hdf5(source):
            if seed is not None:
                raise ValueError(f"{source} is a recording, so its seed cannot be changed")
            return Replay(source)
    setup = load_setup(source)
    if seed is not None:
        setup = load_setup(dict(setup) | {"seed": seed})
    return Simulator(setup.slm, setup.medium, setup.camera, setup.seed)
