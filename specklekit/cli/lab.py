"""``lab``."""

import contextlib
import threading
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import say

app = typer.Typer()


@app.command()
def lab(
    setup: Annotated[
        Path | None, typer.Argument(help="A set-up file or a recording. [default: a simulated bench]")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 5006,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Watch a bench or a recording in a browser, and play with feedback. Runs until interrupted."""
    import webbrowser

    from devices.drivers.extras import import_extra
    from specklekit.lab.live import SETUP, LiveBench

    def ready(address: str) -> None:
        say(f"The page is at {address}\nCtrl-C stops it.")
        if browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    import_extra("bokeh", "lab")
    from specklekit.lab.server import serve

    bench = LiveBench(setup or SETUP)
    with contextlib.suppress(KeyboardInterrupt):
        serve(bench, port, ready, threading.Event())
