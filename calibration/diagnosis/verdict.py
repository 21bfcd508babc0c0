"""What one test of one assumption finds."""

from typing import NamedTuple


class Verdict(NamedTuple):
    figure: float | None = None
    """What the test measures, or None if these frames do not allow it."""
    cause: str | None = None
    """What is wrong, if anything."""
    fatal: bool = False
    """Whether the bench fails by it. If not, it is a weakness, which may explain why another check fails."""


UNTESTED = Verdict()
SIGNIFICANT = 6
"""Standard errors by which an effect must stand out. It is high, since the errors have heavy tails."""
