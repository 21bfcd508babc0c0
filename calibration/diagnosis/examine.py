"""Running the tests in the right order.

One flaw upsets the tests of other assumptions: a late camera seems to drift, and a drifting medium seems not to
interfere. So each stage assumes only what the stages before it have found to hold, and the first to fail is the last.
"""

from dataclasses import dataclass, field

import numpy as np

from calibration.causes import BAD_FRAMES, DRIFT, LAG, TOO_DIM, UNSTEADY, cause, name_of, named
from calibration.diagnosis import light, paired, still
from calibration.diagnosis.evenly_lit import evenly_lit, leakage, measure_beam
from calibration.diagnosis.gamma import Gamma, fit_gamma, power_law
from calibration.diagnosis.interfering import interfering
from calibration.diagnosis.linear import automatic_gain, fit_curve, linear, model_error
from calibration.diagnosis.report import Diagnosis
from calibration.diagnosis.sample import Sample
from calibration.diagnosis.verdict import Verdict
from optics.rows import Array

_FEW_BAD_FRAMES = 5
_FEW_BAD_SHARE = 0.01
_ROUGHEST_GAMMA = 0.06  # its standard error, on a restless bench
_STEEP_GAMMA = 1.4  # heaps the noise on a few pixels, which looks like vibration
_DARK = 0.01  # of the range
_GROSS_FADE = 0.25
_SURELY_INCOHERENT = 0.2  # neither a bent camera nor an uneven beam lowers the visibility as far


@dataclass
class _Findings:
    causes: list[str] = field(default_factory=list)
    weaknesses: list[str] = field(default_factory=list)
    figures: dict[str, float | None] = field(default_factory=dict)

    def add(self, verdict: Verdict, figure: str | None = None, *, first: bool = False) -> bool:
        """Keep a verdict, and its figure under that name. Returns whether the bench fails by it."""
        if figure:
            self.figures[figure] = verdict.figure
        if verdict.cause:
            kept = self.causes if verdict.fatal else self.weaknesses
            kept.insert(0 if first else len(kept), verdict.cause)
        return verdict.fatal

    def fail_by(self, name: str) -> None:
        """Make a cause of the weakness with this name, if there is one."""
        self.causes += named(self.weaknesses, name)
        self.weaknesses = [text for text in self.weaknesses if name_of(text) != name]


def examine(sample: Sample) -> Diagnosis:
    """All that the frames themselves tell."""
    found = _Findings()
    clipping = light.clipping(sample)
    repeated = len(sample.model_pairs) > 0
    if repeated and _is_paired(sample, found) and not sample.clips and _is_still(sample, found):
        _test_model(sample, found, clipping)
    else:
        found.add(clipping)
        restless = named(found.causes, LAG, DRIFT, UNSTEADY)
        if restless and not sample.clips and sample.swing > sample.noise:
            _test_restless_for_bend(sample, found)
    found.add(_too_many_bad_frames(sample))
    figure = found.figures.get
    return Diagnosis(
        causes=tuple(found.causes),
        weaknesses=tuple(found.weaknesses),
        notes=_left_out(sample) + _not_tested(found, repeated=repeated),
        ceiling=sample.ceiling,
        bad_pixels=_in_whole_frame(sample),
        bad_frames=int(sample.bad_frames.sum()),
        saturated_fraction=clipping.figure,
        signal_to_noise=figure("signal"),
        nonlinearity=figure("linearity"),
        gamma=figure("gamma"),
        visibility=figure("interference"),
        drift=figure("drift"),
        flicker=figure("flicker"),
        ghost=figure("lag"),
        evenness=figure("the beam's profile"),
    )


def _is_paired(sample: Sample, found: _Findings) -> bool:
    if found.add(paired.copies(sample)) or found.add(paired.whole_frames_late(sample)):
        return False
    return not (found.add(automatic_gain(sample)) or found.add(paired.ghost(sample), "lag"))


def _is_still(sample: Sample, found: _Findings) -> bool:
    """Bands seem to drift if they roll slowly, and so does a light that goes out. Drift wobbles too."""
    fading = still.fading(sample)
    if found.add(still.bands(sample)) or (abs(fading.figure or 0) > _GROSS_FADE and found.add(fading)):
        return False
    if found.add(still.drift(sample), "drift") or found.add(still.wobble(sample)):
        return False
    found.add(still.flicker(sample), "flicker")
    return not found.add(fading)


def _test_model(sample: Sample, found: _Findings, clipping: Verdict) -> None:
    """The pixels that clipped are not in the sample, so the rest can be tested in spite of them."""
    if found.add(light.signal(sample), "signal"):
        found.add(clipping)
        return
    error = model_error(sample)
    beam = measure_beam(sample)
    curve = fit_curve(sample)
    gamma = fit_gamma(sample)
    bent = linear(sample, error, curve)
    uneven = evenly_lit(sample, beam)
    visibility = interfering(sample, beam, error, curve)

    surely_incoherent = visibility.fatal and visibility.figure is not None and visibility.figure < _SURELY_INCOHERENT
    if surely_incoherent:
        found.add(visibility, "interference")
    found.add(clipping)
    if not _is_linear(found, bent, gamma):
        if visibility.figure is None:  # the curve itself may be all that seems to interfere
            found.add(visibility)
        return
    found.add(light.grains(sample))
    found.add(leakage(sample, beam))
    if not found.add(uneven, "the beam's profile") and not surely_incoherent:
        found.add(visibility, "interference")
    is_dark = sample.level < _DARK * (sample.span or 0) and not sample.repeatable_rounding
    if is_dark and gamma and found.figures["gamma"] is None and not found.causes:
        found.fail_by(TOO_DIM)  # since it hides whether the camera is linear


def _is_linear(found: _Findings, bent: Verdict, gamma: Gamma | None) -> bool:
    """Either test may find a bend. Both give their figure, and the graver one its cause."""
    law = power_law(gamma)
    found.figures |= {"linearity": bent.figure, "gamma": law.figure}
    return not found.add(max(law, bent, key=lambda verdict: (verdict.fatal, verdict.cause is not None)))


def _test_restless_for_bend(sample: Sample, found: _Findings) -> None:
    """A gamma stands out even from a ghost or from drift, and it spoils figures that those do not."""
    gamma = fit_gamma(sample)
    if gamma is None or gamma.error > _ROUGHEST_GAMMA:
        return
    law = power_law(gamma)
    found.figures["gamma"] = law.figure
    found.add(law, first=gamma.value > _STEEP_GAMMA)


def _too_many_bad_frames(sample: Sample) -> Verdict:
    count = int(sample.bad_frames.sum())
    frames = len(sample.bad_frames)
    if count <= max(_FEW_BAD_FRAMES, _FEW_BAD_SHARE * frames):
        return Verdict(count)
    evidence = f"{count} of {frames} frames are black, torn or repeated"
    return Verdict(count, cause(BAD_FRAMES, evidence, "check the camera's cable and trigger, and lower its rate"), True)


def _left_out(sample: Sample) -> tuple[str, ...]:
    notes = []
    if sample.bad_pixels.any():
        places = np.argwhere(sample.bad_pixels) * sample.shots.stride
        listed = ", ".join(f"({row}, {column})" for row, column in places[:5]) + ", ..." * (len(places) > 5)
        notes.append(
            f"left out {len(places)} bad pixel(s), which blink, hold a time stamp, or are hot or dead: {listed}"
        )
    if sample.bad_frames.any():
        places = sample.shots.places[sample.bad_frames]
        listed = ", ".join(map(str, places[:5])) + ", ..." * (len(places) > 5)
        notes.append(f"left out {len(places)} bad frame(s), unlike their repeats: {listed}")
    if sample.ceiling != sample.shots.about.saturation:
        notes.append(ceiling_note(sample.ceiling))
    return tuple(notes)


def ceiling_note(ceiling: float | None) -> str:
    return f"the sensor clips at {ceiling:g} counts, lower than is stated: set camera.saturation = {ceiling:g}"


def _not_tested(found: _Findings, *, repeated: bool) -> tuple[str, ...]:
    if not repeated:
        return ("only the ceiling was tested, since no pattern was exposed twice",)
    assumptions = "lag", "drift", "linearity", "interference", "the beam's profile"
    failed = set(map(name_of, found.causes))
    missing = ", ".join(name for name in assumptions if found.figures.get(name) is None and name not in failed)
    if not missing:
        return ()
    reason = f"because of the flaw '{name_of(found.causes[0])}'" if found.causes else "as these frames do not allow it"
    return (f"not measured, {reason}: {missing}",)


def _in_whole_frame(sample: Sample) -> Array:
    down, across = sample.shots.stride
    bad = np.zeros(sample.shots.about.frame_shape, bool)
    bad[::down, ::across] = sample.bad_pixels
    return bad
