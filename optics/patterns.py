"""Typical patterns, and the levels and fields that patterns stand for."""

import math

import numpy as np

from optics.backend import Backend
from optics.description import Modulation
from optics.rows import Array


def level_index(patterns: Array, modulation: Modulation, levels: int) -> Array:
    """The nearest of ``levels`` values, evenly spaced over amplitudes [0, 1] or phases [0, 2π)."""
    steps = levels / math.tau if modulation == "phase" else levels - 1
    return np.asarray(np.rint(patterns * np.float32(steps)).astype(np.int64) % levels)


def phasors(phases: Array) -> Array:
    """exp(i phases) as complex64. NumPy vectorises the cosine and sine, but not the complex exponential."""
    fields = np.empty(phases.shape, np.complex64)
    fields.real = np.cos(phases)
    fields.imag = np.sin(phases)
    return fields


def random_patterns(backend: Backend, count: int, seed: int = 0, lit: float = 0.5) -> Array:
    """Random phases, or else 0/1 patterns with the share ``lit`` of the segments on, and at least one."""
    generator = np.random.default_rng(seed)
    if backend.modulation == "phase":
        return generator.random((count, *backend.input_shape), np.float32) * np.float32(math.tau)
    segments = math.prod(backend.input_shape)
    lit_segments = max(1, round(lit * segments))
    on = np.tile(np.arange(segments) < lit_segments, (count, 1))
    return generator.permuted(on, axis=1).reshape(count, *backend.input_shape).astype(np.uint8)
