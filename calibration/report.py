"""What the results of all calibrations have in common."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

LEAST_PIXELS = 64
"""Statistics over fewer pixels than these scatter by more than any check's tolerance."""


class NotApplicable(ValueError):
    """This backend cannot have this check, as an ideal camera has no noise. `calibrate_all` skips only these."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """The result of a check. Each check derives a frozen dataclass from it, with its own figures as fields.

    Attributes
    ----------
    causes
        What is wrong, the likeliest first, each as "name: evidence; remedy". Empty if the check passed.
    notes
        What was left out or taken again, and why each figure that is None was not measured.
    passed
        Whether there is no cause.
    """

    causes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in self.arrays().values():
            array.flags.writeable = False

    @property
    def passed(self) -> bool:
        return not self.causes

    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that are arrays, by name."""
        return {name: value for name, value in self._fields().items() if isinstance(value, np.ndarray)}

    def summary(self) -> dict[str, Any]:
        """The verdict and all the other fields, in plain values that go into JSON."""
        arrays = self.arrays()
        figures = {name: _plain(value) for name, value in self._fields().items() if name not in arrays}
        return {"passed": self.passed} | figures

    def with_cause(self, *causes: str) -> Self:
        """A copy that also fails for these causes."""
        return dataclasses.replace(self, causes=(*self.causes, *causes))

    def with_note(self, *notes: str) -> Self:
        """A copy with these notes added."""
        return dataclasses.replace(self, notes=(*self.notes, *notes))

    def _fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(_plain(item) for item in value)
    return value.item() if isinstance(value, np.generic) else value
