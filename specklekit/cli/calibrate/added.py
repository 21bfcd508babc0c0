"""``calibrate NAME``, for a check that a plug-in added."""

from typing import TYPE_CHECKING, Any

import typer

from specklekit.cli.calibrate.shared import Output, Plot, Run, finish
from specklekit.cli.console import Json, say

if TYPE_CHECKING:
    from specklekit.checks.record import Check


def command_for(check: Check[Any]) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)

    @app.command(check.name.lower(), help=check.title)
    def run(source: Run, output: Output = None, plot: Plot = None, as_json: Json = False) -> None:
        from specklekit.checks.running import Outputs, measure_source

        if plot and check.figure is None:
            raise ValueError(f"the check {check.name!r} has no figure to draw")
        finish(measure_source(source, check.run, Outputs(output, plot), say), as_json)

    return typer.main.get_command(app)
