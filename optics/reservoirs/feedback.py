"""The sine feedback rule: a bit that holds its state, and a bank of units that carries traces of a sequence."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from optics.kernels.compiled import kernel
from optics.reservoirs.reservoir import Reservoir, weighted
from optics.rows import Array, Floats

READ_AT = 0.3
"""A bit whose state is nearer to zero than this is undecided. At beta 1.2 it rests at ±0.86."""

_WRITING_PHASE_RAD = math.pi / 2  # takes the sine to its crest, whatever the sign of the state


class SineBit:
    """One unit that holds a bit: w' = sin(beta w + phase), from w = 0.

    Parameters
    ----------
    beta
        The gain of the feedback. Above 1 there are two stable states, and below 1 the state fades to zero.
    noise
        Each update adds a phase that is uniform within ± this many radians.
    seed
        Draws that noise.

    Attributes
    ----------
    trace
        The first state, and the state after each event.

    Examples
    --------
    >>> import specklekit as sk
    >>> bit = sk.SineBit(beta=1.2)
    >>> bit.write(1)
    >>> bit.hold(50)
    >>> bit.read(), round(bit.state, 4)
    (1, 0.8556)
    """

    def __init__(self, beta: float = 1.2, noise: float = 0.0, seed: int = 0) -> None:
        if not (math.isfinite(beta) and 0 <= noise < math.inf):
            raise ValueError(f"beta must be finite and noise 0 or more, not {beta} and {noise}")
        self.beta = beta
        self.noise = noise
        self.trace = [0.0]
        self._generator = np.random.default_rng(seed)

    @property
    def state(self) -> float:
        """w, from -1 to 1."""
        return self.trace[-1]

    def read(self) -> int | None:
        """1 from 0.3 up, 0 from -0.3 down, and None in the undecided band between."""
        if abs(self.state) < READ_AT:
            return None
        return int(self.state > 0)

    def write(self, bit: int) -> None:
        """One update with a phase pulse of ±π/2."""
        self._update(_WRITING_PHASE_RAD if bit else -_WRITING_PHASE_RAD)

    def hold(self, steps: int = 50) -> None:
        """So many updates with no pulse."""
        for _ in range(steps):
            self._update(0.0)

    def kick(self, amount: float) -> None:
        """Add to the state directly, within [-1, 1]."""
        kicked = self.state + amount
        self.trace.append(min(1.0, max(-1.0, kicked)))

    def _update(self, phase_rad: float) -> None:
        noise_rad = self.noise * self._generator.uniform(-1, 1)
        self.trace.append(math.sin(self.beta * self.state + phase_rad + noise_rad))


class Bank(Reservoir):
    """Units that do not interact, with one input u: w' = sin(c + beta w + gamma m u).

    Parameters
    ----------
    units
        How many there are.
    beta, gamma
        The gains of the feedback and of the input.
    linear
        Drop the sine, and spread the units' feedback evenly from -beta to beta.
    seed
        Draws c and m.

    Attributes
    ----------
    biases, weights, decays
        (units,) each: c and m, which are uniform within ±1, and the gain of each unit's feedback.
    """

    def __init__(
        self, units: int = 32, *, beta: float = 0.9, gamma: float = 0.5, linear: bool = False, seed: int = 0
    ) -> None:
        super().__init__(units, 1, {"beta": beta, "gamma": gamma, "linear": linear, "seed": seed})
        if linear and abs(beta) >= 1:
            raise ValueError(f"a linear bank is only stable for |beta| below 1, not {beta}")
        generator = np.random.default_rng(seed)
        self.biases = generator.uniform(-1, 1, units)
        self.weights = generator.uniform(-1, 1, units)
        self.decays = beta * (np.linspace(-1, 1, units) if linear else np.ones(units))
        self.state = self.state.astype(float)
        self._gamma = gamma
        self._linear = linear

    def _run(self, series: Array) -> Floats:
        states = weighted(series, self._gamma * self.weights[None]) + self.biases
        _run_bank(self.decays, self._linear, self.state, states)
        return np.asarray(states)


class DelayBuffer(Reservoir):
    """Ordinary storage, with one input: unit d holds the input of d steps ago.

    Parameters
    ----------
    units
        How many inputs it holds.
    """

    def __init__(self, units: int = 32) -> None:
        super().__init__(units, 1, {})

    def _run(self, series: Array) -> Floats:
        oldest_first = np.concatenate([self.state[::-1], series[:, 0]])
        states = sliding_window_view(oldest_first, self.units)[:, ::-1].copy()
        self.state = states[-1].copy()
        return states[1:]  # the first is the state before these steps


@kernel
def _run_bank(decays: Array, linear: bool, state: Array, rows: Array) -> None:
    """Each row comes in as a step's drive, and leaves as its state."""
    for step in range(len(rows)):
        for unit in range(len(state)):
            phase = rows[step, unit] + decays[unit] * state[unit]
            state[unit] = phase if linear else math.sin(phase)
            rows[step, unit] = state[unit]
