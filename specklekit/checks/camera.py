"""The camera check."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from calibration.camera import CameraReport, analyse_camera, measure_camera
from calibration.camera.analysis import LINEARITY_LIMIT
from calibration.camera.darkness import ROUNDING
from calibration.camera.transfer import FIT_RANGE
from optics.description import SENSOR
from specklekit.checks.record import Check, shown
from specklekit.io.scenes import read_scenes
from specklekit.reports.page import Table
from specklekit.reports.plots import BLUE, GREY, ORANGE, add_axes, add_legend, mark_empty, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def analyse_file(path: Path) -> CameraReport:
    return analyse_camera(read_scenes(path))


def _table(report: CameraReport) -> Table:
    read_noise = "at most {:.3g} e- (lost in the rounding)" if report.read_noise_is_limit else "{:.4g} e-"
    has_gain = report.gain_counts_per_e is not None
    no_prnu = "not measured: it needs a flat field" if has_gain else "not measured"
    return [
        ("gain", shown(report.gain_counts_per_e, "{:.4g} counts/e-")),
        ("read noise", shown(report.read_noise_e, read_noise)),
        ("black level", shown(report.black_level, "{:.2f} counts")),
        ("full well", shown(report.full_well_e, "{:,.0f} e-", "not reached" if has_gain else "not measured")),
        ("dynamic range", shown(report.dynamic_range_db, "{:.1f} dB")),
        ("linearity error", shown(report.linearity_error, f"{{:.2%}} (limit {LINEARITY_LIMIT:.0%})")),
        ("dark non-uniformity", shown(report.dsnu_e, "{:.2g} e-")),
        ("gain non-uniformity", shown(report.prnu, "{:.3%}", no_prnu)),
        ("bad pixels", f"{len(report.hot)} hot, {len(report.dead)} dead" if len(report.curve) else "not measured"),
    ]


def _draw(report: CameraReport) -> Figure:
    figure = new_figure(height=3.2)
    axes = add_axes(figure)
    axes.set(xlabel="mean above black (counts)", ylabel="temporal variance (counts²)")
    if not len(report.curve):
        mark_empty(axes)
        return figure
    level, variance = report.curve.T
    axes.plot(level, variance, ".", color=BLUE, label="measured")
    if (gain := report.gain_counts_per_e) is not None:
        read_noise_e = 0.0 if report.read_noise_is_limit else report.read_noise_e or 0.0
        ends = np.array([0, level.max()])
        axes.plot(ends, gain * ends + (gain * read_noise_e) ** 2 + ROUNDING, color=ORANGE, lw=1, label="fitted gain")
        if report.full_well_e is not None:
            saturation = gain * report.full_well_e
            axes.axvline(FIT_RANGE * saturation, color=GREY, ls=":", label="end of the fit")
            axes.axvline(saturation, color=GREY, ls="--", label="saturation")
    add_legend(figure)
    return figure


CHECK = Check(
    name="camera",
    title="Camera",
    report=CameraReport,
    measure=lambda inspection: measure_camera(inspection.bench, diagnosis=inspection.diagnosis),
    table=_table,
    figure=_draw,
    caption=(
        "Photon transfer. On a linear camera and a still bench, a pixel's variance from frame to frame grows in "
        "step with its mean, and the slope is the gain. The variance collapses where the sensor saturates."
    ),
    depends_on=("frame_shape", "camera_origin", *SENSOR, "physics"),
    simulated_keys=("camera.",),
)
