"""The logistic loss and its gradient in one pass. BLAS would copy the features twice, for two very thin products.

Four rows meet two classes at a time, so that each value that is loaded is used often. Within a tile the rows are
``a`` to ``d`` and the classes ``u`` and ``v``.
"""

import math

import numpy as np

from optics.kernels.compiled import in_parallel, inline, summing_kernel
from readout.samples import Array

_TILE_ROWS = 4
_LEAST_LOGIT = -40  # below the top one: smaller odds would be subnormal in later products, and those are slow
_NS_PER_PRODUCT = 0.08  # one feature of one row, for one class, there and back


def cross_entropy(weights: Array, bias: Array, features: Array, counts: Array, totals: Array) -> tuple[float, Array]:
    """The summed loss in nats, and its gradient, (classes, features + 1) with the bias last.

    ``weights`` is (classes, features), ``counts`` is (rows, classes), and ``totals`` is the sum of each of its rows.
    """
    parts: dict[int, tuple[float, Array]] = {}

    def work(start: int, stop: int) -> None:
        parts[start] = _of_rows(weights, bias, features[start:stop], counts[start:stop], totals[start:stop])

    in_parallel(work, len(features), _NS_PER_PRODUCT * features.size * len(weights))
    nats, slope = parts.pop(0)
    for start in sorted(parts):  # so that the rounding does not depend on who finished first
        more_nats, more_slope = parts[start]
        nats += more_nats
        slope += more_slope
    return nats, slope


@inline
def _to_errors(odds: Array, bias: Array, counts: Array, total: float) -> float:
    """Turn one row's products into its expected less its observed counts, and return its loss."""
    classes = len(bias)
    top = odds[0] + bias[0]
    for k in range(classes):
        odds[k] += bias[k]
        top = max(top, odds[k])
    nats = 0.0
    norm = 0.0
    for k in range(classes):
        nats -= counts[k] * np.float64(odds[k] - top)
        odds[k] = math.exp(max(odds[k] - top, np.float32(_LEAST_LOGIT)))
        norm += odds[k]
    for k in range(classes):
        odds[k] = odds[k] * (total / norm) - counts[k]
    return nats + total * math.log(norm)


@summing_kernel
def _products(a: Array, b: Array, c: Array, d: Array, weights: Array, out: Array) -> None:
    """out[row, class] = row · weights[class]. An odd number of classes fills one spare column."""
    classes = len(weights)
    for k in range(0, classes, 2):
        u = weights[k]
        v = weights[min(k + 1, classes - 1)]
        au = bu = cu = du = av = bv = cv = dv = weights.dtype.type(0)
        for f in range(len(u)):
            au += a[f] * u[f]
            bu += b[f] * u[f]
            cu += c[f] * u[f]
            du += d[f] * u[f]
            av += a[f] * v[f]
            bv += b[f] * v[f]
            cv += c[f] * v[f]
            dv += d[f] * v[f]
        out[0, k], out[1, k], out[2, k], out[3, k] = au, bu, cu, du
        out[0, k + 1], out[1, k + 1], out[2, k + 1], out[3, k + 1] = av, bv, cv, dv


@summing_kernel
def _add_slopes(a: Array, b: Array, c: Array, d: Array, errors: Array, slope: Array) -> None:
    """slope[class] += errors[row, class] · row, with the bias last. Both have room for a spare class."""
    for k in range(0, len(slope) - 1, 2):
        u = slope[k]
        v = slope[k + 1]
        au, bu, cu, du = errors[0, k], errors[1, k], errors[2, k], errors[3, k]
        av, bv, cv, dv = errors[0, k + 1], errors[1, k + 1], errors[2, k + 1], errors[3, k + 1]
        for f in range(len(a)):
            af, bf, cf, df = a[f], b[f], c[f], d[f]
            u[f] += au * af + bu * bf + cu * cf + du * df
            v[f] += av * af + bv * bf + cv * cf + dv * df
        u[-1] += au + bu + cu + du
        v[-1] += av + bv + cv + dv


@summing_kernel
def _of_rows(weights: Array, bias: Array, features: Array, counts: Array, totals: Array) -> tuple[float, Array]:
    rows, width = features.shape
    classes = len(weights)
    tile = np.zeros((_TILE_ROWS, classes + 1), weights.dtype)
    slope = np.zeros((classes + 1, width + 1), weights.dtype)
    nats = 0.0
    for first in range(0, rows, _TILE_ROWS):
        a = features[first]
        b = features[min(first + 1, rows - 1)]
        c = features[min(first + 2, rows - 1)]
        d = features[min(first + 3, rows - 1)]
        _products(a, b, c, d, weights, tile)
        tile[rows - first :] = 0  # past the end, the last row stands in and must not count
        for row in range(first, min(first + _TILE_ROWS, rows)):
            nats += _to_errors(tile[row - first], bias, counts[row], totals[row])
        _add_slopes(a, b, c, d, tile, slope)
    return nats, slope[:classes]
