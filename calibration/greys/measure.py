"""From sweeps of a panel's greys to its grey table, its stroke and its unmodulated light."""

import logging
import math
from dataclasses import dataclass, field

import numpy as np

from calibration import causes
from calibration.causes import cause
from calibration.diagnosis import Diagnosis, diagnose
from calibration.estimate import power
from calibration.greys.panel import TabledBench, raw_greys
from calibration.greys.spot_check import CROSSTALK, wrong_phases
from calibration.greys.sweep import halves, sweep
from calibration.report import NotApplicable, Report
from calibration.shots import Progress, Shots, misfits, unheard
from calibration.stepping import STEPS_RAD, Fringes
from optics.backend import Backend
from optics.bench import Bench
from optics.ceiling import find_ceiling
from optics.exposure import search_exposure
from optics.rows import Array

logger = logging.getLogger(__name__)

TOLERANCE_RAD = 0.03
"""The rms error of a curve that passes."""
SHORTEST_STROKE = 0.74
"""In turns. Phase stepping needs three quarters."""

_SWEPT_GREYS = 65
_FEWEST_GREYS = 16  # an ellipse has five unknowns, and needs some more points to be tested by
_TABLE_LENGTH = 256
_FEW_LEVELS = 32  # a set-up with no more has chosen them, and keeps them
_ERRORS_IN_TOLERANCE = 2  # standard errors
_TURNED_PATTERNS = 24
_BREAK_THE_SWEEP = causes.NOT_LINEAR, causes.UNSTEADY, causes.LAG, causes.BAD_FRAMES
_MIXED_LIGHT = causes.INCOHERENT, causes.SEVERAL_MODES, causes.SMALL_GRAINS


@dataclass(frozen=True, eq=False)
class GreysReport(Report):
    """The grey-to-phase curve of an SLM. The figures are None if it could not be measured.

    Attributes
    ----------
    grey_table
        The panel's greys for evenly spaced phases from 0 up to 2π: the value of ``slm.grey_table``. Phases beyond
        a short stroke get the nearer end of it.
    stroke_turns
        The phase that the panel's whole range of greys spans, in turns.
    unmodulated
        The share of the light on the camera that interferes, but whose phase the SLM does not turn.
    error_rad
        The rms standard error of ``phases_rad``, from the differences between four sweeps.
    exposure_s
        The exposure of the sweeps, in seconds.
    phases_rad
        The phase of each of the panel's greys, from 0. It is taken to rise with the grey.
    """

    grey_table: tuple[int, ...] | None = None
    stroke_turns: float | None = None
    unmodulated: float | None = None
    error_rad: float | None = None
    exposure_s: float | None = None
    phases_rad: Array | None = field(default=None, repr=False)


def measure_greys(backend: Backend, *, progress: Progress = unheard) -> GreysReport:
    """Measure the phase that each grey of a phase SLM gives, through the medium.

    It shows the panel's own greys, whatever table the set-up has, and chooses its own exposure.

    Parameters
    ----------
    backend
        A live bench with a phase SLM of at least 2 segments and 16 greys.
    progress
        Takes a line of text that says what is being done.

    Returns
    -------
    GreysReport

    Examples
    --------
    >>> import specklekit as sk
    >>> slm = {"shape": [8, 8], "modulation": "phase", "stroke_turns": 1.6}
    >>> report = sk.measure_greys(sk.open_backend({"slm": slm, "camera": {"shape": [32, 32]}}))
    >>> round(report.stroke_turns, 1), len(report.grey_table)
    (1.6, 256)
    """
    bench = Bench.of(backend)
    about = bench.describe()
    if bench.recording or about.modulation != "phase" or about.segments < 2:
        raise NotApplicable("a grey table is measured on a live phase SLM of at least 2 segments")
    length = about.levels if about.levels and about.levels <= _FEW_LEVELS else _TABLE_LENGTH
    with raw_greys(bench) as greys:
        if greys < _FEWEST_GREYS:
            raise NotApplicable(f"a grey table is measured on a panel of at least {_FEWEST_GREYS} greys, not {greys}")
        return _measure(bench, greys, length, progress)


def _measure(bench: Bench, greys: int, length: int, progress: Progress) -> GreysReport:
    """The bench shows raw greys, and the table is to have ``length`` entries."""
    swept = np.unique(np.linspace(0, greys - 1, _SWEPT_GREYS).round())
    shots = _exposed_for(bench, swept * (math.tau / greys), progress)
    phases, error_rad = _curve(shots, swept, greys)
    if phases is None or _ERRORS_IN_TOLERANCE * error_rad > TOLERANCE_RAD:
        return _failed(shots, _why_no_curve(shots, error_rad))

    # Only with the right phases can the diagnosis speak: on a panel of two turns, 0 and π are the same.
    tabled = TabledBench(bench, table_for(phases, _TABLE_LENGTH), greys)
    diagnosis = diagnose(tabled, shots.exposure_s)
    if broken := shots.saturation(diagnosis.bad_pixels.ravel()) + diagnosis.among(*_BREAK_THE_SWEEP):
        return _failed(shots, broken)
    through_table = Shots(tabled, shots.exposure_s, shots.ceiling)
    if crosstalk := causes.named(wrong_phases(through_table, _TABLE_LENGTH, ~diagnosis.bad_pixels.ravel()), CROSSTALK):
        return _failed(shots, crosstalk)

    stroke = float(phases[-1] / math.tau * greys / (greys - 1))  # the last grey is one step short of the range
    logger.info("The stroke is %.3f turns, and the curve's error %.3f rad", stroke, error_rad)
    unmodulated, notes = _unmodulated(through_table, diagnosis, stroke)
    if shots.bad_frames:
        notes += (f"bad frames were taken again: {shots.bad_frames}",)
    return GreysReport(
        grey_table=table_for(phases, length),
        stroke_turns=stroke,
        unmodulated=unmodulated,
        error_rad=error_rad,
        exposure_s=bench.describe(shots.exposure_s).exposure_s,
        phases_rad=phases,
        causes=_short_stroke(phases, stroke, length),
        notes=notes,
    )


def _exposed_for(bench: Bench, asked_rad: Array, progress: Progress) -> Shots:
    sample = (halves(bench.input_shape)[:, None] * asked_rad[::8, None, None]).reshape(-1, *bench.input_shape)
    if bench.adjustable:
        return Shots(bench, *search_exposure(bench, sample), progress)
    stated = bench.describe().saturation
    return Shots(bench, None, None if stated is None else find_ceiling(bench.acquire(sample), stated), progress)


def _curve(shots: Shots, swept: Array, greys: int) -> tuple[Array | None, float]:
    """The phase of every grey, and its rms standard error."""
    generator = np.random.default_rng(6)
    curves = []
    for number, half in enumerate(halves(shots.bench.input_shape), 1):
        shots.progress(f"Sweeping the greys, {number} of 4")
        curve = sweep(shots, half, swept * (math.tau / greys), generator)
        if curve is None:
            return None, math.inf
        curves.append(curve - curve.mean())
    error_rad = math.sqrt(np.var(curves, axis=0, ddof=1).mean() / len(curves))
    mean = np.mean(curves, axis=0)
    return np.interp(np.arange(greys), swept, mean - mean[0]), error_rad


def table_for(phases_rad: Array, length: int) -> tuple[int, ...]:
    """For each of ``length`` evenly spaced phases, the grey that comes nearest."""
    wanted = np.arange(length) * (math.tau / length)
    nearest = np.abs(wanted[:, None] - phases_rad).argmin(axis=1)
    beyond_the_stroke = wanted - phases_rad.max()
    nearest[math.tau - wanted < beyond_the_stroke] = 0  # a whole turn is nearer, and that is the first grey again
    return tuple(nearest.tolist())


def _short_stroke(phases: Array, stroke: float, length: int) -> tuple[str, ...]:
    needed = min(SHORTEST_STROKE, (length - 1) / length)
    if stroke >= needed:
        return ()
    two_levels = [0, int(np.abs(phases - math.pi).argmin())]
    evidence = f"the panel spans only {stroke:.2f} turns, and its levels need {needed:.2f}"
    remedy = f"raise its voltage or turn the polarisation to its axis, or use two levels: slm.grey_table = {two_levels}"
    return (cause(causes.GREY_TABLE, evidence, remedy),)


def _unmodulated(shots: Shots, diagnosis: Diagnosis, stroke: float) -> tuple[float | None, tuple[str, ...]]:
    """The share, or None and why. Turning the whole SLM makes fringes only against such light."""
    if stroke < SHORTEST_STROKE:
        return None, ("no unmodulated share: it takes phases up to three quarters of a turn",)
    if spoiling := diagnosis.explain(*_MIXED_LIGHT, causes.BLACK_LEVEL):
        return None, (f"no unmodulated share: the diagnosis found {causes.name_of(spoiling[0])}",)

    signs_rad = np.random.default_rng(7).integers(2, size=(_TURNED_PATTERNS, 1, shots.segments)) * math.pi
    light = shots.light(signs_rad + STEPS_RAD[:, None])[:, ~diagnosis.bad_pixels.ravel()]
    seen = Fringes.of(light)
    bad = misfits(seen.closure, float(seen.level.var(axis=0).mean()))
    level = np.delete(seen.level, bad, axis=0).astype(float)
    fringe_power = np.delete(power(seen.fringe) - np.square(seen.closure), bad, axis=0)

    # Over patterns, |fringe|² = static x own and level = static + own, so their slope is the static light.
    swing = level - level.mean(axis=0)
    static = (swing * fringe_power).sum(axis=0) / (np.square(swing).sum(axis=0) + 1e-300)
    return float(np.clip(static.sum() / level.mean(axis=0).sum(), 0, 1)), ()


def _why_no_curve(shots: Shots, error_rad: float) -> tuple[str, ...]:
    diagnosis = diagnose(shots.bench, shots.exposure_s)
    evidence = "the frames lie on no ellipse" if math.isinf(error_rad) else f"sweeps differ by {2 * error_rad:.2f} rad"
    remedy = "check that the panel turns the phase of this polarisation, and read more pixels"
    return (
        shots.saturation(diagnosis.bad_pixels.ravel())
        or diagnosis.among(*_BREAK_THE_SWEEP, causes.DRIFT, causes.TOO_DIM, causes.NO_MODULATION, causes.INCOHERENT)
        or diagnosis.explain(causes.DRIFT, causes.UNSTEADY, causes.TOO_DIM)
        or (cause("no curve", evidence, remedy),)
    )


def _failed(shots: Shots, reasons: tuple[str, ...]) -> GreysReport:
    return GreysReport(
        exposure_s=shots.bench.describe(shots.exposure_s).exposure_s,
        causes=reasons,
        notes=(f"no curve: it could not be measured to {TOLERANCE_RAD} rad",),
    )
