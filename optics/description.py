"""What a backend is, in typed fields, and whether two backends are the same for a stored result."""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, TypeAdapter

from optics import format1
from optics.settings import dotted

if TYPE_CHECKING:
    from optics.backend import Backend

Modulation = Literal["binary", "amplitude", "phase"]
Pair = tuple[int, int]

GEOMETRY = "input_shape", "frame_shape", "segment_px", "slm_origin", "camera_origin"
MODULATOR = "modulation", "levels", "grey_table"
SENSOR = "bit_depth", "black_level", "saturation", "gain_db", "average"
EXPOSURE = ("exposure_s",)
MEDIUM = "medium", "physics"
"""A stored result names the groups of fields that it depends on, such as ``GEOMETRY + SENSOR``."""
EVERYTHING = GEOMETRY + MODULATOR + SENSOR + EXPOSURE + MEDIUM

_KEYS = {
    "input_shape": "slm.shape",
    "segment_px": "slm.segment_px",
    "slm_origin": "slm.origin",
    "modulation": "slm.modulation",
    "levels": "slm.levels",
    "grey_table": "slm.grey_table",
    "frame_shape": "camera.shape",
    "camera_origin": "camera.origin",
    "bit_depth": "camera.bit_depth",
    "black_level": "camera.black_level",
    "saturation": "camera.saturation",
    "gain_db": "camera.gain_db",
    "average": "camera.average",
    "exposure_s": "camera.exposure_s",
}
_IN_THE_MEDIUM = "medium.model", "medium.path", "medium.dataset", "medium.index", "medium.precision", "camera.sampling"
_NOT_PHYSICS = {*_KEYS.values(), *_IN_THE_MEDIUM, "slm.driver", "camera.driver"}


@dataclass(frozen=True)
class Description:
    """What a backend is, in plain values that go into JSON. Pairs are (rows, columns).

    Attributes
    ----------
    input_shape, frame_shape, modulation, bit_depth, black_level
        As in `Backend`.
    saturation
        A pixel at or above this count has clipped. None if nothing clips.
    dtype
        The NumPy type of the frames.
    exposure_s
        The exposure that is in force, in seconds. None if it is unknown, or if the camera is ideal.
    medium
        Equal for two backends only if their medium is the same. None for a physical medium, which only its frames tell.
    setup
        The resolved set-up, which `open_backend` takes. It says where a result came from, and is never compared.
    levels
        The SLM's number of grey levels. None if it is continuous.
    grey_table
        The panel's grey for each of those levels, if the set-up gives them.
    segment_px, slm_origin
        The pixels of a physical panel that make a segment, and the corner of the first.
    camera_origin
        The corner of the region on a physical sensor.
    gain_db
        The analogue gain of a physical camera.
    average
        Exposures that are averaged into each frame.
    still
        The medium is known never to move, so that a recording needs no drift probes.
    physics
        For a simulator: the keys that shape its frames and are not at their default, such as ``medium.coherence``.
    """

    input_shape: Pair
    frame_shape: Pair
    modulation: Modulation
    bit_depth: int | None
    black_level: float
    saturation: float | None
    dtype: str
    exposure_s: float | None = None
    medium: str | None = None
    setup: dict[str, Any] = field(default_factory=dict)
    levels: int | None = None
    grey_table: tuple[int, ...] | None = None
    segment_px: Pair | None = None
    slm_origin: Pair | None = None
    camera_origin: Pair | None = None
    gain_db: float | None = None
    average: int = 1
    still: bool = False
    physics: dict[str, Any] = field(default_factory=dict)

    @property
    def pixels(self) -> int:
        return math.prod(self.frame_shape)

    @property
    def segments(self) -> int:
        return math.prod(self.input_shape)

    @classmethod
    def of(cls, backend: "Backend") -> Self:
        """What a backend's five attributes tell. Add what else is known with `dataclasses.replace`."""
        bits = None if backend.bit_depth is None else int(backend.bit_depth)
        top_count = None if bits is None else 2**bits - 1
        input_shape = _pair(backend.input_shape)
        frame_shape = _pair(backend.frame_shape)
        return cls(
            input_shape=input_shape,
            frame_shape=frame_shape,
            modulation=backend.modulation,
            bit_depth=bits,
            black_level=float(backend.black_level),
            saturation=top_count,
            dtype="float32" if top_count is None else np.min_scalar_type(top_count).name,
            setup={
                "slm": {"shape": list(input_shape), "modulation": backend.modulation},
                "camera": {"shape": list(frame_shape), "bit_depth": bits},
            },
        )


def _pair(shape: Pair) -> Pair:
    rows, columns = shape
    return int(rows), int(columns)


def physics_of(seed: int, sections: Mapping[str, BaseModel]) -> dict[str, Any]:
    """A simulator's ``physics``. Keys at their default are left out, so that a new key changes no description."""
    chosen = {name: section.model_dump(mode="json", exclude_defaults=True) for name, section in sections.items()}
    return _physics(seed, dotted(chosen))


def _physics(seed: int, keys: dict[str, Any]) -> dict[str, Any]:
    return {"seed": seed} | {key: value for key, value in keys.items() if key not in _NOT_PHYSICS}


@functools.cache
def _validator() -> TypeAdapter[Description]:
    return TypeAdapter(Description)


def read_description(stored: dict[str, Any]) -> Description:
    """From the JSON of a stored file of any format version."""
    description = _validator().validate_python(stored)
    if "physics" in stored:
        return description
    try:
        fields = format1.typed_fields(description.setup)
        if changed := format1.simulated_keys(description.setup):
            fields["physics"] = _physics(description.setup["seed"], changed)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("its set-up is damaged") from error
    return _validator().validate_python(stored | fields)


def difference(stored: Description, present: Description, depends_on: Collection[str] = EVERYTHING) -> str | None:
    """Name the first of the fields ``depends_on`` in which two descriptions differ. None if they agree."""
    before = _compared(stored, depends_on)
    now = _compared(present, depends_on)
    if stored.levels is None and stored.medium is None:  # a physical panel always has levels: they were not noted
        before.pop("slm.levels", None)
        now.pop("slm.levels", None)
    for key in before | now:
        if before.get(key) != now.get(key):
            return f"{key} was {_shown(before, key)} and is now {_shown(now, key)}"
    if "medium" in depends_on and stored.medium != present.medium:
        return f"the medium was {stored.medium or 'a physical one'} and is now {present.medium or 'a physical one'}"
    return None


def _compared(description: Description, fields: Collection[str]) -> dict[str, Any]:
    """These fields but the medium, under the names of the set-up keys that users know them by."""
    values = {key: getattr(description, name) for name, key in _KEYS.items() if name in fields}
    return values | (description.physics if "physics" in fields else {})


def _shown(values: dict[str, Any], key: str) -> str:
    if key not in values:
        return "its default"
    value = values[key]
    return f"{list(value) if isinstance(value, tuple) else value!r:.60}"
