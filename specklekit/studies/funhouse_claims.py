"""The claims of the funhouse study, each judged by our runs."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from specklekit.studies.findings import Claim
from specklekit.studies.funhouse import DEPTHS, USUAL_WIDTH, WIDTHS, WINDOWS, Funhouse

_NEAR_BPC = 0.05  # the band that the study registered for its gate
_BEST_WINDOW = 3


def claims(study: Funhouse) -> list[Claim]:
    """A quick run shows what it found, but judges only the gate, which needs no text."""
    on_text = [*_readouts(study), *_windows(study), *_reservoirs(study), _prediction(study)]
    if study.quick:
        on_text = [dataclasses.replace(claim, holds=None) for claim in on_text]
    return [_gate(study), *on_text]


def _gate(study: Funhouse) -> Claim:
    gates = study.runs["gate",]
    rank = min(gate["rank"] for gate in gates)
    condition = float(np.mean([gate["condition_number"] for gate in gates]))
    holds = rank == 729 and abs(condition - 94) <= 3
    return Claim("Rank 729, condition number 94 (± 3)", holds, f"{rank}, {condition:.1f}")


def _readouts(study: Funhouse) -> list[Claim]:
    ridge = study.mean("tax", "ridge")
    logistic = study.mean("tax", "logistic")
    over_trigram = logistic - study.task.ladder()["3-gram"]["val_bpc"]
    tax = ridge - logistic
    between_bases = abs(ridge - study.mean("window", "ridge", USUAL_WIDTH, 2))
    return [
        Claim("L=2 logistic matches the 3-gram (± 0.05)", _is_near(over_trigram, 0), f"{over_trigram:+.3f}"),
        Claim("Ridge costs 0.464 bits more (± 0.05)", _is_near(tax, 0.464), f"{tax:.3f}"),
        Claim(
            "Two bases give ridge the same four decimals", between_bases < 1e-4, f"they differ by {between_bases:.5f}"
        ),
    ]


def _windows(study: Funhouse) -> list[Claim]:
    ridge = {window: study.mean("window", "ridge", USUAL_WIDTH, window) for window in WINDOWS}
    shorter = [ridge[window] for window in WINDOWS if window <= _BEST_WINDOW]
    longer = [ridge[window] for window in WINDOWS if window >= _BEST_WINDOW]
    logistic = {window: study.mean("window", "logistic", USUAL_WIDTH, window) for window in (3, 7)}
    best_logistic = study.best_window("logistic")
    depths = [study.mean("depth", depth) for depth in DEPTHS]
    return [
        Claim(
            "Ridge: a V with its minimum at L=3",
            _rises(shorter[::-1]) and _rises(longer),
            f"best at L={study.best_window('ridge')}; {ridge[3]:.3f} at 3, {ridge[10]:.3f} at 10",
        ),
        Claim(
            "The V survives the logistic readout",
            best_logistic == _BEST_WINDOW,
            f"best at L={best_logistic}; {logistic[3]:.3f} at 3, {logistic[7]:.3f} at 7",
        ),
        Claim("At L=7 each further layer hurts", _rises(depths), ", ".join(f"{bpc:.3f}" for bpc in depths)),
    ]


def _reservoirs(study: Funhouse) -> list[Claim]:
    speckle = study.mean("matched", "speckle")
    tanh_lead = speckle - study.mean("tanh", "ridge")
    max_plus_lead = speckle - study.mean("max-plus", "ridge")
    gap = study.mean("window", "logistic", USUAL_WIDTH, _BEST_WINDOW) - study.mean("tanh", "logistic")
    return [
        Claim(
            "Both reservoirs beat L=7 by 0.47 bits (± 0.05)",
            _is_near(tanh_lead, 0.47) and _is_near(max_plus_lead, 0.47),
            f"tanh by {tanh_lead:.3f}, max-plus by {max_plus_lead:.3f}",
        ),
        Claim(
            "L=3 ties with the tuned tanh reservoir (± 0.05)",
            _is_near(gap, 0),
            f"L=3 less tanh: {gap:+.3f}, in the study -0.019",
        ),
    ]


def _prediction(study: Funhouse) -> Claim:
    claim = "The best window never shrinks, and somewhere grows, with F"
    if not any(WIDTHS[-1] in key for key in study.runs):
        return Claim(claim, None, "add --wide")
    bests = [study.best_window("logistic", features) for features in WIDTHS]
    found = []
    for window, features in zip(bests, WIDTHS, strict=True):
        was_passed = ("window", "logistic", features, window + 1) in study.runs
        found.append(f"L={window}{'' if was_passed else ' or more'} at {features:,}")
    return Claim(claim, bests == sorted(bests) and bests[0] < bests[-1], ", ".join(found))


def _is_near(bpc: float, claimed: float) -> bool:
    return bool(abs(bpc - claimed) <= _NEAR_BPC)


def _rises(values: Sequence[float]) -> bool:
    return all(a < b for a, b in itertools.pairwise(values))
