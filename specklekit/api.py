"""The public names, each also ``specklekit.<name>``. Those that need scikit-learn are in `estimators`."""

from calibration.rank import RankReport, check_rank, gate_patterns
from devices.doctor import doctor
from devices.errors import DeviceError
from devices.interfaces import SLM, Camera
from devices.recorder import record
from devices.recording import Recording
from optics.backend import Backend, Description, describe
from optics.encoding import ValueCode, WindowCode
from optics.stack import Layer, Stack
from specklekit.corpus import read_corpus, to_symbols
from specklekit.emulation import emulate
from specklekit.plots import plot_spectrum
from specklekit.setup import open_backend
from specklekit.text import TextResult, TextTask

__all__ = [
    "SLM",
    "Backend",
    "Camera",
    "Description",
    "DeviceError",
    "Layer",
    "RankReport",
    "Recording",
    "Stack",
    "TextResult",
    "TextTask",
    "ValueCode",
    "WindowCode",
    "check_rank",
    "describe",
    "doctor",
    "emulate",
    "gate_patterns",
    "open_backend",
    "plot_spectrum",
    "read_corpus",
    "record",
    "to_symbols",
]
