"""``doctor``."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import Json, duration, show
from specklekit.cli.file_options import FORMATS, Decimal, Greys, Header, Separator, SkipRows, layout

app = typer.Typer()


@app.command()
def doctor(
    setup: Annotated[Path, typer.Argument(help="A set-up file.")],
    patterns: Annotated[Path | None, typer.Option(help=f"Judge light and time for these patterns: {FORMATS}")] = None,
    frames: Annotated[int, typer.Option(min=1, help="Without --patterns, the length of the run to time.")] = 10_000,
    greys: Greys = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Check a bench: its links, lag, stability, linearity, interference, beam and light."""
    from calibration.doctor import doctor
    from specklekit.io.patterns import read_patterns
    from specklekit.io.setup import open_backend, read_setup

    read_setup(setup)  # a recording has no bench to examine
    table_layout = layout(separator, decimal, skip_rows, header)
    with open_backend(setup) as backend:
        shown = read_patterns(patterns, backend, table_layout, greys) if patterns else None
        checkup = doctor(backend, shown)

    frames = frames if shown is None else shown.shape[0]
    run_s = frames * checkup.seconds_per_frame
    rows = []
    for finding in checkup.findings:
        rows.append(("ok" if finding.passed else "FAIL", finding.name, finding.text))
        if finding.remedy:
            rows.append(("", "", f"-> {finding.remedy}"))
    notes = [f"Note: {note}" for note in checkup.notes]
    result = dataclasses.asdict(checkup) | {"passed": checkup.passed, "frames": frames, "run_s": run_s}
    show(result, as_json, rows, *notes, f"{frames:,} frames will take about {duration(run_s)}")
    raise typer.Exit(0 if checkup.passed else 1)
