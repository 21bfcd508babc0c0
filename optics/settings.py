"""The base of every immutable, validated section of a set-up."""

import difflib
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

Side = Annotated[int, Field(ge=1, le=16384)]
Shape = tuple[Side, Side]


class Settings(BaseModel):
    """Frozen and finite. An unknown key is an error that suggests the near one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        known = list(cls.model_fields)
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                near = difflib.get_close_matches(str(key).lower(), known, n=1)
                advice = f"did you mean {near[0]!r}?" if near else f"the keys here are {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {advice}")
        return values
