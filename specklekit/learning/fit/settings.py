"""The options of a fit, and the facts that it reports."""

import warnings
from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from pydantic import Field

from optics.layers.encoding import ValueEncoding
from optics.settings import Settings
from readout.samples import MAX_FEATURES

Task = Literal["classification", "regression"]
ReadoutKind = Literal["ridge", "logistic"]
RowEncoding = Literal["centred", "raw", ValueEncoding]


class OpticsSettings(Settings):
    """How rows become features. `OpticalFeatures` explains each. None is chosen from the data and the bench."""

    features: int | None = Field(default=None, ge=1)
    depth: int = 1
    encoding: RowEncoding | None = None
    root: bool | None = None
    reference: float | None = Field(default=None, ge=0, le=1e3)
    allow_clipping: bool = False


class FitSettings(OpticsSettings):
    """`fit_model` explains each."""

    features: int | None = Field(default=None, ge=1, le=MAX_FEATURES)
    task: Task | None = None
    readout: ReadoutKind = "ridge"
    series: bool = False
    refit: bool = False
    optics: bool = True
    assume_still: bool = False


class Facts(TypedDict):
    """`Model.facts`. A model in format 1 lacks those that are not required."""

    score: float
    linear_score: float | None
    metric: Literal["accuracy", "r2"]
    n_samples: int
    n_inputs: int
    n_held_out: int
    task: Task
    readout: ReadoutKind
    features: int
    depth: int
    encoding: RowEncoding | None
    root: bool
    series: bool
    seed: int
    converged: bool
    reference: NotRequired[float]
    refit: NotRequired[bool]
    allow_clipping: NotRequired[bool]
    notes: NotRequired[list[str]]


class Note(UserWarning):
    """Something was done to the data or the light that the user should know of."""


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, Note, stacklevel=3)
