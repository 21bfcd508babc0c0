"""Fitting and scoring a readout on features that come block by block, each with the symbols that follow it."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from readout.logistic import ROUGH_TOLERANCE, fit_logistic
from readout.metrics import fit_temperature, total_bits
from readout.model import LinearModel
from readout.ridge import fit_ridge
from readout.samples import Array, Samples
from readout.scratch import scratch_array

ReadoutName = Literal["ridge", "logistic"]
Blocks = Iterator[tuple[Array, Array]]
"""(features, counts)"""

_TUNING_VALUES = 2**26  # validation features that are held in memory, to choose alpha and temperature on
_CHANCE_BPC = 0.01  # the best of several fits to pure noise wins up to this much by luck
_UNIGRAM_PRIOR = 0.1  # counts, as in the n-gram ladder


def fit_and_validate(
    train: Blocks, rows: int, val: Blocks, readout: ReadoutName, rough_alpha: float | None = None
) -> tuple[LinearModel, float]:
    """The readout, and its bits per character on ``val``. With ``rough_alpha``, a logistic fit is only rough."""
    if readout not in ("ridge", "logistic"):
        raise ValueError(f"the readout must be 'ridge' or 'logistic', not {readout!r}")
    training = _collect(train, rows)
    tuning = _first_blocks(val)
    if readout == "ridge":
        model = fit_ridge(training, [(training, tuning)])
    else:
        tolerance = ROUGH_TOLERANCE if rough_alpha else None
        fitted = fit_logistic(training, [(training, tuning)], rough_alpha, tolerance=tolerance)
        model = _unless_chance(fitted, training, tuning)
    return model, bits_per_character(model, iter([(tuning.features, tuning.targets)]), val)


def with_temperature(model: LinearModel, val: Blocks) -> tuple[LinearModel, float]:
    """A finished readout with the temperature that suits ``val``, and its bits per character there."""
    tuning = _first_blocks(val)
    model = dataclasses.replace(model, temperature=fit_temperature(model.scores(tuning.features), tuning.targets))
    return model, bits_per_character(model, iter([(tuning.features, tuning.targets)]), val)


def bits_per_character(model: LinearModel, *parts: Blocks) -> float:
    bits = characters = 0.0
    for features, counts in itertools.chain(*parts):
        bits += total_bits(model.logits(features), counts)
        characters += float(counts.sum(dtype=float))
    return bits / characters


def _first_blocks(blocks: Blocks) -> Samples:
    """As many as may be held in memory. The rest stay in ``blocks``."""
    held = []
    values = 0
    for features, counts in blocks:
        held.append((features, counts))
        values += features.size
        if values >= _TUNING_VALUES:
            break
    return _collect(iter(held), sum(len(counts) for _, counts in held))


def _collect(blocks: Blocks, rows: int) -> Samples:
    done = 0
    for block, following in blocks:
        if not done:
            features = scratch_array(rows, block.shape[1])
            counts = np.empty((rows, following.shape[1]), np.float32)
        features[done : done + len(block)] = block
        counts[done : done + len(block)] = following
        done += len(block)
    return Samples.of_counts(features, counts)


def _unless_chance(model: LinearModel, training: Samples, tuning: Samples) -> LinearModel:
    """The unigram, unless the model clearly beats it."""
    bias = np.log(training.targets.sum(axis=0, dtype=float) + _UNIGRAM_PRIOR)
    unigram = LinearModel(np.zeros_like(model.weights), bias, alpha=math.inf)

    def bpc(candidate: LinearModel) -> float:
        return total_bits(candidate.logits(tuning.features), tuning.targets) / tuning.total

    return model if bpc(model) < bpc(unigram) - _CHANCE_BPC else unigram
