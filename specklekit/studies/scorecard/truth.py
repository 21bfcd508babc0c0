"""Whether a check's figures are right. The truth is the set-up, or the same optics in front of an ideal camera."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibration.camera import CameraReport
from calibration.diagnosis import Diagnosis
from calibration.diagnosis.live import CEILING_NOT_REACHED
from calibration.drift import DriftReport
from calibration.focus import FocusReport
from calibration.matrix import MatrixReport
from calibration.rank import RankReport, gate_patterns
from calibration.speckle import SpeckleReport
from optics.bench import Bench
from optics.patterns import random_patterns
from optics.rows import Array
from optics.simulator.detector import Detector
from specklekit.io.setup import open_backend
from specklekit.studies.scorecard.cases import Case, as_setup

# What changes from frame to frame is no part of the optics that a figure describes.
_PASSING = "medium.flicker", "medium.fade_s", "slm.ghost", "slm.zero_order_jitter_rad"
_LASER_OFF = {"medium.flux_e_per_s": 0, "camera.blinking_pixels": 0}
_PATTERNS = 64
_LOOKS = 16
_STEADY = 0.1
_NULL = 1e-6  # of the largest singular value: float32 rounding

# The tolerances. Those of figures that rest on a few hundred grains include the scatter of so few.
_BLACK_COUNTS = 2
_BLACK_SHARE = 5e-4  # of the range, if that is more
_GAIN = 0.05
_GAMMA = 0.075  # three times the largest standard error with which it is given
_CONTRAST = 0.08
_DECORRELATION = 0.15
_CONDITION = 0.25
_LEAST_PREDICTION = 0.9
_ENHANCEMENT = 0.3


class Figure(NamedTuple):
    """A measured figure, and the range in which it is right. None is never wrong."""

    name: str
    value: float | None
    least: float
    most: float

    @classmethod
    def near(cls, name: str, value: float | None, truth: float, share: float = 0, amount: float = 0) -> Figure:
        tolerance = share * truth + amount
        return cls(name, value, truth - tolerance, truth + tolerance)

    @property
    def wrong(self) -> bool:
        return self.value is not None and not self.least <= self.value <= self.most

    def __str__(self) -> str:
        return f"{self.name} is {self.value:.4g}, not {self.least:.4g} to {self.most:.4g}"


class Truth:
    """Each method gives the figures of one check."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._camera = Detector.parse(as_setup(case.seed, case.keys)["camera"], "camera")
        self._optics = self._ideal()

    def doctor(self, diagnosis: Diagnosis) -> Iterator[Figure]:
        yield self._black_level(diagnosis.black_level)
        gamma = self._camera.gamma
        yield Figure.near("gamma", diagnosis.gamma, gamma, amount=_GAMMA + abs(gamma - 1) / 3)
        if CEILING_NOT_REACHED not in diagnosis.notes and (diagnosis.among("saturated") or diagnosis.passed):
            yield Figure.near("ceiling", diagnosis.ceiling, self._case.keys.get("camera.ceiling", self._camera.top))

    def rank(self, report: RankReport) -> Iterator[Figure]:
        assert report.window and report.alphabet
        contexts = gate_patterns(self._optics, report.window, report.alphabet)[: report.expected_rank]
        values = np.linalg.svd(
            self._optics.acquire(contexts).reshape(len(contexts), -1).astype(float), compute_uv=False
        )
        if "medium.decorrelation_s" not in self._case.keys:
            yield Figure("rank", report.rank, 0, int(np.count_nonzero(values > _NULL * values[0])))
        steady = (report.flicker or 0) < _STEADY  # the raw frames' condition number rightly includes the flicker
        if report.passed and steady and report.pixels_kept == report.pixels:
            yield Figure.near("condition number", report.condition_number, values[0] / values[-1], _CONDITION)

    def camera(self, report: CameraReport) -> Iterator[Figure]:
        yield Figure.near("gain", report.gain_counts_per_e, self._camera.gain_counts_per_e, _GAIN)
        yield self._black_level(report.black_level)

    def speckle(self, report: SpeckleReport) -> Iterator[Figure]:
        frames = self._ideal("medium.halo_radius").acquire(self._patterns)
        frames /= frames.mean(axis=(1, 2), keepdims=True)
        yield Figure.near("contrast", report.contrast, float(frames.std()), amount=_CONTRAST)

    def drift(self, report: DriftReport) -> Iterator[Figure]:
        if "medium.decorrelation_s" in self._case.keys:
            yield Figure.near("decorrelation time", report.decorrelation_s, self._decorrelation_s(), _DECORRELATION)
        else:
            yield Figure("decorrelation time", report.decorrelation_s, np.inf, np.inf)

    def matrix(self, report: MatrixReport) -> Iterator[Figure]:
        if report.passed:
            both = np.stack([report.predict(self._patterns), self._optics.acquire(self._patterns)])
            changes = (both - both.mean(axis=1, keepdims=True)).reshape(2, -1)
            yield Figure("prediction of the true frames", np.corrcoef(changes)[0, 1], _LEAST_PREDICTION, 1)

    def focus(self, report: FocusReport) -> Iterator[Figure]:
        if report.pattern is not None:
            # The figure is that of the SLM's own light, against what as many lit segments give on average.
            optics = self._ideal("medium.halo_radius", "slm.contrast", "slm.zero_order")
            if optics.modulation == "phase":
                background = optics.acquire(random_patterns(optics, _PATTERNS)).mean()
            else:  # half-lit patterns all share one speckle, whose chance would be in their mean
                one_each = np.eye(report.pattern.size, dtype=np.uint8).reshape(-1, *optics.input_shape)
                background = optics.acquire(one_each).mean() * report.pattern.sum()
            truth = float(optics.acquire(report.pattern[None])[0][report.pixel] / background)
            yield Figure.near("enhancement", report.enhancement, truth, _ENHANCEMENT)

    def _decorrelation_s(self) -> float:
        """The simulator's incoherent light does not drift, so with some of it the correlation falls to 1/e later."""
        stated_s = float(self._case.keys["medium.decorrelation_s"])
        if "medium.coherence" not in self._case.keys:
            return stated_s
        optics = self._ideal("medium.halo_radius")
        looks = []
        for _ in range(_LOOKS):
            looks.append(optics.acquire(self._patterns[:1]).ravel())
            optics.wait_until(optics.now_s() + 10 * stated_s)
        lasting = float(np.corrcoef(looks)[np.triu_indices(_LOOKS, 1)].mean())
        moving = (1 / math.e - lasting) / (1 - lasting) if lasting < 1 / math.e else 0
        return stated_s * math.sqrt(-math.log(moving)) if moving else math.inf

    def _black_level(self, value: float | None) -> Figure:
        """What the camera reads with the laser off. A gamma lifts that over the set-up's, as it bends the noise."""
        truth = float(self._camera.black)
        if value is not None and "camera.gamma" in self._case.keys:
            dark = open_backend(as_setup(self._case.seed, self._case.keys | _LASER_OFF))
            truth = float(dark.acquire(self._patterns).mean())
        return Figure.near("black level", value, truth, amount=max(_BLACK_COUNTS, _BLACK_SHARE * self._camera.top))

    @cached_property
    def _patterns(self) -> Array:
        return random_patterns(self._optics, _PATTERNS, seed=self._case.seed + 1)

    def _ideal(self, *left_out: str) -> Bench:
        keys = self._case.keys
        optics = {key: keys[key] for key in keys if not key.startswith("camera.") and key not in _PASSING + left_out}
        camera = {"camera.driver": "ideal", "camera.shape": keys["camera.shape"]}
        return Bench.of(open_backend(as_setup(self._case.seed, optics | camera)))
