"""The Gaussian profile of a beam on the SLM, or of a halo on the camera."""

import numpy as np

from optics.rows import Floats


def gaussian_profile(shape: tuple[int, int], radius: float) -> Floats:
    """Flat intensities of mean 1. ``radius`` is where they fall to 1/e², over the half-width along each axis."""
    factors = []
    for size in shape:
        from_middle = (2 * np.arange(size) + 1) / size - 1
        exponents = -2 * (from_middle / radius) ** 2
        factor = np.exp(exponents - exponents.max())  # a tight profile must not underflow everywhere
        factors.append(factor / factor.mean())
    return np.asarray(np.outer(*factors).ravel(), np.float32)
