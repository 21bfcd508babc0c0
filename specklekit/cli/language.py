"""``text``, ``score`` and ``generate``."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from specklekit.cli.console import Json, Resume, duration, progress, say, show
from specklekit.cli.record import record_with_progress

if TYPE_CHECKING:
    from optics.backend import Backend
    from specklekit.learning.text.task import TextResult, TextTask

app = typer.Typer()

Corpus = Annotated[Path, typer.Argument(help="text8, plain or zipped, or any UTF-8 text.")]
SavedModel = Annotated[Path, typer.Argument(help="A file that `text --save` wrote.")]
ModelSetup = Annotated[Path | None, typer.Option(help="The model's set-up, if that is a physical rig.")]
Slice = Annotated[str | None, typer.Option(metavar="A:B", help="Characters A up to B.")]

_USUAL_WINDOW = 3
_TELLS_NOTHING_BPC = 0.01  # so near the unigram


class Readout(StrEnum):
    ridge = "ridge"
    logistic = "logistic"


@app.command()
def text(
    corpus: Corpus,
    window: Annotated[int | None, typer.Option(help="Characters shown at once. [default: 3, or 5 if trained]")] = None,
    features: Annotated[int | None, typer.Option(help="[default: 1024, or all of a set-up's pixels]")] = None,
    depth: Annotated[int | None, typer.Option(help="Intensity layers. [default: 1]")] = None,
    readout: Readout = Readout.logistic,
    train: Slice = None,
    val: Slice = None,
    test: Slice = None,
    setup: Annotated[Path | None, typer.Option(help="A set-up file or a recording. [default: ideal optics]")] = None,
    trained: Annotated[bool, typer.Option("--trained", help="Learn the encoding. Needs the extra torch.")] = False,
    parameters: Annotated[int | None, typer.Option(help="The most that --trained trains. [default: 27675]")] = None,
    steps: Annotated[int | None, typer.Option(help="Of --trained. [default: by the text, up to 8000]")] = None,
    tuned: Annotated[bool, typer.Option("--tuned", help="Search the settings not given, on validation.")] = False,
    dimming: Annotated[float | None, typer.Option(help="Amplitude factor for each step back. [default: 1]")] = None,
    word_dimming: Annotated[float | None, typer.Option(help="Factor for earlier words. [default: 1]")] = None,
    reference: Annotated[float | None, typer.Option(help="Amplitude of a static beam. [default: 0]")] = None,
    root: Annotated[bool | None, typer.Option(help="Take the square root of each layer's intensity.")] = None,
    repeats: Annotated[int, typer.Option(help="Exposures of each window in each slice.")] = 1,
    seed: Annotated[int | None, typer.Option(help="[default: 0, or the set-up's]")] = None,
    record: Annotated[Path | None, typer.Option(help="Keep the frames of a one-layer set-up in this file.")] = None,
    resume: Resume = False,
    save: Annotated[Path | None, typer.Option(help="Keep the model in this HDF5 file.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the result to this JSON file.")] = None,
    as_json: Json = False,
) -> None:
    """Predict the next character from speckle, beside n-gram baselines."""
    from devices.storage import require_new
    from specklekit.io.corpus import read_corpus
    from specklekit.io.setup import open_backend
    from specklekit.learning.text.task import TextTask
    from specklekit.learning.text.tuning import tune_text

    require_new(output)
    require_new(save)
    settings = _given(depth=depth, root=root, dimming=dimming, word_dimming=word_dimming, reference=reference)
    if trained and (settings or features or tuned or record or readout is Readout.ridge):
        raise ValueError(
            "--trained learns its own encoding and readout: size it with --window, --parameters and --steps"
        )
    if not trained and (parameters or steps):
        raise ValueError("--parameters and --steps are for --trained")
    if record and (not setup or depth not in (None, 1)):
        raise ValueError("--record needs --setup and depth 1, since a recording has one exposure")

    usual_window = _USUAL_WINDOW
    if trained:
        from specklekit.torch.text import WINDOW

        usual_window = WINDOW
    spans = {"train": _span("train", train), "val": _span("val", val), "test": _span("test", test)}
    task = TextTask(read_corpus(corpus), usual_window if window is None else window, repeats=repeats, **spans)
    trials = None
    with ExitStack() as opened:
        backend = opened.enter_context(open_backend(setup, seed=seed)) if setup else None
        if tuned:
            say(f"Tuning on the validation slice: some 25 trials, of about {task.frames:,} frames or more")
            held: dict[str, Any] = settings | ({"depth": 1} if record else {})
            found = tune_text(task, backend, features, readout.value, seed or 0, say, window=window, **held)
            task = task.with_window(found.window)
            settings = found.settings
            trials = found.trials
        if trained:
            result = _train(task, backend, parameters, steps, seed or 0)
        else:
            stack = task.stack(backend, features, seed=seed or 0, **settings)
            frames = task.frames * len(stack.layers)
            seconds = task.seconds(stack)
            say(f"{frames:,} frames are needed" + (f", in about {duration(seconds)}" if seconds else ""))
            if record and backend:
                emphasis = {name: value for name, value in settings.items() if name not in ("depth", "root")}
                record_with_progress(backend, task.patterns(backend, **emphasis), record, resume)
                stack = task.stack(opened.enter_context(open_backend(record)), features, **settings)
            with progress(frames) as update:
                result = task.run(stack, readout.value, update)

    summary = result.summary() | _given(trials=trials)
    summary["config"]["corpus"]["path"] = str(corpus)
    _store(result, summary, save, output)
    _print(task, result, summary, {"window": task.window} | settings if tuned else {}, as_json)


@app.command()
def score(model: SavedModel, corpus: Corpus, setup: ModelSetup = None, as_json: Json = False) -> None:
    """Give a text model's bits per character on another text."""
    from specklekit.io.corpus import read_corpus
    from specklekit.io.text_models import load_text_model

    loaded = load_text_model(model)
    symbols = read_corpus(corpus)
    with ExitStack() as opened:
        bpc = loaded.score(symbols, _open(setup, opened))
    characters = len(symbols) - loaded.window
    show({"bpc": bpc, "characters": characters}, as_json, f"{bpc:.3f} bits per character on {characters:,} characters")


@app.command()
def generate(
    model: SavedModel,
    prompt: Annotated[str, typer.Option(help="The text to go on from.")] = "",
    length: Annotated[int, typer.Option(help="Characters to write.")] = 300,
    temperature: Annotated[float, typer.Option(help="Under 1 is more cautious; 0 takes the likeliest.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, help="Draws the characters.")] = 0,
    setup: ModelSetup = None,
    as_json: Json = False,
) -> None:
    """Write text with a text model, one frame a character."""
    from specklekit.io.text_models import load_text_model

    loaded = load_text_model(model)
    with ExitStack() as opened:
        written = loaded.generate(length, prompt, temperature, seed, _open(setup, opened))
    show({"prompt": prompt, "text": written}, as_json, prompt + written)


def _open(setup: Path | None, opened: ExitStack) -> Backend | None:
    from specklekit.io.setup import open_backend

    return opened.enter_context(open_backend(setup)) if setup else None


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _span(name: str, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    try:
        start, stop = value.replace(",", "").split(":")
        return int(start or 0), int(stop)
    except ValueError:
        raise ValueError(f"--{name} must be two whole numbers such as 0:2000000, not {value!r}") from None


def _train(task: TextTask, backend: Backend | None, parameters: int | None, steps: int | None, seed: int) -> TextResult:
    from specklekit.torch.text import train_text, usual_steps

    steps = usual_steps(task) if steps is None else steps
    scored = sum(len(part.windows) for part in task.slices[1:])
    say(f"Training the encoding, and then a plain network to compare it with. Scoring takes {scored:,} frames")
    with progress(2 * steps, "steps") as update:
        return train_text(task, backend, steps=steps, seed=seed, progress=update, **_given(parameters=parameters))


def _store(result: TextResult, summary: dict[str, Any], save: Path | None, output: Path | None) -> None:
    from specklekit.io.outputs import to_json, write_new
    from specklekit.io.text_models import save_text_model

    if save and result.model:
        save_text_model(result.model, save)
    if output:
        write_new(output, to_json(summary))


def _print(task: TextTask, result: TextResult, summary: dict[str, Any], tuned: dict[str, Any], as_json: bool) -> None:
    from specklekit.reports.page import ladder_table

    if result.val_bpc > result.ladder["1-gram"]["val_bpc"] - _TELLS_NOTHING_BPC:
        say("warning: the frames tell nothing of the text. Is the laser on? Try `specklekit calibrate rank`")
    if not result.converged:
        say("warning: the logistic fit did not converge")
    slices = ", ".join(f"{name} {start}:{stop}" for name, (start, stop) in task.spans.items())
    lines = [
        f"{result.trainable_parameters:,} trainable parameters" + (f", alpha {result.alpha:.2g}" * bool(result.alpha))
    ]
    if tuned:
        lines.append("Tuned to: " + " ".join(_as_option(name, value) for name, value in tuned.items()))
    show(summary, as_json, f"On {task.name} slices: {slices}", ladder_table([result]), *lines)


def _as_option(name: str, value: object) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name.replace('_', '-')} {value}"
