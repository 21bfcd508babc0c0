"""The feedback study's writable bit, which holds its state by w' = sin(beta w + phase)."""

import numpy as np

from optics.reservoirs.feedback import READ_AT, SineBit
from specklekit.reports.page import Section
from specklekit.reports.plots import plot_traces
from specklekit.studies.findings import Claim

_BETA = 1.2
_FIXED_POINT = 0.855615  # of w = sin(1.2 w)
_NOISE = 0.02
_NOISY_HOLDS = 100_000
_EVENTS_DRAWN = 103  # the start, a write, 50 holds, a kick and 50 more


def writable_bit(seed: int) -> tuple[list[Claim], Section]:
    nudged = _story(seed, kick=-0.4)
    flipped = _story(seed, kick=-1)
    faded = _story(seed, beta=0.8)
    noisy = _story(seed, noise=_NOISE)
    noisy.hold(_NOISY_HOLDS)
    claims = [
        _holds_its_state(seed),
        _writes_from_any_state(),
        _bears_noise(noisy),
        Claim("A small kick is undone", nudged.read() == 1, f"after -0.4: {nudged.state:.6f}"),
        Claim("A kick of -1 flips it", flipped.read() == 0, f"{flipped.state:.6f}"),
        Claim("At beta 0.8 it fades", faded.read() is None and abs(faded.state) < 1e-6, f"{faded.state:.1e}"),
    ]
    stories = {"kick of -0.4": nudged, "kick of -1": flipped, "noise 0.02": noisy, "beta 0.8": faded}
    traces = {name: cell.trace[:_EVENTS_DRAWN] for name, cell in stories.items()}
    section = Section(
        "The writable bit",
        "Each step is w' = sin(beta w + phase). We write 1, hold for 50 steps, kick the state, and hold again.",
        plot_traces(traces, "event", "state w", READ_AT),
        caption="The state after each event. Above the shaded band it reads as 1, below as 0, and inside as undecided.",
    )
    return claims, section


def _story(seed: int, beta: float = _BETA, bit: int = 1, kick: float = 0.0, noise: float = 0.0) -> SineBit:
    cell = SineBit(beta, noise, seed)
    cell.write(bit)
    cell.hold()
    cell.kick(kick)
    cell.hold()
    return cell


def _holds_its_state(seed: int) -> Claim:
    one = _story(seed, bit=1).state
    zero = _story(seed, bit=0).state
    holds = abs(one - _FIXED_POINT) <= 1e-6 and abs(zero + _FIXED_POINT) <= 1e-6
    return Claim(f"At beta {_BETA} it holds ±{_FIXED_POINT}", holds, f"{one:.6f}, {zero:.6f}")


def _writes_from_any_state() -> Claim:
    successes = []
    for start in np.linspace(-1, 1, 201):
        for bit in (0, 1):
            cell = SineBit()
            cell.kick(float(start))
            cell.write(bit)
            successes.append(cell.read() == bit)
    found = f"{sum(successes)} of {len(successes)} writes"
    return Claim("One pulse writes either bit from any state", all(successes), found)


def _bears_noise(noisy: SineBit) -> Claim:
    """One step from every state that reads as 1, under every noise. The sine is odd, so 0 fares the same."""
    states, phases = np.meshgrid(np.linspace(READ_AT, 1, 7001), np.linspace(-_NOISE, _NOISE, 41))
    worst_step = float(np.sin(_BETA * states + phases).min())
    lowest_held = min(noisy.trace[1:])
    return Claim(
        f"Both read regions are invariant under noise up to {_NOISE}",
        min(worst_step, lowest_held) >= READ_AT,
        f"the worst step ends at ±{worst_step:.4f}; {_NOISY_HOLDS:,} noisy holds stay above {lowest_held:.3f}",
    )
