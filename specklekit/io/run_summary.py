"""What ``specklekit info`` finds out about a recording."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from devices.recording.inspection import Inspection, inspect, is_on_purpose
from devices.recording.probes import take
from devices.recording.reader import Recording
from optics.rows import Array, block_rows, runs, spread

if TYPE_CHECKING:
    from calibration.drift import DriftReport

_SAMPLE_FRAMES = 256  # that tell the light where not every frame is read
_LISTED = 10


@dataclass(frozen=True)
class RunSummary:
    """A recording, and what reading it has shown."""

    run: Recording
    inspection: Inspection | None
    """None unless every frame was read."""
    mean_level: float | None
    saturated_fraction: float | None
    drift: DriftReport | None

    @property
    def is_sound(self) -> bool:
        """Nothing is damaged, and nothing is spoiled but on purpose. No fault of the camera is on purpose."""
        found = self.inspection
        if found is None:
            return True
        if found.damaged.size or found.damaged_probes.size or not found.patterns_hold:
            return False
        return all(is_on_purpose(self.run) and spoiled.culprit != "camera" for spoiled in found.spoiled)

    def summary(self) -> dict[str, Any]:
        """As ``--json`` prints it."""
        run = self.run
        facts: dict[str, Any] = {
            "path": str(run.path),
            "count": run.count,
            "planned": run.planned,
            "exposed": run.exposed,
            "complete": run.count == run.planned,
            "shuffled": run.shuffled,
            "imported": run.imported,
            "on_purpose": is_on_purpose(run),
            "damaged": None,
        }
        if found := self.inspection:
            facts["sound"] = self.is_sound
            facts["damaged"] = found.damaged.tolist()
            facts["damaged_probes"] = found.damaged_probes.tolist()
            facts["clipped_frames"] = found.clipping.frames
            facts["spoiled"] = [
                {"culprit": each.culprit, "cause": each.cause, "frames": np.sort(each.frames).tolist()}
                for each in found.spoiled
            ]
        if self.mean_level is not None:
            facts["mean_level"] = self.mean_level
            facts["saturated_fraction"] = self.saturated_fraction
        if self.drift:
            facts["moved_from_frame"] = self.drift.moved_from_frame
        return facts | dataclasses.asdict(run.description) | {"series": run.series, "versions": run.versions}

    def table(self) -> list[tuple[str, str]]:
        run = self.run
        about = run.description
        depth = f"{about.bit_depth}-bit" if about.bit_depth else "ideal"
        states = {"unfinished": run.count < run.planned, "shuffled": run.shuffled, "imported": run.imported}
        state = "".join(f" ({name})" for name, holds in states.items() if holds)
        rows = [
            ("frames", f"{run.exposed:,} of {run.planned:,}{state}"),
            ("SLM", "{} x {}, {}".format(*about.input_shape, about.modulation)),
            ("camera", "{} x {}, {}, black level {:g}".format(*about.frame_shape, depth, about.black_level)),
            ("exposure", f"{about.exposure_s:g} s" if about.exposure_s else "none"),
        ]
        if not run.imported:
            rows.append(("seed", f"{about.physics.get('seed', 'none')}, series {run.series}"))
        if self.mean_level is not None:
            rows.append(("light", f"mean {self.mean_level:.4g} above black, {self.saturated_fraction:.2%} saturated"))
        if self.drift:
            steady = f"held still through {len(run.probed)} probes"
            rows.append(("medium", self.drift.causes[0] if self.drift.causes else steady))
        if self.inspection:
            rows += self._findings(self.inspection)
        return rows

    def _findings(self, found: Inspection) -> list[tuple[str, str]]:
        remedy = "" if self.run.imported else "; --resume exposes it again"
        rows = []
        if found.damaged.size:
            rows.append(("checksums", f"FAILED for frame {_listed(found.damaged)}{remedy}"))
        if found.damaged_probes.size:
            rows.append(("checksums", f"FAILED: damaged probe before frame {_listed(found.damaged_probes)}{remedy}"))
        if not found.patterns_hold:
            rows.append(("checksums", "FAILED for the patterns"))
        rows = rows or [("checksums", "all hold")]
        for spoiled in found.spoiled:
            is_meant = is_on_purpose(self.run) and spoiled.culprit != "camera"
            text = f"{spoiled.cause}: frame {_listed(spoiled.frames)} ({len(spoiled.frames):,} in all)"
            rows.append(("on purpose" if is_meant else "SPOILED", text))
        return rows


def summarise(path: Path, verify: bool = True) -> RunSummary:
    """``verify`` reads every frame. Otherwise a sample tells the light, and nothing is judged."""
    with Recording(path) as run:
        inspection = inspect(run) if verify else None
        if inspection:
            mean_level = inspection.mean_level
            saturated = None if mean_level is None else inspection.clipping.share
        else:
            mean_level, saturated = _light_of_a_sample(run)
        drift = None
        if len(run.probed) > 1 and not run.damaged_probes().size:
            from calibration.drift import recorded_drift  # SciPy is slow to import

            drift = recorded_drift(run)
    return RunSummary(run, inspection, mean_level, saturated, drift)


def _light_of_a_sample(run: Recording) -> tuple[float | None, float | None]:
    """The mean level above black, and the share of the values that are saturated."""
    about = run.description
    rows = spread(run.schedule.rows(0, run.exposed), min(_SAMPLE_FRAMES, block_rows(about.pixels)))
    if not rows.size:
        return None, None
    sample = take(run.stored("frames"), rows)
    saturated = float((sample >= about.saturation).mean()) if about.saturation else 0.0
    return float(sample.mean(dtype=float)) - about.black_level, saturated


def _listed(numbers: Array) -> str:
    """Such as "4, 17-20, ..."."""
    pieces = runs(np.sort(numbers))
    words = [f"{piece[0]}-{piece[-1]}" if len(piece) > 1 else str(piece[0]) for piece in pieces[:_LISTED]]
    return ", ".join(words) + (", ..." if len(pieces) > _LISTED else "")
