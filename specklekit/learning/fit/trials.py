"""Quick trials on ideal optics and a sample of the training rows, by which a fit chooses what was left open.

No frame of a bench is spent on them. Each row is scored by a ridge fit to all the others.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, get_args

import numpy as np

from optics.backend import Backend
from optics.layers.encoding import Centred, Cuts, Encoding, Panel, ValueCode, ValueEncoding
from optics.layers.stack import Stack
from optics.rows import Array, Rows, spread
from readout.ridge import left_out_scores

IDEAL_FEATURES = 2048
MOST_CLASSES = 32  # whole numbers with more distinct values than this are taken for quantities

# The reference beam's field, over the rms field of the data. With E for that of a row, |reference + E| is a power
# series in E / reference: a strong beam gives nearly linear features, and a weak one sharp bends. So it plays the
# part of an RBF kernel's width.
_REFERENCES = 0.5, 0.7, 1.0, 1.5, 3.0, 6.0, 20.0
USUAL_REFERENCE = 1.5  # E then cancels the beam on a tenth of the pixels, and the other nine tenths stay smooth

_TRIAL_ROWS = 1000  # a trial takes about 0.1 s
_LEAST_TRIAL_ROWS = 10
_LEAST_GAIN = 1e-5  # of the targets' variance, for which a weaker reference is taken
_LEAST_IMAGE_COLUMNS = 16
_ONE_SCALE = 0.5  # columns share a scale if most of them span this share of the range of all


class Trial(NamedTuple):
    """Rows, and their targets as columns of numbers."""

    rows: Array
    targets: Array
    seed: int

    @classmethod
    def of(cls, rows: Rows, targets: Any, seed: int) -> Self | None:
        """None if the targets are not there, or can tell nothing."""
        values = np.asarray(targets)
        if values.shape[:1] != rows.shape[:1] or len(values) < _LEAST_TRIAL_ROWS:
            return None
        columns = as_columns(spread(values, _TRIAL_ROWS))
        if not np.isfinite(columns).all() or not columns.any():
            return None
        return cls(spread(rows, _TRIAL_ROWS), columns, seed)

    def features(self, code: Encoding, reference: float = 0.0) -> Array:
        stack = Stack.ideal(code, self.rows, IDEAL_FEATURES, seed=self.seed, root=True, reference=reference)
        return stack.transform(self.rows)

    def error(self, code: Encoding, reference: float = 0.0) -> float:
        """The share of the targets' variance that is left unexplained."""
        scores = left_out_scores(self.features(code, reference), self.targets)
        return float(np.square(scores - self.targets).sum() / np.square(self.targets).sum())

    def best_features(self) -> Array:
        """Those of a fit with no options."""
        code = Centred.fit(self.rows)
        return self.features(code, choose_reference(code, self))


def as_columns(targets: Array) -> Array:
    """(n, columns) with mean zero: a column for each class, or else the values in units of their deviation."""
    if targets.dtype.kind not in "buif":
        targets = targets.astype(str)
    flat = targets.reshape(len(targets), -1)
    distinct = np.unique(flat)
    if flat.dtype.kind == "U" or (flat.shape[1] == 1 and len(distinct) <= MOST_CLASSES and are_whole(distinct)):
        is_class = flat[:, :1] == distinct
        return np.asarray(is_class - is_class.mean(axis=0))
    with np.errstate(invalid="ignore"):
        deviations = flat - flat.mean(axis=0, dtype=float)
        return np.asarray(deviations / np.where(deviations.any(axis=0), deviations.std(axis=0), 1))


def are_whole(values: Array) -> bool:
    as_floats = values.astype(float)
    return bool((np.abs(as_floats) < 2**53).all() and (as_floats == np.rint(as_floats)).all())


def choose_reference(code: Centred, trial: Trial | None) -> float:
    """Walk from the usual beam to stronger ones, or else to weaker ones, while the trial gains."""
    if trial is None:
        return USUAL_REFERENCE

    @functools.cache
    def error(step: int) -> float:
        return trial.error(code, _REFERENCES[step]) if 0 <= step < len(_REFERENCES) else math.inf

    step = _REFERENCES.index(USUAL_REFERENCE)
    # A tie goes to the stronger beam, whose smoother features hold better beyond the training rows.
    while error(step + 1) < error(step) + _LEAST_GAIN:
        step += 1
    while error(step - 1) < error(step) - _LEAST_GAIN:
        step -= 1
    return _REFERENCES[step]


def choose_value_code(
    sample: Array, slm: Panel | Backend, kind: ValueEncoding | None, trial: Trial | None
) -> ValueCode:
    """For grey images on segments that are lit or dark, one threshold for all pixels is often the better."""
    by_column = ValueCode.fit(sample, slm, kind)
    if not may_share_cuts(by_column, sample):
        return by_column
    if trial is None:
        return ValueCode.fit(sample, slm, kind, cuts="mean")
    codes = _distinct((ValueCode.fit(sample, slm, kind, cuts=cuts) for cuts in get_args(Cuts)), trial.rows)
    return codes[0] if len(codes) == 1 else min(codes, key=trial.error)


def may_share_cuts(code: ValueCode, sample: Array) -> bool:
    """Whether the code has thresholds, and the columns seem to be on one scale, as an image's pixels are."""
    if code.kind not in ("threshold", "thermometer"):
        return False
    spans = sample.max(axis=0).astype(float) - sample.min(axis=0)
    whole_span = float(sample.max()) - float(sample.min())
    return len(spans) >= _LEAST_IMAGE_COLUMNS and float(np.median(spans)) > _ONE_SCALE * whole_span


def _distinct(codes: Iterable[ValueCode], rows: Array) -> list[ValueCode]:
    """The first of each group of codes that show these rows alike, as all do if the rows are binary."""
    by_patterns: dict[bytes, ValueCode] = {}
    for code in codes:
        by_patterns.setdefault(code(rows).tobytes(), code)
    return list(by_patterns.values())
