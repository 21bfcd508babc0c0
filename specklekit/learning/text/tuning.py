"""Searching the optical encoding of text on the validation slice."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from optics.backend import Backend
from optics.bench import Bench
from optics.layers.window_code import WindowCode
from readout.scoring import ReadoutName
from specklekit.io.corpus import ALPHABET
from specklekit.learning.text.task import TextTask

Choice = dict[str, Any]
"""A value for each name in `_CHOICES`."""

# The first of each is the plain encoding.
_CHOICES: dict[str, tuple[Any, ...]] = {
    "root": (False, True),
    "dimming": (1.0, 0.8, 0.65, 0.5, 0.35, 0.2),
    "word_dimming": (1.0, 0.5, 0.25, 0.1),
    "window": (1, 2, 3, 4, 5, 6),
    "reference": (0.0, 0.4, 1.0),
    "depth": (1, 2, 3),
}
_SEARCH_FEATURES = 1024
_WORTH_BPC = 0.001  # less than this is the luck of a rough fit


@dataclass(frozen=True)
class Tuned:
    window: int
    settings: dict[str, Any]
    """For `TextTask.stack`."""
    trials: list[dict[str, Any]]


def tune_text(
    task: TextTask,
    backend: Backend | None = None,
    features: int | None = None,
    readout: ReadoutName = "logistic",
    seed: int = 0,
    say: Callable[[str], object] = lambda message: None,
    *,
    window: int | None = None,
    depth: int | None = None,
    root: bool | None = None,
    dimming: float | None = None,
    word_dimming: float | None = None,
    reference: float | None = None,
) -> Tuned:
    """Start from the plain encoding, and move one setting at a time while that gains 0.001 bits on validation.

    Parameters
    ----------
    task
        The text. Its test slice is never read.
    backend, features, seed
        As in `TextTask.stack`. The trials use at most 1,024 features.
    readout
        "logistic" or "ridge".
    say
        Takes a line of text for each trial.
    window, depth, root, dimming, word_dimming, reference
        A setting that is given is held, and the others are searched.

    Returns
    -------
    Tuned
        The best ``window``, the other ``settings`` for `TextTask.stack`, and all the ``trials``.
    """
    if backend and Bench.of(backend).recording:
        raise ValueError("a recording holds one encoding, so there is nothing to tune: give a set-up")
    given = {
        "window": window,
        "depth": depth,
        "root": root,
        "dimming": dimming,
        "word_dimming": word_dimming,
        "reference": reference,
    }
    held = {name: value for name, value in given.items() if value is not None}
    free = {name: values for name, values in _CHOICES.items() if name not in held}
    start = {name: values[0] for name, values in _CHOICES.items()} | held
    if "window" in free:
        free["window"] = free["window"][: _longest_window(backend)]
        start["window"] = min(task.window, free["window"][-1])

    pixels = math.prod(backend.frame_shape) if backend else _SEARCH_FEATURES
    trials = _Trials(task, backend, min(_SEARCH_FEATURES, features or pixels), readout, seed, say)
    best = _descend(trials.cost, start, free)
    return Tuned(best.pop("window"), best, trials.log)


def _longest_window(backend: Backend | None) -> int | None:
    if backend is None:
        return None
    return max(1, math.prod(backend.input_shape) // WindowCode.slot(ALPHABET, backend.modulation))


def _descend(cost: Callable[[Choice], float], best: Choice, free: dict[str, tuple[Any, ...]]) -> Choice:
    """Walk each setting along its values, up and then down, until a whole round changes nothing."""
    before = None
    while best != before:
        before = best
        for name, values in free.items():
            place = values.index(best[name])
            for direction in (values[place + 1 :], values[:place][::-1]):
                for value in direction:
                    neighbour = best | {name: value}
                    if not cost(best) - _WORTH_BPC > cost(neighbour):
                        break
                    best = neighbour
    return best


class _Trials:
    """The validation score of each choice, measured once."""

    def __init__(
        self,
        task: TextTask,
        backend: Backend | None,
        features: int,
        readout: ReadoutName,
        seed: int,
        say: Callable[[str], object],
    ) -> None:
        self.log: list[dict[str, Any]] = []
        self._task_for = functools.cache(task.with_window)
        self._backend = backend
        self._features = features
        self._readout = readout
        self._seed = seed
        self._say = say
        self._alpha: float | None = None  # the first trial finds it, and the later ones reuse it

    def cost(self, choice: Choice) -> float:
        for trial in self.log:
            if choice.items() <= trial.items():
                return float(trial["val_bpc"])
        settings = dict(choice)
        task = self._task_for(settings.pop("window"))
        stack = task.stack(self._backend, self._features, seed=self._seed, **settings)
        model, bpc = task.validate(stack, self._readout, self._alpha)
        self._alpha = self._alpha or min(model.alpha, 1.0)
        self.log.append(choice | {"val_bpc": bpc})
        self._say(f"{bpc:.3f} with " + ", ".join(f"{name} {value}" for name, value in choice.items()))
        return bpc
