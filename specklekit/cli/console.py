"""What commands print: results on stdout, progress and remarks on stderr."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import zip_longest
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Resume = Annotated[bool, typer.Option("--resume", help="Complete an interrupted recording.")]

_LOG_EVERY_S = 5.0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.2g} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def show(result: dict[str, Any], as_json: bool, *parts: str | Sequence[Sequence[str]]) -> None:
    """Print ``result`` as JSON, or else the lines and tables of ``parts``."""
    if as_json:
        from specklekit.io.outputs import to_json

        print(to_json(result))
        return
    for part in parts:
        if isinstance(part, str):
            print(part)
        else:
            _print_table(part)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    for row in rows:
        cells = map(str.ljust, row, widths, strict=False)
        print("  " + "   ".join(cells).rstrip())


@contextmanager
def progress(total: int, unit: str = "frames") -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number done so far: a bar on a terminal, a line every few seconds in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    logged_s = time.monotonic()
    columns = BarColumn(), MofNCompleteColumn(), f"{unit},", TimeRemainingColumn(), "remaining"
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    bar.add_task("", total=total)
    (task,) = bar.tasks

    def update(done: int) -> None:
        nonlocal logged_s
        bar.update(task.id, completed=done)
        is_due = time.monotonic() - logged_s > _LOG_EVERY_S or done == total
        if is_due and not console.is_terminal:
            say(f"{done:,} of {total:,} {unit}, {duration(task.time_remaining or 0)} remaining")
            logged_s = time.monotonic()

    if console.is_terminal:
        bar.start()
    try:
        yield update
    finally:
        if console.is_terminal:
            bar.stop()
