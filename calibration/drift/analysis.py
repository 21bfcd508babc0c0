"""From a series of looks to how fast the speckle goes, and whether the medium, the laser or the data is at fault."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np

from calibration import causes
from calibration.causes import cause
from calibration.drift.looks import Look, Looks, State
from calibration.report import Report
from optics.rows import Array

MOVED_BELOW = 0.95
"""The correlation with the first frames below which a medium has moved."""
LEAST_STEADY_S = 60.0
"""For how long a bench must stay above that."""
MOST_POWER_CHANGE = 0.1
"""Twice this takes a third off a trained model's score."""

_MOST_CLIPPED = 0.05
_LEAST_GRAINS = 32  # by the rough count. With fewer, chance moves the decorrelation time by over 15 %
_DELAY_BIN = 0.1  # of the delay's logarithm
_RESOLVED_GAPS = 8  # times the gap between a look's two exposures, within which the speckle must hardly change
_CLOSE_DELAYS = 1.5  # between delays in this ratio, any curve is nearly straight
_CLEARLY = 4  # standard errors


@dataclass(frozen=True, eq=False)
class DriftReport(Report):
    """How steady the speckle and the laser are. A figure that was not measured is None.

    Attributes
    ----------
    decorrelation_s
        When the intensity correlation falls to 1/e. None also if it did not within ``duration_s``.
    steady_s
        When it falls to 0.95. None also if it did not.
    duration_s
        For how long speckle was watched, in seconds.
    final_correlation
        Between the first look and the last.
    flicker
        The rms change of the laser's power from frame to frame, relative to its mean.
    moved_from_frame
        In a recording whose medium moved: the last probe that still matched came before this frame.
    curve
        (points, 2): delay in seconds, and correlation.
    final_power
        The laser's power at the last look, over that at the first.
    """

    decorrelation_s: float | None = None
    steady_s: float | None = None
    duration_s: float | None = None
    final_correlation: float | None = None
    flicker: float | None = None
    moved_from_frame: int | None = None
    curve: Array = field(default_factory=lambda: np.empty((0, 2)), repr=False)
    final_power: float | None = None


def judge(series: Looks, gap_s: float | None) -> DriftReport:
    """``gap_s`` lies between a look's two exposures. If it is None, the looks' times give only their order."""
    looks = series.judged()
    sound = [look for look in looks if look.state is State.SOUND]
    undamaged = [look for look in looks if look.state is not State.DAMAGED]
    report = _with_damage(DriftReport(), looks)
    if not sound:
        return report.with_cause(_why_featureless(undamaged)) if undamaged or report.passed else report
    flicker = math.sqrt(np.mean([look.flicker**2 for look in sound]))
    report = dataclasses.replace(report, flicker=flicker, final_power=undamaged[-1].power / sound[0].power)

    details = np.stack([look.detail for look in sound if look.detail is not None])
    correlations = np.asarray(details @ details.T, float)
    np.fill_diagonal(correlations, 1)
    if change := _change_of_power(undamaged, sound[0], flicker, float(correlations[0].min()), series.grains):
        report = report.with_cause(change)
    if len(sound) < 2:
        return report if report.causes else report.with_cause(_why_featureless(undamaged[1:] or undamaged))
    report = _with_motion(report, sound, correlations, gap_s)
    if report.decorrelation_s is not None and series.grains < _LEAST_GRAINS:
        report = dataclasses.replace(report, decorrelation_s=None)
        report = report.with_note("decorrelation time: not measured, as the frame holds too few grains")
    clipped = float(np.mean([look.clipped for look in sound]))
    if clipped > _MOST_CLIPPED:
        remedy = "shorten the exposure, or attenuate the light"
        return without_figures(report, cause(causes.SATURATED, f"{clipped:.0%} of the values clip", remedy))
    return report


def without_figures(report: DriftReport, *flaws: str) -> DriftReport:
    """For a camera that bends the counts, and so the figures. Whether the medium moved still holds."""
    report = dataclasses.replace(report, decorrelation_s=None, steady_s=None, flicker=None, final_power=None)
    return dataclasses.replace(report, causes=(*flaws, *report.causes))


def _with_damage(report: DriftReport, looks: list[Look]) -> DriftReport:
    """A live bench is simply looked at again. In stored data, damage to a probe casts doubt on the frames around it."""
    damaged = [look for look in looks if look.state is State.DAMAGED]
    if not damaged:
        return report
    evidence = f"{len(damaged)} of {len(looks)} pairs of frames are blank, torn or unreadable"
    if damaged[0].frame is not None:
        evidence = f"damaged probe before frame {damaged[0].frame:,} ({evidence})"
        return report.with_cause(
            cause(causes.BAD_FRAMES, evidence, "restore the file from a copy, or check the camera")
        )
    if len(damaged) > len(looks) / 2:
        return report.with_cause(cause(causes.BAD_FRAMES, evidence, "check the camera's cable and trigger"))
    return report.with_note(f"left out: {evidence}")


def _why_featureless(looks: list[Look]) -> str:
    """Speckle that changes wholly between two exposures differs by as much as its mean. Shot noise is far less."""
    power = float(np.mean([look.power for look in looks] or 0))
    mismatch = float(np.mean([look.mismatch for look in looks] or 0))
    if np.mean([look.clipped for look in looks] or 0) > 0.5:
        return cause(causes.SATURATED, "the frames are clipped throughout", "attenuate the light")
    if power > 20 and mismatch > (power / 4) ** 2:
        return cause(causes.DRIFT, "the speckle changes between one frame and the next", "enclose the bench")
    return cause(causes.TOO_DIM, "no speckle above the noise", "check the laser, and lengthen the exposure")


def _change_of_power(looks: list[Look], first: Look, flicker: float, correlation: float, grains: float) -> str | None:
    # A new speckle has a new total, by one over the root of its grains.
    by_chance = math.sqrt(flicker**2 + 2 * max(1 - correlation, 0) / grains)
    for look in looks:
        share = look.power / first.power
        is_lost = share < 0.1
        if not is_lost and abs(share - 1) <= MOST_POWER_CHANGE + _CLEARLY * by_chance:
            continue
        when = f"after {look.time_s - first.time_s:,.3g} s" if look.frame is None else f"by frame {look.frame:,}"
        if is_lost:
            return cause(causes.TOO_DIM, f"the light was lost {when}", "check the laser, and that nothing blocks it")
        kind = "fading" if share < 1 else "growing"
        evidence = f"{kind} light, at {share:.0%} of its first power {when}"
        return cause(causes.UNSTEADY, evidence, "let the laser warm up, and check its supply")
    return None


def _with_motion(report: DriftReport, sound: list[Look], correlations: Array, gap_s: float | None) -> DriftReport:
    values = sound[0].detail.size if sound[0].detail is not None else 1
    noise = (sound[0].noise_share + np.array([look.noise_share for look in sound])) / 2
    by_chance = np.sqrt((2 * noise + noise**2) / values)
    has_moved = correlations[0] < MOVED_BELOW - _CLEARLY * by_chance
    report = dataclasses.replace(report, final_correlation=float(correlations[0, -1]))
    if gap_s is None:
        report = report.with_note("times: not measured, as the recording has no time stamps")
    else:
        times_s = np.array([look.time_s for look in sound])
        report = dataclasses.replace(report, duration_s=float(np.ptp(times_s)), curve=_curve(times_s, correlations))
    if not has_moved.any():
        return report

    last_match = sound[int(has_moved.argmax()) - 1]
    if gap_s is not None:
        report = _with_times(report, gap_s)
    if last_match.frame is not None:
        evidence = f"the medium moved from frame {last_match.frame:,} on"
        report = dataclasses.replace(report, moved_from_frame=last_match.frame)
        return report.with_cause(cause(causes.DRIFT, evidence, "enclose the bench, or record in shorter runs"))
    held_s = report.steady_s or sound[int(has_moved.argmax())].time_s - sound[0].time_s
    if held_s >= LEAST_STEADY_S:
        return report
    evidence = f"the speckle holds for {'only' if report.steady_s else 'under'} {held_s:.2g} s"
    return report.with_cause(cause(causes.DRIFT, evidence, "enclose the bench, and let the laser warm up"))


def _curve(times_s: Array, correlations: Array) -> Array:
    """All pairs of looks, averaged over nearly equal delays."""
    early, late = np.triu_indices(len(times_s), 1)
    delays_s = np.maximum(times_s[late] - times_s[early], 1e-12)
    bins = np.unique(np.log(delays_s) // _DELAY_BIN, return_inverse=True)[1]
    sums = np.bincount(bins, delays_s), np.bincount(bins, correlations[early, late])
    return np.asarray(np.stack(sums, axis=1) / np.bincount(bins)[:, None])


def _with_times(report: DriftReport, gap_s: float) -> DriftReport:
    decorrelation_s = _crossing(report.curve, 1 / math.e, gap_s)
    steady_s = _crossing(report.curve, MOVED_BELOW, gap_s)
    report = dataclasses.replace(report, decorrelation_s=decorrelation_s, steady_s=steady_s)
    if steady_s is None or (decorrelation_s is None and report.curve[:, 1].min() < 1 / math.e):
        return report.with_note("times: not all measured, as the frames are too far apart for so fast a change")
    return report


def _crossing(curve: Array, level: float, gap_s: float) -> float | None:
    """Where the curve first falls to ``level``, taking it between points as exp(-t ** any power).

    None if it does not, or if it falls too fast for the points on either side to tell where.
    """
    below = np.flatnonzero(curve[:, 1] < level)
    if not below.size or below[0] == 0:
        return None
    delays_s, values = curve[below[0] - 1 : below[0] + 1].T
    is_on_the_slope = values[0] < 0.999 and values[1] > 0.02
    if not is_on_the_slope and delays_s[1] > _CLOSE_DELAYS * delays_s[0]:
        return None
    depths = np.log(-np.log(values.clip(1e-3, 1 - 1e-6)))
    crossing_s = math.exp(np.interp(math.log(-math.log(level)), depths, np.log(delays_s)))
    return crossing_s if crossing_s > _RESOLVED_GAPS * gap_s else None
