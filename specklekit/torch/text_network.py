"""A network of tables, a fixed middle and a linear readout, and its training on the windows of a text."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from optics.rows import Array, blocks
from specklekit.io.corpus import ALPHABET
from specklekit.learning.text.slices import Windows
from specklekit.torch.soap import Soap

# These were chosen on the validation slice of text8.
_BATCH = 1024
_PEAK_RATE = 0.05
_WARM_UP_STEPS = 50
_WEIGHT_DECAY = 0.02
_NOISE = 0.03  # of the mean feature, added in training. Without it the tables overfit, and many levels go dark for good
_WEIGHT_POWER = 0.87  # a window counts as its frequency to this power. Common ones are more common here than elsewhere
_DRAW_POWER = 0.6  # and is drawn as its frequency to this one: all that follows it is learnt in one draw
_TABLE_SCALE = 0.25  # levels for a unit of the tables, which puts their steps on the scale of the readout's
_FIRST_LEVEL = -0.125  # most segments start dark
_FIRST_SPREAD = 0.3


class TextNetwork:
    """Windows go through the tables to ``levels``, through ``middle`` to ``features``, and through a readout.

    ``middle`` takes the unclipped sums of the tables, (n, levels). It has nothing to learn.
    """

    def __init__(self, window: int, levels: int, features: int, middle: Callable[[Tensor], Tensor], seed: int) -> None:
        self._window = window
        self._middle = middle
        self._random = torch.Generator().manual_seed(seed)
        self._tables = (_FIRST_SPREAD * torch.randn(window * ALPHABET, levels, generator=self._random)).requires_grad_()
        self._readout = torch.zeros(features + 1, ALPHABET, requires_grad=True)  # the last row is the bias

    @property
    def tables(self) -> Array:
        """(window, alphabet, levels), as `TableCode` takes them."""
        tables = _TABLE_SCALE * self._tables.detach().numpy() + np.float32(_FIRST_LEVEL / self._window)
        return np.asarray(tables.reshape(self._window, ALPHABET, -1))

    @property
    def readout(self) -> tuple[Array, Array]:
        """The weights, (features, alphabet), and the bias."""
        values = self._readout.detach().numpy().astype(float)
        return values[:-1], values[-1]

    def train(self, training: Windows, steps: int, progress: Callable[[int], object]) -> None:
        windows = torch.from_numpy(training.windows.astype(np.int64))
        frequencies = training.counts.sum(axis=1, dtype=float)
        chances = frequencies**_DRAW_POWER / np.sum(frequencies**_DRAW_POWER)
        importance = frequencies**_WEIGHT_POWER / np.sum(frequencies**_WEIGHT_POWER)
        targets = torch.tensor(training.counts * (importance / chances / frequencies)[:, None], dtype=torch.float32)
        thresholds = torch.from_numpy(chances.cumsum()[:-1])

        optimiser = Soap([self._tables, self._readout], _WEIGHT_DECAY)
        for step in range(steps):
            drawn = torch.searchsorted(thresholds, torch.rand(_BATCH, dtype=torch.float64, generator=self._random))
            logits = self._logits(windows[drawn], _NOISE)
            loss = -(logits.log_softmax(dim=1) * targets[drawn]).sum() / _BATCH
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step(_PEAK_RATE * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps))
            progress(step + 1)

    @torch.no_grad()
    def logits(self, windows: Array) -> Array:
        """(n, alphabet), without noise."""
        symbols = torch.from_numpy(windows.astype(np.int64))
        return np.concatenate([self._logits(symbols[rows], 0.0).numpy() for rows in blocks(len(windows), _BATCH)])

    def _logits(self, windows: Tensor, noise: float) -> Tensor:
        table_rows = windows + ALPHABET * torch.arange(self._window)
        # As a product with one-hot rows, the backward pass is several times quicker than that of a look-up.
        one_hot = torch.zeros(len(windows), len(self._tables)).scatter_(1, table_rows, 1.0)
        features = self._middle(one_hot @ (_TABLE_SCALE * self._tables) + _FIRST_LEVEL)
        if noise:
            features = features + noise * features.detach().mean() * torch.randn(features.shape, generator=self._random)
        return torch.addmm(self._readout[-1], features, self._readout[:-1])
