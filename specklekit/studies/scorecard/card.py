"""Running the cases, keeping their results, and adding them up."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from calibration.causes import name_of
from devices.storage import versions, write_text
from specklekit.reports.page import Table
from specklekit.studies.scorecard.cases import Case, Kind, all_cases
from specklekit.studies.scorecard.flaws import FLAWS, Flaw
from specklekit.studies.scorecard.judge import CHECKS, Outcome, judge

LEAST_RIGHT_CAUSES = 0.95
HEALTHY_PER_FALSE_ALARM = 200


@dataclass(frozen=True)
class Scorecard:
    """Each case with what every check said of it. The lists of mistakes have a line for each."""

    results: tuple[tuple[Case, list[Outcome]], ...]

    def outcomes(self, *kinds: Kind) -> list[tuple[Case, Outcome]]:
        """Of cases of these kinds, or of all."""
        return [(case, each) for case, said in self.results for each in said if case.kind in kinds or not kinds]

    def count(self, kind: Kind) -> int:
        return sum(case.kind == kind for case, _ in self.results)

    @property
    def false_passes(self) -> list[str]:
        return [f"{case.name}: {each.check}" for case, each in self.outcomes() if each.is_false_pass(case)]

    @property
    def wrong_figures(self) -> list[str]:
        return [f"{case.name}: {each.check}: {text}" for case, each in self.outcomes() for text in each.wrong_figures]

    @property
    def failures(self) -> list[tuple[Case, Outcome]]:
        """Of checks on single flaws."""
        return [(case, each) for case, each in self.outcomes("single") if each.first_cause]

    @property
    def wrong_causes(self) -> list[str]:
        wrong = [(case, each) for case, each in self.failures if not each.names_the_flaw(case)]
        return [f"{case.name}: {each.check}: {each.first_cause}" for case, each in wrong]

    @property
    def false_alarms(self) -> list[str]:
        """One for each healthy bench that failed any check."""
        failed = [(case, each) for case, each in self.outcomes("healthy") if each.first_cause]
        return list({case.name: f"{case.name}: {each.check}: {each.first_cause}" for case, each in failed}.values())

    @property
    def right_causes(self) -> float | None:
        """The share of the failures on single flaws whose first cause is the flaw."""
        return 1 - len(self.wrong_causes) / len(self.failures) if self.failures else None

    @property
    def passed(self) -> bool:
        few_alarms = len(self.false_alarms) <= max(1, self.count("healthy") // HEALTHY_PER_FALSE_ALARM)
        right_causes = self.right_causes is None or self.right_causes >= LEAST_RIGHT_CAUSES
        return few_alarms and right_causes and not self.false_passes and not self.wrong_figures

    def table(self) -> Table:
        """For each flaw and check, the weakest strength at which it fails on every SLM that was tried."""
        rows: list[tuple[str, ...]] = [("flaw", "strengths", *CHECKS)]
        for flaw in FLAWS:
            if any(case.doses[0].flaw is flaw for case, _ in self.outcomes("single")):
                strengths = ", ".join(f"{value:g}" for value in flaw.strengths)
                caught = (self._weakest_caught(flaw, check) for check in CHECKS)
                rows.append((flaw.name, f"{flaw.key} = {strengths}", *caught))
        return rows

    def summary(self) -> dict[str, Any]:
        heading, *rows = self.table()
        return {
            "passed": self.passed,
            "benches": {kind: self.count(kind) for kind in ("single", "pair", "healthy")},
            "right_causes": self.right_causes,
            "false_passes": self.false_passes,
            "wrong_figures": self.wrong_figures,
            "wrong_causes": self.wrong_causes,
            "false_alarms": self.false_alarms,
            "caught": [dict(zip(heading, row, strict=True)) for row in rows],
        }

    def _weakest_caught(self, flaw: Flaw, check: str) -> str:
        for strength, value in enumerate(flaw.strengths):
            said = [each for case, each in self.outcomes("single") if case.doses == ((flaw, strength),)]
            first_causes = [each.first_cause for each in said if each.check == check]
            if first_causes and all(first_causes):
                right = all(name_of(text or "") in flaw.causes for text in first_causes)
                return f"{value:g}" if right else f"{value:g}?"
        return "-"


def run_scorecard(
    sample: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Scorecard:
    """Judge all the cases, or a random ``sample`` of them.

    With ``out``, each result is kept in that folder as it comes, and one that is there already is not made again.
    """
    cases = all_cases(seed)
    if sample is not None and sample < len(cases):
        chosen = np.random.default_rng(seed).choice(len(cases), sample, replace=False)
        cases = [cases[number] for number in sorted(chosen)]
    if out:
        out.mkdir(parents=True, exist_ok=True)
    results = []
    for case in cases:
        results.append((case, _kept(case, out) if out else judge(case)))
        progress(len(results), len(cases))
    return Scorecard(tuple(results))


def _kept(case: Case, folder: Path) -> list[Outcome]:
    identity = json.dumps([case.seed, case.keys, versions()], sort_keys=True)
    path = folder / f"{case.kind}-{hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()}.json"
    if not path.exists():
        outcomes = [dataclasses.asdict(outcome) for outcome in judge(case)]
        write_text(path, json.dumps({"case": case.name, "setup": case.keys, "outcomes": outcomes}, indent=2))
    try:
        return TypeAdapter(_Stored).validate_json(path.read_bytes()).outcomes
    except ValidationError as error:
        raise ValueError(f"{path} is not a result of the scorecard: delete it") from error


@dataclass(frozen=True)
class _Stored:
    outcomes: list[Outcome]
