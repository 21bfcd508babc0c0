"""Frames for photon transfer, sorted into scenes. They stay on disk until they are sliced."""

from pathlib import Path

import numpy as np

from calibration.camera import Exposures
from optics.rows import Array, LazyRows, block_rows, blocks
from specklekit.io.address import Address, Location, locate, reading
from specklekit.io.arrays import find_array, list_arrays
from specklekit.io.frames import open_frames
from specklekit.io.kinds import Kind, kind_of
from specklekit.io.pictures import Pictures

_LABELS = "group", "bright", "exposure", "photons"

Labels = dict[str, Array]
"""A value for each frame, under some of the names in ``_LABELS``."""


def read_scenes(location: Location) -> list[Exposures]:
    """A file of arrays, or an EMVA 1288 descriptor, may give each frame's group, brightness, exposure and photons.

    Otherwise consecutive frames are pairs, and the darkest pair had no light.
    """
    address = locate(location)
    if kind_of(address) is Kind.EMVA:
        frames, labels = _read_descriptor(address.file)
    else:
        frames = open_frames(address)
        labels = _labels_beside(address, len(frames))
    _refuse_one_value(frames, address)
    groups = labels.get("group", np.arange(len(frames)) // 2)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    if "bright" in labels:
        lit = [bool(labels["bright"][rows[0]]) for rows in members]
    else:
        lit = _all_but_the_darkest(frames, members)
    scenes = []
    for rows, bright in zip(members, lit, strict=True):
        doses = labels.get("photons" if bright and "photons" in labels else "exposure")
        dose = None if doses is None else float(doses[rows[0]])
        scenes.append(Exposures(_chosen(frames, rows), bright, dose))
    return scenes


def _chosen(frames: LazyRows, rows: Array) -> LazyRows:
    def read(start: int, stop: int) -> Array:
        return np.stack([frames[row] for row in rows[start:stop].tolist()]) if stop > start else frames[:0]

    return LazyRows((len(rows), *frames.shape[1:]), read)


def _blocks_of(frames: LazyRows) -> list[slice]:
    return list(blocks(len(frames), block_rows(frames.shape[1] * frames.shape[2])))


def _refuse_one_value(frames: LazyRows, address: Address) -> None:
    value = frames[0].flat[0]
    if all((frames[rows] == value).all() for rows in _blocks_of(frames)):
        raise ValueError(f"every value in {address} is {value}: the frames are wholly dark or wholly saturated")


def _all_but_the_darkest(frames: LazyRows, members: list[Array]) -> list[bool]:
    means = np.concatenate([frames[rows].mean(axis=(1, 2), dtype=float) for rows in _blocks_of(frames)])
    levels = np.array([means[rows].mean() for rows in members])
    return [bool(level > levels.min()) for level in levels]


def _labels_beside(address: Address, count: int) -> Labels:
    if kind_of(address) is not Kind.ARRAY:
        return {}
    arrays = list_arrays(address.file)
    labels = {}
    for name in _LABELS:
        array = find_array(arrays, name)
        if array and array.shape in ((count,), (count, 1), (1, count)):
            labels[name] = array.whole().ravel()
    return labels


def _read_descriptor(file: Path) -> tuple[LazyRows, Labels]:
    """A line ``b EXPOSURE PHOTONS`` or ``d EXPOSURE`` starts a bright or dark scene, and each ``i PATH`` adds to it."""
    images = []
    rows = []
    scene = None
    with reading(file, Kind.EMVA.value):
        # Only the paths matter, and comments come in any encoding.
        for number, line in enumerate(file.read_text("utf-8", "replace").splitlines()):
            letter, *words = line.split() or ["#"]
            if letter in ("b", "d"):
                exposure, *photons = (float(word.replace(",", ".")) for word in words)
                scene = (number, letter == "b", exposure, photons[0] if photons else 0.0)
            elif letter == "i" and scene:
                images.append(file.parent / line.split(maxsplit=1)[1].strip().replace("\\", "/"))
                rows.append(scene)
        if not images:
            raise ValueError("it lists no images")
    absent = [image for image in images if not image.is_file()]
    if absent:
        raise ValueError(f"{file} is {Kind.EMVA.value}, but {len(absent)} of its images are missing, as is {absent[0]}")
    pictures = Pictures(images)
    if pictures.count != len(images):
        raise ValueError(f"{file} lists {len(images)} images, but they hold {pictures.count} frames")
    return pictures.rows(), dict(zip(_LABELS, np.transpose(rows), strict=True))
