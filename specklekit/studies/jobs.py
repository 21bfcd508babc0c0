"""What one point of a sweep can be. A job is its settings, and turns a backend and a seed into plain values."""

import abc
import functools
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Literal

from calibration.rank import check_rank
from calibration.speckle import measure_speckle
from optics.backend import Backend
from optics.layers.window_code import Emphasis
from optics.reservoirs.networks import EchoStateNetwork, MaxPlusReservoir
from optics.reservoirs.reservoir import OpticalReservoir, Reservoir
from optics.rows import Array
from optics.settings import Settings
from readout.scoring import ReadoutName
from specklekit.io.address import find
from specklekit.io.corpus import ALPHABET, read_corpus
from specklekit.io.inputs import read_array
from specklekit.io.tables import Layout
from specklekit.learning.fit.settings import FitSettings
from specklekit.learning.series import forecast
from specklekit.learning.text.slices import Span
from specklekit.learning.text.task import TextTask
from specklekit.learning.text.tuning import tune_text

Result = dict[str, Any]
"""A job's figures, as they go into JSON."""

_RESERVOIR_UNITS = 1000


class Job(Settings):
    columns: ClassVar[tuple[str, ...]]
    """The results for the table. The first is plotted."""
    files: ClassVar[tuple[str, ...]] = ()
    """The settings that name a file."""
    needs_setup: ClassVar[bool] = True

    def paths(self) -> list[str]:
        """The files that it reads."""
        return list(self.model_dump(include=set(self.files)).values())

    @abc.abstractmethod
    def run(self, backend: Any, seed: int) -> Result: ...


class RankJob(Job):
    columns = "rank", "expected_rank", "condition_number", "margin"
    window: int = 2
    alphabet: int = 27

    def run(self, backend: Backend, seed: int) -> Result:
        return check_rank(backend, self.window, self.alphabet).summary()


class SpeckleJob(Job):
    columns = "contrast", "modes", "grain_px"

    def run(self, backend: Backend, seed: int) -> Result:
        return measure_speckle(backend).summary()


class ForecastJob(Job):
    columns = "val_nrmse", "test_nrmse"
    files = ("series",)

    series: str
    horizon: int = 1
    feedback: float = 0.5
    input_scale: float = 0.3
    leak: float = 1.0

    def run(self, backend: Backend, seed: int) -> Result:
        reservoir = OpticalReservoir(
            backend, feedback=self.feedback, input_scale=self.input_scale, leak=self.leak, seed=seed
        )
        result = forecast(reservoir, read_array(Path(self.series))[:], self.horizon)
        return {"val_nrmse": result.val_nrmse, "test_nrmse": result.test_nrmse}


class TextJob(Job, Emphasis):
    columns = "val_bpc", "test_bpc", "trainable_parameters"
    files = ("corpus",)
    needs_setup = False

    corpus: str
    model: Literal["speckle", "tanh", "max-plus"] = "speckle"
    readout: ReadoutName = "logistic"
    features: int | None = None
    window: int = 3
    depth: int = 1
    root: bool = False
    repeats: int = 1
    tuned: bool = False
    spectral_radius: float = 0.6
    input_scale: float = 1.0
    train: Span | None = None
    val: Span | None = None
    test: Span | None = None

    def run(self, backend: Backend | None, seed: int) -> Result:
        symbols = _corpus(self.corpus, Path(self.corpus).stat().st_mtime_ns)
        task = TextTask(
            symbols, window=self.window, train=self.train, val=self.val, test=self.test, repeats=self.repeats
        )
        if self.model == "speckle":
            return self._through_optics(task, backend, seed)
        return task.run(self._reservoir(seed), self.readout).summary()

    def _reservoir(self, seed: int) -> Reservoir:
        units = self.features or _RESERVOIR_UNITS
        if self.model == "max-plus":
            return MaxPlusReservoir(units, ALPHABET, seed=seed)
        return EchoStateNetwork(
            units, ALPHABET, spectral_radius=self.spectral_radius, input_scale=self.input_scale, seed=seed
        )

    def _through_optics(self, task: TextTask, backend: Backend | None, seed: int) -> Result:
        settings = self.model_dump(include={"depth", "root", *Emphasis.model_fields}, exclude_unset=True)
        if self.tuned:
            held = settings | self.model_dump(include={"window"}, exclude_unset=True)
            found = tune_text(task, backend, self.features, self.readout, seed, **held)
            task = task.with_window(found.window)
            settings = found.settings
        stack = task.stack(backend, self.features, seed=seed, **settings)
        return task.run(stack, self.readout).summary()


class FitJob(Job, FitSettings):
    columns = "score", "linear_score"
    files = ("data",)
    needs_setup = False

    data: str
    target: str | int | None = None
    """A column or an array in the data file, or a file. A folder for each class needs none."""

    def paths(self) -> list[str]:
        is_a_file = isinstance(self.target, str) and Path(self.target).is_absolute() and find(self.target)
        return [self.data, str(self.target)] if is_a_file else [self.data]

    def run(self, backend: Backend | None, seed: int) -> Result:
        from specklekit.learning.fit.files import TrainingFiles  # scikit-learn is slow to import
        from specklekit.learning.fit.fitting import fit_model

        target = None if self.target is None else str(self.target)
        optics_were_chosen = backend is not None or "optics" in self.model_fields_set
        options = self.model_dump(exclude={"data", "target"})
        with ExitStack() as opened:
            files = TrainingFiles(opened, Layout(), drop=(), task=self.task)
            rows = files.training(Path(self.data), target, optics_were_chosen)
            return dict(fit_model(rows.values, rows.targets, backend, seed=seed, **options).facts)


@functools.lru_cache(1)
def _corpus(path: str, modified_ns: int) -> Array:
    return read_corpus(path)


JOBS: dict[str, type[Job]] = {
    "rank": RankJob,
    "speckle": SpeckleJob,
    "text": TextJob,
    "fit": FitJob,
    "forecast": ForecastJob,
}
