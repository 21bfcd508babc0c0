"""What a backend is, in typed fields, and whether two backends are the same for a stored result."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, TypeAdapter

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

# These have fields of their own, or only say where the medium's file lies.
_NOT_PHYSICS = {
    *("slm.shape", "slm.modulation", "slm.levels"),
    *("camera.shape", "camera.bit_depth", "camera.black_level", "camera.exposure_s", "camera.average"),
    *("medium.path", "medium.dataset", "medium.index"),
}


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
    return {"seed": seed} | {key: value for key, value in dotted(chosen).items() if key not in _NOT_PHYSICS}


def read_description(stored: dict[str, Any]) -> Description:
    """From the JSON of a stored file of any format version."""
    return TypeAdapter(Description).validate_python(stored)


def difference(stored: Description, present: Description, depends_on: Collection[str] = EVERYTHING) -> str | None:
    """Name the first of the fields ``depends_on`` in which two descriptions differ."""
    fields = "input_shape frame_shape modulation bit_depth black_level saturation exposure_s medium".split()  # noqa: SIM905
    old, new = (
        dotted(about.setup) | {k: v for k, v in dataclasses.asdict(about).items() if k in fields}
        for about in (stored, present)
    )
    for key in old:
        if key in new and old[key] != new[key]:
            return f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
    return None
