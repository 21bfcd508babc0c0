"""``calibrate matrix``."""

from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.calibrate.shared import Output, Plot, finish
from specklekit.cli.console import Json, say


def matrix(
    source: Annotated[Path, typer.Argument(metavar="SETUP_OR_FILE", help="A set-up, a recording, or a matrix file.")],
    dataset: Annotated[str | None, typer.Option(help="For a file: the name of the matrix in it.")] = None,
    index: Annotated[int | None, typer.Option(help="For a stack of matrices: which one.")] = None,
    against: Annotated[int | None, typer.Option(help="Give the overlap with this other matrix of the stack.")] = None,
    output: Output = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """The transmission matrix, its rank and its condition number."""
    from calibration.spectrum import analyse_matrix, matrix_overlap
    from specklekit.checks.matrix import CHECK
    from specklekit.checks.running import Outputs, keep_analysis, measure_source
    from specklekit.io.matrices import holds_matrix, read_matrix

    outputs = Outputs(output, plot)
    if not holds_matrix(source):
        finish(measure_source(source, CHECK.run, outputs, say), as_json)
    values = read_matrix(source, dataset, index)
    extra = {} if against is None else {"overlap": matrix_overlap(values, read_matrix(source, dataset, against))}
    finish(keep_analysis(source, analyse_matrix(values), outputs), as_json, extra)
