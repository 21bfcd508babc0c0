"""The mathematical layer: |Mx|² for any real x, with no SLM or camera to limit it."""

import dataclasses
from typing import Protocol, Self

import numpy as np

from optics.description import Description, Modulation
from optics.kernels.integers import Precision, round_to_grid, usual_precision
from optics.kernels.product import Product, snap
from optics.media.medium import as_fields, gaussian_planes
from optics.media.still import fingerprint
from optics.patterns import phasors
from optics.rows import Array, Floats


class Unbounded(Protocol):
    """A backend that takes any real numbers as patterns, so that the limits of an SLM are not checked."""

    def exact_intensity(self, patterns: Array, /) -> Floats:
        """(n, pixels), in memory of its own."""

    def fields(self, amplitudes: Array, /) -> Array:
        """Mx before it is squared, as (n, 2, pixels): real parts, then imaginary."""


class IdealMedium:
    """A random medium as a backend of (1, inputs) segments and (1, pixels) pixels. Each ``layer`` has its own.

    With a ``reference``, a plane wave of that amplitude joins the light: the frames are |Mx + reference|².
    """

    bit_depth: int | None = None
    black_level = 0.0

    def __init__(
        self,
        inputs: int,
        pixels: int,
        seed: int = 0,
        layer: int = 0,
        modulation: Modulation = "amplitude",
        precision: Precision | None = None,
        reference: float = 0.0,
    ) -> None:
        if pixels < 1 or seed < 0:
            raise ValueError(f"a layer needs a feature or more and a seed of 0 or more, not {pixels} and {seed}")
        self.input_shape = (1, inputs)
        self.frame_shape = (1, pixels)
        self.modulation = modulation
        precision = precision or usual_precision(inputs)
        self._setup = {"seed": seed, "optics": "ideal", "precision": precision, "reference": float(reference)}

        planes = gaussian_planes(inputs, pixels, (seed, 0, layer))
        if precision == "8-bit":
            round_to_grid(planes)
        offset = np.zeros((2, pixels), np.float32)
        offset[0] = reference
        snap(planes, offset)
        if modulation == "phase":
            planes, offset = as_fields(planes), as_fields(offset)
        self._product = Product(planes, offset, on_grid=precision == "8-bit")

    @classmethod
    def reopened(cls, stored: Description, layer: int) -> Self | None:
        """The medium that was so described, or None if that was another kind of bench."""
        setup = stored.setup
        if setup.get("optics") != "ideal":
            return None
        seed, precision, reference = setup["seed"], setup["precision"], setup["reference"]
        return cls(stored.segments, stored.pixels, seed, layer, stored.modulation, precision, reference)

    def describe(self) -> Description:
        weights = self._product.weights
        identity = fingerprint(weights[0], weights[-1])
        return dataclasses.replace(Description.of(self), medium=identity, still=True, setup=dict(self._setup))

    def acquire(self, patterns: Array) -> Array:
        return self.exact_intensity(patterns)[:, None, :]

    def exact_intensity(self, patterns: Array) -> Floats:
        x = np.ascontiguousarray(patterns, np.float32).reshape(len(patterns), self.input_shape[1])
        light = np.empty((len(x), self.frame_shape[1]), np.float32)
        self._product.intensity(phasors(x) if self.modulation == "phase" else x, light)
        if not np.isfinite(light.max(initial=0)):
            raise ValueError("the intensities overflow: each layer squares them, so scale the data or use fewer layers")
        return light

    def fields(self, amplitudes: Array) -> Array:
        planes = self._product.weights
        flat = amplitudes.reshape(-1, len(planes)) @ planes.reshape(len(planes), -1)
        return np.asarray(flat).reshape(len(amplitudes), 2, -1)
