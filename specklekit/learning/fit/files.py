"""The files that ``fit`` and ``predict`` are given, as the data that `fit_model` and `Model` take."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devices.recording.reader import Recording
from specklekit.io.address import find
from specklekit.io.inputs import Data, is_recording, read_inputs, read_targets, read_training
from specklekit.io.tables import Layout
from specklekit.learning.fit.settings import Task
from specklekit.learning.model.bench import require_frames
from specklekit.learning.model.model import Model


@dataclass(frozen=True)
class TrainingFiles:
    """How the training and the test data are read. ``opened`` closes the recordings among them."""

    opened: ExitStack
    layout: Layout
    drop: Collection[str]
    task: Task | None

    def training(self, path: Path, target: str | None, optics_were_chosen: bool) -> Data:
        rows = self._read(path, target, self.task)
        if rows.measured and not optics_were_chosen:
            raise ValueError(
                f"{path} seems to hold measured frames ({rows.measured}): bring them in with their patterns "
                "(`specklekit import`), or give --no-optics to use them as the features, or --optics to send them "
                "through simulated optics"
            )
        return rows

    def test(self, path: Path | None, target: str | None, own_target: str | None, own: Data) -> tuple[Any, Any] | None:
        """Without a ``target`` of its own, it has a column or an array of the same name as the training data."""
        if path is None:
            if target is not None:
                raise ValueError("--test-target needs --test")
            return None
        if target is None and own_target is not None and own_target not in (own.names or ()) and find(own_target):
            raise ValueError(f"{own_target} holds the training targets: give those of {path} with --test-target")
        are_words = own.targets.dtype.kind == "U"
        rows = self._read(path, target or own_target, "classification" if are_words else self.task)
        return rows.values, rows.targets

    def _read(self, path: Path, target: str | None, task: Task | None) -> Data:
        if not is_recording(path):
            return read_training(path, target, self.layout, self.drop, task)
        if target is None or self.drop:
            raise ValueError(f"{path} is a recording: give a file of targets, one for each frame, and no --drop")
        run: Any = self.opened.enter_context(Recording(path))
        require_frames(run)
        return Data(run, read_targets(Path(target), run.count, self.layout, task))


def data_for(model: Model, path: Path, layout: Layout, opened: ExitStack) -> Any:
    """A recording, or the model's columns from any other file."""
    if is_recording(path):
        return opened.enter_context(Recording(path))
    return read_inputs(path, model.columns, model.facts["n_inputs"], model.target_column, layout, model.word_columns)
