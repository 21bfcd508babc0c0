"""Frames that users already have: .npy, .npz, TIFF, PNG, or a folder of images."""

import math
import re
from pathlib import Path

import numpy as np

from calibration.camera import Exposures
from optics.rows import Array
from specklekit.io.files import open_arrays, reading

IMAGES = ".tif", ".tiff", ".png"
MAX_FRAME_VALUES = 2**30


def holds_frames(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".npy", ".npz", *IMAGES)


def read_frames(path: Path) -> Array:
    """(n, rows, columns). The images of a folder are taken in the order of the numbers in their names."""
    if not path.is_dir():
        return _read_file(path)
    files = [file for file in path.iterdir() if file.suffix.lower() in IMAGES and not file.name.startswith(".")]
    files.sort(key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name.lower()))
    if not files:
        raise ValueError(f"{path} holds no TIFF or PNG images")
    stacks = [_read_file(files[0])]
    _check_size((len(files), *stacks[0].shape))
    for file in files[1:]:
        stacks.append(_read_file(file))
        if (stacks[-1].shape[1:], stacks[-1].dtype) != (stacks[0].shape[1:], stacks[0].dtype):
            raise ValueError(f"{file} differs from {files[0].name} in size or bit depth")
    return np.concatenate(stacks)


def _check_size(shape: tuple[int, ...]) -> None:
    if not 0 < math.prod(shape) <= MAX_FRAME_VALUES:
        raise ValueError(f"frames of shape {shape} are empty, or over the limit of {MAX_FRAME_VALUES:,} values")


def _read_file(path: Path) -> Array:
    with reading(path, "frames"):
        values, colour = _load(path)
        if (
            colour
            or (values.ndim == 4 and values.shape[-1] in (1, 3, 4))
            or (values.ndim == 3 and values.shape[-1] == 1)
        ):
            if values.shape[-1] > 2 and (values[..., :3] != values[..., :1]).any():
                raise ValueError("it is in colour; save the raw grey frames, or one channel")
            values = values[..., 0]
        if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not np.isfinite(values).all():
            raise ValueError(f"it holds {values.dtype} of shape {values.shape}, not finite (n, rows, columns)")
        return values.reshape(-1, *values.shape[-2:])


def _load(path: Path) -> tuple[Array, bool]:
    """The values, and whether their last axis is colour."""
    if path.suffix.lower() == ".png":
        from PIL import Image

        with Image.open(path) as image:
            _check_size(image.size)
            values = np.asarray(image.convert("RGB") if image.mode == "P" else image)
            return values, values.ndim == 3
    if path.suffix.lower() in IMAGES:
        import tifffile

        with tifffile.TiffFile(path) as file:
            _check_size((sum(series.size for series in file.series),))
            stacks = [series.asarray() for series in file.series]
            return np.stack(stacks) if len(stacks) > 1 else stacks[0], file.series[0].axes.endswith("S")
    with open_arrays(path) as arrays:
        names = [name for name in arrays if name.lower() == "frames"] or [n for n in arrays if len(arrays[n][0]) > 1]
        if len(names) != 1:
            raise ValueError(f"it holds {', '.join(arrays) or 'nothing'}; name one array 'frames'")
        _check_size(arrays[names[0]][0])
        return np.asarray(arrays[names[0]][1]()), False


def read_scenes(path: Path) -> list[Exposures]:
    """Frames for photon transfer, sorted into scenes.

    A .npz may give each frame's ``group``, ``bright``, ``exposure`` and ``photons``. Otherwise consecutive frames
    are pairs, and the darkest pair had no light.
    """
    frames, labels = read_frames(path), dict[str, Array]()
    if frames.min() == frames.max():
        raise ValueError(f"every value in {path} is {frames.max()}: the frames are wholly dark or wholly saturated")
    if path.suffix.lower() == ".npz":
        with reading(path, "frames"), open_arrays(path) as arrays:
            labels = {name.lower(): load() for name, (shape, load) in arrays.items() if shape == (len(frames),)}
    groups = labels.get("group", np.arange(len(frames)) // 2)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    levels = [frames[rows].mean() for rows in members]
    scenes = []
    for rows, level in zip(members, levels, strict=True):
        bright = bool(labels["bright"][rows[0]] if "bright" in labels else level > min(levels))
        doses = labels.get("photons" if bright and "photons" in labels else "exposure")
        scenes.append(Exposures(frames[rows], bright, None if doses is None else float(doses[rows[0]])))
    return scenes
