"""The camera check."""

from pathlib import Path
from typing import TYPE_CHECKING

from calibration.camera import CameraReport, analyse_camera, measure_camera
from optics.description import SENSOR
from specklekit.checks.record import Check, shown
from specklekit.io.images import read_scenes
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, ORANGE, add_axes, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def analyse_file(path: Path) -> CameraReport:
    return analyse_camera(read_scenes(path))


def _table(report: CameraReport) -> Table:
    limit = "at most {:.3g} e- (lost in the rounding)" if report.read_noise_is_limit else "{:.4g} e-"
    return [
        ("gain", shown(report.gain_counts_per_e, "{:.4g} counts/e-")),
        ("read noise", shown(report.read_noise_e, limit)),
        ("black level", f"{report.black_level:.4g} counts"),
        ("full well", shown(report.full_well_e, "{:,.0f} e-", "not reached")),
        ("dynamic range", shown(report.dynamic_range_db, "{:.1f} dB")),
        ("linearity error", shown(report.linearity_error, "{:.2%}")),
        ("dark non-uniformity", shown(report.dsnu_e, "{:.2g} e-")),
        ("gain non-uniformity", shown(report.prnu, "{:.3%}", "not measured: it needs a flat field")),
        ("bad pixels", f"{len(report.hot)} hot, {len(report.dead)} dead"),
    ]


def _draw(report: CameraReport) -> "Figure":
    """The photon-transfer curve."""
    figure = new_figure(height=3.2)
    axes, (level, variance) = add_axes(figure), report.curve.T
    axes.plot(level, variance, ".", color=BLUE, label="measured")
    gain = report.gain_counts_per_e
    dark = 0 if report.read_noise_is_limit else (gain * report.read_noise_e) ** 2
    axes.plot(level, gain * level + dark + 1 / 12, color=ORANGE, lw=1, label="shot noise + dark noise")
    axes.set(xlabel="mean above black (counts)", ylabel="temporal variance (counts²)")
    axes.legend(frameon=False)
    return figure


CHECK = Check(
    name="camera",
    title="Camera",
    report=CameraReport,
    measure=lambda inspection: measure_camera(inspection.bench),
    table=_table,
    figure=_draw,
    caption="Temporal variance against mean.",
    depends_on=("frame_shape", "camera_origin", *SENSOR),
)
