"""Reservoirs without light, to measure the optical ones against: a tanh echo-state network, and a max-plus one.

In both, unit i listens to the units i + s (mod N) for a few random shifts s, each link with its own random weight.
That is a sparse random matrix on cyclic diagonals, so a step reads memory in order and vectorises.
"""

import math

import numpy as np
from numpy import float32 as f32

from optics.kernels.compiled import inline, kernel
from optics.reservoirs.reservoir import Reservoir, weighted
from optics.rows import Array, Floats


class EchoStateNetwork(Reservoir):
    """x' = (1 - leak) x + leak tanh(W x + W_in u + b).

    W has ``fan_in`` Gaussian links a unit. W_in is uniform within ±``input_scale``, and b within ±``bias_scale``.
    """

    def __init__(
        self,
        units: int = 1000,
        inputs: int = 1,
        *,
        spectral_radius: float = 0.9,
        input_scale: float = 1.0,
        bias_scale: float = 0.2,
        leak: float = 1.0,
        fan_in: int = 10,
        seed: int = 0,
    ) -> None:
        scales = {"spectral_radius": spectral_radius, "input_scale": input_scale, "bias_scale": bias_scale}
        super().__init__(units, inputs, **scales, leak=leak, fan_in=fan_in, seed=seed)
        generator, self._leak = np.random.default_rng(seed), f32(leak)
        self._shifts = _shifts(generator, units, fan_in)
        self._links = generator.standard_normal((len(self._shifts), units), f32)
        self._links *= spectral_radius / _growth(self._links, self._shifts)
        self.input_weights = input_scale * generator.uniform(-1, 1, (inputs, units)).astype(f32)
        self.bias = bias_scale * generator.uniform(-1, 1, units).astype(f32)

    @property
    def matrix(self) -> Floats:
        """W, dense."""
        matrix, units = np.zeros((self.units, self.units), f32), np.arange(self.units)
        matrix[units, (units + self._shifts[:, None]) % self.units] = self._links
        return matrix

    def _run(self, series: Array) -> Floats:
        states = weighted(series, self.input_weights)
        _run_tanh(self._links, self._shifts, self.bias, self._leak, self.state, states)
        return states


class MaxPlusReservoir(Reservoir):
    """x_i' = max(W_in[symbol, i], max_j (x_j - cost_ij)): exactly a function of the last ``memory`` symbols.

    W_in lies in [0, 1], and each cost exceeds 1 / memory. So what entered ``memory`` steps ago is below zero,
    and loses. W_in leans towards 0 and the costs towards their least, which lets the oldest symbol win in places.
    """

    def __init__(self, units: int = 1000, inputs: int = 27, *, memory: int = 7, fan_in: int = 2, seed: int = 0) -> None:
        if not 1 <= memory <= 1000:
            raise ValueError(f"memory must be from 1 to 1000, not {memory}")
        super().__init__(units, inputs, memory=memory, fan_in=fan_in, seed=seed)
        generator = np.random.default_rng(seed)
        self._shifts = _shifts(generator, units, fan_in)
        self._costs = ((1.001 + generator.random((len(self._shifts), units)) ** 3) / memory).astype(f32)
        self.input_weights = generator.random((inputs, units), f32) ** 2

    def _run(self, series: Array) -> Floats:
        if series.ndim != 1:
            raise ValueError("a max-plus reservoir takes symbols: whole numbers of shape (steps,)")
        states = weighted(series, self.input_weights)
        _run_max_plus(self._costs, self._shifts, self.state, states)
        return states


def _shifts(generator: np.random.Generator, units: int, fan_in: int) -> Array:
    if not 1 <= fan_in <= 2**29 // units:
        raise ValueError(f"fan_in must be from 1 to {2**29 // units:,}, not {fan_in}")
    return np.sort(generator.choice(units, min(fan_in, units), replace=False))


@inline
def _tanh(x: f32) -> f32:
    """A Padé fraction at x / 8, doubled three times. Good to 1e-6, and unlike the C library's it vectorises."""
    y = min(max(x, f32(-9)), f32(9)) * f32(1 / 8)
    s = y * y
    p, q = y * (f32(1) + s * (f32(1 / 9) + s * f32(1 / 945))), f32(1) + s * (f32(4 / 9) + s * f32(1 / 63))
    for _ in range(3):
        p, q = f32(2) * p * q, p * p + q * q
    return p / q


@kernel
def _twice(state: Floats, ring: Floats) -> None:
    for half in (ring[: len(state)], ring[len(state) :]):
        for i in range(len(state)):
            half[i] = state[i]


@kernel
def _add_links(links: Floats, shifts: Array, ring: Floats, total: Floats) -> None:
    for k in range(len(shifts)):
        weights, source = links[k], ring[shifts[k] :]
        for i in range(len(total)):
            total[i] += weights[i] * source[i]


@kernel
def _growth(links: Floats, shifts: Array) -> float:
    """The spectral radius, as the rate at which the powers of W stretch a vector."""
    state, ring, nats = np.ones(links.shape[1], f32), np.empty(2 * links.shape[1], f32), 0.0
    for step in range(2000):
        _twice(state, ring)
        state[:] = 0
        _add_links(links, shifts, ring, state)
        length = np.sqrt(np.sum(state * state))
        state /= length
        nats += math.log(length) if step >= 1000 else 0.0
    return math.exp(nats / 1000)


@kernel
def _run_tanh(links: Floats, shifts: Array, bias: Floats, leak: f32, state: Floats, rows: Floats) -> None:
    """Each row comes in as a step's input, and leaves as its state."""
    ring = np.empty(2 * len(state), f32)
    for step in range(len(rows)):
        row = rows[step]
        _twice(state, ring)
        _add_links(links, shifts, ring, row)
        for i in range(len(state)):
            row[i] = state[i] = state[i] + leak * (_tanh(row[i] + bias[i]) - state[i])


@kernel
def _run_max_plus(costs: Floats, shifts: Array, state: Floats, rows: Floats) -> None:
    ring = np.empty(2 * len(state), f32)
    _twice(state, ring)
    for step in range(len(rows)):
        row = rows[step]
        for k in range(len(shifts)):
            cost, source = costs[k], ring[shifts[k] :]
            for i in range(len(row)):
                row[i] = max(row[i], source[i] - cost[i])
        _twice(row, ring)
    state[:] = ring[: len(state)]
