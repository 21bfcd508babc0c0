"""Running points here or on a cluster, and storing each as it ends, so that a stopped run goes on from there."""

import hashlib
import itertools
import json
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
import joblib

from devices.drivers.extras import import_extra
from devices.storage import clear_dead_drafts, new_file, require_writable, versions, write_text
from specklekit.io.address import reading
from specklekit.io.outputs import to_json
from specklekit.studies.jobs import Result
from specklekit.studies.points import FORMAT_VERSION, Outcome, Point

Say = Callable[[str], object]

_CONNECT_S = 10
_FIRST_WORKER_S = 60


@contextmanager
def open_store(folder: Path, workers: int | None, scheduler: str | None, say: Say) -> Iterator[Store]:
    """A folder that is new, empty, or holds points already. One run at a time may use it."""
    points = folder / "points"
    if folder.exists() and not points.is_dir() and (folder.is_file() or any(folder.iterdir())):
        raise ValueError(f"{folder} holds something else, which is never overwritten: choose another folder")
    for place in (folder, points):
        clear_dead_drafts(place)
        require_writable(place)
    points.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(points / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise ValueError(f"{folder} is in use by another run") from None
    with held:
        yield Store(folder, workers, scheduler, say)


@dataclass(frozen=True)
class Store:
    folder: Path
    workers: int | None
    """Processes on this machine. None is one a core, and 1 is this process on all the cores."""
    scheduler: str | None
    say: Say

    def results(
        self, points: Sequence[Point], progress: Callable[[int], object] = lambda done: None
    ) -> list[Result | str]:
        """For each point its result, stored or new, or why it was refused."""
        unique = {point.name: point for point in points}
        found: dict[str, Result | str] = {name: self._read(name) for name in unique if self._path(name).exists()}
        missing = [point for name, point in unique.items() if name not in found]
        if outdated := sum(self._path(point.name_in_format_1).exists() for point in missing):
            self.say(f"{outdated:,} points were stored under other defaults by an earlier release, and are run again")
        progress(len(found))
        with warnings.catch_warnings(), closing(self._run(missing)) as outcomes:  # closing stops the workers
            warnings.filterwarnings("ignore", r"\d+ tasks", module="joblib")  # its regret at being stopped
            for name, result in outcomes:
                found[name] = result if isinstance(result, str) else self._keep(unique[name], result)
                progress(len(found))
        return [found[point.name] for point in points]

    def earlier_results(self, points: Sequence[Point]) -> list[Result | str] | None:
        """Those of an earlier release, if it finished every point. They are never mixed with new ones."""
        if any(self._path(point.name).exists() or not self._path(point.name_in_format_1).exists() for point in points):
            return None
        self.say("These results are an earlier release's, under its defaults. Choose another folder to run them anew")
        return [self._read(point.name_in_format_1) for point in points]

    def write(self, name: str, content: bytes) -> Path:
        """Write a table, plot or page. One that was edited is kept, and the new one gets a number in its name."""
        ledger = self.folder / "points" / "written.txt"
        ours = {*(ledger.read_text().split() if ledger.exists() else ()), _digest(content)}
        write_text(ledger, "\n".join(sorted(ours)), replace=True)

        wanted = self.folder / name
        numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
        for path in itertools.chain([wanted], numbered):
            if not path.exists() or (path.is_file() and _digest(path.read_bytes()) in ours):
                break
        if path != wanted:
            self.say(f"{wanted} may have been edited, so it is kept. The new one is {path}")
        with new_file(path, replace=True) as draft:
            draft.write_bytes(content)
        return path

    def _path(self, name: str) -> Path:
        return self.folder / "points" / f"{name}.json"

    def _keep(self, point: Point, result: Result) -> Result:
        """Returns the result as a later run will read it."""
        record = {"format_version": FORMAT_VERSION, "point": vars(point), "result": result, "versions": versions()}
        write_text(self._path(point.name), to_json(record), replace=True)
        return self._read(point.name)

    def _read(self, name: str) -> Result:
        with reading(self._path(name), "a finished point (delete it to run it again)"):
            return dict(json.loads(self._path(name).read_text("utf-8"))["result"])

    def _run(self, points: list[Point]) -> Generator[Outcome]:
        has_workers = self.workers != 1 or self.scheduler
        away = []
        for point in points:
            if has_workers and not point.needs_this_process:
                away.append(point)
            else:
                yield point.run()
        if away and self.scheduler:
            yield from _on_cluster(away, self.scheduler)
        elif away:
            pool = joblib.Parallel(self.workers or -1, return_as="generator_unordered", batch_size=1)
            yield from pool(joblib.delayed(point.run)(one_thread=True) for point in away)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _on_cluster(points: list[Point], address: str) -> Iterator[Outcome]:
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {str(error).splitlines()[0]}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
            futures = [client.submit(Point.run, point, one_thread=True, key=f"point-{point.name}") for point in points]
            for future in distributed.as_completed(futures, loop=client.loop):
                yield future.result()
                future.release()
        except Exception as error:  # a dead scheduler, a point that kills its workers, a worker without specklekit
            raise ValueError(f"the cluster at {address} failed; finished points are kept. {error!r:.300}") from error
