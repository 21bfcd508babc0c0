"""The keys of a simulated bench that have a slider."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from optics.simulator.modulator import Modulator
from specklekit.io.setup import parse_setup, without_bench

Content = dict[str, Any]
"""Of a set-up file."""


@dataclass(frozen=True)
class Knob:
    title: str
    section: str
    key: str
    limits: tuple[float, float, float]
    """The slider's lowest value, its highest and its step."""
    to_key: Callable[[float], float | None] = float
    from_key: Callable[[Any], float] = float


def _reciprocal(value: float | None) -> float | None:
    return 1 / value if value else None


KNOBS = (
    Knob("laser flicker", "medium", "flicker", (0, 0.25, 0.01)),
    Knob("coherence", "medium", "coherence", (0, 1, 0.05)),
    Knob(
        "grain (pixels, 0 is none)",
        "medium",
        "grain_px",
        (0, 12, 0.5),
        to_key=lambda pixels: pixels or None,
        from_key=lambda pixels: pixels or 0.0,
    ),
    Knob(
        "drift (1/s)",
        "medium",
        "decorrelation_s",
        (0, 0.5, 0.02),
        to_key=_reciprocal,
        from_key=lambda seconds: _reciprocal(seconds) or 0.0,
    ),
    Knob(
        "light (log10 e-/s)",
        "medium",
        "flux_e_per_s",
        (0, 8, 0.1),
        to_key=lambda exponent: 10**exponent,
        from_key=lambda flux: math.log10(flux or 1),
    ),
    Knob("read noise (e-)", "camera", "read_noise_e", (0, 200, 1)),
    Knob("camera bits", "camera", "bit_depth", (1, 16, 1), to_key=round),
)


def positions(content: Content) -> dict[str, float]:
    """By title, for the knobs that this set-up has. A physical bench has none."""
    setup = parse_setup(content, content)
    if not isinstance(setup.slm, Modulator):
        return {}
    keys = {"medium": setup.medium.model_dump(), "camera": setup.camera.model_dump()}
    if "bit_depth" not in keys["camera"]:  # an ideal camera counts no electrons
        del keys["medium"]["flux_e_per_s"]
    present = [knob for knob in KNOBS if knob.key in keys[knob.section]]
    return {knob.title: knob.from_key(keys[knob.section][knob.key]) for knob in present}


def turned(content: Content, knob: Knob, position: float) -> Content:
    """The set-up with one knob moved."""
    content = without_bench(content)
    section = content.get(knob.section, {}) | {knob.key: knob.to_key(position)}
    return content | {knob.section: section}
