"""The base of every immutable, validated section of a set-up."""

import difflib
from typing import Annotated, Any, Literal, Self, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

Side = Annotated[int, Field(ge=1, le=16384)]
Shape = tuple[Side, Side]


class Settings(BaseModel):
    """Frozen and finite. An unknown key is an error that suggests the near one, and choices take any case."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: dict[str, Any], source: str) -> Self:
        """Validate, or raise a one-line ValueError that names the source and the key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise ValueError(f"{source}: {_explain(error)}") from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        known = list(cls.model_fields)
        for key in values:
            if key not in known:
                near = difflib.get_close_matches(str(key).lower(), known, n=1)
                advice = f"did you mean {near[0]!r}?" if near else f"the keys here are {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {advice}")
        choices = {key for key, field in cls.model_fields.items() if get_origin(field.annotation) is Literal}
        return {k: v.lower() if k in choices and isinstance(v, str) else v for k, v in values.items()}


def dotted(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as one level, with keys such as camera.bit_depth."""
    flat = dict[str, Any]()
    for key, value in values.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    where = ".".join(part for part in first["loc"] if isinstance(part, str))
    if where.endswith("shape") and first["type"] in ("missing", "too_long", "tuple_type"):
        return f"{where} must be given as [rows, columns]"
    if first["type"] == "missing":
        return f"{where} is missing, or lacks a value"
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] != "value_error":
        message = f"{message[0].lower()}{message[1:]}, not {first['input']!r:.60}"
    return f"{where}: {message}" if where else message
