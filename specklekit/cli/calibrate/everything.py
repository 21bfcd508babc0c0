"""``calibrate all``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.calibrate.shared import Run, remarks
from specklekit.cli.console import Json, say, show


def everything(
    source: Run,
    out: Annotated[Path, typer.Option("--out", "-o", help="Folder for the results.")] = Path("bench-calibration"),
    as_json: Json = False,
) -> None:
    """Every check: one verdict, an HTML report and a digital twin."""
    from specklekit.checks.survey import calibrate_all
    from specklekit.checks.views import view
    from specklekit.io.setup import open_backend

    with open_backend(source) as backend:
        survey = calibrate_all(backend, out, say, source=source)
    parts: list[str | Sequence[Sequence[str]]] = []
    for report in survey.reports.values():
        seen = view(report)
        parts += [seen.headline, seen.table, *(f"  {line}" for line in remarks(report))]
    parts += [f"{name.capitalize()} was not checked: {reason}" for name, reason in survey.skipped.items()]
    parts += [f"Diagnosis - {cause}" for cause in survey.diagnosis.causes]
    twin = survey.twin or f"none, as {survey.why_no_twin}"
    parts += [survey.verdict, f"Report: {survey.page}", f"Digital twin: {twin}"]
    show(survey.summary(), as_json, *parts)
    raise typer.Exit(0 if survey.passed else 1)
