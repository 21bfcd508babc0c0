"""What the results of all calibrations have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np


class NotApplicable(ValueError):
    """This backend cannot have this check, as an ideal camera has no noise. A survey skips only these."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    causes: tuple[str, ...] = ()
    """What is wrong and its remedy, likeliest first. Empty if the check passed."""
    notes: tuple[str, ...] = ()
    """What was left out or taken again, and why each figure that is None was not measured."""

    def __post_init__(self) -> None:
        for array in self.arrays().values():
            array.flags.writeable = False

    @property
    def passed(self) -> bool:
        return not self.causes

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in self._fields() if isinstance(value, np.ndarray)}

    def summary(self) -> dict[str, Any]:
        """Everything but the arrays."""
        return {"passed": self.passed} | {name: value for name, value in self._fields() if name not in self.arrays()}

    def _fields(self) -> list[tuple[str, Any]]:
        return [(name, getattr(self, name)) for name in self.__dataclass_fields__]
