"""The options and arguments that every command reads its files with."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from specklekit.io.tables import Layout

FORMATS = ".npy, .npz, .mat, HDF5, TIFF, PNG, BMP or a folder. FILE:NAME names an array, and FILE@AXIS its frame axis."
"""For the help of an argument that takes arrays or images."""

Separator = Annotated[str | None, typer.Option(help="Between a table's cells: a character, or tab. [default: found]")]
Decimal = Annotated[str | None, typer.Option(help="A table's decimal mark: . or , [default: found]")]
SkipRows = Annotated[int | None, typer.Option(help="Lines above a table or its header. [default: found]")]
Header = Annotated[bool | None, typer.Option(help="Whether a table's first row names the columns. [default: found]")]
Unlabelled = Annotated[
    str | None, typer.Option(help="Rows whose target is empty, NA or ?: drop them, or keep such a word as a class.")
]
Dataset = Annotated[str | None, typer.Option(help="For a file: the name of the array in it, as in FILE:NAME.")]
Greys = Annotated[
    int | None,
    typer.Option(min=0, help="Grey levels in the SLM's whole range; 0 if the patterns are not greys. [default: found]"),
]


def layout(
    separator: str | None,
    decimal: str | None,
    skip_rows: int | None,
    header: bool | None,
    unlabelled: str | None = None,
) -> Layout:
    from specklekit.io.tables import Layout

    if separator in ("tab", "\\t"):
        separator = "\t"
    given = {"separator": separator, "decimal": decimal, "skip_rows": skip_rows, "header": header}
    return Layout.parse(given | {"unlabelled": unlabelled}, "table")


def with_dataset(source: Path, dataset: str | None) -> Path:
    """``source`` as FILE:NAME, if ``--dataset`` gave the name."""
    import dataclasses

    from specklekit.io.address import locate

    if dataset is None:
        return source
    return Path(dataclasses.replace(locate(source), name=dataset.strip("/")))
