"""SLMs: their levels, their flaws, and the field that leaves a simulated one."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from optics.description import Modulation
from optics.kernels.noise import Draw, normals_for
from optics.media.transmission import Coupling
from optics.patterns import level_index, phasors
from optics.rows import Array
from optics.settings import Settings, Shape
from optics.simulator.profiles import gaussian_profile

GREYS = 256
"""A simulated phase panel has this many greys, and grey g asks for the phase 2π g / GREYS."""


class Segments(Settings):
    """The set-up keys of any SLM, simulated or real."""

    shape: Shape
    modulation: Modulation = "binary"
    levels: int | None = Field(default=None, ge=2, le=65536)
    """Grey levels, evenly spaced in amplitude or phase. None is continuous."""


class Modulator(Segments):
    """A simulated SLM. `drive` gives what each segment does, and `coupling` the field that follows from it."""

    driver: Literal["simulated"] = "simulated"
    contrast: float | None = Field(default=None, gt=1)
    """Intensity of a lit segment over that of a dark one. None is perfect."""
    crosstalk: float = Field(default=0.0, ge=0, le=0.8)
    """Share of a segment's value that comes from its four neighbours."""
    phase_error_rad: float = Field(default=0.0, ge=0, le=10)
    """Standard deviation of each segment's phase, drawn anew for each frame."""
    beam_radius: float | None = Field(default=None, ge=0.01, le=1e6)
    """The 1/e² radius of the beam's intensity, over the SLM's half-width. None is even light."""
    stroke_turns: float = Field(default=1.0, ge=0, le=100)
    """The turns of phase that the panel really makes while it is asked for one."""
    grey_bend: float = Field(default=0.0, ge=-1, le=1)
    """The share u of the range of greys acts as u + grey_bend u (1 - u)."""
    grey_table: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=2, max_length=65536)] | None = None
    """The grey for each of a phase SLM's evenly spaced phases. With other modulations it is passed over."""
    zero_order: float = Field(default=0.0, ge=0, le=0.99)
    """Share of the light that the panel does not modulate."""
    zero_order_jitter_rad: float = Field(default=0.0, ge=0, le=100)
    """Standard deviation of that light's phase, drawn anew for each frame."""
    ghost: float = Field(default=0.0, ge=0, le=1)
    """Share of a segment's value that is left from the pattern before."""

    @model_validator(mode="after")
    def _fits_modulation(self) -> Self:
        if self.modulation == "phase" and self.contrast is not None:
            raise ValueError("a phase SLM has no dark state, so it takes no contrast")
        if self.modulation != "phase" and self.phase_error_rad:
            raise ValueError("phase_error_rad is for a phase SLM")
        if self.modulation != "phase" and self.stroke_turns != 1:
            raise ValueError("stroke_turns is for a phase SLM")
        if self.modulation == "binary" and self.grey_bend:
            raise ValueError("a binary SLM has no greys, so it takes no grey_bend")
        if self.modulation == "binary" and self.levels not in (None, 2):
            raise ValueError("a binary SLM has 2 levels; for more, set modulation to 'amplitude' or 'phase'")
        if self.zero_order_jitter_rad and not self.zero_order:
            raise ValueError("zero_order_jitter_rad needs a zero_order, the share of the light that jitters")
        if self.greys and max(self.greys) >= GREYS:
            raise ValueError(f"grey_table holds {max(self.greys)}, but a simulated panel has greys up to {GREYS - 1}")
        return self

    @property
    def greys(self) -> tuple[int, ...] | None:
        """The grey table that is in force."""
        return self.grey_table if self.modulation == "phase" else None

    @property
    def segments(self) -> int:
        return math.prod(self.shape)

    @property
    def leak(self) -> float:
        """Field amplitude of a dark segment, without the zero order."""
        return 0.0 if self.contrast is None else 1 / math.sqrt(self.contrast)

    def coupling(self) -> Coupling:
        """The field is √(1 - z) (leak + (1 - leak) x) + √z for a zero order z, which is a larger leak, scaled."""
        modulated = math.sqrt(1 - self.zero_order)
        unmodulated = math.sqrt(self.zero_order)
        lit = modulated + unmodulated
        beam = None
        if self.beam_radius or self.zero_order:
            beam = np.full(self.segments, lit, np.float32)
            if self.beam_radius:
                beam *= np.sqrt(gaussian_profile(self.shape, self.beam_radius))
        return Coupling(
            self.modulation,
            leak=(modulated * self.leak + unmodulated) / lit,
            beam=beam,
            fractional=bool(self.crosstalk or self.ghost or self.zero_order_jitter_rad),
            vibrating=self.zero_order_jitter_rad > 0,
        )

    def drive(self, patterns: Array, before: Array | None, key: np.uint64, first: int) -> Array:
        """The drive of `Coupling`, a row for each checked pattern: x, or exp(ix) for phases.

        ``before`` is the pattern that was shown last, if any. ``key`` and ``first`` select the frames' noise.
        """
        x = self._response(patterns)
        if self.ghost:
            x = self._with_ghost(x, before)
        if self.crosstalk:
            x = self._with_crosstalk(x)
        if self.phase_error_rad:
            x = x + self.phase_error_rad * normals_for(Draw.PHASE_ERROR, key, first, *x.shape)
        if self.modulation == "phase":
            x = phasors(x)
        if self.zero_order_jitter_rad:
            x = x + self._zero_order_swing(key, first, len(x))
        return x

    def _response(self, patterns: Array) -> Array:
        """The amplitudes or phases that the panel makes of these patterns."""
        x = patterns.reshape(len(patterns), self.segments)
        full_range = math.tau if self.modulation == "phase" else 1.0
        if self.greys:
            phases = np.array(self.greys, np.float32) * np.float32(math.tau / GREYS)
            x = phases[level_index(x, "phase", len(phases))]
        elif self.levels and self.modulation != "binary":
            step = math.tau / self.levels if self.modulation == "phase" else 1 / (self.levels - 1)
            x = (level_index(x, self.modulation, self.levels) * step).astype(np.float32)
        if self.grey_bend or self.stroke_turns != 1:
            grey = self._wrapped(x) / full_range
            x = full_range * self.stroke_turns * (grey + self.grey_bend * grey * (1 - grey))
        elif self.ghost or self.crosstalk:  # a panel is driven with wrapped phases, so those are what mixes
            x = self._wrapped(x)
        return x

    def _wrapped(self, x: Array) -> Array:
        return x % math.tau if self.modulation == "phase" else x.astype(np.float32)

    def _with_ghost(self, x: Array, before: Array | None) -> Array:
        last = np.zeros_like(x[:1]) if before is None else self._response(before[None])
        earlier = np.concatenate([last, x[:-1]])
        return np.asarray((1 - self.ghost) * x + self.ghost * earlier)

    def _with_crosstalk(self, x: Array) -> Array:
        grid = x.reshape(len(x), *self.shape)
        edged: Array = np.pad(grid, ((0, 0), (1, 1), (1, 1)), "edge")
        around = edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:]
        return np.asarray(grid + self.crosstalk * (around / 4 - grid)).reshape(x.shape)

    def _zero_order_swing(self, key: np.uint64, first: int, count: int) -> Array:
        """How far the zero order's field is from its place of rest, in units of the drive, as (count, 1)."""
        phases = self.zero_order_jitter_rad * normals_for(Draw.ZERO_ORDER, key, first, count)
        amplitude = math.sqrt(self.zero_order / (1 - self.zero_order)) / (1 - self.leak)
        return np.asarray(amplitude * (phasors(phases) - 1))
