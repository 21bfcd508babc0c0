"""The first hour at a new bench: a few quick measurements, each with its remedy."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from devices.rig.rig import Rig
from optics.backend import Backend, Series
from optics.bench import describe
from optics.exposure import black_level_remedy, exposure_for
from optics.patterns import random_patterns
from optics.rows import Array, Rows, spread
from optics.transitional import expose, exposed

_WAITS_S = 0.0, 0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75
_SETTLED_S = 1.0
_SAMPLE = 16


@dataclass(frozen=True)
class Finding:
    name: str
    passed: bool
    value: float | None
    text: str
    remedy: str = ""


@dataclass(frozen=True)
class Checkup:
    findings: tuple[Finding, ...]
    seconds_per_frame: float

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)


def doctor(backend: Backend, patterns: Rows | None = None) -> Checkup:
    """Examine a live backend, for a run of ``patterns`` or else for typical ones."""
    dense = random_patterns(backend, _SAMPLE) if patterns is None else spread(patterns, _SAMPLE)
    sparse = random_patterns(backend, _SAMPLE, lit=1 / 27) if patterns is None else dense
    findings = [_lag(backend), _black(backend)] if isinstance(backend, Rig) else []
    with exposed(backend, exposure_for(backend, dense)):
        expose(backend, dense[:1], Series.PROBE)
        began = time.perf_counter()
        frames = expose(backend, dense, Series.PROBE)
        seconds = (time.perf_counter() - began) / len(frames)
        if isinstance(backend, Rig):  # a panel that has not settled is dim, which is no fault of the exposure
            frames = np.concatenate([_settled(backend, pattern) for pattern in dense[:4]])
        findings += _light(backend, dense, frames, expose(backend, sparse, Series.PROBE))
    with exposed(backend, exposure_for(backend, dense, afresh=True)):
        findings += _steadiness(backend)
    rate = f"{1 / seconds:,.1f} frames a second, {frames[0].nbytes / seconds / 1e3:,.1f} kB/s of pixels"
    findings.append(Finding("throughput", True, 1 / seconds, rate, "for more, shrink camera.shape or slm.settle_s"))
    return Checkup((*_links(backend), *findings), seconds)


def _links(backend: Backend) -> Iterator[Finding]:
    for device in (backend.slm, backend.camera) if isinstance(backend, Rig) else ():
        if board := getattr(device, "board", None):
            share = board.retries / board.requests
            text = f"{board.name}: {board.retries} retries in {board.requests} requests"
            yield Finding("link", share < 0.25, share, text, "use a short, shielded cable and no hub" * (share > 0))


def _lag(rig: Rig) -> Finding:
    found, dropped = rig.measured_lag, rig.lag_frames
    if found is None:
        return Finding("camera lag", False, None, "unknown: patterns look alike", "get light onto the camera first")
    remedy = "each frame waits for that many more; a single buffer or a trigger avoids it" if found else ""
    if found > dropped:
        remedy = f"frames are mispaired: set camera.lag_frames = {found}, or leave it out"
    return Finding("camera lag", found <= dropped, found, f"{found} stale frames", remedy)


def _black(rig: Rig) -> Finding:
    """From the two shortest exposures, taken back to none."""
    levels = []
    for multiple in (1, 2):
        with exposed(rig, multiple * rig.exposure_range_s[0]):
            levels.append(float(rig.acquire(np.zeros((4, *rig.input_shape))).mean()))
    black = 2 * levels[0] - levels[1]
    remedy = black_level_remedy(describe(rig), black)
    return Finding("black level", not remedy, black, f"{black:.1f} counts", remedy)


def _settled(rig: Rig, pattern: Array) -> Array:
    rig.acquire(pattern[None])
    time.sleep(max(0.0, 0.3 - rig.settle_s))
    return rig.acquire(pattern[None])


def _light(backend: Backend, patterns: Array, dense: Array, sparse: Array) -> list[Finding]:
    """An exposure is only wrong if it suits neither the densest patterns nor the sparsest."""
    about = describe(backend)
    if about.saturation is None:
        return []
    better = exposure_for(backend, patterns, afresh=True)
    advice = f"set camera.exposure_s = {better:.3g}, or leave it out" if better else "change the exposure"
    peak = (float(np.quantile(dense, 0.999)) - about.black_level) / (about.saturation - about.black_level)
    clipped, least = (float((frames >= about.saturation).mean()) for frames in (dense, sparse))
    level = f"{(about.exposure_s or 0) * 1e3:.3g} ms puts the bright pixels at {peak:.0%} of the range"
    more = advice if better and about.exposure_s and better > 2 * about.exposure_s else "let more light in"
    text = f"{clipped:.2%} of values clip" + (f", and {least:.2%} with few segments lit" if clipped > least else "")
    less = advice if better and about.exposure_s and better < about.exposure_s else "attenuate the laser"
    return [
        Finding("exposure", peak > 0.1, about.exposure_s, level, more if peak < 0.25 else ""),
        Finding("saturation", least < 1e-3, clipped, text, f"for such patterns, {less}" if clipped >= 1e-3 else ""),
    ]


def _steadiness(backend: Backend) -> Iterator[Finding]:
    """Changes are measured against the change that another pattern makes, with the noise taken out."""
    pair = random_patterns(backend, 2, seed=1)
    if backend.modulation != "phase":
        pair[0] = 1 - pair[1]

    def take(which: int, count: int = 1, settle_s: float | None = None) -> Array:
        if isinstance(backend, Rig) and settle_s is not None:
            backend.settle_s = settle_s
        return backend.acquire(pair[[which] * count]).astype(float)

    usual_s = backend.settle_s if isinstance(backend, Rig) else 0.0
    try:
        old, _ = take(0, 1, max(usual_s, _SETTLED_S)), take(1)
        new = take(1, 6, 0.0)
        noise = float(np.mean(np.diff(new, axis=0) ** 2))
        contrast = float(np.mean((new - old) ** 2)) - noise
        if contrast <= noise:
            yield Finding("stability", False, None, "patterns look alike", "check the laser, the SLM and its wiring")
            return

        def departure(frames: Array) -> float:
            return (float(np.mean((frames[:, None] - new) ** 2)) - noise) / contrast

        if isinstance(backend, Rig):
            limit = 1e-3 + noise / contrast * (0.5 + 10 / math.sqrt(old.size))
            for wait_s in _WAITS_S:
                take(0, 1, max(0.1, 3 * wait_s))
                if settled := departure(take(1, 1, wait_s)) < limit:
                    break
            yield _settling(wait_s if settled else None, usual_s)
        later = take(1, 6, 0.0)
    finally:
        if isinstance(backend, Rig):
            backend.settle_s = usual_s
    light = np.concatenate([new, later]).mean(axis=(1, 2)) - backend.black_level
    flicker, drift = float(light.std(ddof=1) / light.mean()), max(0.0, departure(later))
    steady = drift < 0.02 and flicker < 0.05
    text = f"the speckle moved by {drift:.1%} during these checks, and the light flickers by {flicker:.1%}"
    yield Finding("stability", steady, drift, text, "" if steady else "let the laser warm up; shield from draughts")


def _settling(needed_s: float | None, allowed_s: float) -> Finding:
    if needed_s is None:
        return Finding("settling", False, None, f"not done after {_WAITS_S[-1]} s", "check the SLM, and for drift")
    text = f"done within {needed_s * 1e3:g} ms, and the set-up allows {allowed_s * 1e3:g} ms"
    enough = allowed_s >= max((wait for wait in _WAITS_S if wait < needed_s), default=-1) + 1e-9
    advice = f"set slm.settle_s = {1.2 * needed_s:.3g}"
    return Finding("settling", enough, needed_s, text, "" if needed_s <= allowed_s <= 2 * needed_s + 0.01 else advice)
