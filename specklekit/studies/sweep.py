"""A grid of settings and seeds, as a table and a plot."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from optics.settings import Settings, dotted
from specklekit.io.files import write_csv
from specklekit.io.setup import Source, read_setup
from specklekit.reports.page import Table
from specklekit.reports.plots import Curves, plot_curves
from specklekit.studies.jobs import JOBS
from specklekit.studies.points import Point, open_store

MAX_POINTS = 100_000
_SECTIONS = "slm", "medium", "camera"


class Plan(Settings):
    """The content of a sweep file."""

    job: str
    setup: str | dict[str, Any] | None = None
    seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[0], min_length=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """A row for each point: its place in the grid, its seed, and its results or its ``error``."""

    rows: list[dict[str, Any]]
    axes: list[str]
    columns: list[str]

    def groups(self) -> Iterator[tuple[list[Any], dict[str, list[float]]]]:
        """Each place in the grid, with every result over its seeds."""
        for place, group in itertools.groupby(self.rows, lambda row: [row[axis] for axis in self.axes]):
            rows = list(group)
            yield place, {name: [row[name] for row in rows if row.get(name) is not None] for name in self.columns}

    def table(self) -> Table:
        rows = [[*map(str, place), *map(spread_text, results.values())] for place, results in self.groups()]
        return [[*self.axes, *self.columns], *rows]

    def curves(self) -> Curves:
        """The first result against the first axis, with a line for each choice of the others."""
        curves: Curves = {}
        for (x, *others), results in self.groups():
            name = ", ".join(f"{axis} = {value}" for axis, value in zip(self.axes[1:], others, strict=True))
            curves.setdefault(name, {})[x if type(x) in (int, float) else str(x)] = results[self.columns[0]]
        return curves


def spread_text(values: list[float], form: str = ".5g") -> str:
    """The mean, and the standard deviation if the values differ."""
    if not values:
        return "-"
    return f"{np.mean(values):{form}}" + (f" ± {np.std(values, ddof=1):.2g}" if len(set(values)) > 1 else "")


def sweep(
    source: Source,
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    say: Callable[[str], object] = lambda message: None,
) -> Sweep:
    """Run a sweep file, or the same content as a dict. Points that ``out`` holds already are not run again."""
    home, name = (Path(), "sweep") if isinstance(source, Mapping) else (Path(source).parent, os.fspath(source))
    plan = Plan.parse(read_setup(source, "sweep file"), name)
    job, grid = plan.job.lower(), dotted(plan.grid)
    if job not in JOBS:
        raise ValueError(f"{name}: job must be one of {', '.join(JOBS)}, not {plan.job!r}")
    if not grid or not all(isinstance(values, list) and values for values in grid.values()):
        raise ValueError(f"{name}: [grid] needs at least one key, and a list of values for each")
    if (count := math.prod(map(len, [plan.seeds, *grid.values()]))) > MAX_POINTS:
        raise ValueError(f"{name}: the grid has {count:,} points; the limit is {MAX_POINTS:,}")
    setup = plan.setup and read_setup(home / plan.setup if isinstance(plan.setup, str) else plan.setup)
    places = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    cells = list(itertools.product(places, dict.fromkeys(plan.seeds)))
    points = [_point(job, dotted(plan.settings) | place, setup or {}, seed, home) for place, seed in cells]
    if any(point.physical for point in points):
        say("The rig is physical, so this process runs its points, one at a time")
    with open_store(Path(out), workers, scheduler) as store:
        results = store.results(points, lambda done: say(f"{done:,} of {len(points):,} points"))
        rows = [
            place | {"seed": seed} | ({"error": result} if isinstance(result, str) else _scalars(result, place))
            for (place, seed), result in zip(cells, results, strict=True)
        ]
        done, names = Sweep(rows, list(grid), list(JOBS[job].columns)), list({key: 0 for row in rows for key in row})
        with Path(out, "sweep.csv").open("w", encoding="utf-8", newline="") as file:
            write_csv(file, names, ([row.get(name) for name in names] for row in rows))
        plot_curves((done.curves(), done.axes[0], done.columns[0])).savefig(Path(out, "sweep.png"))
    return done


def _point(job: str, values: dict[str, Any], setup: dict[str, Any], seed: int, home: Path) -> Point:
    settings = {}
    for key, value in values.items():
        if key in (*JOBS[job].files, "medium.path") and isinstance(value, str):
            value = str((home / value).resolve())
        section, _, name = key.partition(".")
        if section in _SECTIONS and name and isinstance(setup.get(section, {}), dict):
            setup = setup | {section: setup.get(section, {}) | {name: value}}
        else:
            settings[key] = value
    return Point.of(job, settings, setup or None, seed)


def _scalars(result: dict[str, Any], place: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in result.items() if not isinstance(value, dict | list) and key not in place}
