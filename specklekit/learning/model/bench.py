"""Whether a model holds on the bench as it is now, and how the laser's power has changed since it was fitted."""

import math

import numpy as np

from devices.recording.reader import Recording
from optics.description import EVERYTHING, EXPOSURE, Description, difference
from optics.witness import Witness

DEPENDS_ON = EVERYTHING
"""The fields of a `Description` that a model depends on."""
SHARED_WITH_A_TWIN = "input_shape", "frame_shape", "modulation"
"""Those that must agree where the medium has another identity, as that of a twin has. Frames then decide the rest."""

_LEAST_LIKENESS = 0.8  # below it, a fifth of the features' variance is new to the readout
# Frames of other patterns tell less, since their noise lowers the figure too. Another identity must be clearly above
# this, and not merely be too dim to tell.
_ROUGH_LIKENESS = 0.5
_CLEARLY = 3  # standard errors
_MOST_POWER_RATIO = 2  # beyond it the noise, the room light and the ceiling are no longer what the readout learnt
_WORTH_A_NOTE = 0.02  # change of power
_MOST_CHANGE_IN_A_RUN = 0.05


def require_same_fields(
    stored: Description, present: Description, witness: Witness | None, same_exposure: bool = False
) -> bool:
    """Refuse a bench whose description differs. Returns whether its frames must be looked at too.

    ``same_exposure`` asks for that even of a twin, where one correction of the power could not serve every layer.
    """
    is_another_bench = witness is not None and stored.medium != present.medium
    fields: tuple[str, ...] = DEPENDS_ON
    if is_another_bench:
        fields = SHARED_WITH_A_TWIN + (EXPOSURE if same_exposure else ())
    if change := difference(stored, present, fields):
        raise _does_not_hold(change)
    return witness is not None and (is_another_bench or not present.still)


def power_in_recording(stored: Description, witness: Witness | None, run: Recording) -> float:
    """As `power_now`, for frames of other patterns."""
    require_frames(run)
    if require_same_fields(stored, run.description, witness) and witness:
        return power_now(stored, witness, run.description, Witness.of_recording(run))
    return 1.0


def require_frames(run: Recording) -> None:
    if run.count < run.exposed or not run.count:
        raise ValueError(f"{run.path} is unfinished, and its frames are not its first patterns': resume it")


def power_now(stored: Description, witness: Witness, present: Description, later: Witness) -> float:
    """The power over what it was, or 1 if it has not clearly changed. Another medium is refused."""
    likeness = witness.compare(later, stored.black_level, present.black_level)
    ratio = likeness.power
    # Other patterns than the witness's pass a little more or less light, by the luck of the grains.
    same_patterns = np.array_equal(later.patterns[-1], witness.patterns[-1])
    luck = 0.0 if same_patterns else 1 / math.sqrt(stored.pixels)
    has_changed = likeness.power_off_by(luck)
    is_far_off = has_changed and not 1 / _MOST_POWER_RATIO < ratio < _MOST_POWER_RATIO

    is_shown_alike = likeness.medium - _CLEARLY * likeness.medium_error > _ROUGH_LIKENESS
    has_moved = likeness.medium_below(_LEAST_LIKENESS if same_patterns else _ROUGH_LIKENESS)
    if stored.medium != present.medium and not is_far_off and (has_moved or not is_shown_alike):
        raise _does_not_hold(f"{difference(stored, present)}, and its frames do not show the same medium")
    if is_far_off:
        raise _does_not_hold(f"the light is at {100 * ratio:.0f} % of its power during training")
    if has_moved:
        raise _does_not_hold("the medium has changed, as its frames show")
    return ratio if has_changed else 1.0


def require_steady(stored: Description, witness: Witness, present: Description, later: Witness, power: float) -> None:
    """Refuse a run at whose end the bench is no longer what it was at the start."""
    ratio = power_now(stored, witness, present, later) / power
    if abs(ratio - 1) > _MOST_CHANGE_IN_A_RUN:
        raise ValueError(f"the laser's power changed by {100 * (ratio - 1):+.0f} % during the run: let it settle")


def power_notes(power: float) -> list[str]:
    if abs(power - 1) < _WORTH_A_NOTE:
        return []
    return [f"the light is at {100 * power:.0f} % of its power during training, and the frames were corrected for that"]


def _does_not_hold(reason: str) -> ValueError:
    return ValueError(f"the model does not hold for this bench: {reason}")
