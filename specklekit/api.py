"""The public names, each also ``specklekit.<name>``. Those that need scikit-learn are in `estimators`."""

from calibration.rank import RankReport, check_rank, gate_patterns
from devices.errors import DeviceError
from devices.recorder import record
from devices.recording import Recording
from optics.backend import Backend, Description, describe
from optics.encoding import ValueCode, WindowCode
from optics.stack import Layer, Stack
from specklekit.corpus import read_corpus, to_symbols
from specklekit.plots import plot_spectrum
from specklekit.setup import open_backend
from specklekit.text import TextResult, TextTask

__all__ = [
    "Backend",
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
    "gate_patterns",
    "open_backend",
    "plot_spectrum",
    "read_corpus",
    "record",
    "to_symbols",
]
