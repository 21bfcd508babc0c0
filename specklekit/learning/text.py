"""Predicting the next character from the speckle of the last few, beside the n-gram ladder."""

import dataclasses
import itertools
import math
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from devices.storage import versions
from optics.backend import Backend, Series
from optics.bench import describe
from optics.layers.stack import Stack
from optics.layers.window_code import WindowCode
from optics.reservoirs.reservoir import Reservoir
from optics.rows import Array, LazyRows, block_rows, blocks
from optics.transitional import adjustable, expose, exposed
from readout.model import LinearModel
from readout.ngram import Grams
from readout.samples import MAX_FEATURES
from readout.scoring import Blocks, ReadoutName, bits_per_character, fit_and_validate
from specklekit.io.corpus import ALPHABET
from specklekit.learning.pairs import with_pair_table

Span = tuple[int, int]

MAX_WINDOW = 12
MAX_FRAMES = 10**8
LADDER = range(1, 6)
_NAMED_SLICES: dict[str, tuple[Span, ...]] = {
    "the funhouse study's": ((0, 2_000_000), (90_000_000, 95_000_000), (95_000_000, 100_000_000)),
    "stand-in": ((0, 2_000_000), (2_500_000, 7_500_000), (7_500_000, 12_500_000)),
}


class Exposures(NamedTuple):
    """The windows of a slice in the order in which they are shown, and what follows each."""

    windows: Array
    counts: Array


@dataclass(frozen=True)
class TextResult:
    """Bits per character, and all that is needed to get them again."""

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

    def summary(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


class TextTask:
    """A corpus cut into training, validation and test slices, each as its distinct windows.

    Every slice gets its own exposures, ``repeats`` of each window. A frame shared between slices would let its
    noise name the context. The order is shuffled, or slow drift would do the same.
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
        self.window, self.repeats, order = window, repeats, max(window + 1, *LADDER)
        self.spans = _spans(len(symbols), (train, val, test), order)
        self._symbols = symbols
        self._corpus = {"characters": len(symbols), "crc32": zlib.crc32(np.ascontiguousarray(symbols).data)}
        self._grams = [Grams.count(symbols[a:b], order, ALPHABET) for a, b in self.spans.values()]
        self.slices = [self._exposures(grams, seed) for seed, grams in enumerate(self._grams)]

    def with_window(self, window: int) -> "TextTask":
        """The same slices, seen through another window."""
        spans: dict[str, Any] = self.spans
        return self if window == self.window else TextTask(self._symbols, window, repeats=self.repeats, **spans)

    def _exposures(self, grams: Grams, seed: int) -> Exposures:
        windows, counts = grams.last(self.window + 1).windows()
        if len(windows) * self.repeats > MAX_FRAMES:
            raise ValueError(f"a slice needs {len(windows) * self.repeats:,} frames; the limit is {MAX_FRAMES:,}")
        order = np.random.RandomState(seed).permutation(len(windows) * self.repeats) % len(windows)
        return Exposures(windows[order], counts[order] / np.float32(self.repeats))

    @property
    def frames(self) -> int:
        """How many frames one layer takes."""
        return sum(len(part.windows) for part in self.slices)

    def patterns(self, backend: Backend, **emphasis: float) -> LazyRows:
        """What a stack of one layer shows. A recording of these can stand in for the backend."""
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
        **emphasis: float,
    ) -> Stack:
        """Layers on ``backend``, or on ideal optics drawn with ``seed``, fitted on the training windows.

        ``root`` is as in `Layer`, and ``emphasis`` as in `WindowCode`.
        """
        width = features if features is not None else math.prod(backend.frame_shape) if backend else 1024
        _check_width(width)
        if backend is None:
            shape = 1, self.window * ALPHABET + bool(emphasis.get("reference"))
            code = WindowCode(self.window, ALPHABET, shape, "amplitude", **emphasis)
            stack = Stack.ideal(code, self.slices[0].windows, width, depth, seed, root)
            return with_pair_table(stack, code, len(self.slices[0].windows))
        code = WindowCode(self.window, ALPHABET, backend.input_shape, backend.modulation, **emphasis)
        return Stack.on(backend, code, self.slices[0].windows, width, depth, root)

    def seconds(self, stack: Stack) -> float | None:
        """How long the frames will take, from timing a few. None for a backend that is not live."""
        layer, sample = stack.layers[0], self.slices[0].windows
        if not adjustable(layer.backend):
            return None
        for count in (1, 4, 32, 256, 2048):  # the first call may compile kernels, or measure a camera's lag
            with exposed(stack.layers[0].backend, layer.exposure_s):
                began = time.perf_counter()
                done = len(expose(stack.layers[0].backend, layer.encoding(sample[:count]), Series.PROBE))
                elapsed = time.perf_counter() - began
            if elapsed > 0.1 and count > 1:
                break
        return elapsed / done * self.frames * len(stack.layers)

    def ladder(self, alpha: float = 0.1) -> dict[str, dict[str, float]]:
        """Add-alpha n-grams on the same characters that the readout is scored on."""
        rungs, grams = {}, self._grams
        for order in reversed(LADDER):
            train, val, test = grams = [part.last(order) for part in grams]
            rungs[f"{order}-gram"] = {
                "val_bpc": train.bits_per_symbol(val, alpha),
                "test_bpc": train.bits_per_symbol(test, alpha),
            }
        return dict(reversed(rungs.items()))

    def run(
        self, model: Stack | Reservoir, readout: ReadoutName = "logistic", progress: Callable[[int], None] | None = None
    ) -> TextResult:
        """Expose, fit and score. The test slice is only exposed once the readout is fixed.

        A reservoir reads each slice from its start, and is scored on the same characters as a stack.
        ``progress`` is called with the number of frames taken so far.
        """
        layers, done = model.layers if isinstance(model, Stack) else [], 0

        def counted(part: int) -> Blocks:
            nonlocal done
            for block in self._blocks(model, part):
                done += len(block[0]) * len(layers)
                if progress:
                    progress(done)
                yield block

        fitted, val_bpc = fit_and_validate(counted(0), self._rows(model), counted(1), readout)
        test_bpc = bits_per_character(fitted, counted(2))
        return TextResult(
            val_bpc=val_bpc,
            test_bpc=test_bpc,
            trainable_parameters=fitted.parameters,
            alpha=fitted.alpha,
            temperature=fitted.temperature,
            converged=fitted.converged,
            ladder=self.ladder(),
            frames=done,
            exposures_s=[layer.exposure_s or describe(layer.backend).exposure_s for layer in layers],
            config=self._config(model, readout),
            versions=versions(),
        )

    def validate(self, stack: Stack, readout: ReadoutName, rough_alpha: float | None) -> tuple[LinearModel, float]:
        """A readout and its validation bits per character. The test slice is not touched."""
        return fit_and_validate(self._blocks(stack, 0), self._rows(stack), self._blocks(stack, 1), readout, rough_alpha)

    def _rows(self, model: Stack | Reservoir) -> int:
        return len(self.slices[0].windows) if isinstance(model, Stack) else self._grams[0].total

    def _blocks(self, model: Stack | Reservoir, part: int) -> Blocks:
        if isinstance(model, Stack):
            windows, counts = self.slices[part]
            for rows in blocks(len(windows), block_rows(model.width)):
                yield model.transform(windows[rows]), counts[rows]
            return
        if model.inputs != ALPHABET:
            raise ValueError(f"a reservoir for text needs {ALPHABET} inputs, not {model.inputs}")
        _check_width(model.units)
        symbols, context = self._symbols[slice(*list(self.spans.values())[part])], self._grams[part].order - 2
        model.reset()
        model.run(symbols[:context])
        for rows in blocks(len(symbols) - 1, block_rows(model.units), context):
            yield model.run(symbols[rows]), np.eye(ALPHABET, dtype=np.float32)[symbols[1:][rows]]

    def _config(self, model: Stack | Reservoir, readout: ReadoutName) -> dict[str, Any]:
        config: dict[str, Any] = {"corpus": self._corpus, **self.spans, "slices": self.name, "readout": readout}
        if not isinstance(model, Stack):
            return config | model.settings
        first = model.layers[0]
        emphasis = first.encoding.emphasis.model_dump() if isinstance(first.encoding, WindowCode) else {}
        config |= {"window": self.window, "features": model.width, "depth": len(model.layers), "root": first.root}
        setup = describe(first.backend).setup
        return config | emphasis | {"repeats": self.repeats, "seed": setup.get("seed"), "setup": setup}

    @property
    def name(self) -> str:
        """Whose slices these are."""
        return next((name for name, known in _NAMED_SLICES.items() if known == tuple(self.spans.values())), "own")


def _check_width(width: int) -> None:
    if width > MAX_FEATURES:
        raise ValueError(f"a readout takes at most {MAX_FEATURES:,} features, not {width:,}: ask for fewer")


def _spans(length: int, given: tuple[Span | None, ...], order: int) -> dict[str, Span]:
    tenths = [(length * a // 10, length * b // 10) for a, b in ((0, 8), (8, 9), (9, 10))]
    usual = next((known for known in _NAMED_SLICES.values() if known[-1][1] <= length), tenths)
    spans = {name: own or default for name, own, default in zip(("train", "val", "test"), given, usual, strict=True)}
    for name, (start, stop) in spans.items():
        if start < 0 or stop > length:
            raise ValueError(f"the {name} slice {start}:{stop} lies outside the text, which has {length:,} symbols")
        if stop - start < order:
            raise ValueError(
                f"the {name} slice {start}:{stop} is too short: it needs {order} symbols, of the text's {length:,}"
            )
    for (one, (a, b)), (other, (c, d)) in itertools.combinations(spans.items(), 2):
        if a < d and c < b:
            raise ValueError(f"the {one} slice {a}:{b} and the {other} slice {c}:{d} overlap")
    return spans
