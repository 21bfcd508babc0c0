"""Running points here or on a cluster, and storing each as it ends, so that a stopped run goes on from there."""

import functools
import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import filelock
import joblib
import threadpoolctl

from devices.drivers.extras import import_extra
from devices.rig.interfaces import CameraSettings, SLMSettings
from devices.storage import versions
from specklekit.io.files import reading, to_json
from specklekit.io.setup import Setup, open_backend
from specklekit.studies.jobs import JOBS

Result = dict[str, Any]
_CONNECT_S = 10


@dataclass(frozen=True)
class Point:
    """Everything that a result depends on, in plain values."""

    job: str
    settings: dict[str, Any]
    setup: dict[str, Any] | None
    seed: int
    files: dict[str, str]
    """The digest of each file that it reads."""
    physical: bool

    @classmethod
    def of(cls, job: str, settings: dict[str, Any], setup: dict[str, Any] | None = None, seed: int = 0) -> Self:
        """Refuses bad settings now, and not when the point's turn comes."""
        kind, bench = JOBS[job], setup and Setup.parse(setup | {"seed": seed}, "set-up")
        settings = kind.parse(settings, job).model_dump(mode="json", exclude_unset=True)
        if kind.needs_setup and not bench:
            raise ValueError(f"the {job} job needs a set-up")
        paths = [settings[name] for name in kind.files] + ([bench.medium.path] if bench and bench.medium.path else [])
        physical = bool(bench and (isinstance(bench.slm, SLMSettings) or isinstance(bench.camera, CameraSettings)))
        return cls(job, settings, setup, seed, {path: _digest(path) for path in paths}, physical)

    @property
    def name(self) -> str:
        text = json.dumps([self.job, self.settings, self.setup, self.seed], sort_keys=True, default=str)
        for path, digest in self.files.items():  # so that a moved file is the same, and an edited one is not
            text = text.replace(json.dumps(path), digest)
        return hashlib.sha256(text.encode()).hexdigest()[:20]

    def run(self, one_thread: bool = False) -> tuple[str, Result | str]:
        """The point's name, and its result or else why it was refused."""
        if one_thread:  # BLAS rounds alike only on equal numbers of threads
            threadpoolctl.threadpool_limits(1)
        began = time.perf_counter()
        try:
            if changed := [path for path, digest in self.files.items() if _digest(path) != digest]:
                raise ValueError(f"{changed[0]} has changed, or is another file on this worker")
            with ExitStack() as opened:
                backend = opened.enter_context(open_backend(self.setup, seed=self.seed)) if self.setup else None
                result = JOBS[self.job].parse(self.settings, self.job).run(backend, self.seed)
        except ValueError as error:
            return self.name, str(error)
        return self.name, result | {"seconds": time.perf_counter() - began}


@contextmanager
def open_store(folder: Path, workers: int | None = None, scheduler: str | None = None) -> Iterator["Store"]:
    """A folder that is new, empty, or holds points already. One run at a time may use it."""
    if folder.exists() and not (folder / "points").is_dir() and (folder.is_file() or any(folder.iterdir())):
        raise ValueError(f"{folder} holds something else, which is never overwritten: choose another folder")
    (folder / "points").mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / "points" / ".lock", blocking=False):
            yield Store(folder / "points", workers, scheduler)
    except filelock.Timeout:
        raise ValueError(f"{folder} is in use by another run") from None


@dataclass(frozen=True)
class Store:
    folder: Path
    workers: int | None
    """Processes on this machine. None is one a core, and 1 is this process on all the cores."""
    scheduler: str | None

    def results(
        self, points: Sequence[Point], progress: Callable[[int], object] = lambda done: None
    ) -> list[Result | str]:
        """For each point its result, stored or new, or why it was refused."""
        unique = {point.name: point for point in points}
        found: dict[str, Result | str] = {name: self._read(name) for name in unique if self._path(name).exists()}
        progress(len(found))
        for name, result in self._run([point for name, point in unique.items() if name not in found]):
            if not isinstance(result, str):
                draft = self._path(name).with_suffix(".draft")
                record = {"point": vars(unique[name]), "result": result, "versions": versions()}
                draft.write_text(to_json(record), encoding="utf-8")
                draft.replace(self._path(name))
            found[name] = result if isinstance(result, str) else self._read(name)
            progress(len(found))
        return [found[point.name] for point in points]

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def _read(self, name: str) -> Result:
        with reading(self._path(name), "a finished point (delete it to run it again)"):
            return dict(json.loads(self._path(name).read_text("utf-8"))["result"])

    def _run(self, points: list[Point]) -> Iterator[tuple[str, Result | str]]:
        """A physical rig is driven by this process alone, one point after another."""
        here = [point for point in points if point.physical or (self.workers == 1 and not self.scheduler)]
        yield from (point.run() for point in here)
        away = [point for point in points if not point.physical] if len(here) < len(points) else []
        if away and self.scheduler:
            yield from _on_cluster(away, self.scheduler)
        elif away:
            pool = joblib.Parallel(self.workers or -1, return_as="generator_unordered", batch_size=1)
            yield from pool(joblib.delayed(point.run)(True) for point in away)


def _on_cluster(points: list[Point], address: str) -> Iterator[tuple[str, Result | str]]:
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {str(error).splitlines()[0]}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_S)
            futures = [client.submit(Point.run, point, True, key=f"point-{point.name}") for point in points]
            for future in distributed.as_completed(futures, loop=client.loop):
                yield future.result()
                future.release()
        except Exception as error:  # a dead scheduler, a point that kills its workers, a worker without specklekit
            raise ValueError(f"the cluster at {address} failed; finished points are kept. {error!r:.300}") from error


def _digest(path: str) -> str:
    with reading(Path(path), "a file"):
        stat = Path(path).stat()
        return _sha256(path, stat.st_size, stat.st_mtime_ns)


@functools.cache
def _sha256(path: str, size: int, modified_ns: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
