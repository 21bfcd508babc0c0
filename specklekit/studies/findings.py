"""The outcome of reproducing a study: which of its claims hold, and the page that shows why."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from devices.storage import versions
from specklekit.io.outputs import to_json
from specklekit.reports.page import Section, Table, render


@dataclass(frozen=True)
class Claim:
    claim: str
    holds: bool | None
    """None if it was not tested, or on too little data to judge it."""
    found: str


@dataclass(frozen=True)
class Findings:
    title: str
    scope: str
    """What was measured, in a sentence or two."""
    claims: Sequence[Claim]
    results: dict[str, Any]
    """The figures, as they go into JSON."""
    page: Path
    quick: bool = False

    @property
    def verdict(self) -> str:
        if self.quick:
            return f"A quick run has too little text, and cannot judge the claims: leave out --quick. {self.scope}"
        tested = [claim.holds for claim in self.claims if claim.holds is not None]
        return f"{sum(tested)} of the {len(tested)} claims tested hold. {self.scope}"

    def table(self) -> Table:
        words = {True: "holds", False: "DOES NOT HOLD", None: "not judged" if self.quick else "not tested"}
        return [(words[claim.holds], claim.claim, claim.found) for claim in self.claims]

    def summary(self) -> dict[str, Any]:
        claims = [asdict(claim) for claim in self.claims]
        return {"scope": self.scope, "claims": claims, **self.results, "report": str(self.page), "versions": versions()}

    def written(self, sections: Sequence[Section], source: str, write: Callable[[str, bytes], Path]) -> Self:
        """Write the page and result.json. ``write`` takes a name and its content, and says where they went."""
        table = [("verdict", "claim", "found"), *self.table()]
        claims = Section("Claims", "Each stands beside what was measured here.", table=table, header=True)
        none_fails = all(claim.holds is not False for claim in self.claims)
        page = render(self.title, none_fails, self.verdict, [claims, *sections], to_json(self.summary()), source)
        findings = replace(self, page=write(self.page.name, page.encode()))
        write("result.json", to_json(findings.summary()).encode())
        return findings
