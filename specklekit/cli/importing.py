"""``import``."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from specklekit.cli.console import Json, progress, say, show
from specklekit.cli.file_options import FORMATS, Decimal, Greys, Header, Separator, SkipRows, layout

if TYPE_CHECKING:
    from optics.description import Modulation

app = typer.Typer()


@app.command("import")
def import_files(
    patterns: Annotated[Path, typer.Argument(help=f"What the SLM showed: a table, {FORMATS}")],
    frames: Annotated[Path, typer.Argument(help="A frame for each pattern, as arrays or images.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new recording, such as run.h5.")],
    modulation: Annotated[str | None, typer.Option(help="binary, amplitude or phase. [default: found]")] = None,
    bit_depth: Annotated[int | None, typer.Option(min=1, max=16, help="The camera's bits. [default: found]")] = None,
    black_level: Annotated[float | None, typer.Option(min=0, help="Counts with no light. [default: found]")] = None,
    greys: Greys = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Make a recording of patterns and frames that your own scripts took."""
    from specklekit.io.importing import import_recording, open_pair

    table_layout = layout(separator, decimal, skip_rows, header)
    _, taken = open_pair(patterns, frames, table_layout)
    with progress(taken.shape[0]) as update:
        found = import_recording(
            patterns,
            taken,
            output,
            modulation=cast("Modulation | None", modulation and modulation.lower()),
            bit_depth=bit_depth,
            black_level=black_level,
            greys=greys,
            layout=table_layout,
            progress=update,
        )
    for note in found.notes:
        say(f"found: {note}")
    depth = f"{found.bit_depth}-bit" if found.bit_depth else "not counts"
    rows = [
        ("frames", f"{found.count:,}"),
        ("SLM", "{} x {}, {}".format(*found.input_shape, found.modulation)),
        ("camera", "{} x {}, {}, black level {:g}".format(*found.frame_shape, depth, found.black_level)),
    ]
    show({"path": str(output)} | dataclasses.asdict(found), as_json, str(output), rows)
