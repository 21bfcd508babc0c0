"""Putting stored layers back on their optics, and keeping watch on the bench while they are used."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from optics.backend import Backend
from optics.bench import Bench
from optics.capability import offered
from optics.description import Description
from optics.layers.ideal import IdealMedium
from optics.layers.stack import Layer, Stack
from optics.witness import Witness
from specklekit.io.setup import open_backend
from specklekit.learning.fit.settings import tell
from specklekit.learning.model.bench import power_notes, power_now, require_same_fields, require_steady
from specklekit.learning.model.light import Clipping
from specklekit.learning.model.optics import Optics, Stage, stages_of

_UNUSED_FRAME = 2**40  # a simulated frame number that no training run reaches, so that its noise is fresh
_LONG_RUN = 256  # frames, after which the bench is looked at a second time


class _Numbering(Protocol):
    """A simulator, whose noise depends on the number of the frame."""

    acquired: int


@contextmanager
def reopened(stages: list[Stage], width: int, allow_clipping: bool, backend: Backend | None) -> Iterator[Optics]:
    """The layers on their ideal media, on this backend, or else on their own simulator."""
    media = [IdealMedium.reopened(stage.bench, layer) for layer, stage in enumerate(stages)]
    if any(media):
        if backend:
            raise ValueError("this model was fitted on ideal optics, and holds for no set-up")
        pairs = zip(stages, filter(None, media), strict=True)
        stack = Stack([Layer(stage.code, medium, root=stage.root) for stage, medium in pairs], width)
        yield Optics(stack, stages_of(stack), None, allow_clipping)
        return

    stored = stages[0].bench
    with ExitStack() as opened:
        bench = Bench.of(backend or opened.enter_context(open_backend(_simulated_setup(stored))))
        bench.adopt(stored)
        if simulator := offered(bench.backend, _Numbering):
            simulator.acquired = max(simulator.acquired, _UNUSED_FRAME)
        layers = []
        for stage in stages:
            exposure_s = stage.exposure_s if bench.adjustable else None
            layers.append(Layer(stage.code, bench, exposure_s, stage.root))
        pixels = bench.describe().pixels  # too few are refused by name, with the other fields
        stack = Stack(layers, min(width, pixels))
        yield Optics(stack, stages_of(stack), bench, allow_clipping)


@contextmanager
def watched(optics: Optics, stages: list[Stage], witness: Witness | None) -> Iterator[tuple[Clipping, float]]:
    """Refuse a bench on which the stored ``stages`` do not hold, before the block and again after a long one.

    Yields the count of clipping and the laser's power, which `Optics.features` takes. Both are told at the end.
    """
    needs_frames = False
    for before, now in zip(stages, optics.stages, strict=True):
        needs_frames |= require_same_fields(before.bench, now.bench, witness, same_exposure=len(stages) > 1)
    stored = stages[0].bench
    present = optics.stages[0].bench
    power = 1.0
    if witness and needs_frames:
        power = power_now(stored, witness, present, optics.witness_again(witness))

    clipping = Clipping()
    yield clipping, power
    if witness and optics.is_live and not present.still and clipping.frames > _LONG_RUN:
        require_steady(stored, witness, present, optics.witness_again(witness), power)
    tell(power_notes(power) + clipping.notes())


def _simulated_setup(stored: Description) -> dict[str, Any]:
    if stored.setup.get("slm", {}).get("driver") != "simulated":  # a file never opens a device
        raise ValueError("this model was not fitted on the simulator: give its set-up or backend")
    return stored.setup
