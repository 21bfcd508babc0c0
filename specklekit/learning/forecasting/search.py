"""Choosing a forecaster's settings on held-out rows, one setting at a time."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from optics.bench import Bench
from specklekit.learning.forecasting.trial import Choice, Judged, Loops, Problem, Split, Trial

logger = logging.getLogger(__name__)

WORTHWHILE = 0.02
"""A fall of the loss, which is about that share of the error. A smaller one may be luck."""

MOST_VALUES = 1024
"""In a window: its rows times the variables."""

_LADDERS: dict[str, Sequence[Any]] = {
    "root_of_series": (False, True),
    "differences": (False, True),
    "scale": (0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6),
    "memory": (1, 3, 8),
    "delays": (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256),
    "fade": (1.0, 0.3, 0.1),
    "jitter": (0.0, 1e-4, 1e-3, 1e-2),
    "smoothing": (1, 4),
    "root_of_light": (False, True),
}
_SETTINGS_OF_THE_LIGHT = "scale", "memory", "fade", "root_of_light"
_SETTINGS_OF_THE_LOOP = "jitter", "smoothing"
_SCANNED_DELAYS = 1, 2, 4, 8, 16, 32, 64, 128, 256
_PATIENCE = 3  # longer windows that may bring nothing before a scan ends: what matters can lie well back
_ROUNDS = 2
_ROWS_PER_VALUE = 4  # of a window. With fewer, even the linear part would be fitted to noise
# A trial takes under a second with no more than these.
_FITTED_ROWS = 6000
_HELD_ROWS = 2000
_LOOPS = Loops(starts=16, steps=128)
_MOST_REPEATS = 8
# Where a search starts: a camera's noise calls for a stronger drive than ideal optics do.
_NOISY_SCALE = 0.2
_IDEAL_SCALE = 0.05
_FIRST_JITTER = 1e-4
_NOISY_SMOOTHING = 4


class Search:
    """Trials on a ``bench``, or on ideal optics.

    With no ``pixels`` it finds the linear baseline, which is judged one step ahead alone, as is usual for it.
    """

    def __init__(
        self, problem: Problem, split: Split, delays: int | None, bench: Bench | None = None, pixels: int = 0
    ) -> None:
        self._problem = dataclasses.replace(problem, repeats=min(problem.repeats, _MOST_REPEATS))
        self._loops = _LOOPS if pixels and problem.can_loop else None
        held = split.held[:_HELD_ROWS]
        self._split = Split(split.fitted[-_FITTED_ROWS:], held, test=range(held.stop, held.stop))
        self._fixed_delays = delays
        self._bench = bench
        self._pixels = pixels
        self._judged: dict[Choice, Judged] = {}

    def best(self) -> tuple[Choice, Judged]:
        choice = self._first_choice()
        if self._fixed_delays is None:
            choice = self._scan_delays(choice)
        for _ in range(_ROUNDS):
            for name in self._open_settings():
                choice = self._walk(choice, name)
        return choice, self._judge(choice)

    def _first_choice(self) -> Choice:
        is_noisy = self._bench is not None and self._bench.bit_depth is not None
        return Choice(
            delays=self._fixed_delays or 1,
            scale=_NOISY_SCALE if is_noisy else _IDEAL_SCALE,
            jitter=_FIRST_JITTER if self._loops else 0.0,
            smoothing=_NOISY_SMOOTHING if self._loops and is_noisy else 1,
            differences=bool(self._problem.trending.any()),
        )

    def _open_settings(self) -> list[str]:
        problem = self._problem
        closed = set() if self._pixels else set(_SETTINGS_OF_THE_LIGHT)
        if self._fixed_delays is not None:
            closed.add("delays")
        if problem.series.min() < 0:
            closed.add("root_of_series")
        if not problem.trending.any():
            closed.add("differences")
        if not self._loops:
            closed.update(_SETTINGS_OF_THE_LOOP)
        return [name for name in _LADDERS if name not in closed]

    def _scan_delays(self, best: Choice) -> Choice:
        """The loss can be flat until the window reaches the delay that matters, so a walk would stop short."""
        misses = 0
        for delays in _SCANNED_DELAYS[1:]:
            candidate = dataclasses.replace(best, delays=delays)
            if self._is_better(candidate, best):
                best = candidate
                misses = 0
            else:
                misses += 1
            if misses > _PATIENCE and self._pixels:  # linear trials are cheap enough to make them all
                break
        return best

    def _walk(self, start: Choice, name: str) -> Choice:
        """Along one setting's ladder, down or else up, for as long as each step pays."""
        if name == "fade" and start.delays == 1:
            return start
        ladder = _LADDERS[name]
        place = ladder.index(dataclasses.asdict(start)[name])
        best = start
        for values in (reversed(ladder[:place]), ladder[place + 1 :]):
            for value in values:
                candidate = dataclasses.replace(start, **{name: value})
                if not self._is_better(candidate, best):
                    break
                best = candidate
            if best is not start:
                break
        return best

    def _is_better(self, candidate: Choice, best: Choice) -> bool:
        values = candidate.length * self._problem.series.shape[1]
        if values > min(MOST_VALUES, len(self._split.fitted) // _ROWS_PER_VALUE):
            return False
        return self._judge(candidate).loss < self._judge(best).loss - WORTHWHILE

    def _judge(self, choice: Choice) -> Judged:
        if choice not in self._judged:
            trial = Trial(self._problem, choice, self._split, self._bench, self._pixels)
            self._judged[choice] = trial.judge(self._loops)
            logger.debug("With %d pixels, %s gives %s", self._pixels, choice, self._judged[choice])
        return self._judged[choice]
