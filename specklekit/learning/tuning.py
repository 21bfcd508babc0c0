"""Searching the optical encoding of text on the validation slice."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from optics.backend import Backend
from optics.layers.encoding import WindowCode
from optics.transitional import recording_of
from readout.scoring import ReadoutName
from specklekit.io.corpus import ALPHABET
from specklekit.learning.text import TextTask

_CHOICES: dict[str, tuple[Any, ...]] = {
    "root": (False, True),
    "dimming": (1.0, 0.8, 0.65, 0.5, 0.35, 0.2),
    "word_dimming": (1.0, 0.5, 0.25, 0.1),
    "window": (1, 2, 3, 4, 5, 6),
    "reference": (0.0, 0.4, 1.0),
    "depth": (1, 2, 3),
}
_SEARCH_FEATURES = 1024
_WORTH_BPC = 0.001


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
    **fixed: Any,
) -> Tuned:
    """Start from the plain encoding, and move one setting at a time while that gains 0.001 bits.

    Settings in ``fixed`` are held, ``window`` and ``depth`` among them. The trials use at most 1,024 features.
    """
    if recording_of(backend):
        raise ValueError("a recording holds one encoding, so there is nothing to tune: give a set-up")
    width = min(_SEARCH_FEATURES, features or (math.prod(backend.frame_shape) if backend else _SEARCH_FEATURES))
    choices = {name: values for name, values in _CHOICES.items() if name not in fixed}
    if backend and "window" in choices:
        most = math.prod(backend.input_shape) // WindowCode.slot(ALPHABET, backend.modulation)
        choices["window"] = choices["window"][: max(1, most)]
    best = {name: values[0] for name, values in _CHOICES.items()} | {"window": task.window} | fixed
    if "window" in choices:
        best["window"] = min(task.window, choices["window"][-1])
    tasks, trials, alphas = functools.cache(task.with_window), list[dict[str, Any]](), list[float]()

    @functools.cache
    def cost(window: int, **settings: Any) -> float:
        stack = tasks(window).stack(backend, width, seed=seed, **settings)
        model, bpc = tasks(window).validate(stack, readout, alphas[0] if alphas else None)
        alphas.append(min(model.alpha, 1.0))
        trials.append({"window": window, **settings, "val_bpc": bpc})
        say(f"{bpc:.3f} with " + ", ".join(f"{key} {value}" for key, value in ({"window": window} | settings).items()))
        return bpc

    start = None
    while best != start:
        start = best
        for name, values in choices.items():
            place = values.index(best[name])
            for direction in (values[place + 1 :], values[:place][::-1]):
                for value in direction:
                    if not cost(**best) - _WORTH_BPC > cost(**best | {name: value}):
                        break
                    best = best | {name: value}
    return Tuned(best.pop("window"), best, trials)
