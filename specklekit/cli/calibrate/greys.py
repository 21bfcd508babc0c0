"""``calibrate greys``."""

import textwrap
from pathlib import Path
from typing import Annotated, cast

import typer

from specklekit.cli.calibrate.shared import Output, Plot, remarks
from specklekit.cli.console import Json, say, show


def greys(
    source: Annotated[Path, typer.Argument(metavar="SETUP", help="A set-up file with a phase SLM.")],
    output: Output = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """A phase SLM's grey table, its stroke and its unmodulated light."""
    from calibration.greys.measure import GreysReport
    from specklekit.checks.greys import measure
    from specklekit.checks.running import Outputs, measure_source

    outcome = measure_source(source, measure, Outputs(output, plot), say)
    report = cast(GreysReport, outcome.view.report)
    lines = remarks(report)
    if report.passed and report.grey_table:
        entries = textwrap.wrap(", ".join(map(str, report.grey_table)), initial_indent="  ", subsequent_indent="  ")
        lines += ["Put this into the [slm] section of the set-up:", "grey_table = [", *entries, "]"]
    show(outcome.summary(), as_json, outcome.view.headline, outcome.view.table, *lines)
    raise typer.Exit(0 if report.passed else 1)
