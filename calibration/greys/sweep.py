"""Sweeping half of the SLM through its greys, and reading each grey's phase off the frames.

The frames lie on an ellipse in the plane of their first two principal components. Any ellipse is a stretched
circle, and the angle on that circle is the phase. Frames cannot tell φ from -φ, so the phase is taken to rise.
"""

import math

import numpy as np

from calibration.shots import Shots, misfits
from optics.rows import Array, spread

_MOST_PIXELS = 8192  # more would not make the phases better
_FLICKER_STEPS = 2


def halves(input_shape: tuple[int, int]) -> Array:
    """Top, bottom, left and right, (4, *input_shape). They are whole areas, so that crosstalk hardly matters."""
    segments = math.prod(input_shape)
    in_first_half = np.arange(segments) < (segments + 1) // 2
    top = in_first_half.reshape(input_shape)
    left = in_first_half.reshape(input_shape, order="F")
    return np.stack([top, ~top, left, ~left])


def sweep(shots: Shots, half: Array, asked_rad: Array, generator: np.random.Generator) -> Array | None:
    """The phase that each of these rising values gives, from 0. None if the frames lie on no ellipse."""
    patterns = half * asked_rad[:, None, None]
    order = generator.permutation(len(patterns))  # so that drift cannot pass for a bend
    light = np.empty((len(patterns), shots.pixels), np.float32)
    light[order] = shots.light(patterns[order])

    pixels = _steady_pixels(light)
    bad = _bad_frames(light[:, pixels])
    if bad.size:
        light[bad] = shots.light(patterns[bad])
        shots.bad_frames += bad.size
    return _phases(light[:, pixels].astype(float))


def _steady_pixels(light: Array) -> Array:
    """Not those that blink or hold a time stamp: they jump from grey to grey, where a fringe is smooth."""
    pixels = spread(np.arange(light.shape[1]), _MOST_PIXELS)
    jumps = np.abs(np.diff(light[:, pixels], 2, axis=0)).mean(axis=0)
    return np.asarray(pixels[jumps <= 10 * np.quantile(jumps, 0.9)])


def _bad_frames(light: Array) -> Array:
    """Black, repeated and torn frames are far from the median of their neighbours."""
    edged = np.pad(light, ((2, 2), (0, 0)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(edged, 5, axis=0)
    residuals = light - np.median(windows, axis=-1)
    # An end is its own median, so it is judged by its second difference, scaled to the noise of one frame.
    residuals[0] = np.diff(light[:3], 2, axis=0) / math.sqrt(6)
    residuals[-1] = np.diff(light[-3:], 2, axis=0) / math.sqrt(6)
    return misfits(residuals, float(light.var(axis=0).mean()))


def _phases(light: Array) -> Array | None:
    totals = light.mean(axis=1)
    if not (totals > 0).all():
        return None
    # Dividing by the total takes out the laser's flicker. But the total has a fringe too, which must stay in.
    angles = _angles_on_ellipse(light / totals[:, None])
    for _ in range(_FLICKER_STEPS):
        if angles is None:
            break
        harmonics = np.stack([np.ones(len(angles)), np.cos(angles), np.sin(angles)], axis=1)
        laser_power = totals / (harmonics @ np.linalg.lstsq(harmonics, totals)[0])
        angles = _angles_on_ellipse(light / laser_power[:, None])
    if angles is None:
        return None
    phases = np.unwrap(angles)
    phases -= phases[0]
    return np.asarray(phases if phases[-1] > 0 else -phases)


def _angles_on_ellipse(frames: Array) -> Array | None:
    centred = frames - frames.mean(axis=0)
    plane = np.linalg.eigh(centred @ centred.T)[1][:, -2:]
    x, y = plane.T

    # The ellipse is p·form·p + shift·p = 1, since the points' mean lies inside it.
    terms = np.stack([x * x, 2 * x * y, y * y, x, y], axis=1)
    xx, xy, yy, *shift = np.linalg.lstsq(terms, np.ones(len(x)))[0]
    form = np.array([[xx, xy], [xy, yy]])
    if np.linalg.eigvalsh(form)[0] <= 0:
        return None
    centre = -np.linalg.solve(form, shift) / 2
    on_circle = (plane - centre) @ np.linalg.cholesky(form)
    return np.asarray(np.arctan2(on_circle[:, 1], on_circle[:, 0]))
