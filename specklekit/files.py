"""Users' arrays in, results out."""

import json
import math
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from optics.rows import Array, LazyRows, Rows

MAX_NPZ_BYTES = 2**32


def read_array(path: Path) -> Rows:
    """The array in a .npy file, read as it is sliced, or the one array (or that named "patterns") in a .npz."""

    def load() -> Any:
        return np.load(path, mmap_mode="r", allow_pickle=False)

    try:
        found = load()
        if isinstance(found, np.ndarray):  # mapping afresh for each block lets go of the pages that are done
            return LazyRows(found.shape, lambda start, stop: np.array(load()[start:stop]))
        with found:
            return _from_archive(found)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = "it holds something else" if "pickle" in str(error) else error
        raise ValueError(f"cannot read {path} as a .npy or .npz file of numbers: {reason}") from None


def _from_archive(archive: Any) -> Array:
    names = [name for name in archive.files if name.lower() == "patterns"] or archive.files
    if len(names) != 1:
        raise ValueError(f"it holds {', '.join(archive.files) or 'nothing'}; name one array 'patterns'")
    if sum(member.file_size for member in archive.zip.infolist()) > MAX_NPZ_BYTES:
        raise ValueError("it unpacks to more than 4.3 GB; save it as .npy, which has no limit")
    return np.asarray(archive[names[0]])


def require_new(path: Path | None) -> None:
    """Refuse an output that could not be written, before the work that fills it."""
    if path and os.path.lexists(path):
        raise ValueError(f"{path} exists and is never overwritten: choose another name")
    if path and not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")


def to_json(result: Any) -> str:
    """Strict JSON, in which a number that is not finite becomes null."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps(plain(result), indent=2, allow_nan=False)


def write_new(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(text + "\n")
