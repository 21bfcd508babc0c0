"""The flaws that the scorecard tries, each at three strengths."""

from dataclasses import dataclass, field

from calibration import causes
from optics.description import Modulation


@dataclass(frozen=True)
class Flaw:
    """One kind of flaw.

    Attributes
    ----------
    name
        As the scorecard prints it.
    key, strengths
        A set-up key, and its values from mild to severe.
    causes
        The names that are right as a first cause.
    breaks_from
        The first of the strengths, counting from 0, at which `doctor` and the gate must fail. None if the model holds
        in spite of the flaw, so that only a wrong figure counts against a check.
    also
        Further keys that the flaw needs.
    undone_by
        The key of another flaw, and the first of its strengths at which the two cancel.
    """

    name: str
    key: str
    strengths: tuple[float, float, float]
    causes: tuple[str, ...]
    breaks_from: int | None = None
    also: dict[str, float] = field(default_factory=dict)
    modulations: tuple[Modulation, ...] = ("binary", "phase")
    undone_by: tuple[str, int] | None = None


FLAWS = (
    Flaw("incoherent light", "medium.coherence", (0.5, 0.2, 0), (causes.INCOHERENT, causes.SEVERAL_MODES), 1),
    Flaw("unpolarised light", "medium.polarisation", (0.7, 0.4, 0), (causes.SEVERAL_MODES,)),
    Flaw("dim light", "medium.flux_e_per_s", (30, 1, 0), (causes.TOO_DIM,), 2),
    Flaw("flicker", "medium.flicker", (0.02, 0.06, 0.2), (causes.UNSTEADY,)),
    Flaw("fading laser", "medium.fade_s", (100, 5, 0.5), (causes.UNSTEADY,), 2),
    Flaw("drift", "medium.decorrelation_s", (60, 5, 0.05), (causes.DRIFT,), 1),
    Flaw("small grains", "medium.grain_px", (1.5, 1, 0.7), (causes.SMALL_GRAINS,)),
    Flaw("large grains", "medium.grain_px", (3, 5, 8), (causes.LARGE_GRAINS,)),
    Flaw("halo", "medium.halo_radius", (2, 1, 0.5), (causes.UNEVEN_BEAM,)),
    Flaw("uneven beam", "slm.beam_radius", (2, 1, 0.6), (causes.UNEVEN_BEAM,), 1),
    Flaw("ghost", "slm.ghost", (0.05, 0.3, 1), (causes.LAG,), 1),
    Flaw("vibration", "slm.zero_order_jitter_rad", (0.1, 0.5, 2), (causes.UNSTEADY,), 1, {"slm.zero_order": 0.01}),
    Flaw("leakage", "slm.contrast", (100, 20, 3), (causes.LEAKAGE,), modulations=("binary",)),
    Flaw(
        "wrong stroke",
        "slm.stroke_turns",
        (0.95, 0.8, 2),
        (causes.GREY_TABLE,),
        2,
        modulations=("phase",),
        undone_by=("slm.grey_bend", 1),  # the grey for π then no longer gives a whole turn
    ),
    Flaw("bent greys", "slm.grey_bend", (0.1, 0.4, 1), (causes.GREY_TABLE,), modulations=("phase",)),
    Flaw("gamma", "camera.gamma", (0.9, 0.7, 0.45), (causes.NOT_LINEAR,), 0),
    Flaw("low ceiling", "camera.ceiling", (4094, 3000, 1023), (causes.SATURATED,)),
    Flaw(
        "overexposure",
        "camera.exposure_s",
        (0.003, 0.03, 0.3),
        (causes.SATURATED,),
        1,
        undone_by=("medium.flux_e_per_s", 0),
    ),
    Flaw("shortest exposure", "camera.shortest_exposure_s", (1e-5, 5.9e-5, 1e-3), (causes.SATURATED,)),
    Flaw("offset pattern", "camera.offset_pattern", (1, 3, 6), (), also={"camera.black_level": 30}),
    Flaw("rolling bands", "camera.bands", (0.01, 0.05, 0.2), (causes.UNSTEADY,), 1),
    Flaw("blinking pixels", "camera.blinking_pixels", (0.002, 0.01, 0.03), ()),
)
