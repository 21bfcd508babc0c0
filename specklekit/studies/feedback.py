"""The feedback study: a writable bit, a bank that remembers a sequence, and the same loop closed through light."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from devices.storage import new_file
from optics.backend import Backend
from optics.rows import Array
from specklekit.io.setup import open_backend
from specklekit.studies import laser
from specklekit.studies.feedback_bit import writable_bit
from specklekit.studies.feedback_memory import Memory
from specklekit.studies.findings import Findings
from specklekit.studies.folder import results_folder
from specklekit.studies.store import Say

_MOST_TRIALS = 10_000


def reproduce_feedback(
    out: str | os.PathLike[str],
    *,
    series: Array | None = None,
    backend: Backend | None = None,
    trials: int = 30,
    seed: int = 0,
    say: Say = lambda message: None,
) -> Findings:
    """Write the report and ``export.npz`` into a new folder. By default the series is the Santa Fe laser's."""
    if not (1 <= trials <= _MOST_TRIALS and seed >= 0):
        raise ValueError(f"need 1 to {_MOST_TRIALS:,} trials and a seed of 0 or more, not {trials} and {seed}")
    with results_folder(Path(out), ["export.npz", "report.html", "result.json"]) as folder:
        return _fill(folder, series, backend, trials, seed, say)


def _fill(folder: Path, series: Array | None, backend: Backend | None, trials: int, seed: int, say: Say) -> Findings:
    bit_claims, bit_section = writable_bit(seed)
    memory = Memory(seed)
    contest = laser.contest(backend or open_backend(laser.BENCH, seed=seed), series, trials, seed, say)
    arrays: dict[str, Any] = memory.arrays | contest.arrays
    with new_file(folder / "export.npz") as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)

    def write(name: str, content: bytes) -> Path:
        with new_file(folder / name) as draft:
            draft.write_bytes(content)
        return folder / name

    findings = Findings(
        "The feedback study",
        "export.npz holds the weights, inputs, targets and predictions, and result.json the seeds and settings.",
        bit_claims + memory.claims(),
        {"seed": seed, "memory": memory.results, "laser": contest.results},
        folder / "report.html",
    )
    bench = "the given bench" if backend else "a simulated bench"
    source = f"The bit and the banks are computed, with seed {seed}. The optical reservoir runs on {bench}."
    return findings.written([bit_section, memory.section(), contest.section], source, write)
