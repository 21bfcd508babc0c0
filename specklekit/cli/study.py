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
    from specklekit.reports.page import ladder_table
    from specklekit.reports.verdicts import rank_table
    from specklekit.studies.demo import run_demo

    done = run_demo(out, say)
    verdict = f"Rank gate {'passed' if done.gate.passed else 'FAILED'}"
    parts = (verdict, rank_table(done.gate), "Next character", ladder_table(done.readouts), f"Report: {done.page}")
    show(done.summary() | {"report": str(done.page)}, as_json, *parts)
    raise typer.Exit(0 if done.gate.passed else 1)
