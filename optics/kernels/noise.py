"""Photon and read noise from counter-based random numbers.

Each draw is a hash of (key, frame, pixel), so no state is carried and any frame can be computed alone.
The logarithm and the sine are spelled out as series because calls to the C library would not vectorise.
"""

import enum
import math
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64
from numpy.typing import NDArray

from optics.kernels.compiled import inline, kernel

EXACT_BELOW_E = 16.0
"""Dimmer pixels invert the Poisson law term by term. Brighter ones use its asymptotic quantile."""

_SPAN = 512  # pixels at a time, so that every scratch array stays in the first-level cache
_GOLDEN = u64(0x9E3779B97F4A7C15)
_BLINDING_E = f32(1e30)  # keeps overflowing light finite


class Draw(enum.Enum):
    """What a frame's own normal numbers are for. The value is where they start, clear of any number of segments."""

    FLICKER = 0
    PHASE_ERROR = 1
    ZERO_ORDER = 2**40
    BANDS = 2**40 + 1
    BLINKING = 2**40 + 2


@inline
def _bits(key: u64, counter: int) -> u64:
    """Output number ``counter`` of the SplitMix64 generator seeded with ``key``."""
    z = key + u64(counter + 1) * _GOLDEN
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


@inline
def _log(x: f32) -> f32:
    word = f32(x).view(np.int32)
    exponent = np.int32(word - 0x3F3504F3) >> 23  # leaves a mantissa in [1/√2, √2)
    mantissa = np.int32(word - (exponent << 23)).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    q = s * s
    return f32(exponent) * f32(math.log(2)) + s * (f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * f32(2 / 7))))


@inline
def _sin(x: f32) -> f32:
    """Good to float32 rounding for |x| ≤ π/2."""
    q = x * x
    tail = f32(-1 / 5040) + q * (f32(1 / 362880) + q * f32(-1 / 39916800))
    return x * (f32(1) + q * (f32(-1 / 6) + q * (f32(1 / 120) + q * tail)))


@inline
def _two_normals(first: np.int32, second: np.int32) -> tuple[f32, f32]:
    """Box-Muller on two random words: 31 bits of radius (out to 6.6 sigma), a sign, and a half turn."""
    uniform = (f32(np.int32(first & 0x7FFFFFFF)) + f32(0.5)) * f32(2.0**-31)
    radius = np.sqrt(f32(-2) * _log(uniform))
    angle = f32(second) * f32(math.pi * 2.0**-32)
    return radius * _sin(angle), (-radius if first < 0 else radius) * _sin(f32(math.pi / 2) - abs(angle))


@inline
def poisson_quantile(mean: f32, normal: f32) -> f32:
    """The continuous Poisson quantile at a normal deviate, to order 1 / mean. Its floor is the count."""
    root = np.sqrt(mean)
    q = normal * normal
    inverse = f32(1) / root
    second = f32(-8 / 405) + q * (f32(7 / 810) + q * f32(1 / 270))
    first = normal * (f32(-1 / 36) + q * f32(-1 / 72)) + inverse * second
    return f32(mean + (root * normal + (f32(1 / 3) + q * f32(1 / 6) + inverse * first)))


@kernel
def _invert_poisson(mean: NDArray[np.float64], left: NDArray[np.float64], count: NDArray[np.float64]) -> None:
    """Subtract Poisson terms from the uniform numbers in ``left``, all in step, and count until each is spent."""
    term = np.empty(len(mean))
    for i in range(len(mean)):
        x = mean[i] * (-1 / 64)  # exp(-mean) is the Taylor series of exp(x), squared six times
        series = 1.0
        for order in range(10, 0, -1):
            series = 1.0 + series * x * (1 / order)
        for _ in range(6):
            series *= series
        term[i] = series
        count[i] = 0.0
    for k in range(1, 64):
        unspent = 0
        step = 1 / k
        for i in range(len(mean)):
            left[i] -= term[i]
            term[i] *= mean[i] * step
            count[i] += 1.0 if left[i] > 0 else 0.0
            unspent += left[i] > 0
        if not unspent:
            return


@kernel
def _frame_normals(key: u64, first: int, first_column: int, out: NDArray[f32]) -> None:
    for row in range(len(out)):
        frame_key = _bits(~key, first + row)
        for column in range(out.shape[1]):
            bits = _bits(frame_key, first_column + column)
            out[row, column] = _two_normals(np.int32(bits), np.int32(bits >> u64(32)))[0]


def normals_for(draw: Draw, key: u64, first: int, frames: int, columns: int = 1) -> NDArray[f32]:
    """A row of standard normal numbers for each frame from ``first`` on, independent of its pixels' noise."""
    normals = np.empty((frames, columns), f32)
    _frame_normals(key, first, draw.value, normals)
    return normals


@inline
def _redraw_dim_pixels(
    frame_key: u64, left: int, mean: NDArray[f32], charge: NDArray[f32], dim: NDArray[np.uint32], scratch: NDArray[Any]
) -> None:
    """Give the exact law to those pixels of a span for which the asymptotic quantile is not good enough."""
    found = 0
    for p in range(len(mean)):
        dim[u64(found)] = p
        found += mean[p] < EXACT_BELOW_E
    for i in range(found):
        forty_bits = np.int64(_bits(~frame_key, left + dim[i]) >> u64(24))
        scratch[0, i] = mean[dim[i]]
        scratch[1, i] = (forty_bits + 0.5) * 2.0**-40
    _invert_poisson(scratch[0, :found], scratch[1, :found], scratch[2, :found])
    for i in range(found):
        charge[dim[i]] = scratch[2, i]


@kernel
def digitise(
    start: int,
    stop: int,
    intensity: NDArray[f32],
    response_e: NDArray[f32],
    dark_e: NDArray[f32],
    electronics: tuple[f32, f32, f32, f32],
    key: u64,
    first: int,
    analogue: bool,
    out: NDArray[Any],
) -> None:
    """Turn rows of ``intensity`` into counts. Each pixel gets ``response_e`` at unit intensity, plus ``dark_e``.

    With ``analogue`` the counts are neither rounded nor clipped. Each step is a loop of its own, so that it vectorises.
    """
    read_noise_e, gain, black, top = electronics
    words = np.empty((2, _SPAN), np.int32)
    mean = np.empty(_SPAN, f32)
    charge = np.empty(_SPAN, f32)
    read = np.empty(_SPAN, f32)
    dim = np.empty(_SPAN, np.uint32)
    scratch = np.empty((3, _SPAN))
    for row in range(start, stop):
        frame_key = _bits(key, first + row)
        for left in range(0, out.shape[1], _SPAN):
            counts = out[row, left : left + _SPAN]
            light = intensity[row, left:]
            response = response_e[left:]
            dark = dark_e[left:]
            for p in range(len(counts)):
                bits = _bits(frame_key, left + p)
                words[0, p] = np.int32(bits)
                words[1, p] = np.int32(bits >> u64(32))
                mean[p] = min(light[p] * response[p] + dark[p], _BLINDING_E)
            for p in range(len(counts)):
                shot, read[p] = _two_normals(words[0, p], words[1, p])
                charge[p] = max(np.floor(poisson_quantile(mean[p], shot)), f32(0))
            _redraw_dim_pixels(frame_key, left, mean[: len(counts)], charge, dim, scratch)
            if analogue:
                for p in range(len(counts)):
                    counts[p] = (charge[p] + read_noise_e * read[p]) * gain + black
                continue
            for p in range(len(counts)):
                level = (charge[p] + read_noise_e * read[p]) * gain + black
                counts[p] = np.int32(np.rint(min(max(level, f32(0)), top)))
