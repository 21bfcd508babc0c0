"""The gate's result."""

from dataclasses import dataclass, field

from calibration.report import Report
from optics.rows import Array


@dataclass(frozen=True, eq=False)
class RankReport(Report):
    """The gate's verdict, and the figures behind it. A figure that was not measured is None.

    Attributes
    ----------
    window, alphabet
        Of the contexts. None if a recording's own patterns were judged.
    rank
        Singular values above the noise floor. None if a flaw can make false ones, or hides the noise.
    expected_rank
        The most that any medium can give for these patterns.
    condition_number
        Of the raw intensities, over the expected directions, or over those found if they are fewer.
    ideal_condition_number
        The same for an ideal medium with as many pixels as were kept.
    condition_limit
        The largest condition number that passes.
    noise_floor
        In counts, as the singular values are.
    margin
        The last expected singular value over the noise floor. It must exceed 1.
    pixels
        Of the camera.
    pixels_kept
        Those in the matrix: good, never clipped, and a ``stride`` apart where there are enough.
    saturated_fraction
        The share of the values that clipped.
    mean_level
        Counts above black.
    flicker
        The rms change of the light from frame to frame, relative to its mean.
    exposure_s
        In seconds, if it is known.
    stride
        The steps down and across between the pixels that were read and are independent.
    spectrum, ideal_spectrum
        The singular values, largest first.
    visibility
        How deeply the segments interfere: 1 for one mode, and 0 for incoherent light.
    ceiling
        The count from which a value was taken to have clipped.
    """

    window: int | None
    alphabet: int | None
    rank: int | None
    expected_rank: int
    condition_number: float | None
    ideal_condition_number: float | None
    condition_limit: float | None
    noise_floor: float
    margin: float | None
    pixels: int
    pixels_kept: int
    saturated_fraction: float
    mean_level: float
    flicker: float | None
    exposure_s: float | None
    stride: tuple[int, int]
    spectrum: Array = field(repr=False)
    ideal_spectrum: Array = field(repr=False)
    visibility: float | None = None
    ceiling: float | None = None
