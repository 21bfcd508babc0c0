"""Phase retrieval from the arbitrary patterns of a recording. Each step is two matrix products."""

import numpy as np

from calibration.estimate import Estimate, power
from calibration.report import NotApplicable
from calibration.retrieval.fit import bad_frames, fit_pixels
from calibration.shots import Shots
from optics.rows import Array

FRAMES_PER_SEGMENT = 8
"""The fewest frames that a fit takes."""

_INDEPENDENT = 1e-4  # of the largest pivot. A smaller one belongs to a segment that never varies by itself
_BLOCK_VALUES = 2**18  # of the frames of one block of pixels, so that its fields stay in the cache


class DenseDesign:
    """The `Design` of these fields on the SLM, (frames, segments), with a last unknown for the static light."""

    threaded = True

    def __init__(self, shown: Array) -> None:
        frames, segments = shown.shape
        needed = FRAMES_PER_SEGMENT * segments
        refusal = NotApplicable(
            f"a matrix for {segments} segments needs at least {needed:,} frames "
            "of random patterns, in which every segment and the total light vary"
        )
        if frames < needed:
            raise refusal
        self._basis, self._triangle = np.linalg.qr(np.hstack([shown, np.ones((frames, 1), np.float32)]))
        pivots = np.abs(self._triangle.diagonal())
        if pivots.min() < _INDEPENDENT * pivots.max():
            raise refusal

        self._adjoint = self._basis.conj().T.copy()
        self.unknowns = segments + 1
        self.real = not np.iscomplexobj(shown)
        self.row_power: Array = power(self._basis).sum(axis=1, keepdims=True)
        self.block_pixels = max(64, _BLOCK_VALUES // frames)

    def fields(self, points: Array) -> Array:
        return self._times(self._basis, points)

    def reweigh(self, points: Array, weights: Array) -> Array:
        return self._times(self._adjoint, weights * self.fields(points))

    def project(self, points: Array, amplitudes: Array) -> Array:
        fields = self.fields(points)
        fields *= amplitudes / (np.abs(fields) + np.float32(1e-15))
        return self._times(self._adjoint, fields)

    def rows(self, points: Array) -> Array:
        """What the points say of each segment and of the static light, (pixels, unknowns)."""
        return np.asarray(np.linalg.solve(self._triangle, points).T)

    def _times(self, matrix: Array, values: Array) -> Array:
        """A product with complex values, at half the cost if the matrix is real."""
        if not self.real:
            return np.asarray(matrix @ values)
        floats = np.ascontiguousarray(values).view(np.float32)
        return np.asarray((matrix @ floats).view(np.complex64))


def retrieve_recorded(shots: Shots, shown: Array, frames: Array) -> Estimate:
    """``shown`` holds the fields on the SLM, (n, segments), and ``frames`` their counts, (n, pixels)."""
    design = DenseDesign(shown)
    black_level = shots.bench.black_level
    bad = bad_frames(design, frames, black_level)
    if bad.size and len(frames) - bad.size >= FRAMES_PER_SEGMENT * shots.segments:
        shots.bad_frames += bad.size
        design = DenseDesign(np.delete(shown, bad, axis=0))
        frames = np.delete(frames, bad, axis=0)

    fit = fit_pixels(design, frames, black_level, shots.progress)
    rows = design.rows(fit.points)
    return Estimate(
        matrix=rows[:, :-1].copy(),
        reference=rows[:, -1].copy(),
        background=fit.background,
        error=design.rows(fit.error_sample())[:, :-1],
        method="phase retrieval",
        conjugation_open=design.real,
    )
