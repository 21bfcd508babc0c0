"""A recording in the forms that other programs read. Each is written block by block, from checked frames."""

import json
import os
import zipfile
from pathlib import Path

import h5py
import numpy as np

from devices.recording.reader import Recording, row_blocks
from devices.storage import create_hdf5, new_file
from optics.rows import Rows


def export(source: str | os.PathLike[str], path: str | os.PathLike[str]) -> int:
    """Write the complete frames as .h5, .tif or .npz, by the suffix of ``path``. Returns how many they are."""
    writers = {".h5": _hdf5, ".hdf5": _hdf5, ".tif": _tiff, ".tiff": _tiff, ".npz": _npz}
    if (suffix := Path(path).suffix.lower()) not in writers:
        raise ValueError(f"{path} must end in one of {', '.join(writers)}")
    with Recording(source) as run, new_file(Path(path)) as draft:
        if not run.count:
            raise ValueError(f"{source} holds no frames yet")
        writers[suffix](run, draft)
        return run.count


def _hdf5(run: Recording, path: Path) -> None:
    """Still a recording, which replays, but to which no frames can be added."""
    with run.path.open("rb") as handle, h5py.File(handle, "r") as old, create_hdf5(path) as new:
        new.attrs.update(old.attrs)
        new["count"] = run.count
        for name in old.keys() - {"count"}:
            stored, rows = old[name], run.frames if name == "frames" else old[name]
            chunk = max(1, min(len(stored), 2**18 * len(stored) // max(1, stored.nbytes)))
            packing = {"chunks": (chunk, *stored.shape[1:]), "shuffle": True, "compression": 1} if len(stored) else {}
            copy = new.create_dataset(name, stored.shape, stored.dtype, **packing)
            for block in row_blocks(rows):
                copy[block] = rows[block]


def _tiff(run: Recording, path: Path) -> None:
    import tifffile

    frames, about = run.frames, run.description
    pages = (frame for block in row_blocks(frames) for frame in frames[block])
    big = run.count * (about.pixels * np.dtype(about.dtype).itemsize + 256) > 2**31
    with tifffile.TiffWriter(path, bigtiff=big) as file:
        file.write(
            pages, shape=frames.shape, dtype=about.dtype, photometric="minisblack", metadata={"setup": about.setup}
        )


def _npz(run: Recording, path: Path) -> None:
    arrays: dict[str, Rows] = {"frames": run.frames, "patterns": run.patterns, "timestamps": run.timestamps}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, rows in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": rows[:1].dtype.str, "fortran_order": False, "shape": (run.count, *rows.shape[1:])}
                np.lib.format.write_array_header_1_0(member, header)
                member.writelines(rows[block].tobytes() for block in row_blocks(rows, run.count))
        with archive.open("setup.npy", "w") as member:
            np.save(member, json.dumps(run.description.setup))
