"""What one point of a sweep can be. A job is its settings, and turns a backend and a seed into plain values."""

import abc
import functools
from pathlib import Path
from typing import Any, ClassVar, Literal

from calibration.rank import check_rank
from calibration.speckle import measure_speckle
from optics.backend import Backend
from optics.layers.encoding import Emphasis
from optics.reservoirs.networks import EchoStateNetwork, MaxPlusReservoir
from optics.reservoirs.reservoir import OpticalReservoir
from optics.rows import Array
from optics.settings import Settings
from readout.scoring import ReadoutName
from specklekit.io.corpus import ALPHABET, read_corpus
from specklekit.io.inputs import read_array, read_training
from specklekit.learning.model import FitSettings
from specklekit.learning.series import forecast
from specklekit.learning.text import Span, TextTask
from specklekit.learning.tuning import tune_text


class Job(Settings):
    columns: ClassVar[tuple[str, ...]]
    """The results for the table. The first is plotted."""
    files: ClassVar[tuple[str, ...]] = ()
    """The settings that name a file."""
    needs_setup: ClassVar[bool] = True

    @abc.abstractmethod
    def run(self, backend: Any, seed: int) -> dict[str, Any]: ...


class RankJob(Job):
    columns = "rank", "expected_rank", "condition_number", "margin"
    window: int = 2
    alphabet: int = 27

    def run(self, backend: Backend, seed: int) -> dict[str, Any]:
        return check_rank(backend, self.window, self.alphabet).summary()


class SpeckleJob(Job):
    columns = "contrast", "modes", "grain_px"

    def run(self, backend: Backend, seed: int) -> dict[str, Any]:
        return measure_speckle(backend).summary()


class ForecastJob(Job):
    columns, files = ("val_nrmse", "test_nrmse"), ("series",)
    series: str
    horizon: int = 1
    feedback: float = 0.5
    input_scale: float = 0.3
    leak: float = 1.0

    def run(self, backend: Backend, seed: int) -> dict[str, Any]:
        reservoir = OpticalReservoir(backend, **self.model_dump(exclude={"series", "horizon"}), seed=seed)
        result = forecast(reservoir, read_array(Path(self.series))[:], self.horizon)
        return {"val_nrmse": result.val_nrmse, "test_nrmse": result.test_nrmse}


class TextJob(Job, Emphasis):
    columns, files, needs_setup = ("val_bpc", "test_bpc", "trainable_parameters"), ("corpus",), False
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

    def run(self, backend: Backend | None, seed: int) -> dict[str, Any]:
        symbols, units = _corpus(self.corpus, Path(self.corpus).stat().st_mtime_ns), self.features or 1000
        task = TextTask(symbols, **self.model_dump(include={"window", "train", "val", "test", "repeats"}))
        if self.model == "max-plus":
            return task.run(MaxPlusReservoir(units, ALPHABET, seed=seed), self.readout).summary()
        if self.model == "tanh":
            scales = self.model_dump(include={"spectral_radius", "input_scale"})
            return task.run(EchoStateNetwork(units, ALPHABET, **scales, seed=seed), self.readout).summary()
        settings = self.model_dump(include={"depth", "root", *Emphasis.model_fields}, exclude_unset=True)
        if self.tuned:
            held = settings | self.model_dump(include={"window"}, exclude_unset=True)
            found = tune_text(task, backend, self.features, self.readout, seed, **held)
            task, settings = task.with_window(found.window), found.settings
        return task.run(task.stack(backend, self.features, seed=seed, **settings), self.readout).summary()


class FitJob(Job, FitSettings):
    columns, files, needs_setup = ("score", "linear_score"), ("data",), False
    data: str
    target: str | int
    """A column or an array in the data file."""

    def run(self, backend: Backend | None, seed: int) -> dict[str, Any]:
        from specklekit.learning.fitting import fit_model  # scikit-learn is slow to import

        rows = read_training(Path(self.data), str(self.target), labels=self.task == "classification")
        return fit_model(*rows[:2], backend, seed=seed, **self.model_dump(exclude={"data", "target"})).facts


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
