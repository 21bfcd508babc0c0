"""The feedback study's bank of sine units, which remembers a sequence, and the three systems that it is set against."""

import dataclasses
from typing import Any

import numpy as np

from optics.reservoirs.feedback import Bank, DelayBuffer
from optics.reservoirs.reservoir import Reservoir
from optics.rows import Array
from specklekit.learning.series import WARM_UP, Recall, recall
from specklekit.reports.page import Section
from specklekit.reports.plots import Curves, plot_curves
from specklekit.studies.findings import Claim
from specklekit.studies.sweep import spread_text

_BETA = 0.9
_SEEDS = 5
_TABLED_DELAY = 3


def banks(beta: float = _BETA, gamma: float = 0.5, seed: int = 0) -> dict[str, Reservoir]:
    """The study's four systems, of 32 units each."""
    return {
        "sine bank": Bank(beta=beta, gamma=gamma, seed=seed),
        "linear bank": Bank(beta=_BETA, gamma=gamma, linear=True, seed=seed),
        "no feedback": Bank(beta=0.0, gamma=gamma, seed=seed),
        "delay buffer": DelayBuffer(),
    }


def scored(system: Reservoir, seed: int) -> Recall:
    """As `recall`, but ordinary storage computes the XOR from its units, which no linear readout could."""
    scores = recall(system, seed=seed)
    if not isinstance(system, DelayBuffer):
        return scores
    system.reset()
    stored = system.run(scores.arrays["test_inputs"])[WARM_UP:]
    xor = -stored[:, 1] * stored[:, 2]
    scores.arrays["test_predictions"][:, -1] = xor
    is_right = xor == scores.arrays["test_targets"][:, -1]
    return dataclasses.replace(scores, xor_accuracy=float(is_right.mean()))


class Memory:
    """How well each system recalls a random sequence, over five seeds from ``seed`` on.

    ``results`` goes into result.json, and ``arrays`` into export.npz.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._scores: dict[str, list[Recall]] = {name: [] for name in banks()}
        self.arrays: dict[str, Array] = {}
        self.results: dict[str, Any] = {
            "targets": "column d is the input d steps back; the last is +1 where the inputs 1 and 2 steps back differ",
            "warm_up": WARM_UP,
        }
        for number in range(seed, seed + _SEEDS):
            for name, system in banks(seed=number).items():
                self._measure(name, system, number)
        self._r2 = {name: _by_delay([score.r2 for score in scores]) for name, scores in self._scores.items()}
        self._mse = {name: _by_delay([score.mse for score in scores]) for name, scores in self._scores.items()}

    def _measure(self, name: str, system: Reservoir, seed: int) -> None:
        score = scored(system, seed)
        self._scores[name].append(score)
        figures = {"r2": score.r2, "mse": score.mse, "xor_accuracy": score.xor_accuracy}
        self.results.setdefault(name, []).append(figures | {"seed": seed, "settings": system.settings})
        arrays = dict(score.arrays)
        if isinstance(system, Bank):
            arrays |= {"biases": system.biases, "weights": system.weights, "decays": system.decays}
        for key, values in arrays.items():
            self.arrays[f"{name.replace(' ', '_')}.{seed}.{key}"] = values

    def claims(self) -> list[Claim]:
        trace = min(self._r2["sine bank"][2])
        without_feedback = max(max(scores) for delay, scores in self._r2["no feedback"].items() if delay)
        buffered = min(min(scores) for scores in self._r2["delay buffer"].values())
        gap = self._gap_between_starts()
        bound = _BETA**WARM_UP
        return [
            Claim(
                "The sine bank carries traces of recent inputs", trace > 0.5, f"R² at delay 2 is {trace:.3f} or more"
            ),
            Claim(
                "Without feedback nothing is recalled",
                without_feedback < 0.01,
                f"R² is at most {without_feedback:.4f} beyond delay 0",
            ),
            Claim("The delay buffer recalls all that it stores", buffered > 0.999999, f"R² is {buffered:.6f} or more"),
            Claim(
                f"The start is forgotten as beta ** {WARM_UP} or faster",
                gap <= bound,
                f"{gap:.1e}, against {bound:.1e}",
            ),
        ]

    def _gap_between_starts(self) -> float:
        """Two banks start from 0 and from 1, and get the same inputs."""
        from_zero = Bank(seed=self._seed)
        from_one = Bank(seed=self._seed)
        from_one.state[:] = 1
        inputs = np.random.default_rng(self._seed).choice([-1.0, 1.0], WARM_UP)
        return float(np.abs(from_zero.run(inputs)[-1] - from_one.run(inputs)[-1]).max())

    def section(self) -> Section:
        table = [("model", f"R² at delay {_TABLED_DELAY}", f"MSE at delay {_TABLED_DELAY}", "XOR, % right")]
        for name, scores in self._scores.items():
            r2 = spread_text(self._r2[name][_TABLED_DELAY], ".3f")
            mse = spread_text(self._mse[name][_TABLED_DELAY], ".3f")
            xor = spread_text([100 * score.xor_accuracy for score in scores], ".1f")
            table.append((name, r2, mse, xor))
        text = (
            f"32 units, beta {_BETA} and gamma 0.5, over {_SEEDS} seeds. Each stream starts from zero, warms up for "
            f"{WARM_UP} steps and is scored for 2,000. XOR asks whether the inputs one and two steps back differ, and "
            "the delay buffer computes it directly. The study gives no figures here."
        )
        r2_curves: Curves = self._r2
        return Section(
            "Memory of a sequence",
            text,
            plot_curves((r2_curves, "delay", "recall R²"), (self._mse, "delay", "recall MSE")),
            table,
            caption="How well a linear readout recalls the input from so many steps back. Bars span the seeds.",
            header=True,
        )


def _by_delay(by_seed: list[list[float]]) -> dict[int, list[float]]:
    return dict(enumerate(np.transpose(by_seed).tolist()))
