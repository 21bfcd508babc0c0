"""``calibrate``."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from specklekit.cli.console import Json, Resume, say, show
from specklekit.cli.record import record_with_progress

if TYPE_CHECKING:
    from calibration.report import Report
    from optics.backend import Backend

app = typer.Typer(help="Check a set-up, a recording, or frames that you have.", no_args_is_help=True)

Run = Annotated[Path, typer.Argument(metavar="SETUP_OR_RUN", help="A set-up file or a recording.")]
Source = Annotated[
    Path, typer.Argument(metavar="SETUP_OR_FILE", help="A set-up, a recording, .npy, .npz, TIFF, PNG or a folder.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Store the calibration in this HDF5 file.")]
Plot = Annotated[Path | None, typer.Option(help="Draw the result to a .png, .pdf or .svg file.")]
Black = Annotated[float, typer.Option(help="For a file of frames: the counts with no light.")]


def _run(
    source: Path,
    measure: Callable[["Backend"], "Report"],
    output: Path | None,
    plot: Path | None,
    as_json: bool,
    from_file: Callable[[], "Report"] | None = None,
    extra: dict[str, Any] | None = None,
) -> None:
    """Measure the backend, or analyse the file; then store, draw, print and exit."""
    from devices.storage import require_new, versions
    from optics.bench import describe
    from specklekit.io.calibrations import save_calibration
    from specklekit.io.setup import open_backend
    from specklekit.reports.verdicts import view

    require_new(output)
    require_new(plot)
    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"the plot {plot} must be a .png, .pdf or .svg file")
    with ExitStack() as opened:
        backend = None if from_file else opened.enter_context(open_backend(source))
        report = measure(backend) if backend else from_file()  # type: ignore[misc]
        origin = {"setup": describe(backend).setup} if backend else {"source": str(source)}
        if output:
            save_calibration(report, output, backend)
    title, table, draw = view(report)
    if plot:
        draw().savefig(plot)
    rows = [*table, *((name, f"{value:.4g}") for name, value in (extra or {}).items())]
    lines = f"{title} {'passed' if report.passed else 'FAILED'}", rows, *(f"Likely cause - {c}" for c in report.causes)
    show(report.summary() | (extra or {}) | origin | {"versions": versions()}, as_json, *lines)
    raise typer.Exit(0 if report.passed else 1)


@app.command()
def rank(
    source: Run,
    window: Annotated[int, typer.Option(help="Symbols shown at once.")] = 2,
    alphabet: Annotated[int, typer.Option(help="Different symbols.")] = 27,
    condition_limit: Annotated[
        float | None, typer.Option(help="Largest condition number that passes. [default: 10 times the ideal's]")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Keep the frames in this recording.")] = None,
    resume: Resume = False,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """The rank gate: rank above the noise floor, and condition number."""
    from calibration.rank import check_rank, gate_patterns
    from specklekit.io.setup import open_backend

    def measure(backend: "Backend") -> "Report":
        with ExitStack() as opened:
            if output:
                record_with_progress(backend, gate_patterns(backend, window, alphabet), output, resume)
                backend = opened.enter_context(open_backend(output))
            return check_rank(backend, window, alphabet, condition_limit=condition_limit)

    _run(source, measure, None, plot, as_json)


@app.command()
def camera(source: Source, output: Output = None, plot: Plot = None, as_json: Json = False) -> None:
    """Photon transfer: gain, read noise, full well, linearity, bad pixels."""
    from calibration.camera import analyse_camera, measure_camera
    from specklekit.io.images import holds_frames, read_scenes

    def from_file() -> "Report":
        return analyse_camera(read_scenes(source))

    _run(source, measure_camera, output, plot, as_json, from_file if holds_frames(source) else None)


@app.command()
def speckle(
    source: Source,
    black_level: Black = 0.0,
    gain: Annotated[float | None, typer.Option(min=0, help="For a file: counts per electron, for shot noise.")] = None,
    output: Output = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Contrast, modes, grain size and independent pixels."""
    from calibration.speckle import analyse_speckle, measure_speckle
    from specklekit.io.images import holds_frames, read_frames

    def from_file() -> "Report":
        frames = read_frames(source)
        top = frames.max()  # clipped values pile up there
        return analyse_speckle(frames, black_level, float(top) if (frames == top).sum() > 10 else None, gain)

    _run(source, measure_speckle, output, plot, as_json, from_file if holds_frames(source) else None)


@app.command()
def drift(
    source: Source,
    duration_s: Annotated[
        float | None, typer.Option(help="How long to watch. [default: 10, or a simulated day]")
    ] = None,
    interval_s: Annotated[float | None, typer.Option(min=1e-9, help="For a file: the time between frames.")] = None,
    black_level: Black = 0.0,
    output: Output = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Decorrelation time and laser flicker."""
    from calibration.drift import measure_drift, series_drift
    from specklekit.io.images import holds_frames, read_frames

    def from_file() -> "Report":
        if interval_s is None:
            raise ValueError("a file of frames has no times: give --interval-s")
        return series_drift(read_frames(source), interval_s, black_level)

    _run(
        source,
        lambda b: measure_drift(b, duration_s),
        output,
        plot,
        as_json,
        from_file if holds_frames(source) else None,
    )


@app.command()
def matrix(
    source: Annotated[Path, typer.Argument(metavar="SETUP_OR_FILE", help="A set-up, a recording, or a matrix file.")],
    dataset: Annotated[str | None, typer.Option(help="For a file: the name of the matrix in it.")] = None,
    index: Annotated[int | None, typer.Option(help="For a stack of matrices: which one.")] = None,
    against: Annotated[int | None, typer.Option(help="Give the overlap with this other matrix of the stack.")] = None,
    output: Output = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """The transmission matrix, its rank and its condition number."""
    from calibration.matrix import measure_matrix
    from calibration.spectrum import analyse_matrix, matrix_overlap
    from specklekit.io.matrices import holds_matrix, read_matrix

    if not holds_matrix(source):
        return _run(source, measure_matrix, output, plot, as_json)
    values = read_matrix(source, dataset, index)
    extra = {} if against is None else {"overlap": matrix_overlap(values, read_matrix(source, dataset, against))}
    return _run(source, measure_matrix, output, plot, as_json, lambda: analyse_matrix(values), extra)


@app.command()
def focus(
    source: Annotated[Path, typer.Argument(metavar="SETUP", help="A set-up file.")],
    pixel: Annotated[tuple[int, int] | None, typer.Option(help="Row and column. [default: the centre]")] = None,
    matrix: Annotated[Path | None, typer.Option(help="A stored matrix calibration. [default: measure one]")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the pattern to this .npy file.")] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Focus on one pixel, and compare the enhancement with theory."""
    import numpy as np

    from calibration.focus import measure_focus
    from calibration.matrix import MatrixReport, measure_matrix
    from devices.storage import new_file, require_new
    from specklekit.io.calibrations import load_calibration

    def measure(backend: "Backend") -> "Report":
        known = load_calibration(matrix, backend) if matrix else measure_matrix(backend)
        if not isinstance(known, MatrixReport):
            raise ValueError(f"{matrix} is not the calibration of a measured matrix")
        report = measure_focus(backend, known, pixel)
        if output:
            with new_file(output) as draft, draft.open("wb") as file:
                np.save(file, report.pattern[None])
        return report

    require_new(output)
    _run(source, measure, None, plot, as_json)


@app.command("all")
def everything(
    source: Run,
    out: Annotated[Path, typer.Option("--out", "-o", help="Folder for the results.")] = Path("bench-calibration"),
    as_json: Json = False,
) -> None:
    """Every check: one verdict, an HTML report and a digital twin."""
    from specklekit.io.setup import open_backend
    from specklekit.reports.survey import calibrate_all
    from specklekit.reports.verdicts import view

    with open_backend(source) as backend:
        survey = calibrate_all(backend, out, say)
    parts: list[Any] = []
    for report in survey.reports.values():
        parts += [*view(report)[:2], *(f"  FAILED - {cause}" for cause in report.causes)]
    parts += [survey.verdict, f"Report: {survey.page}", f"Digital twin: {survey.twin or 'none; the report says why'}"]
    show(survey.summary(), as_json, *parts)
    raise typer.Exit(0 if survey.passed else 1)
