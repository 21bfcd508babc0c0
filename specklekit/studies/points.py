"""One point of a sweep or a study: a job with its settings, its set-up and its seed."""

import functools
import hashlib
import json
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import threadpoolctl

from devices.rig.settings import CameraSettings, SLMSettings
from optics.media.models import MEDIA
from specklekit.io import plugins
from specklekit.io.address import locate
from specklekit.io.setup import Setup, open_backend
from specklekit.studies.jobs import JOBS, Result

FORMAT_VERSION = 2
"""Part of each point's name. Raise it when a default changes, since the same settings then give another result."""

Outcome = tuple[str, Result | str]
"""A point's name, and its result or else why it was refused."""

_NAME_LENGTH = 20  # hexadecimal digits: 80 bits, so that no two points ever meet


@dataclass(frozen=True)
class Point:
    """Everything that a result depends on, in plain values."""

    job: str
    settings: dict[str, Any]
    setup: dict[str, Any] | None
    seed: int
    files: dict[str, str]
    """The digest of each file that it reads."""
    plugins: dict[str, str]
    """The same for the user's plug-ins, which a worker must load too."""
    physical: bool
    needs_this_process: bool
    """It drives a rig, or its medium was registered by the running program, which no worker has."""

    @classmethod
    def of(cls, job: str, settings: dict[str, Any], setup: dict[str, Any] | None = None, seed: int = 0) -> Self:
        """Refuses bad settings now, and not when the point's turn comes."""
        bench = Setup.parse(setup | {"seed": seed}, "set-up") if setup else None
        parsed = JOBS[job].parse(settings, job)
        if parsed.needs_setup and not bench:
            raise ValueError(f"the {job} job needs a set-up")
        paths = [*parsed.paths(), *map(str, bench.medium.files if bench else ())]
        physical = bool(bench and (isinstance(bench.slm, SLMSettings) or isinstance(bench.camera, CameraSettings)))
        has_own_medium = bool(bench and bench.medium.model not in MEDIA.built_in)
        return cls(
            job=job,
            settings=parsed.model_dump(mode="json", exclude_unset=True),
            setup=setup,
            seed=seed,
            files={path: _digest(path) for path in paths},
            plugins={str(path): _digest(str(path)) for path in plugins.loaded},
            physical=physical,
            needs_this_process=physical or (has_own_medium and not plugins.loaded),
        )

    @functools.cached_property
    def name(self) -> str:
        return self._name([FORMAT_VERSION, sorted(self.plugins.values())])

    @property
    def name_in_format_1(self) -> str:
        return self._name([])

    def _name(self, more: list[Any]) -> str:
        text = json.dumps([self.job, self.settings, self.setup, self.seed, *more], sort_keys=True, default=str)
        for path, digest in self.files.items():  # so that a moved file is the same, and an edited one is not
            text = text.replace(json.dumps(path), digest)
        return hashlib.sha256(text.encode()).hexdigest()[:_NAME_LENGTH]

    def run(self, one_thread: bool = False) -> Outcome:
        if one_thread:  # BLAS rounds alike only on equal numbers of threads
            threadpoolctl.threadpool_limits(1)
        began_s = time.perf_counter()
        try:
            self._check_files()
            for path in self.plugins:
                plugins.load_plugin(path)
            with ExitStack() as opened:
                backend = opened.enter_context(open_backend(self.setup, seed=self.seed)) if self.setup else None
                result = JOBS[self.job].parse(self.settings, self.job).run(backend, self.seed)
        except ValueError as error:
            return self.name, str(error)
        return self.name, result | {"seconds": time.perf_counter() - began_s}

    def _check_files(self) -> None:
        for path, digest in (self.files | self.plugins).items():
            if _digest(path) != digest:
                raise ValueError(f"{path} has changed, or is another file on this worker")


def _digest(location: str) -> str:
    """Of a file's content, or of all in a folder, and of the part that is wanted from it."""
    address = locate(location)
    part = str(address).removeprefix(str(address.file))
    if not address.file.is_dir():
        return _digest_of_file(address.file) + part
    files = sorted(path for path in address.file.rglob("*") if path.is_file())
    listing = [(path.relative_to(address.file).as_posix(), _digest_of_file(path)) for path in files]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest() + part


def _digest_of_file(path: Path) -> str:
    status = path.stat()
    return _sha256(path, status.st_size, status.st_mtime_ns)


@functools.cache
def _sha256(path: Path, size: int, modified_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
