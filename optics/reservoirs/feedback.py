"""The sine feedback rule: a bit that holds its state, and a bank of units that carries traces of a sequence."""

import math

import numpy as np

from optics.kernels.compiled import kernel
from optics.reservoirs.reservoir import Reservoir, weighted
from optics.rows import Array, Floats

READ_AT = 0.3


class SineBit:
    """w' = sin(beta w + phase), from w = 0. Each update adds a phase that is uniform within ±``noise``."""

    def __init__(self, beta: float = 1.2, noise: float = 0.0, seed: int = 0) -> None:
        if not (math.isfinite(beta) and 0 <= noise < math.inf):
            raise ValueError(f"beta must be finite and noise 0 or more, not {beta} and {noise}")
        self.beta, self.noise, self._generator = beta, noise, np.random.default_rng(seed)
        self.trace = [0.0]
        """The state after each event."""

    @property
    def state(self) -> float:
        return self.trace[-1]

    def read(self) -> int | None:
        """1 from 0.3 up, 0 from -0.3 down, and None in the undecided band between."""
        return int(self.state > 0) if abs(self.state) >= READ_AT else None

    def write(self, bit: int) -> None:
        """One update with a phase pulse of ±π/2."""
        self._update(math.pi / 2 if bit else -math.pi / 2)

    def hold(self, steps: int = 50) -> None:
        for _ in range(steps):
            self._update(0.0)

    def kick(self, amount: float) -> None:
        """Add to the state directly, within [-1, 1]."""
        self.trace.append(min(1.0, max(-1.0, self.state + amount)))

    def _update(self, phase: float) -> None:
        self.trace.append(math.sin(self.beta * self.state + phase + self.noise * self._generator.uniform(-1, 1)))


class Bank(Reservoir):
    """Units that do not interact: w' = sin(c + beta w + gamma m u), with c and m uniform within ±1.

    A ``linear`` bank drops the sine, and spreads the units' decays evenly from -beta to beta.
    """

    def __init__(
        self, units: int = 32, *, beta: float = 0.9, gamma: float = 0.5, linear: bool = False, seed: int = 0
    ) -> None:
        super().__init__(units, 1, beta=beta, gamma=gamma, linear=linear, seed=seed)
        if linear and abs(beta) >= 1:
            raise ValueError(f"a linear bank is only stable for |beta| below 1, not {beta}")
        self.biases, self.weights = np.random.default_rng(seed).uniform(-1, 1, (2, units))
        self.decays = beta * (np.linspace(-1, 1, units) if linear else np.ones(units))
        self.state, self._gamma, self._linear = self.state.astype(float), gamma, linear

    def _run(self, series: Array) -> Floats:
        states = weighted(series, self._gamma * self.weights[None]) + self.biases
        _run_bank(self.decays, self._linear, self.state, states)
        return np.asarray(states)


class DelayBuffer(Reservoir):
    """Ordinary storage: unit d holds the input of d steps ago."""

    def __init__(self, units: int = 32) -> None:
        super().__init__(units, 1)

    def _run(self, series: Array) -> Floats:
        history = np.concatenate([self.state[::-1], series[:, 0]])
        states = np.lib.stride_tricks.sliding_window_view(history, self.units)[:, ::-1].copy()
        self.state = states[-1].copy()
        return states[1:]


@kernel
def _run_bank(decays: Array, linear: bool, state: Array, rows: Array) -> None:
    for step in range(len(rows)):
        for j in range(len(state)):
            phase = rows[step, j] + decays[j] * state[j]
            rows[step, j] = state[j] = phase if linear else math.sin(phase)
