"""The result of a diagnosis."""

from dataclasses import dataclass, field

from calibration.causes import named
from calibration.report import Report
from optics.rows import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Diagnosis(Report):
    """Whether a bench obeys z = |Mx|² through a linear camera. A figure that could not be measured is None.

    Attributes
    ----------
    causes
        The flaws by which the bench fails, likeliest first, each as "name: evidence; remedy".
    weaknesses
        Milder flaws in the same form. They fail nothing, but may explain why a demanding check fails.
    notes
        What was left out, and what could not be tested.
    exposure_s
        The exposure of the frames, in seconds, if it can be set. Unless one was given, it suits half-lit patterns.
    exposure_delay
        How many frames pass before a new exposure is in force.
    ceiling
        The count at which the sensor really clips. It is the stated one unless the frames show a lower one.
    black_level
        The counts with no light, as measured.
    bad_pixels
        (rows, columns) True for pixels that blink, hold a time stamp, or are hot or dead.
    bad_frames
        How many frames were left out, as black, torn or repeated.
    saturated_fraction
        The share of the values that clipped.
    signal_to_noise
        The rms change that the patterns make in a pixel, over its rms noise.
    nonlinearity
        The rms of sums of frames that vanish on a linear camera, over the speckle's spread. Gamma 0.9 gives 0.08.
    gamma
        The power of the light that the counts follow: 1 on a linear camera. It is right to 0.075, plus a third of its
        distance from 1.
    visibility
        How deeply the segments interfere: 1 for one mode, 0.71 for two, and 0 for incoherent light.
    drift
        The share of the speckle that changed while the frames were taken.
    flicker
        The rms change of the light from frame to frame, relative to its mean.
    ghost
        The share of the pattern before that stays in a frame.
    evenness
        The light on the dim parts of the SLM, over that on the brightest ninth.
    """

    weaknesses: tuple[str, ...] = ()
    exposure_s: float | None = None
    exposure_delay: int | None = None
    ceiling: float | None = None
    black_level: float | None = None
    bad_pixels: Array = field(repr=False)
    bad_frames: int = 0
    saturated_fraction: float | None = None
    signal_to_noise: float | None = None
    nonlinearity: float | None = None
    gamma: float | None = None
    visibility: float | None = None
    drift: float | None = None
    flicker: float | None = None
    ghost: float | None = None
    evenness: float | None = None

    def among(self, *names: str) -> tuple[str, ...]:
        """Those of the ``causes`` that have one of these names."""
        return named(self.causes, *names)

    def explain(self, *names: str) -> tuple[str, ...]:
        """For a check that has failed: the causes and then the weaknesses with these names, or all of them."""
        suspects = self.causes + self.weaknesses
        return named(suspects, *names) if names else suspects
