"""Choosing an exposure once, and holding it."""

import math

import numpy as np

from optics.backend import Backend, Series
from optics.bench import Bench
from optics.description import Description
from optics.rows import Array, Rows, block_rows, spread

_SAMPLE = 64  # patterns that a search looks at
_AIM, _LEAST, _MOST = 0.7, 0.6, 0.8  # of the range of counts, for the brightest good pixel


def exposure_for(backend: Backend, patterns: Rows, *, afresh: bool = False) -> float | None:
    """The backend's exposure if it has one, or else one that suits ``patterns``. None if it cannot be set.

    The search puts the brightest good pixel of a sample of the patterns just under 80 % of saturation.
    """
    control = Bench.of(backend)
    description = control.describe()
    if not control.adjustable or description.saturation is None:
        return None
    if control.exposure_s is not None and not afresh:
        return control.exposure_s
    sample = spread(patterns, min(_SAMPLE, block_rows(description.pixels)))
    shortest, longest = control.exposure_range_s
    span = description.saturation - description.black_level

    def fill(seconds: float, count: int = _SAMPLE) -> Array:
        frames = control.expose(sample[:count], seconds, series=Series.EXPOSURE)
        return np.asarray(np.subtract(frames, description.black_level, dtype=np.float32) / span)

    stuck = fill(shortest, 8).min(axis=0) > _MOST
    good = ~stuck if stuck.mean() < 0.05 else np.ones_like(stuck)  # many are not stuck, but blinded
    seconds, safe, too_long = float(np.clip(1e-3, shortest, longest)), shortest, math.inf
    for _ in range(24):
        levels = fill(seconds)[:, good]
        hot = levels.min(axis=0) > 0.5 * levels.max(axis=0)  # bright whatever the pattern
        peak = float(levels[:, ~hot].max() if hot.mean() < 0.05 else levels.max())
        safe, too_long = (seconds, too_long) if peak <= _MOST else (safe, seconds)
        guess = seconds * (1 / 8 if peak >= 1 else _AIM / max(peak, _AIM / 100))
        if not safe < guess < too_long:
            guess = math.sqrt(safe * too_long) if too_long < math.inf else seconds
        guess = float(np.clip(float(f"{guess:.3g}"), shortest, longest))
        if _LEAST <= peak <= _MOST or guess == seconds:
            break
        seconds = guess
    return safe


def black_level_remedy(about: Description, measured: float) -> str:
    """Empty if the stated black level is right. A wrong one would pass for stray light in every calibration."""
    if abs(measured - about.black_level) <= max(0.75, 1e-3 * (about.saturation or 0)):
        return ""
    return f"the black level is not {about.black_level:g}: set camera.black_level = {max(measured, 0):.1f}"
