"""The runs of the funhouse study: random window features as a null model for reservoir language models."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from specklekit.io.corpus import read_corpus
from specklekit.learning.text import Span, TextTask
from specklekit.studies.points import Point, Result, Store

READOUTS = "ridge", "logistic"
WINDOWS = range(1, 11)
DEPTHS = 1, 2, 3
WIDTHS = 1024, 4096, 16384
RADII = 0.2, 0.4, 0.6, 0.8, 1.0
INPUT_SCALES = 1.0, 2.0
PHOTONS = 1, 3, 10, 30, 100, 1000
BITS = 1, 2, 3, 4, 6, 8
DRIFTS = 0.03, 0.1, 0.3, 1.0, 3.0  # the run's length in decorrelation times
_QUICK_CHARACTERS = 15_000
_EXPOSURE_S = 1e-3
_MOST_BYTES = 14e9  # of training features in a wide run, which reads them hundreds of times


@dataclass
class Funhouse:
    """Each experiment's results, a list over the seeds."""

    corpus: Path
    seeds: int
    quick: bool
    say: Callable[[str], object]
    runs: dict[tuple[Any, ...], list[Result]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        symbols = read_corpus(self.corpus)
        self.task = TextTask(symbols)
        if self.quick:
            spans: Any = _shortened(self.task.spans, _QUICK_CHARACTERS)
            self.task = TextTask(symbols, **spans)

    def bpc(self, *key: Hashable, part: str = "val") -> list[float]:
        return [result[f"{part}_bpc"] for result in self.runs.get(key, [])]

    def mean(self, *key: Hashable) -> float:
        return float(np.mean(self.bpc(*key)))

    def best_window(self, readout: str, features: int = 1024) -> int:
        tried = [window for window in WINDOWS if ("window", readout, features, window) in self.runs]
        return min(tried, key=lambda window: self.mean("window", readout, features, window))

    def run(self, store: Store, wide: bool) -> None:
        self._store = store
        ideal = {"slm": {"shape": [6, 9]}, "camera": {"driver": "ideal", "shape": [32, 64]}}
        self._take("the gate", {("gate",): ("rank", {}, ideal)})
        self._text(
            "the readout tax", {("tax", name): {"window": 2, "features": 2048, "readout": name} for name in READOUTS}
        )
        for window in WINDOWS:  # the slow logistic fits are left out of a quick run where the study gives no figure
            self._windows(window, 1024, READOUTS if not self.quick or window in (2, 3, 4, 7) else ("ridge",))
        self._text(
            "depth",
            {("depth", depth): {"window": 7, "features": 1024, "depth": depth, "readout": "ridge"} for depth in DEPTHS},
        )
        self._reservoirs()
        self._imperfections()
        if not self.quick:
            self._text("the tuned encoding", {("tuned",): {"tuned": True}})
        if wide:
            self._widths()

    def _windows(self, window: int, features: int, readouts: tuple[str, ...], seeds: int | None = None) -> None:
        settings = {"window": window, "features": features, "depth": 2}
        plans = {("window", name, features, window): settings | {"readout": name} for name in readouts}
        self._text(f"L={window}, F={features}", plans, seeds)

    def _reservoirs(self) -> None:
        """The ridge comparison has half the training text, as in the study. Tuning has a tenth, and one seed."""
        start, stop = self.task.spans["train"]
        half, brief = (
            {"train": (start, (start + stop) // 2)},
            _shortened(self.task.spans, max(5000, (stop - start) // 10)),
        )
        grid = [{"spectral_radius": r, "input_scale": s} for r in RADII[:: 1 + self.quick] for s in INPUT_SCALES]
        plans: dict[Hashable, dict[str, Any]] = {
            ("matched", "speckle"): {"window": 7, "depth": 2, "readout": "ridge"} | half
        }
        for name in READOUTS:
            common: dict[str, Any] = {"model": "tanh", "readout": name}
            trials: dict[Hashable, dict[str, Any]] = {
                ("radius", name, *each.values()): common | each | brief for each in grid
            }
            self._text(f"the spectral radius for {name}", trials, 1)
            best = grid[int(np.argmin([self.bpc("radius", name, *each.values()) for each in grid]))]
            common |= half if name == "ridge" else {}
            plans |= {("tanh", name): common | best, ("max-plus", name): common | {"model": "max-plus"}}
        self._text("the reservoirs", plans)

    def _imperfections(self) -> None:
        """L=3 on a binary SLM and 1,024 pixels, with one fault at a time. The range is six times the mean light."""

        def bench(photons: float = 1000, bits: int = 12, **medium: float) -> tuple[str, dict[str, Any], dict[str, Any]]:
            camera = {"shape": [32, 32], "exposure_s": _EXPOSURE_S, "bit_depth": bits, "read_noise_e": 1}
            camera |= {"full_well_e": 6 * photons + 10, "black_level": 0}
            light = {"flux_e_per_s": photons / 3 / _EXPOSURE_S} | medium
            return "text", self._settings({}), {"slm": {"shape": [9, 9]}, "medium": light, "camera": camera}

        run_s, step = self.task.frames * _EXPOSURE_S, 1 + self.quick
        plans: dict[Hashable, Any] = {("photons", photons): bench(photons) for photons in PHOTONS[::-step]}
        plans |= {("bits", bits): bench(bits=bits) for bits in BITS[::step]}
        plans |= {("drift", drift): bench(decorrelation_s=run_s / drift) for drift in DRIFTS[::step]}
        self._take("photons, bits and drift", plans)

    def _widths(self) -> None:
        """From one below the last width's best window, upwards until the score gets worse or memory ends. One seed."""
        best = self.best_window("logistic")
        for features in WIDTHS[1:]:
            for window in WINDOWS[max(0, best - 2) :]:
                if 4 * features * len(self.task.with_window(window).slices[0].windows) > _MOST_BYTES:
                    break
                self._windows(window, features, ("logistic",), 1)
                if self.best_window("logistic", features) < window:
                    break
            best = self.best_window("logistic", features)

    def _settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {"corpus": str(self.corpus.resolve()), **self.task.spans} | settings

    def _text(self, title: str, plans: dict[Any, dict[str, Any]], seeds: int | None = None) -> None:
        self._take(title, {key: ("text", self._settings(settings), None) for key, settings in plans.items()}, seeds)

    def _take(self, title: str, plans: dict[Any, Any], seeds: int | None = None) -> None:
        self.say(f"Running: {title}")
        keys = [key for key in plans for _ in range(seeds or self.seeds)]
        points = [
            Point.of(job, settings, setup, seed)
            for job, settings, setup in plans.values()
            for seed in range(seeds or self.seeds)
        ]
        for key, result in zip(keys, self._store.results(points), strict=True):
            if isinstance(result, str):
                raise ValueError(f"{title}: {result}")
            self.runs.setdefault(key, []).append(result)


def _shortened(spans: dict[str, Span], length: int) -> dict[str, Span]:
    return {name: (start, min(stop, start + length)) for name, (start, stop) in spans.items()}
