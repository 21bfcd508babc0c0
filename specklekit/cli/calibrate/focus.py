"""``calibrate focus``."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.calibrate.shared import Plot, finish
from specklekit.cli.console import Json, say

Spots = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROW,COLUMN[,WEIGHT]", help="Repeat it to focus on several pixels, as bright as their weights."
    ),
]


def focus(
    source: Annotated[Path, typer.Argument(metavar="SETUP", help="A set-up file.")],
    pixel: Annotated[tuple[int, int] | None, typer.Option(help="Row and column. [default: the centre]")] = None,
    spot: Spots = None,
    matrix: Annotated[Path | None, typer.Option(help="A stored matrix calibration. [default: measure one]")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the pattern to this .npy file.")] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Focus on one pixel or several, and compare the enhancement with theory."""
    from devices.storage import require_new
    from specklekit.checks.focus import focus_on
    from specklekit.checks.running import Outputs, measure_source

    require_new(output)
    spots = ([(pixel, 1.0)] if pixel else []) + [_parsed(text) for text in spot or ()]
    pixels = [place for place, _ in spots] or None
    weights = [weight for _, weight in spots] or None
    measure = functools.partial(focus_on, pixels=pixels, weights=weights, stored_matrix=matrix, pattern_file=output)
    finish(measure_source(source, measure, Outputs(plot=plot), say), as_json)


def _parsed(spot: str) -> tuple[tuple[int, int], float]:
    parts = spot.split(",")
    try:
        row, column, weight = parts if len(parts) == 3 else (*parts, "1")
        return (int(row), int(column)), float(weight)
    except ValueError:
        raise ValueError(f"--spot takes ROW,COLUMN or ROW,COLUMN,WEIGHT, such as 10,20,0.5, and not {spot!r}") from None
