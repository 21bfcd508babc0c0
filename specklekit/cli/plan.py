"""``plan``."""

from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import Json, say, show

app = typer.Typer()


@app.command()
def plan(
    setup: Annotated[Path, typer.Argument(help="A set-up file, best with a [bench] section.")],
    plot: Annotated[Path | None, typer.Option(help="Draw the margins against the iris: .png, .pdf or .svg.")] = None,
    compare: Annotated[bool, typer.Option(help="Try other irises and other single changes.")] = True,
    as_json: Json = False,
) -> None:
    """Say how a bench would do before you buy it, and which change helps most."""
    from specklekit.io.setup import read_setup
    from specklekit.planning import plan_bench
    from specklekit.reports.plan import plan_advice, plan_remarks, plan_table, plot_plan
    from specklekit.reports.plots import require_plot_path, save_figure

    require_plot_path(plot)
    if plot and not (compare and "bench" in read_setup(setup)):
        raise ValueError("--plot compares irises, so it needs a [bench] section and cannot go with --no-compare")
    result = plan_bench(setup, compare=compare, progress=say)
    advice = [plan_advice(result)] if compare else []
    show(result.summary(), as_json, plan_table(result), *plan_remarks(result), *advice)
    if plot:
        save_figure(plot_plan(result), plot)
