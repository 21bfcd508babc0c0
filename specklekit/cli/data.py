"""``fit`` and ``predict``."""

import dataclasses
import io
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from specklekit.cli.console import Json, progress, show
from specklekit.cli.file_options import FORMATS, Decimal, Header, Separator, SkipRows, Unlabelled, layout

if TYPE_CHECKING:
    from optics.rows import Array
    from specklekit.learning.model.model import Model

app = typer.Typer()

Data = Annotated[Path, typer.Argument(help=f"A table, a recording, or {FORMATS}")]


def _flag(name: str, meaning: str) -> Any:
    return typer.Option(name, help=meaning, show_default=False)


@app.command()
def fit(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The new model, such as model.h5.")],
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN_OR_FILE", help="A name, a number from 0 (-1: last), or a file.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="Data to score on. [default: a fifth is held out]")] = None,
    test_target: Annotated[
        str | None, typer.Option(metavar="COLUMN_OR_FILE", help="The targets of --test. [default: as --target]")
    ] = None,
    refit: Annotated[bool, _flag("--refit", "After scoring, fit again on all the rows.")] = False,
    series: Annotated[bool, _flag("--series", "The rows are in time order: hold out the last.")] = False,
    task: Annotated[str | None, typer.Option(help="classification or regression. [default: by the targets]")] = None,
    readout: Annotated[str, typer.Option(help="ridge or logistic.")] = "ridge",
    setup: Annotated[Path | None, typer.Option(help="A set-up file. [default: ideal optics]")] = None,
    optics: Annotated[
        bool | None, _flag("--optics/--no-optics", "Send the data through optics, or take them for measured frames.")
    ] = None,
    features: Annotated[int | None, typer.Option(help="[default: 2048, or up to 8192 of a set-up's pixels]")] = None,
    depth: Annotated[int, typer.Option(help="Intensity layers.")] = 1,
    encoding: Annotated[
        str | None,
        typer.Option(
            help="amplitude, phase, threshold, thermometer or bit-planes; for ideal optics also centred, or raw for "
            "plain |Mx|². [default: the SLM's, or centred]"
        ),
    ] = None,
    root: Annotated[
        bool | None,
        _flag("--root/--no-root", "Take the square root of the intensity. [default: yes, but not of a recording]"),
    ] = None,
    reference: Annotated[
        float | None, typer.Option(help="The reference beam of ideal optics. [default: found]")
    ] = None,
    allow_clipping: Annotated[bool, _flag("--allow-clipping", "Accept a saturated camera.")] = False,
    assume_still: Annotated[bool, _flag("--assume-still", "Accept targets that follow the order of exposure.")] = False,
    seed: Annotated[int, typer.Option(help="Draws the split, the order of exposure and the ideal medium.")] = 0,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out. Repeat for more.")
    ] = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    unlabelled: Unlabelled = None,
    as_json: Json = False,
) -> None:
    """Learn classes or values through the optics, beside a linear model without them."""
    from devices.storage import require_new
    from specklekit.io.models import save_model
    from specklekit.io.setup import open_backend
    from specklekit.learning.fit.files import TrainingFiles
    from specklekit.learning.fit.fitting import fit_model
    from specklekit.learning.fit.settings import FitSettings

    require_new(output)
    optical = {"features": features, "depth": depth, "encoding": encoding, "root": root, "reference": reference}
    learning = {"task": task, "readout": readout, "series": series, "refit": refit, "optics": optics is not False}
    guards = {"allow_clipping": allow_clipping, "assume_still": assume_still}
    settings = FitSettings.parse(optical | learning | guards, "fit")
    form = layout(separator, decimal, skip_rows, header, unlabelled)
    with ExitStack() as opened:
        files = TrainingFiles(opened, form, drop or (), settings.task)
        rows = files.training(data, target, optics_were_chosen=setup is not None or optics is not None)
        test_set = files.test(test, test_target, target, rows)
        backend = opened.enter_context(open_backend(setup)) if setup else None
        frames = depth * (len(rows.targets) + (len(test_set[1]) if test_set else 0))
        with progress(frames) as update:
            options = settings.model_dump()
            model = fit_model(
                rows.values,
                rows.targets,
                backend,
                test=test_set,
                seed=seed,
                columns=rows.names,
                progress=update,
                **options,
            )
    save_model(dataclasses.replace(model, target_column=rows.target_column), output)
    _show_fit(model, output, as_json)


def _show_fit(model: Model, output: Path, as_json: bool) -> None:
    facts = model.facts
    classes = "" if model.classes is None else f" into {len(model.classes)} classes"
    heading = f"{facts['task'].capitalize()}{classes}, from {facts['n_samples']:,} rows of {facts['n_inputs']:,} inputs"
    metric = "R²" if model.classes is None else "accuracy"
    source = "optical features" if model.stages else "pixels of the frames"
    table = [
        (f"{metric} on {facts['n_held_out']:,} held-out rows", ""),
        (f"with {facts['features']:,} {source}", f"{facts['score']:.4f}"),
    ]
    if facts["linear_score"] is not None:
        table.append(("linear, without optics", f"{facts['linear_score']:.4f}"))
    saved = f"Model, fitted again on all the rows: {output}" if facts["refit"] else f"Model: {output}"
    result = {**facts, "model": str(output), "setup": model.bench.setup if model.bench else None}
    show(result, as_json, heading, table, saved)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A file that `fit` wrote.")],
    data: Data,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A .csv or .npy file. [default: print]")] = None,
    setup: Annotated[
        Path | None, typer.Option(help="The model's set-up if that is a physical rig, or the bench of its twin.")
    ] = None,
    probabilities: Annotated[bool, _flag("--probabilities", "Add a column for each class.")] = False,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Predict with a fitted model: a line for each row."""
    from devices.storage import require_new
    from readout.metrics import softmax
    from specklekit.io.models import load_model
    from specklekit.io.setup import open_backend
    from specklekit.learning.fit.files import data_for

    require_new(output)
    fitted = load_model(model)
    if probabilities and fitted.classes is None:
        raise ValueError("a regression has no probabilities")
    with ExitStack() as opened:
        rows = data_for(fitted, data, layout(separator, decimal, skip_rows, header), opened)
        backend = opened.enter_context(open_backend(setup)) if setup else None
        scores = fitted.scores(rows, backend)

    values = fitted.decide(scores)
    classes = fitted.classes.tolist() if probabilities and fitted.classes is not None else []
    shares = softmax(scores) if classes else scores[:, :0]
    if output:
        _write_predictions(output, values, classes, shares)
    if as_json:
        by_class = {"classes": classes, "probabilities": shares.tolist()} if classes else {}
        show({"predictions": values.tolist()} | by_class, as_json)
    elif not output:
        sys.stdout.write(_as_csv(values, classes, shares))


def _write_predictions(output: Path, values: Array, classes: list[Any], shares: Array) -> None:
    import numpy as np

    from devices.storage import new_file

    with new_file(output) as draft, draft.open("wb") as file:
        if output.suffix.lower() == ".npy":
            np.save(file, values)
        else:
            file.write(_as_csv(values, classes, shares).encode())


def _as_csv(values: Array, classes: list[Any], shares: Array) -> str:
    """The predictions, then the probability of each of ``classes``."""
    from specklekit.io.outputs import write_csv

    columns = values.reshape(len(values), -1).T.tolist()
    names = ["prediction"] if values.ndim == 1 else [f"prediction_{number}" for number in range(len(columns))]
    names += [f"p_{label}" for label in classes]
    text = io.StringIO()
    write_csv(text, names, zip(*columns, *shares.T.tolist(), strict=True))
    return text.getvalue()
