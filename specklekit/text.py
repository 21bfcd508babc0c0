"""Predicting the next character from the speckle of the last few, beside the n-gram ladder."""

import dataclasses
import itertools
import math
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from devices.recorder import versions
from optics.backend import Backend, Series, describe, expose
from optics.encoding import WindowCode
from optics.exposure import adjustable, exposed
from optics.rows import Array, LazyRows, blocks
from optics.stack import Stack
from readout.logistic import fit_logistic
from readout.metrics import total_bits
from readout.model import LinearModel
from readout.ngram import Grams
from readout.ridge import fit_ridge
from readout.samples import MAX_FEATURES, Samples
from specklekit.corpus import ALPHABET

Span = tuple[int, int]
ReadoutName = Literal["ridge", "logistic"]

MAX_WINDOW = 12
MAX_FRAMES = 10**8
LADDER = range(1, 6)
_NAMED_SLICES: dict[str, tuple[Span, ...]] = {
    "the funhouse study's": ((0, 2_000_000), (90_000_000, 95_000_000), (95_000_000, 100_000_000)),
    "stand-in": ((0, 2_000_000), (2_500_000, 7_500_000), (7_500_000, 12_500_000)),
}
_TUNING_VALUES = 2**26  # validation features that are held in memory, to choose alpha and temperature on
_CHANCE_BPC = 0.01
_MEMORY_BYTES = 3e9  # larger training features go to a temporary file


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
        self._corpus = {"characters": len(symbols), "crc32": zlib.crc32(np.ascontiguousarray(symbols).data)}
        self._grams = [Grams.count(symbols[a:b], order, ALPHABET) for a, b in self.spans.values()]
        self.slices = [self._exposures(grams, seed) for seed, grams in enumerate(self._grams)]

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

    def patterns(self, backend: Backend) -> LazyRows:
        """What a stack of one layer shows. A recording of these can stand in for the backend."""
        code = WindowCode(self.window, ALPHABET, backend.input_shape, backend.modulation)
        windows = np.concatenate([part.windows for part in self.slices])
        return LazyRows((len(windows), *backend.input_shape), lambda start, stop: code(windows[start:stop]))

    def stack(
        self, backend: Backend | None = None, features: int | None = None, depth: int = 1, seed: int = 0
    ) -> Stack:
        """Layers on ``backend``, or on ideal optics drawn with ``seed``, fitted on the training windows."""
        width = features if features is not None else math.prod(backend.frame_shape) if backend else 1024
        if width > MAX_FEATURES:
            raise ValueError(f"a readout takes at most {MAX_FEATURES:,} features, not {width:,}: ask for fewer")
        if backend is None:
            code = WindowCode(self.window, ALPHABET, (1, self.window * ALPHABET), "binary")
            return Stack.ideal(code, self.slices[0].windows, width, depth, seed)
        code = WindowCode(self.window, ALPHABET, backend.input_shape, backend.modulation)
        return Stack.on(backend, code, self.slices[0].windows, width, depth)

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
        self, stack: Stack, readout: ReadoutName = "logistic", progress: Callable[[int], None] | None = None
    ) -> TextResult:
        """Expose, fit and score. The test slice is only exposed once the readout is fixed.

        ``progress`` is called with the number of frames taken so far.
        """
        if readout not in ("ridge", "logistic"):
            raise ValueError(f"the readout must be 'ridge' or 'logistic', not {readout!r}")
        (train, val, test), done = self.slices, 0

        def advance(rows: int) -> None:
            nonlocal done
            done += rows * len(stack.layers)
            if progress:
                progress(done)

        features = stack.transform(train.windows, _room(len(train.windows), stack.width), advance)
        held = _TUNING_VALUES // stack.width
        tuning = Samples.of_counts(stack.transform(val.windows[:held], progress=advance), val.counts[:held])
        training = Samples.of_counts(features, train.counts)
        model = (fit_ridge if readout == "ridge" else fit_logistic)(training, [(training, tuning)])
        if readout == "logistic":
            model = _unless_chance(model, training, tuning)

        def bits(part: Exposures, start: int = 0) -> float:
            return sum(
                total_bits(model.logits(stack.transform(part.windows[rows], progress=advance)), part.counts[rows])
                for rows in blocks(len(part.windows), 4096, start)
            )

        val_bits = total_bits(model.logits(tuning.features), tuning.targets) + bits(val, held)
        return TextResult(
            val_bpc=val_bits / self._grams[1].total,
            test_bpc=bits(test) / self._grams[2].total,
            trainable_parameters=model.parameters,
            alpha=model.alpha,
            temperature=model.temperature,
            converged=model.converged,
            ladder=self.ladder(),
            frames=self.frames * len(stack.layers),
            exposures_s=[layer.exposure_s or describe(layer.backend).exposure_s for layer in stack.layers],
            config=self._config(stack, readout),
            versions=versions(),
        )

    def _config(self, stack: Stack, readout: ReadoutName) -> dict[str, Any]:
        setup, spans = describe(stack.layers[0].backend).setup, tuple(self.spans.values())
        return {
            "corpus": self._corpus,
            **self.spans,
            "slices": next((name for name, known in _NAMED_SLICES.items() if known == spans), "own"),
            "window": self.window,
            "features": stack.width,
            "depth": len(stack.layers),
            "readout": readout,
            "repeats": self.repeats,
            "seed": setup.get("seed"),
            "setup": setup,
        }


def _unless_chance(model: LinearModel, training: Samples, tuning: Samples) -> LinearModel:
    """The unigram, unless the model clearly beats it. The best of several fits to pure noise wins a little by luck."""
    bias = np.log(training.targets.sum(axis=0, dtype=float) + 0.1)
    unigram = LinearModel(np.zeros_like(model.weights), bias, alpha=math.inf)
    costs = [total_bits(each.logits(tuning.features), tuning.targets) / tuning.total for each in (model, unigram)]
    return model if costs[0] < costs[1] - _CHANCE_BPC else unigram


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


def _room(rows: int, width: int) -> Array:
    size = 4 * rows * width
    if size <= _MEMORY_BYTES:
        return np.empty((rows, width), np.float32)
    if size > shutil.disk_usage(tempfile.gettempdir()).free:
        raise ValueError(f"the training features need {size / 1e9:,.0f} GB of temporary disk space, which is not free")
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=(rows, width))
