"""The statistics of the speckle: contrast, modes, grain, and how many pixels are independent."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np

from calibration import causes
from calibration.camera.pixels import offset_pattern
from calibration.causes import cause
from calibration.diagnosis import Diagnosis, diagnose
from calibration.frames import pick, repeats
from calibration.report import LEAST_PIXELS, Report
from calibration.texture import Texture, texture_of, unlike_speckle
from optics.backend import Backend, Series, StoredRun
from optics.bench import Bench
from optics.ceiling import find_ceiling
from optics.exposure import LEAD_IN
from optics.patterns import random_patterns
from optics.rows import Array, Rows, as_rows, spread

MOST_MODES = 10

_VALUES = 2**22  # enough for any figure here
_MOST_PATTERNS = 64
_MOST_CLIPPED = 0.01  # of the values. That lowers the contrast by 4 %
_DISFIGURING = 0.1  # with more of them clipped, speckle no longer looks like speckle
_MOST_UNEXPLAINED = 0.04  # of the variance may differ between two exposures, on a bench that is not still
_MOST_NONLINEARITY = 0.03  # as from a gamma of 0.96, which lowers the contrast by 4 %
_MOST_GAMMA = 0.04  # from 1, likewise
_LEAST_GRAINS = 20  # in a frame
_FEWEST_DARKS = 4
_UNREST = causes.DRIFT, causes.UNSTEADY, causes.LAG, causes.REPEATED_FRAMES
_HIDE_A_GAMMA = causes.INCOHERENT, causes.GREY_TABLE, causes.NO_MODULATION, causes.UNEVEN_BEAM
_LOW_CONTRAST = causes.INCOHERENT, causes.SMALL_GRAINS, causes.SEVERAL_MODES, causes.LEAKAGE


@dataclass(frozen=True, eq=False)
class SpeckleReport(Report):
    """The statistics of the speckle. A figure is None where a cause keeps it from being measured.

    Attributes
    ----------
    contrast
        Standard deviation over mean, with the beam's envelope taken out, and the noise too if ``noise_removed``.
    raw_contrast
        The same with only the black level taken out.
    noise_removed
        Whether pairs of exposures or a known gain allowed that.
    modes
        1 / contrast²: how many equal speckle patterns add in intensity.
    gamma_distance
        The largest gap between the distribution of the intensities and the gamma law of the same contrast.
    grain_px, grain_rows_columns_px
        Full width at half maximum of the intensity's autocorrelation, and at least 1; and the same (down, across).
    independent_pixels, pixels
        How many of the frame's pixels are lit and independent, and how many it has.
    stride
        ``frame[::stride[0], ::stride[1]]`` keeps pixels that are nearly independent.
    saturated_fraction
        The share of the lit values that clipped.
    frame
        (rows, columns): the first frame, in counts.
    quantiles
        Of intensity over envelope, at evenly spaced probabilities.
    correlation
        (2, lags): the autocorrelation down the rows, and across the columns.
    """

    contrast: float | None = None
    raw_contrast: float | None = None
    noise_removed: bool = False
    modes: float | None = None
    gamma_distance: float | None = None
    grain_px: float | None = None
    grain_rows_columns_px: tuple[float, float] | None = None
    independent_pixels: int | None = None
    pixels: int = 0
    stride: tuple[int, int] | None = None
    saturated_fraction: float = 0.0
    frame: Array = field(default_factory=lambda: np.zeros((1, 1)), repr=False)
    quantiles: Array = field(default_factory=lambda: np.empty(0), repr=False)
    correlation: Array = field(default_factory=lambda: np.empty((2, 0)), repr=False)


def measure_speckle(backend: Backend, *, diagnosis: Diagnosis | None = None) -> SpeckleReport:
    """Measure the speckle's contrast and grain, on random patterns that are exposed twice each.

    Parameters
    ----------
    backend
        A live bench, which gets an exposure that suits the patterns; or a recording, whose own frames are taken.
    diagnosis
        That of this backend, if you have it. Otherwise one is made.

    Returns
    -------
    SpeckleReport

    Examples
    --------
    >>> import specklekit as sk
    >>> setup = {"slm": {"shape": [6, 9]}, "medium": {"polarisation": 0}, "camera": {"shape": [32, 64]}}
    >>> round(sk.measure_speckle(sk.open_backend(setup)).modes)
    2
    """
    bench = Bench.of(backend)
    diagnosis = diagnosis or diagnose(bench)
    count = max(2, min(_MOST_PATTERNS, _VALUES // math.prod(bench.frame_shape)))
    frames = _recorded(bench.recording, count) if bench.recording else _exposed_twice(bench, count, diagnosis)
    black_level = bench.black_level if diagnosis.black_level is None else diagnosis.black_level
    return _judge(frames, black_level, diagnosis.ceiling, None, diagnosis, _offsets(bench, black_level))


def analyse_speckle(
    frames: Rows, black_level: float = 0.0, saturation: float | None = None, gain_counts_per_e: float | None = None
) -> SpeckleReport:
    """The statistics of speckle frames that you have.

    Parameters
    ----------
    frames
        (n, rows, columns) counts; or (n, 2, rows, columns), two exposures of each scene, which tell the noise.
    black_level
        Counts with no light.
    saturation
        The count at which the camera clips. A lower one that the frames show takes its place.
    gain_counts_per_e
        With this, the shot noise of single exposures is taken out.

    Returns
    -------
    SpeckleReport

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> four_modes = np.random.default_rng(0).gamma(4, 100, (3, 128, 128))
    >>> round(sk.analyse_speckle(four_modes).contrast, 2)
    0.5
    """
    frames = as_rows(frames)
    if len(frames.shape) not in (3, 4) or not math.prod(frames.shape):
        raise ValueError(f"frames must be (n, rows, columns) or (n, 2, rows, columns), and not {frames.shape}")
    if not math.isfinite(black_level):
        raise ValueError(f"the black level must be a number of counts, not {black_level}")
    chosen = spread(frames, max(1, _VALUES // math.prod(frames.shape[-2:])))
    if not np.isfinite(chosen).all():
        raise ValueError("the frames must hold finite numbers")
    chosen = chosen[:, :2] if chosen.ndim == 4 else chosen[:, None]
    return _judge(chosen, black_level, saturation, gain_counts_per_e, None)


def suitable_patterns(bench: Bench, count: int, diagnosis: Diagnosis) -> Array:
    """Random patterns that are half lit, or less if they would clip at an exposure that cannot be set."""
    share = 0.5
    can_dim = not bench.adjustable and bench.modulation != "phase" and diagnosis.ceiling is not None
    while can_dim and share * math.prod(bench.input_shape) > 2:
        frame = bench.acquire(random_patterns(bench, 1, lit=share).repeat(LEAD_IN, axis=0))[-1]
        if np.mean(frame[~diagnosis.bad_pixels] >= diagnosis.ceiling) < _MOST_CLIPPED / 10:
            break
        share /= 2
    return random_patterns(bench, count, lit=share)


def _recorded(recording: StoredRun, count: int) -> Array:
    """(n, 2, rows, columns) if the recording repeats some lit patterns, and otherwise (n, 1, rows, columns)."""
    groups = repeats(recording)
    repeated = [group for group in groups if len(group) > 1]
    for candidates, exposures in ((repeated, 2), (groups, 1)):
        numbers = [group[:exposures] for group in candidates[:: max(1, len(candidates) // (4 * count))]]
        if recording.description.modulation != "phase":
            numbers = [group for group in numbers if recording.patterns[group[0] : group[0] + 1].any()]
        if numbers:
            return pick(recording, spread(np.array(numbers), count))
    return pick(recording, [groups[0][:1]])


def _exposed_twice(bench: Bench, count: int, diagnosis: Diagnosis) -> Array:
    showings = 2 + (LEAD_IN if diagnosis.explain(causes.LAG) else 0)
    shown = suitable_patterns(bench, count, diagnosis).repeat(showings, axis=0)
    lead_in = diagnosis.exposure_delay or 0
    shown = np.concatenate([shown[:1].repeat(lead_in, axis=0), shown])
    frames = bench.expose(shown, diagnosis.exposure_s if bench.adjustable else None)[lead_in:]
    return frames.reshape(count, showings, *bench.frame_shape)[:, -2:]


def _offsets(bench: Bench, black_level: float) -> Array | float:
    """The pixels' own black levels, which would pass for speckle where the light is dim."""
    if not bench.adjustable:
        return 0.0
    count = max(_FEWEST_DARKS, min(_MOST_PATTERNS, _VALUES // math.prod(bench.frame_shape)))
    blank = np.zeros((LEAD_IN + count, *bench.input_shape), np.uint8)
    return offset_pattern(bench.expose(blank, bench.exposure_range_s[0], series=Series.PROBE)[LEAD_IN:], black_level)


def _judge(
    frames: Array,
    black_level: float,
    saturation: float | None,
    gain: float | None,
    diagnosis: Diagnosis | None,
    offsets: Array | float = 0.0,
) -> SpeckleReport:
    """``frames`` is (n, 1 or 2 exposures, rows, columns)."""
    is_paired = frames.shape[1] == 2
    report = SpeckleReport(noise_removed=is_paired or bool(gain), pixels=frames[0, 0].size, frame=frames[0, 0].copy())
    if report.pixels < LEAST_PIXELS:
        evidence = f"{report.pixels} cannot show the statistics of speckle, which need {LEAST_PIXELS}"
        return report.with_cause(cause(causes.TOO_FEW_PIXELS, evidence, "read a larger region"))
    if diagnosis and diagnosis.nonlinearity is None:  # these flaws kept it from testing that, and they matter here
        report = report.with_cause(*diagnosis.among(*_UNREST))
    if diagnosis and _bend_matters(diagnosis):
        report = report.with_cause(*diagnosis.explain(causes.NOT_LINEAR))
    if not report.passed:
        return report

    good = ~diagnosis.bad_pixels if diagnosis else None
    texture = texture_of(np.subtract(frames, black_level + offsets, dtype=np.float32), good, gain)
    lit_values = frames[:, :, texture.lit].reshape(-1, texture.lit.sum())
    ceiling = find_ceiling(lit_values, saturation) if lit_values.max() > black_level else saturation
    report = dataclasses.replace(
        report,
        raw_contrast=texture.raw_contrast,
        saturated_fraction=0.0 if ceiling is None else float(np.mean(lit_values >= ceiling)),
        quantiles=texture.quantiles,
        notes=texture.notes,
    )
    if flaws := _why_not_measured(texture, report.saturated_fraction, diagnosis):
        return report.with_cause(*flaws)
    return _with_figures(report, texture, diagnosis)


def _bend_matters(diagnosis: Diagnosis) -> bool:
    """Whether a bend that the diagnosis may have found is, or could be, large enough to change the contrast."""
    if diagnosis.among(causes.NOT_LINEAR) or (diagnosis.nonlinearity or 0) > _MOST_NONLINEARITY:
        return True
    return diagnosis.gamma is None or abs(diagnosis.gamma - 1) > _MOST_GAMMA


def _why_not_measured(texture: Texture, clipped: float, diagnosis: Diagnosis | None) -> tuple[str, ...]:
    """Empty if the figures can be trusted."""
    unlike = unlike_speckle(texture) if texture.is_above_noise else None
    could_be_clipping = unlike is None or (clipped > _DISFIGURING and texture.lit_grains >= _LEAST_GRAINS)
    if clipped > _MOST_CLIPPED and could_be_clipping:
        evidence = f"{clipped:.0%} of the values clip, which lowers the contrast"
        ignored = diagnosis.among(causes.EXPOSURE) if diagnosis else ()
        return (*ignored, cause(causes.SATURATED, evidence, "shorten the exposure, or attenuate the light"))
    unrest = diagnosis.explain(*_UNREST) if diagnosis else ()
    if unrest and texture.noise_share > _MOST_UNEXPLAINED:
        return (*(diagnosis.among(causes.TOO_DIM) if diagnosis else ()), *unrest)
    if not texture.is_above_noise:
        return (cause(causes.TOO_DIM, "no speckle above the noise", "check the laser, and lengthen the exposure"),)
    if unlike:
        return (cause(causes.NOT_SPECKLE, unlike, "look at the light behind the medium, away from any focus or image"),)
    if texture.lit_grains < _LEAST_GRAINS:
        evidence = f"a frame holds only {texture.lit_grains:.0f} of them"
        return (cause(causes.LARGE_GRAINS, evidence, "open the iris, or read a larger region"),)
    if diagnosis is None:
        return ()
    hide_a_gamma = _HIDE_A_GAMMA if diagnosis.gamma is None else ()
    return diagnosis.among(causes.LARGE_GRAINS, *hide_a_gamma)


def _with_figures(report: SpeckleReport, texture: Texture, diagnosis: Diagnosis | None) -> SpeckleReport:
    report = dataclasses.replace(report, contrast=math.sqrt(texture.variance))
    reasons = diagnosis.explain(*_LOW_CONTRAST) if diagnosis else ()
    if texture.variance < 1 / MOST_MODES:
        name = causes.name_of(reasons[0]) if reasons else causes.SEVERAL_MODES
        remedy = causes.remedy_of(reasons[0]) if reasons else "use a narrow-line laser, and close the iris"
        report = report.with_cause(cause(name, f"low contrast, as if over {MOST_MODES} modes added up", remedy))
    else:
        report = report.with_note(*reasons)
    if not texture.has_grains:
        return report.with_note("modes and grain: not measured, as the light is even to within its noise")
    grains = texture.grains
    lags = max(len(profile) for profile in grains.profiles)
    return dataclasses.replace(
        report,
        modes=1 / texture.variance,
        gamma_distance=texture.gamma_distance,
        grain_px=math.sqrt(math.prod(grains.widths_px)),
        grain_rows_columns_px=grains.widths_px,
        independent_pixels=round(texture.lit_grains),
        stride=grains.stride,
        correlation=np.stack([np.pad(profile, (0, lags - len(profile))) for profile in grains.profiles]),
    )
