"""One bench through every check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from calibration.camera import measure_camera
from calibration.causes import name_of
from calibration.diagnosis import diagnose
from calibration.doctor import doctor
from calibration.drift import measure_drift
from calibration.focus import measure_focus
from calibration.matrix import measure_matrix
from calibration.rank import largest_gate
from calibration.speckle import measure_speckle
from optics.bench import Bench
from specklekit.io.setup import open_backend
from specklekit.studies.scorecard.cases import Case, as_setup
from specklekit.studies.scorecard.truth import Figure, Truth

CHECKS = "doctor", "rank", "camera", "speckle", "drift", "matrix", "focus"
_JUDGES_OF_THE_MODEL = "doctor", "rank"
_DRIFT_WATCH_S = 300.0  # of simulated time: five times the slowest drift that is tried


@dataclass(frozen=True)
class Outcome:
    """What one check said of one bench."""

    check: str
    first_cause: str | None
    """None if it passed."""
    wrong_figures: tuple[str, ...] = ()

    def is_false_pass(self, case: Case) -> bool:
        return self.first_cause is None and case.breaks_the_model and self.check in _JUDGES_OF_THE_MODEL

    def names_the_flaw(self, case: Case) -> bool:
        return self.first_cause is not None and name_of(self.first_cause) in case.right_causes


def judge(case: Case) -> list[Outcome]:
    outcomes = []
    for check, causes, figures in _results(case):
        wrong = tuple(str(figure) for figure in figures if figure.wrong)
        outcomes.append(Outcome(check, causes[0] if causes else None, wrong))
    return outcomes


def _results(case: Case) -> Iterator[tuple[str, tuple[str, ...], Iterable[Figure]]]:
    """Each check's name, causes and figures. Each gets the bench at its first moment, since some flaws grow."""

    def bench() -> Bench:
        return Bench.of(open_backend(as_setup(case.seed, case.keys)))

    truth = Truth(case)
    diagnosis = diagnose(bench())
    yield "doctor", doctor(bench(), diagnosis=diagnosis).causes, truth.doctor(diagnosis)
    gate = largest_gate(bench())
    yield "rank", gate.causes, truth.rank(gate)
    camera = measure_camera(bench(), diagnosis=diagnosis)
    yield "camera", camera.causes, truth.camera(camera)
    speckle = measure_speckle(bench(), diagnosis=diagnosis)
    yield "speckle", speckle.causes, truth.speckle(speckle)
    drift = measure_drift(bench(), _DRIFT_WATCH_S, diagnosis=diagnosis)
    yield "drift", drift.causes, truth.drift(drift)
    focusing = bench()
    matrix = measure_matrix(focusing, diagnosis=diagnosis)
    yield "matrix", matrix.causes, truth.matrix(matrix)
    focus = measure_focus(focusing, matrix)
    yield "focus", focus.causes, truth.focus(focus)
