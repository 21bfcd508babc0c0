"""Measuring the transmission matrix, judging it, and focusing with it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from calibration.estimate import Estimate, fields
from calibration.report import Report
from calibration.retrieval import FRAMES_PER_UNKNOWN, retrieve
from calibration.spectrum import MatrixSpectrum, analyse_matrix
from calibration.stepping import step_phases
from optics.backend import Backend
from optics.bench import describe
from optics.description import Modulation
from optics.exposure import exposure_for
from optics.media.medium import check_matrix_size
from optics.patterns import random_patterns
from optics.rows import Array
from optics.transitional import exposed, recording_of

MAX_SEGMENTS = 16384
MAX_FRAME_VALUES = 2**31
_UNSEEN = 32
_GOOD = 0.95  # of the correlation that the noise allows
_UNDETERMINED = "the phase of each row"


@dataclass(frozen=True, eq=False)
class MatrixReport(Report):
    """Counts above black = |matrix f + reference|² + background, at ``exposure_s``, for the field f on the SLM."""

    method: str
    undetermined: str
    modulation: Modulation
    levels: int | None
    input_shape: tuple[int, int]
    frame_shape: tuple[int, int]
    exposure_s: float | None
    prediction: float
    """Correlation with frames of patterns that the fit has not seen, each pixel's mean removed."""
    prediction_limit: float | None
    """What a perfect matrix would reach against frames this noisy."""
    modes: float
    """1 / contrast² of those frames. One matrix can stand for only one mode."""
    matrix: Array = field(repr=False)
    """(pixels, segments)"""
    reference: Array = field(repr=False)
    background: Array = field(repr=False)
    error: Array = field(repr=False)

    @cached_property
    def spectrum(self) -> MatrixSpectrum:
        return analyse_matrix(self.matrix, self.error)

    @property
    def rank(self) -> int:
        return self.spectrum.rank

    @property
    def condition_number(self) -> float:
        return self.spectrum.condition_number

    def summary(self) -> dict[str, Any]:
        return self.spectrum.summary() | super().summary()

    def predict(self, patterns: Array) -> Array:
        """The counts above black that these patterns should give, (n, *frame_shape)."""
        estimate = Estimate(self.matrix, self.reference, self.error, self.method, self.background)
        return _predict(estimate, patterns, self.modulation).reshape(-1, *self.frame_shape)

    def pixel_number(self, pixel: int | tuple[int, int]) -> int:
        shape = self.frame_shape if np.ndim(pixel) else (len(self.matrix),)
        try:
            return int(np.ravel_multi_index(tuple(np.atleast_1d(pixel)), shape))
        except (ValueError, TypeError):
            raise ValueError(f"the pixel {pixel} is not in a frame of {self.frame_shape}") from None

    def focus(self, pixel: int | tuple[int, int]) -> Array:
        """The pattern that sends most light to a pixel, given as (row, column) or as its row of the matrix."""
        number = self.pixel_number(pixel)
        row, static = self.matrix[number], self.reference[number]
        if self.modulation == "phase" and self.levels != 2:
            return np.asarray((np.angle(static) - np.angle(row)) % math.tau, np.float32).reshape(self.input_shape)
        on = (np.exp(-1j * np.linspace(0, math.tau, 128, endpoint=False))[:, None] * row).real > 0
        masks = np.float32(math.pi) * ~on if self.modulation == "phase" else on.astype(np.uint8)
        return np.asarray(
            masks[np.abs(fields(masks, self.modulation) @ row + static).argmax()].reshape(self.input_shape)
        )


class _Unseen(NamedTuple):
    patterns: Array
    light: Array
    """(n, 1 or 2 exposures, pixels), above black."""


def measure_matrix(backend: Backend) -> MatrixReport:
    """Step phases if the SLM can; otherwise, and on a recording, retrieve the matrix from intensities alone."""
    about = describe(backend)
    segments, levels = math.prod(about.input_shape), about.setup.get("slm", {}).get("levels")
    stepping = backend.modulation == "phase" and (not levels or levels % 4 == 0 or levels > 32)
    if segments > MAX_SEGMENTS or (4 if stepping else 24) * segments * about.pixels > MAX_FRAME_VALUES:
        raise ValueError(f"a matrix of {about.pixels:,} x {segments:,} is too large to measure: use a smaller region")
    check_matrix_size(segments, about.pixels)
    if recording := recording_of(backend):
        exposure_s, (estimate, unseen) = about.exposure_s, _from_recording(recording, segments)
    else:
        patterns = _typical(backend, _UNSEEN, levels, seed=1)
        with exposed(backend, chosen := exposure_for(backend, patterns, afresh=not stepping)):
            exposure_s = describe(backend).exposure_s
            estimate = step_phases(backend) if stepping else _from_random_patterns(backend, segments, levels, chosen)
            light = np.subtract(backend.acquire(patterns.repeat(2, axis=0)), about.black_level, dtype=np.float32)
        unseen = _Unseen(patterns, light.reshape(_UNSEEN, 2, -1))
    prediction, limit, modes = _judge(estimate, unseen, backend.modulation)
    real = not np.iscomplexobj(fields(unseen.patterns, backend.modulation))
    return MatrixReport(
        method=estimate.method,
        undetermined=_UNDETERMINED + ", and whether it is conjugated: it holds for real-valued patterns only" * real,
        modulation=backend.modulation,
        levels=levels,
        input_shape=about.input_shape,
        frame_shape=about.frame_shape,
        exposure_s=exposure_s,
        prediction=prediction,
        prediction_limit=limit,
        modes=modes,
        matrix=np.ascontiguousarray(estimate.matrix),
        reference=estimate.reference,
        background=np.zeros(about.pixels, np.float32) if estimate.background is None else estimate.background,
        error=_honest_error(estimate, 1 - prediction / max(limit or 1, 0.5)),
        causes=_causes(prediction, limit, modes),
    )


def _typical(backend: Backend, count: int, levels: int | None, seed: int, lit: float = 0.5) -> Array:
    patterns = random_patterns(backend, count, seed, lit)
    if backend.modulation == "phase" and levels:
        return np.asarray(np.floor(patterns / math.tau * levels) * (math.tau / levels), np.float32)
    return patterns


def _from_random_patterns(backend: Backend, segments: int, levels: int | None, exposure_s: float | None) -> Estimate:
    """Half-lit patterns fix the matrix. Sparse ones, at their own exposure, fix the light that leaks."""
    count = max(2 * FRAMES_PER_UNKNOWN * segments, 256)
    sets = [_typical(backend, count, levels, seed=2)]
    if backend.modulation != "phase":
        generator = np.random.default_rng(3)
        sets = [
            generator.random((n, *backend.input_shape)) < lit
            for n, lit in ((count, 0.5), (count // 2, min(0.25, 3 / segments)))
        ]
    frames, gains, usual_s = [], [], describe(backend).exposure_s or 1.0
    for number, patterns in enumerate(sets):
        with exposed(backend, exposure_for(backend, patterns, afresh=True) if number else exposure_s):
            frames.append(backend.acquire(patterns).reshape(len(patterns), -1))
            gains += [(describe(backend).exposure_s or 1.0) / usual_s] * len(patterns)
    shown = fields(np.concatenate(sets), backend.modulation)
    return retrieve(shown, np.concatenate(frames), backend.black_level, np.array(gains))


def _from_recording(recording: Any, segments: int) -> tuple[Estimate, _Unseen]:
    about, count = recording.description, min(recording.count, max(32 * segments, 2048))
    patterns, frames = recording.patterns[:count], recording.frames[:count].reshape(count, about.pixels)
    kinds = np.unique(patterns.reshape(count, segments), axis=0, return_inverse=True)[1].ravel()
    held = np.isin(kinds, np.random.default_rng(0).permutation(np.unique(kinds))[:_UNSEEN])
    shown = fields(patterns[~held], about.modulation) if (~held).any() else np.zeros((0, segments), np.float32)
    estimate = retrieve(shown, frames[~held], about.black_level, np.ones(len(shown)))
    return estimate, _Unseen(patterns[held], np.subtract(frames[held, None], about.black_level, dtype=np.float32))


def _predict(estimate: Estimate, patterns: Array, modulation: Modulation) -> Array:
    light = np.abs(fields(patterns, modulation) @ estimate.matrix.T + estimate.reference) ** 2
    return np.asarray(light if estimate.background is None else light + estimate.background)


def _judge(estimate: Estimate, unseen: _Unseen, modulation: Modulation) -> tuple[float, float | None, float]:
    def correlation(a: Array, b: Array) -> float:
        a, b = a - a.mean(axis=0, dtype=float), b - b.mean(axis=0, dtype=float)
        return float(np.vdot(a, b) / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-300))

    first, last = unseen.light[:, 0].astype(float), unseen.light[:, -1].astype(float)
    limit = math.sqrt(max(correlation(first, last), 0)) if unseen.light.shape[1] > 1 else None
    modes = _modes(first, last)
    return correlation(first, _predict(estimate, unseen.patterns, modulation)), limit, modes


def _honest_error(estimate: Estimate, unexplained: float) -> Array:
    """A fit to pure noise looks precise to itself. Its error is at least what the unseen patterns show."""
    claimed, power = (float(np.linalg.norm(values)) for values in (estimate.error, estimate.matrix))
    return estimate.error * max(1.0, math.sqrt(max(unexplained, 0)) * power / claimed if claimed else 1.0)


def _modes(first: Array, last: Array) -> float:
    """1 / contrast² over the pixels, from products of two exposures, which hold no noise."""
    excess = np.mean(first * last, axis=1).sum() / max((first.mean(axis=1) * last.mean(axis=1)).sum(), 1e-300) - 1
    return float(1 / excess) if excess > 0 else math.inf


def _causes(prediction: float, limit: float | None, modes: float) -> tuple[str, ...]:
    if limit is not None and limit < 0.5:
        return ("too dim or saturated: the frames hardly depend on the pattern; check the laser and the exposure",)
    if modes > 1.2 and prediction < 0.99 * (limit or 1):  # room light lowers the contrast too, but is predicted
        return (
            f"several modes: about {modes:.1f} speckle patterns add in intensity, and one matrix cannot predict them; "
            "put a polariser before the camera, and use a narrow-line laser",
        )
    if prediction >= _GOOD * (limit or 1):
        return ()
    return (f"poor prediction ({prediction:.2f}): suspect drift, saturation, crosstalk or the SLM's grey table",)
