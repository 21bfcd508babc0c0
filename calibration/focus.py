"""Focusing through the medium, and the enhancement beside theory."""

import math
from dataclasses import dataclass, field

import numpy as np

from calibration.matrix import MatrixReport
from calibration.report import Report
from optics.backend import Backend
from optics.bench import describe
from optics.rows import Array
from optics.transitional import adjustable, exposed

_FRAMES = 16
_AROUND = 4  # pixels each way, over which the background is taken


@dataclass(frozen=True, eq=False)
class FocusReport(Report):
    pixel: tuple[int, int]
    enhancement: float
    """The SLM's light in the focus over its mean light around there for random patterns of the same kind."""
    theory: float
    pattern: Array = field(repr=False)
    frame: Array = field(repr=False)


def theoretical_enhancement(segments: int, modulation: str, levels: int | None = None) -> float:
    if modulation != "phase":
        return 1 + (segments / 2 - 1) / math.pi
    return 1 + math.pi / 4 * (segments - 1) * float(np.sinc(1 / levels) if levels else 1) ** 2


def measure_focus(backend: Backend, matrix: MatrixReport, pixel: int | tuple[int, int] | None = None) -> FocusReport:
    """Show the matrix's pattern for a pixel, by default the centre, at an exposure short enough not to clip."""
    about = describe(backend)
    number = matrix.pixel_number((about.frame_shape[0] // 2, about.frame_shape[1] // 2) if pixel is None else pixel)
    pattern, row, phase = matrix.focus(number), matrix.matrix[number], matrix.modulation == "phase"
    # Turning the whole pattern by π cancels the static light's cross term. Without phase, the dark frame tells it.
    shown = np.stack([pattern, pattern + math.pi if phase else 0 * pattern]).repeat(_FRAMES, axis=0)
    control, seconds, room = backend, None, (about.saturation or math.inf) - about.black_level
    if adjustable(control) and matrix.exposure_s:
        predicted = max(float(matrix.predict(pattern[None]).flat[number]), 1e-30)
        seconds = float(np.clip(matrix.exposure_s * 0.6 * room / predicted, *control.exposure_range_s))
    with exposed(backend, seconds):
        frames, actual_s = backend.acquire(shown), describe(backend).exposure_s
    light = np.subtract(frames, about.black_level, dtype=float).reshape(2, _FRAMES, -1)
    scale = matrix.exposure_s / actual_s if matrix.exposure_s and actual_s else 1.0
    focused, other = light[:, :, number].mean(axis=1) * scale - matrix.background[number]
    position = divmod(number, about.frame_shape[1])
    powers = np.square(np.linalg.norm(matrix.matrix, axis=1)).reshape(about.frame_shape)
    power = float(np.median(powers[tuple(slice(max(0, at - _AROUND), at + _AROUND + 1) for at in position)]))
    if phase:
        own = (focused + other) / 2 - abs(matrix.reference[number]) ** 2
    else:
        own, power = (math.sqrt(max(focused, 0)) - math.sqrt(max(other, 0))) ** 2, power * float(pattern.mean())
    enhancement = float(own / power) if power > 0 else 0.0
    theory = theoretical_enhancement(len(row), matrix.modulation, matrix.levels)
    causes = [
        (light[:, :, number].max() >= room, "the focus clips, so it is brighter than this: attenuate the laser"),
        (enhancement < 0.5 * theory, "under half of theory: suspect drift, several modes, or the SLM's grey table"),
    ]
    reasons = tuple(text for applies, text in causes if applies)
    return FocusReport(position, enhancement, theory, pattern, frames[0].copy(), causes=reasons)
