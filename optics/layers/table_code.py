"""A learnt way of showing windows of symbols."""

from dataclasses import dataclass

import numpy as np

from optics.description import Modulation
from optics.layers.encoding import show_levels
from optics.rows import Array


@dataclass(frozen=True, eq=False)
class TableCode:
    """Each place in the window has a table from its symbol to some levels. Their sum, clipped to [0, 1], is shown.

    ``tables`` is (window, alphabet, levels). An SLM with more segments than that shows each level on several.
    """

    tables: Array
    shape: tuple[int, int]
    modulation: Modulation

    def __call__(self, windows: Array) -> Array:
        levels = self.tables[0][windows[:, 0]]
        for place in range(1, len(self.tables)):
            levels += self.tables[place][windows[:, place]]
        rows, columns = self.shape
        on_segments = levels.take(level_of_each_segment(levels.shape[1], rows * columns), axis=1)
        return show_levels(on_segments, self.modulation).reshape(-1, rows, columns)


def level_of_each_segment(levels: int, segments: int) -> Array:
    return np.arange(segments) * levels // segments
