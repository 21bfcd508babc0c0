"""Where the page's frames come from: a bench, or a recording."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from calibration.focus import FocusReport
from calibration.rank import gate_patterns
from devices.errors import DeviceError
from optics.backend import StoredRun
from optics.bench import Bench
from optics.description import Modulation
from optics.exposure import search_exposure
from optics.patterns import random_patterns
from optics.rows import Array, spread
from specklekit.lab.meter import Look, Meter, full_scale
from specklekit.lab.results import Scene
from specklekit.lab.state import Controls, Measurement, Pattern, Picture, Playback, Reading
from specklekit.lab.watched import WatchedBench

_READ_EVERY_S = 0.5
_PLAY_EVERY_S = 0.1
_SAMPLES = 8  # patterns by which an exposure is found
_GATE_LETTERS = 27


def picture_of(pattern: Array, frame: Array, modulation: Modulation, ceiling: float | None) -> Picture:
    shares = pattern / math.tau % 1 if modulation == "phase" else pattern
    return Picture(shares, frame, full_scale(frame, ceiling), time.monotonic())


@dataclass
class Choices:
    """What the user has chosen. It outlives the bench, which is opened anew after a fault or for a slider."""

    showing: Pattern = Pattern.FIXED
    given_s: float | None = None
    """The exposure that was typed, or the set-up's. None leaves it to the page."""
    found_s: dict[Pattern, float] = field(default_factory=dict)
    """The exposures that the page has found."""
    focus: FocusReport | None = None

    def exposure_s(self, pattern: Pattern) -> float | None:
        """None if it has yet to be found. A focus is so bright that it always has its own."""
        if self.given_s and pattern is not Pattern.FOCUS:
            return self.given_s
        return self.found_s.get(_as_bright_as(pattern))


def _as_bright_as(pattern: Pattern) -> Pattern:
    return Pattern.FIXED if pattern is Pattern.CHANGING else pattern


class BenchFeed:
    """Fresh frames of the chosen pattern.

    Attributes
    ----------
    ceiling
        The count at which the camera clips, as far as is known.
    """

    def __init__(self, bench: WatchedBench, choices: Choices) -> None:
        self.bench = bench
        self.choices = choices
        self.ceiling = bench.describe().saturation
        self._half_lit = random_patterns(bench, _SAMPLES)
        self._contexts = _gate_contexts(bench)
        self._number = 0
        self._taken_s = time.monotonic()
        self.restart()

    @property
    def lacks_exposure(self) -> bool:
        return self.bench.adjustable and self.choices.exposure_s(self.choices.showing) is None

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        return tuple(each for each in Pattern if each is not Pattern.GATE or self._contexts is not None)

    def controls(self) -> Controls:
        return Controls(self.patterns, self.choices.showing, self._in_use_s, self.bench.adjustable, tuple(Measurement))

    def restart(self) -> None:
        """Put the choices into force, and begin the figures afresh."""
        showing = self.choices.showing
        if self.bench.adjustable and (exposure_s := self.choices.exposure_s(showing)):
            self.bench.keep_exposure(exposure_s)
        self._in_use_s = self.bench.describe().exposure_s  # a camera may round it
        self._focus = self.choices.focus if showing is Pattern.FOCUS else None
        self._meter = Meter(self.bench.black_level, self._focus)
        self._next_reading_s = 0.0

    def show(self, pattern: Pattern) -> None:
        self.choices.showing = pattern
        self.restart()

    def prepare_for(self, pattern: Pattern) -> None:
        """Show what a measurement is about to, so that the page's exposure is the right one for it."""
        pattern = pattern if pattern in self.patterns else Pattern.FIXED
        if _as_bright_as(self.choices.showing) is not pattern:
            self.show(pattern)
        if self.lacks_exposure:
            self.find_exposure()

    def keep_focus(self, focus: FocusReport | None) -> None:
        """Forget the focus before, and show this one."""
        self.choices.focus = focus
        self.choices.found_s.pop(Pattern.FOCUS, None)
        if focus:
            self.show(Pattern.FOCUS)

    def give_exposure(self, seconds: float) -> None:
        shortest_s, longest_s = self.bench.exposure_range_s
        if not shortest_s <= seconds <= longest_s:
            raise ValueError(f"the exposure must be from {shortest_s * 1e3:.3g} to {longest_s * 1e3:g} ms")
        try:
            self.bench.describe(seconds)
        except DeviceError as error:  # if the camera is gone, the next frame will tell
            raise ValueError(str(error)) from error
        if self.choices.showing is Pattern.FOCUS:
            self.choices.found_s[Pattern.FOCUS] = seconds
        else:
            self.choices.given_s = seconds
        self.restart()

    def find_exposure(self) -> None:
        """One that suits what is shown. The choices change only once the search has ended."""
        showing = self.choices.showing
        exposure_s, ceiling = search_exposure(self.bench, self._like(showing))
        self.ceiling = min(ceiling, self.ceiling or ceiling)
        if showing is not Pattern.FOCUS:
            self.choices.given_s = None
        self.choices.found_s[_as_bright_as(showing)] = exposure_s
        self.restart()

    def settle_for_exposure(self) -> None:
        """Keep the one in use, in place of one that was not found."""
        if self.lacks_exposure and self._in_use_s:
            self.choices.found_s[_as_bright_as(self.choices.showing)] = self._in_use_s
        self.restart()

    def scene(self) -> Scene | None:
        """How the bench looks now. None if it is known never to change."""
        if self.bench.describe().still:
            return None
        kind = Pattern.GATE if self.choices.showing is Pattern.GATE else Pattern.FIXED
        return Scene.take(self.bench, self._like(kind), self.choices.exposure_s(kind))

    def take(self) -> tuple[Picture, Reading | None]:
        """A frame, and twice a second a reading."""
        if self.bench.keeps_time:  # a simulated medium drifts by the user's clock
            self.bench.wait_until(self.bench.now_s() + time.monotonic() - self._taken_s)
        self._taken_s = time.monotonic()
        self._number += 1
        pattern = self._pattern()
        reading = None
        if self._taken_s < self._next_reading_s:
            frames = self.bench.acquire(pattern[None])
        else:
            frames = self.bench.acquire(np.stack([pattern, pattern, self._other_pattern()]))
            time_s = None if self.choices.showing is Pattern.CHANGING else self._taken_s
            reading = self._meter.read(Look(frames[:2], frames[2], time_s), self.ceiling)
            self._next_reading_s = time.monotonic() + _READ_EVERY_S
        picture = picture_of(pattern, frames[0], self.bench.modulation, self.ceiling)
        return replace(picture, focus=self._focus.pixel if self._focus else None), reading

    def _like(self, pattern: Pattern) -> Array:
        """The pattern itself, and others that share its exposure."""
        if pattern is Pattern.GATE and self._contexts is not None:
            return self._contexts
        # Beside a dimmer pattern, a bright spot is not taken for a hot pixel.
        if pattern is Pattern.FOCUS and self.choices.focus and self.choices.focus.pattern is not None:
            return np.stack([self.choices.focus.pattern, self._half_lit[0]])
        if pattern is Pattern.UNIFORM:
            return np.stack([np.ones_like(self._half_lit[0]), self._half_lit[0]])
        return self._half_lit

    def _pattern(self) -> Array:
        if self.choices.showing is Pattern.CHANGING:
            return np.asarray(random_patterns(self.bench, 1, seed=2 * self._number)[0])
        return np.asarray(self._like(self.choices.showing)[0])

    def _other_pattern(self) -> Array:
        if self.choices.showing is Pattern.GATE and self._contexts is not None:
            return np.asarray(self._contexts[-1])
        is_focus = self.choices.showing is Pattern.FOCUS  # which is compared with many patterns
        return np.asarray(random_patterns(self.bench, 1, seed=2 * self._number + 1 if is_focus else 1)[0])


def _gate_contexts(bench: Bench) -> Array | None:
    """Some of the gate's patterns, which light few segments. On a phase SLM they are as bright as any other."""
    letters = min(_GATE_LETTERS, math.prod(bench.input_shape) // 2)
    if bench.modulation == "phase" or letters < 2:
        return None
    contexts = gate_patterns(bench, 2, letters)
    numbers = spread(np.arange(letters**2), _SAMPLES)
    return np.concatenate([contexts[number : number + 1] for number in numbers])


class RecordingFeed:
    """The frames of a recording in the order in which they were exposed, round and round."""

    def __init__(self, bench: WatchedBench, recording: StoredRun) -> None:
        if not recording.count:
            raise ValueError(f"{recording.path} holds no frames yet")
        self.bench = bench
        self.ceiling = recording.description.saturation
        self.playing = True
        self._recording = recording
        self._order = recording.order
        self._meter = Meter(bench.black_level)
        self._position = 0
        self._shown_s: float | None = None

    def controls(self) -> Controls:
        return Controls(
            exposure_s=self._recording.description.exposure_s,
            measurements=(Measurement.DIAGNOSIS, Measurement.GATE),
            playback=Playback(self._position, len(self._order), self.playing),
        )

    def scene(self) -> None:
        """A recording never changes."""

    def play(self, playing: bool) -> None:
        self.playing = playing

    def seek(self, position: int) -> None:
        self._position = min(max(position, 0), len(self._order) - 1)
        self._shown_s = None
        self.playing = False

    def take(self) -> tuple[Picture, Reading] | None:
        """None while the same frame stays up. A damaged frame raises ValueError."""
        if self._shown_s is not None:
            if not self.playing or time.monotonic() < self._shown_s + _PLAY_EVERY_S:
                return None
            self._position = (self._position + 1) % len(self._order)
        self._shown_s = time.monotonic()
        number = int(self._order[self._position])
        frames = self._recording.frames[number : number + 1]
        pattern = self._recording.patterns[number : number + 1][0]
        picture = picture_of(pattern, frames[0], self.bench.modulation, self.ceiling)
        return replace(picture, taken_s=math.inf), self._meter.read(Look(frames), self.ceiling)


Feed = BenchFeed | RecordingFeed
