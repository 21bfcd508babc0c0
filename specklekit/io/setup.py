"""Set-up files, and opening the backend that one describes."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from devices.drivers.lcd import LcdSettings
from devices.drivers.monitor import MonitorSettings
from devices.drivers.openmv import OpenMvSettings
from devices.drivers.slmsuite import SuiteCameraSettings, SuiteSLMSettings
from devices.recording.replay import Replay
from devices.rig.interfaces import CameraSettings, SLMSettings
from devices.rig.rig import Rig
from optics.backend import OpenBackend
from optics.media.gaussian import GaussianSettings
from optics.media.measured import MeasuredSettings
from optics.media.models import medium_settings
from optics.media.settings import MediumSettings
from optics.settings import Settings
from optics.simulator.detector import Detector, IdealCamera
from optics.simulator.modulator import Modulator
from optics.simulator.simulator import Simulator
from specklekit.io.matrices import read_medium

Source = str | os.PathLike[str] | Mapping[str, Any]

MAX_SETUP_BYTES = 2**20
DRIVERS: dict[str, dict[str, type[Settings]]] = {
    "slm": {
        "simulated": Modulator,
        "micropython-lcd": LcdSettings,
        "monitor": MonitorSettings,
        "slmsuite": SuiteSLMSettings,
    },
    "camera": {"simulated": Detector, "ideal": IdealCamera, "openmv": OpenMvSettings, "slmsuite": SuiteCameraSettings},
}


class Setup(Settings):
    """A whole bench. The keys are listed in docs/setup.md."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    slm: Modulator | SLMSettings
    medium: SerializeAsAny[MediumSettings] = GaussianSettings()
    camera: Detector | IdealCamera | CameraSettings

    @field_validator("medium", mode="before")
    @classmethod
    def _by_model(cls, section: Any) -> MediumSettings:
        if not isinstance(section, Mapping):
            raise ValueError("must be a section, such as [medium]")
        return medium_settings(section)

    @field_validator("slm", "camera", mode="plain")
    @classmethod
    def _by_driver(cls, section: Any, info: ValidationInfo) -> Settings:
        """Keys that belong to another driver are passed over, so that one changed line switches the bench."""
        if not isinstance(section, Mapping):
            raise ValueError(f"must be a section, such as [{info.field_name}]")
        drivers, driver = DRIVERS[str(info.field_name)], section.get("driver", "simulated")
        if isinstance(driver, str) and driver.lower() not in drivers:
            raise ValueError(f"driver must be one of {', '.join(map(repr, drivers))}, not {driver!r}")
        own: type[Settings] = SLMSettings if info.field_name == "slm" else CameraSettings
        model = drivers[driver.lower()] if isinstance(driver, str) else own
        others = {key for other in drivers.values() for key in other.model_fields} - model.model_fields.keys()
        return model.model_validate({key: value for key, value in section.items() if key not in others})


def read_setup(source: Source, kind: str = "set-up file") -> dict[str, Any]:
    """The content of a TOML file, not yet checked. A path in it counts from the file's own folder."""
    if isinstance(source, Mapping):
        return dict(source)
    path = Path(source)
    if not path.is_file():
        raise ValueError(f"{path}: no such file")
    if h5py.is_hdf5(path):
        raise ValueError(f"{path} is a recording, and this needs a {kind}")
    if path.stat().st_size > MAX_SETUP_BYTES:
        raise ValueError(f"{path} is neither a recording nor a {kind}, which is at most 1 MB of TOML")
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is neither a recording nor a {kind} in UTF-8 TOML: {error}") from None
    if isinstance(medium := content.get("medium"), dict) and isinstance(medium.get("path"), str):
        medium["path"] = str((path.parent / medium["path"]).resolve())
    return content


def parse_setup(content: dict[str, Any], source: Source) -> Setup:
    return Setup.parse(content, "set-up" if isinstance(source, Mapping) else os.fspath(source))


def open_backend(source: Source, *, seed: int | None = None) -> OpenBackend:
    """Open a set-up file, the same content as a dict, or a recording. Use the result in a ``with`` block.

    ``seed`` takes the place of the set-up's own. In a dict, a ``driver`` may be your own `SLM` or `Camera`.
    """
    if not isinstance(source, Mapping) and h5py.is_hdf5(source):
        if seed is not None:
            raise ValueError(f"{source} is a recording, so its seed cannot be changed")
        return Replay(source)
    setup = parse_setup(read_setup(source) | ({} if seed is None else {"seed": seed}), source)
    if isinstance(setup.slm, SLMSettings) and isinstance(setup.camera, CameraSettings):
        return Rig(setup.slm, setup.camera)
    if isinstance(setup.slm, SLMSettings) or isinstance(setup.camera, CameraSettings):
        raise ValueError("no light passes between a simulated device and a real one: change both `driver` lines")
    medium = setup.medium
    if isinstance(medium, MeasuredSettings):
        medium = medium.holding(read_medium(Path(medium.path), medium.dataset, medium.index, setup.slm))
    return Simulator(setup.slm, medium, setup.camera, setup.seed)
