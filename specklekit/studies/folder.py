"""A new folder of results, which is left whole or not at all."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from specklekit.io.outputs import empty_folder


@contextlib.contextmanager
def results_folder(out: Path, names: Sequence[str]) -> Iterator[Path]:
    """``out`` if it is new or empty, or else a new folder inside it. If the work fails, ``names`` are removed."""
    existed = out.exists()
    folder = empty_folder(out)
    try:
        yield folder
    except BaseException:
        for name in names:
            (folder / name).unlink(missing_ok=True)
        if folder != out or not existed:
            with contextlib.suppress(OSError):  # someone else has put a file into it
                folder.rmdir()
        raise
