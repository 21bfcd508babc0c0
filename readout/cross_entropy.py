"""The logistic loss and its gradient in one pass. BLAS would copy the features twice, for two very thin products."""

import contextlib
import math
from typing import Any

import numba
import numpy as np

from readout.samples import Array


def _cross_entropy(weights: Array, bias: Array, features: Array, counts: Array, totals: Array) -> tuple[float, Array]:
    """The summed loss in nats, and its gradient, (classes, features + 1) with the bias last.

    ``weights`` is (classes, features). Four rows meet two classes at a time, so that each value loaded is used often.
    """
    (n, width), classes, zero = features.shape, len(weights), weights.dtype.type(0)
    odds, slope = np.zeros((4, classes + 1), weights.dtype), np.zeros((classes + 1, width + 1), weights.dtype)
    nats = 0.0
    for first in range(0, n, 4):
        a, b = features[first], features[min(first + 1, n - 1)]
        c, d = features[min(first + 2, n - 1)], features[min(first + 3, n - 1)]
        for k in range(0, classes, 2):
            u, v = weights[k], weights[min(k + 1, classes - 1)]
            au = bu = cu = du = av = bv = cv = dv = zero
            for f in range(width):
                au, bu, cu, du = au + a[f] * u[f], bu + b[f] * u[f], cu + c[f] * u[f], du + d[f] * u[f]
                av, bv, cv, dv = av + a[f] * v[f], bv + b[f] * v[f], cv + c[f] * v[f], dv + d[f] * v[f]
            odds[0, k], odds[1, k], odds[2, k], odds[3, k] = au, bu, cu, du
            odds[0, k + 1], odds[1, k + 1], odds[2, k + 1], odds[3, k + 1] = av, bv, cv, dv
        odds[n - first :] = 0
        for r in range(min(4, n - first)):
            row, top, norm = first + r, odds[r, 0] + bias[0], 0.0
            for k in range(classes):
                odds[r, k] += bias[k]
                top = max(top, odds[r, k])
            for k in range(classes):
                nats -= counts[row, k] * np.float64(odds[r, k] - top)
                odds[r, k] = math.exp(max(odds[r, k] - top, np.float32(-40)))  # subnormal numbers are slow
                norm += odds[r, k]
            nats += totals[row] * math.log(norm)
            for k in range(classes):
                odds[r, k] = odds[r, k] * (totals[row] / norm) - counts[row, k]
                slope[k, width] += odds[r, k]
        for k in range(0, classes, 2):
            u, v = slope[k], slope[k + 1]
            au, bu, cu, du = odds[0, k], odds[1, k], odds[2, k], odds[3, k]
            av, bv, cv, dv = odds[0, k + 1], odds[1, k + 1], odds[2, k + 1], odds[3, k + 1]
            for f in range(width):
                af, bf, cf, df = a[f], b[f], c[f], d[f]
                u[f] += au * af + bu * bf + cu * cf + du * df
                v[f] += av * af + bv * bf + cv * cf + dv * df
    return nats, slope[:classes]


cross_entropy: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(_cross_entropy)
with contextlib.suppress(RuntimeError):  # no folder at all can be written
    cross_entropy.enable_caching()
