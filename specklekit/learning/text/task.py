"""Predicting the next character from the speckle of the last few, beside the n-gram ladder."""

import dataclasses
import math
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from devices.storage import versions
from optics.backend import Backend, Series
from optics.layers.stack import Stack
from optics.layers.window_code import WindowCode
from optics.reservoirs.reservoir import Reservoir
from optics.rows import Array, LazyRows
from readout.model import LinearModel
from readout.ngram import Grams
from readout.samples import MAX_FEATURES
from readout.scoring import Blocks, ReadoutName, bits_per_character, fit_and_validate
from specklekit.io.corpus import ALPHABET
from specklekit.learning.text.features import FrameCount, ReservoirFeatures, StackFeatures
from specklekit.learning.text.model import TextModel, checked_symbols
from specklekit.learning.text.pairs import with_pair_table
from specklekit.learning.text.slices import Span, name_of, shuffled_windows, spans_of

MAX_WINDOW = 12  # 13 symbols out of 27 are the most that fit in 63 bits
LADDER = range(1, 6)
TRAIN, VAL, TEST = range(3)
_IDEAL_FEATURES = 1024  # the funhouse study's
_TIMED_FRAMES = 1, 4, 32, 256, 2048
_LONG_ENOUGH_S = 0.1


@dataclass(frozen=True)
class TextResult:
    """Bits per character, and all that is needed to get them again.

    Attributes
    ----------
    val_bpc, test_bpc
        Bits per character on the validation and the test slice. Only the test slice had no say in the fit.
    trainable_parameters
        Of the readout, and of the encoder if that was trained.
    alpha, temperature, converged
        The readout's regularisation, the divisor of its scores, and whether its fit came to an end.
    ladder
        ``val_bpc`` and ``test_bpc`` of each model without optics, by its name.
    frames
        How many were exposed.
    exposures_s
        Of each layer, in seconds.
    config, versions
        The settings, the slices and the set-up; and the software.
    model
        The `TextModel`, to save or use. None for a reservoir.
    """

    val_bpc: float
    test_bpc: float
    trainable_parameters: int
    alpha: float
    temperature: float
    converged: bool
    ladder: dict[str, dict[str, float]]
    frames: int
    exposures_s: list[float | None]
    config: dict[str, Any]
    versions: dict[str, str]
    model: TextModel | None = field(default=None, repr=False, compare=False)

    def summary(self) -> dict[str, Any]:
        """All but the model, in plain values."""
        values = dataclasses.asdict(dataclasses.replace(self, model=None))
        del values["model"]
        return values


class _Features(Protocol):
    """What turns the slices into features: a stack or a reservoir."""

    training_rows: int

    def blocks(self, part: int) -> Blocks: ...


class TextTask:
    """A corpus cut into training, validation and test slices, each as its distinct windows.

    Every slice gets its own exposures. A frame shared between slices would let its noise name the context.

    Parameters
    ----------
    symbols
        From `read_corpus` or `to_symbols`.
    window
        How many characters are shown at once, from 1 to 12.
    train, val, test
        Each slice's first symbol, and the one after its last. By default 80, 10 and 10 % of a short text.
    repeats
        Exposures of each window in each slice.

    Examples
    --------
    >>> import specklekit as sk
    >>> task = sk.TextTask(sk.to_symbols("light scatters " * 100), window=3)
    >>> result = task.run(task.stack(features=64))
    >>> result.test_bpc < result.ladder["2-gram"]["test_bpc"]
    True
    """

    def __init__(
        self,
        symbols: Array,
        window: int = 3,
        *,
        train: Span | None = None,
        val: Span | None = None,
        test: Span | None = None,
        repeats: int = 1,
    ) -> None:
        if not 1 <= window <= MAX_WINDOW:
            raise ValueError(f"the window must be from 1 to {MAX_WINDOW} characters, not {window}")
        if repeats < 1:
            raise ValueError(f"repeats must be 1 or more, not {repeats}")
        self.window = window
        self.repeats = repeats
        self._symbols = checked_symbols(symbols)
        self._order = max(window + 1, *LADDER)  # all models are scored on the characters with this much before them
        self.spans = spans_of(len(symbols), (train, val, test), self._order)
        self._grams = [Grams.count(text, self._order, ALPHABET) for text in self._texts()]
        self.slices = [shuffled_windows(grams, window, repeats, seed) for seed, grams in enumerate(self._grams)]

    def _texts(self) -> list[Array]:
        return [self._symbols[start:stop] for start, stop in self.spans.values()]

    def with_window(self, window: int) -> TextTask:
        """The same slices, seen through another window."""
        if window == self.window:
            return self
        train, val, test = self.spans.values()
        return TextTask(self._symbols, window, train=train, val=val, test=test, repeats=self.repeats)

    @property
    def name(self) -> str:
        """Whose slices these are."""
        return name_of(self.spans)

    @property
    def frames(self) -> int:
        """How many frames one layer takes."""
        return sum(len(part.windows) for part in self.slices)

    def patterns(
        self, backend: Backend, *, dimming: float = 1.0, word_dimming: float = 1.0, reference: float = 0.0
    ) -> LazyRows:
        """What a stack of one layer shows. A recording of these can stand in for the backend.

        The keywords are those of `WindowCode`.
        """
        emphasis = {"dimming": dimming, "word_dimming": word_dimming, "reference": reference}
        code = WindowCode(self.window, ALPHABET, backend.input_shape, backend.modulation, **emphasis)
        windows = np.concatenate([part.windows for part in self.slices])
        return LazyRows((len(windows), *backend.input_shape), lambda start, stop: code(windows[start:stop]))

    def stack(
        self,
        backend: Backend | None = None,
        features: int | None = None,
        depth: int = 1,
        seed: int = 0,
        *,
        root: bool = False,
        dimming: float = 1.0,
        word_dimming: float = 1.0,
        reference: float = 0.0,
    ) -> Stack:
        """Layers that are fitted on the training windows.

        Parameters
        ----------
        backend
            The bench. None is ideal optics.
        features
            Evenly spaced pixels. None is all of the bench's, or 1,024 ideal ones.
        depth, root
            The number of layers, and whether each gives the square root of its intensity.
        seed
            Draws the ideal optics.
        dimming, word_dimming, reference
            As in `WindowCode`.
        """
        if features is None:
            features = math.prod(backend.frame_shape) if backend else _IDEAL_FEATURES
        _check_width(features)
        windows = self.slices[TRAIN].windows
        emphasis = {"dimming": dimming, "word_dimming": word_dimming, "reference": reference}
        if backend:
            code = WindowCode(self.window, ALPHABET, backend.input_shape, backend.modulation, **emphasis)
            return Stack.on(backend, code, windows, features, depth, root)
        segments = self.window * ALPHABET + bool(reference)
        code = WindowCode(self.window, ALPHABET, (1, segments), "amplitude", **emphasis)
        return with_pair_table(Stack.ideal(code, windows, features, depth, seed, root), code, len(windows))

    def seconds(self, stack: Stack) -> float | None:
        """How long the frames will take, from timing a few. None for a backend that is not live."""
        layer = stack.layers[0]
        if not layer.bench.adjustable:
            return None
        for count in _TIMED_FRAMES:
            patterns = layer.encoding(self.slices[TRAIN].windows[:count])
            began = time.perf_counter()
            layer.bench.expose(patterns, layer.exposure_s, series=Series.PROBE)
            elapsed_s = time.perf_counter() - began
            if elapsed_s > _LONG_ENOUGH_S and count > 1:  # the first call may compile kernels, or measure a lag
                break
        return elapsed_s / len(patterns) * self.frames * len(stack.layers)

    def ladder(self, alpha: float = 0.1) -> dict[str, dict[str, float]]:
        """Add-alpha n-grams on the same characters that the readout is scored on."""
        rungs = {}
        grams = self._grams
        for order in reversed(LADDER):  # each is quickest made from the one above
            grams = [part.last(order) for part in grams]
            rungs[f"{order}-gram"] = {
                "val_bpc": grams[TRAIN].bits_per_symbol(grams[VAL], alpha),
                "test_bpc": grams[TRAIN].bits_per_symbol(grams[TEST], alpha),
            }
        return dict(reversed(rungs.items()))

    def run(
        self, model: Stack | Reservoir, readout: ReadoutName = "logistic", progress: Callable[[int], None] | None = None
    ) -> TextResult:
        """Expose, fit and score. The test slice is only exposed once the readout is fixed.

        Parameters
        ----------
        model
            A `Stack`, or a reservoir with 27 inputs, which reads each slice from its start.
        readout
            "logistic" or "ridge".
        progress
            Called with the number of frames taken so far.
        """
        if isinstance(model, Stack):
            features = StackFeatures(model, self.slices, FrameCount(progress))
            return self.result_of(features, readout, *_fit(features, readout))
        _check_width(model.units)
        states = ReservoirFeatures(model, self._texts(), self._order)
        fitted, val_bpc = _fit(states, readout)
        return self._result(states, fitted, val_bpc, {"readout": readout} | dict(model.settings))

    def validate(self, stack: Stack, readout: ReadoutName, rough_alpha: float | None) -> tuple[LinearModel, float]:
        """A readout and its validation bits per character. The test slice is not touched."""
        return _fit(StackFeatures(stack, self.slices, FrameCount()), readout, rough_alpha)

    def result_of(self, features: StackFeatures, name: str, readout: LinearModel, val_bpc: float) -> TextResult:
        """Score a stack's finished readout on the test slice."""
        config = {"readout": name, "window": self.window, "repeats": self.repeats} | features.config()
        result = self._result(features, readout, val_bpc, config)
        features.tell_of_clipping()
        return dataclasses.replace(
            result,
            frames=features.count.frames,
            exposures_s=[stage.bench.exposure_s for stage in features.stages],
            model=TextModel(self.window, features.model(readout)),
        )

    def _result(self, features: _Features, readout: LinearModel, val_bpc: float, config: dict[str, Any]) -> TextResult:
        corpus = {"characters": len(self._symbols), "crc32": zlib.crc32(np.ascontiguousarray(self._symbols).data)}
        return TextResult(
            val_bpc=val_bpc,
            test_bpc=bits_per_character(readout, features.blocks(TEST)),
            trainable_parameters=readout.parameters,
            alpha=readout.alpha,
            temperature=readout.temperature,
            converged=readout.converged,
            ladder=self.ladder(),
            frames=0,
            exposures_s=[],
            config={"corpus": corpus, **self.spans, "slices": self.name} | config,
            versions=versions(),
        )


def _fit(features: _Features, readout: ReadoutName, rough_alpha: float | None = None) -> tuple[LinearModel, float]:
    return fit_and_validate(features.blocks(TRAIN), features.training_rows, features.blocks(VAL), readout, rough_alpha)


def _check_width(width: int) -> None:
    if width > MAX_FEATURES:
        raise ValueError(f"a readout takes at most {MAX_FEATURES:,} features, not {width:,}: ask for fewer")
