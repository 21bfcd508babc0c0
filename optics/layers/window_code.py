"""Showing windows of symbols, such as the last few characters of a text, on an SLM."""

import functools
import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from pydantic import Field

from optics.description import Modulation
from optics.rows import Array
from optics.settings import Settings


class Emphasis(Settings):
    """How bright each symbol of a window is shown, as a field amplitude. The newest has 1."""

    dimming: float = Field(default=1.0, ge=0, le=1)
    """The factor for each step into the past."""
    word_dimming: float = Field(default=1.0, ge=0, le=1)
    """A further factor for whatever lies before a symbol 0, which in text is the space."""
    reference: float = Field(default=0.0, ge=0, le=1)
    """The segments that no slot uses, as a static beam."""

    @property
    def dims(self) -> bool:
        """Whether any symbol can be shown at less than full brightness."""
        return self.dimming < 1 or self.word_dimming < 1

    def amplitudes(self, windows: Array) -> Array:
        """(n, window): the amplitude of each symbol. The oldest comes first."""
        ages = np.arange(windows.shape[1])[::-1]
        is_space = windows == 0
        spaces_from_here = np.cumsum(is_space[:, ::-1], axis=1)[:, ::-1]
        before_a_space = spaces_from_here > is_space
        by_word = np.where(before_a_space, self.word_dimming, 1)
        return np.asarray(self.dimming**ages * by_word, np.float32)


@dataclass(frozen=True, eq=False)
class WindowCode:
    """Shows windows of symbols, with a slot of the SLM for each place in the window.

    A binary or amplitude SLM lights one group of segments in each slot. The groups are as large as will fit,
    since dark segments leak. A phase SLM has no "off", so its slots show rows of a Hadamard matrix as 0 and π.
    To dim a symbol, a binary SLM lights fewer segments of its group, and a phase SLM turns by less than π.

    Parameters
    ----------
    window
        Symbols in a window.
    alphabet
        Symbols run from 0 to ``alphabet - 1``.
    shape
        Rows and columns of the SLM's segments.
    modulation
        "binary", "amplitude" or "phase".
    dimming
        The field amplitude's factor for each step into the past, from 0 to 1.
    word_dimming
        A further factor for whatever lies before a symbol 0, which in text is the space.
    reference
        The amplitude of the segments that no slot uses, as a static beam. On a phase SLM they are always lit.

    Examples
    --------
    >>> import specklekit as sk
    >>> code = sk.WindowCode(2, 3, (2, 3), "binary")
    >>> code([[0, 2]])[0].tolist()
    [[1, 0, 0], [0, 0, 1]]
    """

    window: int
    alphabet: int
    shape: tuple[int, int]
    modulation: Modulation
    _: KW_ONLY
    dimming: float = 1.0
    word_dimming: float = 1.0
    reference: float = 0.0

    def __post_init__(self) -> None:
        window, alphabet = self.window, self.alphabet
        if window < 1 or alphabet < 2:
            raise ValueError(f"need a window of 1 or more and an alphabet of 2 or more, not {window} and {alphabet}")
        slot = self.slot(alphabet, self.modulation)
        if self._segments < window * slot:
            raise ValueError(
                f"a window of {window} symbols out of {alphabet} needs {window * slot} {self.modulation} segments "
                f"({slot} a slot), but the SLM has {self._segments}"
            )
        self.emphasis  # noqa: B018  # which refuses a bad one now

    @functools.cached_property
    def emphasis(self) -> Emphasis:
        keys = {"dimming": self.dimming, "word_dimming": self.word_dimming, "reference": self.reference}
        return Emphasis.parse(keys, "encoding")

    @property
    def _segments(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def _codes(self) -> Array:
        """(alphabet, segments of a slot)"""
        codes_of = _hadamard_codes if self.modulation == "phase" else _one_hot_codes
        return codes_of(self.alphabet, self._segments // self.window)

    @staticmethod
    def slot(alphabet: int, modulation: Modulation) -> int:
        """The fewest segments that show one symbol."""
        return _hadamard_order(alphabet) if modulation == "phase" else alphabet

    def checked(self, windows: Array) -> Array:
        """``windows`` as an array, if they are (n, window) symbols of the alphabet."""
        windows = np.asarray(windows)
        if windows.shape[1:] != (self.window,) or windows.dtype.kind not in "ui":
            raise ValueError(f"windows must be integers of shape (n, {self.window}), not {windows.shape}")
        if windows.size and not 0 <= windows.min() <= windows.max() < self.alphabet:
            raise ValueError(f"symbols must run from 0 to {self.alphabet - 1}")
        return windows

    def __call__(self, windows: Array) -> Array:
        """(n, *shape) patterns for (n, window) symbols."""
        windows = self.checked(windows)
        slots = self._codes[windows]
        if self.emphasis.dims:
            slots = self._dimmed(slots, self.emphasis.amplitudes(windows)[..., None])

        reference = self.emphasis.reference
        has_greys = self.modulation == "amplitude" and reference > 0
        patterns = np.zeros((len(windows), self._segments), np.float32 if has_greys else slots.dtype)
        used = self.window * self._codes.shape[1]
        patterns[:, :used] = slots.reshape(len(windows), used)
        if reference and self.modulation != "phase":
            spare = np.ones(self._segments - used, np.float32)
            patterns[:, used:] = self._dimmed(spare, np.asarray(reference, np.float32))
        return patterns.reshape(len(windows), *self.shape)

    def _dimmed(self, codes: Array, amplitude: Array) -> Array:
        if self.modulation == "amplitude":
            return np.asarray(codes * amplitude)
        if self.modulation == "phase":
            # The field that differs between two symbols grows as the sine of half the turn.
            return np.asarray(codes * (np.arcsin(amplitude) * 2 / np.pi))
        # The power, which is the amplitude squared, grows with the number of lit segments.
        lit_so_far = codes.cumsum(axis=-1, dtype=np.float32)
        wanted = amplitude**2 * lit_so_far[..., -1:]
        return np.asarray(codes * (lit_so_far - 0.5 < wanted))


def _hadamard_order(alphabet: int) -> int:
    """The least power of two that is not below ``alphabet``."""
    return int(2 ** math.ceil(math.log2(alphabet)))


def _hadamard_codes(alphabet: int, room: int) -> Array:
    """(alphabet, room) phases. Entry (i, j) of Sylvester's matrix is -1 where i and j share an odd number of bits."""
    symbols = np.arange(alphabet, dtype=np.uint32)[:, None]
    places = np.arange(room, dtype=np.uint32) % _hadamard_order(alphabet)
    is_negative = np.bitwise_count(symbols & places) % 2
    return np.asarray(is_negative * np.float32(np.pi))


def _one_hot_codes(alphabet: int, room: int) -> Array:
    """(alphabet, at most room) zeros and ones, with a group of segments for each symbol."""
    return np.eye(alphabet, dtype=np.uint8).repeat(room // alphabet, axis=1)
