"""The command line. Commands import the library inside their bodies, so that ``--help`` answers at once."""

import argparse
import io
import logging
import signal
import sys
import warnings
from typing import Annotated

import typer

from devices.errors import DeviceError
from specklekit.cli import (
    bench,
    calibrate,
    data,
    doctor,
    forecast,
    importing,
    lab,
    language,
    plan,
    record,
    reproduce,
    scorecard,
    study,
)
from specklekit.cli.console import say

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (study, bench, doctor, plan, record, importing, data, language, forecast, lab, scorecard):
    app.add_typer(group.app)
app.command()(reproduce.sweep)
app.add_typer(calibrate.app, name="calibrate")
app.add_typer(reproduce.app, name="reproduce")


def _version(asked: bool) -> None:
    if asked:
        import importlib.metadata

        print(importlib.metadata.version("specklekit"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
    plugin: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py", help="Load your own media, drivers or checks. It may follow any command."),
    ] = None,
) -> None:
    """Compute with scattered light: simulate a set-up, record it, verify its rank, train readouts.

    Exit status: 0 done, 1 a check failed, 2 bad input, 3 a device fault.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows could not carry every label
        sys.stdout.reconfigure(encoding="utf-8")
    signal.signal(signal.SIGTERM, _unwind)
    logging.basicConfig(format="warning: %(message)s", level=logging.WARNING)
    warnings.showwarning = _say_warning
    try:
        try:
            app(_load_plugins(sys.argv[1:]), prog_name="specklekit")
        finally:
            sys.stdout.flush()  # now, so that a full disk behind it is reported like any other
    except DeviceError as error:
        _fail(str(error), 3)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except MemoryError as error:
        _fail(f"out of memory. {error}", 2)
    except ValueError as error:
        _fail(str(error), 2)


def _say_warning(message: Warning | str, *place: object, **more_of_the_place: object) -> None:
    """Users need the words, and not the line of code that they came from."""
    say(f"warning: {message}")


def _unwind(number: int, frame: object) -> None:
    """Leave by an exception, so that drafts are removed and workers stopped on the way out."""
    sys.exit(128 + number)


def _load_plugins(arguments: list[str]) -> list[str]:
    """Load each ``--plugin``, wherever it stands, and return the other arguments. A plug-in can add a command."""
    parser = argparse.ArgumentParser("specklekit", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", default=[])
    found, others = parser.parse_known_args(arguments)
    for path in found.plugin:
        from specklekit.io.plugins import load_plugin

        load_plugin(path)
    return others if found.plugin else arguments


def _fail(message: str, status: int) -> None:
    say(f"error: {message}")
    sys.exit(status)
