"""Paired: each frame answers its own pattern, and holds nothing of the one before."""

import math

import numpy as np

from calibration.causes import LAG, REPEATED_FRAMES, cause
from calibration.diagnosis.mismatch import FLOAT_NOISE, TINY, mean_product, slope_and_error
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.shots import BLANK
from calibration.diagnosis.still import settled_noise
from calibration.diagnosis.verdict import SIGNIFICANT, UNTESTED, Verdict
from optics.rows import Array, spread

_SHIFTS = -2, -1, *range(1, 9)  # frames. Those of an imported run may be early, too
_BETTER_SHIFTED = 0.4  # of the difference between repeats as they are paired
_FEWEST_PAIRS = 8
_FATAL_GHOST = 0.02  # of the pattern before: as much as the shot noise of a well-exposed frame
_NOTABLE_GHOST = 0.002
_SETTLE = "lengthen slm.settle_s, or raise camera.lag_frames by 1"


def copies(sample: Sample) -> Verdict:
    """A camera or a cache that gives the same frame again hides its noise, which then passes for signal."""
    first, second = sample.shots.counts[sample.model_pairs.T]
    share = float((first == second).all(axis=1).mean())
    if not sample.whole_counts or share <= 0.5 or sample.model_frames[0].std(axis=1).max() < 0.5 or sample.clips:
        return Verdict(share)
    evidence = "both exposures of a pattern are identical, so the noise cannot be measured"
    return Verdict(share, cause(REPEATED_FRAMES, evidence, "see that the camera takes a new frame each time"), True)


def whole_frames_late(sample: Sample) -> Verdict:
    """If the camera is k frames late, it is the frames k places after two showings of a pattern that agree."""
    shots = sample.shots
    pairs = shots.repeats(~shots.lead_in)
    pairs = spread(pairs[np.diff(shots.places[pairs], axis=1)[:, 0] > max(_SHIFTS)], 48)
    if len(pairs) < _FEWEST_PAIRS:
        return UNTESTED
    as_paired = _difference(sample, pairs)
    shifted = {shift: _difference(sample, shots.neighbour(pairs, shift)) for shift in _SHIFTS}
    late = min(shifted, key=lambda shift: shifted[shift])
    least = FLOAT_NOISE * sample.level**2 + sample.repeatable_rounding
    if shifted[late] + least >= _BETTER_SHIFTED * as_paired:
        return Verdict(0)
    if late < 0:
        return Verdict(late, cause(LAG, f"the frames are {-late} ahead of their patterns", "realign them"), True)
    remedy = f"raise camera.lag_frames by {late}, or lengthen slm.settle_s"
    return Verdict(late, cause(LAG, f"each frame answers the pattern shown {late} before its own", remedy), True)


def ghost(sample: Sample) -> Verdict:
    """The share of the pattern before that stays in a frame, by whichever of two tests finds more."""
    shares = [share for share in (_ghost_in_repeats(sample), _ghost_in_bursts(sample)) if share is not None]
    share = max(shares) if shares else _ghost_in_the_dark(sample)
    if share is None:
        return UNTESTED
    if share < _NOTABLE_GHOST:
        return Verdict(share)
    evidence = f"a frame holds a ghost of the pattern before it, about {min(share, 1):.1%}"
    return Verdict(share, cause(LAG, evidence, _SETTLE), share > _FATAL_GHOST)


def _difference(sample: Sample, pairs: Array) -> float:
    pairs = pairs[(pairs >= 0).all(axis=1)]
    if len(pairs) < _FEWEST_PAIRS:
        return math.inf
    differences = sample.light[pairs[:, 0]] - sample.light[pairs[:, 1]]
    return float(np.median(mean_product(differences, differences)))


def _ghost_in_repeats(sample: Sample) -> float | None:
    """Two exposures of a pattern then differ as the frames before them do.

    Drift ties them to their neighbours too, but as much to those after them, so that part is taken off.
    """
    shots = sample.shots
    pairs = sample.far_pairs
    before = shots.neighbour(pairs, -1)
    after = shots.neighbour(pairs, 1)
    neighbours = np.column_stack([before, after])
    useful = (neighbours >= 0).all(axis=1) & sample.usable[neighbours].all(axis=1)
    useful &= (shots.shown[before[:, 0]] != shots.shown[before[:, 1]]) & (np.diff(pairs, axis=1)[:, 0] > 2)
    if useful.sum() < _FEWEST_PAIRS:
        return None
    rest = sample.compare(pairs[useful]).rest
    with_before, error_before = slope_and_error(rest, np.diff(sample.light[before[useful].T], axis=0)[0])
    with_after, error_after = slope_and_error(rest, np.diff(sample.light[after[useful].T], axis=0)[0])
    share = with_before - max(with_after, 0)
    return share if share > SIGNIFICANT * math.hypot(error_before, error_after) else 0.0


def _ghost_in_bursts(sample: Sample) -> float | None:
    """The first frame of a burst then differs from the second by more than the later ones do from each other.

    This also finds a panel that has not settled, whose ghost adds as a field and so is no copy of an earlier frame.
    """
    firsts = np.array([burst[0] for burst in sample.bursts if sample.usable[burst[1]]], np.intp)
    firsts = firsts[(sample.shots.neighbour(firsts, -1) >= 0) & ~sample.shots.lead_in[firsts]]
    settled = settled_noise(sample)
    if len(firsts) < 4 or settled is None:
        return None
    on_entry = sample.compare(np.column_stack([firsts, firsts + 1])).noise
    excess = on_entry - settled.total
    by_chance = 4 * settled.total / math.sqrt(sample.independent) + 2 * settled.structured
    if np.quantile(excess, 0.25) <= by_chance + FLOAT_NOISE * sample.level**2:
        return 0.0
    whole_change = sample.compare(np.column_stack([firsts - 1, firsts + 1])).noise
    return math.sqrt(float(np.median(excess) / (np.median(whole_change) + TINY)))


def _ghost_in_the_dark(sample: Sample) -> float | None:
    """Where repeats come in the same order, as in gates of format 1, only a dark frame can show the one before it."""
    before = sample.shots.neighbour(sample.blank, -1)
    useful = (before >= 0) & (sample.shots.shown[before] != BLANK)
    if sample.shots.about.modulation == "phase" or not useful.any():
        return None
    dark = sample.light[sample.blank[useful][0]]
    own_speckle = sample.light[before[useful][0]] - sample.model_frames.mean(axis=(0, 1))
    own_speckle -= own_speckle.mean()
    share, error = slope_and_error((dark - dark.mean())[:, None], own_speckle[:, None])
    error *= math.sqrt(len(dark) / sample.independent)
    return share if share > SIGNIFICANT * error else 0.0
