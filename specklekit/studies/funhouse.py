"""The runs of the funhouse study: random window features as a null model for reservoir language models.

As in the study, L is the window of characters, and F the number of features.
"""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from specklekit.io.corpus import read_corpus
from specklekit.learning.text.slices import Span
from specklekit.learning.text.task import TextTask
from specklekit.studies.jobs import Result
from specklekit.studies.points import Point
from specklekit.studies.store import Store

READOUTS = "ridge", "logistic"
WINDOWS = range(1, 11)
DEPTHS = 1, 2, 3
USUAL_WIDTH = 1024
WIDTHS = USUAL_WIDTH, 4096, 16384
RADII = 0.2, 0.4, 0.6, 0.8, 1.0
INPUT_SCALES = 1.0, 2.0
PHOTONS = 1, 3, 10, 30, 100, 1000
BITS = 1, 2, 3, 4, 6, 8
DRIFTS = 0.03, 0.1, 0.3, 1.0, 3.0  # the run's length in decorrelation times

_QUICK_CHARACTERS = 15_000
_QUICK_LOGISTIC_WINDOWS = 2, 3, 4, 7  # logistic fits are slow, and the claims need only these
_LEAST_TUNING_CHARACTERS = 5000
_EXPOSURE_S = 1e-3
_LIT_SEGMENTS = 3  # one for each character of the window
_MOST_BYTES = 14e9  # of training features in a wide run, which reads them hundreds of times

Key = tuple[Hashable, ...]
"""Names an experiment, such as ``("window", "ridge", 1024, 3)``."""


class Experiment(NamedTuple):
    job: str
    settings: dict[str, Any]
    setup: dict[str, Any] | None = None


class Funhouse:
    """``runs`` holds each experiment's results, as a list over the seeds."""

    def __init__(self, corpus: Path, seeds: int, quick: bool) -> None:
        self.corpus = corpus
        self.seeds = seeds
        self.quick = quick
        self.runs: dict[Key, list[Result]] = {}
        self._step = 2 if quick else 1  # a quick run takes every other value of a series
        symbols = read_corpus(corpus)
        self.task = TextTask(symbols)
        if quick:
            spans = _shortened(self.task.spans, _QUICK_CHARACTERS)
            self.task = TextTask(symbols, train=spans["train"], val=spans["val"], test=spans["test"])

    def bpc(self, *key: Hashable, part: str = "val") -> list[float]:
        """Bits per character, for each seed."""
        return [result[f"{part}_bpc"] for result in self.runs.get(key, [])]

    def mean(self, *key: Hashable) -> float:
        return float(np.mean(self.bpc(*key)))

    def best_window(self, readout: str, features: int = USUAL_WIDTH) -> int:
        tried = [window for window in WINDOWS if ("window", readout, features, window) in self.runs]
        return min(tried, key=lambda window: self.mean("window", readout, features, window))

    def run(self, store: Store, wide: bool) -> None:
        self._store = store
        ideal = {"slm": {"shape": [6, 9]}, "camera": {"driver": "ideal", "shape": [32, 64]}}
        self._take("the gate", {("gate",): Experiment("rank", {}, ideal)})
        self._readout_tax()
        for window in WINDOWS:
            is_needed = not self.quick or window in _QUICK_LOGISTIC_WINDOWS
            self._window(window, USUAL_WIDTH, READOUTS if is_needed else ["ridge"])
        self._depths()
        self._reservoirs()
        self._imperfections()
        if not self.quick:
            self._take("the tuned encoding", {("tuned",): self._text(tuned=True)})
        if wide:
            self._widths()

    def _readout_tax(self) -> None:
        experiments: dict[Key, Experiment] = {}
        for readout in READOUTS:
            experiments["tax", readout] = self._text(window=2, features=2048, readout=readout)
        self._take("the readout tax", experiments)

    def _window(self, window: int, features: int, readouts: Sequence[str], seeds: int | None = None) -> None:
        experiments: dict[Key, Experiment] = {}
        for readout in readouts:
            experiment = self._text(window=window, features=features, depth=2, readout=readout)
            experiments["window", readout, features, window] = experiment
        self._take(f"L={window}, F={features}", experiments, seeds)

    def _depths(self) -> None:
        experiments: dict[Key, Experiment] = {}
        for depth in DEPTHS:
            experiments["depth", depth] = self._text(window=7, features=USUAL_WIDTH, depth=depth, readout="ridge")
        self._take("depth", experiments)

    def _reservoirs(self) -> None:
        """The ridge comparison has half the training text, as in the study."""
        start, stop = self.task.spans["train"]
        half = (start, (start + stop) // 2)
        experiments: dict[Key, Experiment] = {}
        experiments["matched", "speckle"] = self._text(window=7, depth=2, readout="ridge", train=half)
        for readout in READOUTS:
            radius, input_scale = self._tuned_tanh(readout)
            common = {"readout": readout, "train": half if readout == "ridge" else (start, stop)}
            tanh = self._text(model="tanh", spectral_radius=radius, input_scale=input_scale, **common)
            experiments["tanh", readout] = tanh
            experiments["max-plus", readout] = self._text(model="max-plus", **common)
        self._take("the reservoirs", experiments)

    def _tuned_tanh(self, readout: str) -> tuple[float, float]:
        """The best spectral radius and input scale, on a tenth of the text and with one seed."""
        start, stop = self.task.spans["train"]
        brief = _shortened(self.task.spans, max(_LEAST_TUNING_CHARACTERS, (stop - start) // 10))
        grid = [(radius, scale) for radius in RADII[:: self._step] for scale in INPUT_SCALES]
        trials: dict[Key, Experiment] = {}
        for radius, scale in grid:
            trial = self._text(model="tanh", readout=readout, spectral_radius=radius, input_scale=scale, **brief)
            trials["radius", readout, radius, scale] = trial
        self._take(f"the spectral radius for {readout}", trials, seeds=1)
        return min(grid, key=lambda setting: self.mean("radius", readout, *setting))

    def _imperfections(self) -> None:
        run_s = self.task.frames * _EXPOSURE_S
        experiments: dict[Key, Experiment] = {}
        for photons in PHOTONS[:: -self._step]:
            experiments["photons", photons] = self._on_a_bench(photons=photons)
        for bits in BITS[:: self._step]:
            experiments["bits", bits] = self._on_a_bench(bits=bits)
        for drift in DRIFTS[:: self._step]:
            experiments["drift", drift] = self._on_a_bench(decorrelation_s=run_s / drift)
        self._take("photons, bits and drift", experiments)

    def _on_a_bench(self, photons: float = 1000, bits: int = 12, **medium: float) -> Experiment:
        """L=3 on a binary SLM and 1,024 pixels, with one fault at a time."""
        camera = {
            "shape": [32, 32],
            "exposure_s": _EXPOSURE_S,
            "bit_depth": bits,
            "read_noise_e": 1,
            "full_well_e": 6 * photons + 10,  # six times the mean light, and room for the noise of the dimmest
            "black_level": 0,
        }
        medium["flux_e_per_s"] = photons / _LIT_SEGMENTS / _EXPOSURE_S
        return self._text()._replace(setup={"slm": {"shape": [9, 9]}, "medium": medium, "camera": camera})

    def _widths(self) -> None:
        """From one below the last width's best window, upwards until the score gets worse or memory ends."""
        best = self.best_window("logistic")
        for features in WIDTHS[1:]:
            for window in range(max(1, best - 1), WINDOWS.stop):
                training_rows = len(self.task.with_window(window).slices[0].windows)
                if training_rows * features * np.float32().itemsize > _MOST_BYTES:
                    break
                self._window(window, features, ["logistic"], seeds=1)
                if self.best_window("logistic", features) < window:
                    break
            best = self.best_window("logistic", features)

    def _text(self, **settings: object) -> Experiment:
        return Experiment("text", {"corpus": str(self.corpus.resolve()), **self.task.spans, **settings})

    def _take(self, title: str, experiments: dict[Key, Experiment], seeds: int | None = None) -> None:
        self._store.say(f"Running: {title}")
        cells = [(key, seed) for key in experiments for seed in range(seeds or self.seeds)]
        points = [Point.of(*experiments[key], seed=seed) for key, seed in cells]
        for (key, _), result in zip(cells, self._store.results(points), strict=True):
            if isinstance(result, str):
                raise ValueError(f"{title}: {result}")
            self.runs.setdefault(key, []).append(result)


def _shortened(spans: dict[str, Span], length: int) -> dict[str, Span]:
    return {name: (start, min(stop, start + length)) for name, (start, stop) in spans.items()}
