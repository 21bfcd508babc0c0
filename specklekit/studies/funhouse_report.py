"""The funhouse study's own figures and claims, beside ours."""

import itertools
import os
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from specklekit.reports.page import Section, Table
from specklekit.reports.plots import plot_curves
from specklekit.studies.findings import Claim, Findings
from specklekit.studies.funhouse import BITS, DEPTHS, DRIFTS, PHOTONS, READOUTS, WIDTHS, WINDOWS, Funhouse
from specklekit.studies.points import open_store
from specklekit.studies.sweep import spread_text

_LADDER = {"2-gram": (3.447, 3.449), "3-gram": (2.928, 2.934), "4-gram": (2.441, 2.436), "5-gram": (2.159, 2.186)}
_STUDY: dict[tuple[Any, ...], float] = {
    ("tax", "logistic"): 2.946,
    ("tax", "ridge"): 3.410,
    ("window", "ridge", 1024, 2): 3.410,
    ("window", "ridge", 1024, 3): 3.102,
    ("window", "ridge", 1024, 7): 3.566,
    ("window", "ridge", 1024, 10): 3.797,
    ("window", "logistic", 1024, 3): 2.623,
    ("window", "logistic", 1024, 7): 3.214,
    ("depth", 1): 3.401,
    ("depth", 2): 3.566,
    ("depth", 3): 3.703,
    ("matched", "speckle"): 3.573,
    ("tanh", "ridge"): 3.100,
    ("max-plus", "ridge"): 3.100,
    ("tanh", "logistic"): 2.642,
}
_NEAR_BPC = 0.05  # the band that the study registered for its gate


def reproduce_funhouse(
    corpus: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    seeds: int = 3,
    quick: bool = False,
    wide: bool = False,
    scheduler: str | None = None,
    say: Callable[[str], object] = lambda message: None,
) -> Findings:
    """Run what ``out`` does not hold yet, and write the report there. ``wide`` adds 4,096 and 16,384 features."""
    if not 1 <= seeds <= 100:
        raise ValueError(f"seeds must be from 1 to 100, not {seeds}")
    study = Funhouse(Path(corpus), seeds, quick, say)
    with open_store(Path(out), 1, scheduler) as store:
        study.run(store, wide)
        slices = ", ".join(f"{name} {start}:{stop}" for name, (start, stop) in study.task.spans.items())
        scope = f"Measured with {seeds} seed{'s' * (seeds > 1)} on {study.task.name} slices ({slices})."
        if study.task.name == "stand-in":
            scope += " The text is too short for the study's slices, which score 0.03 to 0.05 bits higher."
        elif study.task.name == "own":
            scope += " These stand in for the study's slices, so the figures cannot be compared with its own."
        runs = {" ".join(map(str, key)): results for key, results in study.runs.items()}
        results = {"slices": study.task.name, "quick": quick, "ladder": study.task.ladder(), "runs": runs}
        findings = Findings("The funhouse study", scope, _claims(study), results, Path(out, "report.html"))
        findings.write(_sections(study))
    return findings


def _claims(study: Funhouse) -> list[Claim]:
    mean, gates = study.mean, study.runs["gate",]
    rank, condition = min(gate["rank"] for gate in gates), float(np.mean([gate["condition_number"] for gate in gates]))
    ridge = [mean("window", "ridge", 1024, window) for window in WINDOWS]
    three, seven, best = *(mean("window", "logistic", 1024, window) for window in (3, 7)), study.best_window("logistic")
    anchor = mean("tax", "logistic") - study.task.ladder()["3-gram"]["val_bpc"]
    tax, basis = mean("tax", "ridge") - mean("tax", "logistic"), abs(mean("tax", "ridge") - ridge[1])
    depths, heat = [mean("depth", depth) for depth in DEPTHS], three - mean("tanh", "logistic")
    leads = [mean("matched", "speckle") - mean(model, "ridge") for model in ("tanh", "max-plus")]
    v_shape = f"best at L={study.best_window('ridge')}; {ridge[2]:.3f} at 3, {ridge[-1]:.3f} at 10"
    rows: list[tuple[str, Any, str]] = [
        ("Rank 729, condition number 94 (± 3)", rank == 729 and abs(condition - 94) <= 3, f"{rank}, {condition:.1f}"),
        ("L=2 logistic matches the 3-gram (± 0.05)", abs(anchor) <= _NEAR_BPC, f"{anchor:+.3f}"),
        ("Ridge costs 0.464 bits more (± 0.05)", abs(tax - 0.464) <= _NEAR_BPC, f"{tax:.3f}"),
        ("Two bases give ridge the same four decimals", basis < 1e-4, f"they differ by {basis:.5f}"),
        ("Ridge: a V with its minimum at L=3", _rises(ridge[2::-1]) and _rises(ridge[2:]), v_shape),
        ("The V survives the logistic readout", best == 3, f"best at L={best}; {three:.3f} at 3, {seven:.3f} at 7"),
        ("At L=7 each further layer hurts", _rises(depths), ", ".join(f"{bpc:.3f}" for bpc in depths)),
        (
            "Both reservoirs beat L=7 by 0.47 bits (± 0.05)",
            all(abs(lead - 0.47) <= _NEAR_BPC for lead in leads),
            "tanh by {:.3f}, max-plus by {:.3f}".format(*leads),
        ),
        (
            "L=3 ties with the tuned tanh reservoir (± 0.05)",
            abs(heat) <= _NEAR_BPC,
            f"L=3 less tanh: {heat:+.3f}, in the study -0.019",
        ),
    ]
    prediction = "The best window never shrinks, and somewhere grows, with F"
    claims = [Claim(claim, bool(holds), found) for claim, holds, found in rows]
    if not any(WIDTHS[-1] in key for key in study.runs):
        return [*claims, Claim(prediction, None, "add --wide")]
    bests = [study.best_window("logistic", features) for features in WIDTHS]
    found = ", ".join(
        f"L={window}{'' if ('window', 'logistic', features, window + 1) in study.runs else ' or more'} at {features:,}"
        for window, features in zip(bests, WIDTHS, strict=True)
    )
    return [*claims, Claim(prediction, bests == sorted(bests) and bests[0] < bests[-1], found)]


def _rises(values: list[float]) -> bool:
    return all(a < b for a, b in itertools.pairwise(values))


def _sections(study: Funhouse) -> list[Section]:
    def table(rows: dict[str, tuple[Any, ...]]) -> Table:
        body = [
            (name, *(spread_text(study.bpc(*key, part=part), ".3f") for part in ("val", "test")), _published(key))
            for name, key in rows.items()
            if key in study.runs
        ]
        return [("bits per character", "validation", "test", "study, validation"), *body]

    def curve(key: tuple[Any, ...], xs: Iterable[Hashable]) -> dict[Any, list[float]]:
        return {x: study.bpc(*key, x) for x in xs if (*key, x) in study.runs}

    def beside(name: str, key: tuple[Any, ...], xs: Iterable[Hashable]) -> dict[str, dict[Any, list[float]]]:
        return {name: curve(key, xs), f"study, {name}": {x: [_STUDY[*key, x]] for x in xs if (*key, x) in _STUDY}}

    y, ours = "validation bits per character", study.task.ladder()
    ladder = [(name, *(f"{bpc:.3f}" for bpc in (*ours[name].values(), *theirs))) for name, theirs in _LADDER.items()]
    windows = {k: v for name in READOUTS for k, v in beside(name, ("window", name, 1024), WINDOWS).items()}
    widths = {f"F={f:,}": points for f in WIDTHS if (points := curve(("window", "logistic", f), WINDOWS))}
    tanh = {name: study.runs["tanh", name][0]["config"] for name in READOUTS}
    tuning = "; ".join("{}: radius {spectral_radius}, input scale {input_scale}".format(n, **tanh[n]) for n in tanh)
    sections = [
        Section(
            "The n-gram ladder",
            "Add-0.1 counts, with no back-off.",
            table=[("bits per character", "validation", "test", "study, validation", "study, test"), *ladder],
        ),
        Section(
            "The readout tax",
            "At L=2 the features span every function of the context, so the gap is the readout's alone. Here and "
            "below, ± is the standard deviation over the seeds, and the bars in a plot are their range.",
            table=table(
                {f"F=2048, depth 1, {name}": ("tax", name) for name in READOUTS}
                | {"F=1024, depth 2, ridge": ("window", "ridge", 1024, 2)}
            ),
        ),
        Section(
            "Window and depth",
            "F=1024 throughout. The windows have depth 2, and the depths have L=7 and the ridge readout.",
            plot_curves((windows, "window L", y), (beside("ridge", ("depth",), DEPTHS), "layers", "")),
            table(
                {f"L={window}, {name}": ("window", name, 1024, window) for name in READOUTS for window in WINDOWS}
                | {f"L=7, depth {depth}, ridge": ("depth", depth) for depth in DEPTHS}
            ),
        ),
        Section(
            "Equal parameters",
            "The window model has 27,675 trained parameters, and each reservoir 27,027. The ridge rows use half the "
            f"training text. The tanh network was tuned on validation text ({tuning}). The study does not describe its "
            "reservoirs, so these are specklekit's own.",
            table=table(
                {"L=7, ridge": ("matched", "speckle"), "L=3, logistic": ("window", "logistic", 1024, 3)}
                | {f"{model}, {name}": (model, name) for name in READOUTS for model in ("tanh", "max-plus")}
                | {"tuned encoding, logistic (beyond the study)": ("tuned",)}
            ),
        ),
        Section(
            "Beyond the study: photons, bits and drift",
            "L=3, one layer, 1,024 pixels and the logistic readout, on a simulated camera with 1 e- of read noise. "
            "One thing changes at a time from 1,000 e-, 12 bits and a still medium. The camera's range is six times "
            "the mean light.",
            plot_curves(
                ({"": curve(("photons",), PHOTONS)}, "mean electrons a pixel", y),
                ({"": curve(("bits",), BITS)}, "camera bits", ""),
                ({"": curve(("drift",), DRIFTS)}, "run length / decorrelation time", ""),
            ),
        ),
    ]
    if len(widths) > 1:
        rows = {f"F={f:,}, L={window}": ("window", "logistic", f, window) for f in WIDTHS[1:] for window in WINDOWS}
        text = (
            "Logistic, depth 2, one seed. Each width tries longer windows until one scores worse, or needs over 14 GB."
        )
        sections.insert(4, Section("The untested prediction", text, plot_curves((widths, "window L", y)), table(rows)))
    return sections


def _published(key: tuple[Any, ...]) -> str:
    return f"{_STUDY[key]:.3f}" if key in _STUDY else ""
