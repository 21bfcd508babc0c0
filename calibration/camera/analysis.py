"""From scenes to a report that holds only the figures that can be trusted."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from calibration import causes
from calibration.camera import transfer
from calibration.camera.darkness import RESOLVED, ROUNDING, Darkness, from_dark_scenes, from_lit_scenes
from calibration.camera.lines import Estimate
from calibration.camera.pixels import BadPixels
from calibration.camera.response import Linearity, gain_spread, linearity, linearity_of_means
from calibration.camera.scenes import Exposures, Scene, Scenes, reduce_scenes
from calibration.causes import cause
from calibration.report import LEAST_PIXELS, Report
from optics.rows import Array

GAIN_TOLERANCE = 0.05
READ_NOISE_TOLERANCE = 0.1
LINEARITY_LIMIT = 0.05

_SURE = 2.5  # standard errors that must fit into a tolerance
_SURE_IF_TREMBLING = 3.5  # each scene's error then has a long tail
_GAMMA_LIMIT = 0.03  # a gamma this far from 1 puts the gain 4 % off
_BEND_LIMIT = 0.3  # the curve of a real CMOS sensor that is linear to 1 % bends by 0.2
_MISS_LIMIT = 0.18  # and its bright end is 0.12 flatter than its gain. A gamma of 0.8 gives 0.25
_FEW_PIXELS = 256
_BLACK_WANDER = 0.5  # counts, by which the black level differs from one dark scene to another
_MOST_BAD = 0.05  # of the pixels
_STRAIGHTEN = "switch off gamma, automatic exposure and automatic gain"
_MOST_SHARED = 0.03  # of the variance
_BENDS = cause(causes.NOT_LINEAR, "the variance does not grow in step with the counts", _STRAIGHTEN)
_MOVES = cause(causes.DRIFT, "the speckle moves between two exposures of a pattern", "enclose the bench")
_TREMBLES = cause(causes.UNSTEADY, "the speckle trembles from frame to frame", "isolate the bench from vibration")


@dataclass(frozen=True, eq=False)
class CameraReport(Report):
    """What photon transfer tells of a camera. A figure that was not measured is None, and ``notes`` says why.

    Attributes
    ----------
    gain_counts_per_e
        Counts for each electron, to 5 %.
    read_noise_e
        Noise in the dark at zero exposure, in electrons rms, to 10 %.
    read_noise_is_limit
        The noise is lost in the rounding, and is at most ``read_noise_e``.
    black_level
        Counts with no light, to 2 counts or a 2000th of the range.
    full_well_e
        The charge at which the counts stop following the light.
    dynamic_range_db
        That charge over the least one that stands out from the noise.
    linearity_error
        The largest relative distance from a straight line, between 5 and 95 % of saturation.
    dsnu_e, prnu
        How the black level (in electrons rms) and the response (as a share) differ from pixel to pixel.
    hot, dead
        (n, 2): the row and column of each such pixel.
    curve
        (points, 2): mean above black in counts, and temporal variance in counts squared.
    """

    gain_counts_per_e: float | None = None
    read_noise_e: float | None = None
    read_noise_is_limit: bool = False
    black_level: float | None = None
    full_well_e: float | None = None
    dynamic_range_db: float | None = None
    linearity_error: float | None = None
    dsnu_e: float | None = None
    prnu: float | None = None
    hot: Array = field(default_factory=lambda: np.empty((0, 2), np.intp), repr=False)
    dead: Array = field(default_factory=lambda: np.empty((0, 2), np.intp), repr=False)
    curve: Array = field(default_factory=lambda: np.empty((0, 2)), repr=False)


def analyse_camera(
    scenes: Iterable[Exposures], black_level: float | None = None, bad: tuple[Array, Array] | None = None
) -> CameraReport:
    """Photon transfer on frames that you have.

    Parameters
    ----------
    scenes
        Flat fields or speckle, from darkness to saturation. They are read one at a time.
    black_level
        Counts with no light. It is needed only if there is no dark scene.
    bad
        The masks (hot, dead) in the shape of a frame, if they are known.

    Returns
    -------
    CameraReport

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> noise = np.random.default_rng(0)
    >>> def scene(electrons):
    ...     counts = 0.5 * noise.poisson(electrons, (2, 64, 64)) + noise.normal(20, 2, (2, 64, 64))
    ...     return sk.Exposures(counts.round(), bright=electrons > 0, dose=electrons)
    >>> round(sk.analyse_camera(scene(electrons) for electrons in range(0, 4000, 200)).gain_counts_per_e, 1)
    0.5
    """
    reduced = reduce_scenes(scenes, black_level or 0.0, known=BadPixels(*bad) if bad else None)
    if not reduced.darks and black_level is None:
        raise ValueError("photon transfer needs two or more exposures of a dark scene, or else the black level")
    return judge(_with_all_darks(reduced), black_level or 0.0)


def _with_all_darks(scenes: Scenes) -> Scenes:
    """A folder of images says nothing of its scenes. Those that are no brighter than the darkest had no light too."""
    if len(scenes.darks) != 1 or not scenes.pixels or any(scene.dose is not None for scene in scenes.brights):
        return scenes
    (darkest,) = scenes.darks
    limit = darkest.mean.mean() + _BLACK_WANDER
    unlit = [scene for scene in scenes.brights if scene.mean.mean() < limit]
    lit = [scene for scene in scenes.brights if scene.mean.mean() >= limit]
    return dataclasses.replace(scenes, darks=[darkest, *unlit], brights=lit) if lit else scenes


def judge(scenes: Scenes, stated_black: float, unrest: tuple[str, ...] = ()) -> CameraReport:
    """``unrest`` holds what a diagnosis found of speckle that moves. It voids a gain that cannot be freed of it."""
    report = CameraReport(hot=np.argwhere(scenes.hot), dead=np.argwhere(scenes.dead))
    if scenes.pixels < LEAST_PIXELS:
        evidence = f"only {scenes.pixels} are usable, and photon transfer needs {LEAST_PIXELS}"
        return report.with_cause(cause(causes.TOO_FEW_PIXELS, evidence, "read a larger region"))
    brights = _without_copies(scenes.brights)
    highest_count = max(float(scene.mean[scene.steady].max()) for scene in brights)
    if scenes.darks:
        darkness = from_dark_scenes(scenes.darks, highest_count)
    else:
        darkness = from_lit_scenes(brights, stated_black, highest_count)
    curve = transfer.transfer_curve(brights, darkness.black.value)
    report = dataclasses.replace(report, curve=np.stack([curve.level, curve.variance], axis=1))

    if scenes.dose_error is None:
        straightness = linearity(brights, darkness.black.value, curve.peak)
    else:
        straightness = linearity_of_means(brights, darkness.black.value, curve.peak, scenes.dose_error)
    report = _with_linearity(report, straightness)
    if not report.passed:
        return report
    report = _with_gain(report, brights, darkness, curve, unrest)
    if causes.named(report.causes, causes.NOT_LINEAR):
        return report
    report = _with_black_level(report, darkness, highest_count)
    if (gain := report.gain_counts_per_e) is not None:
        report = _with_read_noise(report, gain, darkness)
        report = _with_saturation(report, gain, darkness, curve, brights)
    if (bad_share := float(np.mean(scenes.hot | scenes.dead))) > _MOST_BAD:
        evidence = f"{bad_share:.0%} of the pixels are hot or dead"
        report = report.with_cause(cause("bad pixels", evidence, "choose another region, or cool the sensor"))
    return report


def _without_copies(brights: list[Scene]) -> list[Scene]:
    """A pair of equal frames has no noise to tell. If most are so, the noise is truly lost in the rounding."""
    noisy = [scene for scene in brights if scene.variance.any() or scene.mean.std() < 1]
    return noisy if len(noisy) > len(brights) / 2 else brights


def _with_linearity(report: CameraReport, found: Linearity | None) -> CameraReport:
    if found is None:
        return report.with_note("linearity: not measured, as it needs four known doses of one still scene")
    distance, power = found
    is_sure = _SURE * distance.error < LINEARITY_LIMIT
    if is_sure:
        report = dataclasses.replace(report, linearity_error=distance.value)
    else:
        report = report.with_note("linearity: not measured, as the speckle or the laser was not steady enough")
    if Estimate(abs(power.value - 1), power.error).clearly_above(_GAMMA_LIMIT):
        evidence = f"the counts grow as the light to the power {power.value:.2f}"
    elif distance.clearly_above(LINEARITY_LIMIT):
        evidence = f"the counts stray {distance.value:.0%} from a straight line, and the limit is {LINEARITY_LIMIT:.0%}"
    else:
        return report
    return report.with_cause(cause(causes.NOT_LINEAR, evidence, _STRAIGHTEN))


def black_tolerance(highest_count: float) -> float:
    """The counts to which a black level is right."""
    return max(2.0, highest_count / 2000)


def _is_clipped_at_zero(darkness: Darkness) -> bool:
    black = darkness.black.value
    variance = darkness.variance.value
    return darkness.is_measured and variance > RESOLVED and black < 2 * math.sqrt(variance)


def _with_black_level(report: CameraReport, darkness: Darkness, highest_count: float) -> CameraReport:
    if not darkness.is_measured:
        stated = f"the read noise rests on the stated {darkness.black.value:g}"
        return report.with_note(f"black level: not measured, as no scene was free of light; {stated}")
    if _is_clipped_at_zero(darkness):
        evidence = "the dark noise is clipped at zero, so it would read too low"
        return report.with_cause(cause(causes.BLACK_LEVEL, evidence, "raise the camera's own black level"))
    if _SURE * darkness.black.error > black_tolerance(highest_count):
        return report.with_note("black level: not measured, as too much light remains; block the beam to read it")
    return dataclasses.replace(report, black_level=darkness.black.value)


def _with_gain(
    report: CameraReport, brights: list[Scene], darkness: Darkness, curve: transfer.Curve, unrest: tuple[str, ...]
) -> CameraReport:
    black = darkness.black.value
    still = transfer.still_scenes(brights)
    trend = transfer.gain_trend(still, darkness, curve.peak)
    pairs = [scene for scene in still if scene.depth == 2 and scene.dose is None]
    moves = len(brights) - len(still) > 1 or transfer.shared_motion(pairs).clearly_above(_MOST_SHARED)
    if moves or not still or (unrest and trend is None):
        return _with_gain_at_vanishing_light(report, trend, unrest or (_MOVES,))

    part = transfer.fitted_part(transfer.transfer_curve(still, black), curve.peak)
    gain = transfer.fit_gain(part, darkness, dark_is_true=darkness.is_measured and not _is_clipped_at_zero(darkness))
    if trend and _trembles(trend, gain, is_suspected=bool(unrest)):
        could_be_gamma = not unrest and report.linearity_error is None
        if could_be_gamma and transfer.bend_within_scene(still, black, curve.peak).clearly_above(0):
            return report.with_cause(_BENDS)
        return _with_gain_at_vanishing_light(report, trend, unrest or (_TREMBLES,), _SURE_IF_TREMBLING)
    misses_dark = transfer.miss_of_dark_point(part, gain.value).clearly_above(_MISS_LIMIT)
    if misses_dark or transfer.bend(part).clearly_above(_BEND_LIMIT):
        return report.with_cause(*unrest, _BENDS)
    if not _is_sure(gain):
        report = report.with_note(f"gain: not measured, as these frames do not fix it to {GAIN_TOLERANCE:.0%}")
        return report.with_cause(*unrest or [_lack_of_range(brights)])
    return dataclasses.replace(report, gain_counts_per_e=gain.value)


def _trembles(trend: transfer.Trend, gain: Estimate, is_suspected: bool) -> bool:
    """Whether bright scenes have more noise per count than dim ones. Where that is suspected, less proof will do."""
    least = transfer.MOST_MOTION * trend.gain.value
    by_chance = 0.0 if is_suspected else _SURE * math.hypot(trend.gain.error, gain.error)
    return trend.growth.clearly_above(least) or gain.value - trend.gain.value > least + by_chance


def _with_gain_at_vanishing_light(
    report: CameraReport, trend: transfer.Trend | None, unrest: tuple[str, ...], sureness: float = _SURE
) -> CameraReport:
    if trend and _is_sure(trend.gain, sureness):
        report = report.with_note("gain: the speckle is not still, so its noise was followed to vanishing light")
        return dataclasses.replace(report, gain_counts_per_e=trend.gain.value)
    return report.with_note("gain: not measured, as moving speckle would pass for shot noise").with_cause(*unrest)


def _is_sure(gain: Estimate, sureness: float = _SURE) -> bool:
    return sureness * gain.error < GAIN_TOLERANCE * gain.value


def _lack_of_range(brights: list[Scene]) -> str:
    """Why a still bench gave no gain."""
    highest = max(float(scene.mean.max()) for scene in brights)
    clipped = np.mean([np.mean(scene.mean == highest) for scene in brights])
    if clipped > 0.5 and highest > 0:
        return cause(causes.SATURATED, f"{clipped:.0%} of the values are at the top", "attenuate the light")
    if len(brights[0].mean) < _FEW_PIXELS and max(scene.variance.mean() for scene in brights) > 1:
        return cause(causes.TOO_FEW_PIXELS, "their noise is too ragged to fix the gain", "read a larger region")
    evidence = "the noise hardly grows with the light, so the gain cannot be told"
    return cause(causes.TOO_DIM, evidence, "use more light, or read more bits")


def _with_read_noise(report: CameraReport, gain: float, darkness: Darkness) -> CameraReport:
    variance = darkness.variance.value
    error = math.hypot(darkness.variance.error, 0 if report.black_level is not None else gain * darkness.black.error)
    is_limit = variance + _SURE * error < RESOLVED or (
        variance < RESOLVED and darkness.is_measured and error < ROUNDING
    )
    is_sure = _SURE * error < 2 * READ_NOISE_TOLERANCE * (variance - ROUNDING)  # a root has half the relative error
    if _is_clipped_at_zero(darkness) or variance < -ROUNDING - _SURE * error or not (is_limit or is_sure):
        return report.with_note("read noise: not measured, as no pixel was dark enough and clear of zero")
    read_noise = math.sqrt(max(variance, RESOLVED) - ROUNDING) / gain
    return dataclasses.replace(report, read_noise_e=read_noise, read_noise_is_limit=bool(variance < RESOLVED))


def _with_saturation(
    report: CameraReport, gain: float, darkness: Darkness, curve: transfer.Curve, brights: list[Scene]
) -> CameraReport:
    """The full well, and the figures that are taken relative to it."""
    saturation = transfer.saturation_level(curve, gain)
    if saturation is not None:
        report = dataclasses.replace(report, full_well_e=saturation / gain)
    if saturation is not None and report.read_noise_e is not None:
        least_signal = math.sqrt(max(darkness.variance.value, RESOLVED)) + gain / 2
        report = dataclasses.replace(report, dynamic_range_db=20 * math.log10(saturation / least_signal))
    if darkness.offset_variance is not None and report.black_level is not None:
        prnu = gain_spread(brights, report.black_level, darkness.offset_variance, curve.peak)
        report = dataclasses.replace(report, dsnu_e=math.sqrt(darkness.offset_variance) / gain, prnu=prnu)
    return report
