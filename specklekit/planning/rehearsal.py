"""The rank gate and the matrix measurement, run on the simulation of a bench that does not exist yet.

A formula for their margins would know only the flaws that it was written for. The checks themselves know them all.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibration.matrix import measure_matrix
from calibration.rank import gate_patterns, largest_gate
from optics.rows import spread
from optics.simulator.simulator import Simulator
from specklekit.io.setup import open_simulator

Content = dict[str, Any]
"""A set-up as it is read from TOML."""

_MATRIX_PIXELS = 1024  # each pixel's row is found on its own, so a patch predicts as well as the whole frame
_PIXELS_PER_SEGMENT = 16  # but the matrix needs more grains than segments for its rank
_PATTERNS_FOR_THE_LIGHT = 64


@dataclass(frozen=True)
class Outlook:
    """How one check would end.

    Attributes
    ----------
    passed
        Whether it would pass.
    margin
        How many times better than its limit the check's figure is. None if the check cannot run, or has no figure.
    cause
        Why it would fail, or cannot run. None if it would pass.
    runs
        Whether the check can be made on this bench at all.
    """

    passed: bool
    margin: float | None
    cause: str | None
    runs: bool = True


@dataclass(frozen=True)
class Pace:
    """The light and the speed of the gate's frames.

    Attributes
    ----------
    exposure_s
        The set-up's, or else the one that the gate chooses.
    electrons
        The mean on one pixel in that exposure.
    frame_rate_hz
        From the exposure, ``camera.frame_time_s``, ``camera.average`` and ``slm.settle_s``.
    frames, seconds
        What the gate takes, without its search for an exposure and its analysis.
    """

    exposure_s: float
    electrons: float
    frame_rate_hz: float
    frames: int
    seconds: float


@dataclass(frozen=True)
class Rehearsal:
    """Both checks on one bench. ``pace`` is None if the gate cannot run."""

    gate: Outlook
    matrix: Outlook
    pace: Pace | None
    rank_share: float
    """The rank that the gate found, over the one that it expects."""

    @property
    def passes(self) -> int:
        return self.gate.passed + self.matrix.passed

    @property
    def standing(self) -> float:
        """The smaller margin. That of a failed check counts as 1 at most, and a gate's shrinks with its rank."""
        margins = []
        for outlook, share in ((self.gate, self.rank_share), (self.matrix, 1.0)):
            margin = outlook.margin or 0.0
            if outlook.runs:
                margins.append(margin if outlook.passed else min(margin, 1.0) * share)
        return min(margins, default=0.0)


def changed(content: Content, keys: dict[str, Any]) -> Content:
    """A copy with keys such as ``camera.shape`` set. None takes a key out."""
    result = dict(content)
    for name, value in keys.items():
        section, key = name.split(".")
        result[section] = {**result.get(section, {}), key: value}
        if value is None:
            del result[section][key]
    return result


def region(shape: tuple[int, int], pixels: int) -> list[int]:
    """The part of a frame that has at most so many pixels, as square as the frame allows."""
    rows = min(shape[0], max(math.isqrt(pixels), pixels // shape[1]))
    return [rows, min(shape[1], pixels // rows)]


def rehearse(content: Content, settle_s: float) -> Rehearsal:
    simulator = open_simulator(content)
    matrix = _matrix_outlook(content, simulator)
    try:
        report = largest_gate(simulator)
    except ValueError as refusal:  # the SLM is too small for it, say
        return Rehearsal(Outlook(False, None, str(refusal), runs=False), matrix, None, 0.0)
    gate = Outlook(report.passed, report.margin, next(iter(report.causes), None))
    assert report.alphabet is not None  # only the gate of a recording can lack one
    pace = _pace(simulator, report.alphabet, report.exposure_s or simulator.effective_exposure_s, settle_s)
    return Rehearsal(gate, matrix, pace, min((report.rank or 0) / report.expected_rank, 1.0))


def _matrix_outlook(content: Content, simulator: Simulator) -> Outlook:
    if not simulator.medium.files:  # a measured matrix has its pixels fixed
        pixels = max(_MATRIX_PIXELS, _PIXELS_PER_SEGMENT * simulator.slm.segments)
        content = changed(content, {"camera.shape": region(simulator.frame_shape, pixels)})
    patch = open_simulator(content)
    try:
        report = measure_matrix(patch)
    except ValueError as refusal:  # it is too large, say
        return Outlook(False, None, str(refusal), runs=False)
    return Outlook(report.passed, report.margin, next(iter(report.causes), None))


def _pace(simulator: Simulator, alphabet: int, exposure_s: float, settle_s: float) -> Pace:
    patterns = gate_patterns(simulator, alphabet=alphabet)
    sample = spread(patterns, _PATTERNS_FOR_THE_LIGHT)
    drive = simulator.slm.drive(sample, None, np.uint64(0), 0)
    lit_segments = np.median(np.sum(np.abs(simulator.slm.coupling().fields(drive)) ** 2, axis=1))  # some are probes
    medium = simulator.medium
    electrons_per_s = (lit_segments + medium.reference) * medium.flux_e_per_s + medium.background_e_per_s
    period_s = simulator.period_s(exposure_s) + settle_s
    frames = patterns.shape[0]
    return Pace(exposure_s, float(electrons_per_s * exposure_s), 1 / period_s, frames, frames * period_s)
