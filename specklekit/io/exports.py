"""A recording in the forms that other programs read. Each is written block by block, from checked frames."""

import json
import math
import os
import zipfile
from pathlib import Path

import h5py
import numpy as np

from devices.recording.layout import row_blocks
from devices.recording.reader import Recording
from devices.storage import NewHdf5, create_hdf5, new_file
from optics.rows import Rows

_CHUNK_BYTES = 2**18  # well inside HDF5's cache of 1 MB
_PLAIN_TIFF_BYTES = 2**31  # some readers take a plain TIFF's offsets as signed
_TIFF_PAGE_HEADER_BYTES = 256


def export(source: str | os.PathLike[str], path: str | os.PathLike[str]) -> int:
    """Write the complete frames of a recording in a form that other programs read.

    Parameters
    ----------
    source
        A recording.
    path
        The new file. Its suffix chooses compressed HDF5 (.h5), which still replays, a TIFF stack (.tif), or .npz.

    Returns
    -------
    int
        The number of frames.
    """
    writers = {".h5": _hdf5, ".hdf5": _hdf5, ".tif": _tiff, ".tiff": _tiff, ".npz": _npz}
    suffix = Path(path).suffix.lower()
    if suffix not in writers:
        raise ValueError(f"{path} must end in one of {', '.join(writers)}")
    with Recording(source) as run, new_file(Path(path)) as draft:
        if run.shuffled and run.exposed < run.planned:
            raise ValueError(f"{source} is shuffled and unfinished, so its frames have gaps: resume it first")
        if not run.count:
            raise ValueError(f"{source} holds no frames yet")
        writers[suffix](run, draft)
        return run.count


def _hdf5(run: Recording, path: Path) -> None:
    """Still a recording, but one to which no frames can be added."""
    with run.path.open("rb") as handle, h5py.File(handle, "r") as old, create_hdf5(path) as new:
        new.attrs.update(old.attrs)
        new["count"] = run.count  # the file may have gained frames since it was opened
        for name in sorted(old.keys() - {"count"}):
            stored = old[name]
            if stored.shape and stored.size:
                _compress(new, name, stored, run.frames if name == "frames" else stored)
            else:
                new[name] = stored[()]


def _compress(file: NewHdf5, name: str, like: h5py.Dataset, rows: Rows) -> None:
    row_shape = like.shape[1:]
    row_bytes = math.prod(row_shape) * like.dtype.itemsize
    chunk_rows = max(1, min(len(like), _CHUNK_BYTES // row_bytes))
    copy = file.create_dataset(
        name, like.shape, like.dtype, chunks=(chunk_rows, *row_shape), shuffle=True, compression=1
    )
    for block in row_blocks(rows):
        copy[block] = rows[block]
        file.stop_if_full()


def _tiff(run: Recording, path: Path) -> None:
    import tifffile

    about = run.description
    pages = (frame for block in row_blocks(run.frames) for frame in run.frames[block])
    page_bytes = about.pixels * np.dtype(about.dtype).itemsize + _TIFF_PAGE_HEADER_BYTES
    with tifffile.TiffWriter(path, bigtiff=run.count * page_bytes > _PLAIN_TIFF_BYTES) as file:
        file.write(
            pages, shape=run.frames.shape, dtype=about.dtype, photometric="minisblack", metadata={"setup": about.setup}
        )


def _npz(run: Recording, path: Path) -> None:
    arrays: dict[str, Rows] = {"frames": run.frames, "patterns": run.patterns, "timestamps": run.timestamps}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, rows in arrays.items():
            header = {"descr": rows[:1].dtype.str, "fortran_order": False, "shape": (run.count, *rows.shape[1:])}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for block in row_blocks(rows, run.count):
                    member.write(rows[block].tobytes())
        with archive.open("setup.npy", "w") as member:
            np.save(member, json.dumps(run.description.setup))
