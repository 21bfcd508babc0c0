"""Whether a bench is still the one that a recording was begun on."""

import numpy as np

from devices.recording.defects import energy_of
from devices.recording.guard import change_of
from devices.recording.inspection import inspect, is_on_purpose
from devices.recording.layout import patterns_crc32
from devices.recording.probes import Numbers, take
from devices.recording.reader import Recording
from optics.bench import Bench
from optics.description import difference
from optics.rows import Rows, runs
from optics.witness import Witness

_WITNESS_FRAMES = 16
_OPENING_FRAMES = 256  # from which the witnesses are chosen


def check_same_run(recording: Recording, patterns: Rows, series: int | None, shuffle: bool) -> None:
    """Refuse to resume with other patterns or options. An option that is left out is taken from the file."""
    refusal = f"cannot resume {recording.path}"
    if recording.imported:
        raise ValueError(f"{refusal}: it was imported, so its bench is not known")
    same_shape = tuple(patterns.shape) == (recording.planned, *recording.description.input_shape)
    if not same_shape or patterns_crc32(patterns, recording.description) != recording.patterns_crc32:
        raise ValueError(f"{refusal}: it was started with other patterns")
    if series not in (None, recording.series):
        raise ValueError(f"{refusal}: series was {recording.series} and is now {series}")
    if shuffle and not recording.shuffled:
        raise ValueError(f"{refusal} in a shuffled order: it was started in the order of its patterns")


def places_to_resume(bench: Bench, recording: Recording, guard: bool) -> list[range]:
    """The places that lack a sound frame. A bench that is no longer the same is refused."""
    _check_same_settings(bench, recording)
    is_physical = recording.description.medium is None
    inspection = inspect(recording)
    bad_rows = np.union1d(inspection.damaged, inspection.damaged_probes)
    if guard and not is_on_purpose(recording):
        for spoiled in inspection.spoiled:
            bad_rows = np.union1d(bad_rows, spoiled.frames)
    wanted = runs(np.sort(recording.schedule.places_of(bad_rows)))
    if recording.exposed < recording.planned:
        wanted.append(range(recording.exposed, recording.planned))
    if wanted and guard and is_physical:
        _check_same_medium(bench, recording, bad_rows)
    return wanted


def _check_same_settings(bench: Bench, recording: Recording) -> None:
    """Give the bench the recorded exposure if it has none, and refuse any other difference."""
    stored = recording.description
    bench.adopt(stored)
    if bench.adjustable and bench.exposure_s is None:
        bench.keep_exposure(stored.exposure_s)
    if change := difference(stored, bench.describe()):
        raise ValueError(f"cannot resume {recording.path}: {change}")


def _check_same_medium(bench: Bench, recording: Recording, bad_rows: Numbers) -> None:
    """A physical medium has no identity to compare, so some of the first patterns are shown again.

    The last ones would not do: a bench could then creep away in small steps, one with each resuming.
    """
    exposed = recording.schedule.rows(0, recording.exposed)
    opening = exposed[~np.isin(exposed, bad_rows)][:_OPENING_FRAMES]
    if not opening.size:
        return
    energy = energy_of(take(recording.patterns, opening), recording.description)
    rows = opening[2 * energy >= energy.max()][:_WITNESS_FRAMES]
    stored = Witness(take(recording.patterns, rows), take(recording.stored("frames"), rows), bench.modulation)
    if stop := change_of(stored.compare(stored.again(bench), bench.black_level)):
        raise ValueError(f"cannot resume {recording.path}, since the medium or the light has changed: {stop.cause}")
