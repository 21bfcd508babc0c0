"""Learning the encoding of text in front of a fixed medium."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from optics.backend import Backend
from optics.bench import Bench
from optics.layers.ideal import IdealMedium
from optics.layers.stack import Layer, Stack
from optics.layers.table_code import TableCode
from readout.metrics import fit_temperature, total_bits
from readout.model import LinearModel
from readout.scoring import with_temperature
from specklekit.io.corpus import ALPHABET
from specklekit.learning.text.features import FrameCount, StackFeatures
from specklekit.learning.text.slices import Windows
from specklekit.learning.text.task import TEST, TRAIN, VAL, TextResult, TextTask
from specklekit.torch.text_medium import TrainingMedium
from specklekit.torch.text_network import TextNetwork

STUDY_PARAMETERS = 27_675  # the funhouse study's readout: 27 classes from 1,024 features and a bias
WINDOW = 5
_ENCODER_SHARE = 0.732  # of the parameters, chosen on the validation slice of text8: 150 levels and 274 pixels
_CHARACTERS_A_STEP = 250  # more steps than this gives only overfit the text
_FEWEST_STEPS = 300
_MOST_STEPS = 8000
_PLAIN_GAIN = 4.0  # gives the plain network's hidden units features of the same size


def usual_steps(task: TextTask) -> int:
    start, stop = task.spans["train"]
    return int(np.clip((stop - start) // _CHARACTERS_A_STEP, _FEWEST_STEPS, _MOST_STEPS))


def train_text(
    task: TextTask,
    backend: Backend | None = None,
    *,
    parameters: int = STUDY_PARAMETERS,
    steps: int | None = None,
    seed: int = 0,
    progress: Callable[[int], object] = lambda steps: None,
) -> TextResult:
    """Learn how to show each window of text, and a readout of its speckle. The medium stays as it is.

    Training runs on the medium's matrix, which is measured first on a physical bench. The scores come from the
    bench's own frames. The result's ladder also has a plain network of one hidden layer, of the same size and
    trained in the same way.

    Parameters
    ----------
    task
        The text and its slices. A window of 5 suits 27,675 parameters.
    backend
        A live bench with an amplitude or a phase SLM. None is ideal optics.
    parameters
        The most that may be trained, in the encoder and the readout together.
    steps
        Batches of 1,024 windows. None is one for each 250 characters of training text, from 300 to 8,000.
    seed
        Draws the first tables, the batches and the ideal medium.
    progress
        Called with the steps done. There are twice ``steps``, the plain network's included.

    Returns
    -------
    TextResult
        Its ``model`` needs no PyTorch to be saved, loaded or used.
    """
    steps = usual_steps(task) if steps is None else steps
    if steps < 1:
        raise ValueError(f"steps must be 1 or more, not {steps}")
    levels, pixels = _sizes(task.window, parameters, backend)
    bench = Bench.of(backend or IdealMedium(levels, pixels, seed))
    medium = TrainingMedium(bench, levels, pixels, seed)

    network = TextNetwork(task.window, levels, pixels, medium.features, seed)
    network.train(task.slices[TRAIN], steps, progress)
    result = _on_the_bench(task, network, bench, medium)
    plain = _plain_network(task, parameters, steps, seed, lambda done: progress(steps + done))
    return dataclasses.replace(
        result,
        trainable_parameters=result.trainable_parameters + network.tables.size,
        ladder=result.ladder | {"plain network": plain},
        config=result.config | {"levels": levels, "steps": steps, "seed": seed},
    )


def _sizes(window: int, parameters: int, backend: Backend | None) -> tuple[int, int]:
    """The levels that the tables give, and the pixels that the readout takes."""
    for_a_level = window * ALPHABET
    levels = int(_ENCODER_SHARE * parameters) // for_a_level
    if backend:
        levels = min(levels, math.prod(backend.input_shape))
    pixels = (parameters - levels * for_a_level) // ALPHABET - 1
    if not (levels >= 1 and pixels >= 1 and parameters <= 10**6):
        raise ValueError(f"parameters must be from {3 * for_a_level} to 1,000,000 for this window, not {parameters:,}")
    return levels, min(pixels, math.prod(backend.frame_shape)) if backend else pixels


def _on_the_bench(task: TextTask, network: TextNetwork, bench: Bench, medium: TrainingMedium) -> TextResult:
    """Score the bench's own frames."""
    code = TableCode(network.tables, bench.input_shape, bench.modulation)
    weights, bias = network.readout
    stack = Stack([Layer(code, bench.backend, medium.exposure_s, root=True)], len(weights))
    features = StackFeatures(stack, task.slices, FrameCount())
    readout = LinearModel(medium.feature_scale * weights, bias, alpha=0.0)
    readout, val_bpc = with_temperature(readout, features.blocks(VAL))
    return task.result_of(features, "trained", readout, val_bpc)


def _plain_network(
    task: TextTask, parameters: int, steps: int, seed: int, progress: Callable[[int], object]
) -> dict[str, float]:
    """The same tables and readout, with rectifiers in place of the light."""
    units = (parameters - ALPHABET) // ((task.window + 1) * ALPHABET)
    network = TextNetwork(task.window, units, units, lambda sums: _PLAIN_GAIN * sums.relu(), seed)
    network.train(task.slices[TRAIN], steps, progress)
    val, test = task.slices[VAL], task.slices[TEST]
    temperature = fit_temperature(network.logits(val.windows), val.counts)

    def bpc(part: Windows) -> float:
        return total_bits(network.logits(part.windows) / temperature, part.counts) / float(part.counts.sum(dtype=float))

    return {"val_bpc": bpc(val), "test_bpc": bpc(test)}
