"""What commands print: results on stdout, progress and remarks on stderr."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from specklekit.io.tables import Layout

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Resume = Annotated[bool, typer.Option("--resume", help="Complete an interrupted recording.")]

Separator = Annotated[str | None, typer.Option(help="Between a table's cells: a character, or tab. [default: found]")]
Decimal = Annotated[str | None, typer.Option(help="A table's decimal mark: . or , [default: found]")]
SkipRows = Annotated[int | None, typer.Option(help="Lines above a table or its header. [default: found]")]
Header = Annotated[bool | None, typer.Option(help="Whether a table's first row names the columns. [default: found]")]
_LOG_EVERY_S = 5.0


def layout(separator: str | None, decimal: str | None, skip_rows: int | None, header: bool | None) -> "Layout":
    from specklekit.io.tables import Layout

    separator = "\t" if separator in ("tab", "\\t") else separator
    return Layout.parse({"separator": separator, "decimal": decimal, "skip_rows": skip_rows, "header": header}, "table")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2g} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def show(result: dict[str, Any], as_json: bool, *parts: str | Sequence[Sequence[str]]) -> None:
    """Print ``result`` as JSON, or else the lines and tables of ``parts``."""
    from specklekit.io.files import to_json

    for part in [to_json(result)] if as_json else parts:
        if isinstance(part, str):
            print(part)
            continue
        widths = [max(map(len, column)) for column in zip_longest(*part, fillvalue="")]
        for row in part:
            print("  " + "   ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the frames done so far: a bar on a terminal, a line every few seconds in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console, logged = Console(stderr=True), time.monotonic()
    columns = BarColumn(), MofNCompleteColumn(), "frames,", TimeRemainingColumn(), "remaining"
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    bar.add_task("", total=total)
    (task,) = bar.tasks

    def update(done: int) -> None:
        nonlocal logged
        bar.update(task.id, completed=done)
        if not console.is_terminal and (time.monotonic() - logged > _LOG_EVERY_S or done == total):
            say(f"{done:,} of {total:,} frames, {duration(task.time_remaining or 0)} remaining")
            logged = time.monotonic()

    if console.is_terminal:
        bar.start()
    try:
        yield update
    finally:
        if console.is_terminal:
            bar.stop()
