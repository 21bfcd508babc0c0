"""What a bench would do, and the one change that helps it most."""

import dataclasses
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import Field

from optics.planning import BenchSettings
from optics.settings import Settings
from optics.simulator.modulator import Modulator
from specklekit.io.setup import Setup, Source, open_simulator, parse_setup, read_setup
from specklekit.planning.changes import Change, other_changes, other_irises
from specklekit.planning.rehearsal import Content, Outlook, Pace, Rehearsal, changed, region, rehearse

logger = logging.getLogger(__name__)

MOST_PIXELS = 256 * 256
"""A larger camera is planned on a region of this size, which is more than either check needs."""
_WORTH_DOING = 1.2  # times the present margin. Another seed alone moves a margin by up to a tenth


class _Settling(Settings):
    """The one key of a real SLM that a plan reads, since it sets the frame rate."""

    settle_s: float = Field(default=0.0, ge=0)


class Trial(NamedTuple):
    """A change, and how the bench would do after it."""

    change: Change
    result: Rehearsal


class IrisPoint(NamedTuple):
    """How the bench would do with this iris."""

    iris_m: float
    result: Rehearsal


@dataclass(frozen=True)
class Plan:
    """What `plan_bench` expects of a bench.

    Attributes
    ----------
    grain_px
        The full width of a speckle grain at half maximum. None if the pixels are independent.
    flux_e_per_s
        Mean electrons a second on one pixel from one lit segment.
    frame_shape
        The region of the camera that was planned for.
    gate, matrix
        For each check: ``passed``, ``margin`` (over 1 is needed) and the ``cause`` of a failure.
    pace
        The gate's ``exposure_s``, ``electrons`` a pixel, ``frame_rate_hz``, ``frames`` and ``seconds``.
        None if the gate cannot run.
    best
        The ``change`` that helps most, and its ``result``. None if none that was tried is worth making.
    iris_m
        The set-up's iris. None without a [bench] section.
    irises
        Both checks at several irises, the set-up's among them, from the smallest up.
    """

    grain_px: float | None
    flux_e_per_s: float
    frame_shape: tuple[int, int]
    gate: Outlook
    matrix: Outlook
    pace: Pace | None
    best: Trial | None
    iris_m: float | None
    irises: tuple[IrisPoint, ...]

    def summary(self) -> dict[str, Any]:
        """Plain values, as ``--json`` prints them."""
        best = self.best and dataclasses.asdict(self.best.change) | _figures(self.best.result)
        return {
            "grain_px": self.grain_px,
            "flux_e_per_s": self.flux_e_per_s,
            "frame_shape": list(self.frame_shape),
            **_figures(self),
            "best_change": best,
            "irises": [{"iris_m": point.iris_m} | _figures(point.result) for point in self.irises],
        }


def _figures(result: Plan | Rehearsal) -> dict[str, Any]:
    pace = result.pace
    return {
        "exposure_s": pace and pace.exposure_s,
        "electrons_per_pixel": pace and pace.electrons,
        "frame_rate_hz": pace and pace.frame_rate_hz,
        "gate_frames": pace and pace.frames,
        "gate_s": pace and pace.seconds,
        "gate": dataclasses.asdict(result.gate),
        "matrix": dataclasses.asdict(result.matrix),
    }


def plan_bench(source: Source, *, compare: bool = True, progress: Callable[[str], None] = logger.info) -> Plan:
    """Say how a bench would do, by running the rank gate and the matrix measurement on its simulation.

    Parameters
    ----------
    source
        A set-up file, or its content as a dict. Real drivers are simulated, and no device is opened.
    compare
        Also try other irises and other single changes, which takes about ten times as long.
    progress
        Takes a line of text that says what is being tried.

    Returns
    -------
    Plan

    Examples
    --------
    >>> import specklekit as sk
    >>> bench = {"wavelength_m": 633e-9, "power_w": 1e-4, "spread_rad": 0.17, "iris_m": 2e-3}
    >>> bench |= {"distance_m": 0.05, "pixel_m": 3.45e-6, "quantum_efficiency": 0.6}
    >>> setup = {"bench": bench, "slm": {"shape": [2, 4]}, "camera": {"shape": [48, 48]}}
    >>> plan = sk.plan_bench(setup, compare=False)
    >>> round(plan.grain_px, 1), plan.gate.passed
    (4.7, True)
    """
    content, setup, settle_s = _as_simulated(source)
    simulator = open_simulator(content)
    progress("Trying the bench as it is")
    present = rehearse(content, settle_s)

    def tried(changes: list[Change]) -> list[Trial]:
        trials = []
        for change in changes if compare else ():
            progress(f"Trying a change: {change.action}")
            try:
                trials.append(Trial(change, rehearse(changed(content, change.keys), settle_s)))
            except ValueError as refusal:  # it takes a key or the matrix past its limit
                logger.info("That cannot be simulated: %s", refusal)
        return trials

    iris_trials = tried(other_irises(setup.bench)) if setup.bench else []
    other_trials = tried(list(other_changes(simulator, setup.bench, MOST_PIXELS)))
    return Plan(
        grain_px=setup.medium.model_dump().get("grain_px"),
        flux_e_per_s=setup.medium.flux_e_per_s,
        frame_shape=simulator.frame_shape,
        gate=present.gate,
        matrix=present.matrix,
        pace=present.pace,
        best=_best(present, iris_trials + other_trials),
        iris_m=setup.bench.iris_m if setup.bench else None,
        irises=_curve(setup.bench, present, iris_trials),
    )


def _as_simulated(source: Source) -> tuple[Content, Setup, float]:
    """The set-up with simulated devices and a region that is not too large, and its SLM's settling time."""
    content = read_setup(source)
    stated = parse_setup(content, source)
    is_real = not isinstance(stated.slm, Modulator)
    if is_real and stated.bench is None:
        raise ValueError("to plan real devices, the set-up needs a [bench] section that states their light")
    settle_s = _Settling.parse({"settle_s": content["slm"].get("settle_s", 0.0)}, "slm").settle_s
    keys: dict[str, Any] = {"slm.driver": "simulated", "camera.driver": "simulated"}
    if is_real:  # the table mends a real panel, and would spoil a perfect one
        keys["slm.grey_table"] = None
    if math.prod(stated.camera.shape) > MOST_PIXELS and not stated.medium.files:
        keys["camera.shape"] = region(stated.camera.shape, MOST_PIXELS)
    content = changed(content, keys)
    return content, parse_setup(content, source), settle_s


def _best(present: Rehearsal, trials: list[Trial]) -> Trial | None:
    """Passing more checks comes first, and then the smaller margin."""
    best = max(trials, key=lambda trial: (trial.result.passes, trial.result.standing), default=None)
    to_beat = present.passes, _WORTH_DOING * present.standing
    return best if best and (best.result.passes, best.result.standing) > to_beat else None


def _curve(bench: BenchSettings | None, present: Rehearsal, trials: list[Trial]) -> tuple[IrisPoint, ...]:
    if bench is None:
        return ()
    points = [IrisPoint(trial.change.keys["bench.iris_m"], trial.result) for trial in trials]
    points.append(IrisPoint(bench.iris_m, present))
    return tuple(sorted(points, key=lambda point: point.iris_m))
