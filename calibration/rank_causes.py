"""Why the rank gate failed: from the frames to the likely cause and its remedy."""

from dataclasses import dataclass

import numpy as np

from optics.rows import Array

_LEAKY = 0.5  # share of the light that stays on. A 100:1 SLM with no spare segments has 0.2 to 0.3


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the gate saw. ``signal``, ``noise`` and ``ideal`` are (contexts, pixels kept)."""

    contexts: Array
    signal: Array
    noise: Array
    ideal: Array
    dark_level: float
    """Mean counts above black with every segment dark."""
    repeated: bool
    """The second exposures were copies of the first."""
    pixels: int
    clipped: int
    independent: int
    rank: int
    expected: int
    condition: float
    limit: float
    ideal_margin: float
    """The margin that an ideal medium would have with this much light and noise."""
    rounding_limited: bool


def likely_causes(seen: Evidence) -> tuple[str, ...]:
    """Empty if the gate is passed."""
    if seen.repeated:
        return ("repeated frames: both exposures of a pattern are identical, so the noise cannot be measured",)
    if seen.rank >= seen.expected and seen.condition <= seen.limit:
        return ()
    causes = _pixel_causes(seen)
    if seen.rank > 1:
        causes += _light_causes(seen)
    elif seen.signal.size:
        causes.append("too dim: the patterns make no difference above the noise. Is the laser on, and the SLM?")
    if seen.rank >= seen.expected:
        causes.append(f"ill-conditioned: the condition number {seen.condition:.0f} is over the limit {seen.limit:.0f}")
    return tuple(causes) or (
        "too few independent segments: some may be coupled, or the medium may carry too few modes",
    )


def _pixel_causes(seen: Evidence) -> list[str]:
    kept, causes = seen.signal.shape[1], []
    if seen.pixels < seen.expected:
        causes.append(f"too few pixels: {seen.pixels} cannot hold rank {seen.expected}; use about three times the rank")
    if seen.clipped > 0.1 * seen.pixels or kept < seen.expected <= seen.pixels:
        causes.append(f"saturated: {seen.clipped} of {seen.pixels} pixels clipped; shorten the exposure")
    if seen.rank > 1 and seen.independent < min(seen.pixels, 2 * seen.expected):
        causes.append(
            f"large grains: only {seen.independent} of {seen.pixels} pixels are independent; "
            "open the iris, or read a larger region"
        )
    return causes


def _light_causes(seen: Evidence) -> list[str]:
    causes = []
    effects, interaction = _decompose(seen.contexts, seen.signal)
    leak = seen.dark_level / seen.signal.mean() if seen.signal.mean() > 0 else 0.0
    if seen.contexts.shape[1] > 1 and leak <= _LEAKY:
        # Light that interferes makes a frame differ from the sum of its symbols' frames. Compare how much.
        ideal_interaction = _decompose(seen.contexts, seen.ideal)[1]
        noise, own = _decompose(seen.contexts, seen.noise)[1], (1 - leak) * seen.signal.mean()
        wanted = ideal_interaction * (own / seen.ideal.mean()) ** 2
        if wanted > 0.05 * noise and interaction - noise < 0.25 * wanted:
            visibility = np.sqrt(max(interaction - noise, 0) / wanted)
            causes.append(
                f"incoherent: segments interfere with visibility {visibility:.2f}, not 1; "
                "use a narrow-line laser, a polariser, and pixels smaller than a speckle grain"
            )
    if twins := _twins(effects):
        listed = "; ".join(twins[:5]) + (f"; and {len(twins) - 5} more pairs" if len(twins) > 5 else "")
        causes.append(f"symbols that cannot be told apart: {listed}. Check their segments")
    if leak > _LEAKY:
        causes.append(
            f"leakage: {min(leak, 1):.0%} of the light remains with every segment dark; "
            "mask the unused part of the beam, raise the SLM's contrast, or shield the camera"
        )
    if seen.ideal_margin < (1 if causes else 2) and seen.signal.shape[1] >= seen.expected > seen.rank:
        remedy = "use more light or more bits" if seen.rounding_limited else "use more light or a longer exposure"
        causes.append(
            f"too dim: at a mean of {seen.signal.mean():.3g} counts even an ideal medium would have a margin of "
            f"only {seen.ideal_margin:.2f}; {remedy}, or more pixels"
        )
    return causes


def _decompose(contexts: Array, frames: Array) -> tuple[Array, float]:
    """Fit frames as a sum of one picture for each slot's symbol: those pictures, and the mean square left."""
    design = (contexts[:, :, None] == np.arange(contexts.max() + 1)).reshape(len(contexts), -1).astype(float)
    effects = np.linalg.pinv(design.T @ design, rcond=1e-10, hermitian=True) @ (design.T @ frames)
    return effects.reshape(contexts.shape[1], -1, frames.shape[1]), float(np.mean((frames - design @ effects) ** 2))


def _twins(effects: Array) -> list[str]:
    """Pairs of symbols whose pictures are far closer together than is usual."""
    gram = effects @ effects.swapaxes(1, 2)
    power = np.diagonal(gram, axis1=1, axis2=2)
    a, b = np.triu_indices(effects.shape[1], 1)
    distances = power[:, a] + power[:, b] - 2 * gram[:, a, b]
    close = np.argwhere(distances < 0.1 * np.quantile(distances, 0.75))
    return [f"{a[pair]} and {b[pair]} in slot {slot}" for slot, pair in close]
