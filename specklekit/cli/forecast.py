"""``forecast``."""

import dataclasses
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from specklekit.cli.console import Json, progress, say, show
from specklekit.cli.file_options import Decimal, Header, Separator, SkipRows, layout

if TYPE_CHECKING:
    from optics.rows import Array
    from specklekit.learning.forecasting.forecaster import Forecaster, ForecastReport

app = typer.Typer()


@app.command()
def forecast(
    series: Annotated[Path, typer.Argument(help="A table or an array, with a row for each step, oldest first.")],
    steps: Annotated[int | None, typer.Option(help="Continue the series by so many steps, in closed loop.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .npy or .csv file: those steps, or else a prediction from each row."),
    ] = None,
    setup: Annotated[Path | None, typer.Option(help="A set-up file. [default: ideal optics]")] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN_OR_FILE", help="Predict this from the series, which drives it.")
    ] = None,
    horizon: Annotated[int | None, typer.Option(help="Steps ahead to predict. [default: 1, or 0 for a target]")] = None,
    truth: Annotated[Path | None, typer.Option(help="What really followed the series, to compare with.")] = None,
    plot: Annotated[Path | None, typer.Option(help="A .png, .pdf or .svg of predictions against the truth.")] = None,
    save: Annotated[Path | None, typer.Option(help="Keep the forecaster, such as forecaster.h5.")] = None,
    model: Annotated[Path | None, typer.Option(help="Use a saved forecaster, and fit none.")] = None,
    delays: Annotated[int | None, typer.Option(help="Rows that the SLM shows at once. [default: found]")] = None,
    features: Annotated[int | None, typer.Option(help="Pixels to read. [default: up to 2048]")] = None,
    repeats: Annotated[
        int | None, typer.Option(help="Frames averaged for a step of the loop. [default: 16 to 64, or 4 on a rig]")
    ] = None,
    allow_clipping: Annotated[bool, typer.Option("--allow-clipping", help="Accept a saturated camera.")] = False,
    seed: Annotated[int, typer.Option(help="Draws the encoding, the order of exposure and the ideal medium.")] = 0,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave out a column, such as the time. Repeat for more.")
    ] = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Learn a time series through the optics and continue it, beside a linear model without them."""
    from specklekit.io.forecasters import load_forecaster, save_forecaster
    from specklekit.io.setup import open_backend
    from specklekit.learning.forecasting.files import read_driven, read_series
    from specklekit.learning.forecasting.fitting import MOST_ROWS, fit_forecaster
    from specklekit.learning.forecasting.forecaster import require_loop
    from specklekit.reports.forecast import plot_forecast
    from specklekit.reports.plots import save_figure

    _require_outputs(output, plot, save)
    shapes_a_fit = seed or allow_clipping or any(given is not None for given in (horizon, delays, features, repeats))
    if model and (shapes_a_fit or save):
        raise ValueError("--model uses a forecaster as it is, so it takes none of the options of a fit")
    if steps is None and (truth or (model and (plot or not output))):
        raise ValueError("give --steps" if truth or plot else "give --steps, or -o for a prediction from each row")

    form = layout(separator, decimal, skip_rows, header)
    dropped = drop or ()
    if target:
        rows, driven = read_driven(series, target, form, dropped)
    else:
        rows = read_series(series, form, dropped)
        driven = None
    if steps is not None:
        require_loop(steps, rows[0].size, 1 if horizon is None else horizon, target is not None)
    followed = read_series(truth, form, dropped) if truth else None
    if followed is not None and followed[0].size != rows[0].size:
        raise ValueError(f"{truth} has {followed[0].size} variables, and {series} has {rows[0].size}")

    with ExitStack() as opened:
        backend = opened.enter_context(open_backend(setup)) if setup else None
        if model:
            forecaster = load_forecaster(model)
        else:
            say("Choosing the settings on held-out rows")
            with progress(min(len(rows), MOST_ROWS)) as update:
                forecaster = fit_forecaster(
                    rows,
                    backend,
                    target=driven,
                    horizon=horizon,
                    delays=delays,
                    features=features,
                    repeats=repeats,
                    allow_clipping=allow_clipping,
                    seed=seed,
                    progress=update,
                )
        if save:
            save_forecaster(forecaster, save)
        future = None
        if steps is not None:
            with progress(steps, "steps") as update:
                future = forecaster.forecast(steps, rows, backend, update)
        if output:
            _write_rows(output, forecaster.predict(rows, backend) if future is None else future)
    if plot:
        save_figure(plot_forecast(forecaster, future, followed), plot)
    files = {"output": output, "plot": plot, "forecaster": save}
    _show(forecaster, None if output else future, _against_truth(rows, future, followed), files, as_json)


def _require_outputs(output: Path | None, plot: Path | None, save: Path | None) -> None:
    """Refuse what could not be written, before the work."""
    from devices.storage import require_new
    from specklekit.reports.plots import require_plot_path

    require_new(output)
    require_new(save)
    require_plot_path(plot)
    if output and output.suffix.lower() not in (".npy", ".csv"):
        raise ValueError(f"the output {output} must be a .npy or .csv file")
    paths = [path.resolve() for path in (output, plot, save) if path]
    if len(set(paths)) < len(paths):
        raise ValueError("-o, --plot and --save each need a file of their own")


def _write_rows(output: Path, rows: Array) -> None:
    import numpy as np

    from devices.storage import new_file

    with new_file(output) as draft, draft.open("wb") as file:
        if output.suffix.lower() == ".npy":
            np.save(file, rows)
        else:
            np.savetxt(file, rows, fmt="%.17g", delimiter=",")


def _against_truth(rows: Array, future: Array | None, followed: Array | None) -> dict[str, int]:
    from specklekit.learning.forecasting.loop import valid_steps

    if future is None or followed is None:
        return {}
    return {"truth_valid_steps": valid_steps(future, followed, rows), "truth_steps": min(len(future), len(followed))}


def _show(
    forecaster: Forecaster,
    unwritten: Array | None,
    against_truth: dict[str, int],
    files: dict[str, Path | None],
    as_json: bool,
) -> None:
    report = forecaster.report
    settings = report.settings
    result: dict[str, Any] = dataclasses.asdict(report) | against_truth | files
    result["setup"] = forecaster.stage.bench.setup if forecaster.stage else None
    heading = (
        f"Fitted on {report.rows:,} rows, with {settings.delays} at a time, and scored on {report.held_out_rows:,}"
    )
    lines = []
    if against_truth:
        lines.append(
            "The forecast was valid for {truth_valid_steps:,} of {truth_steps:,} steps".format(**against_truth)
        )
    lines += [f"{name.capitalize()}: {path}" for name, path in files.items() if path]
    if unwritten is not None:
        result["future"] = unwritten.tolist()
        lines += [",".join(f"{value:.8g}" for value in row) for row in unwritten.reshape(len(unwritten), -1)]
    show(result, as_json, heading, _scores(report), *lines)


def _scores(report: ForecastReport) -> list[tuple[str, ...]]:
    def valid(steps: int | None) -> str:
        if steps is None:
            return ""
        return f"{steps:,} or more" if steps == report.loop_steps else f"{steps:,}"

    loop_title = "" if report.loop_steps is None else "valid steps in closed loop"
    name = f"with {report.features:,} optical features" if report.features else "the optics added nothing"
    return [
        ("", f"NRMSE at a horizon of {report.horizon}", loop_title),
        (name, f"{report.nrmse:.4g}", valid(report.valid_steps)),
        ("linear, without optics", f"{report.linear_nrmse:.4g}", valid(report.linear_valid_steps)),
    ]
