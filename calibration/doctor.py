"""The first hour at a new bench: the diagnosis, the light and the devices, each with its remedy."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibration import causes as names
from calibration.causes import cause, name_of, remedy_of
from calibration.diagnosis import Diagnosis, diagnose
from calibration.report import NotApplicable
from optics.backend import Backend, Series
from optics.bench import Bench
from optics.capability import offered
from optics.ceiling import find_ceiling
from optics.exposure import LEAD_IN, black_level_remedy, exposure_for, telling_patterns
from optics.patterns import random_patterns
from optics.rows import Array, Rows, spread
from optics.selftest import CAMERA_LAG, SETTLING, Finding, SelfTesting

_SAMPLE = 16
_SPARSE = 1 / 27  # of the segments, as the rank gate lights them
_BRIGHT_QUANTILE = 0.999
_DIMMEST = 0.1  # of the range, for the bright pixels
_DIM = 0.25
_MOST_CLIPPED = 1e-3  # of the values
_MOST_FLICKER = 0.08
_WRONG_BITS = 0.5  # a ceiling under this share of the stated one means that the driver overstates its bits


@dataclass(frozen=True)
class Checkup:
    """What `doctor` found.

    Attributes
    ----------
    findings
        One `Finding` for each thing that could be examined.
    seconds_per_frame
        How long a frame takes, in a run.
    causes
        Why findings failed, likeliest first, each as "name: evidence; remedy".
    notes
        What was left out, and what could not be examined.
    """

    findings: tuple[Finding, ...]
    seconds_per_frame: float
    causes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)


class _Line(NamedTuple):
    """A finding, and the name of the cause that it stands for if it fails."""

    finding: Finding
    cause_name: str


def doctor(backend: Backend, patterns: Rows | None = None, *, diagnosis: Diagnosis | None = None) -> Checkup:
    """Examine a live bench: whether it obeys the model, its black level, exposure and speed, and a rig's devices.

    Parameters
    ----------
    backend
        Any live `Backend`.
    patterns
        (n, *input_shape) those of the run for which light and time are judged. By default, typical ones.
    diagnosis
        One that was just made of this bench. By default `doctor` makes it.

    Returns
    -------
    Checkup

    Examples
    --------
    >>> import specklekit as sk
    >>> setup = {"slm": {"shape": [6, 9]}, "camera": {"shape": [16, 32], "gamma": 0.45}}
    >>> [finding.name for finding in sk.doctor(sk.open_backend(setup)).findings if not finding.passed]
    ['linearity']
    """
    bench = Bench.of(backend)
    if bench.recording:
        raise NotApplicable("a recording has no bench to examine: use `diagnose` for its frames")
    diagnosis = diagnosis or diagnose(bench)
    light, seconds_per_frame = _examine_light(bench, diagnosis, patterns)
    rig = offered(bench.backend, SelfTesting)
    devices = [_Line(found, _device_cause(found)) for found in (rig.self_test(diagnosis.exposure_s) if rig else ())]

    notes = diagnosis.notes
    if any(not line.finding.passed and line.cause_name == names.LAG for line in devices):
        model = []
        notes = ("the light and the medium are examined once the frames answer their own patterns",)
    else:
        model = _model_lines(diagnosis)
    lines = [*devices, *model, *_sensor_lines(bench, diagnosis), *light]
    findings = (*(line.finding for line in lines), _throughput(bench, seconds_per_frame))
    return Checkup(findings, seconds_per_frame, _causes(lines, diagnosis), notes)


def _device_cause(finding: Finding) -> str:
    return names.LAG if finding.name in (CAMERA_LAG, SETTLING) and finding.value is not None else finding.name


def _causes(lines: list[_Line], diagnosis: Diagnosis) -> tuple[str, ...]:
    """The diagnosis knows best which flaw comes first. The others keep the order of their findings."""
    failed = [line for line in lines if not line.finding.passed and line.cause_name]
    causes = [cause(name, finding.text.removeprefix(f"{name}: "), finding.remedy) for finding, name in failed]
    diagnosed = [name_of(text) for text in diagnosis.causes]
    return tuple(sorted(causes, key=lambda text: [*diagnosed, name_of(text)].index(name_of(text))))


def _model_lines(diagnosis: Diagnosis) -> list[_Line]:
    """One for each assumption of the model that could be tested."""
    lines = [
        _assumption(diagnosis, "pairing", diagnosis.ghost, "no ghost of the pattern before", names.LAG),
        _stability(diagnosis),
        _assumption(diagnosis, "frames", diagnosis.bad_frames, "{} left out", names.BAD_FRAMES, names.REPEATED_FRAMES),
        _assumption(
            diagnosis, "exposure control", diagnosis.exposure_delay, "in force after {} frames", names.EXPOSURE
        ),
        _assumption(diagnosis, "linearity", diagnosis.nonlinearity, "no bend that matters", names.NOT_LINEAR),
        _assumption(
            diagnosis,
            "interference",
            diagnosis.visibility,
            "visibility {:.2f}",
            *(names.INCOHERENT, names.GREY_TABLE, names.NO_MODULATION, names.SEVERAL_MODES, names.SMALL_GRAINS),
        ),
        _assumption(diagnosis, "beam", diagnosis.evenness, "even over the SLM", names.UNEVEN_BEAM, names.LEAKAGE),
        _assumption(diagnosis, "grains", None, "", names.LARGE_GRAINS),
    ]
    return [line for line in lines if line]


def _assumption(diagnosis: Diagnosis, name: str, figure: float | None, healthy: str, *flaws: str) -> _Line | None:
    """A weakness passes, with its remedy as advice."""
    for flaw in diagnosis.explain(*flaws):
        text = flaw.partition("; ")[0]
        return _Line(Finding(name, flaw not in diagnosis.causes, figure, text, remedy_of(flaw)), name_of(flaw))
    return None if figure is None else _Line(Finding(name, True, figure, healthy.format(figure)), "")


def _stability(diagnosis: Diagnosis) -> _Line | None:
    for flaw in diagnosis.among(names.TOO_DIM):
        text = "not measured, since " + flaw.partition(": ")[2].partition("; ")[0]
        return _Line(Finding("stability", False, None, text, remedy_of(flaw)), names.TOO_DIM)
    flicker = diagnosis.flicker or 0.0
    healthy = f"the speckle moved by {{:.1%}} during these checks, and the light flickers by {flicker:.1%}"
    if flicker > _MOST_FLICKER and not diagnosis.among(names.DRIFT, names.UNSTEADY):
        text = healthy.format(diagnosis.drift or 0)
        return _Line(Finding("stability", False, diagnosis.drift, text, "let the laser warm up"), names.UNSTEADY)
    return _assumption(diagnosis, "stability", diagnosis.drift, healthy, names.DRIFT, names.UNSTEADY)


def _sensor_lines(bench: Bench, diagnosis: Diagnosis) -> list[_Line]:
    """What the set-up says of the camera, against what was measured."""
    about = bench.describe()
    lines = []
    if diagnosis.black_level is not None:
        remedy = black_level_remedy(about, diagnosis.black_level)
        text = f"{diagnosis.black_level:.1f} counts"
        lines.append(_Line(Finding("black level", not remedy, diagnosis.black_level, text, remedy), names.BLACK_LEVEL))
    ceiling = diagnosis.ceiling
    if ceiling is not None and about.saturation is not None and ceiling < about.saturation:
        text = f"the sensor clips at {ceiling:g} counts, and not at {about.saturation:g}"
        passed = ceiling > _WRONG_BITS * about.saturation
        remedy = f"set camera.saturation = {ceiling:g}"
        lines.append(_Line(Finding("ceiling", passed, ceiling, text, remedy), names.SATURATED))
    return lines


def _examine_light(bench: Bench, diagnosis: Diagnosis, patterns: Rows | None) -> tuple[list[_Line], float]:
    """Exposure and saturation as a run would have them, and the time of a frame.

    An exposure is only wrong if it suits neither the densest patterns nor the sparsest.
    """
    if patterns is None:
        dense = random_patterns(bench, _SAMPLE)
        sparse = random_patterns(bench, _SAMPLE, lit=_SPARSE)
    else:
        dense = sparse = spread(telling_patterns(patterns, bench.modulation, diagnosis.bad_pixels.size), _SAMPLE)
    best_s = exposure_for(bench, dense, afresh=True)
    exposure_s = bench.exposure_s or best_s

    bench.expose(dense[:1].repeat(LEAD_IN, axis=0), exposure_s, series=Series.PROBE)
    began = time.perf_counter()
    dense_frames = bench.expose(dense, exposure_s, series=Series.PROBE)
    seconds_per_frame = (time.perf_counter() - began) / len(dense)
    if bench.bit_depth is None:
        return [], seconds_per_frame

    good = ~diagnosis.bad_pixels
    dense_counts = dense_frames[:, good]
    sparse_counts = bench.expose(sparse, exposure_s, series=Series.PROBE)[:, good]
    ceiling = find_ceiling(dense_counts, diagnosis.ceiling) or np.inf
    advice = _Advice(bench.describe(exposure_s).exposure_s, best_s)
    exposure = _exposure(dense_counts, bench.black_level, ceiling, advice)
    return [exposure, _saturation(dense_counts, sparse_counts, ceiling, advice)], seconds_per_frame


class _Advice(NamedTuple):
    exposure_s: float | None
    best_s: float | None

    def towards(self, factor: float, otherwise: str) -> str:
        """The best exposure, if it is longer by a ``factor`` above 1, or shorter by one below."""
        if self.exposure_s and self.best_s and np.log(self.best_s / self.exposure_s) / np.log(factor) > 1:
            return f"set camera.exposure_s = {self.best_s:.3g}, or leave it out"
        return otherwise


def _exposure(counts: Array, black_level: float, ceiling: float, advice: _Advice) -> _Line:
    peak = (float(np.quantile(counts, _BRIGHT_QUANTILE)) - black_level) / (ceiling - black_level)
    subject = f"{advice.exposure_s * 1e3:.3g} ms" if advice.exposure_s else "the exposure"
    text = f"{subject} puts the bright pixels at {peak:.0%} of the range"
    remedy = advice.towards(2, "let more light in") if peak < _DIM else ""
    return _Line(Finding("exposure", peak > _DIMMEST, advice.exposure_s, text, remedy), names.TOO_DIM)


def _saturation(dense_counts: Array, sparse_counts: Array, ceiling: float, advice: _Advice) -> _Line:
    clipped = float((dense_counts >= ceiling).mean())
    least = float((sparse_counts >= ceiling).mean())
    text = f"{clipped:.2%} of values clip"
    if clipped > least:
        text += f", and {least:.2%} with few segments lit"
    remedy = f"for such patterns, {advice.towards(0.9, 'attenuate the laser')}" if clipped >= _MOST_CLIPPED else ""
    return _Line(Finding("saturation", least < _MOST_CLIPPED, clipped, text, remedy), names.SATURATED)


def _throughput(bench: Bench, seconds_per_frame: float) -> Finding:
    about = bench.describe()
    frame_kb = about.pixels * np.dtype(about.dtype).itemsize / 1e3
    text = f"{1 / seconds_per_frame:,.1f} frames a second, {frame_kb / seconds_per_frame:,.1f} kB/s of pixels"
    return Finding("throughput", True, 1 / seconds_per_frame, text, "for more, shrink camera.shape or slm.settle_s")
