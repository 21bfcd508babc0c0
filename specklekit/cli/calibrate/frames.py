"""``calibrate camera``, ``speckle`` and ``drift``: the checks that also take plain frames."""

from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.calibrate.shared import Output, Plot, finish
from specklekit.cli.console import Json, say
from specklekit.cli.file_options import FORMATS, Dataset, with_dataset

Source = Annotated[Path, typer.Argument(metavar="SETUP_OR_FILE", help=f"A set-up, a recording, or frames: {FORMATS}")]
Black = Annotated[float, typer.Option(help="For a file of frames: the counts with no light.")]


def camera(
    source: Source, dataset: Dataset = None, output: Output = None, plot: Plot = None, as_json: Json = False
) -> None:
    """Photon transfer: gain, read noise, full well, linearity, bad pixels."""
    from specklekit.checks.camera import CHECK, analyse_file
    from specklekit.checks.running import Outputs, keep_analysis, measure_source
    from specklekit.io.frames import holds_frames

    outputs = Outputs(output, plot)
    source = with_dataset(source, dataset)
    if holds_frames(source):
        finish(keep_analysis(source, analyse_file(source), outputs), as_json)
    finish(measure_source(source, CHECK.run, outputs, say), as_json)


def speckle(
    source: Source,
    black_level: Black = 0.0,
    gain: Annotated[float | None, typer.Option(min=0, help="For a file: counts per electron, for shot noise.")] = None,
    dataset: Dataset = None,
    output: Output = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Contrast, modes, grain size and independent pixels."""
    from specklekit.checks.running import Outputs, keep_analysis, measure_source
    from specklekit.checks.speckle import CHECK, analyse_file
    from specklekit.io.frames import holds_frames

    outputs = Outputs(output, plot)
    source = with_dataset(source, dataset)
    if holds_frames(source):
        finish(keep_analysis(source, analyse_file(source, black_level, gain), outputs), as_json)
    finish(measure_source(source, CHECK.run, outputs, say), as_json)


def drift(
    source: Source,
    duration_s: Annotated[
        float | None, typer.Option(help="How long to watch. [default: 10, or a simulated day]")
    ] = None,
    interval_s: Annotated[float | None, typer.Option(min=1e-9, help="For a file: the time between frames.")] = None,
    black_level: Black = 0.0,
    dataset: Dataset = None,
    output: Output = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Decorrelation time and laser flicker."""
    from calibration.drift import measure_drift
    from specklekit.checks.drift import analyse_file
    from specklekit.checks.running import Outputs, keep_analysis, measure_source
    from specklekit.io.frames import holds_frames

    outputs = Outputs(output, plot)
    source = with_dataset(source, dataset)
    if holds_frames(source):
        finish(keep_analysis(source, analyse_file(source, interval_s, black_level), outputs), as_json)
    finish(measure_source(source, lambda inspection: measure_drift(inspection.bench, duration_s), outputs), as_json)
