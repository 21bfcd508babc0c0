"""Set-up files, and opening the backend that one describes."""

import math
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from devices.drivers.registry import parse_section
from devices.recording.replay import Replay
from devices.rig.rig import Rig
from devices.rig.settings import CameraSettings, SLMSettings
from optics.backend import OpenBackend
from optics.media.grains import LARGEST_GRAIN_PX, SMALLEST_GRAIN_PX
from optics.media.measured import MeasuredSettings
from optics.media.models import MEDIA, medium_settings
from optics.media.settings import MediumSettings
from optics.planning import BenchSettings
from optics.settings import Settings
from optics.simulator.detector import Detector, IdealCamera
from optics.simulator.modulator import Modulator
from optics.simulator.simulator import Simulator
from specklekit.io.kinds import Kind, kind_of, require_kind
from specklekit.io.matrices import read_medium

Source = str | os.PathLike[str] | Mapping[str, Any]

MAX_SETUP_BYTES = 2**20
_MAY_BE_TOML = Kind.SETUP, Kind.SWEEP, Kind.TEXT


class Setup(Settings):
    """A whole bench. The keys are listed in docs/setup.md."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    slm: Modulator | SLMSettings
    bench: BenchSettings | None = None
    medium: SerializeAsAny[MediumSettings] = Field(default={}, validate_default=True)
    camera: Detector | IdealCamera | CameraSettings

    @field_validator("slm", "camera", mode="plain")
    @classmethod
    def _by_driver(cls, section: Any, info: ValidationInfo) -> Settings:
        return parse_section(str(info.field_name), section)

    @field_validator("medium", mode="before")
    @classmethod
    def _by_model(cls, section: Any, info: ValidationInfo) -> MediumSettings:
        if not isinstance(section, Mapping):
            raise ValueError("must be a section, such as [medium]")
        bench = info.data.get("bench")
        slm = info.data.get("slm")
        if bench is None or not isinstance(slm, Modulator):
            return medium_settings(section)
        return medium_settings({**section, **_keys_from(bench, section, math.prod(slm.shape))})


def _keys_from(bench: BenchSettings, medium: Mapping[str, Any], segments: int) -> dict[str, float]:
    """The keys of the medium that a [bench] section stands for."""
    keys = {"flux_e_per_s": bench.flux_e_per_s(segments), "grain_px": bench.grain_px}
    for key in keys:
        if key in medium:
            raise ValueError(f"{key} follows from the [bench] section: give one or the other")
    if not SMALLEST_GRAIN_PX <= bench.grain_px <= LARGEST_GRAIN_PX:
        raise ValueError(
            f"the [bench] section gives grains of {bench.grain_px:.3g} pixels, and those of {SMALLEST_GRAIN_PX} to "
            f"{LARGEST_GRAIN_PX} can be simulated: check that its lengths are in metres, or change iris_m or distance_m"
        )
    if "grain_px" not in MEDIA[str(medium.get("model", "gaussian"))].model_fields:
        raise ValueError(f"the [bench] section sets the grain, and the {medium['model']} model has no grain_px")
    return keys


def read_setup(source: Source, kind: str = "set-up file") -> dict[str, Any]:
    """The content of a TOML file, not yet checked. A path in it counts from the file's own folder."""
    if isinstance(source, Mapping):
        return dict(source)
    path = _as_path(source)
    require_kind(path, *_MAY_BE_TOML, needed=f"a {kind}")
    if path.stat().st_size > MAX_SETUP_BYTES:
        raise ValueError(f"{path} is neither a recording nor a {kind}, which is at most 1 MB of TOML")
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is neither a recording nor a {kind} in UTF-8 TOML: {error}") from None
    medium = content.get("medium")
    if isinstance(medium, dict) and isinstance(medium.get("path"), str) and medium["path"]:
        medium["path"] = str((path.parent / medium["path"]).resolve())
    return content


def parse_setup(content: dict[str, Any], source: Source) -> Setup:
    """Check the content. Errors name the source."""
    return Setup.parse(content, "set-up" if isinstance(source, Mapping) else os.fspath(source))


def without_bench(content: dict[str, Any]) -> dict[str, Any]:
    """The same set-up, with the flux and the grain written out in place of a [bench] section, so that they can vary."""
    if content.get("bench") is None:
        return content
    medium = parse_setup(content, content).medium.model_dump(exclude_unset=True)
    return {key: value for key, value in content.items() if key != "bench"} | {"medium": medium}


def open_backend(source: Source, *, seed: int | None = None) -> OpenBackend:
    """Open a simulator, a physical rig or a recording. Use the result in a ``with`` block.

    Parameters
    ----------
    source
        The path of a set-up file or of a recording, or a set-up's content as a dict. In a dict, a ``driver`` may be
        your own `SLM` or `Camera` object.
    seed
        Takes the place of the set-up's own. A recording's cannot be changed.

    Returns
    -------
    Backend
        Its ``acquire`` turns patterns, (n, *input_shape), into frames, (n, *frame_shape).

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> with sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [32, 64]}}) as backend:
    ...     backend.acquire(np.ones((2, 6, 9))).shape
    (2, 32, 64)
    """
    if not isinstance(source, Mapping) and _is_recording(_as_path(source)):
        if seed is not None:
            raise ValueError(f"{source} is a recording, so its seed cannot be changed")
        return Replay(source)
    content = read_setup(source)
    if seed is not None:
        content["seed"] = seed
    return _open(parse_setup(content, source))


def open_simulator(source: Source) -> Simulator:
    """As `open_backend`, for a set-up whose devices must be simulated."""
    return _simulator(parse_setup(read_setup(source), source))


def _as_path(source: object) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"a set-up is the path of a file or a dict, not an object of type {type(source).__name__}")
    return Path(source)


def _is_recording(path: Path) -> bool:
    """As opposed to a set-up. Any other file is refused by the name of its kind."""
    if kind_of(path) is Kind.MODEL:
        raise ValueError(f"{path} is a model, for `specklekit predict`: it holds something else than a bench")
    return require_kind(path, Kind.RECORDING, *_MAY_BE_TOML, needed="a set-up file or a recording") is Kind.RECORDING


def _open(setup: Setup) -> OpenBackend:
    if isinstance(setup.slm, SLMSettings) and isinstance(setup.camera, CameraSettings):
        return Rig(setup.slm, setup.camera)
    return _simulator(setup)


def _simulator(setup: Setup) -> Simulator:
    if isinstance(setup.slm, SLMSettings) or isinstance(setup.camera, CameraSettings):
        raise ValueError("no light passes between a simulated device and a real one: change both `driver` lines")
    medium = setup.medium
    if isinstance(medium, MeasuredSettings):
        medium = medium.holding(read_medium(Path(medium.path), medium.dataset, medium.index, setup.slm))
    return Simulator(setup.slm, medium, setup.camera, setup.seed)
