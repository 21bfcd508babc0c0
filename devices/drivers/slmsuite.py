"""The SLMs and cameras of slmsuite."""

import contextlib
import functools
import pkgutil
import sys
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, JsonValue, field_validator

from devices.drivers.extras import faults_of, import_extra, printing_to_stderr
from devices.drivers.genicam.features import Features
from devices.drivers.genicam.pylon import pylon_node
from devices.errors import DeviceError
from devices.rig.exposure_range import try_exposure_range
from devices.rig.grid import Grid
from devices.rig.settings import CameraSettings, SLMSettings
from optics.rows import Array
from optics.settings import Settings

_SEARCH_LIMITS_S = (1e-6, 1.0)
_WINDOW_STEP = (16, 32)  # slmsuite does not tell a sensor's steps, and these suit nearly all
_LEAST_WINDOW = (64, 256)
_OWN_DRIVER = "write a driver of your own for it"


class _Named(Settings):
    device: str = Field(pattern=r"^\w+\.\w+$")
    """Module and class, such as "thorlabs.ThorCam"."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """The arguments of that class."""

    unusable: ClassVar[dict[str, str]]
    """The classes that cannot work on a rig, each with the reason."""

    @field_validator("device")
    @classmethod
    def _can_work(cls, device: str) -> str:
        if device in cls.unusable:
            raise ValueError(f"slmsuite's {device} cannot be used: {cls.unusable[device]}")
        return device


class SuiteSLMSettings(SLMSettings, _Named):
    driver: Literal["slmsuite"]
    unusable: ClassVar[dict[str, str]] = {
        "texasinstruments.PLM": f"its phase steps are uneven, and its picture is one of electrodes; {_OWN_DRIVER}",
        "segmented.SegmentedSLM": "it takes another SLM as an object; name that one, and give slm.origin",
    }

    def open(self) -> SuiteSLM:
        return SuiteSLM(_construct(self, "slms", "SLM"))


class SuiteCameraSettings(CameraSettings, _Named):
    driver: Literal["slmsuite"]
    timeout_s: float = Field(default=4.0, gt=0, le=600)
    unusable: ClassVar[dict[str, str]] = {
        "pylablib.PyLabLib": f"it takes a pylablib camera as an object, which a set-up cannot hold; {_OWN_DRIVER}",
        "webcam.Webcam": "it sets the exposure in powers of two, and a webcam's counts are not linear",
        "xenics.Cheetah640": "it runs free into thousands of buffers, so its frames show old patterns",
        "simulated.SimulatedCamera": 'it takes an SLM as an object; driver = "simulated" is our own simulator',
    }

    def open(self) -> SuiteCamera:
        return SuiteCamera(self)


def _construct(settings: _Named, folder: str, base_name: str) -> Any:
    """Build one of slmsuite's own classes of this kind. A set-up can name nothing else."""
    with printing_to_stderr():
        import_extra("slmsuite", "slmsuite").configure_logging("ERROR", sys.stderr)
        package = import_extra(f"slmsuite.hardware.{folder}", "slmsuite")
        base = vars(import_extra(f"{package.__name__}.{base_name.lower()}", "slmsuite"))[base_name]
        module_name, class_name = settings.device.split(".")
        modules = [module.name for module in pkgutil.iter_modules(package.__path__)]
        if module_name not in modules:
            raise ValueError(f"slmsuite has no module {module_name!r} among its {folder}: {', '.join(modules)}")
        with faults_of(f"slmsuite's {settings.device}"):
            members = vars(import_extra(f"{package.__name__}.{module_name}", "slmsuite"))
        classes = [
            name
            for name, member in members.items()
            if isinstance(member, type) and issubclass(member, base) and member is not base
        ]
        if class_name not in classes:
            known = ", ".join(classes)
            raise ValueError(f"{settings.device} is not one of slmsuite's {folder}; that module has {known}")
        with faults_of(f"slmsuite's {settings.device}"):
            return members[class_name](**settings.options)


def _shape_of(device: Any) -> tuple[int, int]:
    rows, columns = device.shape
    return int(rows), int(columns)


class SuiteSLM:
    def __init__(self, device: Any) -> None:
        self.device = device
        self._name = f"slmsuite's {type(device).__name__}"
        self.shape = _shape_of(device)
        self.levels = int(device.bitresolution)
        self.levels_per_turn = self.levels * float(device.phase_scaling)

    def show(self, image: Array) -> None:
        with faults_of(self._name):  # integers reach the panel unchanged, where floats would be taken for phases
            self.device.set_phase(image.astype(self.device.dtype), settle=False)

    def close(self) -> None:
        with faults_of(self._name), printing_to_stderr():
            self.device.close()


class SuiteCamera:
    """A frame that timed out may still arrive, and would answer the next trigger. So after any failed capture the
    device is closed, and the next call opens it anew."""

    def __init__(self, settings: SuiteCameraSettings) -> None:
        self._settings = settings
        self._name = f"slmsuite's {settings.device}"
        self._region: Grid | None = None
        self._exposure_s: float | None = None
        self._is_open = False
        self._connect()
        self.shape = _shape_of(self.device)
        self.bit_depth = int(self.device.bitdepth)
        if self.device.exposure_bounds_s is None:
            self.exposure_range_s = try_exposure_range(self)
        else:
            shortest, longest = np.clip(self.device.exposure_bounds_s, *_SEARCH_LIMITS_S)
            self.exposure_range_s = float(shortest), float(longest)

    def crop(self, region: Grid) -> None:
        """Ask for a window around the region. A camera that will not take it sends whole frames."""
        self._region = region
        wanted = region.widened(self.shape, _WINDOW_STEP, _LEAST_WINDOW)
        try:
            window = self._set_window(wanted)
        except DeviceError:
            window = None
        if window is None or not window.holds(region):
            window = self._set_window(Grid(self.shape, (1, 1), (0, 0)))
        self._kept = region.seen_from(window).area

    def set_exposure(self, seconds: float) -> float:
        self._reconnect_if_closed()
        with faults_of(self._name):
            taken_s = float(self.device.set_exposure(seconds))
        self._exposure_s = seconds
        return taken_s

    def expose(self) -> None:
        self._reconnect_if_closed()
        try:
            with faults_of(self._name):  # slmsuite exposes and reads in one call
                self._frame = self.device.get_image(timeout_s=self._settings.timeout_s)
        except BaseException:
            with contextlib.suppress(DeviceError):
                self.close()
            raise

    def read(self) -> Array:
        return np.asarray(self._frame)[self._kept]

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with faults_of(self._name), printing_to_stderr():
                self.device.close()

    def _connect(self) -> None:
        self.device = _construct(self._settings, "cameras", "Camera")
        self._is_open = True
        self.device.capture_attempts = 1  # each further attempt would trigger again
        self.device.averaging = None  # this and the next would change the scale of the counts
        self.device.hdr = None
        if self._settings.device == "basler.Basler":
            self._finish_basler_defaults()

    def _finish_basler_defaults(self) -> None:
        """slmsuite gives up its defaults at the first feature that a camera lacks, and never asks for the range."""
        features = Features(functools.partial(pylon_node, self.device.cam))
        with faults_of(self._name):
            features.make_linear()
            features.set("TriggerSelector", "FrameStart")
            features.set("TriggerMode", "Off")  # it starts the camera anew for each frame
            features.set("TriggerSource", "Software")
            self.device.exposure_bounds_s = features.exposure_range_s()

    def _reconnect_if_closed(self) -> None:
        if self._is_open:
            return
        self._connect()
        if self._region is not None:
            self.crop(self._region)
        if self._exposure_s is not None:
            self.set_exposure(self._exposure_s)

    def _set_window(self, window: Grid) -> Grid:
        """Returns the window that the camera took."""
        top, left = window.origin
        height, width = window.shape
        with faults_of(self._name):
            left, width, top, height = map(int, self.device.set_woi((left, width, top, height)))
        return Grid((height, width), (1, 1), (top, left))
