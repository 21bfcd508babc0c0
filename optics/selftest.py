"""What a backend can find out about its own devices, beyond what its frames show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

CAMERA_LAG = "camera lag"
SETTLING = "settling"


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`'s result.

    Attributes
    ----------
    name
        What was examined, such as "settling".
    passed
        Whether it is fit for a run.
    value
        The figure that was measured, or None.
    text
        That figure in words, with its unit.
    remedy
        What to do about it. A finding that passed may still hold advice.
    """

    name: str
    passed: bool
    value: float | None
    text: str
    remedy: str = ""


class SelfTesting(Protocol):
    """A backend that can examine its own devices. `doctor` lists these findings before its own."""

    def self_test(self, exposure_s: float | None, /) -> Sequence[Finding]:
        """Findings such as "link", `CAMERA_LAG` and `SETTLING`. The exposure suits half-lit patterns."""
