"""The public names, each also ``specklekit.<name>``. Those that need scikit-learn are in `api_sklearn`."""

from calibration.camera import CameraReport, Exposures, analyse_camera, measure_camera
from calibration.diagnosis import Diagnosis, diagnose
from calibration.doctor import Checkup, doctor
from calibration.drift import DriftReport, measure_drift
from calibration.focus import FocusReport, measure_focus
from calibration.greys.measure import GreysReport, measure_greys
from calibration.matrix import MatrixReport, measure_matrix
from calibration.rank import RankReport, check_rank, gate_patterns
from calibration.report import NotApplicable, Report
from calibration.speckle import SpeckleReport, analyse_speckle, measure_speckle
from calibration.spectrum import MatrixSpectrum, analyse_matrix, matrix_overlap
from devices.drivers.registry import register_driver
from devices.errors import DeviceError
from devices.recording.reader import Recording
from devices.recording.recorder import record
from devices.rig.interfaces import SLM, Camera, SequenceSLM, TriggeredCamera
from devices.rig.settings import CameraSettings, SLMSettings
from optics.backend import Adjustable, Backend, Clocked, Described, Streaming
from optics.bench import Bench, describe
from optics.description import Description
from optics.layers.encoding import ValueCode
from optics.layers.stack import Layer, Stack
from optics.layers.window_code import WindowCode
from optics.media.medium import Layout, MatrixMedium, Medium
from optics.media.models import register_medium
from optics.media.settings import MediumSettings
from optics.reservoirs.feedback import Bank, DelayBuffer, SineBit
from optics.reservoirs.networks import EchoStateNetwork, MaxPlusReservoir
from optics.reservoirs.reservoir import OpticalReservoir
from optics.selftest import Finding
from specklekit.checks import register_check
from specklekit.checks.record import Check, Inspection
from specklekit.checks.survey import Survey, calibrate_all
from specklekit.checks.views import plot
from specklekit.io.calibrations import load_calibration, save_calibration
from specklekit.io.corpus import read_corpus, to_symbols
from specklekit.io.emulation import emulate
from specklekit.io.exports import export
from specklekit.io.forecasters import load_forecaster, save_forecaster
from specklekit.io.importing import Imported, import_recording
from specklekit.io.models import load_model, save_model
from specklekit.io.plugins import load_plugin
from specklekit.io.setup import open_backend
from specklekit.io.text_models import load_text_model, save_text_model
from specklekit.learning.fit.settings import Note
from specklekit.learning.forecasting.fitting import fit_forecaster
from specklekit.learning.forecasting.forecaster import Forecaster, ForecastReport
from specklekit.learning.model.model import Model
from specklekit.learning.series import forecast, recall
from specklekit.learning.text.model import TextModel
from specklekit.learning.text.task import TextResult, TextTask
from specklekit.learning.text.tuning import tune_text
from specklekit.planning import Plan, plan_bench
from specklekit.reports.forecast import plot_forecast
from specklekit.reports.plan import plot_plan
from specklekit.studies.sweep import sweep

__all__ = [
    "SLM",
    "Adjustable",
    "Backend",
    "Bank",
    "Bench",
    "Camera",
    "CameraReport",
    "CameraSettings",
    "Check",
    "Checkup",
    "Clocked",
    "DelayBuffer",
    "Described",
    "Description",
    "DeviceError",
    "Diagnosis",
    "DriftReport",
    "EchoStateNetwork",
    "Exposures",
    "Finding",
    "FocusReport",
    "ForecastReport",
    "Forecaster",
    "GreysReport",
    "Imported",
    "Inspection",
    "Layer",
    "Layout",
    "MatrixMedium",
    "MatrixReport",
    "MatrixSpectrum",
    "MaxPlusReservoir",
    "Medium",
    "MediumSettings",
    "Model",
    "NotApplicable",
    "Note",
    "OpticalReservoir",
    "Plan",
    "RankReport",
    "Recording",
    "Report",
    "SLMSettings",
    "SequenceSLM",
    "SineBit",
    "SpeckleReport",
    "Stack",
    "Streaming",
    "Survey",
    "TextModel",
    "TextResult",
    "TextTask",
    "TriggeredCamera",
    "ValueCode",
    "WindowCode",
    "analyse_camera",
    "analyse_matrix",
    "analyse_speckle",
    "calibrate_all",
    "check_rank",
    "describe",
    "diagnose",
    "doctor",
    "emulate",
    "export",
    "fit_forecaster",
    "forecast",
    "gate_patterns",
    "import_recording",
    "load_calibration",
    "load_forecaster",
    "load_model",
    "load_plugin",
    "load_text_model",
    "matrix_overlap",
    "measure_camera",
    "measure_drift",
    "measure_focus",
    "measure_greys",
    "measure_matrix",
    "measure_speckle",
    "open_backend",
    "plan_bench",
    "plot",
    "plot_forecast",
    "plot_plan",
    "read_corpus",
    "recall",
    "record",
    "register_check",
    "register_driver",
    "register_medium",
    "save_calibration",
    "save_forecaster",
    "save_model",
    "save_text_model",
    "sweep",
    "to_symbols",
    "tune_text",
]
