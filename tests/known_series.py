"""Series to forecast, from their equations, for the tests and the benchmarks."""

import numpy as np

LORENZ_STEP = 0.02
LORENZ_LYAPUNOV_STEPS = 1 / (0.9056 * LORENZ_STEP)
KS_STEP = 0.25
KS_LYAPUNOV_STEPS = 1 / (0.043 * KS_STEP)  # Edson et al., ANZIAM Journal 61, 270, for L = 22
_SETTLING = 1000  # steps onto the attractor


def lorenz(rows, seed=0):
    """(rows, 3), by the classical Runge-Kutta rule at a quarter of the step."""

    def slope(state):
        x, y, z = state
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    state = 1 + np.random.default_rng(seed).random(3)
    step = LORENZ_STEP / 4
    states = []
    for _ in range(4 * (_SETTLING + rows)):
        first = slope(state)
        second = slope(state + step / 2 * first)
        third = slope(state + step / 2 * second)
        fourth = slope(state + step * third)
        state = state + step / 6 * (first + 2 * second + 2 * third + fourth)
        states.append(state)
    return np.array(states[4 * _SETTLING :: 4])


def kuramoto_sivashinsky(rows, seed=0, length=22, points=64):
    """(rows, points), by the exponential Runge-Kutta rule of Cox and Matthews."""
    wavenumbers = 2 * np.pi / length * np.arange(points // 2 + 1)
    growth = KS_STEP * (wavenumbers**2 - wavenumbers**4)
    # Means over a circle about each growth rate, since the formulas lose all their digits near zero.
    z = growth[:, None] + np.exp(1j * np.pi * (np.arange(16) + 0.5) / 16)
    half = KS_STEP * np.mean((np.exp(z / 2) - 1) / z, axis=1).real
    opening = KS_STEP * np.mean((-4 - z + np.exp(z) * (4 - 3 * z + z**2)) / z**3, axis=1).real
    middle = KS_STEP * np.mean((2 + z + np.exp(z) * (z - 2)) / z**3, axis=1).real
    closing = KS_STEP * np.mean((-4 - 3 * z - z**2 + np.exp(z) * (4 - z)) / z**3, axis=1).real

    def advection(modes):
        return -0.5j * wavenumbers * np.fft.rfft(np.fft.irfft(modes) ** 2)

    modes = np.fft.rfft(0.3 * np.random.default_rng(seed).standard_normal(points))
    modes[0] = 0
    fields = []
    for _ in range(_SETTLING + rows):
        first = advection(modes)
        halfway = np.exp(growth / 2) * modes + half * first
        second = advection(halfway)
        third = advection(np.exp(growth / 2) * modes + half * second)
        fourth = advection(np.exp(growth / 2) * halfway + half * (2 * third - first))
        modes = np.exp(growth) * modes + opening * first + 2 * middle * (second + third) + closing * fourth
        fields.append(np.fft.irfft(modes))
    return np.array(fields[_SETTLING:])


def narma10(rows, seed=0):
    """Inputs and targets of Atiya and Parlos's tenth-order system, each (rows,)."""
    u = np.random.default_rng(seed).uniform(0, 0.5, rows)
    y = np.zeros(rows)
    for t in range(9, rows - 1):
        y[t + 1] = 0.3 * y[t] + 0.05 * y[t] * y[t - 9 : t + 1].sum() + 1.5 * u[t - 9] * u[t] + 0.1
    return u, y


def valid_steps(forecast, truth, deviation):
    """Steps until the error first exceeds 0.4 standard deviations."""
    errors = np.sqrt(np.mean(np.square((forecast - truth) / deviation), axis=1))
    return int(np.argmax(np.append(errors, np.inf) > 0.4))
