"""The public names, each also ``specklekit.<name>``. Those that need scikit-learn are in `api_sklearn`."""

from calibration.camera import CameraReport, Exposures, analyse_camera, measure_camera
from calibration.drift import DriftReport, measure_drift
from calibration.focus import FocusReport, measure_focus
from calibration.matrix import MatrixReport, measure_matrix
from calibration.rank import RankReport, check_rank, gate_patterns
from calibration.speckle import SpeckleReport, analyse_speckle, measure_speckle
from calibration.spectrum import analyse_matrix, matrix_overlap
from devices.doctor import doctor
from devices.errors import DeviceError
from devices.recording.reader import Recording
from devices.recording.recorder import record
from devices.rig.interfaces import SLM, Camera
from optics.backend import Adjustable, Backend, Clocked, Described, Streaming
from optics.bench import Bench, describe
from optics.description import Description
from optics.layers.encoding import ValueCode, WindowCode
from optics.layers.stack import Layer, Stack
from optics.reservoirs.feedback import Bank, DelayBuffer, SineBit
from optics.reservoirs.networks import EchoStateNetwork, MaxPlusReservoir
from optics.reservoirs.reservoir import OpticalReservoir
from specklekit.io.calibrations import load_calibration, save_calibration
from specklekit.io.corpus import read_corpus, to_symbols
from specklekit.io.emulation import emulate
from specklekit.io.exports import export
from specklekit.io.models import load_model, save_model
from specklekit.io.plugins import load_plugin
from specklekit.io.setup import open_backend
from specklekit.learning.model import Model
from specklekit.learning.series import forecast, recall
from specklekit.learning.text import TextResult, TextTask
from specklekit.learning.tuning import tune_text
from specklekit.reports.survey import calibrate_all
from specklekit.reports.verdicts import plot
from specklekit.studies.sweep import sweep

__all__ = [
    "SLM",
    "Adjustable",
    "Backend",
    "Bank",
    "Bench",
    "Camera",
    "CameraReport",
    "Clocked",
    "DelayBuffer",
    "Described",
    "Description",
    "DeviceError",
    "DriftReport",
    "EchoStateNetwork",
    "Exposures",
    "FocusReport",
    "Layer",
    "MatrixReport",
    "MaxPlusReservoir",
    "Model",
    "OpticalReservoir",
    "RankReport",
    "Recording",
    "SineBit",
    "SpeckleReport",
    "Stack",
    "Streaming",
    "TextResult",
    "TextTask",
    "ValueCode",
    "WindowCode",
    "analyse_camera",
    "analyse_matrix",
    "analyse_speckle",
    "calibrate_all",
    "check_rank",
    "describe",
    "doctor",
    "emulate",
    "export",
    "forecast",
    "gate_patterns",
    "load_calibration",
    "load_model",
    "load_plugin",
    "matrix_overlap",
    "measure_camera",
    "measure_drift",
    "measure_focus",
    "measure_matrix",
    "measure_speckle",
    "open_backend",
    "plot",
    "read_corpus",
    "recall",
    "record",
    "save_calibration",
    "save_model",
    "sweep",
    "to_symbols",
    "tune_text",
]
