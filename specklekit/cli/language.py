"""``text``."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from specklekit.cli.console import Json, Resume, duration, progress, say, show
from specklekit.cli.record import record_with_progress

app = typer.Typer()

Slice = Annotated[str | None, typer.Option(metavar="A:B", help="Characters A up to B.")]


class Readout(StrEnum):
    ridge = "ridge"
    logistic = "logistic"


@app.command()
def text(
    corpus: Annotated[Path, typer.Argument(help="text8, plain or zipped, or any UTF-8 text.")],
    window: Annotated[int | None, typer.Option(help="Characters shown at once. [default: 3]")] = None,
    features: Annotated[int | None, typer.Option(help="[default: 1024, or all of a set-up's pixels]")] = None,
    depth: Annotated[int | None, typer.Option(help="Intensity layers. [default: 1]")] = None,
    readout: Readout = Readout.logistic,
    train: Slice = None,
    val: Slice = None,
    test: Slice = None,
    setup: Annotated[Path | None, typer.Option(help="A set-up file or a recording. [default: ideal optics]")] = None,
    tuned: Annotated[bool, typer.Option("--tuned", help="Search the settings not given, on validation.")] = False,
    dimming: Annotated[float | None, typer.Option(help="Amplitude factor for each step back. [default: 1]")] = None,
    word_dimming: Annotated[float | None, typer.Option(help="Factor for earlier words. [default: 1]")] = None,
    reference: Annotated[float | None, typer.Option(help="Amplitude of a static beam. [default: 0]")] = None,
    root: Annotated[bool | None, typer.Option(help="Take the square root of each layer's intensity.")] = None,
    repeats: Annotated[int, typer.Option(help="Exposures of each window in each slice.")] = 1,
    seed: Annotated[int | None, typer.Option(help="[default: 0, or the set-up's]")] = None,
    record: Annotated[Path | None, typer.Option(help="Keep the frames of a one-layer set-up in this file.")] = None,
    resume: Resume = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the result to this JSON file.")] = None,
    as_json: Json = False,
) -> None:
    """Predict the next character from speckle, beside n-gram baselines."""
    from devices.storage import require_new
    from specklekit.io.corpus import read_corpus
    from specklekit.io.files import to_json, write_new
    from specklekit.io.setup import open_backend
    from specklekit.learning.text import TextTask
    from specklekit.learning.tuning import tune_text
    from specklekit.reports.page import ladder_table

    require_new(output)
    if record and (not setup or depth not in (None, 1)):
        raise ValueError("--record needs --setup and depth 1, since a recording has one exposure")
    spans = {name: _span(name, value) for name, value in (("train", train), ("val", val), ("test", test))}
    task = TextTask(read_corpus(corpus), 3 if window is None else window, repeats=repeats, **spans)
    given = {"depth": 1 if record else depth, "root": root, "dimming": dimming, "word_dimming": word_dimming}
    settings: dict[str, Any] = {k: v for k, v in (given | {"reference": reference}).items() if v is not None}
    search: dict[str, Any] = {}
    with ExitStack() as opened:
        backend = opened.enter_context(open_backend(setup, seed=seed)) if setup else None
        if tuned:
            held = settings | ({} if window is None else {"window": window})
            say(f"Tuning on the validation slice: some 25 trials, of about {task.frames:,} frames or more")
            found = tune_text(task, backend, features, readout.value, seed or 0, say, **held)
            task, settings, search = task.with_window(found.window), found.settings, {"trials": found.trials}
        stack = task.stack(backend, features, seed=seed or 0, **settings)
        seconds, depth = task.seconds(stack), len(stack.layers)
        say(f"{task.frames * depth:,} frames are needed" + (f", in about {duration(seconds)}" if seconds else ""))
        if record and backend:
            emphasis = {name: value for name, value in settings.items() if name not in ("depth", "root")}
            record_with_progress(backend, task.patterns(backend, **emphasis), record, resume)
            stack = task.stack(opened.enter_context(open_backend(record)), features, **settings)
        with progress(task.frames * depth) as update:
            result = task.run(stack, readout.value, update)
    summary = result.summary() | search
    summary["config"]["corpus"]["path"] = str(corpus)
    if output:
        write_new(output, to_json(summary))
    if result.val_bpc > result.ladder["1-gram"]["val_bpc"] - 0.01:
        say("warning: the frames tell nothing of the text. Is the laser on? Try `specklekit calibrate rank`")
    if not result.converged:
        say("warning: the logistic fit did not converge")
    slices = ", ".join(f"{name} {start}:{stop}" for name, (start, stop) in task.spans.items())
    fitted = f"{result.trainable_parameters:,} trainable parameters, alpha {result.alpha:.2g}"
    if tuned:
        chosen = {"window": task.window} | settings
        flags = [
            f"--{'no-' * (not v)}root" if k == "root" else f"--{k.replace('_', '-')} {v}" for k, v in chosen.items()
        ]
        fitted += f"\nTuned to: {' '.join(flags)}"
    show(summary, as_json, f"On {result.config['slices']} slices: {slices}", ladder_table([result]), fitted)


def _span(name: str, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    try:
        start, stop = value.replace(",", "").split(":")
        return int(start or 0), int(stop)
    except ValueError:
        raise ValueError(f"--{name} must be two whole numbers such as 0:2000000, not {value!r}") from None
