"""The feedback study: a writable bit, a bank that remembers a sequence, and the same loop closed through light."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from optics.backend import Backend
from optics.bench import describe
from optics.reservoirs.feedback import READ_AT, Bank, DelayBuffer, SineBit
from optics.reservoirs.reservoir import Reservoir
from optics.rows import Array
from specklekit.io.files import empty_folder
from specklekit.io.setup import open_backend
from specklekit.learning.series import WARM_UP, recall
from specklekit.reports.page import Section
from specklekit.reports.plots import Curves, plot_curves, plot_traces
from specklekit.studies import laser
from specklekit.studies.findings import Claim, Findings
from specklekit.studies.sweep import spread_text

_BANK_SEEDS = 5
_NOISE = 0.02


def banks(beta: float = 0.9, gamma: float = 0.5, seed: int = 0) -> dict[str, Reservoir]:
    """The study's four systems, of 32 units each."""
    return {
        "sine bank": Bank(beta=beta, gamma=gamma, seed=seed),
        "linear bank": Bank(beta=0.9, gamma=gamma, linear=True, seed=seed),
        "no feedback": Bank(beta=0.0, gamma=gamma, seed=seed),
        "delay buffer": DelayBuffer(),
    }


def reproduce_feedback(
    out: str | os.PathLike[str],
    *,
    series: Array | None = None,
    backend: Backend | None = None,
    trials: int = 30,
    seed: int = 0,
    say: Callable[[str], object] = lambda message: None,
) -> Findings:
    """Write the report and ``export.npz`` into a new folder. By default the series is the Santa Fe laser's."""
    if not (1 <= trials <= 10_000 and seed >= 0):
        raise ValueError(f"need 1 to 10,000 trials and a seed of 0 or more, not {trials} and {seed}")
    folder, arrays = empty_folder(Path(out)), dict[str, Any]()
    bit_claims, bit_section = _bit(seed)
    bank_claims, bank_section, memory = _memory(seed, arrays)
    laser_section, forecasts = _laser(
        backend or open_backend(laser.BENCH, seed=seed), series, trials, seed, arrays, say
    )
    np.savez_compressed(folder / "export.npz", **arrays)
    results = {"seed": seed, "memory": memory, "laser": forecasts}
    scope = "export.npz holds the weights, inputs, targets and predictions, and result.json the seeds and settings."
    findings = Findings("The feedback study", scope, bit_claims + bank_claims, results, folder / "report.html")
    findings.write([bit_section, bank_section, laser_section])
    return findings


def _bit(seed: int) -> tuple[list[Claim], Section]:
    def story(beta: float = 1.2, bit: int = 1, kick: float = 0.0, noise: float = 0.0) -> SineBit:
        cell = SineBit(beta, noise, seed)
        cell.write(bit)
        cell.hold()
        cell.kick(kick)
        cell.hold()
        return cell

    held, faded = [story(bit=bit).state for bit in (1, 0)], story(beta=0.8)
    flipped, nudged, noisy = story(kick=-1), story(kick=-0.4), story(noise=_NOISE)
    noisy.hold(100_000)
    states, phases = np.meshgrid(np.linspace(READ_AT, 1, 7001), np.linspace(-_NOISE, _NOISE, 41))
    worst = min(float((side * np.sin(1.2 * side * states + phases)).min()) for side in (1, -1))
    written = []
    for start in np.linspace(-1, 1, 201):
        for bit in (0, 1):
            cell = SineBit()
            cell.kick(float(start))
            cell.write(bit)
            written.append(cell.read() == bit)
    lowest = min(noisy.trace[1:])
    claims = [
        Claim(
            "At beta 1.2 it holds ±0.855615",
            bool(np.allclose(held, [0.855615, -0.855615], 0, 1e-6)),
            "{:.6f}, {:.6f}".format(*held),
        ),
        Claim("One pulse writes either bit from any state", all(written), f"{sum(written)} of {len(written)} writes"),
        Claim(
            "Both read regions are invariant under noise up to 0.02",
            min(worst, lowest) >= READ_AT,
            f"the worst step ends at ±{worst:.4f}; 100,000 noisy holds stay above {lowest:.3f}",
        ),
        Claim("A small kick is undone", nudged.read() == 1, f"after -0.4: {nudged.state:.6f}"),
        Claim("A kick of -1 flips it", flipped.read() == 0, f"{flipped.state:.6f}"),
        Claim("At beta 0.8 it fades", faded.read() is None and abs(faded.state) < 1e-6, f"{faded.state:.1e}"),
    ]
    traces = {"kick of -0.4": nudged, "kick of -1": flipped, "noise 0.02": noisy, "beta 0.8": faded}
    figure = plot_traces({name: cell.trace[:103] for name, cell in traces.items()}, "event", "state w", READ_AT)
    text = (
        "w' = sin(beta w + phase). Write 1, hold for 50 steps, kick, and hold again. The shaded band reads as "
        "undecided."
    )
    return claims, Section("The writable bit", text, figure)


def _memory(seed: int, arrays: dict[str, Any]) -> tuple[list[Claim], Section, dict[str, Any]]:
    runs = dict[str, list[dict[str, Any]]]()
    for number in range(seed, seed + _BANK_SEEDS):
        for name, bank in banks(seed=number).items():
            scores = recall(bank, seed=number)
            summary = {"r2": scores.r2, "mse": scores.mse, "xor_accuracy": scores.xor_accuracy}
            runs.setdefault(name, []).append(summary | {"seed": number, "settings": bank.settings})
            weights = {key: getattr(bank, key) for key in ("biases", "weights", "decays") if hasattr(bank, key)}
            arrays |= {f"{name.replace(' ', '_')}.{number}.{k}": v for k, v in (scores.arrays | weights).items()}

    def by_delay(key: str) -> Curves:
        return {name: dict(enumerate(np.transpose([run[key] for run in runs[name]]).tolist())) for name in runs}

    r2, mse = by_delay("r2"), by_delay("mse")
    xor = {name: [100 * run["xor_accuracy"] for run in runs[name]] for name in runs}
    near, far = Bank(seed=seed), Bank(seed=seed)
    far.state[:], inputs = 1, np.random.default_rng(seed).choice([-1.0, 1.0], WARM_UP)
    gap = float(np.abs(near.run(inputs)[-1] - far.run(inputs)[-1]).max())
    past, stored = max(max(r2["no feedback"][d]) for d in range(1, 17)), min(map(min, r2["delay buffer"].values()))
    trace = min(r2["sine bank"][2])
    claims = [
        Claim("The sine bank carries traces of recent inputs", trace > 0.5, f"R² at delay 2 is {trace:.3f} or more"),
        Claim("Without feedback nothing is recalled", past < 0.01, f"R² is at most {past:.4f} beyond delay 0"),
        Claim("The delay buffer recalls all that it stores", stored > 0.999999, f"R² is {stored:.6f} or more"),
        Claim("The start is forgotten as beta ** 200 or faster", gap <= 0.9**WARM_UP, f"{gap:.1e}, against 7.1e-10"),
    ]
    rows = [
        (name, *(spread_text(values, ".3f") for values in (r2[name][3], mse[name][3])), spread_text(xor[name], ".1f"))
        for name in runs
    ]
    text = (
        f"32 units, beta 0.9 and gamma 0.5, over {_BANK_SEEDS} seeds. Each stream starts from zero, warms up for "
        f"{WARM_UP} steps and is scored for 2,000. XOR asks whether the inputs one and two steps back differ, and the "
        "delay buffer computes it directly. The study gives no figures here."
    )
    figure = plot_curves((r2, "delay", "recall R²"), (mse, "delay", "recall MSE"))
    table = [("model", "R² at delay 3", "MSE at delay 3", "XOR, % right"), *rows]
    targets = "column d is the input d steps back; the last is +1 where the inputs 1 and 2 steps back differ"
    return claims, Section("Memory of a sequence", text, figure, table), {"targets": targets, "warm_up": WARM_UP} | runs


def _laser(
    backend: Backend, series: Array | None, trials: int, seed: int, arrays: dict[str, Any], say: Callable[[str], object]
) -> tuple[Section, dict[str, Any]]:
    title, units, entries, missing = "An optical reservoir", math.prod(backend.frame_shape), {}, ""
    try:
        series = laser.santa_fe() if series is None else series
    except ValueError as error:
        return Section(title, f"Not run. Give --series FILE, or get the Santa Fe series: {error}"), {
            "skipped": str(error)
        }
    say(f"Tuning the optical reservoir: {trials} trials of {len(series):,} frames")
    entries["optical"] = laser.optical(backend, series, trials, seed)
    try:
        entries["ReservoirPy"] = laser.reservoirpy(units, series, trials, seed)
    except ValueError as error:
        missing = f" ReservoirPy was not run: {error}."
    results: dict[str, Any] = {"units": units, "trials": trials, "setup": describe(backend).setup}
    table = [("model", "validation NRMSE", "test NRMSE", "settings")]
    for name, (settings, result) in entries.items():
        results[name] = {"val_nrmse": result.val_nrmse, "test_nrmse": result.test_nrmse, "settings": settings}
        arrays |= {"laser.test_targets": result.targets, f"laser.{name}.test_predictions": result.predictions}
        chosen = ", ".join(f"{key} {value}" for key, value in settings.items())
        table.append((name, f"{result.val_nrmse:.4f}", f"{result.test_nrmse:.4f}", chosen))
    traces = {"measured": result.targets[:150]}
    traces |= {f"error, {name}": (entry.result.predictions - result.targets)[:150] for name, entry in entries.items()}
    text = (
        "Each frame is fed back into the next pattern, and a ridge readout predicts the series one step ahead. Both "
        f"reservoirs have {units} units, the same readout, and the best on validation of {trials} random "
        f"settings.{missing}"
    )
    return Section(title, text, plot_traces(traces, "step of the test slice", "series"), table), results
