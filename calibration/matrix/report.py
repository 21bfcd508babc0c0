"""A measured transmission matrix, and the figures that its method determines."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibration.causes import GREY_TABLE, TOO_DIM, name_of
from calibration.estimate import fields, power
from calibration.matrix.focusing import Targets, focusing_pattern
from calibration.matrix.unseen import margin, mixes
from calibration.report import Report
from calibration.spectrum import MatrixSpectrum, analyse_matrix
from optics.description import Modulation
from optics.rows import Array
from optics.validation import check_pattern_shape

ROW_PHASE = "the phase of each row"
ROW_PHASE_AND_CONJUGATION = f"{ROW_PHASE}, and whether it is conjugated: it holds for real-valued patterns only"
CONJUGATION_NOTE = "no condition number: it changes when a row is conjugated"
FAILURE_NOTE = "the matrix failed, so the figures that depend on it are withheld"

_NOTICEABLE = 0.1  # of a row's power, which moves its singular value by 5 %


@dataclass(frozen=True, eq=False)
class MatrixReport(Report):
    """Counts above black = |matrix f + reference|² + background, for the field f on the SLM.

    Attributes
    ----------
    matrix
        (pixels, segments), complex, in the root of counts. The rows of bad pixels are zero.
    reference
        (pixels,), complex: the static and leaked light, which interferes with the SLM's.
    background
        (pixels,), in counts: the light that does not interfere.
    error
        A random matrix with the statistics of the error in ``matrix``.
    exposure_s
        The exposure for which the counts hold, in seconds. None if it is unknown.
    method, undetermined
        How the matrix was measured, and what that method cannot tell.
    modulation, levels, input_shape, frame_shape
        As in the bench's `Description`.
    prediction
        The correlation with frames of patterns that the fit has not seen, each pixel's mean removed.
    prediction_limit
        What a perfect matrix would reach against frames this noisy. None for a recording.
    modes
        1 / contrast² of those frames, without the beam's envelope. None if they are no speckle, or too noisy.
    ceiling
        The count at which the sensor was found to clip. None if it never does, or if that is unknown.
    """

    method: str
    undetermined: str
    modulation: Modulation
    levels: int | None
    input_shape: tuple[int, int]
    frame_shape: tuple[int, int]
    exposure_s: float | None
    prediction: float
    prediction_limit: float | None
    modes: float | None
    matrix: Array = field(repr=False)
    reference: Array = field(repr=False)
    background: Array = field(repr=False)
    error: Array = field(repr=False)
    ceiling: float | None = None

    @property
    def conjugation_open(self) -> bool:
        """Whether any row may be the conjugate of the true one, as it is when only real fields were shown."""
        return self.undetermined != ROW_PHASE

    @cached_property
    def spectrum(self) -> MatrixSpectrum:
        """The singular values, with None for each figure that was not determined."""
        spectrum = self._real_spectrum if self.conjugation_open else analyse_matrix(self.matrix, self.error)
        if self.conjugation_open:
            full_rank = min(self.matrix.shape)
            spectrum = dataclasses.replace(
                spectrum,
                rank=min(spectrum.rank or 0, full_rank),
                full_rank=full_rank,
                condition_number=None,
                notes=(CONJUGATION_NOTE,),
            )
        elif self._background_may_be_a_segment:
            note = "no condition number: pixels that hear one segment alone cannot tell its light from a background"
            spectrum = dataclasses.replace(spectrum, condition_number=None, notes=(note,))
        if self.passed:
            return spectrum
        return dataclasses.replace(
            spectrum,
            rank=spectrum.rank if self._rank_holds(spectrum) else None,
            condition_number=None,
            marchenko_pastur_distance=None,
            notes=(FAILURE_NOTE,),
        )

    @property
    def rank(self) -> int | None:
        """The directions that stand above the measurement's error. None if the bench breaks the model."""
        return self.spectrum.rank

    @property
    def condition_number(self) -> float | None:
        """Within 5 %. None if the matrix failed, if it is too noisy for that, or if rows may be conjugated."""
        return self.spectrum.condition_number

    @property
    def real_condition_number(self) -> float | None:
        """The same among real-valued patterns, which conjugation leaves alone. Given only where that is open.

        It needs a medium that mixes: two states of a single segment do not determine its entry.
        """
        determined = self.conjugation_open and self.passed and mixes(self.matrix)
        return self._real_spectrum.condition_number if determined else None

    @property
    def margin(self) -> float:
        """By what factor the prediction's error could grow before it fails. Under 1, it has."""
        return margin(self.prediction, self.prediction_limit)

    def summary(self) -> dict[str, Any]:
        notes = tuple(dict.fromkeys(self.notes + self.spectrum.notes))
        extra = {"real_condition_number": self.real_condition_number, "notes": notes}
        return self.spectrum.summary() | super().summary() | extra

    def predict(self, patterns: ArrayLike) -> Array:
        """The frames that the bench should give.

        Parameters
        ----------
        patterns
            (n, *input_shape)

        Returns
        -------
        numpy.ndarray
            Counts above black at ``exposure_s``, (n, *frame_shape).
        """
        shown = np.asarray(patterns)
        if shown.shape[1:] != self.matrix.shape[1:]:  # flattened patterns will do
            check_pattern_shape(shown.shape, self.input_shape)
        light = power(fields(shown, self.modulation) @ self.matrix.T + self.reference) + self.background
        return np.asarray(light.reshape(-1, *self.frame_shape))

    def focus(self, pixel: ArrayLike, weights: ArrayLike | None = None) -> Array:
        """The pattern that sends most light to one pixel, or to several.

        Parameters
        ----------
        pixel
            (row, column), or the number of a row of ``matrix``, or a list of (row, column).
        weights
            For several pixels: how bright each should be, relative to the others. By default all alike.

        Returns
        -------
        numpy.ndarray
            Of ``input_shape``: radians for a phase SLM, and otherwise 0 and 1.
        """
        targets = Targets.of(pixel, weights, self.frame_shape)
        rows = self.matrix[targets.numbers]
        static = self.reference[targets.numbers]
        return focusing_pattern(rows, static, targets.shares, self.modulation, self.levels).reshape(self.input_shape)

    @cached_property
    def _real_spectrum(self) -> MatrixSpectrum:
        """Of the real parts above the imaginary ones. Turning or conjugating a row does not change it."""
        stacked = np.vstack([self.matrix.real, self.matrix.imag])
        # Only the error's size is known for each entry, so the second half takes the sample in reverse.
        error = np.vstack([self.error, self.error[:, ::-1]]).real / np.float32(np.sqrt(2))
        return analyse_matrix(stacked, error)

    @property
    def _background_may_be_a_segment(self) -> bool:
        noticeable = self.background > _NOTICEABLE * np.square(np.linalg.norm(self.matrix, axis=1))
        return bool(noticeable.any()) and not mixes(self.matrix)

    def _rank_holds(self, spectrum: MatrixSpectrum) -> bool:
        """Dim light and slightly wrong phases only add error, so a full rank is true. So is none, in the dark."""
        first = name_of(self.causes[0])
        full = spectrum.rank == spectrum.full_rank
        return (first == TOO_DIM and (spectrum.rank or 0) <= 1) or (first in (TOO_DIM, GREY_TABLE) and full)
