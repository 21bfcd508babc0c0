"""``calibrate focus``."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.calibrate.shared import Plot, finish
from specklekit.cli.console import Json, say


def focus(
    source: Annotated[Path, typer.Argument(metavar="SETUP", help="A set-up file.")],
    pixel: Annotated[tuple[int, int] | None, typer.Option(help="Row and column. [default: the centre]")] = None,
    matrix: Annotated[Path | None, typer.Option(help="A stored matrix calibration. [default: measure one]")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the pattern to this .npy file.")] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Focus on one pixel, and compare the enhancement with theory."""
    from devices.storage import require_new
    from specklekit.checks.focus import focus_on
    from specklekit.checks.running import Outputs, measure_source

    require_new(output)
    measure = functools.partial(focus_on, pixel=pixel, stored_matrix=matrix, pattern_file=output)
    finish(measure_source(source, measure, Outputs(plot=plot), say), as_json)
