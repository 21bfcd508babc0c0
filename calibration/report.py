"""What the results of all calibrations have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    causes: tuple[str, ...] = ()
    """What is wrong and its remedy, likeliest first. Empty if the check passed."""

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
