"""Reservoirs without light, to measure the optical ones against: a tanh echo-state network, and a max-plus one.

In both, unit i listens to the units i + s (mod N) for a few random shifts s, each link with its own random weight.
That is a sparse random matrix on cyclic diagonals, so a step reads memory in order and vectorises.
"""

import math

import numpy as np
from numpy import float32 as f32

from optics.kernels.compiled import inline, kernel
from optics.reservoirs.reservoir import MAX_WEIGHTS, Reservoir, checked_leak, weighted
from optics.rows import Array, Floats

_MOST_MEMORY = 1000
_LEAST_COST = 1.001  # over the memory. Above 1 by more than float32 rounds away, so that the oldest symbol is lost
_POWER_STEPS = 1000  # to forget the first vector, and as many again to average over: the radius is then good to 0.3 %
_FLAT_TANH = 9  # from here on, tanh is 1 in float32
_DOUBLINGS = 3


class EchoStateNetwork(Reservoir):
    """A sparse recurrent network: x' = (1 - leak) x + leak tanh(W x + W_in u + b).

    Parameters
    ----------
    units, inputs
        The lengths of x and u.
    spectral_radius
        Of W. Below 1, old inputs fade.
    input_scale, bias_scale
        W_in and b are uniform within ± these.
    leak
        The share of the state that each step replaces: above 0, and at most 1.
    fan_in
        The Gaussian links into each unit.
    seed
        Draws all the weights.

    Attributes
    ----------
    input_weights, bias
        W_in as (inputs, units), and b as (units,).

    Examples
    --------
    >>> import specklekit as sk
    >>> sk.EchoStateNetwork(100).run([0.5, -1.0, 0.2]).shape
    (3, 100)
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
        super().__init__(units, inputs, scales | {"leak": leak, "fan_in": fan_in, "seed": seed})
        self._leak = f32(checked_leak(leak))
        generator = np.random.default_rng(seed)
        self._shifts = _draw_shifts(generator, units, fan_in)
        self._links = generator.standard_normal((len(self._shifts), units), f32)
        self._links *= spectral_radius / _spectral_radius(self._links, self._shifts)
        self.input_weights = input_scale * generator.uniform(-1, 1, (inputs, units)).astype(f32)
        self.bias = bias_scale * generator.uniform(-1, 1, units).astype(f32)

    @property
    def matrix(self) -> Floats:
        """W, as a dense (units, units) array."""
        listeners = np.arange(self.units)
        sources = (listeners + self._shifts[:, None]) % self.units
        matrix = np.zeros((self.units, self.units), f32)
        matrix[listeners, sources] = self._links
        return matrix

    def _run(self, series: Array) -> Floats:
        states = weighted(series, self.input_weights)
        _run_tanh(self._links, self._shifts, self.bias, self._leak, self.state, states)
        return states


class MaxPlusReservoir(Reservoir):
    """x_i' = max(W_in[symbol, i], max_j (x_j - cost_ij)): exactly a function of the last ``memory`` symbols.

    W_in lies in [0, 1], and each cost exceeds 1 / memory. So what entered ``memory`` steps ago is below zero,
    and loses. W_in leans towards 0 and the costs towards their least, which lets the oldest symbol win in places.

    Parameters
    ----------
    units
        The length of x.
    inputs
        The size of the alphabet. `run` takes (steps,) symbols.
    memory
        From 1 to 1000 symbols.
    fan_in
        The links into each unit.
    seed
        Draws W_in and the costs.

    Attributes
    ----------
    input_weights
        W_in, as (inputs, units).
    """

    def __init__(self, units: int = 1000, inputs: int = 27, *, memory: int = 7, fan_in: int = 2, seed: int = 0) -> None:
        if not 1 <= memory <= _MOST_MEMORY:
            raise ValueError(f"memory must be from 1 to {_MOST_MEMORY}, not {memory}")
        super().__init__(units, inputs, {"memory": memory, "fan_in": fan_in, "seed": seed})
        generator = np.random.default_rng(seed)
        self._shifts = _draw_shifts(generator, units, fan_in)
        surcharges = generator.random((len(self._shifts), units)) ** 3
        self._costs = ((_LEAST_COST + surcharges) / memory).astype(f32)
        self.input_weights = generator.random((inputs, units), f32) ** 2

    def _run(self, series: Array) -> Floats:
        if series.ndim != 1:
            raise ValueError("a max-plus reservoir takes symbols: whole numbers of shape (steps,)")
        states = weighted(series, self.input_weights)
        _run_max_plus(self._costs, self._shifts, self.state, states)
        return states


def _draw_shifts(generator: np.random.Generator, units: int, fan_in: int) -> Array:
    most = MAX_WEIGHTS // units
    if not 1 <= fan_in <= most:
        raise ValueError(f"fan_in must be from 1 to {most:,}, not {fan_in}")
    return np.sort(generator.choice(units, min(fan_in, units), replace=False))


@inline
def _tanh(x: f32) -> f32:
    """A Padé fraction at x / 8, doubled three times. Good to 1e-6, and unlike the C library's it vectorises."""
    bounded = min(max(x, f32(-_FLAT_TANH)), f32(_FLAT_TANH))
    y = bounded * f32(1 / 2**_DOUBLINGS)
    square = y * y
    numerator = y * (f32(1) + square * (f32(1 / 9) + square * f32(1 / 945)))
    denominator = f32(1) + square * (f32(4 / 9) + square * f32(1 / 63))
    for _ in range(_DOUBLINGS):  # tanh 2y = 2 tanh y / (1 + tanh² y)
        doubled = f32(2) * numerator * denominator
        denominator = numerator * numerator + denominator * denominator
        numerator = doubled
    return numerator / denominator


@kernel
def _write_twice(state: Floats, ring: Floats) -> None:
    """Two copies end to end, so that every cyclic shift of the state is a plain slice of the ``ring``."""
    for half in (ring[: len(state)], ring[len(state) :]):
        for i in range(len(state)):
            half[i] = state[i]


@kernel
def _add_links(links: Floats, shifts: Array, ring: Floats, total: Floats) -> None:
    """total += W x, for the x in the ``ring``."""
    for diagonal in range(len(shifts)):
        weights = links[diagonal]
        sources = ring[shifts[diagonal] :]
        for i in range(len(total)):
            total[i] += weights[i] * sources[i]


@kernel
def _spectral_radius(links: Floats, shifts: Array) -> float:
    """The rate at which the powers of W stretch a vector."""
    units = links.shape[1]
    state = np.ones(units, f32)
    ring = np.empty(2 * units, f32)
    log_stretch = 0.0
    for step in range(2 * _POWER_STEPS):
        _write_twice(state, ring)
        state[:] = 0
        _add_links(links, shifts, ring, state)
        length = np.sqrt(np.sum(state * state))
        state /= length
        if step >= _POWER_STEPS:
            log_stretch += math.log(length)
    return math.exp(log_stretch / _POWER_STEPS)


@kernel
def _run_tanh(links: Floats, shifts: Array, bias: Floats, leak: f32, state: Floats, rows: Floats) -> None:
    """Each row comes in as a step's input, and leaves as its state."""
    ring = np.empty(2 * len(state), f32)
    for step in range(len(rows)):
        row = rows[step]
        _write_twice(state, ring)
        _add_links(links, shifts, ring, row)
        for i in range(len(state)):
            updated = state[i] + leak * (_tanh(row[i] + bias[i]) - state[i])
            row[i] = updated
            state[i] = updated


@kernel
def _run_max_plus(costs: Floats, shifts: Array, state: Floats, rows: Floats) -> None:
    """Each row comes in as a step's input, and leaves as its state."""
    ring = np.empty(2 * len(state), f32)
    _write_twice(state, ring)
    for step in range(len(rows)):
        row = rows[step]
        for diagonal in range(len(shifts)):
            cost = costs[diagonal]
            sources = ring[shifts[diagonal] :]
            for i in range(len(row)):
                row[i] = max(row[i], sources[i] - cost[i])
        _write_twice(row, ring)
    state[:] = ring[: len(state)]
