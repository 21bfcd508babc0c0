"""Telling camera frames from other data, so that `fit` can ask before it sends them through optics again."""

import math

import numpy as np

from optics.rows import Array, Rows, block_rows, spread

_FRAME_NAMES = "frames", "speckle", "speckles"
_LOOKED_AT = 64
_LEAST_PIXELS = 32
# Speckle of m modes has the skewness 2 / sqrt(m). Photographs and Gaussian noise have little or none.
_LEAST_SKEWNESS = 0.7
# Drawn digits and counts of words are skewed too, but most of their values are one background.
_MOST_BACKGROUND = 0.25
# Grains are far smaller than a frame, and the things in a photograph are not.
_LAG_SHARE = 1 / 8
_MOST_CORRELATION = 0.3


def why_measured(values: Rows, name: str = "") -> str | None:
    """What suggests that these rows are camera frames, if anything does. ``name`` is that of their array."""
    if name.rpartition("/")[2].lower() in _FRAME_NAMES:
        return f"its array is named {name}"
    pixels = math.prod(values.shape[1:])
    if len(values.shape) != 3 or pixels < _LEAST_PIXELS:
        return None
    sample = spread(values, min(_LOOKED_AT, block_rows(8 * pixels))).astype(np.float32)
    return "they look like speckle" if _looks_like_speckle(sample) else None


def _looks_like_speckle(frames: Array) -> bool:
    if not np.isfinite(frames).all() or (frames == frames.min()).mean() > _MOST_BACKGROUND:
        return False
    deviation = frames - frames.mean(axis=(1, 2), keepdims=True)
    variance = np.mean(deviation**2, dtype=float)
    if np.mean(deviation**3, dtype=float) <= _LEAST_SKEWNESS * variance**1.5:
        return False
    changing = deviation - deviation.mean(axis=0)  # without the beam's halo, which all frames share
    lag = math.ceil(_LAG_SHARE * frames.shape[2])
    covariance = np.mean(changing[..., lag:] * changing[..., :-lag], dtype=float) if lag < frames.shape[2] else 0.0
    return bool(covariance <= _MOST_CORRELATION * np.mean(changing**2, dtype=float))
