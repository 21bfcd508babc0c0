"""Fitting and scoring a readout on features that come block by block, each with the symbols that follow it."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from readout.logistic import ROUGH_TOLERANCE, fit_logistic
from readout.metrics import total_bits
from readout.model import LinearModel
from readout.ridge import fit_ridge
from readout.samples import Array, Samples
from readout.scratch import scratch_array

ReadoutName = Literal["ridge", "logistic"]
Blocks = Iterator[tuple[Array, Array]]
"""(features, counts)"""

_TUNING_VALUES = 2**26  # validation features that are held in memory, to choose alpha and temperature on
_CHANCE_BPC = 0.01


def fit_and_validate(
    train: Blocks, rows: int, val: Blocks, readout: ReadoutName, rough_alpha: float | None = None
) -> tuple[LinearModel, float]:
    """The readout, and its bits per character on ``val``. With ``rough_alpha``, a logistic fit is only rough."""
    if readout not in ("ridge", "logistic"):
        raise ValueError(f"the readout must be 'ridge' or 'logistic', not {readout!r}")
    training = _collect(train, rows)
    held: list[tuple[Array, Array]] = []
    while sum(features.size for features, _ in held) < _TUNING_VALUES and (block := next(val, None)):
        held.append(block)
    tuning = _collect(iter(held), sum(len(counts) for _, counts in held))
    del held
    if readout == "ridge":
        model = fit_ridge(training, [(training, tuning)])
    else:
        fitted = fit_logistic(training, [(training, tuning)], rough_alpha, tolerance=rough_alpha and ROUGH_TOLERANCE)
        model = _unless_chance(fitted, training, tuning)
    return model, bits_per_character(model, iter([(tuning.features, tuning.targets)]), val)


def bits_per_character(model: LinearModel, *parts: Blocks) -> float:
    costs = [(total_bits(model.logits(x), counts), counts.sum(dtype=float)) for part in parts for x, counts in part]
    bits, characters = np.sum(costs, axis=0)
    return float(bits / characters)


def _collect(blocks: Blocks, rows: int) -> Samples:
    done = 0
    for block, follow in blocks:
        if not done:
            features, counts = scratch_array(rows, block.shape[1]), np.empty((rows, follow.shape[1]), np.float32)
        features[done : done + len(block)], counts[done : done + len(block)] = block, follow
        done += len(block)
    return Samples.of_counts(features, counts)


def _unless_chance(model: LinearModel, training: Samples, tuning: Samples) -> LinearModel:
    """The unigram, unless the model clearly beats it. The best of several fits to pure noise wins a little by luck."""
    bias = np.log(training.targets.sum(axis=0, dtype=float) + 0.1)
    unigram = LinearModel(np.zeros_like(model.weights), bias, alpha=math.inf)
    costs = [total_bits(each.logits(tuning.features), tuning.targets) / tuning.total for each in (model, unigram)]
    return model if costs[0] < costs[1] - _CHANCE_BPC else unigram
