"""The whole chain on a simulated noisy camera: record, pass the gate, read out text, report."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibration.rank import RankReport, check_rank, gate_patterns
from devices.recording.reader import Recording
from devices.recording.recorder import record
from readout.scoring import ReadoutName
from specklekit.checks.views import view
from specklekit.io.corpus import python_manual
from specklekit.io.outputs import to_json, write_new
from specklekit.io.setup import open_backend
from specklekit.learning.text.task import TextResult, TextTask
from specklekit.reports.page import Section, ladder_table, render
from specklekit.reports.plots import plot_frames, plot_ladder
from specklekit.studies.folder import results_folder

_FILES = "setup.toml", "gate.h5", ".gate.h5.lock", "text.h5", ".text.h5.lock", "result.json", "report.html"

SETUP = """\
seed = 0

[slm]
driver = "simulated"
shape = [9, 9]            # three slots of 27 segments
modulation = "binary"

[medium]
flux_e_per_s = 5e5        # on one pixel, from one lit segment
flicker = 0.01

[camera]
driver = "simulated"
shape = [32, 64]
bit_depth = 12
full_well_e = 30000
read_noise_e = 5
exposure_s = 0.001"""


@dataclass(frozen=True)
class Demo:
    page: Path
    gate: RankReport
    readouts: list[TextResult]

    def summary(self) -> dict[str, Any]:
        readouts = {result.config["readout"]: result.summary() for result in self.readouts}
        return {"gate": self.gate.summary()} | readouts


def run_demo(out: Path, say: Callable[[str], None]) -> Demo:
    """Fill ``out``, or, if it holds anything, a new folder inside it."""
    with results_folder(out, _FILES) as folder:
        return _fill(folder, say)


def _fill(folder: Path, say: Callable[[str], None]) -> Demo:
    setup = folder / "setup.toml"
    gate_run = folder / "gate.h5"
    text_run = folder / "text.h5"
    write_new(setup, SETUP)
    task = TextTask(python_manual(), window=3)
    with open_backend(setup) as backend:
        say(f"Recording the rank gate and {task.frames:,} windows of text")
        record(backend, gate_patterns(backend), gate_run, series=0)  # a stated series gives everyone the same figures
        record(backend, task.patterns(backend), text_run, series=1)
    with open_backend(gate_run) as replay:
        gate = check_rank(replay)

    def read_out(name: ReadoutName) -> TextResult:
        say(f"Fitting the {name} readout from the recording")
        with open_backend(text_run) as replay:
            return task.run(task.stack(replay), name)

    demo = Demo(folder / "report.html", gate, [read_out("ridge"), read_out("logistic")])
    write_new(folder / "result.json", to_json(demo.summary()))
    write_new(demo.page, _page(demo, text_run))
    return demo


def _page(demo: Demo, text_run: Path) -> str:
    with Recording(text_run) as run:
        speckle = plot_frames(run.patterns[:3], run.frames[:3])
    gate = demo.gate
    logistic = demo.readouts[-1]
    sections = [
        Section(
            "The speckle",
            "Three characters light three of the SLM's 81 segments. The medium mixes their light, and a simulated "
            "12-bit camera reads it, with shot noise, read noise and laser flicker.",
            speckle,
            caption=f"The first 3 of {run.count:,} patterns, each above its frame.",
        ),
        Section(
            "The rank gate",
            "Each of the 729 pairs of characters is exposed twice. The difference between the exposures measures the "
            "noise. If 729 singular values stand above it, a linear readout can learn any function of the pair.",
            view(gate).draw(),
            view(gate).table,
            caption=view(gate).check.caption,
        ),
        Section(
            "The ladder",
            "Readouts fitted on the recording predict the next character of Python's language reference. A 4-gram "
            "sees the same three characters as they do. Training, validation and test frames are separate exposures.",
            plot_ladder(demo.readouts),
            ladder_table(demo.readouts),
            caption="Bits per character on the test text, among n-grams that count the same text. Lower is better.",
            header=True,
        ),
    ]
    verdict = (
        f"The gate {'passed' if gate.passed else 'failed'}, with rank {gate.rank} of {gate.expected_rank}. "
        f"The logistic readout scores {logistic.test_bpc:.3f} bits per character on unseen text."
    )
    source = "A simulated bench. Its setup.toml and its recordings, gate.h5 and text.h5, lie beside this page."
    return render("specklekit demo", gate.passed, verdict, sections, to_json(demo.summary()), source)
