"""Phase retrieval: fit counts = |design · point|² + background to each pixel.

The method is alternating projections with momentum. Each step gives the fields their measured amplitudes, keeps
their phases, and takes the point whose fields come closest to that. The few pixels that end in a wrong minimum
start again. How a design multiplies is its own affair, so that one with structure can be fast.
"""

import logging
from typing import NamedTuple, Protocol

import numpy as np

from calibration.estimate import power
from calibration.shots import Progress, misfits, unheard
from optics.kernels.compiled import THREADS, in_parallel, kernel
from optics.rows import Array, blocks, spread

_log = logging.getLogger(__name__)

_MOMENTUM = 0.9  # by trial: less is slower, and more overshoots
_STEPS_A_ROUND = 10  # between two looks at the misfit and the background
_MOST_ROUNDS = 20
_STILL_IMPROVING = 0.95  # a misfit that a round brought under this share of itself
_EXACT = 1e-8  # a misfit of this share of the mean count is float32 rounding
_GOOD_ENOUGH = 1e-5  # and one of this share is worth no new start
_FIRST_START_STEPS = 24  # of power iteration
_STEPS_BETWEEN_NORMS = 4  # few enough that float32 keeps the weaker direction
_RESTART_STEPS = 2  # so few that the new start is mostly chance, and leads elsewhere
_RESTARTS = 6
_STUCK = 2  # times the usual misfit. Shot noise gives every pixel the same misfit in amplitude, whatever its light
_SAME_MINIMUM = 0.02  # two starts whose misfits differ by less than this share have found the same point
_SAMPLE_FRAMES = 256  # that tell a pixel's level and contrast
_DARK = np.float32(0.1)  # of a pixel's mean light: darker frames say no more of its background
_PILOT_PIXELS = 64  # enough to tell a bad frame from noise
_BLOCKS_A_THREAD = 32  # between two reports of progress
_TINY = np.float32(1e-30)


class Design(Protocol):
    """A (frames, unknowns) matrix with orthonormal columns. Points are (unknowns, pixels) and complex64.

    Attributes
    ----------
    unknowns
        Its number of columns.
    real
        Whether its entries are real. A point and its conjugate then give the same frames.
    row_power
        The squared norm of each row, (frames, 1).
    block_pixels
        How many pixels are best fitted at a time.
    threaded
        Whether its products use every core by themselves.
    """

    unknowns: int
    real: bool
    row_power: Array
    block_pixels: int
    threaded: bool

    def fields(self, points: Array) -> Array:
        """The design times the points, (frames, pixels)."""

    def reweigh(self, points: Array, weights: Array) -> Array:
        """The points whose fields come closest to these points' fields times ``weights``."""

    def project(self, points: Array, amplitudes: Array) -> Array:
        """The points whose fields come closest to having these points' phases, and ``amplitudes``."""


class Fit(NamedTuple):
    """Each array has the pixels as its last axis."""

    points: Array
    background: Array
    misfit: Array
    """The mean squared error in amplitude, in counts."""

    def error_sample(self) -> Array:
        """Random points with the statistics of the error in ``points``."""
        noise = np.random.default_rng(0).standard_normal(self.points.shape, np.float32)
        # Only one quadrature of each frame is seen, so each of the two carries twice the variance of a linear fit.
        return np.asarray(noise * 2 * np.sqrt(self.misfit))


class _Pixels(NamedTuple):
    """The frames to fit, (frames, pixels) in counts, and what is known of them beforehand."""

    frames: Array
    black_level: float
    room_light: float

    @classmethod
    def of(cls, frames: Array, black_level: float) -> _Pixels:
        # Static laser light is a speckle, and leaves some pixels dark. Room light lifts the darkest frame of them all.
        darkest = float(np.quantile(frames.min(axis=0), 0.1)) - black_level
        return cls(frames, black_level, max(darkest, 0.0))

    def light(self, pixels: Array) -> Array:
        return np.asarray(np.subtract(self.frames.take(pixels, axis=1), self.black_level, dtype=np.float32))


def bad_frames(design: Design, frames: Array, black_level: float) -> Array:
    """The numbers of the frames that a fit to a few pixels cannot explain."""
    pilots = _Pixels.of(frames.take(spread(np.arange(frames.shape[1]), _PILOT_PIXELS), axis=1), black_level)
    everyone = np.arange(pilots.frames.shape[1])
    fit = _fit_blocks(design, pilots, everyone, 0, unheard)
    # Not the few bad pixels, nor those in a wrong minimum. A torn frame spoils many, and those must stay.
    fitting = fit.misfit <= _STUCK * np.quantile(fit.misfit, 0.9)
    light = pilots.light(everyone)
    residuals = light - power(design.fields(fit.points)) - fit.background
    return misfits(residuals[:, fitting], float(light[:, fitting].var(axis=0).mean()))


def fit_pixels(design: Design, frames: Array, black_level: float, progress: Progress = unheard) -> Fit:
    """``frames`` is (frames, pixels), in counts."""
    pixels = _Pixels.of(frames, black_level)
    sample = np.subtract(frames[:: max(1, len(frames) // _SAMPLE_FRAMES)], black_level, dtype=np.float32)
    level = np.abs(sample.mean(axis=0)) + _TINY
    # Pixels of low contrast converge slowly, and a block goes on until its last is done. So they go together.
    by_contrast = np.argsort(sample.std(axis=0) / level)
    sorted_fit = _fit_blocks(design, pixels, by_contrast, 0, progress)
    best = Fit(*(values[..., np.argsort(by_contrast)] for values in sorted_fit))

    too_large = np.maximum(_STUCK * np.median(best.misfit), _GOOD_ENOUGH * level)
    stuck = np.flatnonzero(best.misfit > too_large)
    for attempt in range(1, 1 + _RESTARTS):
        if not stuck.size:
            break
        _log.debug("%d pixels start again", stuck.size)
        again = _fit_blocks(design, pixels, stuck, attempt, unheard)
        confirmed = np.abs(again.misfit - best.misfit[stuck]) < _SAME_MINIMUM * again.misfit
        better = again.misfit < best.misfit[stuck]
        for kept, new in zip(best, again, strict=True):
            kept[..., stuck[better]] = new[..., better]
        stuck = stuck[(best.misfit[stuck] > too_large[stuck]) & ~confirmed]
    return best


def _fit_blocks(design: Design, source: _Pixels, pixels: Array, attempt: int, progress: Progress) -> Fit:
    """Fit these pixels once. Each block has its own seed, so the result does not depend on the threads."""
    fit = Fit(
        points=np.empty((design.unknowns, len(pixels)), np.complex64),
        background=np.empty(len(pixels), np.float32),
        misfit=np.empty(len(pixels), np.float32),
    )

    def fit_some(start: int, stop: int, batch: list[slice]) -> None:
        for block in batch[start:stop]:
            counts = source.light(pixels[block])
            generator = np.random.default_rng((attempt, block.start))
            points = _start(design, counts, generator, _RESTART_STEPS if attempt else _FIRST_START_STEPS)
            for whole, part in zip(fit, _descend(design, counts, points, source.room_light), strict=True):
                whole[..., block] = part

    every_block = list(blocks(len(pixels), design.block_pixels))
    for numbers in blocks(len(every_block), THREADS * _BLOCKS_A_THREAD):
        batch = every_block[numbers]
        cost_ns = 0 if design.threaded else 100 * len(source.frames) * design.block_pixels * len(batch)
        in_parallel(fit_some, len(batch), cost_ns, batch)
        progress(f"Fitted {batch[-1].stop:,} of {len(pixels):,} pixels")
    return fit


def _start(design: Design, counts: Array, generator: np.random.Generator, steps: int) -> Array:
    """The direction along which the bright frames lie, by power iteration from a random one."""
    light = counts.clip(0)
    brightness = light / design.row_power
    brightness /= brightness.mean(axis=0) + _TINY
    weights = brightness / (brightness + 1)  # so that no single bright frame decides
    weights -= 0.6 * weights.mean(axis=0)  # what all directions share only slows the iteration

    points = generator.standard_normal((design.unknowns, 2 * counts.shape[1]), np.float32).view(np.complex64)
    for step in reversed(range(steps)):
        points = design.reweigh(points, weights)
        if step % _STEPS_BETWEEN_NORMS == 0:
            points = _normalised(points, design.real)
    return np.asarray(points * np.sqrt(light.sum(axis=0)), np.complex64)


def _normalised(points: Array, real_design: bool) -> Array:
    """A real design has two directions, for the real and the imaginary part, and they must stay apart."""
    if real_design:
        first = _unit(points.real)
        overlap = (first * points.imag).sum(axis=0)
        points = first + 1j * _unit(points.imag - first * overlap)
    return _unit(points)


def _unit(columns: Array) -> Array:
    return np.asarray(columns * (1 / (np.linalg.norm(columns, axis=0) + _TINY)))


def _descend(design: Design, counts: Array, points: Array, room_light: float) -> Fit:
    """Project in rounds, until the misfit of hardly any pixel still falls."""
    previous = points
    level = np.abs(counts).mean(axis=0) + _TINY
    background = np.full(counts.shape[1], room_light, np.float32)
    misfit = np.full(counts.shape[1], np.inf, np.float32)
    for _ in range(_MOST_ROUNDS):
        amplitudes = np.sqrt(np.maximum(counts - background, 0))
        for _ in range(_STEPS_A_ROUND):
            ahead = points + np.float32(_MOMENTUM) * (points - previous)
            previous = points
            points = design.project(ahead, amplitudes)

        misfit_before = misfit
        misfit, background = _assess(design.fields(points), counts, amplitudes, level - background)
        improving = (misfit < _STILL_IMPROVING * misfit_before) & (misfit > _EXACT * level)
        if improving.mean() < 0.01:
            break
    return Fit(points, background, misfit)


@kernel
def _assess(fields: Array, counts: Array, amplitudes: Array, laser_light: Array) -> tuple[Array, Array]:
    """Each pixel's misfit, and its background, which shows best in the frames where the rest is dark."""
    frames, pixels = counts.shape
    misfit = np.zeros(pixels, np.float32)
    excess = np.zeros(pixels, np.float32)
    total_trust = np.zeros(pixels, np.float32)
    dark = _DARK * np.abs(laser_light) + _TINY
    for frame in range(frames):
        for pixel in range(pixels):
            fitted = fields[frame, pixel].real ** 2 + fields[frame, pixel].imag ** 2
            misfit[pixel] += (np.sqrt(fitted) - amplitudes[frame, pixel]) ** 2
            trust = (dark[pixel] / (fitted + dark[pixel])) ** 2
            excess[pixel] += trust * (counts[frame, pixel] - fitted)
            total_trust[pixel] += trust
    return misfit / np.float32(frames), np.maximum(excess / (total_trust + _TINY), np.float32(0))
