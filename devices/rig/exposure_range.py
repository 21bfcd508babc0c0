"""Finding the shortest and the longest exposure of a camera that does not state them."""

import math

from devices.rig.interfaces import Camera, KnowsItsRange
from optics.capability import offered

USUAL_RANGE_S = (1e-5, 1.0)
"""No search goes beyond these on a camera that states no range. A set-up's own exposure may."""

_LIKELY_S = (1e-3, 1e-2, 1e-4, 1e-1)  # nearly every camera takes one of these
_HALVINGS = 8  # which place a limit within 3 %


def find_exposure_range(camera: Camera) -> tuple[float, float]:
    """In seconds."""
    stated = offered(camera, KnowsItsRange)
    shortest, longest = try_exposure_range(camera) if stated is None else stated.exposure_range_s
    return float(shortest), float(longest)


def try_exposure_range(camera: Camera) -> tuple[float, float]:
    """A camera that clamps an exposure tells its limit at once. One that raises is tried by bisection."""
    accepted = next((seconds for seconds in _LIKELY_S if _try(camera, seconds)), None)
    if accepted is None:
        return USUAL_RANGE_S  # the first frame will report why
    longest = min(_limit(camera, accepted, USUAL_RANGE_S[1]), USUAL_RANGE_S[1])
    shortest = max(_limit(camera, accepted, USUAL_RANGE_S[0]), USUAL_RANGE_S[0])
    ignores_exposure = shortest >= longest  # which the first frame will report too
    return USUAL_RANGE_S if ignores_exposure else (shortest, longest)


def _limit(camera: Camera, accepted: float, extreme: float) -> float:
    """The exposure nearest to ``extreme`` that the camera takes."""
    if clamped := _try(camera, extreme):
        return clamped
    refused = extreme
    for _ in range(_HALVINGS):
        middle = math.sqrt(accepted * refused)
        if _try(camera, middle):
            accepted = middle
        else:
            refused = middle
    return accepted


def _try(camera: Camera, seconds: float) -> float:
    """The exposure that the camera set, or 0 if it refused."""
    try:
        return float(camera.set_exposure(seconds))
    except Exception:  # each maker's library has its own error for a value that is out of range
        return 0.0
