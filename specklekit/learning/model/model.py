"""An encoding, its optics and a readout, fitted on a user's data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from devices.recording.reader import Recording
from optics.backend import Backend
from optics.description import Description
from optics.rows import Array
from optics.witness import Witness
from readout.metrics import softmax
from readout.model import LinearModel
from specklekit.learning.fit.settings import Facts, tell
from specklekit.learning.model.bench import (
    DEPENDS_ON,
    power_in_recording,
)
from specklekit.learning.model.light import RecordedFeatures, evenly_spaced
from specklekit.learning.model.optics import Stage
from specklekit.learning.model.reopening import reopened, watched
from specklekit.learning.model.tabular import Columns, InputRange, cells_of, require_finite


class LearntNoise(NamedTuple):
    """A simulated recording whose noise a readout has learnt by heart. One of the same series repeats that noise."""

    series: int
    patterns_crc32: int


@dataclass(frozen=True, eq=False)
class Model:
    """What `fit_model` returns and `load_model` reads.

    Attributes
    ----------
    facts
        The scores, sizes and settings, such as ``facts["score"]`` and ``facts["linear_score"]``.
    classes
        (classes,) labels in the order of `predict_proba`. None for a regression.
    columns
        The names of the input columns, if they had any.
    target_column
        Where the targets stood among the inputs in the training file, if they did.
    bench
        Where the features came from. None if the rows themselves were the features.
    stages
        The encoding and the exposure of each layer. A model of frames has none.
    witness
        A few patterns with their frames, by which the medium and the laser's power are known again.
    readout
        The weights and the bias.
    table, input_range, learnt_noise
        How words and gaps become inputs, where the encoding clips, and which simulated noise must not come again.

    Examples
    --------
    >>> import specklekit as sk
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = sk.fit_model(X, y)
    >>> model.predict(X[[0, 149]]).tolist(), model.predict_proba(X).shape
    ([0, 2], (150, 3))
    """

    stages: list[Stage]
    bench: Description | None
    witness: Witness | None
    readout: LinearModel
    classes: Array | None
    columns: list[str] | None
    target_column: int | None
    facts: Facts
    table: Columns | None = None
    input_range: InputRange | None = None
    learnt_noise: LearntNoise | None = None

    @property
    def depends_on(self) -> tuple[str, ...]:
        """The fields of a `Description` that must be as in `bench`. Between a twin and its bench, frames decide."""
        return () if self.bench is None else DEPENDS_ON

    @property
    def word_columns(self) -> list[int]:
        """The numbers of the input columns that hold words."""
        return self.table.word_columns if self.table else []

    def predict(self, data: Any, backend: Backend | None = None) -> Array:
        """Labels or values.

        Parameters
        ----------
        data
            (n, ...) rows like the training rows, or a `Recording` if the model was fitted on one.
        backend
            The bench. Only a physical one must be given. A model of a twin takes the bench that it twins.

        Returns
        -------
        ndarray
            (n,) labels or values, or (n, targets) values.
        """
        return self.decide(self.scores(data, backend))

    def predict_proba(self, data: Any, backend: Backend | None = None) -> Array:
        """(n, classes) probabilities. The parameters are as in `predict`."""
        if self.classes is None:
            raise ValueError("a regression has no probabilities")
        return softmax(self.scores(data, backend))

    def decide(self, scores: Array) -> Array:
        """The predictions that these `scores` make."""
        if self.classes is not None:
            return np.asarray(self.classes[scores.argmax(axis=1)])
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def scores(self, data: Any, backend: Backend | None = None) -> Array:
        """(n, classes) logits, or (n, targets) values. The parameters are as in `predict`."""
        reads_recordings = self.bench is not None and not self.stages
        if isinstance(data, Recording):
            if self.bench is None or self.stages:
                raise ValueError(
                    "this model takes rows of data, not frames; to replay a recording, give it as the set-up"
                )
            return self._scores_of_recording(data, self.bench)
        if reads_recordings:
            raise ValueError(
                "this model reads frames: record the patterns with `specklekit acquire`, or bring frames in with "
                "`specklekit import`, and give it that file"
            )
        inputs = self._inputs(data)
        if not self.stages:
            if backend:
                raise ValueError("this model was fitted without optics, and holds for no set-up")
            return self.readout.logits(evenly_spaced(inputs, len(self.readout.weights)))
        with self.scorer(backend) as scores_of:
            scores = scores_of(inputs)
        if self.input_range:
            tell(self.input_range.notes(inputs))
            scores += self.input_range.continuation(inputs)
        return scores

    @contextmanager
    def scorer(self, backend: Backend | None = None) -> Iterator[Callable[[Array], Array]]:
        """Open the optics and check the bench once, for many calls.

        Yields a function from (n, inputs) numbers to the readout's (n, outputs) logits. It takes the rows as the
        encoding does, so it fills no gaps and says nothing of their range.
        """
        allow_clipping = self.facts.get("allow_clipping", True)  # format 1 never refused it
        with (
            reopened(self.stages, len(self.readout.weights), allow_clipping, backend) as optics,
            watched(optics, self.stages, self.witness) as (clipping, power),
        ):

            def scores_of(inputs: Array) -> Array:
                blocks = optics.features(inputs, np.arange(len(inputs)), clipping, power)
                return np.concatenate([self.readout.logits(features) for _, features in blocks])

            yield scores_of

    def _inputs(self, data: Any) -> Array:
        cells = cells_of(data, self.columns)
        if cells.shape[1] != self.facts["n_inputs"]:
            raise ValueError(f"the data have {cells.shape[1]} columns, and the model takes {self.facts['n_inputs']}")
        if self.table is None:
            require_finite(cells)
            return cells
        inputs, notes = self.table(cells, self.columns)
        tell(notes)
        return inputs

    def _scores_of_recording(self, run: Recording, stored: Description) -> Array:
        power = power_in_recording(stored, self.witness, run)
        noise = self.learnt_noise
        if noise and run.series == noise.series and run.patterns_crc32 != noise.patterns_crc32:
            raise ValueError(
                f"{run.path} repeats the simulated noise of the training recording (series {run.series}), which this "
                "model has learnt by heart: record it with another --series, or with none"
            )
        features = RecordedFeatures(run, len(self.readout.weights), self.facts["root"], power, stored.black_level)
        scores = self.readout.logits(features.rows)
        tell(features.notes())
        return scores
