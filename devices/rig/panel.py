"""From patterns to the pictures that an SLM takes: the grey table, and segments grown into pixels."""

import numpy as np

from devices.rig.interfaces import SLM, DrawsSegments, KnowsItsTurn
from devices.rig.settings import SLMSettings
from optics.capability import offered
from optics.patterns import level_index
from optics.rows import Array


class Panel:
    """An SLM with its geometry. A pattern first becomes *indices* into ``greys``, and these become a picture."""

    def __init__(self, slm: SLM, settings: SLMSettings) -> None:
        self.slm = slm
        self.grid = settings.grid(slm.shape)
        self._modulation = settings.modulation
        self._drawing = offered(slm, DrawsSegments)

        # All the rows of pixels in a row of segments are alike, so each such line is drawn once and then copied.
        # One more line is the blank one above and below the grid.
        lines = self.grid.shape[0]
        self._line_of_row = np.full(slm.shape[0], lines)
        self._line_of_row[self.grid.area[0]] = np.arange(lines).repeat(self.grid.cell[0])

        turn = offered(slm, KnowsItsTurn)
        self.use_greys(settings.greys(slm.levels, None if turn is None else turn.levels_per_turn))

    def use_greys(self, greys: Array) -> None:
        self.greys = greys
        if self._drawing is not None:
            self._drawing.arrange(self.grid, greys)

    def indices(self, patterns: Array) -> Array:
        """For patterns that have been checked."""
        if self._modulation == "binary":
            return patterns
        return level_index(patterns, self._modulation, len(self.greys))

    def pictures(self, indices: Array, *, packed: bool = False, out: Array | None = None) -> Array:
        """(n, *slm.shape) greys, or with ``packed`` eight pixels in a byte. Around the grid the panel shows value 0."""
        if self._drawing is not None:
            return indices
        count, rows, _ = indices.shape
        lines = np.full((count, rows + 1, self.slm.shape[1]), self.greys[0])
        lines[:, :rows, self.grid.area[1]] = self.greys[indices].repeat(self.grid.cell[1], axis=2)
        if packed:
            lines = np.packbits(lines, axis=2)
        return np.take(lines, self._line_of_row, axis=1, out=out, mode="clip")  # the default mode would copy ``out``
