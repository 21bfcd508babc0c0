"""Why the gate failed: from the diagnosis and the matrices to the likely causes, likeliest first."""

import math
from dataclasses import dataclass

import numpy as np

from calibration import causes as names
from calibration.causes import cause, name_of, named
from calibration.diagnosis import Diagnosis
from calibration.diagnosis.sample import Sample
from calibration.rank.matrix import Matrices, Pixels
from calibration.rank.spectra import Spectrum
from calibration.spectrum import GUARD
from optics.rows import Array

_MANY_CLIPPED = 0.1  # of the pixels
_MOST_CLIPPED_LIGHT = 0.75  # the share of the light that falls on pixels which clipped
_PIXELS_A_DIRECTION = 2  # with fewer, the last singular values fall steeply
_STRUCTURED_NOISE = 1.2  # times the largest singular value that white noise could have
_SMALL_HALO = 0.4  # the share of the pixels that is lit, in effect
_ROOM_FOR_LIGHT = 0.4  # of the range: if the brightest pixel is above this, a longer exposure would soon clip
_FAR_TOO_DIM = 0.5  # the margin of an ideal medium
_TWINS = 0.1  # of the usual squared distance between two symbols' pictures
_LISTED = 5


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the gate saw. ``contexts`` has a row for each row of the matrices, or is None."""

    sample: Sample
    diagnosis: Diagnosis
    contexts: Array | None
    patterns_lost: int
    pixels: Pixels
    matrices: Matrices
    spectrum: Spectrum
    expected_rank: int
    ideal_condition: float | None
    condition_limit: float | None


def likely_causes(seen: Evidence) -> tuple[str, ...]:
    """Empty if the gate is passed."""
    flaws = seen.diagnosis.causes
    # Clipping alone fails nothing here, since the pixels that clip are left out.
    if seen.sample.clips or flaws != named(flaws, names.SATURATED) or _mostly_clipped(seen):
        pixel_causes = _too_few_pixels(seen) + _saturated(seen)
        return (*flaws, *(text for text in pixel_causes if not named(flaws, name_of(text))))
    if seen.spectrum.rank >= seen.expected_rank:
        over_the_limit = _ill_conditioned(seen)
        return (*_why_directions_are_weak(seen), *over_the_limit) if over_the_limit else ()
    evidence = f"the frames span {seen.spectrum.rank} of {seen.expected_rank} directions"
    unexplained = cause(names.TOO_FEW_SEGMENTS, evidence, "see whether segments are coupled, or modes are few")
    return tuple(_why_directions_are_weak(seen)) or (unexplained,)


def _mostly_clipped(seen: Evidence) -> bool:
    """Under a halo, the dim ring around a blinded centre can still hold the rank. It is no measure of the bench."""
    if not seen.diagnosis.among(names.SATURATED):
        return False
    shots = seen.sample.shots
    light = shots.counts.mean(axis=0) - shots.about.black_level
    return bool(light[seen.sample.clipped_pixels.ravel()].sum() > _MOST_CLIPPED_LIGHT * light.sum())


def _why_directions_are_weak(seen: Evidence) -> list[str]:
    """For a bench that obeys the model: first what surely costs rank, then what may."""
    explain = seen.diagnosis.explain
    alike = _symbols_alike(seen)
    certain = [*_too_few_pixels(seen), *_saturated(seen), *_lost_patterns(seen), *_restless(seen), *alike]
    likely = [*_large_grains(seen), *explain(names.LEAKAGE)]
    if not alike:  # segments that are wired together look bright
        likely += explain(names.UNEVEN_BEAM) or _small_halo(seen)
    likely += explain(names.GREY_TABLE, names.INCOHERENT, names.SEVERAL_MODES, names.SMALL_GRAINS)

    margin = _ideal_margin(seen)
    if margin is None:
        return certain + likely
    if margin < _FAR_TOO_DIM and _has_room_for_light(seen):
        return [*certain, _too_dim(seen, margin), *likely]
    causes = certain + likely
    if not causes and not _has_room_for_light(seen):
        causes = _too_few_pixels(seen, _PIXELS_A_DIRECTION)
    if margin < (1 if causes else 2):
        causes.append(_too_dim(seen, margin))
    return causes


def _ill_conditioned(seen: Evidence) -> list[str]:
    condition = seen.spectrum.condition_number(seen.expected_rank)
    if condition is None or seen.condition_limit is None or condition <= seen.condition_limit:
        return []
    evidence = f"the condition number {condition:.0f} is over the limit {seen.condition_limit:.0f}"
    return [cause(names.ILL_CONDITIONED, evidence, "light the segments evenly, and read more independent pixels")]


def _too_few_pixels(seen: Evidence, a_direction: int = 1) -> list[str]:
    good = int(np.count_nonzero(~seen.sample.bad_pixels))
    if good >= a_direction * seen.expected_rank:
        return []
    evidence = f"{good} {'cannot' if good < seen.expected_rank else 'can hardly'} hold rank {seen.expected_rank}"
    return [cause(names.TOO_FEW_PIXELS, evidence, "use about three times the rank")]


def _saturated(seen: Evidence) -> list[str]:
    clipped = seen.pixels.clipped
    pixels = len(seen.pixels.kept)
    if clipped <= _MANY_CLIPPED * pixels and not pixels - clipped < seen.expected_rank <= pixels:
        return []
    evidence = f"{clipped} of {pixels} pixels clipped at {seen.sample.ceiling:g} counts"
    return [cause(names.SATURATED, evidence, "shorten the exposure, or attenuate the laser")]


def _lost_patterns(seen: Evidence) -> list[str]:
    if not seen.patterns_lost:
        return []
    evidence = f"both frames of {seen.patterns_lost} pattern(s) are bad"
    return [cause(names.BAD_FRAMES, evidence, "check the camera's cable and trigger, and run the gate again")]


def _restless(seen: Evidence) -> list[str]:
    """Flaws too mild for the diagnosis to fail, which count if they lift the floor over that of white noise."""
    if seen.spectrum.noise < max(_STRUCTURED_NOISE * _white_noise(seen), seen.spectrum.rounding):
        return []
    mild = named(seen.diagnosis.weaknesses, names.LAG, names.DRIFT, names.UNSTEADY)
    if mild or seen.spectrum.noise < 2 * _white_noise(seen):
        return list(mild)
    evidence = "many pixels change together between the two exposures of a pattern"
    if seen.diagnosis.drift is None:  # the repeats are all equally far apart, and then drift is the likeliest
        return [cause(names.DRIFT, evidence, "let the bench warm up, shield it from draughts, and damp vibrations")]
    return [cause(names.UNSTEADY, evidence, "damp vibrations, and shield the camera from lamps")]


def _white_noise(seen: Evidence) -> float:
    """About the largest singular value that independent values of these sizes have: a row's norm plus a column's."""
    noise = seen.matrices.noise
    if not noise.size:
        return 0.0
    rows = np.einsum("ij,ij->i", noise, noise)
    columns = np.einsum("ij,ij->j", noise, noise)
    return math.sqrt(float(np.quantile(rows, 0.75))) + math.sqrt(float(np.quantile(columns, 0.9)))


def _large_grains(seen: Evidence) -> list[str]:
    independent = seen.pixels.independent
    pixels = len(seen.pixels.kept)
    if independent >= min(pixels, _PIXELS_A_DIRECTION * seen.expected_rank):
        return []
    evidence = f"only {independent} of {pixels} pixels are independent"
    return [cause(names.LARGE_GRAINS, evidence, "open the iris, or read a larger region")]


def _small_halo(seen: Evidence) -> list[str]:
    lit_share = seen.sample.noisy_pixels / len(seen.sample.pixels)
    if lit_share > _SMALL_HALO or seen.sample.level <= math.sqrt(seen.sample.noise):
        return []
    evidence = f"the light covers only about {lit_share:.0%} of the camera's pixels"
    return [cause(names.UNEVEN_BEAM, evidence, "move the camera back, or use a diffuser that spreads more")]


def _ideal_margin(seen: Evidence) -> float | None:
    """The margin that an ideal medium would have with this much light, and only white noise."""
    kept = seen.matrices.signal.shape[1]
    if seen.ideal_condition is None or not kept >= seen.expected_rank > seen.spectrum.rank:
        return None
    floor = GUARD * max(min(seen.spectrum.noise, _white_noise(seen)), seen.spectrum.rounding)
    return seen.spectrum.value(1) / seen.ideal_condition / floor if floor else 0.0


def _has_room_for_light(seen: Evidence) -> bool:
    span = seen.sample.span
    return span is not None and float(seen.matrices.signal.max(initial=0)) < _ROOM_FOR_LIGHT * span


def _too_dim(seen: Evidence, margin: float) -> str:
    level = float(seen.matrices.signal.mean())
    evidence = f"at a mean of {level:.3g} counts even an ideal medium would have a margin of only {margin:.2f}"
    if seen.sample.span is None:  # an ideal camera has no noise of its own
        return cause(names.UNSTEADY, "the two exposures of a pattern differ too much", "steady the SLM and the medium")
    if _has_room_for_light(seen):
        return cause(names.TOO_DIM, evidence, "use more light or a longer exposure, or more pixels")
    if seen.spectrum.rounding > 0.9 * seen.spectrum.noise:
        return cause(names.TOO_DIM, evidence, "use more bits, or more pixels")
    return cause(names.TOO_DIM, evidence, "raise camera.average, lower the gain and add light, or use more pixels")


def _symbols_alike(seen: Evidence) -> list[str]:
    """Fit the frames as a sum of one picture for each slot's symbol, and find pictures that nearly coincide."""
    contexts = seen.contexts
    if contexts is None or not seen.matrices.signal.size or seen.spectrum.rank <= 1:
        return []
    alphabet = int(contexts.max()) + 1
    design = (contexts[:, :, None] == np.arange(alphabet)).reshape(len(contexts), -1).astype(np.float32)
    fit = np.linalg.pinv(design.astype(float), rcond=1e-6).astype(np.float32)
    pictures = (fit @ seen.matrices.signal).astype(float).reshape(contexts.shape[1], alphabet, -1)

    products = pictures @ pictures.swapaxes(1, 2)
    powers = np.diagonal(products, axis1=1, axis2=2)
    one, other = np.triu_indices(alphabet, 1)
    distances = powers[:, one] + powers[:, other] - 2 * products[:, one, other]
    close = np.argwhere(distances < _TWINS * np.quantile(distances, 0.75))
    if not len(close):
        return []
    listed = ", ".join(f"{one[pair]} and {other[pair]} in slot {slot}" for slot, pair in close[:_LISTED])
    more = f", and {len(close) - _LISTED} more pairs" if len(close) > _LISTED else ""
    return [cause(names.SYMBOLS_ALIKE, listed + more, "check their segments")]
