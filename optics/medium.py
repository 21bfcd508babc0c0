"""The scattering medium and its laser."""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from optics.modulator import Modulator
from optics.product import Floats, snap, squared_product
from optics.rows import Array
from optics.settings import Settings

MAX_MATRIX_ENTRIES = 2**29


class Medium(Settings):
    """A complex Gaussian transmission matrix of unit variance, lit by one laser."""

    model: Literal["gaussian"] = "gaussian"
    coherence: float = Field(default=1.0, ge=0, le=1)
    """Share of the light that interferes. At 0 the segments add in intensity."""
    flux_e_per_s: float = Field(default=5e5, ge=0, le=1e18)
    """Mean electrons a second on one pixel from one fully lit segment."""
    flicker: float = Field(default=0.0, ge=0, le=0.25)
    """Relative standard deviation of the laser's power from frame to frame."""


def gaussian_planes(inputs: int, pixels: int, seed: int | Sequence[int]) -> Floats:
    """A unit-variance complex Gaussian matrix, as (inputs, 2, pixels): real parts, then imaginary."""
    if inputs * pixels > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"a Gaussian medium from {inputs:,} segments to {pixels:,} pixels needs {inputs * pixels * 8e-9:,.1f} GB; "
            f"the limit is {MAX_MATRIX_ENTRIES:,} entries (4.3 GB)"
        )
    planes = np.random.default_rng(seed).standard_normal((inputs, 2, pixels), dtype=np.float32)
    planes *= math.sqrt(0.5)
    return planes


class Transmission:
    """A matrix, which it takes over, with a modulator folded in. One lit segment gives mean intensity 1."""

    def __init__(self, planes: Floats, modulator: Modulator, coherence: float = 1.0) -> None:
        self._coherence, self._leak, self._phase = coherence, modulator.leak, modulator.modulation == "phase"
        if coherence < 1:
            self._power = np.square(planes).sum(axis=1)
            self._unlit_power = self._power.sum(axis=0) * (1 if self._phase else self._leak**2)
            self._power *= 1 - self._leak**2
            snap(self._power, self._unlit_power)
        self._offset = planes.sum(axis=0) * self._leak
        planes *= 1 - self._leak
        if self._phase:  # cos x takes the rows of M, and sin x those of iM
            planes = np.concatenate([planes, planes[:, ::-1] * np.array([[-1], [1]], np.float32)])
        snap(planes, self._offset)
        self._planes = planes

    @cached_property
    def identity(self) -> str:
        return hashlib.sha256(self._planes.data).hexdigest()[:16]

    def intensity(self, x: Array, out: Floats) -> None:
        """Fill ``out`` (n, pixels) from the rows of `Modulator.drive`."""
        squared_product(x, self._planes, self._offset, out)
        if self._coherence < 1:
            out *= self._coherence
            out += (1 - self._coherence) * self._incoherent(x)

    def _incoherent(self, x: Array) -> Array:
        if self._phase:
            return np.asarray(self._unlit_power)
        x = x.astype(np.float32)
        lit_share = x + (1 - self._leak) / (1 + self._leak) * (x * x - x)  # exactly x where x is 0 or 1
        return np.asarray(self._unlit_power + lit_share @ self._power)
