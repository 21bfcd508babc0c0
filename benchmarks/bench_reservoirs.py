"""The echo-state network beside ReservoirPy's at equal connectivity, and the optical loop beside its bare frames."""

import numpy as np
from measure import best, compare, copy
from reservoirpy.nodes import Reservoir

import specklekit as sk


def echo_state(units, fan_in, steps, calls=1):
    series = np.random.default_rng(0).standard_normal((calls, steps, 1)).astype("f4")
    ours = sk.EchoStateNetwork(units, fan_in=fan_in)
    peer = Reservoir(units, sr=0.9, rc_connectivity=fan_in / units, input_connectivity=1.0, dtype=np.float32, seed=0)
    peer.initialize(series[0])

    def step_s(network):
        return best(lambda: [network.run(part) for part in series], 2) / calls / steps

    _, copy_s = copy(4 * units * steps)
    name = f"Echo-state step, N={units:,}, {fan_in} links a unit, {steps:,} a call"
    return compare(name, step_s(ours), ("ReservoirPy", step_s(peer)), ("copy", copy_s / steps))


def optical_loop(steps=1000):
    bench = sk.open_backend({"slm": {"shape": [16, 16], "modulation": "phase"}, "camera": {"shape": [16, 16]}})
    loop = sk.OpticalReservoir(bench)
    series = np.zeros(steps)
    pattern = np.random.default_rng(0).random((1, 16, 16))
    frame_s = best(lambda: bench.acquire(pattern))
    step_s = best(lambda: loop.run(series)) / steps
    return compare("Optical reservoir step, 256 → 256", step_s, limit=("`acquire`", frame_s))


def rows():
    yield echo_state(101, 10, 5000)
    yield echo_state(1000, 10, 5000)
    yield echo_state(1000, 100, 5000)
    yield echo_state(1000, 10, 1, calls=500)
    yield echo_state(10_000, 10, 5000)
    yield optical_loop()
