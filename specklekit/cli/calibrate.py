"""``calibrate``."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import Json, Resume, show
from specklekit.cli.record import record_with_progress

app = typer.Typer(help="Check a set-up or a recording.", no_args_is_help=True)


@app.command()
def rank(
    source: Annotated[Path, typer.Argument(metavar="SETUP_OR_RUN", help="A set-up file or a recording.")],
    window: Annotated[int, typer.Option(help="Symbols shown at once.")] = 2,
    alphabet: Annotated[int, typer.Option(help="Different symbols.")] = 27,
    condition_limit: Annotated[
        float | None, typer.Option(help="Largest condition number that passes. [default: 10 times the ideal's]")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Keep the frames in this recording.")] = None,
    resume: Resume = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the spectrum to a .png, .pdf or .svg file.")] = None,
    as_json: Json = False,
) -> None:
    """The rank gate: rank above the measured noise floor, and condition number."""
    from calibration.rank import check_rank, gate_patterns
    from devices.recorder import versions
    from optics.backend import describe
    from specklekit.files import require_new
    from specklekit.plots import plot_spectrum
    from specklekit.report import rank_table
    from specklekit.setup import open_backend

    require_new(plot)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"the plot {plot} must be a .png, .pdf or .svg file")
    with ExitStack() as opened:
        backend = opened.enter_context(open_backend(source))
        if output:
            record_with_progress(backend, gate_patterns(backend, window, alphabet), output, resume)
            backend = opened.enter_context(open_backend(output))
        report = check_rank(backend, window, alphabet, condition_limit=condition_limit)
        result = report.summary() | {"setup": describe(backend).setup, "versions": versions()}
    if plot:
        plot_spectrum(report).savefig(plot)
    verdict = f"Rank gate {'passed' if report.passed else 'FAILED'}"
    show(result, as_json, verdict, rank_table(report), *(f"Likely cause - {cause}" for cause in report.causes))
    raise typer.Exit(0 if report.passed else 1)
