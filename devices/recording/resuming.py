"""Whether a bench is still the one that a recording was begun on."""

import numpy as np

from devices.recording.layout import patterns_crc32
from devices.recording.probes import Numbers, take
from devices.recording.reader import Recording
from optics.bench import Bench
from optics.description import difference
from optics.rows import Rows
from optics.witness import Witness

LEAST_MEDIUM = 0.9
"""A run does not go on where its speckle correlates less than this with what it was."""
MOST_POWER_CHANGE = 0.2
"""Nor where the light has changed by more than this share. A warm laser wanders by a few per cent."""

_WITNESS_FRAMES = 32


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


def check_same_settings(bench: Bench, recording: Recording) -> None:
    """Give the bench the recorded exposure if it has none, and refuse any other difference."""
    stored = recording.description
    bench.adopt(stored)
    if bench.adjustable and bench.exposure_s is None:
        bench.keep_exposure(stored.exposure_s)
    if change := difference(stored, bench.describe()):
        raise ValueError(f"cannot resume {recording.path}: {change}")


def check_same_medium(bench: Bench, recording: Recording, damaged: Numbers) -> None:
    """A physical medium has no identity to compare, so the last stored patterns are shown again."""
    if recording.description.medium is not None or bench.recording is not None:
        return
    exposed = recording.schedule.rows(0, recording.exposed)
    rows = exposed[~np.isin(exposed, damaged)][-_WITNESS_FRAMES:]
    if not rows.size:
        return
    stored = Witness(take(recording.patterns, rows), take(recording.stored("frames"), rows), bench.modulation)
    likeness = stored.compare(stored.again(bench), bench.black_level)
    if likeness.power_off_by(MOST_POWER_CHANGE):
        change = f"the light is at {likeness.power:.0%} of what it was"
    elif likeness.medium_below(LEAST_MEDIUM):
        change = "its last patterns no longer give the speckle that it holds"
    else:
        return
    raise ValueError(f"cannot resume {recording.path}: the medium or the light has changed: {change}")
