"""What only a rig can tell `doctor`: its links, its camera's lag, and its panel's settling."""

from collections.abc import Sequence

from devices.rig.interfaces import LinkCounts
from devices.rig.settling import SettlingTrials
from devices.rig.timing import Controls
from optics.selftest import CAMERA_LAG, SETTLING, Finding

_MOST_RETRIES = 0.25  # of the requests
_SETTLING_MARGIN = 1.2
_NEEDLESS_WAIT_S = 0.01  # beyond twice the time that is needed, a wait is worth shortening


def link_finding(link: LinkCounts) -> Finding:
    share = link.retries / max(1, link.requests)
    text = f"{link.name}: {link.retries} retries in {link.requests} requests"
    remedy = "use a short, shielded cable and no hub" if link.retries else ""
    return Finding("link", share < _MOST_RETRIES, share, text, remedy)


def lag_finding(found: int | None, dropped: int, *, triggered: bool) -> Finding:
    if found is None:
        return Finding(CAMERA_LAG, False, None, "unknown: patterns look alike", "get light onto the camera first")
    if found > dropped and triggered:
        remedy = "frames are mispaired: the camera holds frames back, or the SLM pulses before its picture is up"
    elif found > dropped:
        remedy = f"frames are mispaired: set camera.lag_frames = {found}, or leave it out"
    elif found:
        remedy = "each frame waits for that many more; a single buffer or a trigger avoids it"
    else:
        remedy = ""
    return Finding(CAMERA_LAG, found <= dropped, found, f"{found} stale frames", remedy)


def settling_finding(rig: Controls, waits_s: Sequence[float]) -> Finding:
    """Tries these waits, and the set-up's own."""
    allowed_s = rig.settle_s
    waits_s = sorted({*waits_s, allowed_s})
    try:
        trials = SettlingTrials(rig)
        if not trials.can_tell:
            return Finding(SETTLING, False, None, "unknown: patterns look alike", "get more light onto the camera")
        needed_s = trials.shortest_wait(waits_s)
    finally:
        rig.settle_s = allowed_s
    if needed_s is None:
        return Finding(SETTLING, False, None, f"not done after {waits_s[-1]:g} s", "check the SLM, and for drift")
    text = f"done within {needed_s * 1e3:g} ms in every trial, and the set-up allows {allowed_s * 1e3:g} ms"
    suits = needed_s <= allowed_s <= 2 * needed_s + _NEEDLESS_WAIT_S
    remedy = "" if suits else f"set slm.settle_s = {_SETTLING_MARGIN * needed_s:.3g}"
    return Finding(SETTLING, needed_s <= allowed_s, needed_s, text, remedy)
