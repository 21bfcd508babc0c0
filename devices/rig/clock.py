"""Waiting for a moment."""

import time

_OVERSLEEP_S = 2e-4


def wait_until(moment: float) -> None:
    """Return just after `time.perf_counter` reaches ``moment``. A sleep alone wakes late, so the end is polled."""
    left_s = moment - time.perf_counter()
    if left_s > _OVERSLEEP_S:
        time.sleep(left_s - _OVERSLEEP_S)
    while time.perf_counter() < moment:
        pass
