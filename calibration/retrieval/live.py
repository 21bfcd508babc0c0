"""Phase retrieval on a live bench, where the patterns can be chosen so that the fit is fast.

A pixel's field is a constant plus what the segments add, and the constant is one more unknown of a `HadamardDesign`.
Intensity ignores the phase of the whole field, so each row of the design is shown turned by what makes the constant's
entry positive. An SLM that has no half turn shows the two signs as two states: dark and lit, or two of its phases.
"""

import math

import numpy as np

from calibration.estimate import Estimate, fields, power
from calibration.retrieval.fit import bad_frames, fit_pixels
from calibration.retrieval.hadamard import HadamardDesign
from calibration.shots import Shots, misfits
from calibration.stepping import STEPS_RAD, has_quarter_turns
from optics.rows import Array, block_rows, blocks

FRAMES_PER_SEGMENT = 13
"""At most, in whole sets. With 8, a fifth of the pixels end in a wrong minimum."""

_FEWEST_FRAMES = 256
_EXTRA_FRAMES = 128  # for what two states in equal shares leave open
_SPARSE_LIT = 3  # segments in a sparse pattern, on average
_SPARSE_FILL = 0.6  # of the range of counts, for the brightest of the sparse frames' pixels
_GAUSS_NEWTON_STEPS = 4
_BLOCK_PIXELS = 4096
_TINY = 1e-30


def retrieve_live(shots: Shots, levels: int | None) -> Estimate:
    """``levels`` is the SLM's number of grey levels."""
    if shots.bench.modulation != "phase":
        return _with_leaked_light(shots, _retrieve(shots, np.array([0, 1], np.uint8)))
    if levels is None or has_quarter_turns(levels):
        return _retrieve(shots, STEPS_RAD)
    if levels % 2 == 0:
        return _retrieve(shots, np.arange(levels, dtype=np.float32) * np.float32(math.tau / levels))
    states = np.array([0, levels // 2 * math.tau / levels], np.float32)
    return _with_conjugation_settled(shots, _retrieve(shots, states), states, levels)


def _retrieve(shots: Shots, states: Array) -> Estimate:
    """``states`` holds the values that a segment is given: any two, or more phases, evenly spaced."""
    most_frames = max(FRAMES_PER_SEGMENT * shots.segments, _FEWEST_FRAMES)
    design = HadamardDesign(shots.segments + 1, most_frames, levels=len(states))
    frames = _design_frames(shots, design, states)
    fit = fit_pixels(design, frames, shots.bench.black_level, shots.progress)

    # A segment's field is the middle of its states, plus the design's phasor times the way from there to the first.
    state_fields = fields(states, shots.bench.modulation).ravel()
    middle = state_fields.mean()
    per_field = design.entry_size / (state_fields[0] - middle)
    matrix = fit.points[:-1].T * per_field
    constant = fit.points[-1] * design.entry_size
    return Estimate(
        matrix=matrix,
        reference=constant - matrix.sum(axis=1) * middle,
        background=fit.background,
        error=fit.error_sample()[:-1].T * abs(per_field),
        method="phase retrieval from Hadamard patterns",
        conjugation_open=design.real,
    )


def _design_frames(shots: Shots, design: HadamardDesign, states: Array) -> Array:
    """The counts for each row of the design, with bad frames taken again."""

    def counts(rows: Array) -> Array:
        levels = design.levels_of(rows)
        relative_to_the_constant = (levels[:, :-1] - levels[:, -1:]) % len(states)
        return shots.counts(states[relative_to_the_constant])

    first = counts(np.arange(1))
    frames = np.empty((design.frames, shots.pixels), first.dtype if first.itemsize <= 2 else np.float32)
    frames[0] = first[0]
    for rows in blocks(design.frames, max(1, block_rows(shots.segments, shots.pixels) // 4), start=1):
        frames[rows] = counts(np.arange(rows.start, rows.stop))
        shots.progress(f"Took {rows.stop:,} of {design.frames:,} frames")

    bad = bad_frames(design, frames, shots.bench.black_level)
    if bad.size:
        frames[bad] = counts(bad)
        shots.bad_frames += bad.size
    return frames


def _with_conjugation_settled(shots: Shots, estimate: Estimate, states: Array, levels: int) -> Estimate:
    """Two states cannot tell a pixel's field from its conjugate. Patterns of every level do."""
    low, high = fields(states, "phase").ravel()
    middle = (high + low) / 2
    constant = estimate.reference + estimate.matrix.sum(axis=1) * middle
    swings = estimate.matrix * (high - low)
    mirrored_matrix = swings.conj() / (high - low)
    mirrored_reference = constant.conj() - mirrored_matrix.sum(axis=1) * middle
    mirrored = estimate._replace(matrix=mirrored_matrix, reference=mirrored_reference)

    patterns = np.random.default_rng(3).integers(levels, size=(_EXTRA_FRAMES, shots.segments)) * (math.tau / levels)
    light = shots.light(patterns)
    shown = fields(patterns, "phase")
    plain_misfit = np.square(light - estimate.predict(shown)).sum(axis=0)
    mirrored_misfit = np.square(light - mirrored.predict(shown)).sum(axis=0)
    mirror = mirrored_misfit < plain_misfit
    return estimate._replace(
        matrix=np.where(mirror[:, None], mirrored.matrix, estimate.matrix),
        reference=np.where(mirror, mirrored.reference, estimate.reference),
        conjugation_open=False,
    )


def _with_leaked_light(shots: Shots, estimate: Estimate) -> Estimate:
    """Half-lit patterns give the dark SLM's field only as a small difference of large sums. Sparse ones measure it."""
    lit_share = min(0.25, _SPARSE_LIT / shots.segments)
    patterns = np.random.default_rng(3).random((_EXTRA_FRAMES, shots.segments)) < lit_share
    shown = fields(patterns, "binary")
    light, unclipped = _sparse_light(shots, patterns, estimate.predict(shown))

    # The shift of the dark field is taken back from all segments alike, which leaves half-lit patterns as they are.
    lever = 1 - 2 * shown.mean(axis=1, keepdims=True)
    shift = np.empty(shots.pixels, np.complex64)
    background = np.empty(shots.pixels, np.float32)
    for pixels in blocks(shots.pixels, _BLOCK_PIXELS):
        rows = estimate.of_pixels(pixels)
        shift[pixels], background[pixels] = _fit_dark_field(rows, shown, lever, light[:, pixels], unclipped[:, pixels])
    return estimate._replace(
        matrix=estimate.matrix - shift[:, None] * np.float32(2 / shots.segments),
        reference=estimate.reference + shift,
        background=background,
    )


def _sparse_light(shots: Shots, patterns: Array, expected: Array) -> tuple[Array, Array]:
    """The light of sparse patterns, taken at a longer exposure and scaled to the usual one, and where it is valid."""
    bench = shots.bench
    longer = Shots(bench, shots.exposure_s, shots.ceiling)
    gain = 1.0
    if shots.exposure_s and shots.room < math.inf:
        peak = float(np.quantile(expected.max(axis=0), 0.99))  # the hundredth that is brighter may be hot pixels
        wanted_s = shots.exposure_s * max(1.0, _SPARSE_FILL * shots.room / max(peak, _TINY))
        longer.exposure_s = min(wanted_s, max(bench.exposure_range_s[1], shots.exposure_s))
        actual_s = bench.describe(longer.exposure_s).exposure_s or longer.exposure_s
        gain = actual_s / (bench.describe(shots.exposure_s).exposure_s or shots.exposure_s)

    light = longer.light(patterns)
    valid = light < longer.room
    light /= gain
    residuals = light - expected
    bad = misfits(residuals - np.median(residuals, axis=0), float(np.median(light.var(axis=0))))
    valid[bad] = False
    return light, valid


def _fit_dark_field(rows: Estimate, shown: Array, lever: Array, light: Array, valid: Array) -> tuple[Array, Array]:
    """The shift of each pixel's dark field, and its background.

    The half-lit frames' own values count too, each by its error. They win where static light outshines sparse patterns.
    """
    field = (shown @ rows.matrix.T + rows.reference).astype(complex)
    entry_variance = power(rows.error).mean(axis=1).astype(float) / 4
    half_lit_level = power(rows.matrix).sum(axis=1) / 2 + power(rows.reference) + rows.background
    shift_variance = entry_variance * (shown.shape[1] + 1)
    background_variance = 16 * entry_variance * half_lit_level
    prior_errors = np.sqrt(np.stack([shift_variance, shift_variance, background_variance], axis=1))

    # The three unknowns of each pixel, in units of their errors: the shift's two parts, and the background's change.
    unknowns = np.zeros_like(prior_errors)
    for _ in range(_GAUSS_NEWTON_STEPS):
        real, imaginary, change = (unknowns * prior_errors).T
        shifted = field + lever * (real + 1j * imaginary)
        residuals = valid * (light - power(shifted) - rows.background - change)
        slopes = np.stack([2 * lever * shifted.real, 2 * lever * shifted.imag, np.ones(shifted.shape)])
        slopes = (slopes * valid).transpose(2, 0, 1) * prior_errors[:, :, None]
        noise = np.square(residuals).mean(axis=0)[:, None] + _TINY
        curvature = slopes @ slopes.transpose(0, 2, 1) + noise[:, :, None] * np.eye(3)
        gradient = np.einsum("puf,fp->pu", slopes, residuals) - noise * unknowns
        unknowns += (np.linalg.pinv(curvature, hermitian=True) @ gradient[:, :, None])[:, :, 0]

    real, imaginary, change = (unknowns * prior_errors).T
    return real + 1j * imaginary, (rows.background + change).clip(0)
