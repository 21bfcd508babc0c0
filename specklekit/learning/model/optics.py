"""The optics between rows of inputs and a readout. `fit_model`, `Model` and `OpticalFeatures` all use these."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from optics.backend import Backend
from optics.bench import Bench
from optics.description import Description
from optics.exposure import exposure_for
from optics.layers.encoding import Centred, Encoding, Panel, Scaled, ValueCode
from optics.layers.stack import Layer, Stack
from optics.rows import Array, LazyRows, Rows, block_rows, blocks, spread
from optics.witness import Witness
from specklekit.learning.fit.order import require_safe_replay
from specklekit.learning.fit.settings import OpticsSettings, RowEncoding
from specklekit.learning.fit.trials import IDEAL_FEATURES, Trial, choose_reference, choose_value_code, may_share_cuts
from specklekit.learning.model.light import Clipping, as_features, evenly_spaced
from specklekit.learning.model.tabular import InputRange, sample_of

USUAL_PIXELS = 8192  # of a large camera. A readout of that many takes seconds and under a gigabyte
_WITNESS_PATTERNS = 16
_ORDER_OF_EXPOSURE = 0x0DE2  # joins the seed, so that this order is unlike any that a user draws from it


@dataclass(frozen=True)
class Stage:
    """A layer without its backend."""

    code: Encoding
    exposure_s: float | None
    root: bool
    bench: Description


@dataclass(frozen=True, eq=False)
class Optics:
    """A stack of layers, and what it takes to notice that its features are no longer what they were."""

    stack: Stack
    stages: list[Stage]
    bench: Bench | None
    """None for ideal optics."""
    allow_clipping: bool
    witness: Witness | None = None
    input_range: InputRange | None = None
    """None if the encoding clips nothing."""
    reference: float = 0.0

    @classmethod
    def fit(
        cls,
        rows: Rows,
        targets: Any,
        backend: Backend | None,
        settings: OpticsSettings,
        seed: int,
        to_be_shown: Rows | None = None,
    ) -> Self:
        """Fix the encodings from the training ``rows``, and an exposure that suits all that is ``to_be_shown``."""
        bench = None if backend is None else Bench.of(backend)
        root = settings.encoding != "raw" if settings.root is None else settings.root
        code, input_range, reference = _encoding(rows, targets, bench, settings, seed)
        if bench is None:
            width = settings.features or IDEAL_FEATURES
            stack = Stack.ideal(code, rows, width, settings.depth, seed, root, reference=reference)
            return cls(stack, stages_of(stack), None, settings.allow_clipping, None, input_range, reference)

        pixels = math.prod(bench.frame_shape)
        width = settings.features or min(pixels, USUAL_PIXELS)
        if width > pixels:
            raise ValueError(f"{width} features were asked for, but the camera has {pixels} pixels")
        exposure_s = exposure_for(bench, _patterns(code, rows if to_be_shown is None else to_be_shown, bench))
        stack = Stack.on(bench.backend, code, rows, width, settings.depth, root, exposure_s=exposure_s)
        if bench.recording:
            witness = Witness.of_recording(bench.recording)
        else:
            witness = Witness.take(bench, code(spread(rows, _WITNESS_PATTERNS)), exposure_s)
        return cls(stack, stages_of(stack), bench, settings.allow_clipping, witness, input_range)

    @property
    def is_live(self) -> bool:
        return self.bench is not None and self.bench.recording is None

    @property
    def encoding(self) -> RowEncoding:
        code = self.stages[0].code
        if isinstance(code, ValueCode):
            return code.kind
        return "centred" if isinstance(code, Centred) else "raw"

    def require_safe_order(self, rows: Rows, targets: Array) -> None:
        """A live bench is shown the rows in random order. A replay's order is what it was."""
        if self.bench and self.bench.recording:
            require_safe_replay(self.bench.recording, _patterns(self.stages[0].code, rows, self.bench), targets)

    def witness_again(self, witness: Witness) -> Witness:
        """Its patterns on the bench as it is now. A replay can only give the frames that it holds."""
        first = self.stack.layers[0]
        run = first.bench.recording
        return Witness.of_recording(run) if run else witness.again(first.bench, first.exposure_s)

    def shuffled(self, numbers: Array, seed: int) -> Array:
        """The order in which to show these rows, so that drift cannot tell sorted targets apart."""
        if not self.is_live:
            return numbers
        return np.random.default_rng([seed, _ORDER_OF_EXPOSURE]).permutation(numbers)

    def features(
        self, rows: Array | LazyRows, order: Array, clipping: Clipping, power: float = 1.0
    ) -> Iterator[tuple[Array, Array]]:
        """Blocks of row numbers and their float32 features, exposed in this ``order``."""
        sizes = [size for stage in self.stages for size in (stage.bench.segments, stage.bench.pixels)]
        for part in blocks(len(order), block_rows(*sizes)):
            numbers = order[part]
            if self.bench is None:
                yield numbers, self.stack.transform(rows[numbers])
            else:
                yield numbers, self._through_the_bench(rows[numbers], clipping, power)

    def _through_the_bench(self, values: Array, clipping: Clipping, power: float) -> Array:
        for layer, stage in zip(self.stack.layers, self.stages, strict=True):
            light = Layer(layer.encoding, layer.bench, layer.exposure_s)(values)
            if stage is self.stages[-1]:
                light = evenly_spaced(light, self.stack.width)
            clipping.add(light, stage.bench, stage.bench.black_level)
            if clipping.too_much and not self.allow_clipping:
                raise ValueError(
                    f"{clipping}. Fit with a shorter camera.exposure_s, or with none so that one is found, or dim the "
                    "light; --allow-clipping accepts it"
                )
            values = as_features(light, power, layer.root)
        return values


def stages_of(stack: Stack) -> list[Stage]:
    stages = []
    for layer in stack.layers:
        about = layer.bench.describe(layer.exposure_s)
        stages.append(Stage(layer.encoding, layer.exposure_s, layer.root, about))
    return stages


def _encoding(
    rows: Rows, targets: Any, bench: Bench | None, settings: OpticsSettings, seed: int
) -> tuple[Encoding, InputRange | None, float]:
    """The first layer's encoding, the range beyond which it clips, and the reference beam of ideal optics."""
    kind = settings.encoding
    if bench and (kind in ("centred", "raw") or settings.reference is not None):
        raise ValueError("only ideal optics have a reference to set, and the centred and raw encodings")
    if kind == "raw":
        return Scaled(), None, settings.reference or 0.0

    sample = sample_of(rows)
    trial = Trial.of(rows, targets, seed)
    if kind == "centred" or (kind is None and bench is None):
        code = Centred.fit(sample)
        return code, None, choose_reference(code, trial) if settings.reference is None else settings.reference

    input_range = InputRange.of(rows)
    if len(sample) < rows.shape[0]:  # a sample may lack the extremes, which would then be clipped
        sample = np.vstack([sample, input_range.low, input_range.high])
    slm = bench or Panel.ideal(rows.shape[1], kind or "amplitude")
    value_code = choose_value_code(sample, slm, kind, trial)
    if may_share_cuts(value_code, sample):  # a pixel that is seldom lit is then not out of range when it is
        input_range = input_range.widest()
    return value_code, input_range, settings.reference or 0.0


def _patterns(code: Encoding, rows: Rows, bench: Bench) -> LazyRows:
    return LazyRows((rows.shape[0], *bench.input_shape), lambda start, stop: code(rows[start:stop]))
