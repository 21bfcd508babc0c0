"""The benches of the scorecard: single flaws, random pairs of them, and random healthy ones."""

import itertools
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from optics.description import Modulation
from specklekit.studies.scorecard.flaws import FLAWS, Flaw

Kind = Literal["single", "pair", "healthy"]

_PAIRS = 40
_HEALTHY = 200
# Small, so that hundreds are cheap. The gate's rank is 64 here, and its frames last about as long as a full gate's.
_USUAL = {"slm.shape": [4, 4], "camera.shape": [16, 32], "camera.frame_time_s": 0.01}
_HEALTHY_CHOICES: dict[str, list[Any]] = {
    "slm.shape": [[3, 3], [2, 5], [3, 4], [4, 4]],
    "slm.contrast": [None, 100, 300, 1000],
    "medium.flux_e_per_s": [1e4, 1e5, 1e6, 1e8],
    "medium.flicker": [0, 0.005, 0.01, 0.02],
    "camera.shape": [[16, 16], [12, 24], [8, 48], [20, 20], [16, 32]],
    "camera.bit_depth": [8, 10, 12, 16],
    "camera.full_well_e": [8000, 16000, 50000],
    "camera.read_noise_e": [2, 5, 12],
}


class Dose(NamedTuple):
    """A flaw at one of its strengths, counting from 0."""

    flaw: Flaw
    strength: int


@dataclass(frozen=True)
class Case:
    kind: Kind
    seed: int
    keys: dict[str, Any]
    """The set-up, with keys such as "slm.shape"."""
    doses: tuple[Dose, ...] = ()

    @property
    def name(self) -> str:
        flaws = [f"{flaw.key.partition('.')[2]}={flaw.strengths[strength]:g}" for flaw, strength in self.doses]
        return " ".join([self.kind, self.keys["slm.modulation"], *flaws, f"seed={self.seed}"])

    @property
    def breaks_the_model(self) -> bool:
        breaking = (
            flaw for flaw, strength in self.doses if flaw.breaks_from is not None and strength >= flaw.breaks_from
        )
        return any(not (flaw.undone_by and self._has(*flaw.undone_by)) for flaw in breaking)

    def _has(self, key: str, least_strength: int) -> bool:
        return any(flaw.key == key and strength >= least_strength for flaw, strength in self.doses)

    @property
    def right_causes(self) -> set[str]:
        return {name for dose in self.doses for name in dose.flaw.causes}


def as_setup(seed: int, keys: dict[str, Any]) -> dict[str, Any]:
    setup: dict[str, Any] = {"seed": seed}
    for dotted_key, value in keys.items():
        section, _, key = dotted_key.partition(".")
        if value is not None:
            setup.setdefault(section, {})[key] = value
    return setup


def all_cases(seed: int) -> list[Case]:
    generator = np.random.default_rng(seed)
    singles = [
        _flawed("single", seed, modulation, Dose(flaw, strength))
        for flaw in FLAWS
        for modulation, strength in itertools.product(flaw.modulations, range(len(flaw.strengths)))
    ]
    pairs = [_random_pair(generator) for _ in range(_PAIRS)]
    return singles + pairs + [_random_healthy(generator) for _ in range(_HEALTHY)]


def _flawed(kind: Kind, seed: int, modulation: Modulation, *doses: Dose) -> Case:
    keys: dict[str, Any] = _USUAL | {"slm.modulation": modulation}
    for flaw, strength in doses:
        keys |= flaw.also | {flaw.key: flaw.strengths[strength]}
    return Case(kind, seed, keys, doses)


def _random_pair(generator: np.random.Generator) -> Case:
    modulation = _random_modulation(generator)
    flaws = [flaw for flaw in FLAWS if modulation in flaw.modulations]
    one = flaws[generator.integers(len(flaws))]
    others = [flaw for flaw in flaws if flaw.key != one.key]
    other = others[generator.integers(len(others))]
    doses = [Dose(flaw, int(generator.integers(len(flaw.strengths)))) for flaw in (one, other)]
    return _flawed("pair", _random_seed(generator), modulation, *doses)


def _random_healthy(generator: np.random.Generator) -> Case:
    keys = {key: choices[generator.integers(len(choices))] for key, choices in _HEALTHY_CHOICES.items()}
    keys["slm.modulation"] = _random_modulation(generator)
    if keys["slm.modulation"] == "phase":
        del keys["slm.contrast"]
    return Case("healthy", _random_seed(generator), keys)


def _random_modulation(generator: np.random.Generator) -> Modulation:
    return "phase" if generator.integers(2) else "binary"


def _random_seed(generator: np.random.Generator) -> int:
    return int(generator.integers(1_000_000))
