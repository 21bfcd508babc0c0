"""``fit`` and ``predict``."""

import dataclasses
import io
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from specklekit.cli.console import Decimal, Header, Json, Separator, SkipRows, layout, progress, say, show

app = typer.Typer()

Data = Annotated[Path, typer.Argument(help="A table, .npy, .npz, .mat, TIFF, a folder of images, or a recording.")]


@app.command()
def fit(
    data: Data,
    target: Annotated[
        str, typer.Option(metavar="COLUMN_OR_FILE", help="A name, a number from 0 (-1: last), or a file.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new model, such as model.h5.")],
    setup: Annotated[Path | None, typer.Option(help="A set-up file. [default: ideal optics]")] = None,
    seed: Annotated[int, typer.Option(help="Draws the split, and the ideal medium.")] = 0,
    features: Annotated[int | None, typer.Option(help="[default: 2048, or up to 8192 of a set-up's pixels]")] = None,
    depth: Annotated[int, typer.Option(help="Intensity layers.")] = 1,
    encoding: Annotated[
        str | None, typer.Option(help="amplitude, phase, threshold, thermometer or bit-planes. [default: the SLM's]")
    ] = None,
    root: Annotated[bool, typer.Option("--root", help="Take the square root of the intensity.")] = False,
    readout: Annotated[str, typer.Option(help="ridge or logistic.")] = "ridge",
    task: Annotated[str | None, typer.Option(help="classification or regression. [default: by the targets]")] = None,
    series: Annotated[bool, typer.Option("--series", help="The rows are in time order: hold out the last.")] = False,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out. Repeat for more.")
    ] = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Learn classes or values through the optics, beside a linear model without them."""
    from devices.recording.reader import Recording
    from devices.storage import require_new
    from specklekit.io.inputs import Data, is_recording, read_targets, read_training
    from specklekit.io.models import save_model
    from specklekit.io.setup import open_backend
    from specklekit.learning.fitting import fit_model
    from specklekit.learning.model import FitSettings

    require_new(output)
    settings: dict[str, Any] = {"features": features, "depth": depth, "encoding": encoding, "root": root}
    settings |= {"readout": readout, "task": task, "series": series}
    labels, form = (
        FitSettings.parse(settings, "fit").task == "classification",
        layout(separator, decimal, skip_rows, header),
    )
    with ExitStack() as opened:
        if is_recording(data):
            run = opened.enter_context(Recording(data))
            rows = Data(run, read_targets(Path(target), run.count, form, labels))
        else:
            rows = read_training(data, target, form, drop or (), labels)
        backend = opened.enter_context(open_backend(setup)) if setup else None
        with progress(len(rows.targets) * depth) as update:
            model = fit_model(*rows[:2], backend, seed=seed, columns=rows.names, progress=update, **settings)
    save_model(dataclasses.replace(model, target_column=rows.target_column), output)
    facts, classes = model.facts, "" if model.classes is None else f" into {len(model.classes)} classes"
    if not facts["converged"]:
        say("warning: the logistic fit did not converge")
    heading = f"{facts['task'].capitalize()}{classes}, from {facts['n_samples']:,} rows of {facts['n_inputs']:,} inputs"
    table = [
        (f"{'R²' if model.classes is None else 'accuracy'} on {facts['n_held_out']:,} held-out rows", ""),
        (f"with {facts['features']:,} optical features", f"{facts['score']:.4f}"),
        ("linear, without optics", f"{facts['linear_score']:.4f}"),
    ]
    show(facts | {"model": str(output), "setup": model.bench.setup}, as_json, heading, table, f"Model: {output}")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A file that `fit` wrote.")],
    data: Data,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A .csv or .npy file. [default: print]")] = None,
    setup: Annotated[Path | None, typer.Option(help="The model's set-up, if that is a physical rig.")] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Predict with a fitted model: a line for each row."""
    import numpy as np

    from devices.recording.reader import Recording
    from devices.storage import new_file, require_new
    from readout.metrics import softmax
    from specklekit.io.files import write_csv
    from specklekit.io.inputs import is_recording, read_inputs
    from specklekit.io.models import load_model
    from specklekit.io.setup import open_backend

    require_new(output)
    fitted, form = load_model(model), layout(separator, decimal, skip_rows, header)
    if probabilities and fitted.classes is None:
        raise ValueError("a regression has no probabilities")
    with ExitStack() as opened:
        rows: Any = opened.enter_context(Recording(data)) if is_recording(data) else None
        rows = rows or read_inputs(data, fitted.columns, fitted.facts["n_inputs"], fitted.target_column, form)
        scores = fitted.scores(rows, opened.enter_context(open_backend(setup)) if setup else None)
    values = fitted.decide(scores)
    result: dict[str, Any] = {"predictions": values.tolist()}
    columns = values.reshape(len(values), -1).T.tolist()
    names = ["prediction"] if values.ndim == 1 else [f"prediction_{number}" for number in range(len(columns))]
    if probabilities and fitted.classes is not None:
        result |= {"classes": fitted.classes.tolist(), "probabilities": softmax(scores).tolist()}
        names, columns = names + [f"p_{label}" for label in fitted.classes], columns + softmax(scores).T.tolist()
    write_csv(text := io.StringIO(), names, zip(*columns, strict=True))
    if output:
        with new_file(output) as draft, draft.open("wb") as file:
            np.save(file, values) if output.suffix.lower() == ".npy" else file.write(text.getvalue().encode())
    if as_json:
        show(result, as_json)
    elif not output:
        sys.stdout.write(text.getvalue())
