"""The results that the page keeps, in words, and knowing when they no longer hold."""

import time
from dataclasses import dataclass, replace
from typing import Self

from calibration.diagnosis import Diagnosis
from calibration.report import Report
from optics.bench import Bench
from optics.rows import Array
from optics.witness import Witness
from specklekit.checks.views import view
from specklekit.lab.meter import sentence
from specklekit.lab.state import Result

_WITNESS_PATTERNS = 4
_LEAST_LIKENESS = 0.8  # of the medium. A focus has then lost a fifth of its light
_MOST_POWER_CHANGE = 0.25
_LIGHT_CAME = 3  # times the level of a witness that saw none, which is taken as one count
_CHECK_EVERY_S = 2.0
_CHECK_SHARE = 0.2  # of the time may go into checks, on a slow bench


def in_words(report: Report, exposure_s: float | None) -> Result:
    """Causes come first, since they say what to do."""
    when = time.strftime("At %H:%M:%S")
    exposure = f", with an exposure of {exposure_s * 1e3:.4g} ms" if exposure_s else ""
    if isinstance(report, Diagnosis):
        headline = f"Diagnosis: {_finding(report)}"
        details = [f"Mild: {weakness}" for weakness in report.weaknesses]
    else:
        shown = view(report)
        headline = shown.headline
        details = [": ".join(row) for row in shown.table]
    lines = *map(sentence, report.causes), *details, *map(sentence, report.notes), f"{when}{exposure}"
    return Result(headline, report.passed, lines)


def _finding(diagnosis: Diagnosis) -> str:
    if not diagnosis.passed:
        return "FLAWED"
    is_whole = diagnosis.visibility is not None  # the last of its tests
    return "no flaw found" if is_whole else "only partly tested"


@dataclass(frozen=True)
class Scene:
    """How the bench looked when a result was new."""

    witness: Witness
    exposure_s: float | None

    @classmethod
    def take(cls, bench: Bench, patterns: Array, exposure_s: float | None) -> Self:
        return cls(Witness.take(bench, patterns[:_WITNESS_PATTERNS], exposure_s), exposure_s)

    def change(self, bench: Bench) -> str:
        """Empty if it still looks the same."""
        later = self.witness.again(bench, self.exposure_s)
        likeness = self.witness.compare(later, bench.black_level)
        level_then = float(self.witness.frames.mean()) - bench.black_level
        level_now = float(later.frames.mean()) - bench.black_level
        if likeness.power_off_by(_MOST_POWER_CHANGE) or level_now > _LIGHT_CAME * max(level_then, 1.0):
            return "the light has changed since"
        return "the speckle has moved since" if likeness.medium_below(_LEAST_LIKENESS) else ""


class KeptResult:
    """One result. The page knows its own changes, but a hand on a mirror shows only in the frames."""

    def __init__(self) -> None:
        self.result: Result | None = None
        self._scene: Scene | None = None
        self._can_age = False
        self._next_check_s = 0.0

    def keep(self, result: Result | None) -> None:
        """Words that say nothing of the bench, such as that a run was cancelled, and so cannot grow old."""
        self.result = result
        self._scene = None
        self._can_age = False

    def keep_verdict(self, result: Result, scene: Scene | None) -> None:
        self.result = result
        self._scene = scene
        self._can_age = True
        self._next_check_s = time.monotonic() + _CHECK_EVERY_S

    def mark_old(self, because: str) -> None:
        if self.result and self._can_age and not self.result.old_because:
            self.result = replace(self.result, old_because=because)
        self._scene = None

    def check(self, bench: Bench) -> None:
        """Now and then, see whether the bench is still the one that was measured."""
        began_s = time.monotonic()
        if self._scene is None or began_s < self._next_check_s:
            return
        if change := self._scene.change(bench):
            self.mark_old(change)
        took_s = time.monotonic() - began_s
        self._next_check_s = began_s + max(_CHECK_EVERY_S, took_s / _CHECK_SHARE)
