"""A grid of settings and seeds, as a table and a plot."""

import dataclasses
import io
import itertools
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from optics.settings import Settings, dotted
from specklekit.io.address import find
from specklekit.io.outputs import write_csv
from specklekit.io.setup import Source, read_setup
from specklekit.reports.page import Table
from specklekit.reports.plots import Curves, plot_curves
from specklekit.studies.jobs import JOBS, Result
from specklekit.studies.points import Point
from specklekit.studies.store import Say, open_store

MAX_POINTS = 100_000

_SECTIONS = "slm", "bench", "medium", "camera"

Place = dict[str, Any]
"""One value for each key of the grid."""


class Plan(Settings):
    """The content of a sweep file."""

    job: str
    setup: str | dict[str, Any] | None = None
    seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[0], min_length=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """What a sweep found.

    Attributes
    ----------
    rows
        One for each point: its place in the grid, its ``seed``, and its results or its ``error``.
    axes
        The keys of the grid.
    columns
        The job's main results.
    table_path, plot_path
        Where the table and the plot were written.
    """

    rows: list[dict[str, Any]]
    axes: list[str]
    columns: list[str]
    table_path: Path | None = None
    plot_path: Path | None = None

    def groups(self) -> Iterator[tuple[list[Any], dict[str, list[float]]]]:
        """Each place in the grid, with every result over its seeds."""
        for place, group in itertools.groupby(self.rows, lambda row: [row[axis] for axis in self.axes]):
            rows = list(group)
            results = {name: [row[name] for row in rows if row.get(name) is not None] for name in self.columns}
            yield place, results

    def table(self) -> Table:
        """A header, then the mean and the spread at each place."""
        lines = [[*self.axes, *self.columns]]
        for place, results in self.groups():
            lines.append([*map(str, place), *map(spread_text, results.values())])
        return lines

    def curves(self) -> Curves:
        """The first result against the first axis, with a line for each choice of the others."""
        curves: Curves = {}
        for (x, *others), results in self.groups():
            name = ", ".join(f"{axis} = {value}" for axis, value in zip(self.axes[1:], others, strict=True))
            is_number = type(x) in (int, float)
            curves.setdefault(name, {})[x if is_number else str(x)] = results[self.columns[0]]
        return curves


def spread_text(values: list[float], form: str = ".5g") -> str:
    """The mean, and the standard deviation if the values differ."""
    if not values:
        return "-"
    mean = format(np.mean(values), form)
    if len(set(values)) == 1:
        return mean
    return f"{mean} ± {np.std(values, ddof=1):.2g}"


def sweep(
    source: Source,
    out: str | os.PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    say: Say = lambda message: None,
) -> Sweep:
    """Run a job at every place of a grid, for every seed.

    Parameters
    ----------
    source
        The path of a sweep file, or its content as a dict. The keys are in docs/sweeps.md.
    out
        The folder for the table, the plot and the points. Points that it holds already are not run again.
    workers
        Processes on this machine. None is one a core, and 1 is this process.
    scheduler
        The address of a Dask cluster to run on instead.
    say
        Called with each line of progress.

    Returns
    -------
    Sweep
        Its ``rows`` are those of the table.

    Examples
    --------
    >>> import specklekit as sk
    >>> setup = {"slm": {"shape": [6, 9]}, "camera": {"shape": [8, 16]}}
    >>> plan = {"job": "rank", "setup": setup, "grid": {"alphabet": [3, 5]}}
    >>> [row["rank"] for row in sk.sweep(plan, "alphabets", workers=1).rows]
    [9, 25]
    """
    home = Path() if isinstance(source, Mapping) else Path(source).parent
    plan = _read_plan(source)
    setup = read_setup(home / plan.setup if isinstance(plan.setup, str) else plan.setup or {})
    places = [dict(zip(plan.grid, values, strict=True)) for values in itertools.product(*plan.grid.values())]
    cells = list(itertools.product(places, plan.seeds))
    points = [_point(plan.job, plan.settings | place, setup, seed, home) for place, seed in cells]
    if any(point.physical for point in points):
        say("The rig is physical, so this process runs its points, one at a time")

    with open_store(Path(out), workers, scheduler, say) as store:
        results = store.earlier_results(points)
        if results is None:
            results = store.results(points, lambda done: say(f"{done:,} of {len(points):,} points"))
        rows = [_row(place, seed, result) for (place, seed), result in zip(cells, results, strict=True)]
        done = Sweep(rows, list(plan.grid), list(JOBS[plan.job].columns))
        table_path = store.write("sweep.csv", _as_csv(rows))
        plot_path = store.write("sweep.png", _as_png(done))
    return dataclasses.replace(done, table_path=table_path, plot_path=plot_path)


def _read_plan(source: Source) -> Plan:
    """With its job in lower case, its keys dotted, and each seed once."""
    name = "sweep" if isinstance(source, Mapping) else os.fspath(source)
    plan = Plan.parse(read_setup(source, "sweep file"), name)
    grid = dotted(plan.grid)
    if plan.job.lower() not in JOBS:
        raise ValueError(f"{name}: job must be one of {', '.join(JOBS)}, not {plan.job!r}")
    if not grid or not all(isinstance(values, list) and values for values in grid.values()):
        raise ValueError(f"{name}: [grid] needs at least one key, and a list of values for each")
    count = len(plan.seeds) * math.prod(len(values) for values in grid.values())
    if count > MAX_POINTS:
        raise ValueError(f"{name}: the grid has {count:,} points; the limit is {MAX_POINTS:,}")
    seeds = list(dict.fromkeys(plan.seeds))
    return Plan(job=plan.job.lower(), setup=plan.setup, seeds=seeds, settings=dotted(plan.settings), grid=grid)


def _point(job: str, values: dict[str, Any], setup: dict[str, Any], seed: int, home: Path) -> Point:
    """Keys such as ``camera.bit_depth`` change the set-up. The others are the job's own."""
    settings = {}
    for key, value in values.items():
        if isinstance(value, str) and _names_a_file(job, key, home / value):
            value = str((home / value).resolve())
        section, _, name = key.partition(".")
        keys = setup.get(section, {})
        if section in _SECTIONS and name and isinstance(keys, dict):
            setup = setup | {section: keys | {name: value}}
        else:
            settings[key] = value
    return Point.of(job, settings, setup or None, seed)


def _names_a_file(job: str, key: str, location: Path) -> bool:
    if key == "target":  # or else a column, or an array
        return find(location) is not None and not location.is_dir()
    return key in JOBS[job].files or key == "medium.path"


def _row(place: Place, seed: int, result: Result | str) -> dict[str, Any]:
    row = place | {"seed": seed}
    if isinstance(result, str):
        return row | {"error": result}
    scalars = {key: value for key, value in result.items() if not isinstance(value, dict | list)}
    return row | scalars | place


def _as_csv(rows: list[dict[str, Any]]) -> bytes:
    names = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    write_csv(text, names, ([row.get(name) for name in names] for row in rows))
    return text.getvalue().encode()


def _as_png(done: Sweep) -> bytes:
    picture = io.BytesIO()
    plot_curves((done.curves(), done.axes[0], done.columns[0])).savefig(picture, format="png")
    return picture.getvalue()
