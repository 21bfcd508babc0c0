"""A camera's features by their standard names (GenICam's SFNC), and the settings that make its counts linear."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from devices.errors import DeviceError

EXPOSURE = ("ExposureTime", "ExposureTimeAbs")
"""In microseconds. Older GigE cameras have the second name."""

_LONGEST_SEARCH_S = 1.0  # some cameras offer minutes
_LINEAR = {
    "ExposureAuto": "Off",
    "ExposureMode": "Timed",
    "GainAuto": "Off",
    "BlackLevelAuto": "Off",
    "BalanceWhiteAuto": "Off",
    "Gamma": 1.0,
    "GammaEnable": False,
    "LUTEnable": False,
    "BinningHorizontal": 1,
    "BinningVertical": 1,
    "DecimationHorizontal": 1,
    "DecimationVertical": 1,
    "CenterX": False,
    "CenterY": False,
}


class Node(Protocol):
    """One feature, as GenICam's own Python binding has it."""

    value: Any

    @property
    def min(self) -> Any: ...

    @property
    def max(self) -> Any: ...

    @property
    def inc(self) -> Any: ...

    @property
    def symbolics(self) -> Sequence[str]: ...

    def execute(self) -> None: ...


class Features:
    """``node(name)`` gives a feature, or None if this camera lacks it. Each lacks some, and that spoils no other."""

    def __init__(self, node: Callable[[str], Node | None]) -> None:
        self._node = node

    def find(self, *names: str) -> Node | None:
        """The first of these that the camera has."""
        return next((node for node in map(self._node, names) if node is not None), None)

    def need(self, *names: str) -> Node:
        node = self.find(*names)
        if node is None:
            raise DeviceError(f"the camera has no feature {names[0]}, which this set-up needs")
        return node

    def set(self, name: str, value: object) -> None:
        """Set a feature, and read it back."""
        node = self.need(name)
        if isinstance(value, str) and value not in node.symbolics:
            raise DeviceError(f"the camera's {name} cannot be {value}, only {', '.join(node.symbolics)}")
        if not _same(node.value, value):  # one that cannot be changed may be right already
            node.value = value
        if not _same(node.value, value):
            raise DeviceError(f"the camera was asked to set {name} to {value}, and kept {node.value}")

    def set_if_present(self, name: str, value: object) -> None:
        if self.find(name) is not None:
            self.set(name, value)

    def make_linear(self) -> None:
        """Turn off all that would bend the counts, average the speckle, or move the region."""
        for name, value in _LINEAR.items():
            self.set_if_present(name, value)

    def exposure_range_s(self) -> tuple[float, float]:
        node = self.need(*EXPOSURE)
        return node.min / 1e6, min(node.max / 1e6, _LONGEST_SEARCH_S)


def _same(held: object, wanted: object) -> bool:
    if isinstance(held, float) and isinstance(wanted, float):
        return math.isclose(held, wanted, rel_tol=1e-3)  # a camera stores them in fixed point
    return held == wanted
