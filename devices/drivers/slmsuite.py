"""The SLMs and cameras of slmsuite."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from pydantic import Field, JsonValue

from devices.drivers.extras import import_extra
from devices.errors import DeviceError
from devices.rig.interfaces import CameraSettings, SLMSettings
from optics.rows import Array
from optics.settings import Settings


class _Named(Settings):
    device: str = Field(pattern=r"^\w+\.\w+$")
    """Module and class, such as "thorlabs.ThorCam"."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """The arguments of that class."""


class SuiteSLMSettings(SLMSettings, _Named):
    driver: Literal["slmsuite"]

    def open(self) -> "SuiteSLM":
        return SuiteSLM(_construct(self, "slms", "slm", "SLM"))


class SuiteCameraSettings(CameraSettings, _Named):
    driver: Literal["slmsuite"]

    def open(self) -> "SuiteCamera":
        return SuiteCamera(_construct(self, "cameras", "camera", "Camera"))


def _construct(settings: _Named, folder: str, base_module: str, base_name: str) -> Any:
    """Build one of slmsuite's own classes of this kind. A set-up can name nothing else."""
    package = import_extra(f"slmsuite.hardware.{folder}", "slmsuite")
    base = getattr(import_extra(f"{package.__name__}.{base_module}", "slmsuite"), base_name)
    module_name, class_name = settings.device.split(".")
    modules = [module.name for module in pkgutil.iter_modules(package.__path__)]
    if module_name not in modules:
        raise ValueError(f"slmsuite has no module {module_name!r} among its {folder}: {', '.join(modules)}")
    with _faults(settings.device):
        members = vars(import_extra(f"{package.__name__}.{module_name}", "slmsuite"))
    classes = {n: c for n, c in members.items() if isinstance(c, type) and issubclass(c, base) and c is not base}
    if class_name not in classes:
        raise ValueError(f"{settings.device} is not one of slmsuite's {folder}; that module has {', '.join(classes)}")
    with _faults(settings.device):
        return classes[class_name](**settings.options)


@contextmanager
def _faults(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # vendors' libraries raise anything
        raise DeviceError(f"slmsuite's {name} failed: {' '.join(str(error).split())}") from error


class _Wrapper:
    def __init__(self, device: Any) -> None:
        self.device, self._name = device, type(device).__name__
        self.shape: tuple[int, int] = (int(device.shape[0]), int(device.shape[1]))

    def close(self) -> None:
        with _faults(self._name):
            self.device.close()


class SuiteSLM(_Wrapper):
    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self.levels = int(device.bitresolution)
        self.levels_per_turn = self.levels * float(device.phase_scaling)

    def show(self, image: Array) -> None:
        with _faults(self._name):  # integers reach the panel unchanged, where floats would be taken for phases
            self.device.set_phase(image.astype(self.device.dtype), settle=False)


class SuiteCamera(_Wrapper):
    def __init__(self, device: Any) -> None:
        super().__init__(device)
        device.averaging = device.hdr = None  # both would change the scale of the counts
        self.bit_depth = int(device.bitdepth)
        shortest, longest = device.exposure_bounds_s or (1e-5, 1.0)
        self.exposure_range_s = (max(float(shortest), 1e-6), min(float(longest), 1.0))

    def set_exposure(self, seconds: float) -> float:
        with _faults(self._name):
            return float(self.device.set_exposure(seconds))

    def expose(self) -> None:
        with _faults(self._name):  # slmsuite exposes and reads in one call
            self._frame = self.device.get_image()

    def read(self) -> Array:
        return np.asarray(self._frame)
