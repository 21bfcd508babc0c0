"""Each calibration's result as a title, a table and a figure."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from calibration.camera import CameraReport
from calibration.drift import DriftReport
from calibration.focus import FocusReport
from calibration.matrix import MatrixReport
from calibration.rank import RankReport
from calibration.report import Report
from calibration.speckle import SpeckleReport
from calibration.spectrum import MatrixSpectrum
from specklekit.reports import plots
from specklekit.reports.page import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class View(NamedTuple):
    title: str
    table: Table
    draw: Callable[[], "Figure"]


def view(report: Report) -> View:
    match report:
        case RankReport():
            return View("Rank gate", rank_table(report), lambda: plots.plot_spectrum(report))
        case CameraReport():
            return View("Camera", _camera_table(report), lambda: plots.plot_camera(report))
        case SpeckleReport():
            return View("Speckle", _speckle_table(report), lambda: plots.plot_speckle(report))
        case DriftReport():
            return View("Drift", _drift_table(report), lambda: plots.plot_drift(report))
        case MatrixReport():
            return View("Matrix", _matrix_table(report), lambda: plots.plot_matrix(report.spectrum))
        case MatrixSpectrum():
            return View("Matrix", _spectrum_table(report), lambda: plots.plot_matrix(report))
        case FocusReport():
            gain = f"{report.enhancement:.1f} (theory {report.theory:.1f})"
            rows = [("pixel", str(report.pixel)), ("enhancement", gain)]
            return View("Focus", rows, lambda: plots.plot_focus(report))
    raise TypeError(f"{type(report).__name__} is not the result of a calibration")


def plot(report: Report) -> "Figure":
    """The matplotlib figure of any calibration's result."""
    return view(report).draw()


def _or(value: float | None, form: str, otherwise: str = "not measured") -> str:
    return otherwise if value is None or value != value else form.format(value)


def rank_table(report: RankReport) -> Table:
    ideal = f"ideal medium {report.ideal_condition_number:.1f}, limit {report.condition_limit:.0f}"
    found = "" if report.rank >= report.expected_rank else f" over the {report.rank} directions found"
    exposure = f" in {report.exposure_s * 1e3:.3g} ms" if report.exposure_s else ""
    return [
        ("rank", f"{report.rank} of {report.expected_rank}"),
        ("condition number", f"{report.condition_number:.1f}{found} ({ideal})" if report.rank else "none"),
        ("margin", f"{report.margin:,.2f} times the noise floor"),
        ("pixels kept", f"{report.pixels_kept} of {report.pixels} ({report.saturated_fraction:.3%} of values clipped)"),
        ("mean level", f"{report.mean_level:.4g} above black{exposure}"),
        ("laser flicker", f"{report.flicker:.1%}"),
    ]


def _camera_table(report: CameraReport) -> Table:
    limit = "at most {:.3g} e- (lost in the rounding)" if report.read_noise_is_limit else "{:.4g} e-"
    return [
        ("gain", _or(report.gain_counts_per_e, "{:.4g} counts/e-")),
        ("read noise", _or(report.read_noise_e, limit)),
        ("black level", f"{report.black_level:.4g} counts"),
        ("full well", _or(report.full_well_e, "{:,.0f} e-", "not reached")),
        ("dynamic range", _or(report.dynamic_range_db, "{:.1f} dB")),
        ("linearity error", _or(report.linearity_error, "{:.2%}")),
        ("dark non-uniformity", _or(report.dsnu_e, "{:.2g} e-")),
        ("gain non-uniformity", _or(report.prnu, "{:.3%}", "not measured: it needs a flat field")),
        ("bad pixels", f"{len(report.hot)} hot, {len(report.dead)} dead"),
    ]


def _speckle_table(report: SpeckleReport) -> Table:
    removed = "envelope and noise" if report.noise_removed else "envelope, but not the noise,"
    return [
        ("contrast", f"{report.contrast:.3f} with the {removed} taken out; {report.raw_contrast:.3f} raw"),
        ("modes", f"{report.modes:.2f}"),
        ("gamma law", f"within {report.gamma_distance:.3f}"),
        ("grain", "{:.2f} px ({:.2f} down, {:.2f} across)".format(report.grain_px, *report.grain_rows_columns_px)),
        ("independent pixels", f"{report.independent_pixels:,} of {report.pixels:,}, at a stride of {report.stride}"),
    ]


def _drift_table(report: DriftReport) -> Table:
    longer = f"over {report.duration_s:,.3g} s" if report.duration_s < 1000 else f"over {report.duration_s:,.0f} s"
    return [
        ("decorrelation time", _or(report.decorrelation_s, "{:.4g} s", longer)),
        ("steady for", _or(report.steady_s, "{:.3g} s", longer)),
        ("last correlation", f"{report.final_correlation:.3f}"),
        ("laser flicker", f"{report.flicker:.2%}"),
    ]


def _spectrum_table(spectrum: MatrixSpectrum) -> Table:
    return [
        ("rank", f"{spectrum.rank} of {spectrum.full_rank}"),
        ("condition number", f"{spectrum.condition_number:.4g}"),
        ("Marchenko-Pastur", f"within {spectrum.marchenko_pastur_distance:.3f}"),
    ]


def _matrix_table(report: MatrixReport) -> Table:
    limit = _or(report.prediction_limit, " (the noise allows {:.4f})", "")
    return [
        ("method", report.method),
        *_spectrum_table(report.spectrum),
        ("unseen patterns", f"correlation {report.prediction:.4f}{limit}"),
        ("undetermined", report.undetermined),
    ]
