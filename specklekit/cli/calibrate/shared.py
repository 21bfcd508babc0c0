"""The options that the checks' commands have in common, and how they print a result."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from specklekit.cli.console import show

if TYPE_CHECKING:
    from calibration.report import Report
    from specklekit.checks.running import Outcome

Run = Annotated[Path, typer.Argument(metavar="SETUP_OR_RUN", help="A set-up file or a recording.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Store the calibration in this HDF5 file.")]
Plot = Annotated[Path | None, typer.Option(help="Draw the result to a .png, .pdf or .svg file.")]


def remarks(report: Report) -> list[str]:
    """The lines under a result's table."""
    return [*(f"Note - {note}" for note in report.notes), *(f"Likely cause - {cause}" for cause in report.causes)]


def finish(outcome: Outcome, as_json: bool, extra: Mapping[str, float] | None = None) -> NoReturn:
    """Print the result with any ``extra`` figures, and exit with its verdict."""
    view = outcome.view
    extra = dict(extra or {})
    table = [*view.table, *((name, f"{value:.4g}") for name, value in extra.items())]
    show(outcome.summary() | extra, as_json, view.headline, table, *remarks(view.report))
    raise typer.Exit(0 if view.report.passed else 1)
