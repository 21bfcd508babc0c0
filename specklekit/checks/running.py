"""One check from start to end: measure a source, store the result, and draw it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibration.report import Report
from devices.storage import require_new, versions
from optics.bench import Bench
from specklekit.checks.record import Inspection
from specklekit.checks.views import View, view
from specklekit.io.calibrations import save_calibration
from specklekit.io.setup import open_backend
from specklekit.reports.plots import require_plot_path, save_figure


@dataclass(frozen=True)
class Outputs:
    """Where a result goes. Both are refused before any work, if they could not be written."""

    calibration: Path | None = None
    plot: Path | None = None

    def __post_init__(self) -> None:
        require_new(self.calibration)
        require_plot_path(self.plot)
        if self.plot and self.plot == self.calibration:
            raise ValueError(f"{self.plot} cannot hold both the calibration and the plot")


@dataclass(frozen=True)
class Outcome:
    view: View
    source: Path
    setup: dict[str, Any] | None
    """None if the source was a file of frames or a matrix."""

    def summary(self) -> dict[str, Any]:
        origin = {"source": str(self.source)} if self.setup is None else {"setup": self.setup}
        return self.view.report.summary() | origin | {"versions": versions()}


def measure_source(
    source: Path,
    measure: Callable[[Inspection], Report],
    outputs: Outputs,
    progress: Callable[[str], object] = lambda message: None,
) -> Outcome:
    """Open a set-up or a recording, and measure it."""
    with open_backend(source) as backend:
        bench = Bench.of(backend)
        report = measure(Inspection(bench, progress=progress))
        setup = bench.describe().setup
        if outputs.calibration:
            save_calibration(report, outputs.calibration, bench)
    return _drawn(Outcome(view(report), source, setup), outputs.plot)


def keep_analysis(source: Path, report: Report, outputs: Outputs) -> Outcome:
    """The same for a result that came from a plain file."""
    if outputs.calibration:
        save_calibration(report, outputs.calibration)
    return _drawn(Outcome(view(report), source, None), outputs.plot)


def _drawn(outcome: Outcome, plot: Path | None) -> Outcome:
    if plot:
        save_figure(outcome.view.draw(), plot)
    return outcome
