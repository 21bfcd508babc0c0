"""The funhouse study's own figures and claims, beside ours."""

import os
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

from specklekit.reports.page import Section, Table
from specklekit.reports.plots import Curves, plot_curves
from specklekit.studies.findings import Findings
from specklekit.studies.funhouse import (
    BITS,
    DEPTHS,
    DRIFTS,
    PHOTONS,
    READOUTS,
    USUAL_WIDTH,
    WIDTHS,
    WINDOWS,
    Funhouse,
    Key,
)
from specklekit.studies.funhouse_claims import claims
from specklekit.studies.store import Say, open_store
from specklekit.studies.sweep import spread_text

# The study's bits per character: for the n-grams on validation and test text, and for its models on validation text.
_LADDER = {"2-gram": (3.447, 3.449), "3-gram": (2.928, 2.934), "4-gram": (2.441, 2.436), "5-gram": (2.159, 2.186)}
_STUDY: dict[Key, float] = {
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
_Y_LABEL = "validation bits per character"
_MOST_SEEDS = 100


def reproduce_funhouse(
    corpus: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    seeds: int = 3,
    quick: bool = False,
    wide: bool = False,
    scheduler: str | None = None,
    say: Say = lambda message: None,
) -> Findings:
    """Run what ``out`` does not hold yet, and write the report there. ``wide`` adds 4,096 and 16,384 features."""
    if not 1 <= seeds <= _MOST_SEEDS:
        raise ValueError(f"seeds must be from 1 to {_MOST_SEEDS}, not {seeds}")
    study = Funhouse(Path(corpus), seeds, quick)
    with open_store(Path(out), 1, scheduler, say) as store:
        study.run(store, wide)
        runs = {" ".join(map(str, key)): results for key, results in study.runs.items()}
        results = {"slices": study.task.name, "quick": quick, "ladder": study.task.ladder(), "runs": runs}
        findings = Findings(
            "The funhouse study", _scope(study), claims(study), results, Path(out, "report.html"), quick
        )
        source = f"Simulated optics, on the text in {corpus}, beside the figures of “Welcome to the Funhouse”."
        return findings.written(_sections(study), source, store.write)


def _scope(study: Funhouse) -> str:
    slices = ", ".join(f"{name} {start}:{stop}" for name, (start, stop) in study.task.spans.items())
    seeds = "1 seed" if study.seeds == 1 else f"{study.seeds} seeds"
    caveats = {
        "stand-in": " The text is too short for the study's slices, which score 0.03 to 0.05 bits higher.",
        "own": " These stand in for the study's slices, so the figures cannot be compared with its own.",
    }
    return f"Measured with {seeds} on {study.task.name} slices ({slices})." + caveats.get(study.task.name, "")


def _sections(study: Funhouse) -> list[Section]:
    sections = [_ladder(study), _readout_tax(study), _window_and_depth(study), _equal_parameters(study)]
    if any(WIDTHS[1] in key for key in study.runs):
        sections.append(_widths(study))
    return [*sections, _imperfections(study)]


def _ladder(study: Funhouse) -> Section:
    table: list[tuple[str, ...]] = [("bits per character", "validation", "test", "study, validation", "study, test")]
    ours = study.task.ladder()
    for name, theirs in _LADDER.items():
        figures = (ours[name]["val_bpc"], ours[name]["test_bpc"], *theirs)
        table.append((name, *(f"{bpc:.3f}" for bpc in figures)))
    return Section("The n-gram ladder", "Add-0.1 counts, with no back-off.", table=table, header=True)


def _readout_tax(study: Funhouse) -> Section:
    rows: dict[str, Key] = {f"F=2048, depth 1, {readout}": ("tax", readout) for readout in READOUTS}
    rows["F=1024, depth 2, ridge"] = ("window", "ridge", USUAL_WIDTH, 2)
    text = (
        "At L=2 the features span every function of the context, so the gap is the readout's alone. Here and below, "
        "± is the standard deviation over the seeds."
    )
    return Section("The readout tax", text, table=_table(study, rows), header=True)


def _window_and_depth(study: Funhouse) -> Section:
    by_window: Curves = {}
    rows: dict[str, Key] = {}
    for readout in READOUTS:
        key = ("window", readout, USUAL_WIDTH)
        by_window |= _beside_the_study(study, readout, key, WINDOWS)
        rows |= {f"L={window}, {readout}": (*key, window) for window in WINDOWS}
    by_depth = _beside_the_study(study, "ridge", ("depth",), DEPTHS)
    rows |= {f"L=7, depth {depth}, ridge": ("depth", depth) for depth in DEPTHS}
    return Section(
        "Window and depth",
        "F=1024 throughout. The windows have depth 2, and the depths have L=7 and the ridge readout.",
        plot_curves((by_window, "window L", _Y_LABEL), (by_depth, "layers", "")),
        _table(study, rows),
        caption="Our scores and the study's, by window and by depth. Lower is better. Bars span the seeds.",
        header=True,
    )


def _equal_parameters(study: Funhouse) -> Section:
    rows: dict[str, Key] = {
        "L=7, ridge": ("matched", "speckle"),
        "L=3, logistic": ("window", "logistic", USUAL_WIDTH, 3),
    }
    tuning = []
    for readout in READOUTS:
        rows |= {f"{model}, {readout}": (model, readout) for model in ("tanh", "max-plus")}
        config = study.runs["tanh", readout][0]["config"]
        tuning.append(f"{readout}: radius {config['spectral_radius']}, input scale {config['input_scale']}")
    rows["tuned encoding, logistic (beyond the study)"] = ("tuned",)
    text = (
        "The window model has 27,675 trained parameters, and each reservoir 27,027. The ridge rows use half the "
        f"training text. The tanh network was tuned on validation text ({'; '.join(tuning)}). The study does not "
        "describe its reservoirs, so these are specklekit's own."
    )
    return Section("Equal parameters", text, table=_table(study, rows), header=True)


def _widths(study: Funhouse) -> Section:
    curves: Curves = {}
    rows: dict[str, Key] = {}
    for features in WIDTHS:
        key = ("window", "logistic", features)
        if curve := _curve(study, key, WINDOWS):
            curves[f"F={features:,}"] = curve
        if features != USUAL_WIDTH:
            rows |= {f"F={features:,}, L={window}": (*key, window) for window in WINDOWS}
    return Section(
        "The untested prediction",
        "Logistic, depth 2, one seed. Each width tries longer windows until one scores worse, or needs over 14 GB.",
        plot_curves((curves, "window L", _Y_LABEL)),
        _table(study, rows),
        caption="The score by window, for each number of features. The lowest point of a line is its best window.",
        header=True,
    )


def _imperfections(study: Funhouse) -> Section:
    return Section(
        "Beyond the study: photons, bits and drift",
        "L=3, one layer, 1,024 pixels and the logistic readout, on a simulated camera with 1 e- of read noise. One "
        "thing changes at a time from 1,000 e-, 12 bits and a still medium. The camera's range is six times the mean "
        "light.",
        plot_curves(
            ({"": _curve(study, ("photons",), PHOTONS)}, "mean electrons a pixel", _Y_LABEL),
            ({"": _curve(study, ("bits",), BITS)}, "camera bits", ""),
            ({"": _curve(study, ("drift",), DRIFTS)}, "run length / decorrelation time", ""),
        ),
        caption="What dim light, a coarse camera and a moving medium each cost. Lower is better. Bars span the seeds.",
    )


def _table(study: Funhouse, rows: dict[str, Key]) -> Table:
    """Those of the named experiments that were run."""
    table = [("bits per character", "validation", "test", "study, validation")]
    for name, key in rows.items():
        if key in study.runs:
            validation = spread_text(study.bpc(*key), ".3f")
            test = spread_text(study.bpc(*key, part="test"), ".3f")
            published = f"{_STUDY[key]:.3f}" if key in _STUDY else ""
            table.append((name, validation, test, published))
    return table


def _curve(study: Funhouse, key: Key, xs: Iterable[Hashable]) -> dict[Any, list[float]]:
    return {x: study.bpc(*key, x) for x in xs if (*key, x) in study.runs}


def _beside_the_study(study: Funhouse, name: str, key: Key, xs: Iterable[Hashable]) -> Curves:
    published = {x: [_STUDY[*key, x]] for x in xs if (*key, x) in _STUDY}
    return {name: _curve(study, key, xs), f"study, {name}": published}
