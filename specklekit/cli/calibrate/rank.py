"""``calibrate rank``."""

from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.calibrate.shared import Plot, Run, finish
from specklekit.cli.console import Json, Resume, progress
from specklekit.cli.record import record_with_progress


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
    from calibration.rank import RankReport, check_rank, gate_patterns
    from devices.recording.reader import Recording
    from optics.rows import Rows
    from specklekit.checks.record import Inspection
    from specklekit.checks.running import Outputs, measure_source
    from specklekit.io.setup import open_backend

    def measure(inspection: Inspection) -> RankReport:
        bench = inspection.bench
        if bench.recording and output is None:
            return check_rank(bench, window, alphabet, condition_limit=condition_limit)
        patterns: Rows = gate_patterns(bench, window, alphabet)
        if output is None:
            with progress(patterns.shape[0]) as update:
                return check_rank(bench, window, alphabet, condition_limit=condition_limit, progress=update)
        if resume and output.exists():
            with Recording(output) as started:
                if started.format_version == 1:  # it goes on with the sequence that it began
                    patterns = started.patterns[:]
        record_with_progress(bench, patterns, output, resume, guard=False)  # bad frames are the gate's to judge
        with open_backend(output) as replay:
            return check_rank(replay, window, alphabet, condition_limit=condition_limit)

    finish(measure_source(source, measure, Outputs(plot=plot)), as_json)
