"""The single changes that a plan tries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from optics.planning import BenchSettings
from optics.simulator.detector import Detector
from optics.simulator.simulator import Simulator

_IRIS_STEPS = 1 / 3, 1 / 2, 2 / 3, 3 / 2, 2, 3  # times its diameter
_USEFUL_GRAINS_PX = 0.5, 30  # outside these the checks only fail, and small grains are slow to simulate
_CHOSEN_GRAINS_PX = 1.5, 3, 6  # tried whenever the steps do not reach them
_MORE_POWER = 10
_MORE_EXPOSURES = 4
_ENOUGH_BITS = 12
_GOOD_CONTRAST = 1000


@dataclass(frozen=True)
class Change:
    """One thing to do to a bench.

    Attributes
    ----------
    action
        What to do, in words.
    keys
        The same as set-up keys, such as ``bench.iris_m``. None takes a key out.
    """

    action: str
    keys: dict[str, Any]


def other_irises(bench: BenchSettings) -> list[Change]:
    """The light that leaves goes with the iris's area, as long as the lit spot on the diffuser fills the iris."""
    steps = set(_IRIS_STEPS)
    for grain_px in _CHOSEN_GRAINS_PX:
        step = bench.grain_px / grain_px
        if not min(_IRIS_STEPS) <= step <= max(_IRIS_STEPS):
            steps.add(step)
    smallest_px, largest_px = _USEFUL_GRAINS_PX
    changes = []
    for step in sorted(steps):
        if smallest_px <= bench.grain_px / step <= largest_px:
            iris_m = _rounded(bench.iris_m * step)
            power_w = _rounded(bench.power_w * (iris_m / bench.iris_m) ** 2)
            action = f"{'open' if step > 1 else 'close'} the iris to {iris_m * 1e3:g} mm"
            changes.append(Change(action, {"bench.iris_m": iris_m, "bench.power_w": power_w}))
    return changes


def other_changes(simulator: Simulator, bench: BenchSettings | None, most_pixels: int) -> Iterator[Change]:
    """Those that can make a difference to this bench."""
    yield from _to_the_light(simulator, bench)
    if isinstance(simulator.camera, Detector):
        yield from _to_the_camera(simulator.camera)
    rows, columns = simulator.frame_shape
    if 4 * rows * columns <= most_pixels and not simulator.medium.files:
        yield Change("read a region of twice the width and height", {"camera.shape": [2 * rows, 2 * columns]})


def _to_the_light(simulator: Simulator, bench: BenchSettings | None) -> Iterator[Change]:
    medium = simulator.medium
    slm = simulator.slm
    key, power = ("bench.power_w", bench.power_w) if bench else ("medium.flux_e_per_s", medium.flux_e_per_s)
    yield Change(f"use {_MORE_POWER} times the laser power", {key: _rounded(power * _MORE_POWER)})
    if medium.polarisation < 1:
        passed = _rounded(power * (1 + medium.polarisation) / 2)
        yield Change("put a polariser before the camera", {"medium.polarisation": 1.0, key: passed})
    if medium.coherence < 1:
        yield Change("use a laser with a narrow line", {"medium.coherence": 1.0})
    if medium.background_e_per_s:
        yield Change("keep the room's light out", {"medium.background_e_per_s": None})
    if medium.model_dump().get("decorrelation_s"):
        yield Change("enclose the bench, so that the medium holds still", {"medium.decorrelation_s": None})
    if slm.contrast and slm.contrast < _GOOD_CONTRAST:
        yield Change(f"use an SLM with a contrast of {_GOOD_CONTRAST}", {"slm.contrast": _GOOD_CONTRAST})
    if slm.beam_radius:
        yield Change("expand the beam to twice its width", {"slm.beam_radius": 2 * slm.beam_radius})


def _to_the_camera(camera: Detector) -> Iterator[Change]:
    if camera.exposure_s:
        yield Change("let each command choose its exposure", {"camera.exposure_s": None})
    if camera.bit_depth < _ENOUGH_BITS and camera.ceiling is None:
        yield Change(f"read {_ENOUGH_BITS} bits", {"camera.bit_depth": _ENOUGH_BITS, "camera.black_level": None})
    if camera.average == 1:
        yield Change(f"average {_MORE_EXPOSURES} exposures", {"camera.average": _MORE_EXPOSURES})


def _rounded(value: float) -> float:
    """To the three digits that are printed, so that the advice is what was tried."""
    return float(f"{value:.3g}")
