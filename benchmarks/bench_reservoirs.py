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
    took, theirs = (best(lambda net=net: [net.run(part) for part in series], 2) / calls / steps for net in (ours, peer))
    name = f"Echo-state step, N={units:,}, {fan_in} links a unit, {steps:,} a call"
    return compare(name, took, ("ReservoirPy", theirs), ("copy", copy(4 * units * steps)[1] / steps))


def rows():
    yield from (echo_state(101, 10, 5000), echo_state(1000, 10, 5000), echo_state(1000, 100, 5000))
    yield from (echo_state(1000, 10, 1, calls=500), echo_state(10_000, 10, 5000))
    bench = sk.open_backend({"slm": {"shape": [16, 16], "modulation": "phase"}, "camera": {"shape": [16, 16]}})
    loop, series, pattern = sk.OpticalReservoir(bench), np.zeros(1000), np.random.default_rng(0).random((1, 16, 16))
    bare = "`acquire`", best(lambda: bench.acquire(pattern))
    yield compare("Optical reservoir step, 256 → 256", best(lambda: loop.run(series)) / 1000, limit=bare)
