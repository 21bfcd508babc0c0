"""``demo``."""

from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import Json, say, show

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Folder for the recordings and the report.")] = Path("specklekit-demo"),
    as_json: Json = False,
) -> None:
    """Simulate, record, pass the rank gate and read out text, in seconds."""
    from specklekit.checks.views import view
    from specklekit.reports.page import ladder_table
    from specklekit.studies.demo import run_demo

    done = run_demo(out, say)
    gate = view(done.gate)
    result = done.summary() | {"report": str(done.page)}
    show(
        result,
        as_json,
        gate.headline,
        gate.table,
        "Next character",
        ladder_table(done.readouts),
        f"Report: {done.page}",
    )
    raise typer.Exit(0 if done.gate.passed else 1)
