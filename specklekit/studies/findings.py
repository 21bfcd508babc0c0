"""The outcome of reproducing a study: which of its claims hold, and the page that shows why."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from devices.storage import versions
from specklekit.io.files import to_json
from specklekit.reports.page import Section, Table, render


@dataclass(frozen=True)
class Claim:
    claim: str
    holds: bool | None
    """None if it was not tested."""
    found: str


@dataclass(frozen=True)
class Findings:
    title: str
    scope: str
    claims: Sequence[Claim]
    results: dict[str, Any]
    page: Path

    @property
    def verdict(self) -> str:
        tested = [claim.holds for claim in self.claims if claim.holds is not None]
        return f"{sum(map(bool, tested))} of the {len(tested)} claims tested hold. {self.scope}"

    def table(self) -> Table:
        words = {True: "holds", False: "DOES NOT HOLD", None: "not tested"}
        return [(words[claim.holds], claim.claim, claim.found) for claim in self.claims]

    def summary(self) -> dict[str, Any]:
        claims = [asdict(claim) for claim in self.claims]
        return {"scope": self.scope, "claims": claims, **self.results, "report": str(self.page), "versions": versions()}

    def write(self, sections: Sequence[Section]) -> None:
        record, agreed = to_json(self.summary()), all(claim.holds is not False for claim in self.claims)
        claims = Section("Claims", "Each with what was measured here.", table=self.table())
        self.page.with_name("result.json").write_text(record, encoding="utf-8")
        self.page.write_text(render(self.title, agreed, self.verdict, [claims, *sections], record), encoding="utf-8")
