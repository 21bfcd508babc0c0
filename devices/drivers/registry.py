"""The drivers that a set-up can name. A driver's record is its class of set-up keys, which opens the device."""

from collections.abc import Iterable, Mapping
from typing import Any

from devices.drivers.alp import AlpSettings
from devices.drivers.emulated import EmulatedCameraSettings, EmulatedDmdSettings
from devices.drivers.genicam.gentl import GenTLSettings
from devices.drivers.genicam.pylon import PylonSettings
from devices.drivers.lcd import LcdSettings
from devices.drivers.monitor import MonitorSettings
from devices.drivers.openmv import OpenMvSettings
from devices.drivers.slmsuite import SuiteCameraSettings, SuiteSLMSettings
from devices.rig.settings import CameraSettings, SLMSettings
from optics.registry import Registry
from optics.settings import Settings
from optics.simulator.detector import Detector, IdealCamera
from optics.simulator.modulator import Modulator

_SLMS: dict[str, type[Settings]] = {
    "simulated": Modulator,
    "micropython-lcd": LcdSettings,
    "monitor": MonitorSettings,
    "slmsuite": SuiteSLMSettings,
    "alp": AlpSettings,
    "emulated": EmulatedDmdSettings,
}
_CAMERAS: dict[str, type[Settings]] = {
    "simulated": Detector,
    "ideal": IdealCamera,
    "openmv": OpenMvSettings,
    "slmsuite": SuiteCameraSettings,
    "pylon": PylonSettings,
    "genicam": GenTLSettings,
    "emulated": EmulatedCameraSettings,
}
DRIVERS = {"slm": Registry("driver", _SLMS), "camera": Registry("driver", _CAMERAS)}
_COMMON_KEYS: dict[str, type[Settings]] = {"slm": SLMSettings, "camera": CameraSettings}


def register_driver(name: str, settings: type[SLMSettings] | type[CameraSettings]) -> None:
    """Make a device of your own available to set-up files, as ``driver = name``.

    Call it in a file that you give to ``--plugin``, or in a module that a ``specklekit.plugins`` entry point names.

    Parameters
    ----------
    name
        The word for the set-up. Letter case does not matter, and an SLM and a camera may share a name.
    settings
        A subclass of `SLMSettings` or `CameraSettings`. Its annotated attributes become keys of the set-up, and its
        ``open`` method returns the `SLM` or `Camera`.

    Examples
    --------
    >>> import specklekit as sk
    >>> class Panel:
    ...     shape = (600, 800)
    ...     levels = 256
    ...     def show(self, image): ...
    >>> class PanelSettings(sk.SLMSettings):
    ...     serial: str = ""
    ...     def open(self):
    ...         return Panel()
    >>> sk.register_driver("my-panel", PanelSettings)
    """
    for kind, base in (("slm", SLMSettings), ("camera", CameraSettings)):
        if not (isinstance(settings, type) and issubclass(settings, base)):
            continue
        if settings.open is base.open:
            raise ValueError(f"{settings.__name__} needs a method open(self) that returns the device")
        DRIVERS[kind].add(name, settings)
        return
    raise ValueError(f"the driver {name!r} must be a subclass of SLMSettings or CameraSettings, not {settings!r}")


def parse_section(kind: str, section: Any) -> Settings:
    """The ``[slm]`` or ``[camera]`` section of a set-up, as its driver's settings. ``kind`` says which.

    Keys that belong to another driver are passed over, so that one changed line switches the bench.
    """
    if not isinstance(section, Mapping):
        raise ValueError(f"must be a section, such as [{kind}]")
    drivers = DRIVERS[kind]
    driver = section.get("driver", "simulated")
    settings = drivers[driver] if isinstance(driver, str) else _COMMON_KEYS[kind]

    strange = section.keys() - settings.model_fields.keys()
    passed_over = strange & _keys_of(drivers.built_in.values())
    if passed_over != strange:  # only now is it worth importing the installed plug-ins
        passed_over = strange & _keys_of(drivers.all().values())
    return settings.model_validate({key: value for key, value in section.items() if key not in passed_over})


def _keys_of(drivers: Iterable[type[Settings]]) -> set[str]:
    return {key for settings in drivers for key in settings.model_fields}
