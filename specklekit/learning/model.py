"""An encoding, its optics and a readout, fitted on a user's data and scored beside a linear model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from devices.recording.reader import Recording
from optics.backend import Backend
from optics.bench import Bench, describe
from optics.description import Description, difference
from optics.layers.encoding import ValueEncoding
from optics.layers.stack import IdealMedium, Layer, Stack
from optics.rows import Array, block_rows, blocks
from optics.settings import Settings
from optics.simulator.simulator import Simulator
from optics.transitional import exposed, recording_of
from optics.witness import Witness
from readout.metrics import softmax
from readout.model import LinearModel
from readout.samples import MAX_FEATURES
from specklekit.io.setup import open_backend

_UNUSED_FRAME = 2**40  # a simulated frame number that no training run reaches, so that its noise is fresh


class FitSettings(Settings):
    task: Literal["classification", "regression"] | None = None
    readout: Literal["ridge", "logistic"] = "ridge"
    features: int | None = Field(default=None, ge=1, le=MAX_FEATURES)
    depth: int = 1
    encoding: ValueEncoding | None = None
    root: bool = False
    series: bool = False


@dataclass(frozen=True)
class Stage:
    """A layer without its backend."""

    code: Any
    exposure_s: float | None
    root: bool
    bench: Description


@dataclass(frozen=True, eq=False)
class Model:
    """What `fit_model` returns and `load_model` reads. A model of recorded frames has no ``stages``."""

    stages: list[Stage]
    bench: Description
    """Where the features come from."""
    witness: Witness | None
    """For a physical medium, which has no identity."""
    readout: LinearModel
    classes: Array | None
    columns: list[str] | None
    target_column: int | None
    facts: dict[str, Any]
    """The scores, sizes and settings."""

    def predict(self, data: Any, backend: Backend | None = None) -> Array:
        """Labels or values, for rows of inputs or a `Recording`. Only a model of a physical rig needs a ``backend``."""
        return self.decide(self.scores(data, backend))

    def predict_proba(self, data: Any, backend: Backend | None = None) -> Array:
        if self.classes is None:
            raise ValueError("a regression has no probabilities")
        return softmax(self.scores(data, backend))

    def decide(self, scores: Array) -> Array:
        if self.classes is not None:
            return np.asarray(self.classes[scores.argmax(axis=1)])
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def scores(self, data: Any, backend: Backend | None = None) -> Array:
        if isinstance(data, Recording):
            return self._scores_of_frames(data)
        if not self.stages:
            raise ValueError(
                "this model reads frames: record the patterns with `specklekit acquire`, and give it that file"
            )
        rows = as_table(data[self.columns] if self.columns and hasattr(data, "columns") else data)
        if rows.shape[1] != self.facts["n_inputs"]:
            raise ValueError(f"the data have {rows.shape[1]} columns, and the model takes {self.facts['n_inputs']}")
        with self._stack(backend) as stack:
            parts = blocks(rows.shape[0], block_rows(stack.width))
            return np.concatenate([self.readout.logits(stack.transform(rows[part])) for part in parts])

    def _scores_of_frames(self, recording: Recording) -> Array:
        if self.stages:
            raise ValueError(
                "this model takes rows of data, not frames; to replay the recording, give it as the set-up"
            )
        _require_same(self.bench, recording.description)
        if self.witness and recording.count:
            self.witness.check(Witness.of_recording(recording))
        return self.readout.logits(recording.frames)

    @contextmanager
    def _stack(self, backend: Backend | None) -> Iterator[Stack]:
        with ExitStack() as opened:
            if self.bench.setup.get("optics") == "ideal":
                if backend:
                    raise ValueError("this model was fitted on ideal optics, and holds for no set-up")
                backends: list[Backend] = [
                    IdealMedium(s.bench.input_shape[1], s.bench.pixels, self.bench.setup["seed"], n, s.bench.modulation)
                    for n, s in enumerate(self.stages)
                ]
            elif backend or self.bench.setup.get("slm", {}).get("driver") == "simulated":  # a file never opens a device
                backends = [backend or opened.enter_context(open_backend(self.bench.setup))] * len(self.stages)
            else:
                raise ValueError("this model was not fitted on the simulator: give its set-up or backend")
            layers = [Layer(s.code, own, s.exposure_s, s.root) for s, own in zip(self.stages, backends, strict=True)]
            for stage, now in zip(self.stages, stages_of(layers), strict=True):
                _require_same(stage.bench, now.bench)
            if self.witness and backend and not recording_of(backend):
                self.witness.check(self.witness.again(Bench.of(backend), layers[0].exposure_s))
            if isinstance(backends[0], Simulator):
                backends[0].acquired = max(backends[0].acquired, _UNUSED_FRAME)
            yield Stack(layers, len(self.readout.weights))


def stages_of(layers: Any) -> list[Stage]:
    def stage(layer: Layer) -> Stage:
        with exposed(layer.backend, None if recording_of(layer.backend) else layer.exposure_s):
            return Stage(layer.encoding, layer.exposure_s, layer.root, describe(layer.backend))

    return [stage(layer) for layer in layers]


def _require_same(stored: Description, present: Description) -> None:
    if change := difference(stored, present):
        raise ValueError(f"the model does not hold for this bench: {change}")


def as_table(data: Any) -> Array:
    rows = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
    if rows.ndim < 2 or not rows.size or rows.dtype.kind not in "buif":
        raise ValueError(f"the data must be rows of real numbers, not {rows.dtype} of shape {rows.shape}")
    rows = rows.reshape(len(rows), -1)
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise ValueError(f"row {finite.argmin() + 1} of the data holds a value that is not finite")
    return rows
