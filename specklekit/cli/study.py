"""``demo`` and ``text``."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import Json, Resume, duration, progress, say, show
from specklekit.cli.record import record_with_progress

Slice = Annotated[str | None, typer.Option(metavar="A:B", help="Characters A up to B.")]


class Readout(StrEnum):
    ridge = "ridge"
    logistic = "logistic"


def demo(
    out: Annotated[Path, typer.Option(help="Folder for the recordings and the report.")] = Path("specklekit-demo"),
    as_json: Json = False,
) -> None:
    """Simulate, record, pass the rank gate and read out text, in seconds."""
    from specklekit.demo import run_demo
    from specklekit.report import ladder_table
    from specklekit.verdicts import rank_table

    done = run_demo(out, say)
    verdict = f"Rank gate {'passed' if done.gate.passed else 'FAILED'}"
    parts = (verdict, rank_table(done.gate), "Next character", ladder_table(done.readouts), f"Report: {done.page}")
    show(done.summary() | {"report": str(done.page)}, as_json, *parts)
    raise typer.Exit(0 if done.gate.passed else 1)


def text(
    corpus: Annotated[Path, typer.Argument(help="text8, plain or zipped, or any UTF-8 text.")],
    window: Annotated[int, typer.Option(help="Characters shown at once.")] = 3,
    features: Annotated[int | None, typer.Option(help="[default: 1024, or all of a set-up's pixels]")] = None,
    depth: Annotated[int, typer.Option(help="Intensity layers.")] = 1,
    readout: Readout = Readout.logistic,
    train: Slice = None,
    val: Slice = None,
    test: Slice = None,
    setup: Annotated[Path | None, typer.Option(help="A set-up file or a recording. [default: ideal optics]")] = None,
    repeats: Annotated[int, typer.Option(help="Exposures of each window in each slice.")] = 1,
    seed: Annotated[int | None, typer.Option(help="[default: 0, or the set-up's]")] = None,
    record: Annotated[Path | None, typer.Option(help="Keep the frames of a one-layer set-up in this file.")] = None,
    resume: Resume = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the result to this JSON file.")] = None,
    as_json: Json = False,
) -> None:
    """Predict the next character from speckle, beside n-gram baselines."""
    from specklekit.corpus import read_corpus
    from specklekit.files import require_new, to_json, write_new
    from specklekit.report import ladder_table
    from specklekit.setup import open_backend
    from specklekit.text import TextTask

    require_new(output)
    if record and (not setup or depth != 1):
        raise ValueError("--record needs --setup and depth 1, since a recording has one exposure")
    spans = {name: _span(name, value) for name, value in (("train", train), ("val", val), ("test", test))}
    task = TextTask(read_corpus(corpus), window, repeats=repeats, **spans)
    with ExitStack() as opened:
        backend = opened.enter_context(open_backend(setup, seed=seed)) if setup else None
        stack = task.stack(backend, features, depth, seed or 0)
        seconds = task.seconds(stack)
        say(f"{task.frames * depth:,} frames are needed" + (f", in about {duration(seconds)}" if seconds else ""))
        if record and backend:
            record_with_progress(backend, task.patterns(backend), record, resume)
            stack = task.stack(opened.enter_context(open_backend(record)), features)
        with progress(task.frames * depth) as update:
            result = task.run(stack, readout.value, update)
    summary = result.summary()
    summary["config"]["corpus"]["path"] = str(corpus)
    if output:
        write_new(output, to_json(summary))
    if result.val_bpc > result.ladder["1-gram"]["val_bpc"] - 0.01:
        say("warning: the frames tell nothing of the text. Is the laser on? Try `specklekit calibrate rank`")
    if not result.converged:
        say("warning: the logistic fit did not converge")
    slices = ", ".join(f"{name} {start}:{stop}" for name, (start, stop) in task.spans.items())
    fitted = f"{result.trainable_parameters:,} trainable parameters, alpha {result.alpha:.2g}"
    show(summary, as_json, f"On {result.config['slices']} slices: {slices}", ladder_table([result]), fitted)


def _span(name: str, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    try:
        start, stop = value.replace(",", "").split(":")
        return int(start or 0), int(stop)
    except ValueError:
        raise ValueError(f"--{name} must be two whole numbers such as 0:2000000, not {value!r}") from None
