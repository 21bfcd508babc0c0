"""Draws the README's picture, and the chart of docs/speed.md from its table of ten figures."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import specklekit as sk

HERE = Path(__file__).parent
BLUE, ORANGE = "#1f6fb2", "#d9640f"


def overview():
    setup = {"slm": {"shape": [6, 9]}, "medium": {"grain_px": 2.5}, "camera": {"shape": [96, 144]}}
    bench = sk.Bench(sk.open_backend(setup))
    pattern = np.random.default_rng(0).random((1, 6, 9)) < 0.5
    frame = bench.acquire(pattern, exposure_s=1e-4)
    gate = sk.check_rank(bench)

    figure = Figure(figsize=(9, 2.3), dpi=110, layout="constrained")
    shown, seen, verdict = figure.subplots(1, 3)
    shown.imshow(pattern[0], cmap="gray")
    seen.imshow(frame[0], cmap="inferno")
    shown.set(title="The SLM shows x", xticks=[], yticks=[])
    seen.set(title="The camera reads |Mx|²", xticks=[], yticks=[])
    verdict.semilogy(gate.spectrum[:900], color=BLUE)
    verdict.axhline(gate.noise_floor, color=ORANGE)
    verdict.annotate("noise floor", (10, gate.noise_floor), (0, 3), textcoords="offset points", color=ORANGE)
    outcome = "passed" if gate.passed else "failed"
    verdict.set(title=f"Rank {gate.rank} of {gate.expected_rank}: {outcome}", ylabel="singular value")
    verdict.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE / "overview.png")


def speed():
    first_table = (HERE / "speed.md").read_text("utf-8").split("\n## ")[0]
    rows = re.findall(r"^\| (.+?) \| .+? \| ([\d.]+)x (.+?) \|$", first_table, re.MULTILINE)
    figure = Figure(figsize=(8, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([work for work, _, _ in rows], [float(times) for _, times, _ in rows], color=BLUE)
    axes.bar_label(bars, [f"{times}x {peer.strip('`')}" for _, times, peer in rows], padding=3, fontsize="small")
    axes.axvline(2, color=ORANGE, linestyle=":")
    axes.set(xscale="log", xlim=(1, 500), xlabel="times as fast as the peer (dotted: twice)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE / "speed.png")


if __name__ == "__main__":
    overview()
    speed()
