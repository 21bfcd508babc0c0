"""Measuring the transmission matrix, and judging it on patterns that it has not seen."""

from calibration.matrix.measure import measure_matrix
from calibration.matrix.report import MatrixReport

__all__ = ["MatrixReport", "measure_matrix"]
