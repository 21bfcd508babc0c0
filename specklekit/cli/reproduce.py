"""``reproduce`` and ``sweep``."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import Json, say, show

app = typer.Typer(help="Run one of the two source studies, and say which of its claims hold.", no_args_is_help=True)
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Out = Annotated[Path, typer.Option("--out", "-o", help="Folder for the results.")]


@app.command()
def funhouse(
    corpus: Annotated[Path, typer.Option(help="text8, plain or zipped, or any UTF-8 text.")],
    out: Out = Path("funhouse"),
    seeds: Annotated[int | None, typer.Option(help="How many. [default: 3, or 1 with --quick]")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A minute, on too little text to judge the claims.")] = False,
    wide: Annotated[bool, typer.Option("--wide", help="Add 4,096 and 16,384 features. Needs 16 GB.")] = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Window features against reservoirs, on text. A stopped run goes on from where it was."""
    from specklekit.studies.funhouse_report import reproduce_funhouse

    if seeds is None:
        seeds = 1 if quick else 3
    found = reproduce_funhouse(corpus, out, seeds=seeds, quick=quick, wide=wide, scheduler=scheduler, say=say)
    show(found.summary(), as_json, found.table(), found.verdict, f"Report: {found.page}")


@app.command()
def feedback(
    out: Out = Path("feedback"),
    series: Annotated[Path | None, typer.Option(help="An array file. [default: the Santa Fe laser]")] = None,
    setup: Annotated[Path | None, typer.Option(help="The reservoir's bench. [default: 16 x 16, simulated]")] = None,
    trials: Annotated[int, typer.Option(help="Random settings that each reservoir tries.")] = 30,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """The writable bit, the bank of sine units, and an optical reservoir."""
    from specklekit.io.inputs import read_array
    from specklekit.io.setup import open_backend
    from specklekit.studies.feedback import reproduce_feedback

    values = read_array(series)[:] if series else None
    with ExitStack() as opened:
        backend = opened.enter_context(open_backend(setup)) if setup else None
        found = reproduce_feedback(out, series=values, backend=backend, trials=trials, seed=seed, say=say)
    laser = found.results["laser"]
    scores = [f"{name} {laser[name]['test_nrmse']:.4f}" for name in ("optical", "ReservoirPy") if name in laser]
    forecast = f"Test NRMSE on the series: {', '.join(scores)}" if scores else f"No forecast: {laser['skipped']}"
    show(found.summary(), as_json, found.table(), forecast, found.verdict, f"Report: {found.page}")


def sweep(
    plan: Annotated[Path, typer.Argument(metavar="SWEEP", help="A TOML file with a job, a [grid] and seeds.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Folder for the results. [default: its name]")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes on this machine. [default: one a core]")] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Run a grid of settings and seeds. A stopped sweep goes on from where it was."""
    from specklekit.studies.sweep import sweep

    out = out or Path(plan.stem)
    done = sweep(plan, out, workers=workers, scheduler=scheduler, say=say)
    result = {"rows": done.rows, "table": str(done.table_path), "plot": str(done.plot_path)}
    show(result, as_json, done.table(), f"Table: {done.table_path}", f"Plot: {done.plot_path}")
    refused = [row for row in done.rows if "error" in row]
    if refused:
        first = refused[0]
        place = ", ".join(f"{axis} = {first[axis]}" for axis in done.axes)
        raise ValueError(f"{len(refused)} of {len(done.rows)} points were refused. At {place}: {first['error']}")
